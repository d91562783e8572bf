import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose

from xiphias import InputError
from xiphias.ocean import Field


@pytest.fixture
def create_series(create_grid):
    """Return a factory of fields whose value is the index of the time step."""
    return lambda times: create_grid(lambda lat, lon, step: step, lat=[10, 20], lon=[30, 40], times=times)


def write_step_files(field, directory):
    for step in range(field.sizes["t"]):
        field.isel(t=[step]).to_netcdf(directory / f"{step:03}.nc")
    return str(directory / "*.nc")


@pytest.mark.parametrize("hour", ["00:00", "12:00", "23:00"])
def test_daily_steps_are_selected_for_date_and_lags(create_series, match_points, store_field, hour):
    field = store_field(create_series(pd.date_range(f"2020-02-20 {hour}", periods=20)))
    dates = ["2020-03-01T23:59", "2020-02-19", "2020-02-20", "2020-03-11", None]
    result = match_points(field, date=dates, lags=[5, -10])
    assert list(result.added) == ["v", "v_10d_before", "v_5d_after"]
    assert_allclose(result.added, [[10, 0, 15], [nan, nan, 4], [0, nan, 5], [nan, 10, nan], [nan] * 3])
    assert result.summary.loc["v", ["outside_period", "no_date"]].tolist() == [2, 1]


@pytest.mark.parametrize("days", [(1, 1, 1), (16, 15, 16), (31, 29, 31)])
def test_monthly_mean_covers_month_for_any_timestamp(create_series, match_values, store_field, days):
    field = store_field(create_series([f"2020-{month:02}-{day:02}" for month, day in enumerate(days, 1)]))
    dates = ["2019-12-31", "2020-01-01", "2020-01-31", "2020-02-01", "2020-03-31", "2020-04-01"]
    assert_allclose(match_values(field, date=dates), [nan, 0, 0, 1, 2, nan])


def test_absent_day_or_month_is_missing(create_series, match_values):
    assert_allclose(match_values(create_series(["2020-01-01", "2020-01-02", "2020-01-04"]), date="2020-01-03"), nan)
    assert_allclose(match_values(create_series(["2020-01-01", "2020-02-01", "2020-04-01"]), date="2020-03-01"), nan)


@pytest.mark.parametrize("first", [720, 720.5])
def test_months_since_counts_calendar_months(create_series, match_values, store_field, first):
    field = create_series(["2020"] * 3).assign_coords(
        t=("t", first + np.arange(3), {"units": "months since 1960-01-01"})
    )
    assert_allclose(
        match_values(store_field(field), date=["2020-01-31", "2020-02-01", "2020-03-31", "2020-04-01"]), [0, 1, 2, nan]
    )


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_model_calendar_is_matched_by_month(create_series, match_values, store_field, calendar):
    times = xr.date_range("2020-01-01", periods=3, freq="MS", calendar=calendar)
    field = store_field(create_series(["2020"] * 3).assign_coords(t=("t", times, {"axis": "T"})))
    assert_allclose(match_values(field, date=["2020-01-31", "2020-02-29", "2020-03-01"]), [0, 1, 2])


def test_bounds_take_precedence_over_timestamp(create_series, match_values, tmp_path):
    edges = pd.date_range("2020-01-01", periods=4, freq="MS")
    data = create_series(edges[1:]).to_dataset().assign(edges=(("t", "two"), np.stack([edges[:-1], edges[1:]], 1)))
    data.t.encoding = {"bounds": "edges", "units": "days since 2000-01-01"}
    data.to_netcdf(tmp_path / "a.nc")
    for field in (data, tmp_path / "a.nc"):
        assert_allclose(match_values(field, date=["2020-01-01", "2020-03-31", "2020-04-01"]), [0, 2, nan])


def test_time_invariant_field_covers_all_dates_without_lags(create_grid, match_points, store_field):
    result = match_points(store_field(create_grid(lambda lat, lon: 7)), date=["1954-01-01", None], lags=[-5])
    assert result.added.to_dict("list") == {"v": [7, 7]}


def test_single_timestamp_covers_one_day_by_default(create_series, match_values, store_field):
    field, dates = create_series(["2020-01-15"]), ["2020-01-15", "2020-01-31", "2021-01-15"]
    assert_allclose(match_values(store_field(field.isel(t=0).rename(t="time")), date=dates), [0, nan, nan])
    assert_allclose(
        match_values(store_field(field.to_dataset().assign_attrs(time_coverage_resolution="P1M")), date=dates),
        [0, 0, nan],
    )
    assert_allclose(match_values(Field(store_field(field), period="month"), date=dates), [0, 0, nan])
    assert_allclose(match_values(Field(store_field(field), period="always"), date=dates), [0, 0, 0])


def test_subdaily_steps_are_averaged(create_series, match_values):
    field = create_series(pd.date_range("2020-01-01", periods=8, freq="6h"))
    assert_allclose(match_values(field, date=["2020-01-01", "2020-01-02"]), [1.5, 5.5])


def test_composites_require_period(create_series, match_values):
    field = create_series(["2019-12-11", "2019-12-19", "2019-12-27", "2020-01-01", "2020-01-09", "2020-01-17"])
    dates = ["2019-12-10", "2019-12-18", "2019-12-31", "2020-01-01"]
    with pytest.raises(InputError, match="v=8d-start"):
        match_values(field, date=dates)
    assert_allclose(match_values(Field(field, period="8d-start"), date=dates), [nan, 0, 2, 3])
    assert_allclose(match_values(Field(field, period="8d-middle"), date=dates), [0, 1, 3, 3])


