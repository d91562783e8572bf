"""The Dataset that models, studies and sweeps train on, and the pipeline that builds it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import Column, ColumnReader, Sentinels, factorize_rows, validate_table
from xiphias.datasets.cyclic import resolve_cyclic
from xiphias.datasets.duplicates import group_duplicate_rows
from xiphias.datasets.filtering import filter_rows
from xiphias.datasets.folds import Folds, split_folds, split_spatial_folds
from xiphias.datasets.locations import Positions
from xiphias.datasets.missing_targets import MissingTarget
from xiphias.datasets.ordering import RowOrder, order_rows
from xiphias.datasets.reading import EFFORT_UNIT, RawTarget, read_columns
from xiphias.datasets.roles import ColumnNames, ColumnRoles, OptionalRole, resolve_roles
from xiphias.datasets.screening import ScreenedRows, screen_inputs
from xiphias.datasets.sentinels import describe_sentinels
from xiphias.datasets.targets import (
    TargetSpec,
    Task,
    define_family,
    define_target,
    requires_numeric_target,
    resolve_family_task,
    validate_task,
)
from xiphias.datasets.weights import SampleWeight, count_effective_rows, is_column_name
from xiphias.errors import check_choice, check_integer
from xiphias.families import FamilyName
from xiphias.tables import format_row_location
from xiphias.tables.column_metadata import ColumnMetadata


@dataclass(frozen=True, eq=False)
class Dataset:
    """Validated training data. Every array holds the usable rows, in the order that `order` describes."""

    target: TargetSpec
    columns: dict[str, Column]  # the inputs, not yet encoded
    base: list[str]  # the inputs that a study adjusts for
    row_indices: Indices  # each row's index in the table
    observed: Floats  # what predictions are scored against: (row_count,), or (row_count, class_count) for 3+ classes
    y: Floats  # the training target, (row_count, output_count); for task "rate", the catch
    offset: Floats | None  # for task "rate", log(effort / EFFORT_UNIT)
    groups: Indices | None  # ascending group codes
    folds: Folds  # (train, test) indices into these arrays
    fold_description: str
    spatial_folds: Folds | None  # folds that hold out whole areas; None without positions
    positions: Positions | None
    times: Floats | None  # in days
    clusters: dict[str, Indices]  # codes of the group, and of recognised groups that are no inputs; -1 where missing
    raw_target: RawTarget
    roles: ColumnRoles
    order: RowOrder
    table_row_count: int
    rows_left_out: dict[str, int]  # row count by reason
    inputs_left_out: dict[str, str]  # reason by column
    notes: list[str]
    sentinels: dict[str, list[float]]  # by column
    date_inputs: list[str]  # the inputs that are dates, stored as days since 1970
    column_metadata: dict[str, ColumnMetadata] = field(default_factory=dict)  # the units of matched columns
    weights: Floats | None = None  # relative sample weights, all positive
    cyclic: dict[str, float] = field(default_factory=dict)  # the length of the cycle of each input that repeats

    def __len__(self) -> int:
        return len(self.row_indices)

    def __repr__(self) -> str:
        return (
            f"Dataset(target={self.target.name!r}, task={self.target.task!r}, rows={len(self)}, inputs={self.inputs})"
        )

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs."""
        return list(self.columns)

    @property
    def training_weights(self) -> Floats | None:
        """The weight of each row in the loss: its sample weight, times its exposure for a rate."""
        if self.offset is None:
            return self.weights
        return np.exp(self.offset) * (1.0 if self.weights is None else self.weights)

    def get_weights(self, rows: Indices) -> Floats | None:
        """Return the sample weights of `rows`, or None if there are none."""
        return None if self.weights is None else self.weights[rows]

    def describe(self) -> list[str]:
        """Return lines of text that list the rows and columns used and left out."""
        row_reasons = "; ".join(f"{count:,} with {reason}" for reason, count in self.rows_left_out.items())
        inputs_by_reason = defaultdict(list)
        for name, reason in self.inputs_left_out.items():
            inputs_by_reason[reason].append(str(name))
        return [
            f"Target: {self.target.description}",
            f"Rows: {len(self):,} of {self.table_row_count:,}" + (f" (left out: {row_reasons})" if row_reasons else ""),
            f"Inputs: {', '.join(map(str, self.inputs))}",
            *(f"  left out {', '.join(names)} ({reason})" for reason, names in inputs_by_reason.items()),
            *self._describe_recognized_columns(),
            f"Folds: {self.fold_description}. {self.order.description}",
            *(f"Note: {note}" for note in self.notes),
        ]

    def _describe_recognized_columns(self) -> list[str]:
        columns = {"positions": sum(self.roles.positions, ()), "time": self.roles.time, "group": (self.roles.group,)}
        phrases = [
            f"{role} in {', '.join(map(str, names))}"
            for role, names in columns.items()
            if names and role in self.roles.recognized
        ]
        return [f"Recognised: {'; '.join(phrases)}"] if phrases else []

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-compatible summary. The keys are part of the model file format."""
        return {
            "target": self.target.name,
            "effort": self.target.effort,
            "task": self.target.task,
            "threshold": self.target.threshold,
            "classes": list(self.target.classes),
            "rows": len(self),
            "table_rows": self.table_row_count,
            "rows_left_out": dict(self.rows_left_out),
            "inputs": self.inputs,
            "inputs_left_out": {str(name): reason for name, reason in self.inputs_left_out.items()},
            "folds": len(self.folds),
            "order": self.order.description,
            "notes": list(self.notes),
        }


def build_dataset(
    table: pd.DataFrame,
    target: str,
    *,
    effort: str | None = None,
    inputs: ColumnNames | None = None,
    group: str | Literal[False] | None = None,
    time: OptionalRole = None,
    lat: OptionalRole = None,
    lon: OptionalRole = None,
    coordinates: OptionalRole = None,
    cv: Any = 5,
    threshold: float | None = None,
    task: Task = "auto",
    missing_target: MissingTarget = "auto",
    sentinels: Sentinels | None = None,
    seed: int = 0,
    base: ColumnNames | None = None,
    require_valid_roles: bool = False,
    sample_weight: SampleWeight = None,
    family: FamilyName | None = None,
    cyclic: Mapping[str, float] | None = None,
) -> Dataset:
    """Validate a table, select its rows and inputs, and split it into folds.

    The arguments are those of `xiphias.study`. With `require_valid_roles`, an invalid cell in a recognised position
    or time column is an error, as it always is in a named one. Without `family`, the target has none.
    """
    reader = ColumnReader(validate_table(table), sentinels)
    task = resolve_family_task(family, task, effort, threshold)
    validate_task(task, effort, threshold)
    check_choice("missing_target", missing_target, ("auto", "zero", "drop"))
    seed = check_integer("seed", seed, minimum=0)

    roles = resolve_roles(
        reader,
        target,
        effort=effort,
        inputs=inputs,
        group=group,
        time=time,
        lat=lat,
        lon=lon,
        coordinates=coordinates,
        base=base,
        weight=sample_weight if is_column_name(sample_weight) else None,
    )
    typed = read_columns(
        reader,
        roles,
        require_numeric_target=requires_numeric_target(task, effort, threshold),
        missing_target="drop" if (task, missing_target) == ("class", "auto") else missing_target,
        require_valid_roles=require_valid_roles,
        sample_weight=sample_weight,
    )
    filtered = filter_rows(typed)
    labeled = define_target(filtered, task, threshold)
    ordered = order_rows(labeled, seed)
    screened = screen_inputs(ordered)
    grouped = group_duplicate_rows(screened)
    dataset = split_dataset(grouped, cv, seed)
    dataset = replace(dataset, cyclic=resolve_cyclic(cyclic, reader.table, dataset.columns))
    return dataset if family is None else add_family(dataset, family, reader.table)


def add_family(dataset: Dataset, family: FamilyName, table: pd.DataFrame) -> Dataset:
    """Resolve the target's family. An error locates the first row of `table` that is outside its domain."""
    order = np.argsort(dataset.row_indices)

    def locate_row(index: int) -> str:
        return format_row_location(table, int(dataset.row_indices[order[index]]))

    return replace(dataset, target=define_family(dataset.target, family, dataset.y[order, 0], locate_row))


