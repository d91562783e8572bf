"""Exclusion of rows that have a missing target, effort or group, or zero weight, or that duplicate a block of rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from xiphias._typing import Indices
from xiphias.datasets.reading import RoleValues, TypedTable
from xiphias.errors import InputError

MIN_ROWS = 10
MIN_GROUPS = 3  # one each for training, model selection and testing
_MIN_DUPLICATE_BLOCK_ROWS = 10  # shorter blocks may be equal by chance


@dataclass(frozen=True, eq=False)
class FilteredRows:
    """The usable rows of `table`, in their original order."""

    table: TypedTable
    values: RoleValues
    excluded_row_counts: dict[str, int]  # by reason


def filter_rows(table: TypedTable) -> FilteredRows:
    """Exclude unusable rows, counting each under the first reason that applies."""
    is_usable, excluded_counts = np.ones(len(table.values), bool), {}
    for reason, mask in _build_exclusion_masks(table).items():
        if count := int((mask & is_usable).sum()):
            excluded_counts[reason] = count
            is_usable &= ~mask
    values = table.values.take(np.flatnonzero(is_usable))
    if len(values) < MIN_ROWS:
        details = "".join(f"; {count:,} have {reason}" for reason, count in excluded_counts.items())
        raise InputError(
            f"Only {len(values)} of the {len(table.values):,} rows of table are usable{details}. "
            f"Provide at least {MIN_ROWS} usable rows."
        )
    if values.groups is not None and (group_count := len(pd.unique(values.groups))) < MIN_GROUPS:
        raise InputError(
            f"group={table.roles.group!r} has only {group_count} group(s), and nested cross-validation needs at least "
            f"{MIN_GROUPS}. Name a column with more groups, or omit group."
        )
    return FilteredRows(table, values, excluded_counts)


def _build_exclusion_masks(table: TypedTable) -> dict[str, np.ndarray]:
    """Return a boolean row mask for each reason to exclude a row."""
    roles, raw_target = table.roles, table.values.raw_target
    masks = {f"no {roles.target} recorded": pd.isna(raw_target.values)}
    if raw_target.effort is not None:
        masks[f"no {roles.effort} recorded"] = np.isnan(raw_target.effort)
        masks[f"zero {roles.effort}"] = raw_target.effort == 0
    if table.values.weights is not None:
        masks["zero weight"] = table.values.weights == 0
    if table.values.groups is not None:
        masks[f"no {roles.group} recorded"] = table.values.groups < 0
    masks["the same values as an earlier block of rows"] = _find_duplicate_blocks(table.row_codes)
    return masks


def _find_duplicate_blocks(row_codes: Indices) -> np.ndarray:
    """Mask the rows of each block that repeats an earlier block, as when a file is concatenated with itself."""
    is_duplicate = pd.Index(row_codes).duplicated()
    # Codes are numbered by first appearance, so those of a repeated block increase by 1.
    continues_block = (np.diff(row_codes, prepend=-2) == 1) & is_duplicate & np.roll(is_duplicate, 1)
    block_codes = np.cumsum(~continues_block)
    return is_duplicate & (np.bincount(block_codes)[block_codes] >= _MIN_DUPLICATE_BLOCK_ROWS)
