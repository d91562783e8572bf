"""Builders of small datasets with the layouts of real products."""

import numpy as np
import xarray as xr

UNIX_DAYS = "days since 1970-01-01"


def count_days(dates):
    return (np.array(dates, "datetime64[s]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def create_uniform(values, dims=(), **attrs):
    """Return a Dataset whose variable v is uniform in space, and equals `values` along `dims`."""
    values = np.asarray(values)[..., None, None] * np.ones((2, 2), np.asarray(values).dtype)
    return xr.Dataset({"v": ((*dims, "lat", "lon"), values, attrs)}, {"lat": [10.0, 20], "lon": [30.0, 40]})


def create_steps(values, times, units=UNIX_DAYS, **time_attrs):
    """Return uniform time steps. An array for `bounds` or `climatology` becomes the variable that it names."""
    dataset = create_uniform(np.asarray(values, float), ["time"])
    for key in ("bounds", "climatology"):
        if key in time_attrs and not isinstance(time_attrs[key], str):
            dataset[f"time_{key}"], time_attrs[key] = (("time", "nv"), time_attrs[key]), f"time_{key}"
    return dataset.assign_coords(time=("time", np.asarray(times, float), {"units": units, **time_attrs}))


def write_files(directory, datasets):
    """Write one file per Dataset, and return the specification of the field v."""
    for index, dataset in enumerate(datasets):
        dataset.to_netcdf(directory / f"{index:03}.nc")
    return f"{directory}/*.nc:v"


def split_steps(dataset):
    return [dataset.isel(time=[index]) for index in range(dataset.sizes["time"])]
