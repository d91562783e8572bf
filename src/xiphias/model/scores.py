"""The family of a model, and its held-out scores."""

import numpy as np

from xiphias._typing import Floats
from xiphias.datasets.dataset import Dataset
from xiphias.families import Family, estimate_family
from xiphias.metrics import compute_log_loss
from xiphias.model.ensemble import Ensemble
from xiphias.model.evaluation import Evaluation

_MIN_RELATIVE_MEAN = 1e-9  # a fold with no catch has a mean of 0, whose deviance is infinite


def estimate_model_family(dataset: Dataset, ensemble: Ensemble, evaluation: Evaluation) -> Family | None:
    """Return the family with the parameter that `ensemble` was trained with, and the held-out dispersion."""
    if dataset.target.family is None:
        return None
    y, mean = _convert_to_catches(dataset, evaluation, evaluation.predicted)
    # A fold that was trained on zeros alone predicts nearly 0, and its Pearson residuals are unbounded.
    is_usable = np.ones(len(dataset), bool)
    for train, test in dataset.folds:
        is_usable[test] &= dataset.observed[train].any()
    if (is_usable := is_usable[evaluation.row_indices]).any():
        y, mean = y[is_usable], mean[is_usable]
    return estimate_family(dataset.target.family, y, mean, ensemble.networks[0].architecture.loss_parameter)


def compute_scores(dataset: Dataset, evaluation: Evaluation, family: Family | None) -> dict[str, float]:
    """Return the held-out scores that apply to the task. Deviances are relative to each fold's training mean."""
    rows = evaluation.row_indices
    weights, sums, counts = dataset.get_weights(rows), np.zeros_like(dataset.observed), np.zeros_like(dataset.observed)
    training_weights = dataset.training_weights
    for train, test in dataset.folds:
        sums[test] += np.average(
            dataset.observed[train], 0, None if training_weights is None else training_weights[train]
        )
        counts[test] += 1
    predictions = evaluation.predicted, sums[rows] / counts[rows]
    scores = {"rms": evaluation.rms, "baseline_rms": evaluation.baseline_rms}
    if family is None:
        loss, baseline_loss = (compute_log_loss(evaluation.observed, values, weights) for values in predictions)
        scores |= {"log_loss": loss} | ({} if evaluation.auc is None else {"auc": evaluation.auc})
    else:
        loss, baseline_loss = (
            float(
                np.average(family.compute_deviance(*_convert_to_catches(dataset, evaluation, values)), weights=weights)
            )
            for values in predictions
        )
    return scores | ({"deviance_explained": 1 - loss / baseline_loss} if baseline_loss > 0 else {})


def _convert_to_catches(dataset: Dataset, evaluation: Evaluation, predicted: Floats) -> tuple[Floats, Floats]:
    """Return the observed and predicted values that the family describes: for a rate, the catches."""
    if dataset.target.family == "gaussian":
        return evaluation.observed, predicted
    rows, predicted = evaluation.row_indices, np.maximum(predicted, _MIN_RELATIVE_MEAN * dataset.observed.mean())
    return dataset.y[rows, 0], predicted * (1.0 if dataset.offset is None else np.exp(dataset.offset[rows]))
