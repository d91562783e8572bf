"""The score that ranks the settings of a sweep: a named metric or the user's function, on held-out rows."""

from collections.abc import Callable, Collection
from functools import partial
from math import isfinite, nan
from typing import Any, Literal

import numpy as np

from xiphias import metrics
from xiphias._typing import Floats
from xiphias.architecture import OutputName
from xiphias.errors import InputError, check_choice, check_flag
from xiphias.sweeps.data import SweepData
from xiphias.sweeps.jobs import Run, TargetArrays
from xiphias.sweeps.preparation import validate_target
from xiphias.sweeps.workload import Workload

type ScoreFunction = Callable[..., Any]
type Scoring = Literal["rms", "log_loss", "auc", "accuracy", "deviance"] | ScoreFunction

SCORING_NAMES = ("rms", "log_loss", "auc", "accuracy", "deviance")
_PROBE_COUNT = 3
_ROUNDING_TOLERANCE = 1e-9
_PROBABILITY_OUTPUTS = {"sigmoid", "softmax"}


class Scorer:
    """Scores runs on the calling thread, after they are saved, so that a failure of `function` loses no run.

    Attributes
    ----------
    name : str
        The name of the metric or function.
    greater_is_better : bool
        The direction of the score.
    first_error : str
        The first exception that `function` raised, as text; empty if there was none.
    """

    def __init__(self, name: str, function: ScoreFunction, greater_is_better: bool) -> None:
        self.name, self.function, self.greater_is_better, self.first_error = name, function, greater_is_better, ""

    def score_run(self, workload: Workload, job_index: int, run: Run | None) -> float:
        """Return the held-out score of a job's run; NaN if it is missing or diverged, or has no finite score."""
        predicted = None if run is None else workload.predict_held_out_rows(job_index, run)
        if predicted is None:
            return nan
        job = workload.jobs[job_index]
        try:
            score = _call_function(self.function, workload.get_target(job), job.fold.test, predicted)
        except Exception as error:
            self.first_error = self.first_error or f"{type(error).__name__}: {error}"
            return nan
        return score if isfinite(score) else nan


def build_scorer(
    scoring: Scoring, greater_is_better: bool | None, data: SweepData, outputs: Collection[OutputName]
) -> Scorer | None:
    """Validate `scoring` against the target and the `outputs` of the search space. Return None for the RMS error."""
    if not callable(scoring):
        check_choice("scoring", scoring, SCORING_NAMES)
        if greater_is_better is not None:
            raise InputError(f"greater_is_better applies to a function, and scoring is {scoring!r}. Omit it.")
        if scoring == "rms":
            return None
    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score").strip("<>")
    if data.folds[0].test is None:
        raise InputError(f"scoring={name!r} is computed on held-out rows, and cv=None holds none out. Pass cv=5.")
    target = validate_target(data.get_target(output := min(outputs)), output, len(data.target.y))
    if callable(scoring):
        inferred_direction = _probe_function(scoring, data, target)
        is_given = greater_is_better is not None
        return Scorer(
            name, scoring, check_flag("greater_is_better", greater_is_better) if is_given else inferred_direction
        )
    predicts_probabilities = set(outputs) <= _PROBABILITY_OUTPUTS
    if scoring == "deviance":
        if "exp" in outputs:
            return Scorer(name, metrics.compute_poisson_deviance, False)
        return Scorer(name, _compute_class_deviance if predicts_probabilities else metrics.compute_squared_error, False)
    if scoring == "log_loss" and not predicts_probabilities:
        raise InputError(
            f"scoring='log_loss' needs a sigmoid or softmax output, not {min(set(outputs) - _PROBABILITY_OUTPUTS)!r}. "
            "Pass task='class' if y holds classes, and otherwise use 'rms' or 'deviance'."
        )
    if scoring != "log_loss" and not np.isin(target.y, (0, 1)).all():
        raise InputError(
            f"scoring={scoring!r} needs a target of classes, and y holds quantities. "
            "Pass task='class' if y holds classes, and otherwise use 'rms' or 'deviance'."
        )
    if scoring == "auc" and not any(np.ptp(target.y[fold.test], axis=0).any() for fold in data.folds):
        raise InputError("scoring='auc' needs two classes in a held-out fold, and each has one. Use fewer folds in cv.")
    functions = {"log_loss": metrics.compute_log_loss, "auc": _compute_fold_auc}
    return Scorer(name, functions.get(name, metrics.compute_accuracy), scoring != "log_loss")


def _compute_fold_auc(observed: Floats, predicted: Floats, sample_weight: Floats | None = None) -> float:
    auc = metrics.compute_auc(observed, predicted, [np.arange(len(observed))], sample_weight)
    return nan if auc is None else auc


def _compute_class_deviance(observed: Floats, predicted: Floats, sample_weight: Floats | None = None) -> float:
    compute_loss = partial(metrics.compute_log_loss, observed, sample_weight=sample_weight)
    return 2 * (compute_loss(predicted) - compute_loss(observed))


def _call_function(function: ScoreFunction, target: TargetArrays, rows: Any, predicted: Floats) -> float:
    """Call `function` as a scikit-learn metric: with vectors for one output, and weights only if there are any."""
    observed = target.y[rows]
    if observed.shape[1] == 1:
        observed, predicted = observed[:, 0], predicted[:, 0]
    return float(
        function(observed, predicted, **({} if target.weight is None else {"sample_weight": target.weight[rows]}))
    )


def _probe_function(function: ScoreFunction, data: SweepData, target: TargetArrays) -> bool:
    """Return whether `function` gives good predictions a greater score than bad ones. Raise if it always fails."""
    errors: list[Exception] = []
    for attempt in range(max(_PROBE_COUNT, len(data.folds))):
        rows = data.folds[attempt % len(data.folds)].test
        good = 0.9 * target.y[rows] + 0.1 * target.y.mean(axis=0)
        shuffled = np.random.default_rng(attempt).permutation(good)
        # A metric of bias or calibration scores shuffled predictions as it does good ones, except for rounding.
        biased = 0.5 * good + 0.5 * target.y[target.y[:, 0].argmax()]
        try:
            good_score, *bad_scores = (
                _call_function(function, target, rows, predicted) for predicted in (good, shuffled, biased)
            )
        except Exception as error:
            errors.append(error)
            continue
        differences = [good_score - score for score in bad_scores if isfinite(good_score - score)]
        for difference in differences:
            if abs(difference) > _ROUNDING_TOLERANCE * max(abs(good_score), *map(abs, differences)):
                return difference > 0
    if len(errors) > attempt:
        raise InputError(
            f"scoring failed on trial predictions ({type(errors[0]).__name__}: {errors[0]}). It must be a metric "
            f"function(y_true, y_pred{'' if target.weight is None else ', sample_weight'}) that returns one number, "
            "such as sklearn.metrics.mean_absolute_error, not a scorer that takes an estimator. For classes, y_pred "
            "holds probabilities."
        ) from errors[0]
    return False
