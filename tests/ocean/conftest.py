import numpy as np
import pandas as pd
import pytest
import xarray as xr

from xiphias.ocean import match


@pytest.fixture
def create_grid():
    """Return a factory of CF grids of `formula(lat, lon)`, or of `formula(lat, lon, step)` if `times` is given."""

    def create(formula, lat=range(10, 21), lon=range(30, 41), times=None, **attrs):
        lat, lon = np.array(lat, float), np.array(lon, float)
        coords = {"y": ("y", lat, {"units": "degrees_north"}), "x": ("x", lon, {"units": "degrees_east"})}
        zeros = np.zeros((len(lat), len(lon)))
        if times is None:
            return xr.DataArray(formula(lat[:, None], lon) + zeros, coords, ("y", "x"), "v", attrs)
        values = [formula(lat[:, None], lon, step) + zeros for step in range(len(times))]
        return xr.DataArray(values, {"t": pd.to_datetime(times), **coords}, ("t", "y", "x"), "v", attrs)

    return create


@pytest.fixture
def match_points():
    """Return a function that matches one field, named v, at the given points."""

    def match_at(field, lat=15.0, lon=35.0, date=None, **options):
        lat, lon, dates = np.broadcast_arrays(np.atleast_1d(lat), lon, date)
        table = pd.DataFrame({"lat": lat, "lon": lon, "date": pd.to_datetime(dates, format="ISO8601")})
        return match(table, {"v": field}, lat="lat", lon="lon", time=None if date is None else "date", **options)

    return match_at


@pytest.fixture
def match_values(match_points):
    return lambda *args, **options: match_points(*args, **options).table["v"].to_numpy()


@pytest.fixture(params=["memory", "file"])
def store_field(request, tmp_path):
    """Return a function that passes a field through unchanged, or writes it to a file."""

    def store(array):
        if request.param == "memory":
            return array
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.nc"
        array.to_netcdf(path)
        return path

    return store