def split_dataset(screened: ScreenedRows, cv: Any, seed: int) -> Dataset:
    """Split the rows into folds, and assemble the Dataset."""
    rows, table = screened.rows, screened.rows.table
    groups = None if rows.values.groups is None else pd.factorize(rows.values.groups)[0]
    y, offset, weights = rows.observed, None, rows.values.weights
    if rows.target.task == "rate":
        catch, effort = rows.values.raw_target
        y, offset = np.asarray(catch), np.log(np.asarray(effort) / EFFORT_UNIT)
    split = split_folds(screened, cv)
    return Dataset(
        target=rows.target,
        columns=screened.inputs,
        base=[name for name in table.roles.base if name in screened.inputs],
        row_indices=rows.values.row_indices,
        observed=rows.observed,
        y=y.reshape(len(y), -1),
        offset=offset,
        groups=groups,
        folds=split.folds,
        fold_description=split.description,
        spatial_folds=split_spatial_folds(screened, seed),
        positions=rows.values.positions,
        times=rows.values.times,
        clusters=_collect_clusters(screened),
        raw_target=rows.values.raw_target,
        roles=table.roles,
        order=screened.order,
        table_row_count=len(table.values),
        rows_left_out=rows.excluded_row_counts,
        inputs_left_out=screened.excluded_inputs,
        notes=_collect_notes(screened, split.folds),
        sentinels={name: list(counts) for name, counts in table.sentinels.items()},
        date_inputs=[name for name in screened.inputs if table.input_kinds[name] == "date"],
        column_metadata=table.column_metadata,
        weights=weights if weights is not None and np.ptp(weights) else None,
    )


