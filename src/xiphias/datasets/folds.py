"""The folds of a dataset: contiguous, spatial, or given by the user. Every class is in every fold's training rows."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.cross_validation import split_contiguous_blocks, split_rows
from xiphias.datasets.locations import Positions
from xiphias.datasets.screening import ScreenedRows
from xiphias.datasets.spatial_blocks import SpatialBlockKFold, assign_spatial_folds, remove_buffer
from xiphias.errors import InputError, check_integer

MAX_FOLD_COUNT = 1000
MIN_LOCATED_ROWS = 10
# Of the survey's extent. Visits to one station differ a little in position, and a block's edge may fall between them.
_BUFFER_FRACTION = 0.01

type Folds = list[tuple[Indices, Indices]]  # (train, test) indices into the dataset's rows


class Split(NamedTuple):
    folds: Folds
    description: str  # such as "5 contiguous blocks"


def split_folds(screened: ScreenedRows, cv: Any) -> Split:
    """Resolve the argument `cv`."""
    values, class_codes = screened.rows.values, _get_class_codes(screened)
    if isinstance(cv, Integral):
        return _split_contiguously(screened, check_integer("cv", cv, minimum=2, maximum=MAX_FOLD_COUNT), class_codes)
    if isinstance(cv, SpatialBlockKFold):
        if values.positions is None:
            raise InputError("cv=SpatialBlockKFold needs positions, and none were found. Pass lat and lon.")
        folds = _split_spatially(cv, values.positions, class_codes)
        if values.groups is not None and "group" not in screened.rows.table.roles.recognized:
            folds = [(train[~np.isin(values.groups[train], values.groups[test])], test) for train, test in folds]
        split = Split(folds, f"{len(folds)} sets of spatial blocks")
    else:
        folds = _map_user_folds(screened, cv, class_codes)
        split = Split(folds, f"{len(folds)} given by cv")
    _check_folds(split.folds, screened, class_codes)
    return split


def split_spatial_folds(screened: ScreenedRows, seed: int) -> Folds | None:
    """Return the folds of `spatial_rms`, or None if there are too few positions."""
    positions, class_codes = screened.rows.values.positions, _get_class_codes(screened)
    if positions is None or positions.is_located.sum() < MIN_LOCATED_ROWS:
        return None
    extent = np.linalg.norm(np.ptp(np.nanquantile(positions.to_cartesian(), [0.01, 0.99], axis=0), axis=0))
    try:
        folds = _split_spatially(
            SpatialBlockKFold(buffer_km=_BUFFER_FRACTION * extent, seed=seed), positions, class_codes
        )
        if class_codes is not None and any(len(np.setdiff1d(class_codes, class_codes[train])) for train, _ in folds):
            folds = _split_spatially(SpatialBlockKFold(seed=seed), positions, class_codes)
    except InputError:  # fewer distinct positions than folds
        return None
    return folds or None


def _get_class_codes(screened: ScreenedRows) -> Indices | None:
    observed = screened.rows.observed
    if screened.rows.target.task in ("rate", "value"):
        return None
    return observed.astype(np.intp) if observed.ndim == 1 else observed.argmax(axis=1)


def _split_contiguously(screened: ScreenedRows, fold_count: int, class_codes: Indices | None) -> Split:
    groups, row_count = screened.rows.values.groups, len(screened.rows.values)
    fold_codes = np.empty(row_count, np.intp)
    for fold, (_, test) in enumerate(split_contiguous_blocks(row_count, groups, fold_count)):
        fold_codes[test] = fold
    unit_codes = np.arange(row_count) if groups is None else groups
    spread_codes = _spread_rare_classes(fold_codes, unit_codes, class_codes)
    folds = _build_folds(spread_codes)
    if not folds:
        raise InputError(
            f"Every group of {screened.rows.table.roles.group!r} has a class of the target that no other has, so none "
            "can be held out. Name another group, or pass group=False."
        )
    description = f"{len(folds)} contiguous blocks"
    if (spread_codes != fold_codes)[spread_codes >= 0].any():
        description += ", with the rows of a rare class spread over them"
    return Split(folds, description)


def _split_spatially(splitter: SpatialBlockKFold, positions: Positions, class_codes: Indices | None) -> Folds:
    """Rows without a position may lie in any held-out area, so they are neither trained on nor tested."""
    located = np.flatnonzero(positions.is_located)
    positions = positions.take(located)
    block_codes, fold_codes = assign_spatial_folds(splitter, positions)
    fold_codes = _spread_rare_classes(fold_codes, block_codes, None if class_codes is None else class_codes[located])
    return [
        (located[remove_buffer(splitter, positions, train, test)], located[test])
        for train, test in _build_folds(fold_codes)
    ]


def _spread_rare_classes(fold_codes: Indices, unit_codes: Indices, class_codes: Indices | None) -> Indices:
    """Deal the units of a class that lies in one fold among all folds. A class's only unit gets -1: never tested."""
    if class_codes is None:
        return fold_codes
    fold_codes, fold_count = fold_codes.copy(), int(fold_codes.max()) + 1
    class_rows = list(pd.Series(class_codes).groupby(class_codes).indices.values())
    # Moving a unit can concentrate another class. The second pass never moves one, so it ends with every class safe.
    for may_move in (True, False):
        for rows in class_rows:
            if len(folds := np.unique(fold_codes[rows])) > 1 or folds[0] < 0:
                continue
            units = np.unique(unit_codes[rows])
            if may_move and len(units) > 1:
                is_moved = np.isin(unit_codes, units)
                unit_ranks = np.searchsorted(units, unit_codes[is_moved])
                fold_codes[is_moved] = (folds[0] + unit_ranks * min(fold_count, len(units)) // len(units)) % fold_count
            else:
                fold_codes[unit_codes == units[0]] = -1
    return fold_codes


def _build_folds(fold_codes: Indices) -> Folds:
    return [
        (np.flatnonzero(fold_codes != fold), np.flatnonzero(fold_codes == fold))
        for fold in np.unique(fold_codes[fold_codes >= 0])
    ]


def _map_user_folds(screened: ScreenedRows, cv: Any, class_codes: Indices | None) -> Folds:
    """A splitter sees the usable rows in the table's order. Explicit pairs index the table, unusable rows included."""
    rows, table = screened.rows, screened.rows.table
    if cv is None or isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv must be a number of folds, a splitter such as KFold(5), or (train, test) pairs, not {cv!r:.60}."
        )
    order = np.argsort(rows.values.row_indices)
    X: Any = np.empty((len(table.values), 0))
    y: Floats | Indices = (rows.observed if class_codes is None else class_codes)[order]
    if hasattr(cv, "split"):
        X = pd.DataFrame({name: column[order] for name, column in screened.inputs.items()}, copy=False)
        groups = None if rows.values.groups is None else rows.values.groups[order]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = split_rows(cv, X, y, groups, check_groups=False).pairs
        dataset_indices = order
    else:
        pairs = split_rows(cv, X, y, None).pairs
        dataset_indices = np.full(len(table.values), -1)
        dataset_indices[rows.values.row_indices] = np.arange(len(order))
    mapped = [[np.unique(dataset_indices[indices]) for indices in pair] for pair in pairs]
    return [(train[train >= 0], test[test >= 0]) for train, test in mapped]


