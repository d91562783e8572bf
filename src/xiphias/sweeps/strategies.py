"""Search strategies. Each is a generator that yields a batch of settings, and is sent the cost of each setting.

Batches depend only on the arguments and the costs, so threads, Dask and a resume change no result.
"""

from collections.abc import Generator, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from math import ceil, inf
from typing import Any, Literal, NamedTuple

from xiphias.errors import InputError, check_choice, check_integer, check_nonnegative_float, import_extra
from xiphias.sweeps.jobs import MAX_RUNS, MAX_SEED, check_size_limits
from xiphias.sweeps.search_space import SearchSpace, build_setting
from xiphias.sweeps.setting import Setting

type SearchName = Literal["auto", "grid", "random", "halving"]
type Strategy = Generator[Batch, Sequence[Cost], Any]

DEFAULT_TRIAL_COUNT = 100
_MIN_SURVIVOR_COUNT = 3
# On noise, the best of the default settings seldom explains more of the held-out variance than this many rows hold.
_CHANCE_GAIN_ROWS = 8
_MAX_CHANCE_GAIN = 0.2  # as a fraction of the variance, for very few rows
_FIRST_BATCH_SIZE, _MAX_BATCH_SIZE = 64, 4096  # of a random search with a timeout
_OPTUNA_BATCH_SIZE = 8  # fixed, since a size that followed the thread count would change the trials


class Cost(NamedTuple):
    """The result of a setting so far. A better setting compares as less, in the order of the summary."""

    failed_count: float  # of runs without a score; infinite if one diverged
    score: float  # the mean, signed so that lower is better; infinite if there is none
    rms: float  # breaks ties, also where no setting has a score


class Batch(NamedTuple):
    """Settings that train together.

    Attributes
    ----------
    settings : list of Setting
        A setting that an earlier batch had keeps its runs.
    run_count : int
        Each setting is evaluated on this many of the first (seed, fold) pairs.
    work_fraction : float
        The batch's estimated part of the whole search, for the progress bar; 0 if unknown.
    round_index : int or None, default None
        The round of successive halving. The settings of a later round rank first.
    keeps_states : bool, default False
        Whether the next batch continues some of these trainings.
    note : str, default ""
        A sentence for the summary.
    """

    settings: list[Setting]
    run_count: int
    work_fraction: float
    round_index: int | None = None
    keeps_states: bool = False
    note: str = ""


class SearchOptions(NamedTuple):
    """The arguments `search`, `trial_count`, `timeout`, `search_seed`, `scoring` and `greater_is_better` of a sweep."""

    search: Any = "auto"
    trial_count: int | None = None
    timeout: float | None = None
    seed: int = 0
    scoring: Any = "rms"
    greater_is_better: bool | None = None


class _HalvingRound(NamedTuple):
    """The fractions of the epochs, folds and seeds that a round uses, and of its settings that it promotes."""

    epochs: float
    folds: float
    seeds: float
    survivors: float


# The first round discards only half, since a weakly penalised network that ends best often starts slowly.
_HALVING_ROUNDS = (
    _HalvingRound(1 / 16, 1 / 3, 0, 1 / 2),
    _HalvingRound(1 / 8, 2 / 3, 0, 1 / 3),
    _HalvingRound(1 / 4, 1, 1 / 3, 1 / 3),
    _HalvingRound(1, 1, 1, 1),
)


def create_strategy(
    options: SearchOptions, space: SearchSpace, seed_count: int, fold_count: int, held_out: bool
) -> tuple[Strategy, str]:
    """Validate `options`, whose `search` is not "auto". Return the strategy, and a sentence that describes it."""
    search, trial_count, timeout, seed = options[:4]
    if trial_count is not None:
        trial_count = check_integer("trial_count", trial_count, maximum=MAX_RUNS)
    if timeout is not None:
        check_nonnegative_float("timeout", timeout, positive=True)
    seed, run_count = check_integer("search_seed", seed, minimum=0, maximum=MAX_SEED), seed_count * fold_count
    if isinstance(search, str):
        check_choice("search", search, ("auto", "grid", "random", "halving"))
    elif isinstance(search, type) or not hasattr(search, "sample_independent"):
        raise InputError(
            "search must be 'grid', 'random', 'halving' or an Optuna sampler such as "
            f"optuna.samplers.TPESampler(seed=0), not {search!r:.60}."
        )
    if search == "grid":
        _check_grid_search(space, trial_count, run_count)
        return propose_grid(space.list_settings(), run_count), ""
    name = search if isinstance(search, str) else type(search).__name__
    if not held_out and search != "random":
        raise InputError(f"search={name!r} compares held-out scores, and cv=None holds out no rows. Pass cv=5.")
    if search == "halving":
        if trial_count is None and space.size < inf:
            check_size_limits(int(space.size) * ceil(fold_count * _HALVING_ROUNDS[0].folds))
            settings = space.list_settings()
        else:
            settings = list(islice(space.sample_settings(seed), trial_count or DEFAULT_TRIAL_COUNT))
        note = f"Successive halving of {len(settings):,} candidates, whose survivors gain epochs, folds and seeds."
        return propose_halving(settings, seed_count, fold_count), note
    is_unlimited = timeout is not None and trial_count is None
    trial_limit = MAX_RUNS // run_count if is_unlimited else trial_count or DEFAULT_TRIAL_COUNT
    check_size_limits(int(min(trial_limit, space.size)) * run_count)
    budget = "" if is_unlimited else f" of up to {trial_limit:,} trials"
    if search != "random":
        return propose_with_optuna(search, space, trial_limit, run_count), f"Search{budget} with Optuna's {name}."
    samples, note = islice(space.sample_settings(seed), trial_limit), f"Random search{budget}."
    if timeout is None:
        return propose_grid(list(samples), run_count), note
    return propose_in_batches(samples, min(trial_limit, space.size), run_count), note


