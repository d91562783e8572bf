"""The source of each model input on a map: a field, the node's position, or a constant."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xiphias.errors import InputError, suggest_closest_match
from xiphias.model import Model
from xiphias.ocean.field import DerivedColumn, parse_column
from xiphias.tables import convert_to_dates, convert_to_numbers, infer_column_kind
from xiphias.tables.frames import normalize_name


class MapInputs(NamedTuple):
    """The model's inputs, grouped by their source."""

    columns: dict[str, DerivedColumn]
    constants: dict[str, Any]  # a float, a datetime64 or a category's label
    lat: str | None
    lon: str | None


def resolve_map_inputs(
    model: Model, fields: Collection[str], values: Mapping[str, Any], lat: str | None, lon: str | None
) -> MapInputs:
    """Assign exactly one source to each input of `model`."""
    constants = resolve_constants(model, values)
    lat, lon = (None if name is None else find_input(model, name) for name in (lat, lon))
    assigned = [*constants, *(name for name in (lat, lon) if name is not None)]
    if len(set(assigned)) < len(assigned):
        raise InputError(f"The input {max(assigned, key=assigned.count)!r} is given twice. Give it one source.")
    columns = {name: parse_column(str(name), fields) for name in model.inputs if name not in assigned}
    if missing := [name for name, column in columns.items() if column is None]:
        raise InputError(
            f"The model needs {', '.join(map(repr, missing))}. Give each a field (--field NAME=FILES:VARIABLE), a "
            "value (--set NAME=VALUE), or the map's own position (--lat NAME, --lon NAME)."
        )
    if categorical := [name for name in (lat, lon) if name in model.categories]:
        raise InputError(f"The input {categorical[0]!r} is categorical, not a position. Give its value with --set.")
    return MapInputs({name: column for name, column in columns.items() if column}, constants, lat, lon)


def resolve_constants(model: Model, values: Mapping[str, Any]) -> dict[str, Any]:
    """Parse `values`, and key them by the names of the model's inputs."""
    values_by_input = {find_input(model, name): value for name, value in values.items()}
    return {name: _parse_constant(model, name, value) for name, value in values_by_input.items()}


def get_input_magnitude(model: Model, name: str) -> float:
    """Return the largest absolute training value of a numeric input."""
    return max(map(abs, model.ranges[name]))


def wrap_longitudes(longitudes: np.ndarray, low: float, high: float) -> np.ndarray:
    """Wrap `longitudes` to the convention of the training range `low` to `high`: -180 to 180, or 0 to 360."""
    start = 0 if high > 180 and low >= 0 else -360 if low < -180 else -180
    return longitudes - 360 * np.floor((longitudes - start) / 360)


def parse_day(date: Any) -> np.datetime64:
    """Parse `date` as a day."""
    day = _parse_cell(date, "date")
    if not isinstance(day, np.datetime64):
        raise InputError(f"Cannot read date={date!r} as a date. Write it as 2019-03-25.")
    return day.astype("datetime64[D]")


def find_input(model: Model, name: str) -> str:
    """Return the input of `model` that `name` denotes, in any case and spacing."""
    found = [input_name for input_name in model.inputs if input_name == name] or [
        input_name for input_name in model.inputs if normalize_name(input_name) == normalize_name(name)
    ]
    if not found:
        raise InputError(
            f"The model has no input {name!r}.{suggest_closest_match(name, model.inputs)} "
            f"Its inputs are {', '.join(map(repr, model.inputs))}."
        )
    return found[0]


def _parse_constant(model: Model, name: str, value: Any) -> Any:
    if name in model.categories:
        labels = model.categories[name]
        if not (found := [label for label in labels if normalize_name(label) == normalize_name(value)]):
            raise InputError(
                f"The model never saw {value!r} as {name!r}.{suggest_closest_match(value, labels)} "
                f"It knows {', '.join(labels[:40])}{', ...' * (len(labels) > 40)}."
            )
        return value if value in found else found[0]
    converted = _parse_cell(value)
    if converted is None:
        raise InputError(f"{name!r} needs a number, or a date written as 2019-03-25; not {value!r}.")
    return converted


def _parse_cell(value: Any, kind: str | None = None) -> Any:
    """Parse `value` as a table cell; None if it is neither a number nor a date."""
    cell = pd.DataFrame({"value": [value]})
    try:
        found = (convert_to_dates if (kind or infer_column_kind(cell, "value")) == "date" else convert_to_numbers)(
            cell, "value"
        )[0]
    except InputError:
        return None
    return None if pd.isna(found) else found
