"""Resolution of column arguments to the names of the table's columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from xiphias.datasets.columns import ColumnReader
from xiphias.datasets.recognition import (
    PositionColumns,
    recognize_clusters,
    recognize_positions,
    recognize_time,
    recognize_trips,
)
from xiphias.errors import InputError
from xiphias.tables import find_column, find_columns
from xiphias.tables.frames import normalize_name

MAX_INPUTS = 2000
_MIN_RECOGNIZED_GROUPS = 5  # fewer would reduce the number of folds

type ColumnNames = str | Iterable[str]  # a string is a comma-separated list
type OptionalRole = ColumnNames | Literal[False] | None  # None recognises the columns, and False turns that off


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The column or columns that have each role, spelled as in the table."""

    target: str
    effort: str | None = None
    weight: str | None = None
    group: str | None = None
    time: tuple[str, ...] = ()  # one column, or year, month and perhaps day
    positions: PositionColumns = PositionColumns()  # noqa: RUF009 - it is immutable
    clusters: tuple[str, ...] = ()  # further groups, such as vessels, that the significance test allows for
    base: tuple[str, ...] = ()
    explicit_inputs: tuple[str, ...] = ()  # named by the caller, in `inputs` or `base`
    automatic_inputs: tuple[str, ...] = ()  # candidates, which must pass stricter screening
    recognized: frozenset[str] = frozenset()  # those of "group", "time" and "positions" that the caller did not name

    @property
    def columns_by_parameter(self) -> dict[str, tuple[str | None, ...]]:
        """The columns of each parameter other than `target`."""
        return {
            "effort": (self.effort,),
            "sample_weight": (self.weight,),
            "group": (self.group,),
            "time": self.time,
            "lat": self.positions.lat,
            "lon": self.positions.lon,
            "coordinates": self.positions.coordinates,
            "base": self.base,
            "inputs": self.explicit_inputs,
        }

    @property
    def inputs(self) -> tuple[str, ...]:
        """All inputs before screening."""
        return self.explicit_inputs + self.automatic_inputs


def resolve_roles(
    reader: ColumnReader,
    target: str,
    *,
    effort: str | None = None,
    inputs: ColumnNames | None = None,
    group: str | Literal[False] | None = None,
    time: OptionalRole = None,
    lat: OptionalRole = None,
    lon: OptionalRole = None,
    coordinates: OptionalRole = None,
    base: ColumnNames | None = None,
    weight: Any = None,
) -> ColumnRoles:
    """Look up the named columns, and recognise those of each role that is None. See `build_dataset`."""
    table = reader.table
    base_names, input_names = _resolve_names(table, base), _resolve_names(table, inputs)
    if inputs is not None and not input_names:
        raise InputError("inputs is empty. Name at least one column, or omit inputs to use every suitable column.")
    roles = ColumnRoles(
        target=find_column(table, target),
        effort=None if effort is None else find_column(table, effort),
        weight=None if weight is None else find_column(table, weight),
        group=None if group is None or group is False else find_column(table, group),
        time=_resolve_names(table, time),
        positions=_resolve_positions(table, lat, lon, coordinates),
        base=base_names,
        explicit_inputs=tuple(dict.fromkeys(input_names + base_names)),
    )
    for parameter, names in roles.columns_by_parameter.items():
        if roles.target in names:
            raise InputError(
                f"{roles.target!r} is the target, so it cannot also be in {parameter}. Remove it from there."
            )
    reserved = (roles.target, roles.effort, roles.weight)
    free_names = [name for name in table.columns.drop_duplicates(keep=False) if name not in reserved]
    if group is not False:
        roles = _recognize_groups(reader, roles, free_names)
    if inputs is None:
        roles = _infer_inputs(table, roles)
    if time is None and (time_names := recognize_time(reader, free_names)):
        roles = replace(roles, time=time_names, recognized=roles.recognized | {"time"})
        if reader.infer_kind(time_names[0]) == "date":  # a year or month stays an input
            roles = replace(roles, automatic_inputs=tuple(n for n in roles.automatic_inputs if n not in time_names))
    if not any(roles.positions) and lat is None and lon is None:
        positions = recognize_positions(reader, free_names, roles.inputs)
        if positions.lat or (positions.coordinates and coordinates is None):
            roles = replace(roles, positions=positions, recognized=roles.recognized | {"positions"})
    if len(roles.inputs) > MAX_INPUTS:
        raise InputError(
            f"There are {len(roles.inputs):,} inputs, and the limit is {MAX_INPUTS:,}. Name fewer columns in inputs."
        )
    return roles


def _resolve_names(table: pd.DataFrame, names: Any) -> tuple[str, ...]:
    if names is None or names is False:
        return ()
    names = names.split(",") if isinstance(names, str) else list(names) if isinstance(names, Iterable) else [names]
    return tuple(dict.fromkeys(find_columns(table, names)))


def _resolve_positions(
    table: pd.DataFrame, lat: OptionalRole, lon: OptionalRole, coordinates: OptionalRole
) -> PositionColumns:
    columns = PositionColumns(*(_resolve_names(table, names) for names in (lat, lon, coordinates)))
    if len(columns.lat) != len(columns.lon) or len(columns.lat) > 2 or set(columns.lat) & set(columns.lon):
        raise InputError(
            f"lat={list(columns.lat)} and lon={list(columns.lon)} must name separate columns: one each, or two each "
            "for a line's start and end. Give both, or neither to have them recognised."
        )
    if columns.coordinates and columns.lat:
        raise InputError("coordinates replaces lat and lon, and all three were given. Give one or the other.")
    if len(columns.coordinates) not in (0, 2, 3):
        raise InputError(
            f"coordinates={list(columns.coordinates)} must name two or three columns in the same unit, such as "
            "easting and northing."
        )
    return columns


def _recognize_groups(reader: ColumnReader, roles: ColumnRoles, names: list[str]) -> ColumnRoles:
    names = [name for name in names if name not in roles.explicit_inputs]
    if roles.group is None:
        for name in recognize_trips(reader, names):
            sizes = reader.table[name].value_counts()
            if len(sizes) >= _MIN_RECOGNIZED_GROUPS and sizes.max() <= len(reader.table) / 2:
                roles = replace(roles, group=name, recognized=roles.recognized | {"group"})
                break
    return replace(roles, clusters=tuple(name for name in recognize_clusters(reader, names) if name != roles.group))


def _infer_inputs(table: pd.DataFrame, roles: ColumnRoles) -> ColumnRoles:
    """Make every column an automatic input but the target, effort, weight, group and a named time."""
    assigned = {roles.target, roles.effort, roles.weight, roles.group, *roles.time, *roles.explicit_inputs}
    candidates = [find_column(table, name) for name in table.columns if name not in assigned]
    # Initial weights depend on the order of the inputs, and must not depend on the order of the table's columns.
    return replace(roles, automatic_inputs=tuple(sorted(candidates, key=normalize_name)))
