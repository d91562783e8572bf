import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.tables.helpers import build_table
from xiphias import InputError
from xiphias.tables import convert_to_dates, convert_to_numbers, infer_column_kind


@pytest.mark.parametrize(
    "cell",
    [
        "2019-03-25",
        "2019/3/25",
        "25/03/2019",
        "3/25/2019",
        "25.03.19",
        "25-Mar-19",
        "25 mars 2019",
        "March 25th, 2019",
        "20190325",
        "25MAR2019",
        "25 de marzo de 2019",
        "lunes, 25 de marzo de 2019",
        "lundi 25 mars 2019",
        "Mon, 25 Mar 2019",
        "2019-03-25T02:00+02:00",
        "25/03/2019 12:00:00 AM",
    ],
)
def test_convert_to_dates_parses_supported_formats(cell):
    assert convert_to_dates(build_table(cell, "NA"), "x").astype(str).tolist() == ["2019-03-25T00:00:00.000000", "NaT"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1er févr. 2019 à 14h30", "2019-02-01T14:30"),
        ("3/25/19 2:05 PM", "2019-03-25T14:05"),
        ("25/03/54 23:00 -0300", "1954-03-26T02:00"),
        ("2000-06", "2000-06-01"),
        (2019, "2019-01-01"),
        (20190325, "2019-03-25"),
        (43549.5, "2019-03-25T12:00"),
    ],
)
def test_convert_to_dates_parses_times_and_numeric_dates(cell, expected):
    assert convert_to_dates(build_table(cell), "x")[0] == np.datetime64(expected)


def test_date_order_applies_to_every_column_of_file(read_content):
    table = read_content("start,end\n04/03/2019,05/03/2019\n25/03/2019,06/03/2019\n")
    assert (table.start.dt.month.tolist(), table.end.dt.month.tolist()) == ([3, 3], [3, 3])


def test_ambiguous_dates_raise_only_on_conversion(read_content):
    text = "date,n\n04/03/19,1\n05/03/19,2\n"
    assert infer_column_kind(read_content(text), "date") == "date"
    with pytest.raises(InputError, match=r"'04/03/19' in row 2.*--date-order"):
        convert_to_dates(read_content(text), "date")
    days = [str(read_content(text, date_order=order).date[0].date()) for order in ("dmy", "mdy", "ymd")]
    assert days == ["2019-03-04", "2019-04-03", "2004-03-19"]


@pytest.mark.parametrize(
    ("dates", "order", "message"),
    [
        ("25/03/2019\n03/26/2019", None, "row 2 .*day first.*row 3 .*month first"),
        ("25/03/2019\n31/02/2019", None, "row 3 .*not a date"),
        ("03/04/2019\n25/03/2019", "mdy", "row 3 .*not a date"),
    ],
)
def test_invalid_date_error_cites_row(read_content, dates, order, message):
    with pytest.raises(InputError, match=message):
        convert_to_dates(read_content(f"date\n{dates}\n", date_order=order), "date")


@pytest.mark.parametrize(
    "template", ["25/06/{:02}", "6/25/{:02} 14:30", "25-Jun-{:02}", "25.06.{:02}", "25 juin {:02}"]
)
@pytest.mark.parametrize("years", [[1947, 1950, 1952], [1998, 2000, 2001], [1954, 2020]])
def test_two_digit_years_are_not_in_the_future(read_content, template, years):
    table = read_content("date,n\n" + "".join(f"{template.format(year % 100)},1\n" for year in years))
    assert table.date.dt.year.tolist() == years


def test_ambiguous_century_requires_first_year(read_content):
    year = datetime.date.today().year + 3
    text = f"date,n\n25/06/{year % 100},1\n26/06/{year % 100},2\n"
    with pytest.raises(InputError, match=r"row 2 .*century.*--first-year"):
        convert_to_dates(read_content(text), "date")
    assert [read_content(text, first_year=first).date[0].year for first in (1900, 2000)] == [year - 100, year]


def test_leap_day_with_two_digit_year_is_valid():
    assert convert_to_dates(build_table("29/02/00", "29/02/96", "1999-01-01"), "x")[0] == np.datetime64("2000-02-29")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [(["2009-10", "2011-12", "2012-13"], "text"), (["2003/04", "2004/05"], "text"), (["2009-10", "2009-11"], "date")],
)
def test_seasons_are_not_months(cells, kind):
    assert infer_column_kind(build_table(*cells), "x") == kind


@pytest.mark.parametrize(
    "dtype",
    [
        *(f"datetime64[{unit}]" for unit in ("s", "ms", "us", "ns", "s, UTC")),
        *map(pd.ArrowDtype, [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("ns", "UTC"), pa.string()]),
        "period[D]",
        "string",
        object,
    ],
    ids=str,
)
def test_dates_do_not_depend_on_dtype(read_content, dtype):
    days = pd.Series(pd.to_datetime(["2019-03-25", None, "2020-01-02"], utc="UTC" in str(dtype)))
    table = pd.DataFrame({"x": (days.dt.strftime("%F") if "string" in str(dtype) else days).astype(dtype)})
    for frame in (table, read_content(table.to_parquet())):
        assert infer_column_kind(frame, "x") == "date"
        np.testing.assert_array_equal(
            convert_to_dates(frame, "x"), np.array(["2019-03-25", "NaT", "2020-01-02"], "M8[us]")
        )


@pytest.mark.parametrize(
    "values",
    [
        pd.array([2, None], "Int16"),
        pd.array([2, None], "Float32"),
        pd.array([2, None], "int64[pyarrow]"),
        pd.array(["2", None], pd.ArrowDtype(pa.large_string())),
        pd.array([2, None], pd.ArrowDtype(pa.decimal128(5, 2))),
        pd.array([datetime.timedelta(hours=2), None], pd.ArrowDtype(pa.duration("s"))),
        pd.array([datetime.time(2), None], pd.ArrowDtype(pa.time32("s"))),
    ],
    ids=lambda values: str(values.dtype),
)
def test_numbers_do_not_depend_on_dtype(read_content, values):
    table = pd.DataFrame({"x": values})
    for frame in (table, read_content(table.to_parquet())):
        np.testing.assert_array_equal(convert_to_numbers(frame, "x"), [2, np.nan])
