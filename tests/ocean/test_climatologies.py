import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose

from tests.ocean.products import count_days, create_steps, create_uniform, split_steps, write_files
from xiphias import InputError
from xiphias.ocean import Field

MONTHS = np.arange(1, 13)
LEAP_YEAR = pd.date_range("2016-01-01", "2016-12-31")
DATES = LEAP_YEAR.astype(str)
WOA_UNITS = "months since 1955-01-01 00:00:00"


def create_nasa_file(value, code, start, end):
    name = f"AQUA_MODIS.L3m.{code}.CHL.chlor_a.9km.nc" if code else ""
    return create_uniform(float(value)).assign_attrs(
        product_name=name, time_coverage_start=start, time_coverage_end=end
    )


def test_nasa_months_tolerate_late_and_early_starts(match_points, tmp_path):
    files = [
        create_nasa_file(7, "MC", "2002-07-04T00:40Z", "2023-08-01T02:55Z"),
        create_nasa_file(12, "MC", "2002-11-30T21:10Z", "2022-12-31T23:59Z"),
        create_nasa_file(1, "MC", "2002-12-31T22:00Z", "2023-02-01T02:30Z"),
    ]
    result = match_points(write_files(tmp_path, files), date=DATES)
    assert_allclose(result.table["v"], np.where(LEAP_YEAR.month.isin([1, 7, 12]), LEAP_YEAR.month, nan))
    assert "climatology, monthly" in str(result)


def test_nasa_winter_climatology_includes_new_year(match_values, store_field):
    field = store_field(create_nasa_file(1, "SCWI", "2002-12-21T00:10Z", "2023-03-21T02:45Z"))
    dates = ["1990-12-20", "1990-12-21", "2031-01-01", "2016-03-20", "2015-03-21"]
    assert_allclose(match_values(field, date=dates), [nan, 1, 1, 1, nan])


def test_nasa_mission_mean_is_invariant_and_seasonal_composite_is_dated(match_values):
    dates = ["2019-02-01", "2019-08-01", "2020-08-01"]
    assert_allclose(match_values(create_nasa_file(1, "CU", "2002-07-04", "2023-07-31"), date=dates), 1)
    assert_allclose(match_values(create_nasa_file(1, "SNSU", "2019-06-21", "2019-09-21"), date=dates), [nan, 1, nan])


def test_unnamed_coverage_of_one_calendar_month_requires_period(match_values):
    field, dates = create_nasa_file(1, "", "1993-01-01", "2021-01-31"), ["2000-01-05", "2000-02-05"]
    with pytest.raises(InputError, match="v=climatology or v=always"):
        match_values(field, date=dates)
    assert_allclose(match_values(Field(field, period="climatology"), date=dates), [1, nan])
    assert_allclose(match_values(Field(field, period="always"), date=dates), [1, 1])


def test_woa_annual_mean_ignores_its_nominal_years(match_values, store_field):
    field = store_field(create_steps([3], [4614], WOA_UNITS, climatology=[[4212.0, 5028]]))
    assert_allclose(match_values(field, date=DATES), 3)


@pytest.mark.parametrize(
    ("resolution", "time", "months"), [("P01M", 373.5, [2]), ("P03M", 373.5, [1, 2, 3]), ("P01Y", 378, MONTHS)]
)
def test_woa_subset_without_bounds_uses_resolution(match_values, resolution, time, months):
    field = create_steps([1], [time], WOA_UNITS, climatology="dropped").assign_attrs(
        time_coverage_resolution=resolution
    )
    assert_allclose(match_values(field, date=DATES), np.where(LEAP_YEAR.month.isin(months), 1, nan))
    with pytest.raises(InputError, match="v=season"):
        match_values(field["v"], date=DATES)


def test_woa_month_takes_precedence_over_season_and_year(match_values, tmp_path):
    files = [create_steps([n], [372 + n / 2], WOA_UNITS, climatology=[[0.0, 744 + n]]) for n in (12, 1, 3)]
    assert_allclose(
        match_values(write_files(tmp_path, files), date=["2001-01-31", "2001-02-14", "2001-07-01"]), [1, 3, 12]
    )


