"""Cross-validation folds that hold out whole areas."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import ColumnReader
from xiphias.datasets.locations import EARTH_RADIUS_KM, Positions, read_locations
from xiphias.datasets.recognition import PositionColumns, recognize_positions
from xiphias.errors import InputError, check_integer, check_nonnegative_float
from xiphias.tables.frames import convert_to_pandas

_BLOCKS_PER_FOLD = 3  # with one, a fold is all extrapolation; with many, most test rows are near training rows


@dataclass(frozen=True)
class SpatialBlockKFold:
    """A scikit-learn splitter that holds out whole areas, to measure the error in places with no training rows.

    As `cv` of `xiphias.train` or `xiphias.study`, it uses the table's positions. The 180th meridian is no edge.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds.
    block_size_km : float, optional
        The side of each square block, in km, or in the unit of projected coordinates. By default, the area is cut
        into three blocks per fold, with equal numbers of rows.
    buffer_km : float, default 0.0
        Rows within this distance of a test row are removed from that fold's training rows.
    seed : int, default 0
        Seeds the assignment of blocks to folds.
    """

    n_splits: int = 5
    block_size_km: float | None = None
    buffer_km: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_integer("n_splits", self.n_splits, minimum=2)
        check_integer("seed", self.seed, minimum=0)
        check_nonnegative_float("buffer_km", self.buffer_km)
        if self.block_size_km is not None:
            check_nonnegative_float("block_size_km", self.block_size_km, positive=True)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds.

        Parameters
        ----------
        X, y, groups : object, optional
            Ignored.
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """Yield the training and test row indices of each fold.

        Parameters
        ----------
        X : DataFrame, or array-like of shape (row_count, 2)
            A table with position columns in a common spelling, or latitudes and longitudes in degrees.
        y : object, optional
            Ignored.
        groups : DataFrame, or array-like of shape (row_count, 2), optional
            The positions, if they are not in `X`. One-dimensional group labels are ignored.

        Yields
        ------
        train, test : ndarray of int
        """
        X, groups = convert_to_pandas(X, "X"), convert_to_pandas(groups, "groups")
        positions = _read_positions(groups if np.ndim(groups) == 2 else X)
        if len(positions.values) != np.shape(X)[0]:
            raise InputError(f"groups has {len(positions.values):,} positions, and X has {np.shape(X)[0]:,} rows.")
        _, fold_codes = assign_spatial_folds(self, positions)
        for fold in range(self.n_splits):
            test = np.flatnonzero(fold_codes == fold)
            yield remove_buffer(self, positions, np.flatnonzero(fold_codes != fold), test), test


def _read_positions(values: Any) -> Positions:
    table = values if isinstance(values, pd.DataFrame) else pd.DataFrame(np.asarray(values))
    reader = ColumnReader(table)
    columns = recognize_positions(reader, list(table.columns), ())
    if not any(columns) and table.shape[1] == 2:
        columns = PositionColumns((table.columns[0],), (table.columns[1],))
    if not any(columns):
        raise InputError(
            f"SpatialBlockKFold found no positions among the {table.shape[1]} columns of X. Pass a DataFrame with "
            "latitude and longitude columns, or groups= an array of shape (row_count, 2) of latitudes and longitudes."
        )
    positions = read_locations(reader, columns)
    if not positions.is_located.all():
        raise InputError(f"Row {positions.is_located.argmin()} of X has no position. Drop it before splitting.")
    return positions


def assign_spatial_folds(splitter: SpatialBlockKFold, positions: Positions) -> tuple[Indices, Indices]:
    """Return each row's block and fold. Every row must have a position."""
    if splitter.block_size_km is None:
        block_codes = _bisect_points(positions.to_cartesian(), _BLOCKS_PER_FOLD * splitter.n_splits)
    else:
        block_codes = _find_grid_cells(positions, splitter.block_size_km)
    block_sizes = np.bincount(block_codes)
    if len(block_sizes) < splitter.n_splits:
        raise InputError(
            f"The positions fall in {len(block_sizes)} block(s), fewer than n_splits={splitter.n_splits}. "
            "Use fewer folds, or a smaller block_size_km."
        )
    # In random order, but oversized blocks first, each block goes to the fold with the fewest rows.
    order = np.random.default_rng(splitter.seed).permutation(len(block_sizes))
    order = order[np.argsort(-(block_sizes[order] // (1.5 * block_sizes.mean())), kind="stable")]
    fold_sizes, fold_by_block = np.zeros(splitter.n_splits), np.empty(len(block_sizes), np.intp)
    for block in order:
        fold_by_block[block] = fold = fold_sizes.argmin()
        fold_sizes[fold] += block_sizes[block]
    return block_codes, fold_by_block[block_codes]


def _bisect_points(points: Floats, block_count: int) -> Indices:
    """Cut recursively across the principal axis, into at most `block_count` blocks. Equal points stay together."""
    codes = np.zeros(len(points), np.intp)
    if block_count == 1:
        return codes
    centered = points - points.mean(axis=0)
    axis = np.linalg.eigh(centered.T @ centered).eigenvectors[:, -1]
    projection = (centered * axis * np.sign(axis[np.abs(axis).argmax()])).sum(axis=1)
    lower_block_count = block_count // 2
    cut = np.quantile(projection, lower_block_count / block_count)
    is_upper = projection > cut if cut < projection.max() else projection >= cut
    if not is_upper.all():
        codes[~is_upper] = _bisect_points(points[~is_upper], lower_block_count)
        codes[is_upper] = codes.max() + 1 + _bisect_points(points[is_upper], block_count - lower_block_count)
    return codes


def _find_grid_cells(positions: Positions, size: float) -> Indices:
    x, y = positions.to_map_coordinates()
    if positions.is_geographic:
        km_per_degree = np.radians(EARTH_RADIUS_KM)
        band_height = size / km_per_degree
        band_latitudes = y.min() + ((y - y.min()) // band_height + 0.5) * band_height
        x = (x - x.min()) * km_per_degree * np.cos(np.radians(band_latitudes.clip(-90, 90)))
        y = y * km_per_degree
    return pd.factorize((x - x.min()) // size + 1j * ((y - y.min()) // size))[0]


def remove_buffer(splitter: SpatialBlockKFold, positions: Positions, train: Indices, test: Indices) -> Indices:
    """Return the `train` rows that are further than the splitter's buffer from every `test` row."""
    if not splitter.buffer_km:
        return train
    from scipy.spatial import KDTree

    points, radius = positions.to_cartesian(), splitter.buffer_km
    if positions.is_geographic:  # the chord of that arc
        radius = 2 * EARTH_RADIUS_KM * np.sin(min(radius / (2 * EARTH_RADIUS_KM), np.pi / 2))
    tree = KDTree(np.unique(points[test], axis=0))
    train = train[np.isinf(tree.query(points[train], distance_upper_bound=radius)[0])]
    if not len(train):
        raise InputError(f"buffer_km={splitter.buffer_km:g} leaves a fold no training rows. Use a smaller buffer.")
    return train
