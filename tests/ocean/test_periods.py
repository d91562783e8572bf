import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose

from tests.ocean.products import UNIX_DAYS, count_days, create_steps, create_uniform, split_steps, write_files
from xiphias import InputError
from xiphias.ocean import Field

START = count_days("2020-01-01")
REFERENCE_ATTRS = {"standard_name": "forecast_reference_time", "units": UNIX_DAYS}


def list_dates(day_count, start="2020-01-01"):
    return pd.date_range(start, periods=day_count).astype(str)


@pytest.mark.parametrize("has_valid_time", [True, False])
@pytest.mark.parametrize("is_decoded", [True, False])
def test_forecast_runs_give_shortest_forecast_of_each_day(match_values, store_field, has_valid_time, is_decoded):
    field = create_uniform([[0.0, 1, 2], [10, 11, 12]], ["time", "step"]).transpose("step", "time", ...)
    field = field.assign_coords(
        time=("time", START + np.arange(2), REFERENCE_ATTRS),
        step=("step", [0.0, 24, 48], {"standard_name": "forecast_period", "units": "hours"}),
        number=0,
    )
    if has_valid_time:
        field.coords["valid_time"] = (("time", "step"), START + np.array([[0, 1, 2], [1, 2, 3]]), {"units": UNIX_DAYS})
    field = xr.decode_cf(field, decode_timedelta=True) if is_decoded else field
    assert_allclose(match_values(store_field(field), date=list_dates(5)), [0, 10, 11, 12, nan])
    assert_allclose(match_values(store_field(field.isel(time=0)), date=list_dates(4)), [0, 1, 2, nan])
    assert_allclose(match_values(field["v"].isel(time=1, step=2), date=list_dates(5)), [nan, nan, nan, 12, nan])


def test_hycom_forecast_hours_are_not_a_time_coordinate(match_values, tmp_path):
    field = create_steps(range(16), 3 * np.arange(16), "hours since 2020-01-01 00:00:00.000 UTC")
    field["tau"] = ("time", np.zeros(16), {"units": "hours since analysis"})
    assert_allclose(match_values(write_files(tmp_path, [field]), date=list_dates(3)), [3.5, 11.5, nan])


def test_absolute_time_units_are_decoded(match_values):
    field = create_steps([1, 2], [20200101.5, 20200102.5], "day as %Y%m%d.%f")
    assert_allclose(match_values(field, date=list_dates(3)), [1, 2, nan])


def test_unrelated_scalar_time_does_not_date_static_variable(match_values, store_field):
    field = store_field(create_uniform(5.0).assign(dstart=((), 0.0, {"units": UNIX_DAYS})))
    assert_allclose(match_values(field, date="2020-01-01"), 5)


