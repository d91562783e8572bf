"""Which rows the significance test uses, and their partitions into blocks of neighbours."""

from dataclasses import dataclass, replace

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.studies.significance.kernels import Dependence, separate_ungrouped

MIN_ROWS = 30
MAX_ROWS = 5000  # the factorisation is cubic in the rows
MIN_LOCATED_FRACTION = 0.25
MAX_EXACT_ROWS = 640  # above this, the likelihood is a product over blocks
BLOCK_ROWS = 320
MAX_BLOCKS = 20
CLUSTER_ROWS = 24


@dataclass(frozen=True)
class RowSelection:
    """The tested rows in random order, their dependence, and why other rows were left out."""

    row_indices: Indices
    dependence: Dependence
    unlocated_row_count: int
    repeated_row_count: int
    is_subset: bool


def select_test_rows(dependence: Dependence, values: Floats, rng: np.random.Generator) -> RowSelection:
    """Select at most MAX_ROWS rows with a position and a time.

    A row without them would count as independent evidence. A coordinate that would leave too few rows is ignored
    instead. A group in which the target's `values` never vary is one observation.
    The order is random so that each row is predicted from neighbours on every side.
    """
    row_count = len(values)
    is_usable = np.ones(row_count, dtype=bool)
    for name in ("positions", "times"):
        if (coordinates := getattr(dependence, name)) is None:
            continue
        is_located = is_usable & np.isfinite(coordinates.reshape(row_count, -1)).all(axis=1)
        if is_located.sum() >= np.clip(MIN_LOCATED_FRACTION * row_count, MIN_ROWS, MAX_ROWS / 10):
            is_usable = is_located
        else:
            dependence = replace(dependence, positions=None) if name == "positions" else replace(dependence, times=None)
    usable = np.flatnonzero(is_usable)
    if dependence.row_order is not None:  # the result must not depend on the order of the arrays
        usable = usable[np.argsort(dependence.row_order[usable], kind="stable")]
    rows = rng.permutation(usable)
    for codes in dependence.groups.values():
        rows = rows[_find_independent_rows(values[rows], codes[rows])]
    tested = rows[:MAX_ROWS]
    counts = row_count - len(usable), len(usable) - len(rows)
    return RowSelection(tested, dependence.select_rows(tested), *counts, is_subset=len(rows) > MAX_ROWS)


def _find_independent_rows(values: Floats, codes: Indices) -> Indices:
    """Return one row of each group if `values` are constant within every group, and otherwise all rows."""
    _, first_rows, inverse = np.unique(separate_ungrouped(codes), return_index=True, return_inverse=True)
    is_constant = len(first_rows) > 1 and np.array_equal(values, values[first_rows][inverse])
    return np.sort(first_rows) if is_constant else np.arange(len(values))


def select_blocks(dependence: Dependence, row_count: int, rng: np.random.Generator) -> list[Indices]:
    """Select the row blocks of the composite likelihood.

    Short ranges show only among neighbours and long ranges only among distant rows, so the blocks are drawn in turn
    from partitions by position, by time, by each group, by row order, and at random.
    """
    if row_count <= MAX_EXACT_ROWS:
        return [np.arange(row_count)]
    keys = [dependence.positions, dependence.times, *dependence.groups.values(), dependence.row_order]
    partitions = []
    for key in [*(key for key in keys if key is not None), rng.random(row_count)]:
        blocks = _partition_rows(key, np.arange(row_count), BLOCK_ROWS)
        partitions.append([blocks[index] for index in rng.permutation(len(blocks))])
    block_count = max(min(round(1.5 * len(partitions[0])), MAX_BLOCKS), len(partitions))
    return [block for blocks in zip(*partitions, strict=True) for block in blocks][:block_count]


def build_clusterings(dependence: Dependence, row_count: int) -> list[list[Indices]]:
    """Partition the rows into 10 to 60 clusters of neighbours: by position, by time and by row order."""
    cluster_rows = max(min(CLUSTER_ROWS, row_count // 10), row_count // 60, 1)
    keys = [key for key in (dependence.positions, dependence.times, dependence.row_order) if key is not None]
    return [_partition_rows(key, np.arange(row_count), cluster_rows) for key in keys]


def _partition_rows(key: Floats | Indices, row_indices: Indices, block_rows: int) -> list[Indices]:
    """Split along the widest column of `key`, as a k-d tree does, into blocks of about `block_rows` rows."""
    block_count = round(len(row_indices) / block_rows)
    if block_count <= 1:
        return [row_indices]
    values = key[row_indices].reshape(len(row_indices), -1)
    ordered = row_indices[np.argsort(values[:, values.var(axis=0).argmax()], kind="stable")]
    halves = np.split(ordered, [len(ordered) * (block_count // 2) // block_count])
    return [block for half in halves for block in _partition_rows(key, half, block_rows)]