def test_monthly_period_is_inferred_across_files(create_series, match_values, tmp_path):
    pattern = write_step_files(create_series(pd.date_range("2020-01-01", periods=4, freq="MS")), tmp_path)
    assert_allclose(match_values(pattern, date=["2020-01-20", "2020-04-30"]), [0, 3])


def test_inferred_period_is_revised_by_later_files(create_series, match_values, tmp_path):
    pattern = write_step_files(create_series(["2020-01-01", "2020-02-01", "2020-03-01", "2020-03-02"]), tmp_path)
    assert_allclose(match_values(pattern, date=["2020-01-20", "2020-03-01", "2020-03-02"]), [nan, 2, 3])


def test_coverage_attributes_date_files_without_time_axis(create_grid, match_values, tmp_path):
    for step, (start, end) in enumerate([("01T00:15", "09T02:50"), ("09T00:20", "17T02:10")]):
        coverage = {"time_coverage_start": f"2020-01-{start}:00Z", "time_coverage_end": f"2020-01-{end}:00Z"}
        (create_grid(lambda lat, lon: 0) + step).to_dataset().assign_attrs(coverage).to_netcdf(tmp_path / f"{step}.nc")
    assert_allclose(match_values(tmp_path / "*.nc", date=["2020-01-08", "2020-01-09", "2020-01-17"]), [0, 1, nan])


def test_time_without_units_requires_time_units(create_series, match_values, store_field):
    field = store_field(create_series(["2020"] * 2).assign_coords(t=[10, 11]).rename(t="time"))
    with pytest.raises(InputError, match="--time-units"):
        match_values(field, date="2020-01-12")
    assert_allclose(match_values(Field(field, time_units="days since 2020-01-01"), date="2020-01-12"), 1)


def test_time_dependent_field_requires_time(create_series, match_values):
    with pytest.raises(InputError, match="--time"):
        match_values(create_series(["2020-01-01"]))


def assign_coverage(field, start, end):
    return field.to_dataset().assign_attrs(time_coverage_start=start, time_coverage_end=end)


def assign_bounds(field, starts, ends):
    data = field.to_dataset().assign(edges=(("t", "two"), np.stack([starts, ends], 1)))
    data.t.encoding = {"bounds": "edges", "units": "hours since 2000-01-01"}
    return data


def test_single_file_is_limited_to_short_coverage(create_grid, match_values, store_field):
    field, dates = create_grid(lambda lat, lon: 7), ["2020-01-01", "2011-06-01"]
    assert_allclose(
        match_values(store_field(assign_coverage(field, "2020-01-01T00:10Z", "2020-01-02T02:00Z")), date=dates),
        [7, nan],
    )
    assert_allclose(match_values(store_field(assign_coverage(field, "1993-01-01", "2009-12-31")), date=dates), [7, 7])


@pytest.mark.parametrize("kept", [[3], [0, 15], [0, 1, 2, 9]])
def test_extracted_days_ignore_inherited_coverage(create_series, match_values, tmp_path, kept):
    days = pd.date_range("2020-01-01", periods=31)
    pattern = write_step_files(assign_coverage(create_series(days), "2020-01-01", "2020-01-31").isel(t=kept), tmp_path)
    assert_allclose(match_values(pattern, date=days.astype(str)), [day if day in kept else nan for day in range(31)])


@pytest.mark.parametrize("timestamp", ["2020-01-01", "2020-01-16T12", "2020-01-31"])
def test_composite_covers_its_coverage_attributes(create_series, match_values, store_field, timestamp):
    field = store_field(assign_coverage(create_series([timestamp]), "2020-01-01", "2020-01-31T23:59:59"))
    assert_allclose(match_values(field, date=["2020-01-08", "2020-02-01"]), [0, nan])


def test_subdaily_steps_with_end_timestamps_count_in_their_day(create_series, match_values, store_field):
    edges = pd.date_range("2020-01-01", periods=9, freq="6h")
    field = store_field(assign_bounds(create_series(edges[1:]), edges[:-1], edges[1:]))
    assert_allclose(match_values(field, date=["2020-01-01", "2020-01-02"]), [1.5, 5.5])


@pytest.mark.parametrize("hour", ["00:00", "12:00"])
def test_inclusive_bounds_cover_last_day(create_series, match_values, store_field, hour):
    starts = pd.date_range(f"2020-01-01 {hour}", periods=2, freq="5D")
    field = store_field(assign_bounds(create_series(starts), starts, starts + pd.Timedelta(days=4)))
    assert_allclose(match_values(field, date=[f"2020-01-{day:02}" for day in (1, 5, 6, 10, 11)]), [0, 0, 1, 1, nan])


def test_zero_length_bounds_are_ignored(create_series, match_values, store_field):
    months = pd.date_range("2020-01-01", periods=3, freq="MS")
    assert_allclose(
        match_values(store_field(assign_bounds(create_series(months), months, months)), date="2020-02-10"), 1
    )


def test_thirty_day_lags_from_month_starts_raise(create_series, match_points):
    field = create_series(pd.date_range("2019-01-01", periods=6, freq="MS"))
    months = ["2019-02", "2019-03", "2019-04"]
    with pytest.raises(InputError, match="first of a month"):
        match_points(field, date=months, lags=[-30])
    assert_allclose(match_points(field, date=months, lags=[-15, 45]).added, [[1, 0, 2], [2, 1, 3], [3, 2, 4]])
