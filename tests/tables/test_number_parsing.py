import numpy as np
import pandas as pd
import pytest

from tests.tables.helpers import build_table
from xiphias import InputError
from xiphias.tables import convert_to_numbers, infer_column_kind


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["18,5", "1.234,5", "-"], [18.5, 1234.5, np.nan]),
        (["1,234.5", "1,234", "1e3"], [1234.5, 1234, 1000]),
        (["1'234.5", "−3"], [1234.5, -3]),
        (["12 %", "0.5"], [0.12, 0.5]),
        (["1,200", "950"], [1200, 950]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["18,5", "19.5", 20.125, None], [18.5, 19.5, 20.125, np.nan]),
        ([True, False], [1, 0]),
        ([pd.Timedelta(minutes=90), None], [1.5, np.nan]),
    ],
)
def test_convert_to_numbers_parses_supported_formats(cells, numbers):
    assert infer_column_kind(build_table(*cells), "x") == "number"
    np.testing.assert_array_equal(convert_to_numbers(build_table(*cells), "x"), numbers)


def test_number_without_percent_sign_among_percentages_is_rejected(read_content):
    assert read_content("cloud,n\n12%,1\n0,2\n").cloud.tolist() == [0.12, 0]
    with pytest.raises(InputError, match=r"'15' in row 3.*among percentages"):
        convert_to_numbers(read_content("cloud,n\n12%,1\n15,2\n"), "cloud")


@pytest.mark.parametrize("text", ["a;x\n1;1,234\n2;5,678\n", 'a,x\n1,"1,234"\n2,"5,678"\n'])
def test_ambiguous_decimal_separator_requires_option(read_content, text):
    with pytest.raises(InputError, match=r"'1,234' in row 2.*--decimal"):
        convert_to_numbers(read_content(text), "x")
    assert [read_content(text, decimal=decimal).x[0] for decimal in ",."] == [1.234, 1234]


def test_points_in_decimal_comma_file_are_thousands_only_with_trailing_zeros(read_content):
    table = read_content("lat;hooks;sst\n45.123;1.200;18,5\n46.321;1.350;19,25\n")
    assert table.hooks.tolist() == [1200, 1350]
    with pytest.raises(InputError, match=r"'45\.123'.*--decimal"):
        convert_to_numbers(table, "lat")


def test_one_typo_does_not_override_file_decimal_separator(read_content):
    with pytest.raises(InputError, match="--decimal"):
        convert_to_numbers(read_content('a,x\n1.5,"1,200"\n2.5,"1,20"\n3.5,"1,350"\n'), "x")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["4:30", "12:15", "26:45", "-"], [4.5, 12.25, 26.75, np.nan]),
        (["4h30", "12 h 15", "5h", "0"], [4.5, 12.25, 5, 0]),
        (["04:30:00", "0:00:36", "1 days 02:00:00"], [4.5, 0.01, 26]),
        (["12:30 AM", "6:00 am", "2:15 PM"], [0.5, 6, 14.25]),
        (["12S", "0", "7N", "3S"], [-12, 0, 7, -3]),
        (["12,5 O", "3 E", "170W"], [-12.5, 3, -170]),
        (["12°30'S", "N 7°15'", "1°00'36\"N"], [-12.5, 7.25, 1.01]),
        (["6:00 a.m.", "2:30 p.m.", "2:45 p. m."], [6, 14.5, 14.75]),
        (["47-30N", "48°15’ N", "46 00.0 N"], [47.5, 48.25, 46]),
        (["30 brasses", "1 brasse", "12 fm"], [30, 1, 12]),
        (["30 m", "45m", "1 200 m"], [30, 45, 1200]),
        (["18,5 °C", "19°C", "-1 °C"], [18.5, 19, -1]),
        (["1 lb", "2 lbs", "7 lbs"], [1, 2, 7]),
        (["$12", "$1,200.50", "$3"], [12, 1200.5, 3]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_quantities_are_numeric(read_content, cells, numbers):
    table = build_table(*cells).assign(gear="longline")
    for frame in (table, read_content(table.to_csv(index=False))):
        assert infer_column_kind(frame, "x") == "number"
        np.testing.assert_allclose(convert_to_numbers(frame, "x"), numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["3N", "4S", "4W", "4X", "3L"],
        ["3N", "3O", "4S", "4W"],
        ["3N", "4S"],
        ["7g", "7h", "8a"],
        ["1:1", "1:2", "2:1"],
        ["27.7.a", "27.4.b", "27.8"],
        ["1001N", "1002N", "1003N"],
        ["07", "7", "12"],
        ["N1", "N2", "S1", "S2"],
        ["101N", "102N", "103N"],
        ["10-20 m", "20-30 m", "30-40 m"],
    ],
    ids=str,
)
def test_codes_resembling_quantities_are_text(cells):
    assert infer_column_kind(build_table(*cells), "x") == "text"


@pytest.mark.parametrize(
    "cells", [["1 kg", "2 kg", "3 kg", "500 g"], ["4:30", "5:10", "6:00", "4:3O"], ["1S", "2S", "3N", "4"]]
)
def test_cell_in_another_unit_is_rejected(cells):
    assert infer_column_kind(build_table(*cells), "x") == "number"
    with pytest.raises(InputError, match=f"'{cells[3]}' in row 3.*not a number in"):
        convert_to_numbers(build_table(*cells), "x")


def test_plain_numbers_among_measurements_are_rejected():
    table = build_table("30 m", "45", "120 m", "60 m", "75")
    assert infer_column_kind(table, "x") == "number"
    with pytest.raises(InputError, match="'45' in row 1"):
        convert_to_numbers(table, "x")


@pytest.mark.parametrize("cells", [[*map(str, range(1, 13)), "01", "02", "03"], ["0", "1", "5"] * 10 + ["05"]])
def test_inconsistently_padded_counts_are_numeric(read_content, cells):
    assert read_content(build_table(*cells).assign(gear="net").to_csv(index=False)).x.tolist() == list(map(int, cells))
