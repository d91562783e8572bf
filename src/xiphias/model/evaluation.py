"""Out-of-fold predictions, and the held-out errors of a model and its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.datasets.dataset import Dataset
from xiphias.datasets.folds import Folds
from xiphias.losses import LOSSES
from xiphias.metrics import compute_auc, compute_rms
from xiphias.model.ensemble import Ensemble
from xiphias.model.selection import FitResult


class OutOfFoldPredictions(NamedTuple):
    """Errors pool every fold's test rows. A row that several folds test has the mean of their predictions."""

    predicted: Floats  # shaped as `Dataset.observed`; NaN for a row that no fold tests
    rms: float
    baseline_rms: float  # of the training rows' mean


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Every prediction and error is held out. Arrays have the tested rows, in the dataset's order."""

    row_indices: Indices  # into the dataset
    observed: Floats
    predicted: Floats
    rms: float  # this and the following use any sample weights
    baseline_rms: float
    linear_rms: float  # of a network with no hidden layer
    auc: float | None
    target_sd: float
    spatial: OutOfFoldPredictions | None  # from folds that hold out whole areas


def evaluate_folds(dataset: Dataset, fit: FitResult) -> Evaluation:
    """Predict each fold's test rows with the ensembles that were trained without them."""
    observed, test_rows = dataset.observed, [test for _, test in dataset.folds]
    predicted, rms, baseline_rms = _predict_out_of_fold(dataset, dataset.folds, fit.fold_ensembles)
    spatial = None
    if dataset.spatial_folds and fit.spatial_ensembles:
        spatial = _predict_out_of_fold(dataset, dataset.spatial_folds, fit.spatial_ensembles)
    row_indices = np.unique(np.concatenate(test_rows))
    is_classification = LOSSES[dataset.target.loss].is_classification
    return Evaluation(
        row_indices=row_indices,
        observed=observed[row_indices],
        predicted=predicted[row_indices],
        rms=rms,
        baseline_rms=baseline_rms,
        linear_rms=_predict_out_of_fold(dataset, dataset.folds, fit.fold_linear_ensembles).rms,
        auc=compute_auc(observed, predicted, test_rows, dataset.weights) if is_classification else None,
        target_sd=compute_rms(np.average(observed, 0, dataset.weights), observed, dataset.weights),
        spatial=spatial,
    )


def _predict_out_of_fold(dataset: Dataset, folds: Folds, ensembles: Sequence[Ensemble]) -> OutOfFoldPredictions:
    observed, total_weight = dataset.observed, 0.0
    sums, counts, squared_errors = np.zeros_like(observed), np.zeros_like(observed), np.zeros(2)
    for (train, test), ensemble in zip(folds, ensembles, strict=True):
        predicted = ensemble.predict_columns(dataset.columns, test)
        sums[test] += predicted
        counts[test] += 1
        baseline, weights = np.average(observed[train], 0, dataset.get_weights(train)), dataset.get_weights(test)
        fold_weight = len(test) if weights is None else weights.sum()
        squared_errors += [fold_weight * compute_rms(p, observed[test], weights) ** 2 for p in (predicted, baseline)]
        total_weight += fold_weight
    rms, baseline_rms = np.sqrt(squared_errors / total_weight).tolist()
    means = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
    return OutOfFoldPredictions(means, rms, baseline_rms)