def test_cf_seasons_include_winter_across_new_year(match_values, store_field):
    starts = ["1960-03-01", "1960-06-01", "1960-09-01", "1960-12-01"]
    ends = ["1990-06-01", "1990-09-01", "1990-12-01", "1991-03-01"]
    field = create_steps(range(4), count_days(starts) + 45, climatology=np.c_[count_days(starts), count_days(ends)])
    for source in (store_field(field), xr.decode_cf(field), xr.decode_cf(field)["v"]):
        assert_allclose(match_values(source, date=DATES), (LEAP_YEAR.month - 3) % 12 // 3)


def test_bounds_that_give_only_years_leave_months_to_timestamps(match_values):
    starts, ends = (count_days([f"{year}-{month:02}-01" for month in MONTHS]) for year in (1991, 2020))
    field = create_steps(MONTHS, starts, climatology=np.c_[starts, ends])
    assert_allclose(match_values(field, date=DATES), LEAP_YEAR.month)


@pytest.mark.parametrize(
    ("times", "units", "attrs"),
    [
        (366 + 730.485 * np.arange(12), "hour since 0000-01-01 00:00:00", {"modulo": " "}),
        (np.arange(12) + 0.5, "months since 0000-01-01 00:00:00", {}),
        (np.arange(12), "months since 0001-01-01", {}),
        (30 * np.arange(12) + 15, "days", {"cycle_length": 360.0}),
        (30 * np.arange(12) + 15, "days since 0001-01-01", {"calendar": "360_day"}),
        (30.42 * np.arange(12) + 15.2, "days since 1901-01-01", {"modulo": 365.0}),
    ],
    ids=["coads", "year_0_months", "year_1_months", "croco_forcing", "360_day", "ferret"],
)
def test_cyclic_time_axis_gives_calendar_month_with_lags(match_points, tmp_path, times, units, attrs):
    field = write_files(tmp_path, split_steps(create_steps(MONTHS, times, units, **attrs)))
    added = match_points(field, date=DATES, lags=[-45]).added
    assert_allclose(added, np.c_[LEAP_YEAR.month, (LEAP_YEAR - pd.Timedelta(days=45)).month])


@pytest.mark.parametrize("year", ["0000", "0001"])
def test_daily_climatology_of_365_days_gives_leap_day_the_28th(match_values, year):
    field = create_steps(range(365), range(365), f"days since {year}-01-01")
    dates = ["2016-02-28", "2016-02-29", "2016-03-01", "2015-03-01", "2016-12-31"]
    assert_allclose(match_values(field, date=dates), [58, 58, 59, 59, 364])


def test_model_run_from_year_1_is_not_climatology(match_values, tmp_path):
    run = create_steps(range(24), np.arange(24) + 0.5, "months since 0001-01-01")
    assert_allclose(match_values(run, date="2015-03-01"), nan)
    with pytest.raises(InputError, match="Only some files of v are climatologies"):
        match_values(write_files(tmp_path, [run.isel(time=slice(12)), run.isel(time=slice(12, 24))]), date="2015-03-01")


@pytest.mark.parametrize("cycle", ["month", "season", "dayofyear"])
def test_groupby_climatology_is_matched_by_date(create_grid, match_values, store_field, cycle):
    series = create_grid(lambda lat, lon, step: step, [10, 20], [30, 40], LEAP_YEAR)
    means = series.groupby(f"t.{cycle}").mean()
    expected = means.isel(x=0, y=0).sel({cycle: getattr(series.t.dt, cycle)})
    assert_allclose(match_values(store_field(means), date=DATES), expected)


def test_period_declares_climatology_with_nominal_years(match_values):
    field = create_steps(MONTHS, count_days([f"{2020 - month // 7}-{month:02}-15" for month in MONTHS]))
    assert_allclose(match_values(field, date="2016-03-01"), nan)
    assert_allclose(match_values(Field(field, period="climatology"), date=DATES), LEAP_YEAR.month)


@pytest.mark.parametrize("layout", ["one_file", "split", "bounds_from_timestamps"])
def test_cdo_monthly_climatology_gives_calendar_month(match_values, tmp_path, layout):
    first, last = (np.arange(f"{year}-01", f"{year + 1}-01", dtype="datetime64[M]") for year in (1991, 2020))
    bounds = np.c_[count_days(first), count_days(last + np.timedelta64(1, "M"))]
    if layout == "bounds_from_timestamps":
        bounds = np.c_[count_days(first), count_days(last)] + 14
    dataset = create_steps(range(1, 13), count_days(last) + 14, bounds=bounds)
    field = write_files(tmp_path, split_steps(dataset) if layout == "split" else [dataset])
    assert_allclose(match_values(field, date=["2015-01-01", "2016-02-29", "1999-07-31", "2024-12-31"]), [1, 2, 7, 12])


def test_long_term_mean_with_centred_timestamp_is_not_climatology(match_values):
    bounds = count_days([["1991-01-01", "2021-02-01"]])
    field = create_steps([3], bounds.mean(axis=1), bounds=bounds)
    assert_allclose(match_values(field, date=["2000-07-01", "2024-01-15"]), [3, np.nan])
