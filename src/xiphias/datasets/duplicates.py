"""Grouping of scattered duplicate rows, so that no row is predicted from its own copy in another fold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import Columns, factorize_rows, take_rows
from xiphias.datasets.screening import ScreenedRows

_MIN_DUPLICATES = 10  # with fewer, their targets may agree by chance
_MIN_DISTINCT_VALUES = 30  # categories and coarse scales repeat naturally, and may determine the target


def group_duplicate_rows(screened: ScreenedRows) -> ScreenedRows:
    """Move each duplicate row next to its first occurrence."""
    rows = screened.rows
    if rows.values.groups is not None:  # folds keep each group whole, with its duplicates
        return screened
    indices = _argsort_duplicates(screened.inputs, rows.observed, rows.values.times)
    if indices is None:
        return screened
    inputs = {name: take_rows(column, indices) for name, column in screened.inputs.items()}
    return replace(screened, rows=rows.take(indices), inputs=inputs, has_moved_duplicates=True)


def _argsort_duplicates(inputs: Columns, observed: Floats, times: Floats | None) -> Indices | None:
    """Return indices that make duplicates adjacent, or None if there are no scattered duplicates.

    Rows with equal inputs count as duplicates if their targets differ far less often than those of random pairs.
    Duplicates must also have equal times, so rows that are sorted by time stay sorted.
    """
    key_columns = [*inputs.values(), *([] if times is None else [times])]
    row_codes = factorize_rows(pd.DataFrame(dict(enumerate(key_columns)), copy=False))
    duplicate_count = len(row_codes) - row_codes.max() - 1
    if duplicate_count < _MIN_DUPLICATES or (np.diff(row_codes) >= 0).all():
        return None
    numeric_inputs = (column for column in inputs.values() if isinstance(column, np.ndarray))
    if not any(len(pd.unique(column)) >= _MIN_DISTINCT_VALUES for column in numeric_inputs):
        return None
    indices, target_codes = np.argsort(row_codes, kind="stable"), factorize_rows(pd.DataFrame(observed))
    mismatch_count = np.count_nonzero((np.diff(row_codes[indices]) == 0) & (np.diff(target_codes[indices]) != 0))
    expected_mismatches = duplicate_count * (1 - np.square(np.bincount(target_codes) / len(target_codes)).sum())
    return indices if mismatch_count + 1 < expected_mismatches / 4 else None
