"""Ordering of rows by time and group, so that contiguous folds hold out correlated rows together."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Indices
from xiphias.cross_validation import is_sorted_by_target
from xiphias.datasets.roles import ColumnRoles
from xiphias.datasets.targets import LabeledRows


class RowOrder(NamedTuple):
    """How the rows of a dataset were ordered."""

    description: str
    is_shuffled: bool = False  # the table had no usable order, so its rows or groups are assumed independent


@dataclass(frozen=True, eq=False)
class OrderedRows:
    """Labeled rows, in the order that `order` describes."""

    rows: LabeledRows
    order: RowOrder


def order_rows(rows: LabeledRows, seed: int) -> OrderedRows:
    """Sort stably by time, then make each group contiguous. Rows sorted by the target are first shuffled by `seed`."""
    times, groups = rows.values.times, rows.values.groups
    is_shuffled = _is_sorted(rows)
    indices = np.random.default_rng(seed).permutation(len(rows.values)) if is_shuffled else np.arange(len(rows.values))
    missing_time_count = None
    if times is not None and not np.isnan(times).all():
        missing_time_count = int(np.isnan(times).sum())
        filled_times = pd.Series(times[indices]).ffill().bfill().to_numpy()
        indices = indices[np.argsort(filled_times, kind="stable")]
        is_shuffled = is_shuffled and bool((filled_times == filled_times[0]).all())  # varying times restore an order
    if groups is not None:
        indices = indices[_argsort_groups(groups[indices], seed if is_shuffled else None)]
    description = _describe_order(rows.table.roles, is_shuffled, missing_time_count)
    return OrderedRows(rows.take(indices), RowOrder(description, is_shuffled))


def _is_sorted(rows: LabeledRows) -> bool:
    """Return whether the rows are sorted by class, by the target column, or by its rate."""
    raw_target = rows.values.raw_target
    if rows.target.task == "class":
        return is_sorted_by_target(pd.factorize(raw_target.numeric_values)[0].astype(np.float64))
    if is_sorted_by_target(raw_target.numeric_values, rows.values.groups):
        return True
    return raw_target.effort is not None and is_sorted_by_target(np.asarray(raw_target.values), rows.values.groups)


def _argsort_groups(groups: Indices, shuffle_seed: int | None) -> Indices:
    """Return indices that make each group contiguous, in order of first appearance unless `shuffle_seed` is set."""
    group_ranks, _ = pd.factorize(groups)
    if shuffle_seed is not None:
        group_ranks = np.random.default_rng(shuffle_seed).permutation(group_ranks.max() + 1)[group_ranks]
    return np.argsort(group_ranks, kind="stable")


def _describe_order(roles: ColumnRoles, is_shuffled: bool, missing_time_count: int | None) -> str:
    """Format the order as a sentence. `missing_time_count` is None if the rows were not sorted by time."""
    if is_shuffled:
        units = "rows" if roles.group is None else f"groups of {roles.group}"
        return f"The table is sorted by the target, so its {units} were shuffled."
    description = "Rows are ordered as in the table"
    if missing_time_count is not None:
        description = f"Rows are ordered by {', '.join(map(str, roles.time))}"
    if missing_time_count:
        description += f" ({missing_time_count:,} missing values were filled from adjacent rows)"
    if roles.group is not None:
        description += f", with each {roles.group} kept together"
    return f"{description}."
