"""`xi.sweep`: search a space of settings, with several seeds and folds for each."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from xiphias._typing import BackendName, PathLike
from xiphias.engine import load_backend
from xiphias.sweeps.data import SweepData, build_sweep_data
from xiphias.sweeps.jobs import ExecutionOptions, Job
from xiphias.sweeps.refit import Retrainer
from xiphias.sweeps.result import SweepResult
from xiphias.sweeps.scoring import Scoring, build_scorer
from xiphias.sweeps.search import SearchLoop
from xiphias.sweeps.search_space import Grid, SearchSpace, Subgrid, build_default_grid, expand_seeds, parse_grid
from xiphias.sweeps.setting import Setting
from xiphias.sweeps.strategies import SearchName, SearchOptions, create_strategy, propose_with_fallback
from xiphias.sweeps.targets import SweepTask, read_target
from xiphias.sweeps.workload import Workload


def sweep(
    X: Any,
    y: Any,
    grid: Grid = None,
    seeds: int | Iterable[int] = 1,
    cv: Any = 5,
    groups: Any = None,
    n_jobs: int | None = -1,
    client: Any = None,
    store: PathLike | None = None,
    backend: BackendName = "auto",
    progress: bool | None = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    normalize: bool = True,
    search: SearchName | Any = "auto",
    trial_count: int | None = None,
    timeout: float | None = None,
    search_seed: int = 0,
    scoring: Scoring = "rms",
    greater_is_better: bool | None = None,
    task: SweepTask = "auto",
) -> SweepResult:
    """Search for the network with the best held-out score, training each setting with every seed on every fold.

    Parameters
    ----------
    X : array-like or DataFrame of shape (row_count, input_count) or (row_count,)
        Inputs. If it has categories, dates or missing values, it is encoded on each fold's training rows.
    y : array-like of shape (row_count,) or (row_count, output_count)
        Target: numbers, or class labels.
    grid : dict, list of dict, or None, default None
        A list of values or a SciPy distribution for any of the keys "hidden", "optimizer", "epochs", "decay",
        "sparsity", "activation", "output", "loss", "loss_parameter", "bias", "init_scale", "patience" and
        "validation", and for the optimiser's "rate", "momentum", "batch_size" and "shuffle". Every combination within a
        dict is one setting. "hidden" defaults to `(8,)`; "output" and "loss" suit the target, unless it is numbers from
        0 to 1; the other keys default as in `Network` and `Network.train`. None is a default space that suits the data.
    seeds : int or iterable of int, default 1
        Seeds of the initial weights. A count stands for `range(seeds)`.
    cv : int, splitter, iterable of (train, test), or None, default 5
        A count of contiguous folds, a scikit-learn splitter, or pairs of row indices. None trains on all rows and
        holds none out. With a count, rows that are sorted by the target are shuffled first.
    groups : array-like of shape (row_count,), or None, default None
        Group label of each row. No group is split between a fold's training rows and its held-out rows. With
        a `SpatialBlockKFold`, it may instead be latitudes and longitudes, of shape (row_count, 2).
    n_jobs : int or None, default -1
        Number of threads. -1 is one per core, -2 all cores but one, and None is one thread.
    client : distributed.Client or None, default None
        Dask client whose workers train in place of local threads.
    store : path-like or None, default None
        SQLite file that saves completed runs, and checkpoints of long ones.
        A later call trains only the runs that it lacks.
    backend : {"auto", "cython", "numpy"}, default "auto"
        Training backend, as in `Network`.
    progress : bool or None, default None
        Whether to show a progress bar. None shows it on a terminal or in a notebook.
    sample_weight : array-like of shape (row_count,), or None, default None
        Non-negative weight of each row, in the loss and in the scores.
    offset : array-like of shape (row_count,), or None, default None
        Logarithm of each row's exposure, for an "exp" output.
    normalize : bool, default True
        Whether to standardise the inputs, and the target of a linear output, on each fold's training rows.
    search : {"auto", "grid", "random", "halving"} or Optuna sampler, default "auto"
        Train every setting, a random sample, or all briefly and only the best in full (successive halving). "auto"
        is "halving" without a grid, "random" with a distribution or `trial_count`, and otherwise "grid".
    trial_count : int or None, default None
        The number of settings to draw. By default 100; but "halving" takes all of a finite grid, and with `timeout`
        a random or Optuna search has no limit.
    timeout : float or None, default None
        Seconds after which the search stops, and drops its unfinished settings.
    search_seed : int, default 0
        Seed of the settings that "random" and "halving" draw. An Optuna sampler has its own.
    scoring : {"rms", "log_loss", "auc", "accuracy", "deviance"} or callable, default "rms"
        The held-out score that ranks the settings. A callable is a metric `function(y_true, y_pred)`, which also
        receives `sample_weight=` if there are weights.
    greater_is_better : bool or None, default None
        The direction of a callable `scoring`. None infers it from its scores of good and of bad predictions.
    task : {"auto", "class", "value"}, default "auto"
        Whether y holds classes or quantities. "auto" finds classes in text, in two distinct values, and in up to 30
        consecutive integers from 0 or 1 of which none is rare.

    Returns
    -------
    SweepResult
        The best setting, the score and network of every run, and a summary by setting.

    Raises
    ------
    InputError
        If an argument is invalid, or the store cannot be used.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> result = sweep(X, X[:, 0] * X[:, 1] > 0, {"hidden": [(), (8,)]}, seeds=2)
    >>> len(result.runs), result.summary["hidden"][0]
    (20, (8,))
    """
    if grid is None and cv is None and search == "auto":  # with no held-out rows, there is nothing to search by
        grid = {}
    subgrids = None if grid is None else parse_grid(grid)
    names_output = any("output" in subgrid for subgrid in subgrids or ())
    target = read_target(y, task, offset is not None, subgrids is not None, names_output)
    data = build_sweep_data(X, y, target, cv, groups, sample_weight, offset, normalize)
    options = SearchOptions(search, trial_count, timeout, search_seed, scoring, greater_is_better)
    return run_sweep(data, subgrids, seeds, options, ExecutionOptions(n_jobs, client, store, backend, progress))


def run_sweep(
    data: SweepData,
    subgrids: list[Subgrid] | None,
    seeds: int | Iterable[int],
    options: SearchOptions,
    execution: ExecutionOptions,
) -> SweepResult:
    """Validate a search of `subgrids`, or of the default space for None, and then run it on `data`."""
    seed_list, folds = expand_seeds(seeds), data.folds
    is_default_space = subgrids is None
    subgrids = subgrids or parse_grid(build_default_grid(folds[0].training_row_count, data.estimate_loss_scale()))
    space = SearchSpace(subgrids, data.target.output, data.target.loss)
    if options.search == "auto":
        is_sampled = space.distribution_keys or options.trial_count is not None
        options = options._replace(search="halving" if is_default_space else "random" if is_sampled else "grid")
    strategy, note = create_strategy(options, space, len(seed_list), len(folds), folds[0].test is not None)
    boundary_settings = space.list_boundary_settings()
    if is_default_space and (options.search, options.trial_count, options.scoring) == ("halving", None, "rms"):
        strategy = propose_with_fallback(strategy, space.list_settings()[0], len(data.target.y))
    _check_settings(data, boundary_settings, execution.backend)
    outputs = {setting.output for setting in boundary_settings}
    scorer = build_scorer(options.scoring, options.greater_is_better, data, outputs)
    loop = SearchLoop(data, seed_list, scorer, execution, options.timeout, [*data.notes, note] if note else data.notes)
    stored_sweep, trained_count = loop.run_strategy(strategy)
    # The result outlives the cluster, and may be pickled.
    retrainer = Retrainer(data, replace(execution, client=None, store=None))
    return SweepResult(stored_sweep.spec, stored_sweep.runs, trained_count, stored_sweep.scores, retrainer)


def _check_settings(data: SweepData, settings: list[Setting], backend: BackendName) -> None:
    """Raise `InputError` now for a value or a fold that would fail in a later batch."""
    for setting in {(setting.output, setting.loss, setting.patience is None): setting for setting in settings}.values():
        jobs = [Job(fold, data.get_target(setting.output), setting, 0) for fold in data.folds]
        workload = Workload(jobs, load_backend(backend))
        for job in jobs:
            workload.get_prepared_fold(job)
    widest_fold = max(data.folds, key=lambda fold: fold.X.shape[1])
    for setting in settings:
        y = data.get_target(setting.output).y
        setting.build_architecture(widest_fold.X.shape[1], y.shape[1] if y.ndim > 1 else 1)
