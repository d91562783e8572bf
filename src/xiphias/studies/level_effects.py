"""Restoration of the effects of years and categories that a model's penalty has flattened.

Folds are blocks of time, and a year's effect never carries over to another block, so selection favours penalties
that hide it. What the model leaves in each level's residuals is added back to that level's partial dependence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri, stdtr

from xiphias._typing import Floats
from xiphias.datasets.columns import Column
from xiphias.datasets.dataset import Dataset
from xiphias.datasets.recognition import YEAR_RANGE

_SIGNIFICANCE_LEVEL = 0.01
_MIN_GROUP_COUNT = 3
_MAX_YEAR_COUNT = 200


def list_years(column: Column) -> list[float] | None:
    """Return the distinct values of a column of calendar years, or None for any other column."""
    if isinstance(column, pd.Categorical):
        return None
    values = np.unique(column[~np.isnan(column)])
    is_year = (values % 1 == 0) & (YEAR_RANGE[0] <= values) & (values <= YEAR_RANGE[1])
    return values.tolist() if is_year.all() and len(values) <= _MAX_YEAR_COUNT else None


def restore_level_effects(
    dataset: Dataset, name: str, levels: Sequence[Any], predicted: Floats, curve: Floats
) -> tuple[Floats, Floats]:
    """Return the corrected partial dependence `curve` at `levels`, and its standard error, which is 0 if uncorrected.

    `predicted` holds the model's predictions for the dataset. Nothing changes unless the corrected levels differ
    by more than the variation between their groups explains.
    """
    if curve.ndim > 1:
        pairs = [
            _restore_output(dataset, name, levels, *values)
            for values in zip(dataset.observed.T, predicted.T, curve.T, strict=True)
        ]
        curves, errors = (np.column_stack(values) for values in zip(*pairs, strict=True))
        return curves / curves.sum(axis=1, keepdims=True), errors
    return _restore_output(dataset, name, levels, dataset.observed, predicted, curve)


def _restore_output(
    dataset: Dataset, name: str, levels: Sequence[Any], observed: Floats, predicted: Floats, curve: Floats
) -> tuple[Floats, Floats]:
    is_multiplicative = dataset.target.output == "exp"
    weights = np.ones(len(dataset)) if dataset.training_weights is None else dataset.training_weights
    rows = pd.DataFrame(
        {
            "level": pd.Index(levels).get_indexer(np.asarray(dataset.columns[name])),
            "group": np.arange(len(dataset)) if dataset.groups is None else dataset.groups,
            "residual": weights * (observed - predicted),
            "size": weights * predicted if is_multiplicative else weights,
        }
    )
    cells = rows[rows["level"] >= 0].groupby(["level", "group"]).sum()
    codes, residuals, sizes = cells.index.get_level_values("level"), cells["residual"], cells["size"]
    counts, totals = np.bincount(codes, minlength=len(levels)), np.bincount(codes, sizes, len(levels))
    effects = np.bincount(codes, residuals, len(levels)) / totals
    variances = np.bincount(codes, (residuals - effects[codes] * sizes) ** 2, len(levels)) / totals**2
    variances = np.maximum(variances * counts / np.maximum(counts - 1, 1), 1e-300)
    # A level of zeros has no variance of its own, so it gets at least a part of the pooled one.
    is_supported = counts >= _MIN_GROUP_COUNT
    if is_supported.sum() < 2:
        return curve, np.zeros(len(curve))
    variances = np.maximum(variances, np.median((variances * counts)[is_supported]) / counts / 4)
    effects -= np.average(effects[is_supported], weights=totals[is_supported])
    # The test and the shrinkage use the whole effect, since the model has already shrunk its own part.
    scale = curve if is_multiplicative else np.ones(len(curve))
    corrected, errors = curve + scale * effects, scale * np.sqrt(variances)
    deviations = (corrected - np.average(corrected[is_supported], weights=counts[is_supported]))[is_supported]
    scores = ndtri(stdtr(counts[is_supported] - 1, -np.abs(deviations / errors[is_supported])))
    if np.square(scores).sum() <= chdtri(len(scores) - 1, _SIGNIFICANCE_LEVEL):
        return curve, np.zeros(len(curve))
    # Empirical Bayes shrinkage, which leaves a well-sampled level its whole effect.
    prior_variance = np.mean(np.maximum(deviations**2 - errors[is_supported] ** 2, 0))
    factors = is_supported * prior_variance / (prior_variance + errors**2)
    bounds = (0.0, 1.0) if dataset.target.family is None else (0.0 if observed.min() >= 0 else None, None)
    return np.clip(curve + factors * (corrected - curve), *bounds), is_supported * errors
