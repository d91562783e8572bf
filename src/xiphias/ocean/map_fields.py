"""The nodes of a map from gridded fields, with the model's inputs at each of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xiphias.errors import InputError
from xiphias.model import Model
from xiphias.ocean.field import DerivedColumn, resolve_fields
from xiphias.ocean.map_grid import MapNodes, build_map_grid, flag_sampled_nodes, read_grid_for_days
from xiphias.ocean.map_inputs import MapInputs, resolve_map_inputs, wrap_longitudes
from xiphias.ocean.map_units import convert_map_input
from xiphias.ocean.physics import compute_land_mask
from xiphias.ocean.reader import FieldReader
from xiphias.ocean.sampling import sample_field


def sample_field_nodes(
    model: Model,
    fields: Mapping[str, Any],
    day: np.datetime64 | None,
    values: Mapping[str, Any],
    lat: str | None,
    lon: str | None,
    region: Sequence[float] | None,
    training_units: Mapping[str, str],
    progress: bool | None,
) -> MapNodes:
    """Derive the model's inputs at the sea nodes of the finest field."""
    resolved = resolve_fields(fields)
    sources = resolve_map_inputs(model, resolved, values, lat, lon)
    readers = {name: FieldReader(name, field, progress) for name, field in resolved.items()}
    _check_readers(model, sources, readers, day)
    day_number = 0.0 if day is None else float(day.astype(np.int64))
    requested = {name: [column for column in sources.columns.values() if column.field == name] for name in readers}
    for name, reader in readers.items():
        # A field that the model does not use still contributes to the land mask.
        requested[name] += [DerivedColumn(name)] if not reader.is_time_dependent or not requested[name] else []
    grids = [
        read_grid_for_days(readers[name], {day_number + column.lag for column in columns})
        for name, columns in requested.items()
    ]
    latitudes, longitudes = build_map_grid(grids, region, model.sampled_region)
    node_lat, node_lon = (nodes.ravel() for nodes in np.meshgrid(latitudes, longitudes, indexing="ij"))
    sampled, is_sea = _sample_columns(readers, requested, node_lat, node_lon, day_number)

    inputs, units = {}, {}
    is_sampled = flag_sampled_nodes(node_lat[is_sea], node_lon[is_sea], model.sampled_region)
    for name, column in sources.columns.items():
        inputs[name], units[name] = sampled[column][is_sea], column.quantity.derive_units(readers[column.field].units)
        if name in model.ranges:
            has_units = bool(readers[column.field].units or column.quantity.current)
            inputs[name] = convert_map_input(
                model, name, inputs[name], units[name] * has_units, training_units, is_sampled
            )
            units[name] = training_units.get(name) or model.units.get(name, units[name])
    if sources.lat is not None:
        inputs[sources.lat] = node_lat[is_sea]
    if sources.lon is not None:
        inputs[sources.lon] = wrap_longitudes(node_lon[is_sea], *model.ranges[sources.lon])
    table = pd.DataFrame(inputs, index=pd.RangeIndex(is_sea.sum()), copy=False)
    return MapNodes(latitudes, longitudes, True, np.flatnonzero(is_sea), table, units, sources.constants, {})


def _check_readers(
    model: Model, sources: MapInputs, readers: dict[str, FieldReader], day: np.datetime64 | None
) -> None:
    for name, reader in readers.items():
        if day is None and reader.is_time_dependent:
            raise InputError(f"{name} is time-dependent, so date is required. Give --date, such as 2019-03-25.")
    for name, column in sources.columns.items():
        reader = readers[column.field]
        if column.lag and not reader.is_time_dependent:
            raise InputError(
                f"The model needs {column.name!r}, but {column.field} is time-invariant. Give files with a time axis."
            )
        if name in model.categories and reader.interpolation != "nearest":
            raise InputError(
                f"The input {name!r} is categorical, but {column.field} is not a grid of classes. "
                f"Give its value with --set, or --interpolation {column.field}=nearest."
            )


def _sample_columns(
    readers: dict[str, FieldReader],
    requested: dict[str, list[DerivedColumn]],
    lat: np.ndarray,
    lon: np.ndarray,
    day: float,
) -> tuple[dict[DerivedColumn, np.ndarray], np.ndarray]:
    """Return each column's values at the nodes, and a mask of the sea nodes with no missing value."""
    sampled, is_sea, days = {}, np.ones(len(lat), dtype=bool), np.full(len(lat), day)
    for name, reader in readers.items():
        for column, (values, _) in sample_field(reader, requested[name], lat[:, None], lon[:, None], days).items():
            sampled[column] = values
            is_sea &= np.isfinite(values)
            if not reader.is_time_dependent and column == DerivedColumn(name):
                is_sea &= ~compute_land_mask(values, reader.variable_name, reader.attrs, reader.units)
            if not is_sea.any():
                raise InputError(f"With {column.name}, no sea is left to map. Check the region, and that field.")
    return sampled, is_sea
