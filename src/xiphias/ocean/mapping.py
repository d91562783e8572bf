"""`map_model`: a model's predictions on a grid, with their summary and NetCDF output."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xiphias._typing import PathLike
from xiphias._version import __version__
from xiphias.datasets.columns import read_days
from xiphias.errors import InputError, import_extra
from xiphias.files import write_file_atomically
from xiphias.model import Model
from xiphias.model.prediction import ExtrapolationWarning
from xiphias.ocean.map_fields import sample_field_nodes
from xiphias.ocean.map_grid import MapNodes, check_region, find_view, select_axes
from xiphias.ocean.map_inputs import parse_day
from xiphias.ocean.map_table import read_table_nodes
from xiphias.ocean.map_units import resolve_training_units
from xiphias.tables.frames import Table, is_table

if TYPE_CHECKING:
    import xarray as xr


def map_model(
    model: Model,
    fields: Mapping[str, Any] | Table | None = None,
    date: Any = None,
    *,
    table: Table | None = None,
    values: Mapping[str, Any] | None = None,
    lat: str | None = None,
    lon: str | None = None,
    region: Sequence[float] | None = None,
    training_units: Mapping[str, str] | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Predict on the grid of ocean fields for one day, or on a prediction grid given as a table.

    Inputs are converted to the units that the model records. Where units are unknown, values that fit the training
    range only after a conversion are rejected.

    Parameters
    ----------
    model : Model
        A trained model. Lags, gradients and currents are derived from the names of its inputs.
    fields : mapping of str to str, path-like, xarray object or Field, optional
        The fields, under the names that they had in `match`. Required without `table`. A DataFrame stands for `table`.
    date : str or datetime-like, optional
        The day to map. Required if a field is time-dependent.
    table : pandas or polars DataFrame, or pyarrow Table, of shape (node_count, column_count), optional
        A prediction grid: one row per position, with the model's inputs as columns.
    values : mapping of str to scalar, optional
        A constant for each input that is not derived from a field or a column. If `table` repeats its positions,
        a value for one of its columns selects the rows to map.
    lat, lon : str, optional
        With `fields`, the model inputs that take each node's latitude and longitude. With `table`, its position
        columns, in degrees; by default, those named lat or latitude, and lon, long or longitude.
    region : (south, north, west, east), optional
        The extent, in degrees. By default, the intersection of the fields, of which `plot_map` draws the region
        that the model was trained on.
    training_units : mapping of str to str, optional
        The units that fields or inputs had in training, such as ``{"sla": "cm"}``, where the model records none.
        A field or column without units is taken to have them.
    progress : bool, optional
        Whether to show a progress bar. By default, only on a terminal.

    Returns
    -------
    xarray.Dataset
        ``prediction``, ``outside_range`` and one ``input_NAME`` per numeric covariate, each of shape
        (latitude, longitude), or (node,) for a `table` that is not evenly spaced in latitude and longitude.
        With three or more classes, ``prediction`` has a leading ``class`` dimension.

    Raises
    ------
    InputError
        If an input has no source, a field does not cover `date`, or its units cannot be converted or seem to differ.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, not a {type(model).__name__}. Use xi.train or xi.Model.load.")
    if is_table(fields) and table is None:
        fields, table = None, fields
    check_region(region)
    day = None if date is None else parse_day(date)
    training_units = resolve_training_units(model, training_units or {}, fields if isinstance(fields, Mapping) else ())
    if table is not None and fields is None:
        nodes = read_table_nodes(model, table, values or {}, lat, lon, region, training_units)
    elif table is None and fields is not None:
        nodes = sample_field_nodes(model, fields, day, values or {}, lat, lon, region, training_units, progress)
    else:
        raise InputError(
            "A map needs either fields (--field) or table (--table), and not both. "
            "To combine them, add the fields to the table with match."
        )
    predicted, outside = _predict_nodes(model, nodes)
    mapped = _build_dataset(model, nodes, predicted, outside)
    if region is None and table is None:
        view = find_view(nodes, ~outside.any(axis=1).to_numpy(), model.sampled_region)
        mapped.attrs |= {} if view is None else {"view_region": list(view)}
    return mapped if day is None else mapped.assign_coords(time=day.astype("datetime64[s]"))


def _predict_nodes(model: Model, nodes: MapNodes) -> tuple[pd.Series | pd.DataFrame, pd.DataFrame]:
    """Return the predictions, and a flag per node and input that is outside the training range."""
    table = pd.DataFrame(dict(nodes.inputs.items()) | nodes.constants, nodes.inputs.index, copy=False)
    flags = {}
    for name, (low, high) in model.ranges.items():
        values = read_days(table, name) if table[name].dtype.kind == "M" else table[name].to_numpy()
        flags[name] = (values < low) | (values > high)
        if name in nodes.inputs and table[name].dtype.kind == "f":
            # Missing values are already masked, so a depth of exactly -9 must not be read as a sentinel.
            table[name] = np.nextafter(values, np.inf)
    if unordered := [*(name for name in model.categories if name in nodes.inputs), *model.cyclic]:
        flags |= dict(model.outside_range(table)[unordered].items())
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # the map flags those nodes
        return model.predict(table), pd.DataFrame(flags, index=table.index)


def _build_dataset(
    model: Model, nodes: MapNodes, predicted: pd.Series | pd.DataFrame, outside: pd.DataFrame
) -> xr.Dataset:
    dims = ("latitude", "longitude") if nodes.is_grid else ("node",)
    shape = (len(nodes.latitudes), len(nodes.longitudes))[: len(dims)]

    def expand_to_nodes(values: Any, fill_value: Any = np.nan) -> np.ndarray:
        values = np.asarray(values).T
        expanded = np.full((*values.shape[:-1], np.prod(shape)), fill_value)
        expanded[..., nodes.indices] = values
        return expanded.reshape(*values.shape[:-1], *shape)

    is_probability = model.target.is_binary or predicted.ndim == 2
    title = model.target.description
    title = re.sub("^whether", "probability that", title) if is_probability else f"expected {title}"
    title = f"probability of each class of {model.target.name}" if predicted.ndim == 2 else title
    prediction_attrs = {"long_name": title} | ({"units": "1", "valid_range": [0.0, 1.0]} if is_probability else {})
    causes = ", ".join(f"{name} ({count:,})" for name, count in outside.sum().items() if count)
    flag_attrs = {"long_name": "some input is outside the training range", "nodes_by_input": causes}
    variables = {
        "prediction": (("class",) * (predicted.ndim - 1) + dims, expand_to_nodes(predicted), prediction_attrs),
        "outside_range": (dims, expand_to_nodes(outside.any(axis=1), False), flag_attrs),
    }
    for name, units in nodes.units.items():
        attrs = {"long_name": str(name), "units": units}
        variables["input_" + re.sub(r"[^\w.+-]", "_", str(name))] = (dims, expand_to_nodes(nodes.inputs[name]), attrs)
    coords: dict[str, Any] = {
        "latitude": (dims[0], nodes.latitudes, {"standard_name": "latitude", "units": "degrees_north"}),
        "longitude": (dims[-1], nodes.longitudes, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    coords |= {"class": list(map(str, predicted.columns))} if predicted.ndim == 2 else {}
    constants = ", ".join(
        f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in (nodes.constants | nodes.labels).items()
    )
    metadata = {
        "Conventions": "CF-1.8",
        "source": f"xiphias {__version__}",
        "stated_values": constants,
        "held_out_rms": model.rms,
        "held_out_rms_of_a_constant": model.baseline_rms,
    }
    return import_extra("xarray", "ocean").Dataset(variables, coords, metadata)


def crop_to_view(mapped: xr.Dataset) -> xr.Dataset:
    """Return the part of a map in its ``view_region``; all of it if it has none, or was subset within that region."""
    if "view_region" not in mapped.attrs:
        return mapped
    south, north, west, east = mapped.attrs["view_region"]
    lat, lon = mapped["latitude"].values, mapped["longitude"].values
    rows, columns = select_axes(lat, lon, (south, north, west, east))
    lat, lon = lat[rows], np.unwrap(lon[columns], period=360)
    if not len(lat) or not len(lon) or not np.allclose([np.ptp(lat), np.ptp(lon)], [north - south, east - west]):
        return mapped
    return mapped.isel(latitude=rows, longitude=columns).assign_coords(longitude=lon)


def describe_map(mapped: xr.Dataset) -> str:
    """Summarise a map: the range of its predictions and inputs, and the nodes outside the training range.

    Parameters
    ----------
    mapped : xarray.Dataset
        The result of `map_model`.

    Returns
    -------
    str
        The text that ``xiphias map`` prints.
    """
    prediction, outside = mapped["prediction"], mapped["outside_range"]
    valid_count = int(prediction.count()) // mapped.sizes.get("class", 1)
    causes = outside.attrs["nodes_by_input"]
    lines = [
        f"Mapped: {prediction.attrs['long_name']}, from {float(prediction.min()):.3g} to {float(prediction.max()):.3g}",
        f"Nodes: {valid_count:,} with a value, {outside.size - valid_count:,} on land or with no data",
        f"Outside the training range: {int(outside.sum()):,} nodes" + f", through {causes}" * bool(causes),
    ]
    if outside.any() and (supported := prediction.where(~outside)).count():
        lines.insert(1, f"Inside the training range: from {float(supported.min()):.3g} to {float(supported.max()):.3g}")
    for variable in mapped.data_vars.values():
        if str(variable.name).startswith("input_"):
            lines.append(
                f"  {variable.long_name}: {float(variable.min()):.4g} to {float(variable.max()):.4g} "
                f"{variable.units}".rstrip()
            )
    if (view := crop_to_view(mapped)) is not mapped:
        south, north, *longitudes = mapped.attrs["view_region"]
        edges = ",".join(f"{edge:.5g}" for edge in (south, north, *((lon + 180) % 360 - 180 for lon in longitudes)))
        drawn_count = int(view["prediction"].count()) // view.sizes.get("class", 1)
        lines.append(
            f"Drawn: the sampled region, {edges}, where {int(view['outside_range'].sum()):,} of {drawn_count:,} "
            "nodes are outside the training range. Give --region for another."
        )
    return "\n".join(lines)


def save_netcdf(mapped: xr.Dataset, path: PathLike) -> None:
    """Write a map atomically to a compressed NetCDF file.

    Parameters
    ----------
    mapped : xarray.Dataset
        The result of `map_model`.
    path : str or path-like
        The output file. It replaces only an earlier map.
    """
    with write_file_atomically(path) as temporary_path:
        try:
            mapped.to_netcdf(
                temporary_path, engine="netcdf4", encoding={name: {"zlib": True} for name in mapped.data_vars}
            )
        except RuntimeError as error:  # how the NetCDF library reports a full disk
            raise OSError(error) from error
