"""Correlation kernels between rows: position, time, row order, groups and base columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from xiphias._typing import Floats, Indices

type Floats32 = NDArray[np.float32]
type ComponentKind = Literal[
    "space", "time", "season", "space-time", "space-season", "row order", "segment", "region", "group", "base", "effort"
]

DAYS_PER_YEAR = 365.25
MAX_SPATIAL_KERNELS = 7
MAX_TEMPORAL_KERNELS = 5
ROW_LAGS = (3.0, 10.0, 30.0, 300.0)
MAX_SHORT_LAG = 10.0
MIN_FINE_TIMES = 50  # distinct times from which the temporal kernels replace the long row lags
# (index into the spatial ranges, longest first; range in days)
SPACE_TIME_RANGES = ((2, 10.0), (1, 60.0), (2, 1000.0), (1, 1000.0))
# A table holds about one draw of its longest ranges, and any two trends correlate.
TREND_INFLATION = 5.0
GROUP_INFLATION = 2.0  # kernels in time and row order take a part of the groups' variance
MAX_WITHIN_VARIANCE = 0.15
_MAX_EXPONENT = 20.0  # keeps products of two kernels clear of float32 subnormals, which are slow


@dataclass(frozen=True)
class Dependence:
    """What makes rows resemble each other, whatever the inputs.

    Attributes
    ----------
    positions : ndarray of shape (row_count, 2 or 3), optional
        Cartesian coordinates in km, or in the unit of a projection. NaN where unknown.
    times : ndarray of shape (row_count,), optional
        Days since any origin. NaN where unknown.
    groups : mapping of str to ndarray of shape (row_count,), default empty
        Integer codes of trips, vessels, stations or duplicate rows. A negative code is no group.
    row_order : ndarray of shape (row_count,), optional
        Each row's index in the file. None ignores the order.
    """

    positions: Floats | None = None
    times: Floats | None = None
    groups: Mapping[str, Indices] = field(default_factory=dict)
    row_order: Indices | None = None

    def select_rows(self, row_indices: Indices) -> Self:
        """Return the dependence of the rows at `row_indices`."""
        return type(self)(
            None if self.positions is None else self.positions[row_indices],
            None if self.times is None else self.times[row_indices],
            {name: codes[row_indices] for name, codes in self.groups.items()},
            None if self.row_order is None else self.row_order[row_indices],
        )


@dataclass(frozen=True, eq=False)
class Factor:
    """A correlation function of `coordinates`, of shape (row_count, dimension_count), with range `length`."""

    function: Literal["matern", "exponential", "gaussian", "equality", "linear"]
    coordinates: NDArray
    length: float = 1.0


@dataclass(frozen=True)
class Kernel:
    """A product of factors, with the description that a report shows.

    Whitening uses `inflation` times the fitted variance. A kernel that could imitate an input's effect has
    `is_adjusted`: its variance is fitted with that effect removed.
    """

    kind: ComponentKind
    factors: tuple[Factor, ...]
    spatial_range: float | None = None
    range_days: float | None = None
    range_rows: float | None = None
    group: str | None = None
    inflation: float = 1.0
    is_adjusted: bool = False


def separate_ungrouped(codes: Indices) -> Indices:
    """Give each row with a negative code a group of its own."""
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def build_kernels(dependence: Dependence) -> list[Kernel]:
    """Build the kernels that the coordinates of `dependence`, which must be finite, can resolve."""
    spatial = [] if dependence.positions is None else _build_spatial_factors(dependence.positions)
    kernels = _inflate_first([Kernel("space", (factor,), spatial_range=factor.length) for factor in spatial])
    if dependence.times is not None:
        kernels += _build_temporal_kernels(dependence.times, spatial)
    if dependence.row_order is not None:
        has_fine_times = dependence.times is not None and len(np.unique(dependence.times)) >= MIN_FINE_TIMES
        order = dependence.row_order[:, None].astype(float)
        # In a subset of a large table, the longest lag must still span a fair part of the file.
        lags = [*ROW_LAGS, *(lag for lag in (3e3, 3e4, 3e5) if lag < np.ptp(order))]
        kernels += [
            Kernel("row order", (Factor("exponential", order, lag),), range_rows=lag)
            for lag in lags
            if lag <= MAX_SHORT_LAG or not has_fine_times
        ]
    for name, codes in dependence.groups.items():
        codes = separate_ungrouped(codes)
        if 1 < len(np.unique(codes)) < len(codes):
            kernels.append(
                Kernel("group", (Factor("equality", codes[:, None]),), group=name, inflation=GROUP_INFLATION)
            )
    return kernels


def build_group_level_kernels(kernels: Sequence[Kernel], dependence: Dependence, targets: Floats) -> list[Kernel]:
    """Build kernels between the centroids of the groups or segments in `kernels`, if `targets` hardly vary in them.

    Kernels between rows imply variation within a group. Where there is none they fit to zero, and the dependence
    between groups would be lost. `targets` holds standardised columns.
    """
    for codes in (kernel.factors[0].coordinates[:, 0] for kernel in kernels if kernel.kind in {"group", "segment"}):
        _, inverse, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        if not 1 < len(sizes) <= 0.75 * len(codes):
            continue
        residuals = targets - _compute_group_means(targets, inverse)
        if np.mean(residuals**2) * len(codes) / (len(codes) - len(sizes)) < MAX_WITHIN_VARIANCE:
            positions, times, row_order = dependence.positions, dependence.times, dependence.row_order
            centroids = Dependence(
                None if positions is None else _compute_group_means(positions, inverse),
                None if times is None else _compute_group_means(times, inverse),
                row_order=None if row_order is None else _compute_group_means(row_order, inverse).astype(np.intp),
            )
            return build_kernels(centroids)
    return []


def _compute_group_means(values: NDArray, group_indices: Indices) -> Floats:
    """Replace each row of `values` by the mean of its group."""
    sums = [np.bincount(group_indices, column) for column in values.reshape(len(values), -1).T]
    return (np.array(sums) / np.bincount(group_indices)).T[group_indices].reshape(values.shape)


def _inflate_first(kernels: list[Kernel]) -> list[Kernel]:
    return [*(replace(kernel, inflation=TREND_INFLATION) for kernel in kernels[:1]), *kernels[1:]]


def _build_spatial_factors(positions: Floats) -> list[Factor]:
    """Ranges fall from 0.3 of the survey's extent to the spacing of its stations, where they model revisits."""
    distinct = np.unique(positions, axis=0)
    if len(distinct) < 2:
        return []
    # The diagonal of a uniformly filled box, from a quantile so that a mistyped position cannot stretch it.
    extent = 2.6 * np.quantile(np.linalg.norm(distinct - np.median(distinct, axis=0), axis=1), 0.9)
    spacing = np.median(KDTree(distinct).query(distinct, k=2)[0][:, 1])
    longest, shortest = 0.3 * extent, np.clip(spacing / 2, 0.0003 * extent, 0.01 * extent)
    count = min(1 + round(2 * np.log10(longest / shortest)), MAX_SPATIAL_KERNELS)
    return [Factor("matern", positions, float(length)) for length in np.geomspace(longest, shortest, count)]


