"""What the order of the rows shows: a sort key, or runs of rows that the inputs mark as one trip or regime."""

from dataclasses import replace

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.cross_validation import is_sorted_by_target
from xiphias.studies.significance.features import (
    Columns,
    compute_normal_scores,
    compute_ranks,
    encode_levels,
    standardize_columns,
)
from xiphias.studies.significance.kernels import MIN_FINE_TIMES, Dependence, Factor, Kernel

MIN_SORT_KEY_CORRELATION = 0.95
MAX_SORT_KEY_AUTOCORRELATION = 0.2
MIN_SORT_KEY_ROWS = 30
MAX_SEGMENT_COLUMNS = 10
MIN_SEGMENT_NOISE = 0.05


def _compute_correlation(first: Floats, second: Floats) -> float:
    return float(np.mean(standardize_columns(first) * standardize_columns(second)))


def _is_sorted(values: Floats | Indices, *, is_nominal: bool = False) -> bool:
    """Nominal codes are sorted if they appear class by class, in any order."""
    return is_sorted_by_target((pd.factorize(values)[0] if is_nominal else values).astype(np.float64))


def is_sort_key(values: Floats) -> bool:
    """Return whether the table was sorted by this input, or by a column that closely follows it.

    Such an input rises down the rows with independent scatter. One that drifts in time has autocorrelated scatter.
    """
    values = values[~np.isnan(values)]
    if len(values) < MIN_SORT_KEY_ROWS:
        return False
    if _is_sorted(values):
        return True
    indices = np.arange(len(values), dtype=float)
    correlation = _compute_correlation(compute_ranks(values), indices)
    if abs(correlation) < MIN_SORT_KEY_CORRELATION:
        return False
    scatter = compute_normal_scores(values) - np.sign(correlation) * compute_normal_scores(indices)
    return _compute_correlation(scatter[1:], scatter[:-1]) < MAX_SORT_KEY_AUTOCORRELATION


def drop_target_order(dependence: Dependence, target: Floats, rates: Floats, *, is_nominal: bool) -> Dependence:
    """Remove the row order if the table is sorted by `target` or `rates`: its kernels would absorb any signal."""
    if dependence.row_order is None:
        return dependence
    order = np.argsort(dependence.row_order)
    if _is_sorted(target[order], is_nominal=is_nominal) or _is_sorted(rates[order]):
        return replace(dependence, row_order=None)
    return dependence


def find_sort_inputs(inputs: Columns, dependence: Dependence) -> Columns:
    """Return the inputs by which the table is sorted."""
    if dependence.row_order is None:
        return Columns()
    order = np.argsort(dependence.row_order)
    return Columns(
        {name: values for name, values in inputs.numeric.items() if is_sort_key(values[order])},
        {name: codes for name, codes in inputs.categorical.items() if _is_sorted(codes[order], is_nominal=True)},
    )


def encode_inputs(inputs: Columns) -> Floats:
    """Return standardised normal scores and indicators of common levels, of shape (row_count, column_count)."""
    columns = [compute_normal_scores(values) for values in inputs.numeric.values()]
    columns += [indicator for codes in inputs.categorical.values() for indicator in encode_levels(codes, 3).T]
    return standardize_columns(np.column_stack(columns)) if columns else np.empty((0, 0))


def scale_smoothest_columns(columns: Floats, noise_variances: Floats) -> Floats:
    """Return the non-zero columns with the least noise, MAX_SEGMENT_COLUMNS at most, scaled to unit noise."""
    noise_variances = noise_variances.clip(MIN_SEGMENT_NOISE)
    smoothest = np.argsort(np.where(columns.any(axis=0), noise_variances, np.inf), kind="stable")[:MAX_SEGMENT_COLUMNS]
    return (columns / np.sqrt(noise_variances))[:, smoothest]


def compute_split_penalty(row_count: int, column_count: int) -> float:
    """Return about the largest gain that a split of pure noise offers: a chi-squared variable's upper tail."""
    return float(column_count + np.sqrt(column_count * np.log(row_count)) + np.log(row_count))


def build_segment_kernels(inputs: Columns, dependence: Dependence) -> list[Kernel]:
    """Build group kernels for the runs of rows, in file order and in time order, between jumps of the inputs.

    Target and inputs jump together between trips that no column names, and no stationary kernel describes that.
    """
    columns = encode_inputs(inputs)
    orders = [] if dependence.row_order is None else [np.argsort(dependence.row_order)]
    if dependence.times is not None and len(np.unique(dependence.times)) >= MIN_FINE_TIMES:
        rows = orders[0] if orders else np.arange(len(dependence.times))
        time_order = rows[np.argsort(dependence.times[rows], kind="stable")]
        if not (orders and np.array_equal(time_order, rows)):
            orders.append(time_order)
    kernels = []
    for order in orders if columns.size else ():
        segments = np.empty_like(order)
        segments[order] = find_segments(columns[order])
        if segments.any():
            kernels.append(Kernel("segment", (Factor("equality", segments[:, None]),)))
    return kernels


def find_segments(columns: Floats) -> Indices:
    """Split rows into runs with constant means, by optimal partitioning with pruning (Killick et al., 2012).

    Parameters
    ----------
    columns : ndarray of shape (row_count, column_count)
        Standardised columns, in order.

    Returns
    -------
    ndarray of shape (row_count,)
        Each row's segment, as the index of its first row.
    """
    row_count = len(columns)
    columns = scale_smoothest_columns(columns, np.mean(np.diff(columns, axis=0) ** 2, axis=0) / 2)
    penalty = compute_split_penalty(*columns.shape)
    sums = np.vstack([np.zeros(columns.shape[1]), columns.cumsum(axis=0)]).copy(order="F")
    costs, starts = np.zeros(row_count + 1), np.zeros(row_count + 1, dtype=np.intp)
    squared_norms, lengths = (sums**2).sum(axis=1), np.arange(row_count, 0, -1.0)
    first = 0  # earlier starts are pruned
    for stop in range(1, row_count + 1):
        gains = squared_norms[first:stop] + (squared_norms[stop] - sums[first:stop] @ (2 * sums[stop]))
        trials = costs[first:stop] - gains / lengths[first - stop :]
        best = trials.argmin()
        costs[stop], starts[stop] = trials[best] + penalty, first + best
        first += int((trials < costs[stop]).argmax())
    segments, stop = np.empty(row_count, dtype=np.intp), row_count
    while stop:
        segments[starts[stop] : stop] = starts[stop]
        stop = int(starts[stop])
    return segments