def propose_grid(settings: list[Setting], run_count: int) -> Strategy:
    """Evaluate every setting in full, in one batch."""
    yield Batch(settings, run_count, 1.0)


def propose_in_batches(settings: Iterator[Setting], setting_count: float, run_count: int) -> Strategy:
    """Evaluate settings in full, in growing batches, so that few are drawn in vain before a timeout."""
    batch_size = _FIRST_BATCH_SIZE
    while batch := list(islice(settings, batch_size)):
        yield Batch(batch, run_count, len(batch) / setting_count)
        batch_size = min(2 * batch_size, _MAX_BATCH_SIZE)


def propose_halving(candidates: list[Setting], seed_count: int, fold_count: int) -> Strategy:
    """Evaluate the candidates on a small budget, and continue only the best with more epochs, folds and seeds.

    Return the last batch and its lowest cost.
    """
    round_index = 0
    for resources in _HALVING_ROUNDS:
        survivor_count = max(ceil(resources.survivors * len(candidates)), _MIN_SURVIVOR_COUNT)
        is_last = resources is _HALVING_ROUNDS[-1]
        if survivor_count >= len(candidates) and not is_last:
            continue
        settings = [replace(setting, epochs=ceil(resources.epochs * setting.epochs)) for setting in candidates]
        run_count = ceil(resources.folds * fold_count) * max(ceil(resources.seeds * seed_count), 1)
        costs = yield (batch := Batch(settings, run_count, 1 / len(_HALVING_ROUNDS), round_index, not is_last))
        ranking = sorted(range(len(candidates)), key=costs.__getitem__)
        # The best train first, so that a timeout within the next round drops the worst.
        candidates, round_index = [candidates[index] for index in ranking[:survivor_count]], round_index + 1
    return batch, min(costs)


def propose_with_fallback(halving: Strategy, fallback: Setting, row_count: int) -> Strategy:
    """Run `halving` by RMS error, and promote `fallback` past its winner unless that is better by more than chance."""
    last_batch, best_cost = yield from halving
    batch = last_batch._replace(settings=[fallback], work_fraction=0.0)
    [fallback_cost] = yield batch
    if best_cost.rms**2 > (1 - min(_CHANCE_GAIN_ROWS / row_count, _MAX_CHANCE_GAIN)) * fallback_cost.rms**2:
        note = "No setting beat the most regularised one by more than chance, so that one ranks first."
        yield batch._replace(round_index=batch.round_index + 1, note=note)


def propose_with_optuna(sampler: Any, space: SearchSpace, trial_count: int, run_count: int) -> Strategy:
    """Ask a copy of `sampler` for batches of trials. It sees an index into each list, and a quantile otherwise."""
    optuna = import_extra("optuna", "optuna")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        study = optuna.create_study(sampler=deepcopy(sampler), direction="minimize")
    finally:
        optuna.logging.set_verbosity(verbosity)

    def suggest_index(trial: Any, name: str, count: int) -> int:
        return trial.suggest_categorical(name, range(count)) if count > 1 else 0

    def suggest_setting(trial: Any) -> Setting:
        subgrid_index = suggest_index(trial, "subgrid", len(space.subgrids))
        return build_setting(
            {
                key: values[suggest_index(trial, f"{subgrid_index}.{key}", len(values))]
                if isinstance(values, list)
                else values.compute_value(trial.suggest_float(f"{subgrid_index}.{key}", 0.0, 1.0))
                for key, values in space.subgrids[subgrid_index].items()
            }
        )

    seen: set[Setting] = set()
    for start in range(0, trial_count, _OPTUNA_BATCH_SIZE):
        trials = [study.ask() for _ in range(min(_OPTUNA_BATCH_SIZE, trial_count - start))]
        try:
            settings = [suggest_setting(trial) for trial in trials]
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"search={type(sampler).__name__} cannot sample grid ({error}). Pass a sampler that has no search "
                "space of its own, such as optuna.samplers.TPESampler(seed=0), or search='grid'."
            ) from error
        costs = yield Batch(settings, run_count, len(trials) / trial_count)
        for trial, cost in zip(trials, costs, strict=True):
            study.tell(trial, cost.score)
        seen.update(settings)
        if len(seen) >= space.size:
            return


def _check_grid_search(space: SearchSpace, trial_count: int | None, run_count: int) -> None:
    if space.distribution_keys:
        raise InputError(
            f"grid[{space.distribution_keys[0]!r}] is a distribution, which search='grid' cannot enumerate. "
            "List its values, or pass search='random' or 'halving'."
        )
    if trial_count is not None and trial_count < space.size:
        raise InputError(
            f"trial_count={trial_count} is less than the {space.size:,} settings that search='grid' trains. "
            "Omit it, or pass search='random' or 'halving'."
        )
    check_size_limits(int(space.size) * run_count)
