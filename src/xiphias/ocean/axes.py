"""Discovery of a field's variable and its coordinates, by the CF conventions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xiphias.datasets.positions import AxisName
from xiphias.errors import InputError, suggest_closest_match
from xiphias.ocean.decoding import read_coordinate
from xiphias.ocean.field import Field
from xiphias.ocean.sources import GridDataset, GridVariable

CYCLE_NAMES = ("month", "season", "dayofyear")  # the dimensions that xarray's groupby gives a climatology

_UNITS = {
    "latitude": re.compile(r"degrees?[_ ]?(n(orth)?|s(outh)?)", re.IGNORECASE),
    "longitude": re.compile(r"degrees?[_ ]?(e(ast)?|w(est)?)", re.IGNORECASE),
}
_NAMES = {
    "latitude": re.compile(r"(nav_|geo|[tx])?lat(itude)?(_(rho|psi|u|v))?|gphit", re.IGNORECASE),
    "longitude": re.compile(r"(nav_|geo|[tx])?lon(g|gitude)?(_(rho|psi|u|v))?|glamt", re.IGNORECASE),
}
_AXIS_LETTERS = {"latitude": "Y", "longitude": "X"}
_TIME_UNITS = re.compile(r"\w+ +(since +-?\d|as %Y)", re.IGNORECASE)
_TIME_NAMES = ("time", "date", "valid_time")
_ROMS_MASKS = ("mask_rho", "mask_u", "mask_v", "mask_psi")


@dataclass(frozen=True)
class VariableAxes:
    """A data variable and its coordinate variables."""

    values: GridVariable
    latitude: GridVariable
    longitude: GridVariable
    grid_dims: tuple[str, str]  # the dimensions of the grid's rows and columns
    sea_mask: GridVariable | None  # zero on land
    time: GridVariable | None
    forecast_period: GridVariable | None  # set if `time` is a forecast reference time, to which it is added
    time_sizes: dict[str, int]  # the dimensions that the time steps span
    level_indices: dict[str, int]  # the selected index of each additional dimension
    level: str  # a description of the selected level; empty if there was no choice


def find_axes(source: GridDataset, field: Field, name: str) -> VariableAxes:
    """Find the variable and coordinates of the field `name` in `source`."""
    values = _get_variable(source, source.main_variable_name or field.variable or _find_only_variable(source, name))
    if values.dtype.kind not in "iuf":
        raise InputError(f"{values.name} in {source.label} is not numeric ({values.dtype}). Choose another variable.")
    if field.axes is not None and (isinstance(field.axes, str) or len(field.axes) not in (2, 3)):
        raise InputError(
            f"axes of {name} must be 2 or 3 names (latitude, longitude, optional time), not {field.axes!r}. "
            f"Write --axes {name}=LAT,LON[,TIME]."
        )
    specified = [_get_variable(source, axis_name) for axis_name in field.axes or ()]
    latitude = specified[0] if specified else _find_position("latitude", source, values)
    longitude = specified[1] if specified else _find_position("longitude", source, values)
    if latitude is None or longitude is None:
        raise InputError(
            f"Cannot identify the latitude and longitude of {values.name} in {source.label}, whose dimensions are "
            f"({', '.join(values.dims)}). Name its coordinates with --axes {name}=LAT,LON[,TIME]. A curvilinear or "
            "projected grid needs two-dimensional latitudes and longitudes: if they are in a separate grid file, "
            "merge it in with xarray."
        )
    grid_dims = _find_grid_dims(source, values, latitude, longitude)
    sizes = {dim: size for dim, size in zip(values.dims, values.shape, strict=True) if dim not in grid_dims}
    time, forecast_period = (specified[2], None) if len(specified) == 3 else _find_time(source, values, field, sizes)
    time_dims = [*(time.dims if time else ()), *(forecast_period.dims if forecast_period else ())]
    if not set(time_dims) <= sizes.keys():
        raise InputError(
            f"The time coordinate of {name} spans ({', '.join(time_dims)}), which are not time dimensions of "
            f"{values.name} in {source.label}. Name another one with --axes {name}=LAT,LON,TIME."
        )
    time_sizes = {dim: sizes.pop(dim) for dim in dict.fromkeys(time_dims)}
    masks = [source.variables[key] for key in _ROMS_MASKS if key in source.variables and values.name not in _ROMS_MASKS]
    sea_mask = next((mask for mask in masks if set(mask.dims) == set(grid_dims)), None)
    level_indices, level = _select_level(source, sizes, field.level, name)
    return VariableAxes(
        values, latitude, longitude, grid_dims, sea_mask, time, forecast_period, time_sizes, level_indices, level
    )


def _get_variable(source: GridDataset, name: str) -> GridVariable:
    if name in source.variables:
        return source.variables[name]
    candidates = [variable for key, variable in source.variables.items() if key.lower() == str(name).strip().lower()]
    if len(candidates) != 1:
        raise InputError(
            f"{source.label} has no variable {name!r}.{suggest_closest_match(name, source.variables)} "
            f"Its variables are: {', '.join(source.variables)}."
        )
    return candidates[0]


def _find_only_variable(source: GridDataset, name: str) -> str:
    gridded = {key: variable for key, variable in source.variables.items() if len(variable.dims) > 1}
    if len(gridded) > 1:
        references = ("bounds", "climatology", "coordinates")
        auxiliary = " ".join(
            item.get_attribute(key) for item in source.variables.values() for key in references
        ).split()
        gridded = {
            key: variable
            for key, variable in gridded.items()
            if key not in (*auxiliary, *_TIME_NAMES) and not any(pattern.fullmatch(key) for pattern in _NAMES.values())
        }
    if len(gridded) != 1:
        raise InputError(
            f"The variable of {name} in {source.label} is ambiguous. Specify it as {name}=FILES:VARIABLE. "
            f"The gridded variables are: {', '.join(gridded) or 'none'}."
        )
    return next(iter(gridded))


def _iterate_coordinates(source: GridDataset, values: GridVariable, preferred: list[str]) -> Iterator[GridVariable]:
    """Yield the variables that span only dimensions of `values`, starting with those named in `preferred`."""
    for key in dict.fromkeys([*preferred, *source.variables]):
        variable = source.variables.get(key)
        if variable is not None and variable is not values and set(variable.dims) <= set(values.dims):
            yield variable


def _find_position(axis: AxisName, source: GridDataset, values: GridVariable) -> GridVariable | None:
    """Identify a coordinate by its units or standard name; else by its name; else by its axis attribute."""
    # A tripolar grid may have nominal 1-D axes in degrees as well, so its auxiliary coordinates come first.
    preferred = [*values.get_attribute("coordinates").split(), "geolat", "geolon"]
    preferred = [key for key in preferred if key in source.variables and len(source.variables[key].dims) > 1]
    by_name = by_letter = None
    for variable in _iterate_coordinates(source, values, [*preferred, *values.dims]):
        units, standard_name = variable.get_attribute("units").lower(), variable.get_attribute("standard_name")
        if not variable.dims or re.search(r"grid_|projection_", standard_name):
            continue
        if _UNITS[axis].fullmatch(units) or standard_name == axis:
            return variable
        if _NAMES[axis].fullmatch(variable.name) and units[:3] in ("", "deg", "rad"):
            if variable.name in preferred:
                return variable
            by_name = by_name or variable
        elif variable.get_attribute("axis").upper() == _AXIS_LETTERS[axis] and units.startswith("deg"):
            by_letter = by_letter or variable
    return by_name or by_letter


def _find_grid_dims(
    source: GridDataset, values: GridVariable, latitude: GridVariable, longitude: GridVariable
) -> tuple[str, str]:
    # Two-dimensional coordinates may be repeated along a leading time dimension.
    dims = tuple(dict.fromkeys([*latitude.dims[-2:], *longitude.dims[-2:]]))
    if len(dims) != 2 or not latitude.dims or not longitude.dims or not set(dims) <= set(values.dims):
        raise InputError(
            f"{values.name} in {source.label} is not on a grid: {latitude.name} and {longitude.name} must together "
            f"span two of its dimensions ({', '.join(values.dims)}). Choose another variable, or regrid it first."
        )
    return dims[0], dims[1]


def _find_time(
    source: GridDataset, values: GridVariable, field: Field, sizes: dict[str, int]
) -> tuple[GridVariable | None, GridVariable | None]:
    """Return the valid time; or else a forecast reference time and its forecast period (CF 4.4 and 5.7)."""
    listed = values.get_attribute("coordinates").split()
    reference_time = forecast_period = undated = cycle = None
    for variable in _iterate_coordinates(source, values, ["valid_time", *values.dims, *listed]):
        if not set(variable.dims) <= sizes.keys():
            continue
        key, standard_name = variable.name.lower(), variable.get_attribute("standard_name")
        has_dates = variable.dtype.kind == "M" or _TIME_UNITS.match(variable.get_attribute("units"))
        is_named = key in _TIME_NAMES or standard_name == "time" or variable.get_attribute("axis").upper() == "T"
        if standard_name == "forecast_period" or key in ("step", "forecast_period", "leadtime", "lead_time"):
            forecast_period = forecast_period or variable
        elif not (variable.dims or is_named or variable.name in listed or source.main_variable_name):
            continue  # an unrelated scalar, such as the start of a model run
        elif standard_name == "forecast_reference_time" or key in ("forecast_reference_time", "reftime"):
            reference_time = reference_time or variable
        elif has_dates or (variable.dtype.kind == "O" and hasattr(next(variable.read().flat, None), "calendar")):
            # A dimension named time with a separate dimension of steps holds the start of each forecast.
            if "step" not in sizes or "step" in variable.dims:
                return variable, None
            reference_time = reference_time or variable
        elif is_named or "cycle_length" in variable.attrs:
            undated = undated or variable
        elif key in CYCLE_NAMES and variable.dims == (variable.name,) and field.level is None:
            cycle = variable
    return (reference_time, forecast_period) if reference_time else (undated or cycle, None)


def _select_level(
    source: GridDataset, sizes: dict[str, int], level: float | None, name: str
) -> tuple[dict[str, int], str]:
    indices = dict.fromkeys(sizes, 0)
    level_dims = [dim for dim, size in sizes.items() if size != 1]
    if len(level_dims) > 1:
        raise InputError(
            f"{name} has several additional dimensions in {source.label}: {', '.join(level_dims)}. "
            "Only one is supported; select one index of the others with xarray."
        )
    if not level_dims and (level is None or len(sizes) != 1):
        if level is not None and not sizes:
            raise InputError(f"level={level} is given, but {name} has no levels in {source.label}. Omit level.")
        return indices, ""
    dim = (level_dims or list(sizes))[0]
    coordinate = _find_level_coordinate(source, dim)
    levels = read_coordinate(coordinate) if coordinate else np.arange(sizes[dim], dtype=float)
    label, units = (coordinate.name, coordinate.get_attribute("units")) if coordinate else (dim, "")
    # Model levels such as 0.494 m and 47.37 m are usually quoted rounded.
    if level is None or not (np.abs(levels - level) <= max(0.5, 0.02 * abs(level))).any():
        level_list = ", ".join(f"{value:g}" for value in levels[:60]) + ("..." if len(levels) > 60 else "")
        raise InputError(
            f"{name} has {len(levels)} levels of {label} in {source.label}: {level_list}. "
            f"Choose one of them with --level {name}=VALUE, or if this axis is time, name it with --axes."
        )
    indices[dim] = int(np.nanargmin(np.abs(levels - level)))
    return indices, f"{label} {levels[indices[dim]]:g} {units}".strip()


def _find_level_coordinate(source: GridDataset, dim: str) -> GridVariable | None:
    """Prefer a depth to the dimension's own coordinate, which may only number the levels."""
    candidates = [item for item in source.variables.values() if item.dims == (dim,) and item.dtype.kind in "iuf"]
    own = next((variable for variable in candidates if variable.name == dim), None)
    if own and own.get_attribute("units").lower() not in ("", "1", "level", "index"):
        return own
    for variable in candidates:
        if variable.get_attribute("standard_name") == "depth" or re.match(r"(?i)g?depth?|nav_lev", variable.name):
            return variable
    return own or next((variable for variable in candidates if "positive" in variable.attrs), None)
