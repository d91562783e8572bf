"""100,000 sets against a year of daily files, beside xarray's open_mfdataset and vectorised interp."""

import tracemalloc

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from xiphias.ocean import match

SET_COUNT, DAY_COUNT = 100_000, 365
# The grid's latitudes and longitudes, then the south, north, west and east of the fishery.
CASES = {
    "regional, 240 x 384": (np.arange(240) / 8 - 35, np.arange(384) / 8 + 40, (-35, -6, 40, 87)),
    "global, 360 x 720": (np.arange(360) / 2 - 89.75, np.arange(720) / 2 + 0.25, (-40, 40, 210, 290)),
}


def write_daily_files(directory, lat, lon):
    """Write files in the layout of satellite products: one day each, packed as int16, in one compressed chunk."""
    rng = np.random.default_rng(0)
    for day in range(DAY_COUNT):
        sst = 15 + 12 * np.cos(np.radians(2 * lat[:, None])) + np.sin(lon / 5 + day / 20)
        with netCDF4.Dataset(directory / f"{day:03}.nc", "w") as file:
            axes = {
                "time": ([day], "days since 2019-01-01"),
                "lat": (lat, "degrees_north"),
                "lon": (lon, "degrees_east"),
            }
            for name, (values, units) in axes.items():
                file.createDimension(name, len(values))
                file.createVariable(name, "f4", (name,)).units = units
                file[name][:] = values
            packing = {"zlib": True, "fill_value": -32768, "chunksizes": (1, *sst.shape)}
            file.createVariable("sst", "i2", tuple(axes), **packing).setncatts({"scale_factor": 0.01, "units": "degC"})
            file["sst"][0] = sst + rng.normal(0, 0.05, sst.shape)
    return str(directory / "*.nc")


@pytest.mark.parametrize("case", CASES)
def test_match_daily_files(compare_speed, tmp_path, case):
    pytest.importorskip("dask", reason="open_mfdataset needs dask")
    lat, lon, (south, north, west, east) = CASES[case]
    files, rng = write_daily_files(tmp_path, lat, lon), np.random.default_rng(1)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(DAY_COUNT, size=SET_COUNT), "D")
    sets = pd.DataFrame(
        {"time": days, "lat": rng.uniform(south, north, SET_COUNT), "lon": rng.uniform(west, east, SET_COUNT)}
    )

    def match_with_xiphias():
        return match(sets, {"sst": f"{files}:sst"}, lat="lat", lon="lon", time="time", progress=False).table["sst"]

    def match_with_xarray():
        # xarray's advice for speed, and a selection of the fishery's bounding box.
        open_options = {"data_vars": "minimal", "coords": "minimal", "compat": "override", "join": "override"}
        with xr.open_mfdataset(files, combine="nested", concat_dim="time", **open_options) as year:
            region = year["sst"].sel(lat=slice(south - 1, north + 1), lon=slice(west - 1, east + 1))
            points = {name: xr.DataArray(column.to_numpy(), dims="set") for name, column in sets.items()}
            return region.compute(scheduler="synchronous").interp(points).values

    np.testing.assert_allclose(match_with_xiphias(), match_with_xarray(), rtol=1e-6, equal_nan=False)
    compare_speed(
        "match: 100,000 sets, 365 daily files",
        case,
        match_with_xiphias,
        {"xarray": match_with_xarray},
        target_speedup=2.0,
        rounds=2,
    )


def write_curvilinear_files(directory, file_count):
    """Write daily files as ROMS does: each repeats the 1,000 x 1,000 coordinates of a curved grid."""
    lat, lon = compute_curved_positions(*np.indices((1000, 1000)))
    for day in range(file_count):
        with netCDF4.Dataset(directory / f"{day:03}.nc", "w") as file:
            for name, size in (("ocean_time", 1), ("eta_rho", 1000), ("xi_rho", 1000)):
                file.createDimension(name, size)
            file.createVariable("ocean_time", "f8", ("ocean_time",)).units = "days since 2019-01-01"
            file["ocean_time"][:] = day
            for name, values, units in (("lat_rho", lat, "degree_north"), ("lon_rho", lon, "degree_east")):
                file.createVariable(name, "f8", ("eta_rho", "xi_rho")).units = units
                file[name][:] = values
            file.createVariable("temp", "f4", ("ocean_time", "eta_rho", "xi_rho"))[0] = lat + 0.1 * lon + day
    return sorted(directory.glob("*.nc"))


def compute_curved_positions(row, column):
    radius, angle = 15 + 0.01 * row + 1e-5 * row**2, 0.0015 * column
    return 10 + radius * np.sin(angle), 160 + radius * np.cos(angle)


def test_match_curvilinear_grid(compare_speed, tmp_path):
    """The goal is under 10 seconds, with a peak memory that does not grow with the number of files."""
    paths, rng = write_curvilinear_files(tmp_path, 30), np.random.default_rng(1)
    lat, lon = compute_curved_positions(*rng.uniform(0, 999, (2, SET_COUNT)))
    days = rng.integers(len(paths), size=SET_COUNT)
    sets = pd.DataFrame({"time": pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D"), "lat": lat, "lon": lon})

    def match_files(file_count=None):
        return match(sets, {"temp": paths[:file_count]}, lat="lat", lon="lon", time="time", progress=False).table

    def measure_peak_bytes(file_count):
        tracemalloc.start()
        try:
            match_files(file_count)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    np.testing.assert_allclose(match_files()["temp"], lat + 0.1 * lon + days, rtol=1e-5)
    assert measure_peak_bytes(30) < 1.05 * measure_peak_bytes(3)
    compare_speed("match: 100,000 sets, 30 daily files", "curvilinear, 1,000 x 1,000", match_files, {}, rounds=2)
