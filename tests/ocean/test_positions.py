import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from xiphias import InputError
from xiphias.datasets.positions import read_degrees, read_fishing_days, read_positions
from xiphias.ocean import match
from xiphias.ocean.field import DerivedColumn, Quantity, parse_column

LINE_COLUMNS = {"lat": ("lat0", "lat1"), "lon": ("lon0", "lon1")}


def create_line(lat0, lon0, lat1, lon1):
    return pd.DataFrame({"lat0": [lat0], "lon0": [lon0], "lat1": [lat1], "lon1": [lon1]})


@pytest.mark.parametrize(
    "cell",
    [
        *["12°30'S", "12° 30.0′ S", "12 30 S", "S 12 30", "s12°30", "12:30:00S", "12°30'00\"S"],
        *[
            "12.5S",
            "12,5 S",
            "12°30,0'S",
            "12-30S",
            "1230S",
            "1230.0S",
            "12S30",
            "-12°30'",
            "-12 30",
            "−12.5",
            "12º30’S",
        ],
    ],
)
def test_read_degrees_parses_latitude_formats(cell):
    for column, expected in (([cell], [-12.5]), ([cell, None, "0°45'N", "NA"], [-12.5, np.nan, 0.75, np.nan])):
        assert_allclose(read_degrees(pd.DataFrame({"a": column}), "a", "latitude"), expected)


def test_read_degrees_preserves_sign_of_zero_degrees():
    table = pd.DataFrame({"a": ["0°30'W", "-0 30", "4°30' O", "120 15 36 E", "12030W", "130W"]})
    assert_allclose(read_degrees(table, "a", "longitude"), [-0.5, -0.5, -4.5, 120.26, -120.5, -130])


@pytest.mark.parametrize(
    "cell", ["12°61'N", "12°30'E", "-12 30 N", "95N", "north", "12.5 30 N", "12°30'", 120.0, "1O.5"]
)
def test_invalid_latitude_error_names_row(cell):
    with pytest.raises(InputError, match=r"'a' holds .* in (the )?row"):
        read_degrees(pd.DataFrame({"a": ["10°S", cell]}), "a", "latitude")


def test_sentinel_positions_are_missing():
    table = pd.DataFrame({"lat": [55, 56, 57, -9, -999], "lon": [1, 2, 3, -9, 2]})
    assert np.isnan(read_positions(table, "lat", "lon", "middle")[0]).ravel().tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("ends", "middle"),
    [
        ((60, 0, 60, 90), (np.degrees(np.arctan(np.sqrt(6))), 45)),
        ((0, 179, 0, -177), (0, -179)),
        ((10, 20, 10, 20), (10, 20)),
        ((10, 20, np.nan, np.nan), (np.nan, np.nan)),
        ((0, 0, 0, 180), (np.nan, np.nan)),
    ],
)
def test_midpoint_lies_on_great_circle(ends, middle):
    assert_allclose(
        np.ravel(read_positions(create_line(*ends), **LINE_COLUMNS, along="middle")[:2]), middle, atol=1e-12
    )


@pytest.mark.parametrize(("along", "expected"), [("start", 0), ("middle", 25), ("end", 100), ("mean", 100 / 3)])
def test_along_selects_sample_points(create_grid, along, expected):
    field = create_grid(lambda lat, lon: (lat - 10) ** 2, np.linspace(10, 20, 201))
    actual = match(create_line(10, 35, 20, 35), {"v": field}, **LINE_COLUMNS, along=along).table["v"][0]
    assert actual == pytest.approx(expected, rel=2e-3, abs=1e-9)


def test_mean_along_line_leaving_grid_is_missing(create_grid):
    result = match(create_line(15, 35, 25, 35), {"v": create_grid(lambda lat, lon: 1)}, **LINE_COLUMNS, along="mean")
    assert result.summary.loc["v", "outside_area"] == 1


def test_read_fishing_days_combines_date_components():
    table = pd.DataFrame({"Year": [1970, 1969, np.nan], "Month": [2, 12, 1], "Day": [28, 31, 1]})
    assert_allclose(read_fishing_days(table, ("year", "month", "day"))[0], [58, -1, np.nan])
    assert_allclose(read_fishing_days(table, ("year", "month"))[0], [45, -17, np.nan])
    for time, message in [
        ("year", "whole dates"),
        (("day", "month", "year"), "not a valid year"),
        (("year", "day"), "not a valid month"),
    ]:
        with pytest.raises(InputError, match=message):
            read_fishing_days(table, time)
    with pytest.raises(InputError, match=r"29 .* not a valid day of that month"):
        read_fishing_days(table.replace(28, 29), ("year", "month", "day"))