@pytest.mark.parametrize("kept", [[0, 1, 3], [0, 2], [0, 2, 4, 5]])
@pytest.mark.parametrize("length", [7, 8], ids=["inclusive", "exclusive"])
def test_bounds_convention_is_inferred_despite_absent_files(match_values, tmp_path, kept, length):
    starts = START + 8 * np.array(kept)
    files = split_steps(create_steps(kept, starts + 3, bounds=np.c_[starts, starts + length]))
    expected = [day // 8 if day // 8 in kept else nan for day in range(50)]
    assert_allclose(match_values(write_files(tmp_path, files), date=list_dates(50)), expected)


@pytest.mark.parametrize("steps_per_day", [1, 4])
@pytest.mark.parametrize("has_bounds", [True, False])
@pytest.mark.parametrize(("calendar", "day_count"), [("360_day", 360), ("noleap", 365)])
def test_model_calendar_gives_each_date_one_model_day(match_values, calendar, day_count, has_bounds, steps_per_day):
    times = np.arange(day_count * steps_per_day) / steps_per_day
    attrs = {"calendar": calendar} | ({"bounds": np.c_[times, times + 1 / steps_per_day]} if has_bounds else {})
    field, dates = create_steps(times, times, "days since 2020-01-01", **attrs), pd.date_range("2020", "2020-12-31")
    if calendar == "360_day":
        expected = 30 * (dates.month - 1) + np.floor((dates.day - 0.5) * 30 / dates.days_in_month)
    else:
        expected = dates.day_of_year - 1 - (dates.day_of_year >= 60)
    for source in (field, xr.decode_cf(field)):
        assert_allclose(match_values(source, date=dates.astype(str)), expected + times[:steps_per_day].mean())


@pytest.mark.parametrize("is_split", [True, False])
@pytest.mark.parametrize("titles", [("", ""), ("SST v2.0", "SST v2.1")])
def test_overlapping_daily_products_raise(match_values, tmp_path, is_split, titles):
    products = [
        create_steps([value] * 5, START + offset + np.arange(5)).assign_attrs(title=title)
        for value, offset, title in zip((10, 20), (0, 3.5), titles, strict=True)
    ]
    files = [step for product in products for step in split_steps(product)] if is_split else products
    with pytest.raises(InputError, match="two different"):
        match_values(write_files(tmp_path, files), date=list_dates(8))


def test_consecutive_products_are_joined(match_values, tmp_path):
    files = [create_steps([1, 2], START + np.arange(2)), create_steps([3, 4], START + 2.5 + np.arange(2))]
    files[1].attrs["title"] = "Near real time"
    assert_allclose(match_values(write_files(tmp_path, files), date=list_dates(4)), [1, 2, 3, 4])


def test_equally_near_composites_are_not_averaged(match_values):
    field = Field(create_steps([10, 20], START + np.array([0, 2])), period="5d-middle")
    assert_allclose(match_values(field, date=list_dates(3)), [10, 10, 20])


def test_subdaily_tiles_and_duplicates_give_daily_mean(match_values, tmp_path):
    west = create_steps([1, 2, 3, 6], START + np.arange(4) / 4)
    files = [*split_steps(west), west.assign_coords(lon=[50.0, 60]), west.isel(time=[3])]
    for index, file in enumerate(files):
        file.attrs["title"] = f"Analysis of 2020-01-01 {index:02}:00"
    assert_allclose(match_values(write_files(tmp_path, files), lon=[35, 55], date="2020-01-01"), 3)


@pytest.mark.parametrize(
    ("names", "day_counts", "offset"),
    [(("a", "a"), (6, 2), 4), (("my_", "nrt_"), (3, 3), 0), (("sst.v2.0.", "sst.v2.1."), (1, 1), 0)],
)
def test_products_with_short_excess_and_equal_attributes_raise(match_values, tmp_path, names, day_counts, offset):
    for name, day_count, start in zip(names, day_counts, (START, START + offset + 0.5), strict=True):
        for time in start + np.arange(day_count):
            create_steps([time], [time]).to_netcdf(tmp_path / f"{name}{24 * time:.0f}.nc")
    with pytest.raises(InputError, match="two different daily series"):
        match_values(f"{tmp_path}/*.nc", date=str(np.datetime64(int(START + offset), "D")))


def test_twice_daily_product_with_partial_end_days_is_averaged(match_values, tmp_path):
    field = write_files(tmp_path, split_steps(create_steps(range(6), START + 0.5 + np.arange(6) / 2)))
    assert_allclose(match_values(field, date=str(np.datetime64(int(START + 1), "D"))), 1.5)


def test_interleaved_sub_daily_products_raise(match_values, tmp_path):
    products = [create_steps([offset] * 4, START + offset + np.arange(4) / 4) for offset in (0, 0.125)]
    with pytest.raises(InputError, match="two different sub-daily series"):
        match_values(write_files(tmp_path, products), date=str(np.datetime64(int(START), "D")))


def test_three_overlapping_daily_products_raise(match_values, tmp_path):
    times = START + np.r_[np.arange(-3, 2), np.arange(3) + 0.375, np.arange(3) + 0.5]
    field = write_files(tmp_path, split_steps(create_steps(times, times)))
    with pytest.raises(InputError, match="different daily series"):
        match_values(field, date=str(np.datetime64(int(START), "D")))