def _collect_clusters(screened: ScreenedRows) -> dict[str, Indices]:
    """Return the groups of correlated rows. A column that is an input is left out: its effect is under test."""
    values, roles = screened.rows.values, screened.rows.table.roles
    clusters = {
        str(name): codes for name, codes in values.clusters.items() if name not in (*screened.inputs, *roles.time)
    }
    if screened.has_moved_duplicates:
        columns = [*screened.inputs.values(), values.raw_target.numeric_values]
        clusters = {"duplicate rows": factorize_rows(pd.DataFrame(dict(enumerate(columns)), copy=False)), **clusters}
    if values.groups is None:
        return clusters
    # Trip numbers often restart with each vessel or year.
    nested = {
        f"{roles.group} within {name}": pd.factorize(values.groups * (codes.max() + 2) + codes + 1)[0]
        for name, codes in values.clusters.items()
        if "group" in roles.recognized and codes.max() < values.groups.max()
    }
    group_count = len(pd.unique(values.groups))
    nested = {name: codes for name, codes in nested.items() if 1.5 * group_count < codes.max() < len(codes) / 2}
    return {str(roles.group): values.groups, **clusters, **nested}


def _collect_notes(screened: ScreenedRows, folds: Folds) -> list[str]:
    """Return the notes on the columns in use, followed by those on the row order."""
    table, roles = screened.rows.table, screened.rows.table.roles
    used_names = (roles.target, roles.effort, *roles.time, *roles.positions.coordinates, *screened.inputs)
    names = list(dict.fromkeys(name for name in used_names if name is not None))
    notes = table.list_source_notes([*names, roles.group, *roles.positions.lat, *roles.positions.lon])
    notes += describe_sentinels({name: table.sentinels[name] for name in names if name in table.sentinels})
    for name in names:
        notes += table.column_notes.get(name, [])
        if name in screened.input_warnings:
            notes.append(screened.input_warnings[name])
    notes += table.role_notes
    if (weights := screened.rows.values.weights) is not None:
        source = "sample_weight" if roles.weight is None else roles.weight
        notes.append(
            f"Training and the held-out errors are weighted by {source}. "
            f"The effective sample size is {count_effective_rows(weights):,.0f} rows."
        )
    positions, row_count = screened.rows.values.positions, len(screened.rows.values)
    if positions is not None and (unlocated_count := int((~positions.is_located).sum())):
        notes.append(f"{unlocated_count:,} of the {row_count:,} rows have no position, and are in no spatial fold.")
    if untested_count := row_count - np.count_nonzero(np.bincount(np.concatenate([test for _, test in folds]))):
        notes.append(
            f"{untested_count:,} of the {row_count:,} rows are in no test fold, and so in no held-out error. "
            "That is so of rows that cv leaves out, and of the only row or group of a class."
        )
    if screened.has_moved_duplicates:
        notes.append("Some rows duplicate the inputs and target of others. Each was moved next to its original.")
    return notes