def test_match_preserves_row_order_index_and_input(create_grid):
    table = pd.DataFrame({"lat": [19, 11, 50, 15], "lon": 35}, index=[7, 7, 3, 1])
    result = match(table, {"Temp °C": create_grid(lambda lat, lon: lat)}, lat=" LAT", lon="lon")
    pd.testing.assert_frame_equal(result.table, table.assign(**{"Temp °C": [19, 11, np.nan, 15]}))
    assert list(table) == ["lat", "lon"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": [1.5]}, "whole numbers"),
        ({"gradients": ["vv"]}, "Did you mean 'v'"),
        ({"along": "midle"}, "Did you mean 'middle'"),
        ({"along": "mean"}, "two columns each"),
    ],
)
def test_invalid_option_raises(create_grid, match_points, options, message):
    with pytest.raises(InputError, match=message):
        match_points(create_grid(lambda lat, lon: 1), **options)


def test_existing_column_name_raises(create_grid):
    with pytest.raises(InputError, match="two columns named 'Lat0'"):
        match(create_line(1, 2, 3, 4), {"Lat0": create_grid(lambda lat, lon: 1)}, **LINE_COLUMNS)


def test_derived_column_name_round_trips():
    column = DerivedColumn("sla", Quantity("east", True), -10)
    assert column.name == "sla_current_east_gradient_10d_before"
    assert parse_column(column.name, ["sst", "sla"]) == column
    assert parse_column("sst_gradient_5d_after", ["sst", "sst_gradient"]) == DerivedColumn("sst_gradient", lag=5)
    assert parse_column("sst_error", ["sst"]) is None


def test_decimal_without_hemisphere_raises_if_ambiguous():
    with pytest.raises(InputError, match=r"151\.2.* no hemisphere"):
        read_degrees(pd.DataFrame({"a": ["150.5W", "151.2"]}), "a", "longitude")
    signed = pd.DataFrame({"a": ["150.5W", "-151.2", "12.5"]})
    assert_allclose(read_degrees(signed, "a", "longitude"), [-150.5, -151.2, 12.5])


def test_read_degrees_parses_hemisphere_names():
    table = pd.DataFrame({"a": ["45° 30' West", "4 30 ouest", "12.5 Est"]})
    assert_allclose(read_degrees(table, "a", "longitude"), [-45.5, -4.5, 12.5])
    assert_allclose(read_degrees(pd.DataFrame({"a": ["12.5 South"]}), "a", "latitude"), -12.5)


@pytest.mark.parametrize(
    ("axis", "cells", "expected"),
    [
        ("latitude", ["471530N", "91530.6S", "S 000009"], [47.258333, -9.2585, -0.0025]),
        ("longitude", ["1791530W", "0021530E", "991530E"], [-179.258333, 2.258333, 99.258333]),
        ("longitude", ["101530W", "91530W"], [-10.258333, -9.258333]),
        ("longitude", ["17915W", "0915.5E", "130W"], [-179.25, 9.258333, -130]),
        ("longitude", ["0 -15", "0°-15'", "0 0 -36", "-2 -15", "0 −15,0"], [-0.25, -0.25, -0.01, -2.25, -0.25]),
        ("latitude", ["12 - 30 S", "12 -30 S", "0-30N"], [-12.5, -12.5, 0.5]),
    ],
)
def test_read_degrees_parses_packed_seconds_and_signed_minutes(axis, cells, expected):
    assert_allclose(read_degrees(pd.DataFrame({"a": cells}), "a", axis), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("axis", "cells", "message"),
    [
        ("latitude", ["47153N"], "DDMMSS"),
        ("longitude", ["21530W"], "DDMMSS"),
        ("latitude", ["471530N", "4715N"], "DDMMSS"),
        ("latitude", [471530], "need a hemisphere letter"),
        ("latitude", ["471575N"], "under 60"),
        ("latitude", ["12 -30"], "minus sign"),
        ("latitude", ["0 -30 N"], "disagree"),
    ],
)
def test_ambiguous_packed_or_signed_position_raises(axis, cells, message):
    with pytest.raises(InputError, match=message):
        read_degrees(pd.DataFrame({"a": cells}), "a", axis)


def test_read_fishing_days_parses_month_names():
    table = pd.DataFrame({"year": 1970, "month": ["Jan", "février", "MARZO", "août", "12", None]})
    assert_allclose(read_fishing_days(table, ("year", "month"))[0], [14, 45, 73, 226, 348, np.nan])
    with pytest.raises(InputError, match=r"'spring' .* not a valid month"):
        read_fishing_days(table.replace("Jan", "spring"), ("year", "month"))