def _build_temporal_kernels(times: Floats, spatial: Sequence[Factor]) -> list[Kernel]:
    distinct = np.unique(times)
    if len(distinct) < 2:
        return []
    span, spacing = np.ptp(distinct), np.median(np.diff(distinct))
    longest, shortest = span / 2, min(2 * spacing if len(distinct) >= MIN_FINE_TIMES else spacing / 3, span / 6)
    count = min(2 + int(np.log10(longest / shortest)), MAX_TEMPORAL_KERNELS)
    days = times[:, None]
    kernels = [
        Kernel("time", (Factor("exponential", days, length),), range_days=length)
        for length in np.geomspace(longest, shortest, count).tolist()
    ]
    kernels = _inflate_first(kernels)
    if spatial:
        for index, length in SPACE_TIME_RANGES:
            length = min(length, length * span / 1000) if span < 100 else length
            factors = (spatial[index], Factor("exponential", days, length))
            kernels.append(Kernel("space-time", factors, spatial[index].length, length))
    angles = 2 * np.pi * times / DAYS_PER_YEAR
    phases = np.column_stack([np.cos(angles), np.sin(angles)])
    if span > DAYS_PER_YEAR and phases.var(axis=0).sum() > 0.01:  # whole years have no season
        season = Factor("gaussian", phases)
        kernels.append(Kernel("season", (season,)))
        if spatial:
            kernels.append(Kernel("space-season", (spatial[1], season), spatial[1].length))
    return kernels


def evaluate_kernels(kernels: Sequence[Kernel], rows: Indices | slice, columns: Indices | slice) -> Iterator[Floats32]:
    """Yield each kernel's matrix between `rows` and `columns`. The matrices may be shared: do not modify them."""
    distances: dict[int, Floats32] = {}
    matrices: dict[Factor, Floats32] = {}

    def evaluate_factor(factor: Factor) -> Floats32:
        left, right = factor.coordinates[rows], factor.coordinates[columns]
        if factor.function == "equality":
            return (left == right.T).astype(np.float32)
        if factor.function == "linear":
            return (left @ right.T).astype(np.float32)
        key = id(factor.coordinates)
        if key not in distances:
            distances[key] = (np.abs(left - right.T) if left.shape[1] == 1 else cdist(left, right)).astype(np.float32)
        exponent = distances[key] * np.float32(-(3**0.5 if factor.function == "matern" else 1) / factor.length)
        if factor.function == "gaussian":
            exponent *= exponent / -2
        exponent.clip(-_MAX_EXPONENT, 0, out=exponent)
        if factor.function != "matern":
            return np.exp(exponent, out=exponent)
        matrix = np.exp(exponent)
        matrix *= np.subtract(1, exponent, out=exponent)
        return matrix

    for kernel in kernels:
        for factor in kernel.factors:
            if factor not in matrices:
                matrices[factor] = evaluate_factor(factor)
        first, *others = (matrices[factor] for factor in kernel.factors)
        yield first * others[0] if others else first
