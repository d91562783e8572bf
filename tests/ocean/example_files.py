"""Small synthetic versions of the files that the examples in docs/ocean.md read."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

LATITUDES, LONGITUDES = np.arange(-30, -14.9, 0.5), np.arange(45, 65.1, 0.5)
DATES = pd.date_range("2019-03-10", "2019-03-31")


def compute_sst(lat, lon, day):
    return 300 + 0.3 * (lat + 22) + np.sin(lon / 2 + day / 5)


def create_example_files(directory):
    """Write logbook.csv, grid.csv, sst/*.nc, altimetry/*.nc, etopo.nc and oxygen.nc to `directory`."""
    directory = Path(directory)
    lat = xr.DataArray(LATITUDES, {"lat": ("lat", LATITUDES, {"units": "degrees_north"})})
    lon = xr.DataArray(LONGITUDES, {"lon": ("lon", LONGITUDES, {"units": "degrees_east"})})
    day = xr.DataArray(np.arange(len(DATES)), {"time": DATES})
    depth = xr.DataArray([0.0, 100, 200], {"depth": ("depth", [0.0, 100, 200], {"units": "m"})})
    elevation = 4500 * np.exp(-(((lon - 45) / 3) ** 2) - ((lat + 18) / 6) ** 2) - 3500 + 300 * np.sin(lat) * np.cos(lon)
    elevation.rename("z").assign_attrs(units="m", long_name="Elevation").to_netcdf(directory / "etopo.nc")
    oxygen = 220 - depth / 5 - lat + np.cos(lon)
    oxygen.rename("o2").assign_attrs(units="mmol m-3").to_netcdf(directory / "oxygen.nc")
    for subdirectory, name, units, field in [
        ("sst", "analysed_sst", "kelvin", compute_sst(lat, lon, day)),
        ("altimetry", "sla", "m", 0.1 * np.sin(lat / 2 + day / 9) * np.cos(lon / 3)),
    ]:
        (directory / subdirectory).mkdir(exist_ok=True)
        field = field.where(elevation < 0).transpose("time", "lat", "lon").rename(name).assign_attrs(units=units)
        for index, date in enumerate(DATES):
            field.isel(time=[index]).to_netcdf(directory / subdirectory / f"{date:%Y%m%d}.nc")

    grid = xr.Dataset({"sst": compute_sst(lat, lon, 15), "relief": elevation}).to_dataframe().reset_index()
    grid[grid["relief"] < 0].to_csv(directory / "grid.csv", index=False)

    random, row_count = np.random.default_rng(0), 200
    start_lat, start_lon = random.uniform(-28, -17, row_count), random.uniform(48, 62, row_count)
    days, hooks = np.sort(random.integers(10, 17, row_count)), random.integers(800, 1500, row_count)
    logbook = {
        "date": DATES[days],
        "start_lat": start_lat.round(3),
        "start_lon": start_lon.round(3),
        "end_lat": (start_lat + random.normal(0, 0.2, row_count)).round(3),
        "end_lon": (start_lon + random.normal(0, 0.2, row_count)).round(3),
        "hooks": hooks,
        "swordfish": random.poisson(hooks / 150 * np.exp(0.3 * (300 - compute_sst(start_lat, start_lon, days)))),
    }
    pd.DataFrame(logbook).to_csv(directory / "logbook.csv", index=False)
