"""`xi.study`: the significance test, the model and its explanations, from one table."""

import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from xiphias._typing import PathLike
from xiphias._version import __version__
from xiphias.architecture import parse_hidden_sizes
from xiphias.datasets.columns import Sentinels, validate_sentinels, validate_table
from xiphias.datasets.dataset import Dataset, build_dataset
from xiphias.datasets.missing_targets import MissingTarget
from xiphias.datasets.roles import OptionalRole
from xiphias.datasets.targets import Task
from xiphias.datasets.weights import SampleWeight
from xiphias.engine.protocol import ENGINE_VERSION
from xiphias.errors import InputError
from xiphias.families import FamilyName
from xiphias.model.api import build_model
from xiphias.model.candidates import Candidate, HiddenSizes, build_candidates
from xiphias.model.evaluation import Evaluation, evaluate_folds
from xiphias.model.selection import FitResult, fit_nested_cv
from xiphias.parallel import resolve_thread_count
from xiphias.studies.explanation import Explanation, explain_model
from xiphias.studies.held_out import build_held_out_table, convert_held_out_table
from xiphias.studies.result import Study
from xiphias.studies.result_groups import DataSummary, Provenance, StudyResults
from xiphias.studies.significance.api import run_significance_test
from xiphias.studies.significance.whitened_test import SignificanceResult, validate_test_size
from xiphias.sweeps import ExecutionOptions
from xiphias.tables.frames import Table
from xiphias.tables.source import SourceMetadata


def study(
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
    base: str | Iterable[str] | None = None,
    threshold: float | None = None,
    task: Task = "auto",
    family: FamilyName = "auto",
    cyclic: Mapping[str, float] | None = None,
    missing_target: MissingTarget = "auto",
    sentinels: Sentinels | None = None,
    sample_weight: SampleWeight = None,
    shuffles: int = 99,
    hidden: HiddenSizes = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    store: PathLike | None = None,
    client: Any = None,
) -> Study:
    """Test whether the inputs predict the target, train a model of it, and explain that model.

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
    base : str or iterable of str, optional
        Columns to adjust for: the test is then of what the other inputs add to them.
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
        row out. The significance test gives the other rows equal weight.
    shuffles : int, default 99
        The resolution of the p-value, which is at least 1 / (1 + shuffles); from 19 to 9,999.
    hidden : int or sequence of int, optional
        The hidden layer sizes of the model, not of the test; 0 for none. By default they are selected.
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
    Study
        The verdict, the held-out errors, the model and its explanations.
    """
    frame = validate_table(table)
    validate_test_size(len(frame), shuffles)  # a study needs more rows than a model, so this is checked first
    roles: dict[str, Any] = {"group": group, "time": time, "lat": lat, "lon": lon, "coordinates": coordinates}
    # Settings must reproduce the study, so iterators are consumed once, here.
    roles = {
        name: list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
        for name, value in roles.items()
    }
    cv = list(cv) if isinstance(cv, Iterator) else int(cv) if isinstance(cv, np.integer) else cv
    roles |= {"effort": effort, "threshold": threshold, "task": task, "cv": cv}
    if family != "auto":
        roles["family"] = family
    if missing_target != "auto":
        roles["missing_target"] = missing_target
    if declared_sentinels := validate_sentinels(sentinels):
        roles["sentinels"] = declared_sentinels
    if sample_weight is not None:
        roles["sample_weight"] = sample_weight
    arguments = {"family": family, "cyclic": cyclic, **roles}
    dataset = build_dataset(frame, target, inputs=inputs, base=base, seed=seed, require_valid_roles=True, **arguments)
    validate_test_size(len(dataset), shuffles)
    if dataset.cyclic:
        roles["cyclic"] = dataset.cyclic
    if set(dataset.base) == set(dataset.inputs):
        raise InputError(f"Every input is in base={dataset.base}, so nothing is left to test. Add other inputs.")
    candidates = build_candidates(hidden, dataset.y.shape[1])
    execution = ExecutionOptions(n_jobs, client, store, progress=progress)

    significance, fit, explanation = _test_and_fit(dataset, candidates, shuffles, int(seed), execution)
    evaluation = evaluate_folds(dataset, fit)
    model = build_model(dataset, fit, evaluation, frame.index)
    held_out = build_held_out_table(frame, dataset, evaluation)
    settings = {
        "target": dataset.target.name,
        **roles,
        "threshold": None if threshold is None else float(threshold),
        "inputs": dataset.inputs,
        "base": dataset.base or None,
        "shuffles": int(shuffles),
        "hidden": None if hidden is None else list(parse_hidden_sizes(hidden)),
        "seed": int(seed),
    }
    results = StudyResults(
        data=_summarize_data(dataset, evaluation, SourceMetadata.read_metadata(frame).name, model.to_dict()["notes"]),
        significance=significance,
        evaluation=evaluation,
        base_rms=_compute_base_rms(dataset, fit),
        held_out=held_out,
        native_held_out=convert_held_out_table(held_out, table),
        explanation=explanation,
        provenance=Provenance(settings, _collect_versions(model.kernel)),
        model=model,
    )
    return Study(results)


def _test_and_fit(
    dataset: Dataset, candidates: list[Candidate], shuffles: int, seed: int, execution: ExecutionOptions
) -> tuple[SignificanceResult, FitResult, Explanation]:
    """Run the single-threaded test beside the fit, whose serial steps would leave a core idle."""
    # The test limits BLAS threads process-wide, so the limit must not start or end in the middle of the fit.
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(1, "xiphias") as pool:
        significance = pool.submit(run_significance_test, dataset, shuffles, seed)
        if resolve_thread_count(execution.n_jobs) == 1:
            significance.result()
        fit = fit_nested_cv(dataset, candidates, seed, execution)
        explanation = explain_model(dataset, fit)
        return significance.result(), fit, explanation


def _compute_base_rms(dataset: Dataset, fit: FitResult) -> float | None:
    if not dataset.base:
        return None
    base_dataset = replace(dataset, columns={name: dataset.columns[name] for name in dataset.base}, spatial_folds=None)
    base_fit = fit_nested_cv(base_dataset, fit.candidates, fit.trainer.seed, fit.trainer.execution)
    return evaluate_folds(base_dataset, base_fit).rms


def _summarize_data(dataset: Dataset, evaluation: Evaluation, source: str, notes: Sequence[str]) -> DataSummary:
    return DataSummary(
        source=source,
        target=dataset.target,
        row_count=len(dataset),
        inputs=tuple(dataset.inputs),
        base=tuple(dataset.base),
        description=(*dataset.describe(), *(f"Note: {note}" for note in notes if note not in dataset.notes)),
        order_description=dataset.order.description,
        fold_count=len(dataset.folds),
        fold_description=dataset.fold_description,
        roles=dataset.roles,
        positions=dataset.positions and dataset.positions.take(evaluation.row_indices),
        rows_left_out=dataset.rows_left_out,
        inputs_left_out=dataset.inputs_left_out,
        notes=tuple(notes),
    )


def _collect_versions(kernel: str) -> dict[str, Any]:
    return {
        "xiphias": __version__,
        "engine": ENGINE_VERSION,
        "kernel": kernel,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "pandas": pd.__version__,
    }
