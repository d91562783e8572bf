import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.tables.helpers import build_table, build_workbook
from xiphias import read_table
from xiphias.tables import convert_to_labels, infer_column_kind


@pytest.mark.parametrize(("cell", "expected"), [("S7", "S7"), (" S7 ", "S7"), ("N/A", None), ("007", "007")])
def test_long_identifier_column_is_cleaned(tmp_path, cell, expected):
    path = tmp_path / "long.csv"
    path.write_text("set,sst\n" + "".join(f"S{row},20.5\n" for row in range(30_000)) + f"{cell},20.5\n")
    labels = read_table(path)["set"]
    assert labels[0] == "S0"
    assert labels[30_000] == expected if expected else labels.isna()[30_000]


LONG_TAGS = ["900226000123456701", "900226000123456702"]


@pytest.mark.parametrize("prefix_count", [0, 300])
@pytest.mark.parametrize(
    "codes",
    [
        ["44E9", "43E8"],
        ["44E9", "44E8", "44F0"],
        ["07E5", "-9"],
        ["7", "07", "007"],
        LONG_TAGS,
        [tag + "99" for tag in LONG_TAGS],
    ],
    ids=str,
)
def test_codes_resembling_numbers_stay_exact(read_content, codes, prefix_count):
    codes = [codes[0]] * prefix_count + [None, *codes]
    rows = [["gear", "code"], *(["longline", code] for code in codes)]
    for content in ("".join(f"{gear},{code or ''}\n" for gear, code in rows), build_workbook(Sheet=rows)):
        table = read_content(content)
        assert infer_column_kind(table, "code") == "text"
        assert convert_to_labels(table, "code").tolist() == codes


def test_long_integers_in_parquet_stay_exact(tmp_path):
    pyarrow.parquet.write_table(pa.table({"tag": [*map(int, LONG_TAGS), None], "n": [1, None, 3]}), tmp_path / "tags")
    table = read_table(tmp_path / "tags")
    assert convert_to_labels(table, "tag").tolist() == [*LONG_TAGS, None]
    assert table.n.dtype == float
    assert infer_column_kind(pd.DataFrame({"tag": list(map(int, LONG_TAGS))}), "tag") == "text"


@pytest.mark.parametrize(
    "cells",
    [["01", "02", "12"], ["045", "270", "5"], ["1E3", "2E4"], ["12E3", "1.5E4"], ["1e20", "3"], ["07.5", "7.5"]],
    ids=str,
)
def test_padded_and_scientific_numbers_stay_numeric(read_content, cells):
    assert read_content("x\n" + "\n".join(cells)).x.tolist() == list(map(float, cells))


def test_suffix_in_numbering_is_a_label_but_not_in_measurements():
    assert infer_column_kind(build_table(*map(str, range(1, 40)), "17b"), "x") == "text"
    assert infer_column_kind(build_table(*map(str, range(1, 400, 7)), "17b"), "x") == "number"


def test_column_of_lists_does_not_block_reading(read_content):
    table = pd.DataFrame({"tags": pd.array([[1], None, [2, 3]], pd.ArrowDtype(pa.list_(pa.int8()))), "n": [1, 2, 3]})
    assert infer_column_kind(table, "tags") == "text"
    assert read_content(table.to_parquet()).n.tolist() == [1, 2, 3]
