"""Conversion of the columns that have a role to typed arrays. No later stage sees the DataFrame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import Column, ColumnReader, factorize_rows, read_days, take_rows
from xiphias.datasets.locations import Positions, read_locations
from xiphias.datasets.missing_targets import MissingTarget, read_numeric_target
from xiphias.datasets.positions import read_fishing_days
from xiphias.datasets.recognition import YEAR_RANGE, PositionColumns
from xiphias.datasets.roles import ColumnRoles
from xiphias.datasets.sentinels import SentinelCounts
from xiphias.datasets.weights import SampleWeight, read_weights
from xiphias.errors import InputError
from xiphias.tables import convert_to_labels, format_row_location, list_source_notes
from xiphias.tables.column_metadata import ColumnMetadata, get_column_metadata
from xiphias.tables.frames import normalize_name

EFFORT_UNIT = 1000.0
_DAYS_PER_YEAR = 365.25
_MAX_YEAR_SPAN = 200  # a counter that happens to pass through 2000 spans more


class RawTarget(NamedTuple):
    """The target and effort columns, before the task is applied."""

    values: Column
    effort: Floats | None

    def take(self, indices: Indices) -> RawTarget:
        """Select or reorder rows."""
        return RawTarget(take_rows(self.values, indices), None if self.effort is None else self.effort[indices])

    @property
    def numeric_values(self) -> Floats:
        """The values, per `EFFORT_UNIT` of effort if there is one; category codes for a text target."""
        if isinstance(self.values, pd.Categorical):
            return self.values.codes.astype(np.float64)
        return self.values if self.effort is None else EFFORT_UNIT * self.values / self.effort


@dataclass(frozen=True, eq=False)
class RoleValues:
    """The values of every role except the inputs, aligned row by row."""

    row_indices: Indices  # into the table
    raw_target: RawTarget
    groups: Indices | None  # group codes; -1 where missing
    times: Floats | None  # days since 1970, or the numbers of a column that holds neither dates nor years
    positions: Positions | None
    clusters: dict[str, Indices]  # codes by column; -1 where missing
    weights: Floats | None  # relative sample weights

    def __len__(self) -> int:
        return len(self.row_indices)

    def take(self, indices: Indices) -> RoleValues:
        """Select or reorder rows."""
        return RoleValues(
            row_indices=self.row_indices[indices],
            raw_target=self.raw_target.take(indices),
            groups=None if self.groups is None else self.groups[indices],
            times=None if self.times is None else self.times[indices],
            positions=None if self.positions is None else self.positions.take(indices),
            clusters={name: codes[indices] for name, codes in self.clusters.items()},
            weights=None if self.weights is None else self.weights[indices],
        )


@dataclass(frozen=True, eq=False)
class TypedTable:
    """All rows of the table, in their original order."""

    roles: ColumnRoles
    values: RoleValues
    inputs: dict[str, Column]  # omits automatic inputs that are dates, which are never used
    input_kinds: Mapping[str, str]  # from `infer_column_kind`
    input_errors: dict[str, InputError]  # of automatic inputs; raised if screening keeps the input
    unreadable_inputs: dict[str, str]  # the reason for each
    row_codes: Indices  # equal for rows that are equal in every cell
    sentinels: dict[str, SentinelCounts]  # by column
    column_notes: dict[str, list[str]]
    list_source_notes: Callable[[list], list[str]]  # what `read_table` dropped, and reinterpreted in those columns
    column_metadata: dict[str, ColumnMetadata]
    role_notes: list[str]  # why a recognised column was not used


def read_columns(
    reader: ColumnReader,
    roles: ColumnRoles,
    *,
    require_numeric_target: bool,
    missing_target: MissingTarget,
    require_valid_roles: bool = False,
    sample_weight: SampleWeight = None,
) -> TypedTable:
    """Read and validate the columns in `roles`. A text target is read as classes unless `require_numeric_target`.

    Recognised positions and date components with an invalid cell are dropped with a note, unless `require_valid_roles`.
    """
    raw_target = _read_target(reader, roles, require_numeric_target, missing_target)
    role_notes: list[str] = []
    times = positions = None
    try:
        times = _read_times(reader, roles.time) if roles.time else None
    except InputError as error:
        if "time" not in roles.recognized:
            raise
        if require_valid_roles or reader.infer_kind(roles.time[0]) == "date":
            raise InputError(f"{error} To ignore this column, pass time=False (--no-time), or name another.") from None
        roles, role_notes = replace(roles, time=()), [*role_notes, f"The rows were not ordered by time: {error}"]
    try:
        positions = read_locations(reader, roles.positions) if any(roles.positions) else None
    except InputError as error:
        if "positions" not in roles.recognized:
            raise
        if require_valid_roles:
            raise InputError(f"{error} To ignore the positions, pass lat=False (--no-positions).") from None
        roles, role_notes = replace(roles, positions=PositionColumns()), [*role_notes, f"No position was used: {error}"]
    groups = None if roles.group is None else _read_groups(reader.table, roles.group)
    if groups is not None and "group" in roles.recognized:  # a group that the caller did not ask for costs no row
        groups = np.where(groups < 0, groups.max() + np.cumsum(groups < 0), groups)
    clusters = {name: _read_groups(reader.table, name) for name in roles.clusters}
    weights = None
    if sample_weight is not None:
        has_target = ~pd.isna(raw_target.values) & (raw_target.effort is None or raw_target.effort > 0)
        weights = read_weights(reader, roles.weight, sample_weight, has_target)
    values = RoleValues(np.arange(len(reader.table)), raw_target, groups, times, positions, clusters, weights)
    input_kinds = {name: reader.infer_kind(name) for name in roles.inputs}
    inputs = {
        name: reader.read_column(name) if name in roles.explicit_inputs else reader.read_automatic_input(name)
        for name, kind in input_kinds.items()
        if kind != "date" or name in roles.explicit_inputs
    }
    return TypedTable(
        roles=roles,
        values=values,
        inputs=inputs,
        input_kinds=input_kinds,
        input_errors=reader.input_errors,
        unreadable_inputs=reader.unreadable_inputs,
        row_codes=factorize_rows(reader.table),
        sentinels=dict(reader.sentinels),
        column_notes=dict(reader.notes),
        list_source_notes=partial(list_source_notes, reader.table),
        column_metadata=get_column_metadata(reader.table),
        role_notes=role_notes,
    )


def _read_target(reader: ColumnReader, roles: ColumnRoles, require_numeric: bool, missing: MissingTarget) -> RawTarget:
    kind = reader.infer_kind(roles.target)
    if kind == "date":
        raise InputError(f"target={roles.target!r} contains dates. Choose a column of numbers or class labels.")
    if kind == "text" and not require_numeric and missing != "zero":
        return RawTarget(reader.read_categorical_column(roles.target), None)
    effort = None if roles.effort is None else reader.read_numeric_column(roles.effort)
    target_values = read_numeric_target(reader, roles.target, effort, missing)
    if effort is None:
        return RawTarget(target_values, None)
    for parameter, name, values in (("effort", roles.effort, effort), ("target", roles.target, target_values)):
        if (is_negative := values < 0).any():
            row_index = int(is_negative.argmax())
            raise InputError(
                f"{parameter}={name!r} is {values[row_index]:g} in {format_row_location(reader.table, row_index)}, "
                "and a catch or effort cannot be negative. Correct the cell, or leave it empty if it is unknown."
            )
    return RawTarget(target_values, effort)


def _read_groups(table: pd.DataFrame, name: str) -> Indices:
    """Return each row's group code, or -1 if missing. Case and whitespace in labels are ignored."""
    codes, labels = pd.factorize(convert_to_labels(table, name))
    merged_codes, _ = pd.factorize(np.array([*map(normalize_name, labels), None], dtype=object))
    return merged_codes[codes]


def _read_times(reader: ColumnReader, names: tuple[str, ...]) -> Floats:
    """Read dates, date components or years as days since 1970, and any other numbers unchanged."""
    if len(names) > 1:
        return read_fishing_days(reader.table, names)[0]
    name = names[0]
    if (kind := reader.infer_kind(name)) == "empty":
        raise InputError(f"time={name!r} is empty, and must contain dates or numbers. Name another column, or omit it.")
    if kind != "number":
        return read_days(reader.table, name)
    values = reader.read_numeric_column(name)
    recorded = values[~np.isnan(values)]
    first_year, last_year = YEAR_RANGE
    if not len(recorded):
        return values
    if first_year <= np.median(recorded) <= last_year and np.ptp(np.quantile(recorded, [0.1, 0.9])) < _MAX_YEAR_SPAN:
        return (values - 1970) * _DAYS_PER_YEAR
    dates = pd.to_datetime(values, format="%Y%m%d", errors="coerce") if recorded.min() > first_year * 1e4 else None
    if dates is not None and dates.notna().sum() == len(recorded):
        return ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    return values
