"""A fold and its target as engine arrays: validation split, scaling and baseline."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.architecture import Architecture, OutputName
from xiphias.engine.protocol import Backend, Scaling, TrainingArrays
from xiphias.errors import InputError
from xiphias.network.training import fit_scaling
from xiphias.network.validation import convert_to_numeric, validate_training_arrays
from xiphias.sweeps.jobs import Fold, Run, TargetArrays

_VALIDATION_BLOCK_COUNT = 5


class PreparedFold(NamedTuple):
    """A fold and its target as engine arrays, with the scaling for one output activation."""

    train: TrainingArrays
    validation: TrainingArrays | None
    test: TrainingArrays | None
    scaling: Scaling
    baseline_rms: float


def validate_target(target: TargetArrays, output: OutputName, row_count: int, loss: str = "squared") -> TargetArrays:
    """Check `target` against `output` and `loss`, and return it with y of shape (row_count, output_count)."""
    y = convert_to_numeric("y", target.y)
    architecture = Architecture((1, y.shape[1] if y.ndim > 1 else 1), output=output, loss=loss)
    # Fold has already validated X, so a column of zeros serves as a placeholder.
    arrays = validate_training_arrays(architecture, np.zeros(row_count), target.y, target.weight, target.offset)
    return TargetArrays(arrays.y, arrays.weight, arrays.offset)


def split_validation_rows(fold: Fold, fraction: float) -> tuple[Indices, Indices]:
    """Split a fold's training rows into those that train and those that validate, keeping groups whole.

    The validation rows are evenly spaced blocks. Single rows would resemble their neighbours and stop the training
    too late, and one block would be unrepresentative of sorted rows.
    """
    rows = np.arange(len(fold.X)) if fold.train is None else fold.train
    # Without groups, the copies of a row in a bootstrap sample are one unit.
    units = pd.factorize(rows if fold.groups is None else fold.groups[rows])[0]
    sizes = np.bincount(units)
    if len(sizes) < 2:
        raise InputError(
            f"patience needs at least 2 {'rows' if fold.groups is None else 'groups'} in each training fold, to "
            "validate on one, and a fold has 1. Use more folds, or remove patience."
        )
    midpoints = (sizes.cumsum() - sizes / 2) / len(rows)
    order = np.argsort(np.abs(midpoints * _VALIDATION_BLOCK_COUNT % 1 - 0.5), kind="stable")
    unit_count = np.abs(sizes[order].cumsum()[:-1] - fraction * len(rows)).argmin() + 1
    is_validation = np.isin(units, order[:unit_count])
    return rows[~is_validation], rows[is_validation]


def prepare_fold(
    backend: Backend, fold: Fold, target: TargetArrays, output: OutputName, validation_fraction: float | None
) -> PreparedFold:
    """Fit the scaling and the baseline. `validation_fraction` is None for a setting without early stopping."""
    training_rows, validation_rows = fold.train, None if validation_fraction is None else fold.validation
    if validation_fraction is not None and validation_rows is None:
        training_rows, validation_rows = split_validation_rows(fold, validation_fraction)
    for role, rows in (("training", training_rows), ("validation", validation_rows), ("held-out", fold.test)):
        if target.weight is not None and rows is not None and not target.weight[rows].any():
            raise InputError(
                f"sample_weight is 0 for all {len(rows):,} {role} rows of a fold, but at least one weight "
                "must be positive. Drop those rows, or change cv."
            )
    whole_fold = TrainingArrays(fold.X, target.y, target.weight, target.offset, fold.train)
    train = whole_fold._replace(row_indices=training_rows)
    validation, test = (
        None if rows is None else whole_fold._replace(row_indices=rows) for rows in (validation_rows, fold.test)
    )
    architecture = Architecture((fold.X.shape[1], target.y.shape[1]), output=output)
    scaling = Scaling.create_identity(architecture)
    if fold.scale_inputs or fold.scale_target:
        fitted = fit_scaling(backend, architecture, train)
        input_scaling = (fitted if fold.scale_inputs else scaling)[:2]
        target_scaling = (fitted if fold.scale_target else scaling)[2:]
        scaling = Scaling(*input_scaling, *target_scaling)
    return PreparedFold(
        train, validation, test, scaling, _compute_baseline_rms(backend, whole_fold, test or whole_fold)
    )


def predict_held_out_rows(backend: Backend, fold: PreparedFold, run: Run) -> Floats | None:
    """Return a run's predictions of shape (held_out_row_count, output_count); None if it diverged or has no rows."""
    if fold.test is None or run.status != "ok":
        return None
    rows, offset = fold.test.row_indices, fold.test.offset
    inputs = fold.test.X[rows]
    predictions = np.empty((len(inputs), run.architecture.output_count))
    predictor = backend.create_predictor(run.architecture, run.parameters, run.scaling)
    predictor.predict_into(inputs, None if offset is None else offset[rows], predictions)
    return predictions


def _compute_baseline_rms(backend: Backend, train: TrainingArrays, test: TrainingArrays) -> float:
    """Return the RMS error on `test` of the mean of `train`, or of its mean rate if there is an offset."""
    prediction = backend.compute_moments(train.y, train.weight, train.row_indices)[0]
    if train.offset is not None:
        exposure = np.exp(train.offset - train.offset.max())[:, None]
        prediction = exposure * (prediction / backend.compute_moments(exposure, train.weight, train.row_indices)[0])
    residual_mean, residual_sd = backend.compute_moments(test.y - prediction, test.weight, test.row_indices)
    return float(np.sqrt(np.mean(residual_mean**2 + residual_sd**2)))