def _check_folds(folds: Folds, screened: ScreenedRows, class_codes: Indices | None) -> None:
    values, roles, target = screened.rows.values, screened.rows.table.roles, screened.rows.target
    groups = None if "group" in roles.recognized else values.groups  # an explicit cv overrides a recognised group
    if not 0 < len(folds) <= MAX_FOLD_COUNT:
        raise InputError(f"cv has {len(folds):,} usable folds, and must have 1 to {MAX_FOLD_COUNT:,}.")
    for index, (train, test) in enumerate(folds):
        if len(train) < 3 or not len(test):
            raise InputError(
                f"Fold {index} of cv has {len(train)} usable training rows and {len(test)} test rows, and needs at "
                "least 3 and 1. Use other folds."
            )
        if len(shared := np.intersect1d(train, test, assume_unique=True)):
            raise InputError(
                f"Fold {index} of cv both trains on and tests row {values.row_indices[shared[0]]}. Keep them disjoint."
            )
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise InputError(
                f"Fold {index} of cv splits a group of {roles.group!r} between training and test rows. Set cv to a "
                "number of folds, or to a splitter that respects groups, such as GroupKFold."
            )
        if class_codes is not None and len(absent := np.setdiff1d(class_codes, class_codes[train])):
            label = target.classes[absent[0]] if target.classes else ("below", "above")[absent[0]] + " the threshold"
            raise InputError(
                f"Fold {index} of cv has no training row where {target.name!r} is {label}. Set cv to a number of "
                "folds, or to a splitter that keeps every class, such as StratifiedKFold."
            )
