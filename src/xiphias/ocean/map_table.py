"""The nodes of a map from a prediction grid: a table of positions and covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xiphias.datasets.columns import validate_table
from xiphias.datasets.positions import AxisName, find_longitude_extent, read_degrees
from xiphias.datasets.sentinels import SENTINELS
from xiphias.errors import InputError
from xiphias.model import Model
from xiphias.model.prediction import convert_cell_units, convert_column_units
from xiphias.ocean.map_grid import MAX_NODES, MapNodes, is_in_region
from xiphias.ocean.map_inputs import get_input_magnitude, resolve_constants, wrap_longitudes
from xiphias.ocean.map_units import convert_map_input
from xiphias.tables import (
    convert_to_dates,
    convert_to_labels,
    convert_to_numbers,
    find_column,
    format_row_location,
    infer_column_kind,
)
from xiphias.tables.column_metadata import get_column_metadata
from xiphias.tables.conversion import get_cell_units
from xiphias.tables.frames import normalize_name

_POSITION_NAMES = {"latitude": ("lat", "latitude"), "longitude": ("lon", "long", "longitude")}
_LATTICE_TOLERANCE = 0.1  # in steps: a table's coordinates are rounded


def read_table_nodes(
    model: Model,
    table: pd.DataFrame,
    values: Mapping[str, Any],
    lat: str | None,
    lon: str | None,
    region: Sequence[float] | None,
    training_units: Mapping[str, str],
) -> MapNodes:
    """Read one node from each row of `table` that has a position."""
    table = validate_table(table)
    lat, lon = _find_position_column(table, lat, "latitude"), _find_position_column(table, lon, "longitude")
    if lat == lon:
        raise InputError(f"lat and lon both name the column {lat!r}. Give separate columns.")
    latitudes, longitudes = read_degrees(table, lat, "latitude"), read_degrees(table, lon, "longitude")
    is_used = np.isfinite(latitudes + longitudes) & (region is None or is_in_region(latitudes, longitudes, region))
    positions = pd.DataFrame({"lat": latitudes, "lon": longitudes % 360})
    # A grid is often repeated for each year, and then `values` selects one copy.
    selectors = {}
    if positions[is_used].duplicated().any():
        selectors = {name: value for name, value in values.items() if _find_optional_column(table, name) is not None}
    for name, value in selectors.items():
        is_used &= _select_rows(table, find_column(table, name), value)
    rows = np.flatnonzero(is_used)
    if len(rows) < 2:
        raise InputError(f"table has {len(rows)} row(s) to map, and needs 2 or more. Check its positions and region.")
    if (is_repeated := positions.iloc[rows].duplicated().to_numpy()).any():
        raise InputError(
            f"The position in {format_row_location(table, int(rows[is_repeated.argmax()]))} repeats an earlier one. "
            "A map needs one row per position: select one copy of the grid, as in --set year=2019."
        )
    input_keys = set(map(normalize_name, model.inputs))
    labels = {name: value for name, value in selectors.items() if normalize_name(name) not in input_keys}
    constants = resolve_constants(model, {name: value for name, value in values.items() if name not in labels})
    inputs, units = _read_inputs(
        model, table, constants, {lat: latitudes, lon: longitudes}, lon, training_units, is_used
    )
    inputs = inputs.iloc[rows]
    has_inputs = inputs.notna().all(axis=1).to_numpy()
    if not has_inputs.any():
        raise InputError(f"No row of table has a value for all of {', '.join(map(repr, inputs))}. Check its columns.")
    west = find_longitude_extent(longitudes[rows])[0] - 1e-6
    latitudes, longitudes = latitudes[rows], longitudes[rows] - 360 * np.floor((longitudes[rows] - west) / 360)
    lattice = _fit_lattice(latitudes, longitudes)
    is_grid = lattice is not None
    latitudes, longitudes, indices = lattice or (latitudes, longitudes, np.arange(len(rows)))
    inputs = inputs[has_inputs].reset_index(drop=True)
    return MapNodes(latitudes, longitudes, is_grid, indices[has_inputs], inputs, units, constants, labels)


def _find_optional_column(table: pd.DataFrame, name: str) -> str | None:
    has_column = normalize_name(name) in map(normalize_name, table.columns)
    return find_column(table, name) if has_column else None


def _find_position_column(table: pd.DataFrame, name: str | None, axis: AxisName) -> str:
    if name is not None:
        return find_column(table, name)
    candidates = [column for column in table.columns if normalize_name(column) in _POSITION_NAMES[axis]]
    if len(candidates) != 1:
        raise InputError(f"Cannot identify the {axis} column of table. Name it with --{axis[:3]} COL.")
    return candidates[0]


def _select_rows(table: pd.DataFrame, column: str, value: Any) -> np.ndarray:
    convert = {"number": convert_to_numbers, "date": convert_to_dates}.get(infer_column_kind(table, column))
    if convert is None:
        labels = pd.Series(convert_to_labels(table, column)).map(normalize_name, na_action="ignore")
        is_selected = np.asarray(labels == normalize_name(value))
    else:
        is_selected = convert(table, column) == convert(pd.DataFrame({column: [value]}), column)[0]
    if not is_selected.any():
        examples = ", ".join(map(str, table[column].dropna().unique()[:10]))
        raise InputError(f"No row of table has {column} = {value}. Set it to one of its values, such as {examples}.")
    return is_selected


def _read_inputs(
    model: Model,
    table: pd.DataFrame,
    constants: Mapping[str, Any],
    positions: Mapping[str, np.ndarray],
    lon: str,
    training_units: Mapping[str, str],
    is_used: np.ndarray,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the inputs that are not constants, in the model's units, and the units of the numeric covariates."""
    inputs: dict[str, Any] = {}
    units = {}
    for name in model.inputs:
        if name in constants:
            continue
        if (column := _find_optional_column(table, name)) is None:
            raise InputError(
                f"The model needs {name!r}, which is not a column of table. Add it, or give it a value with --set."
            )
        if name in model.categories:
            inputs[name] = np.asarray(convert_to_labels(table, column))
        elif column in positions:
            degrees = positions[column]
            inputs[name] = wrap_longitudes(degrees, *model.ranges[name]) if column == lon else degrees
        elif infer_column_kind(table, column) == "date":
            inputs[name] = convert_to_dates(table, column)
        else:
            units[name] = training_units.get(name) or model.units.get(name, "")
            inputs[name] = _read_covariate(model, name, table, column, training_units, is_used)
    return pd.DataFrame(inputs, index=pd.RangeIndex(len(table))), units


