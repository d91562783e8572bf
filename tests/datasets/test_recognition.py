import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias.datasets.dataset import build_dataset

ROW_COUNT = 60


@pytest.fixture
def table():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 2)), columns=["sst", "catch"])


def build(table, columns, **options):
    return build_dataset(table.assign(**columns), "catch", **{"inputs": "sst"} | options)


LATITUDES, LONGITUDES = np.linspace(-20, -10, ROW_COUNT), np.linspace(50, 60, ROW_COUNT)


@pytest.mark.parametrize(
    ("lat", "lon"),
    [
        ("lat", "lon"),
        ("LatC5", "LonC5"),
        ("start_lat", "start_lon"),
        ("Latitude", "Longitude"),
        ("decimalLatitude", "decimalLongitude"),
        ("ShootLat", "ShootLong"),
        ("LATDD", "LONGDD"),
        ("Lat (N)", "Long (E)"),
        ("latitud", "longitud"),
        ("lat", "lng"),
    ],
)
def test_positions_are_recognized_in_common_spellings(table, lat, lon):
    dataset = build(table, {lon: LONGITUDES, lat: LATITUDES})
    np.testing.assert_array_equal(dataset.positions.values, np.column_stack([LATITUDES, LONGITUDES]))


@pytest.mark.parametrize("names", [("latency", "longevity"), ("plate", "along"), ("lat_error", "lon_error")])
def test_similar_names_are_not_positions(table, names):
    assert build(table, dict(zip(names, (LATITUDES, LONGITUDES), strict=True))).positions is None


def test_line_across_180th_meridian_is_located_at_its_middle_or_its_recorded_end(table):
    ends = {"start_lat": 0.0, "start_lon": 179.0, "end_lat": 0.0, "end_lon": [np.nan] + [-179.0] * (ROW_COUNT - 1)}
    np.testing.assert_allclose(np.abs(build(table, ends).positions.values[:2]), [[0, 179], [0, 180]], atol=1e-9)


def test_x_and_y_are_coordinates_only_when_they_are_not_inputs(table):
    columns = {"x": 1000 * LONGITUDES, "y": 1000 * LATITUDES}
    assert not build(table, columns).positions.is_geographic
    assert build(table, columns, inputs="x,y").positions is None


def test_false_turns_recognition_off():
    dataset = build_dataset(xi.simulate(100), "swordfish", inputs="sst", lat=False, time=False, group=False)
    assert (dataset.positions, dataset.times, dataset.groups, dataset.spatial_folds) == (None,) * 4
    assert not dataset.clusters


def test_year_and_month_order_the_rows_and_remain_inputs(table):
    columns = {"Year": np.tile([2003, 2001, 2002], 20), "Month": np.repeat(np.arange(12, 0, -1), 5)}
    dataset = build(table, columns, inputs=None)
    assert pd.to_datetime(dataset.times[[0, -1]], unit="D").strftime("%Y-%m").tolist() == ["2001-01", "2003-12"]
    assert dataset.inputs == ["Month", "sst", "Year"]


@pytest.mark.parametrize(
    ("name", "is_trip"), [("TripID", True), ("Marée", True), ("trip_no", True), ("trip_days", False)]
)
def test_trip_column_is_recognized_and_a_missing_trip_costs_no_row(table, name, is_trip):
    dataset = build(table, {name: np.r_[np.nan, np.arange(1, ROW_COUNT) % 10]})
    assert (dataset.groups is not None, len(dataset)) == (is_trip, ROW_COUNT)


def test_vessel_is_a_cluster_unless_it_is_an_input(table):
    columns = {"vessel": np.tile(list("abc"), 20)}
    assert list(build(table, columns).clusters) == ["vessel"]
    assert not build(table, columns, inputs=None).clusters


def test_invalid_latitude_is_an_error_where_it_matters_and_a_note_elsewhere(table):
    columns = {"lat": np.where(np.arange(ROW_COUNT) == 7, 95.5, LATITUDES), "lon": LONGITUDES}
    for options in ({"lat": "lat", "lon": "lon"}, {"require_valid_roles": True}):
        with pytest.raises(xi.InputError, match=r"'lat'.* 95\.5 in row 7"):
            build(table, columns, **options)
    dataset = build(table, columns)
    assert dataset.positions is None and "95.5 in row 7" in dataset.notes[0]


def test_invalid_month_is_an_error(table):
    columns = {"year": 2001, "month": np.where(np.arange(ROW_COUNT) == 3, 13, 5)}
    with pytest.raises(xi.InputError, match=r"'month'.* 13 in row 3"):
        build(table, columns, time=["year", "month"])


def test_rows_without_position_are_counted_and_in_no_spatial_fold(table):
    dataset = build(table, {"lat": np.where(np.arange(ROW_COUNT) < 4, np.nan, LATITUDES), "lon": LONGITUDES})
    assert "4 of the 60 rows have no position" in dataset.notes[0]
    assert all(min(train.min(), test.min()) >= 4 for train, test in dataset.spatial_folds)
