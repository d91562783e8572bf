import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from tests.tables.helpers import EXPECTED, build_workbook
from xiphias import InputError
from xiphias.tables import (
    convert_to_labels,
    convert_to_numbers,
    format_row_location,
    infer_column_kind,
    list_source_notes,
)


def test_workbook_column_may_mix_native_and_text_cells(read_content):
    rows = [
        ["Campagne"],
        [],
        list(EXPECTED),
        ["A", datetime.date(2019, 3, 4), "18,5", 1200, "thon, rouge"],
        ["B", "25/03/2019", "#DIV/0!", "950", "Écrevisse "],
        ["C", "NA", -1.25, 12000.0, "cœur"],
    ]
    table = read_content(build_workbook(Notes=[["Made in 2019"], ["by us"]], Sets=rows))
    pd.testing.assert_frame_equal(table, EXPECTED)
    assert format_row_location(table, 2) == "row 6 of log.csv (sheet 'Sets')"


def test_sheet_is_required_for_multiple_data_sheets(read_content):
    workbook = build_workbook(**{"Été": [["a", "b"], [1, 2]], "2020": [["a", "b"], [3, 4]]})
    with pytest.raises(InputError, match=r"'Été'.*'2020'.*--sheet"):
        read_content(workbook)
    assert [read_content(workbook, sheet=sheet).a[0] for sheet in (" ÉTÉ", 1, "2", "2020", 2020)] == [1, 1, 3, 3, 3]
    with pytest.raises(InputError, match="Did you mean '2020'"):
        read_content(workbook, sheet="2021")


def test_notes_sheet_is_skipped(read_content):
    notes = [["column", "meaning"], ["a", "hooks set"], ["b", "fish kept"], ["written", 2019]]
    assert read_content(build_workbook(Notes=notes, Sets=[["a", "b"], [1, 2]])).to_dict("list") == {"a": [1], "b": [2]}


def replace_in_archive(content, entry, transform):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, transform(source.read(name)) if name == entry else source.read(name))
    return file.getvalue()


def test_merged_cells_fill_their_rows_only(read_content):
    rows = [
        ["Survey"],
        ["trip", "hooks", "bait"],
        ["A", 900, "squid"],
        [None, None, None],
        ["B", 950, "saury"],
        [None, 800],
    ]
    workbook, file = openpyxl.load_workbook(io.BytesIO(build_workbook(Notes=[["x"]], Sets=rows))), io.BytesIO()
    for cell_range in ("A1:C1", "A3:A4", "B3:B4", "A5:A6"):
        workbook["Sets"].merge_cells(cell_range)
    workbook.save(file)
    table = read_content(file.getvalue())
    assert table.fillna("").to_dict("list") == {
        "trip": list("AABB"),
        "hooks": [900, 900, 950, 800],
        "bait": ["squid", "", "saury", ""],
    }
    (note,) = list_source_notes(table)
    assert "merged cell" in note and "'trip'" in note and "'hooks'" in note and "bait" not in note


def test_horizontally_merged_cells_fill_columns_of_their_type(read_content):
    rows = [["from", "to", "cod", "hake"], ["Urk", "Oban", 4, 7], ["Vigo", None, 0], ["Urk", "storm"], ["Source: log"]]
    workbook, file = openpyxl.load_workbook(io.BytesIO(build_workbook(Sets=rows))), io.BytesIO()
    for cell_range in ("A3:B3", "C3:D3", "B4:D4", "A5:D5"):
        workbook["Sets"].merge_cells(cell_range)
    workbook.save(file)
    actual = read_content(file.getvalue()).fillna(-1).to_numpy().tolist()
    assert actual == [["Urk", "Oban", 4, 7], ["Vigo", "Vigo", 0, 0], ["Urk", "storm", -1, -1]]


def test_merged_cells_in_ods_fill_their_rows(read_content):
    def build_cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    def replace_rows(xml):
        rows = [
            build_cell("n") + build_cell("trip"),
            build_cell(1) + build_cell("A", 'table:number-rows-spanned="2"'),
            build_cell(5) + "<table:covered-table-cell/>",
        ]
        start, stop = xml.index(b"<table:table-row"), xml.index(b"</table:table>")
        return xml[:start] + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows).encode() + xml[stop:]

    content = (Path(__file__).parent / "samples" / "logbook.ods").read_bytes()
    assert read_content(replace_in_archive(content, "content.xml", replace_rows)).trip.tolist() == ["A", "A"]


@pytest.mark.parametrize("result", [b"<v />", b"<v>0</v>", b""], ids=["openpyxl", "xlsxwriter", "absent"])
def test_uncalculated_formula_raises_only_when_used(read_content, result):
    rows = [["hooks", "cod", "rate"], [900, 1, "=B2/A2"], [950, "=1+1", "=B3/A3"], [800, 5, "=B4/A4"]]
    content = replace_in_archive(
        build_workbook(Notes=[["x"]], Sets=rows),
        "xl/worksheets/sheet2.xml",
        lambda xml: xml.replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />").replace(b"<v />", result),
    )
    table = read_content(content)
    assert table.hooks.tolist() == [900, 950, 800]
    assert infer_column_kind(table, "rate") == "number"
    for convert, name, row in [(convert_to_numbers, "cod", 3), (convert_to_labels, "rate", 2)]:
        with pytest.raises(InputError, match=f"'{name}'.* row {row} .*formula"):
            convert(table, name)
    assert read_content(content, gaps="#UNCALCULATED!").cod.isna().tolist() == [False, True, False]


def test_formula_with_result_is_read(read_content):
    content = build_workbook(Sets=[["a", "b"], [1, "=1+1"], [5, '=""']])

    def store_results(xml):
        xml = xml.replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
        return xml.replace(b"<v />", b"<v>2</v>", 1).replace(b'r="B3"', b'r="B3" t="str"')

    assert read_content(replace_in_archive(content, "xl/worksheets/sheet1.xml", store_results)).b.fillna(
        -1
    ).tolist() == [2, -1]


def test_total_of_uncalculated_formulas_is_dropped(read_content):
    rows = [["vessel", "hooks"], ["A", 900], ["B", 950], ["C", 800], ["Total", "=SUM(B2:B4)"]]
    assert read_content(build_workbook(Sets=rows)).hooks.tolist() == [900, 950, 800]


def test_workbook_durations_and_times_are_hours(read_content):
    rows = [
        ["soak", "start"],
        *([datetime.timedelta(hours=hours), datetime.time(hours % 24, 30)] for hours in (5, 23, 30)),
    ]
    table = read_content(build_workbook(Sets=rows))
    assert [infer_column_kind(table, name) for name in table] == ["number", "number"]
    assert [convert_to_numbers(table, name).tolist() for name in table] == [[5, 23, 30], [5.5, 23.5, 6.5]]


def test_heading_merged_across_table_is_skipped(read_content):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["haul", "gear", "kg"], ["North"], [1, "net", 2], [2, "line", 9], ["South"], [3, "net", 4]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A2:C2")
    workbook.active.merge_cells("A5:C5")
    workbook.save(file)
    assert read_content(file.getvalue()).haul.tolist() == [1, 2, 3]
