"""`xi.train`."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from xiphias._typing import PathLike
from xiphias.datasets.columns import Sentinels, validate_table
from xiphias.datasets.dataset import Dataset, build_dataset
from xiphias.datasets.missing_targets import MissingTarget
from xiphias.datasets.roles import OptionalRole
from xiphias.datasets.targets import Task
from xiphias.datasets.weights import SampleWeight
from xiphias.errors import TableWarning
from xiphias.families import FamilyName
from xiphias.model.candidates import HiddenSizes, build_candidates
from xiphias.model.evaluation import Evaluation, evaluate_folds
from xiphias.model.intervals import Calibration
from xiphias.model.model import Model, label_predictions
from xiphias.model.prediction import compute_training_ranges
from xiphias.model.scores import compute_scores, estimate_model_family
from xiphias.model.selection import FitResult, fit_nested_cv
from xiphias.model.serialization import ModelState
from xiphias.sweeps import ExecutionOptions
from xiphias.tables.frames import Table

_SUSPICIOUS_RMS_RATIO = 0.05  # a held-out RMS under this fraction of the baseline's suggests target leakage


def train(
    table: Table,
    target: str,
    *,
    effort: str | None = None,
    inputs: str | Iterable[str] | None = None,
    group: str | Literal[False] | None = None,
    time: OptionalRole = None,
    lat: OptionalRole = None,
    lon: OptionalRole = None,
    coordinates: OptionalRole = None,
    cv: Any = 5,
    threshold: float | None = None,
    task: Task = "auto",
    family: FamilyName = "auto",
    cyclic: Mapping[str, float] | None = None,
    missing_target: MissingTarget = "auto",
    sentinels: Sentinels | None = None,
    sample_weight: SampleWeight = None,
    hidden: HiddenSizes = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    store: PathLike | None = None,
    client: Any = None,
) -> Model:
    """Train a model of one column of a table, and estimate its error by nested cross-validation.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table, of shape (row_count, column_count)
        One row per observation. Inputs may be numbers, text or dates, with missing values.
    target : str
        The column to predict.
    effort : str, optional
        The column of fishing effort. The target becomes the catch per 1000 units of it.
    inputs : str or iterable of str, optional
        The input columns. By default, every column that is no identifier and does not leak the target.
    group : str or False, optional
        A column whose rows with equal values are held out together. By default, a recognised trip column.
        For this and the next four parameters, False turns recognition off.
    time : str, iterable of str or False, optional
        A column of dates or numbers, or year, month and optionally day columns. By default they are recognised.
    lat, lon : str, iterable of str or False, optional
        Columns of degrees north and east: one each, or two each for a line's ends. By default they are recognised.
    coordinates : iterable of str or False, optional
        Two or three columns of projected coordinates in one unit, instead of `lat` and `lon`.
    cv : int, splitter or iterable of (train, test) pairs, default 5
        The folds of the held-out errors: a number of contiguous blocks, a scikit-learn splitter such as
        `SpatialBlockKFold`, or positions of rows in `table`.
    threshold : float, optional
        Predict whether the target, or its rate, is above this value. With `effort`, the default is the mean rate.
    task : {"auto", "good", "rate", "class", "value"}, default "auto"
        Predict whether the rate is above `threshold`, the rate itself, a class, or a number. "auto" is "good" with
        `effort` or `threshold`, "class" for text or two values, and otherwise "value".
    family : {"auto", "gaussian", "poisson", "negative_binomial", "tweedie", "gamma"}, default "auto"
        The distribution of a numeric target. Naming one selects the task "rate" or "value". "auto" is negative binomial
        for whole numbers, and otherwise Tweedie with zeros or gamma without; but without `effort` it is Gaussian
        unless the target has many zeros and a long tail.
    cyclic : mapping of str to float, optional
        The length of the cycle of each input that repeats, in its own units, as in ``{"month": 12}``.
    missing_target : {"auto", "zero", "drop"}, default "auto"
        Whether an empty target cell means zero, or leaves its row out. "auto" is "drop", but raises an error if the
        column looks like a catch whose zeros were not written.
    sentinels : mapping of str to float or list of float, optional
        For each column listed, exactly the numbers that mean a missing value; [] for none. Default: detected.
    sample_weight : str or array-like of shape (row_count,), optional
        A column of relative weights, or the weights, for training, selection and the held-out errors. Zero leaves a
        row out.
    hidden : int or sequence of int, optional
        The hidden layer sizes of every network; 0 for none. By default they are selected with the penalties.
    seed : int, default 0
        Seeds the initial weights and any shuffling.
    n_jobs : int or None, default -1
        The number of threads; -1 is one per core. The result does not depend on it.
    progress : bool, optional
        Whether to show progress bars. By default they appear after a second, on a terminal or in a notebook.
    store : str or path-like, optional
        A sweep store that keeps each trained network, so that an interrupted call resumes.
    client : distributed.Client, optional
        A Dask client to train on, instead of local threads.

    Returns
    -------
    Model
        Trained on all usable rows, with its held-out error in `rms`.
    """
    frame = validate_table(table)
    dataset = build_dataset(
        frame,
        target,
        effort=effort,
        inputs=inputs,
        group=group,
        time=time,
        lat=lat,
        lon=lon,
        coordinates=coordinates,
        cv=cv,
        threshold=threshold,
        task=task,
        family=family,
        cyclic=cyclic,
        missing_target=missing_target,
        sentinels=sentinels,
        sample_weight=sample_weight,
        seed=seed,
    )
    execution = ExecutionOptions(n_jobs, client, store, progress=progress)
    fit = fit_nested_cv(dataset, build_candidates(hidden, dataset.y.shape[1]), int(seed), execution)
    return build_model(dataset, fit, evaluate_folds(dataset, fit), frame.index)


def build_model(dataset: Dataset, fit: FitResult, evaluation: Evaluation, table_index: pd.Index) -> Model:
    """Assemble the model from its ensemble, its held-out errors and the description of its data."""
    notes, spatial = [], evaluation.spatial
    if evaluation.rms < _SUSPICIOUS_RMS_RATIO * evaluation.baseline_rms:
        notes.append("The held-out error is nearly zero. Check that no input was computed from the target.")
        warnings.warn(notes[-1], TableWarning, stacklevel=3)
    if any(len(rows) < len(train) for rows, (train, _) in zip(fit.fold_training_rows, dataset.folds, strict=True)):
        notes.append(
            f"Each fold's model was trained on a sample of {max(map(len, fit.fold_training_rows)):,} rows, and the "
            "final model on all, so its error may be a little lower than the held-out errors."
        )
    description, metadata = [*dataset.describe(), *(f"Note: {note}" for note in notes)], dataset.to_dict()
    family = estimate_model_family(dataset, fit.ensemble, evaluation)
    metadata |= {
        "family": family and {"name": family.name, "parameter": family.parameter, "dispersion": family.dispersion},
        "scores": compute_scores(dataset, evaluation, family),
        "rms": evaluation.rms,
        "baseline_rms": evaluation.baseline_rms,
        "spatial_rms": None if spatial is None else spatial.rms,
        "spatial_baseline_rms": None if spatial is None else spatial.baseline_rms,
        "notes": [*dataset.notes, *notes],
        "kernel": fit.ensemble.networks[0].kernel,
        "seed": fit.trainer.seed,
    }
    predicted = np.full((len(table_index), *evaluation.predicted.shape[1:]), np.nan)
    predicted[dataset.row_indices[evaluation.row_indices]] = evaluation.predicted
    state = ModelState(
        target=dataset.target,
        ensemble=fit.ensemble,
        ranges=compute_training_ranges(dataset),
        metadata=metadata,
        description=description,
        calibration=Calibration.create_calibration(evaluation.predicted, evaluation.observed) if family else None,
        held_out=label_predictions(predicted, table_index, dataset.target),
    )
    return Model(state)
