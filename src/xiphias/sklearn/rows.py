"""The canonical form of an estimator's training rows, so that an integer weight equals that many repeated rows."""

from collections.abc import Iterable

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import Column

_MIN_CHANCE_COUNT = 1e-3  # of a row, if the columns were independent, for its repeats to be put down to chance
_MAX_LEVEL_COUNT, _MIN_LEVEL_REPEATS = 30, 3
_MAX_EXPANDED_ROW_COUNT = 100_000  # or the number of rows given, if that is larger


def canonicalize_rows(columns: Iterable[Column], weights: Floats) -> tuple[Indices, Floats | None]:
    """Sort the rows, and merge equal ones unless they are independent observations.

    Parameters
    ----------
    columns : iterable of ndarray or Categorical of shape (row_count,)
        The inputs and targets.
    weights : ndarray of shape (row_count,)
        Positive weights. Unless all are integers, no row is merged or repeated.

    Returns
    -------
    rows : ndarray of int
        Row indices, which may repeat.
    weights : ndarray or None
        Their relative weights, or None if those are equal.
    """
    values = [column if isinstance(column, np.ndarray) else column.codes for column in columns]
    ranks = _rank_rows(values)
    if (weights % 1).any() or weights.max() > 2**53:
        rows = np.lexsort([weights, ranks])
        weights = weights[rows]
    else:
        rows, totals = np.unique_all(ranks).indices, np.bincount(ranks, weights)
        if totals.max() > 1:
            counts = _count_observations([column[rows] for column in values], totals, len(weights))
            rows, totals = rows.repeat(counts), (totals / counts).repeat(counts)
        weights = totals
    return rows, weights / weights.max() if np.ptp(weights) else None


def _rank_rows(columns: list[np.ndarray]) -> Indices:
    """Return dense ranks in lexicographic order, with missing values equal to each other."""
    ranks = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        distinct, codes = np.unique(column, return_inverse=True)
        ranks = np.unique(ranks * len(distinct) + codes, return_inverse=True)[1]
        if ranks.max() == len(ranks) - 1:
            break
    return ranks


def _count_observations(columns: list[np.ndarray], totals: Floats, given_row_count: int) -> Indices:
    """Return how many independent observations each distinct row stands for, given its total weight.

    Repeats of a measured row are copies, which must stay one row, or selection would score it on itself. But discrete
    rows repeat by chance: merging them would reduce a thousand rows of two binary inputs to a handful.
    """
    row_count = len(totals)
    has_common_values, log_chance_counts = np.ones(row_count, bool), np.full(row_count, np.log(row_count))
    for column in columns:
        _, codes, value_counts = np.unique(column, return_inverse=True, return_counts=True)
        has_common_values &= value_counts[codes] > 1
        log_chance_counts += np.log(value_counts / row_count)[codes]
    is_dominant = totals > np.sqrt(row_count) * np.median(totals)  # such as the empty row of a sparse table
    is_discrete = has_common_values & ((log_chance_counts > np.log(_MIN_CHANCE_COUNT)) | is_dominant)
    if row_count <= _MAX_LEVEL_COUNT and totals.min() >= _MIN_LEVEL_REPEATS:  # a few levels that fix the target
        is_discrete[:] = True
    unit_weight = 1.0 if is_discrete.all() else float(np.median(totals[~is_discrete]))
    unit_weight = max(unit_weight, totals[is_discrete].sum() / max(given_row_count, _MAX_EXPANDED_ROW_COUNT))
    return np.where(is_discrete, np.ceil(totals / unit_weight), 1).astype(np.intp)