def _read_covariate(
    model: Model, name: str, table: pd.DataFrame, column: str, stated_units: Mapping[str, str], is_used: np.ndarray
) -> np.ndarray:
    """Read the numeric input `name` from `column` in the training units, with NaN for sentinels."""
    training_units, magnitude = stated_units.get(name) or model.units.get(name, ""), get_input_magnitude(model, name)
    numbers = convert_to_numbers(table, column)
    numbers = convert_cell_units(table[column], numbers, training_units, magnitude, SENTINELS[np.abs(SENTINELS) >= 999])
    low, high = model.ranges[name]
    margin = high - low
    is_sentinel = np.isin(numbers, SENTINELS) & ((numbers < low - margin) | (numbers > high + margin))
    numbers = np.where(is_sentinel, np.nan, numbers)
    if table[column].dtype.kind == "m" or get_cell_units(table[column]):
        return convert_map_input(model, name, numbers, training_units, stated_units, is_used)
    metadata = get_column_metadata(table).get(column)
    units = metadata.units if metadata and metadata.contains(numbers) else ""
    if units and training_units:
        numbers, units = convert_column_units(name, numbers, metadata, training_units, magnitude), training_units
    return convert_map_input(model, name, numbers, units, stated_units, is_used)


def _fit_lattice(lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return evenly spaced axes and each point's flat index on them; None if the points do not form such a grid."""
    axes, indices = [], []
    for coordinates in (lat, lon):
        distinct, inverse = np.unique(coordinates.round(8), return_inverse=True)
        if len(distinct) < 2:
            return None
        steps = np.diff(distinct)
        multiples = np.r_[0, np.cumsum(np.round(steps / steps[steps < 1.5 * steps.min()].mean()))]
        step = np.ptp(distinct) / multiples[-1]
        if (
            multiples[-1] > MAX_NODES
            or np.abs(distinct[0] + step * multiples - distinct).max() > _LATTICE_TOLERANCE * step
        ):
            return None
        axis = distinct[0] + step * np.arange(multiples[-1] + 1)
        axis[multiples.astype(np.intp)] = distinct
        axes.append(axis)
        indices.append(multiples.astype(np.intp)[inverse])
    width = len(axes[1])
    flat_indices = indices[0] * width + indices[1]
    # Rounded positions of any kind lie on a fine lattice, but are not adjacent on it.
    is_dense = all(np.isin(flat_indices + offset, flat_indices).mean() >= 0.5 for offset in (1, width))
    return (axes[0], axes[1], flat_indices) if is_dense and len(axes[0]) * width <= 20 * MAX_NODES else None
