"""Metrics of predictions."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from xiphias._typing import Floats, Indices

_MIN_PREDICTION = float(np.finfo(np.float64).eps)  # keeps the logarithm of a saturated output finite


def compute_rms(predicted: Floats, observed: Floats, weights: Floats | None = None) -> float:
    """Return the root mean square error over all rows and outputs, with optional relative `weights` of the rows."""
    squared_errors = np.square(predicted - observed)
    return float(np.sqrt(np.mean(squared_errors if weights is None else np.average(squared_errors, 0, weights))))


def compute_auc(
    observed: Floats, predicted: Floats, fold_rows: Iterable[Indices], weights: Floats | None = None
) -> float | None:
    """Return the area under the ROC curve, averaged one-vs-rest over classes; None if no fold has both outcomes.

    Only rows of the same fold are compared. Each fold has its own model, and a model trained without a fold rich in
    positives predicts low there, so pooling the folds would give an AUC under 0.5 on noise. A pair of rows counts as
    the product of their `weights`.
    """
    observed, predicted = observed.reshape(len(observed), -1), predicted.reshape(len(observed), -1)
    concordant_counts, pair_counts = np.zeros((2, observed.shape[1]))
    for rows, column in product(fold_rows, range(observed.shape[1])):
        row_weights, is_positive = 1.0 if weights is None else weights[rows], observed[rows, column]
        ranks = np.unique_inverse(predicted[rows, column]).inverse_indices
        positives, negatives = (np.bincount(ranks, row_weights * mask) for mask in (is_positive, 1 - is_positive))
        concordant_counts[column] += positives @ (negatives.cumsum() - negatives / 2)
        pair_counts[column] += positives.sum() * negatives.sum()
    defined = pair_counts > 0
    return float(np.mean(concordant_counts[defined] / pair_counts[defined])) if defined.any() else None


def subsample_rows(rows: Indices, max_count: int, rng: np.random.Generator) -> Indices:
    """Return `rows`, or a sorted random subset of `max_count` of them."""
    return rows if len(rows) <= max_count else np.sort(rng.choice(rows, max_count, replace=False))


def compute_squared_error(observed: Floats, predicted: Floats, sample_weight: Floats | None = None) -> float:
    """Return the weighted mean squared error, which is the Gaussian deviance."""
    return _average_rows(np.square(predicted - observed), sample_weight)


def compute_poisson_deviance(observed: Floats, predicted: Floats, sample_weight: Floats | None = None) -> float:
    """Return the weighted mean Poisson deviance. Predictions that are not positive count as nearly zero."""
    predicted = np.maximum(predicted, _MIN_PREDICTION)
    log_ratios = np.log(np.where(observed > 0, observed, 1.0) / predicted)
    return _average_rows(2 * (observed * log_ratios - observed + predicted), sample_weight)


def compute_log_loss(observed: Floats, predicted: Floats, sample_weight: Floats | None = None) -> float:
    """Return the weighted mean cross-entropy, in nats.

    A vector holds the probabilities of the positive class. A matrix has one column per class if the rows of
    `observed` sum to 1, and otherwise one per independent label.
    """
    losses = -observed * np.log(np.maximum(predicted, _MIN_PREDICTION))
    if not _is_multiclass(observed):
        losses -= (1 - observed) * np.log(np.maximum(1 - predicted, _MIN_PREDICTION))
    return float(np.average(losses.reshape(len(losses), -1).sum(axis=1), weights=sample_weight))


def compute_accuracy(observed: Floats, predicted: Floats, sample_weight: Floats | None = None) -> float:
    """Return the weighted fraction of correct classes or labels. The shapes are those of `compute_log_loss`."""
    if _is_multiclass(observed):
        return _average_rows(observed.argmax(axis=1) == predicted.argmax(axis=1), sample_weight)
    return _average_rows((observed > 0.5) == (predicted > 0.5), sample_weight)


def _is_multiclass(observed: Floats) -> bool:
    return observed.ndim == 2 and observed.shape[1] > 1 and bool((np.abs(observed.sum(axis=1) - 1) < 1e-4).all())


def _average_rows(values: np.ndarray, sample_weight: Floats | None) -> float:
    return float(np.average(values.reshape(len(values), -1).mean(axis=1), weights=sample_weight))
