"""Imputation of inputs that some periods did not record.

A missing-value indicator would identify those periods, and take an arbitrary part of their effects. A median would
place all their rows in typical habitat, which is better than the average. So each row takes a neighbour's value.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from xiphias._typing import Indices
from xiphias.datasets.columns import Column
from xiphias.datasets.locations import Positions

_MAX_MISSING_FRACTION = 0.5
_MIN_FRACTION_RANGE = 0.25  # an input that all periods lack equally tells nothing of the period
_NEIGHBOR_COUNT = 5


def impute_unrecorded_periods(
    columns: dict[str, Column], terms: dict[str, list[str]], period_codes: Indices, positions: Positions | None
) -> tuple[dict[str, Column], dict[str, Indices]]:
    """Return the completed columns and, by imputed term, the codes of the periods that mostly lack it."""
    columns, imputed_periods, rng = dict(columns), {}, np.random.default_rng(0)
    for term, names in terms.items():
        is_missing = np.any([pd.isna(columns[name]) for name in names], axis=0)
        fractions = np.bincount(period_codes, is_missing) / np.bincount(period_codes)
        if is_missing.all() or fractions.max() <= _MAX_MISSING_FRACTION or np.ptp(fractions) < _MIN_FRACTION_RANGE:
            continue
        donors = np.arange(len(is_missing))
        donors[is_missing] = rng.choice(donors[~is_missing], is_missing.sum())
        if positions is not None:
            sources, rows = (np.flatnonzero(positions.is_located & mask) for mask in (~is_missing, is_missing))
            if len(sources) >= _NEIGHBOR_COUNT and len(rows):
                points = positions.to_cartesian()
                neighbors = KDTree(points[sources]).query(points[rows], _NEIGHBOR_COUNT)[1]
                donors[rows] = sources[neighbors[np.arange(len(rows)), rng.integers(_NEIGHBOR_COUNT, size=len(rows))]]
        columns |= {name: columns[name][donors] for name in names}
        imputed_periods[term] = np.flatnonzero(fractions > _MAX_MISSING_FRACTION)
    return columns, imputed_periods
