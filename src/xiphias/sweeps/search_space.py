"""The settings that a sweep may try: the user's grid of values and distributions, or the default space."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from itertools import product
from math import prod
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np

from xiphias.architecture import parse_hidden_sizes
from xiphias.errors import InputError, check_integer, suggest_closest_match
from xiphias.optimizers import LBFGS, OPTIMIZERS, SCG, check_optimizer
from xiphias.sweeps.jobs import MAX_RUNS, check_size_limits, validate_seed
from xiphias.sweeps.setting import SETTING_NAMES, Setting

type Grid = Mapping[str, Any] | Iterable[Mapping[str, Any]] | None

OPTIMIZER_KEYS = ("rate", "momentum", "batch_size", "shuffle")
_INTEGER_KEYS = ("hidden", "epochs", "patience", "batch_size")
_REAL_KEYS = ("decay", "sparsity", "init_scale", "validation", "loss_parameter", "rate", "momentum")
_INTERACTING_KEYS = (
    ("output", "loss"),
    ("loss", "loss_parameter"),
    ("hidden", "decay"),
    *(("optimizer", key) for key in OPTIMIZER_KEYS),
)
_MIN_QUANTILE = 1e-6  # samples are drawn between this quantile and its complement, which are validated
_MAX_CONSECUTIVE_DUPLICATES = 1000  # after which a space of discrete distributions counts as exhausted
# Hidden layers, activations, and (decay, sparsity) of the summed loss. The first setting is the most regularised: it
# predicts almost a constant, which is best for noise.
_DEFAULT_SPACE: tuple[tuple[list[tuple[int, ...]], list[str], list[tuple[float, float]]], ...] = (
    ([()], ["tanh"], [(3000, 3), (30, 0), (3, 3), (3, 0), (0.1, 0)]),
    (
        [(8,), (32,), (24, 12)],
        ["tanh", "relu"],
        [(10, 1), (3, 4), (3, 1), (1, 4), (1, 0), (0.3, 1), (0.3, 0), (0.03, 4)],
    ),
)
_UNKNOWN_KEY_HINTS = {
    **dict.fromkeys(("lr", "learning_rate", "learning_rate_init"), "Did you mean 'rate'?"),
    **dict.fromkeys(("seed", "seeds", "random_state"), "Pass seeds= to sweep."),
    **dict.fromkeys(("sizes", "layers", "hidden_layer_sizes"), "Did you mean 'hidden'?"),
    **{key: f"Pass {key}= to sweep." for key in ("normalize", "backend", "sample_weight", "offset", "cv", "groups")},
    **dict.fromkeys(("early_stopping", "n_iter_no_change"), "Did you mean 'patience'?"),
    "solver": "Did you mean 'optimizer'?",
    "alpha": "Did you mean 'decay'?",
    "max_iter": "Did you mean 'epochs'?",
}


class Distribution(NamedTuple):
    """A dimension of a search space that is sampled through its inverse cumulative distribution function."""

    inverse_cdf: Callable[[float], Any]
    is_integer: bool

    def compute_value(self, quantile: float) -> float:
        """Return the value at `quantile`, from 0 to 1; rounded if the dimension is an integer."""
        value = float(self.inverse_cdf(min(max(quantile, _MIN_QUANTILE), 1 - _MIN_QUANTILE)))
        return round(value) if self.is_integer and np.isfinite(value) else value


type Subgrid = dict[str, list[Any] | Distribution]


class SearchSpace:
    """The union of one or more Cartesian products of values and distributions.

    Parameters
    ----------
    subgrids : list of dict
        The result of `parse_grid`.
    output, loss : str
        The defaults of a subgrid that has no "output".
    """

    def __init__(self, subgrids: list[Subgrid], output: str, loss: str) -> None:
        defaults: Subgrid = {"output": [output], "loss": [loss]}
        self.subgrids = [subgrid if "output" in subgrid else defaults | subgrid for subgrid in subgrids]
        self.distribution_keys = [
            key for subgrid in subgrids for key, values in subgrid.items() if isinstance(values, Distribution)
        ]
        self._sizes = [] if self.distribution_keys else [prod(map(len, subgrid.values())) for subgrid in subgrids]

    @property
    def size(self) -> float:
        """The number of combinations, duplicates included; infinite if the space has a distribution."""
        return np.inf if self.distribution_keys else sum(self._sizes)

    def list_settings(self) -> list[Setting]:
        """List the distinct settings of a finite space, with the last key of each subgrid varying fastest."""
        combinations = (
            dict(zip(subgrid, values, strict=True))
            for subgrid in self.subgrids
            for values in product(*subgrid.values())
        )
        return list(dict.fromkeys(map(build_setting, combinations)))

    def sample_settings(self, seed: int) -> Iterator[Setting]:
        """Yield distinct settings in a random order that depends only on `seed`, until the space is exhausted."""
        rng, seen, duplicate_count = np.random.default_rng(seed), set(), 0
        is_small = self.size <= MAX_RUNS
        for values in self._permute_combinations(rng) if is_small else self._sample_combinations(rng):
            if (setting := build_setting(values)) not in seen:
                seen.add(setting)
                duplicate_count = 0
                yield setting
            elif (duplicate_count := duplicate_count + 1) > _MAX_CONSECUTIVE_DUPLICATES and not is_small:
                return

    def list_boundary_settings(self) -> list[Setting]:
        """Build settings that cover every value, and both ends of every distribution, to validate the whole space."""
        settings = []
        for subgrid in self.subgrids:
            choices = {key: _list_boundary_values(values) for key, values in subgrid.items()}
            first_values = {key: values[0] for key, values in choices.items()}
            for keys in (*((key,) for key in choices), *_INTERACTING_KEYS):
                if choices.keys() >= set(keys):
                    settings += [
                        build_setting(first_values | dict(zip(keys, values, strict=True)))
                        for values in product(*(choices[key] for key in keys))
                    ]
        return list(dict.fromkeys(settings))

    def _permute_combinations(self, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        starts = np.cumsum([0, *self._sizes])
        for index in rng.permutation(starts[-1]):
            subgrid = self.subgrids[subgrid_index := np.searchsorted(starts, index, "right") - 1]
            indices = np.unravel_index(index - starts[subgrid_index], [len(values) for values in subgrid.values()])
            yield {key: values[index] for (key, values), index in zip(subgrid.items(), indices, strict=True)}

    def _sample_combinations(self, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        while True:
            subgrid = self.subgrids[rng.integers(len(self.subgrids))]
            yield {
                key: values[rng.integers(len(values))]
                if isinstance(values, list)
                else values.compute_value(rng.random())
                for key, values in subgrid.items()
            }


def build_setting(values: Mapping[str, Any]) -> Setting:
    """Build a setting from one value per grid key. An optimiser argument applies only if the optimiser has it."""
    arguments = {key: value for key, value in values.items() if key not in OPTIMIZER_KEYS}
    if "hidden" in arguments:
        arguments["hidden"] = parse_hidden_sizes(arguments["hidden"])
    if len(arguments) < len(values):
        optimizer = arguments["optimizer"]
        accepted = {key: values[key] for key in OPTIMIZER_KEYS if key in values and hasattr(optimizer, key)}
        arguments["optimizer"] = replace(optimizer, **accepted)
    return Setting(**arguments)


def parse_grid(grid: Grid) -> list[Subgrid]:
    """Validate the keys of a dict of values and distributions, or of each in a list of such dicts."""
    subgrids: Any = [grid] if isinstance(grid, Mapping) else grid
    subgrids = list(subgrids) if isinstance(subgrids, Iterable) else []
    if not subgrids or not all(isinstance(subgrid, Mapping) for subgrid in subgrids):
        raise InputError(f"grid must be a dict such as {{'hidden': [(), (8,)]}}, or a list of them, not {grid!r:.60}.")
    parsed = [{key: _parse_grid_values(key, values) for key, values in subgrid.items()} for subgrid in subgrids]
    for subgrid in parsed:
        _check_dependent_keys(subgrid)
    return parsed


def build_default_grid(row_count: int, loss_scale: float) -> list[dict[str, Any]]:
    """Return the grid of a sweep that is given none.

    Penalties are divided by `row_count`, the training rows of a fold, so that they weaken as rows are added. They are
    multiplied by `loss_scale`, the magnitude of the loss relative to that of a standardised target.
    """
    unit = loss_scale / row_count
    return [
        {"optimizer": LBFGS(), "epochs": 400, "hidden": hidden, "activation": activations}
        | {"decay": float(f"{unit * decay:.2g}"), "sparsity": float(f"{unit * sparsity:.2g}")}
        for hidden, activations, penalties in _DEFAULT_SPACE
        for decay, sparsity in penalties
    ]


def expand_seeds(seeds: int | Iterable[int]) -> list[int]:
    """List the seeds of a sweep.

    Parameters
    ----------
    seeds : int or iterable of int
        A count, which stands for `range(seeds)`, or distinct non-negative seeds.

    Returns
    -------
    list of int
    """
    if isinstance(seeds, Integral) or not isinstance(seeds, Iterable):
        return list(range(check_integer("seeds", seeds, maximum=MAX_RUNS)))
    if isinstance(seeds, range):  # len() overflows for a very long range
        check_size_limits(-((seeds.start - seeds.stop) // seeds.step))
    elif isinstance(seeds, np.ndarray):
        check_size_limits(len(seeds))
    seed_list = [validate_seed(seed) for seed in seeds]
    if not seed_list or len(set(seed_list)) < len(seed_list):
        raise InputError(
            f"seeds must be a count or a non-empty list without duplicates, not {seed_list!r:.60}. List each seed once."
        )
    return seed_list


def _list_boundary_values(values: list[Any] | Distribution) -> list[Any]:
    return values if isinstance(values, list) else [values.compute_value(0.0), values.compute_value(1.0)]


def _check_dependent_keys(subgrid: Subgrid) -> None:
    """Reject a key that no setting of the subgrid would use."""
    optimizers = [check_optimizer(optimizer) for optimizer in subgrid.get("optimizer", [SCG()])]
    for key in OPTIMIZER_KEYS:
        if key in subgrid and not any(hasattr(optimizer, key) for optimizer in optimizers):
            names = [f"xi.{name}()" for name, optimizer_class in OPTIMIZERS.items() if hasattr(optimizer_class, key)]
            raise InputError(
                f"grid[{key!r}] belongs to the optimiser, and {optimizers[0]!r} has no such argument. "
                f"Add 'optimizer': [{', '.join(names)}]."
            )
    if "validation" in subgrid and subgrid.get("patience", [None]) == [None]:
        raise InputError("grid['validation'] applies only to early stopping. Add 'patience': [10], or remove it.")


def _parse_grid_values(key: str, values: Any) -> list[Any] | Distribution:
    """Validate one entry of a grid, and return its distribution or its values as a list. A scalar is a list of one."""
    if key not in (valid_keys := (*SETTING_NAMES, *OPTIMIZER_KEYS)):
        hint = _UNKNOWN_KEY_HINTS.get(key) or suggest_closest_match(key, valid_keys).strip()
        raise InputError(
            f"grid has the unknown key {key!r}. {hint}{hint and ' '}The valid keys are {', '.join(valid_keys)}."
        )
    if inverse_cdf := getattr(values, "ppf", None) or getattr(values, "icdf", None):
        return _parse_distribution(key, inverse_cdf)
    if key in ("hidden", "decay") and isinstance(values, tuple) and all(isinstance(item, Number) for item in values):
        if len(values) > 1:
            raise InputError(
                f"grid[{key!r}]={values} is ambiguous: it could be one value per layer, or alternatives to compare. "
                f"Write [{values}] for the first, or {list(values)} for the second."
            )
        values = [values] if key == "hidden" else values
    if isinstance(values, Set):  # its order may differ between processes, and with it the settings that are drawn
        values = sorted(values, key=repr)
    value_list = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not value_list:
        raise InputError(f"grid[{key!r}] is empty, but must have at least one value. Add one, or remove the key.")
    if any(hasattr(value, "ppf") or hasattr(value, "icdf") for value in value_list):
        raise InputError(f"grid[{key!r}] has a distribution inside a list. Pass the distribution alone, without [].")
    return [parse_hidden_sizes(value) for value in value_list] if key == "hidden" else value_list


def _parse_distribution(key: str, inverse_cdf: Callable[[float], Any]) -> Distribution:
    if key not in (*_INTEGER_KEYS, *_REAL_KEYS):
        raise InputError(f"grid[{key!r}] is a distribution, but {key} is not a number. Pass a list of values.")
    distribution = Distribution(inverse_cdf, key in _INTEGER_KEYS)
    try:
        low, high = _list_boundary_values(distribution)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"grid[{key!r}] cannot be sampled ({error}). Pass a distribution of one number with its parameters, "
            "such as scipy.stats.loguniform(1e-6, 1e-1)."
        ) from error
    if not 0 <= low <= high < np.inf:
        raise InputError(
            f"grid[{key!r}] is a distribution from {low:g} to {high:g}, but {key} must be finite and not negative. "
            "Pass one such as scipy.stats.loguniform(1e-6, 1e-1)."
        )
    return distribution
