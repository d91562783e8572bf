"""Regions that no column names, but whose borders the inputs show, such as strata and the cells of a coarse grid."""

import numpy as np
from scipy.spatial import KDTree

from xiphias._typing import Floats, Indices
from xiphias.studies.significance.features import Columns
from xiphias.studies.significance.kernels import Dependence, Factor, Kernel
from xiphias.studies.significance.row_order import compute_split_penalty, encode_inputs, scale_smoothest_columns

NEIGHBOR_COUNT = 6
MIN_NEIGHBOR_CORRELATION = 0.3
REGION_INFLATION = 3.0  # the borders are estimates, so the fitted variance is too small


def build_region_kernels(inputs: Columns, dependence: Dependence) -> list[Kernel]:
    """Build a group kernel for the connected areas between jumps of the inputs.

    Target and inputs may jump at the same borders, and no stationary kernel describes that.
    """
    if dependence.positions is None or not (columns := encode_inputs(inputs)).size:
        return []
    regions = find_regions(columns, dependence.positions)
    if np.ptp(regions) == 0:
        return []
    return [Kernel("region", (Factor("equality", regions[:, None]),), inflation=REGION_INFLATION)]


def find_regions(columns: Floats, positions: Floats) -> Indices:
    """Merge neighbouring positions into regions with constant means, by Ward's criterion.

    Parameters
    ----------
    columns : ndarray of shape (row_count, column_count)
        Standardised columns.
    positions : ndarray of shape (row_count, 2 or 3)

    Returns
    -------
    ndarray of shape (row_count,)
        Each row's region. All are 0 if no column is correlated between neighbours.
    """
    stations, first_rows, regions = np.unique(positions, axis=0, return_index=True, return_inverse=True)
    if len(stations) <= NEIGHBOR_COUNT:
        return np.zeros_like(regions)
    neighbors = KDTree(stations).query(stations, k=NEIGHBOR_COUNT + 1)[1][:, 1:]
    noise_variances = np.mean((columns[first_rows] - columns[first_rows[neighbors[:, 0]]]) ** 2, axis=0) / 2
    is_spatial = columns.any(axis=0) & (noise_variances <= 1 - MIN_NEIGHBOR_CORRELATION)
    if not is_spatial.any():
        return np.zeros_like(regions)
    columns = scale_smoothest_columns(columns[:, is_spatial], noise_variances[is_spatial])
    penalty = compute_split_penalty(*columns.shape)
    sizes, sums = np.bincount(regions), np.column_stack([np.bincount(regions, column) for column in columns.T])
    edges = np.column_stack([np.repeat(np.arange(len(stations)), NEIGHBOR_COUNT), neighbors.ravel()])
    while len(merges := _select_merges(edges, sizes, sums, penalty)):
        kept, merged = merges.T
        sizes[kept] += sizes[merged]
        sums[kept] += sums[merged]
        labels = np.arange(len(stations))
        labels[merged] = kept
        regions, edges = labels[regions], labels[edges]
        edges = edges[edges[:, 0] != edges[:, 1]]
    return regions


def _select_merges(edges: Indices, sizes: Indices, sums: Floats, penalty: float) -> Indices:
    """Return the edges that cost less than `penalty` and are the cheapest of both their regions."""
    first, second = edges.T
    means = sums / sizes[:, None]
    costs = ((means[first] - means[second]) ** 2).sum(axis=1) / (1 / sizes[first] + 1 / sizes[second])
    # Where inputs are exactly constant, merging the smallest regions first keeps the number of rounds logarithmic.
    order = np.lexsort((sizes[first] + sizes[second], costs.round(6)))
    candidates = edges[order[costs[order] < penalty]]
    ranks = np.arange(len(candidates))
    best_ranks = np.full(len(sizes), len(candidates))
    np.minimum.at(best_ranks, candidates.ravel(), ranks.repeat(2))
    return candidates[(best_ranks[candidates] == ranks[:, None]).all(axis=1)]
