"""Cross-validation splitters, and detection of rows that are sorted by the target."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.errors import InputError, check_integer

MAX_FOLD_INDICES = 500_000_000  # over all folds: 4 GB
_MIN_SORTED_GROUPS = 8  # fewer groups may be in order by chance


class Splits(NamedTuple):
    """The (train, test) row indices of each fold, and a sentence that says how they were chosen."""

    pairs: list[tuple[Indices | None, Indices | None]]
    description: str


def split_rows(cv: Any, X: Floats, y: Any, groups: Any, *, check_groups: bool = True) -> Splits:
    """Resolve a `cv` argument to validated folds.

    Parameters
    ----------
    cv : int, splitter, iterable of (train, test) pairs, or None
        A number of contiguous folds, an object with a scikit-learn `split` method, or explicit row indices.
        None gives the single pair (None, None): train on all rows.
    X : ndarray of shape (row_count, input_count)
        The inputs, passed to a splitter.
    y : ndarray of shape (row_count,) or (row_count, output_count)
        The target. If `cv` is a number and the rows are sorted by `y`, the folds are random instead of contiguous.
    groups : array-like of shape (row_count,), or None
        Group labels, passed to a splitter.
    check_groups : bool, default True
        Whether to reject a fold that has rows of one group on both sides.
    """
    group_codes = None if groups is None else _factorize_groups(groups, len(X))
    if cv is None:
        return Splits([(None, None)], "")
    if isinstance(cv, Integral):
        return _split_by_count(check_integer("cv", cv, minimum=2), y, group_codes)
    is_splitter = hasattr(cv, "split")
    if isinstance(cv, str | type) or not (is_splitter or isinstance(cv, Iterable)):
        raise InputError(
            "cv must be None, a number of folds, a splitter such as KFold(5), or a list of (train, test) pairs, "
            f"not {cv!r:.60}."
        )
    try:
        pairs = _validate_folds(
            cv.split(X, y, groups) if is_splitter else cv, len(X), group_codes if check_groups else None
        )
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        if is_splitter:
            raise InputError(f"cv={type(cv).__name__} cannot split these rows: {error}") from error
        raise InputError(
            f"cv must list (train, test) pairs of row indices, not {cv!r:.60}. For one, write [(train, test)]."
        ) from error
    return Splits(pairs, "The folds are those given by cv.")


def split_contiguous_blocks(
    row_count: int, groups: Indices | None = None, fold_count: int = 5
) -> list[tuple[Indices, Indices]]:
    """Split rows into contiguous test blocks of nearly equal size.

    Parameters
    ----------
    row_count : int
        Number of rows.
    groups : ndarray of shape (row_count,), optional
        Group codes, with the rows of each group adjacent. Blocks end only at group boundaries.
    fold_count : int, default 5
        Number of folds; reduced to the number of groups if that is smaller.

    Returns
    -------
    list of (ndarray, ndarray)
        The training and test row indices of each fold.
    """
    group_starts = np.arange(row_count) if groups is None else np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
    first_groups = [0]  # of each block
    for remaining_folds in range(min(fold_count, len(group_starts)), 1, -1):
        start, next_group = group_starts[first_groups[-1]], first_groups[-1] + 1
        stops = group_starts[next_group : len(group_starts) - remaining_folds + 2]  # later folds need a group each
        first_groups.append(next_group + int(np.abs(stops - start - (row_count - start) / remaining_folds).argmin()))
    bounds = pairwise([*group_starts[first_groups], row_count])
    return [(np.r_[0:start, stop:row_count], np.arange(start, stop)) for start, stop in bounds]


def validate_row_indices(role: str, rows: Any, row_count: int) -> Indices:
    """Convert `rows`, indices or a boolean mask, to indices below `row_count`. `role` names them in errors."""
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (row_count,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise InputError(f"A fold has no {role} rows, and needs at least one. Add rows to it, or remove the fold.")
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= row_count:
        raise InputError(
            f"A fold's {role} rows must be integer indices from 0 to {row_count - 1} or a boolean mask of length "
            f"{row_count}, not {np.array2string(indices, threshold=6, separator=', ')}."
        )
    return np.require(indices, np.intp, ["C", "A"])


def is_sorted_by_target(y: Floats, groups: Indices | None = None) -> bool:
    """Return whether the row order follows the target, so that a contiguous fold would be unrepresentative.

    That is so if the target ascends or descends, if integer class labels appear class by class in any order, or if
    the groups are sorted by their sum or mean. A few misplaced rows are tolerated; a noisy trend is not sorted.

    Parameters
    ----------
    y : ndarray of shape (row_count,) or (row_count, output_count)
        The target, with no missing values. Of several outputs, all that vary must be sorted.
    groups : ndarray of shape (row_count,), optional
        Group codes.
    """
    outputs = y.reshape(len(y), -1).astype(np.float64, copy=False).T
    varying_outputs = [output for output in outputs if np.ptp(output)]
    if not varying_outputs:
        return False
    return (
        all(map(_is_nearly_monotonic, varying_outputs))
        or _is_sorted_by_class(varying_outputs)
        or (groups is not None and all(_has_sorted_groups(output, groups) for output in varying_outputs))
    )


def _is_nearly_monotonic(values: Floats) -> bool:
    differences = np.diff(values)
    increases, decreases = np.count_nonzero(differences > 0), np.count_nonzero(differences < 0)
    change_count = increases + decreases
    if not change_count or min(increases, decreases) > max(0.02 * change_count, 0.005 * len(values)):
        return False
    # Few reversals are not enough: two sorted halves have only one.
    ranks = pd.Series(values).rank().to_numpy()
    ascending = np.sort(ranks)
    return bool(np.corrcoef([ranks, ascending, ascending[::-1]])[0, 1:].max() >= 0.9)


def _is_sorted_by_class(outputs: list[Floats]) -> bool:
    """Return whether `outputs` are consecutive integer labels, or one-hot columns, that appear class by class."""
    if any((output % 1).any() for output in outputs):
        return False
    class_codes = pd.Series(outputs[0]).groupby(outputs, sort=False).ngroup().to_numpy()  # by first appearance
    class_count = class_codes.max() + 1
    are_labels = np.ptp(outputs) < class_count <= len(class_codes) / 2
    return bool(are_labels) and _is_nearly_monotonic(class_codes)


def _has_sorted_groups(values: Floats, groups: Indices) -> bool:
    codes = pd.factorize(groups)[0]
    sizes, sums = np.bincount(codes), np.bincount(codes, values).astype(np.float64, copy=False)
    return len(sizes) >= _MIN_SORTED_GROUPS and (_is_nearly_monotonic(sums) or _is_nearly_monotonic(sums / sizes))


def _split_by_count(fold_count: int, y: Floats, group_codes: Indices | None) -> Splits:
    """Hold out contiguous blocks: adjacent rows are often correlated, so random folds underestimate the error."""
    unit_name, unit_codes = ("rows", np.arange(len(y))) if group_codes is None else ("whole groups", group_codes)
    if fold_count > (unit_count := int(unit_codes.max()) + 1):
        raise InputError(
            f"cv={fold_count} needs at least {fold_count} {unit_name}, and there are {unit_count}. Use fewer folds."
        )
    _check_fold_count(fold_count, len(y))
    description = f"Each fold holds out a contiguous block of {unit_name}."
    if is_sorted_by_target(y, group_codes):
        unit_codes = np.random.default_rng(0).permutation(unit_count)[unit_codes]
        description = f"The rows are sorted by the target, so each fold holds out a random sample of {unit_name}."
    order = np.argsort(unit_codes, kind="stable")
    pairs = split_contiguous_blocks(len(y), unit_codes[order], fold_count)
    return Splits([(np.sort(order[train]), np.sort(order[test])) for train, test in pairs], description)


def _factorize_groups(groups: Any, row_count: int) -> Indices:
    """Return a code for each row's group, numbered in order of first appearance."""
    labels = np.asarray(groups, None if hasattr(groups, "dtype") else object)  # a string dtype would make NaN 'nan'
    if labels.shape not in ((row_count,), (row_count, 1)):
        raise InputError(f"groups has shape {labels.shape}, and X has {row_count:,} rows. Pass one label per row.")
    codes = pd.factorize(labels.reshape(-1))[0]
    if codes.min() < 0:
        raise InputError(f"groups has a missing value at row {codes.argmin()}. Give that row a group, or drop it.")
    return codes


def _validate_folds(pairs: Iterable[Any], row_count: int, group_codes: Indices | None) -> list[Any]:
    folds: list[Any] = []
    for fold_index, (train, test) in enumerate(pairs):
        _check_fold_count(fold_index + 1, row_count)
        train = validate_row_indices("training", train, row_count)
        test = validate_row_indices("held-out", test, row_count)
        if group_codes is not None and (is_shared := np.isin(group_codes[test], group_codes[train])).any():
            raise InputError(
                f"Fold {fold_index} of cv holds out row {test[is_shared.argmax()]} and trains on others of its group. "
                "Set cv to a number of folds, or to a splitter that respects groups, such as GroupKFold."
            )
        folds.append((train, test))
    if not folds:
        raise InputError("cv yielded no folds, and must yield at least one. If it is a used generator, pass a list.")
    return folds


def _check_fold_count(fold_count: int, row_count: int) -> None:
    if fold_count * row_count > MAX_FOLD_INDICES:
        raise InputError(
            f"cv has at least {fold_count:,} folds, and with {row_count:,} rows the limit is "
            f"{MAX_FOLD_INDICES // row_count:,}. Use fewer folds."
        )
