"""Explanations of a fitted model: permutation importance, partial dependence and learning curves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import Column
from xiphias.datasets.dataset import Dataset
from xiphias.datasets.encoding import CategoricalEncoder, TableEncoder
from xiphias.metrics import compute_rms, subsample_rows
from xiphias.model.candidates import CLEAR_RELATION_CANDIDATE, Candidate
from xiphias.model.ensemble import Ensemble, EnsembleSpec, remove_bin_weights
from xiphias.model.selection import FitResult
from xiphias.network import Network
from xiphias.studies.level_effects import list_years, restore_level_effects
from xiphias.studies.weights import diagnose_garson_support, garson, olden

_MAX_PERMUTED_ROWS_PER_FOLD = 4000
_SEED_COUNT, _LARGE_TABLE_SEED_COUNT, _LARGE_TABLE_ROW_COUNT = 5, 4, 20_000
_MAX_AVERAGED_ROW_COUNT = 1000
_MAX_BAND_ROW_COUNT = 200
_GRID_POINT_COUNT = 25
_RUG_TICK_COUNT = 100
_LEARNING_CURVE_ITERATIONS = (0, 1, 2, 3, 5, 8, 12, 20, 30, 50, 75, 100, 150)

type Curves = dict[str, pd.Series | pd.DataFrame]  # by input, indexed in the input's units


@dataclass(frozen=True, eq=False)
class Explanation:
    """How the model uses its inputs."""

    importance: pd.DataFrame  # by input, most important first: importance, spread, leads, olden, garson
    garson_note: str | None  # why the column garson is empty
    responses: Curves  # partial dependence
    response_margins: Curves  # half-widths of 95% bands around them
    response_rugs: dict[str, pd.Index]  # quantiles of each numeric input
    learning: pd.DataFrame  # by iteration: train_rms, held_out_rms
    network: Network  # one representative member
    network_inputs: tuple[str, ...]


def explain_model(dataset: Dataset, fit: FitResult) -> Explanation:
    """Compute the importances, partial dependence and learning curves."""
    encoder, networks = fit.ensemble.encoder, _find_representative_networks(dataset, fit)
    importance = _compute_importance(dataset, fit, networks)
    responses, margins = _compute_responses(dataset, fit, list(importance.index))
    return Explanation(
        importance=importance,
        garson_note=diagnose_garson_support(networks[0]),
        responses=responses,
        response_margins=margins,
        response_rugs=_compute_rugs(dataset),
        learning=_compute_learning_curves(dataset, fit),
        network=networks[0],
        network_inputs=tuple(encoder.feature_names[index] for index in encoder.unbinned_indices),
    )


def _select_representative_candidate(members: Sequence[Candidate], candidates: Sequence[Candidate]) -> Candidate:
    """Return the most frequent member with a hidden layer, else the most regularised unbinned candidate with one."""
    fallbacks = [candidate for candidate in candidates if candidate.hidden and not candidate.is_binned]
    return mode([member for member in members if member.hidden] or fallbacks[-1:] or members)


def _find_representative_networks(dataset: Dataset, fit: FitResult) -> list[Network]:
    """Return the members with the representative unbinned candidate, or train one if the ensemble has none.

    A binned network has too many inputs to draw, and two hidden layers, which Garson's measure does not allow.
    """
    ensemble = fit.ensemble
    members = [member for member in ensemble.rungs if not member.is_binned]
    if len(members) < len(ensemble.rungs) and not any(member.hidden for member in members):
        members = [CLEAR_RELATION_CANDIDATE]
    candidate = _select_representative_candidate(members, fit.candidates)
    networks = [
        remove_bin_weights(ensemble.encoder, network)
        for network, member in zip(ensemble.networks, ensemble.rungs, strict=True)
        if member == candidate
    ]
    spec = EnsembleSpec(np.arange(len(dataset)), [candidate])
    return networks or next(fit.trainer.train([spec], "training")).networks


def _compute_importance(dataset: Dataset, fit: FitResult, representative_networks: Sequence[Network]) -> pd.DataFrame:
    seed_count = _SEED_COUNT if len(dataset) <= _LARGE_TABLE_ROW_COUNT else _LARGE_TABLE_SEED_COUNT
    rms_increases = np.array(  # (seed_count, fold_count, input_count)
        [
            list(_compute_permutation_importance(dataset, ensembles, fit.trainer.seed + index))
            for index, ensembles in enumerate(_retrain_folds(fit, seed_count))
        ]
    )
    increase_by_seed = rms_increases.mean(axis=1)
    ranks_first = increase_by_seed == increase_by_seed.max(axis=1, keepdims=True)
    encoder = fit.ensemble.encoder
    garson_fractions = np.full(encoder.feature_count, np.nan)
    if not diagnose_garson_support(representative_networks[0]):
        garson_fractions[:] = 0.0
        garson_fractions[encoder.unbinned_indices] = np.mean(list(map(garson, representative_networks)), axis=0)
    olden_products = np.mean(list(map(olden, fit.ensemble.networks)), axis=0)
    rows = subsample_rows(np.arange(len(dataset)), _MAX_AVERAGED_ROW_COUNT, np.random.default_rng(fit.trainer.seed))
    X = encoder.transform(dataset.columns, rows)
    table = pd.DataFrame(
        {
            "importance": increase_by_seed.mean(axis=0),
            "spread": rms_increases.std(axis=(0, 1), ddof=1),
            "leads": (ranks_first / ranks_first.sum(axis=1, keepdims=True)).mean(axis=0),
            "olden": list(_reduce_olden_by_input(encoder, olden_products, X)),
            "garson": [garson_fractions[block].sum() for block in encoder.feature_slices.values()],
        },
        pd.Index(dataset.inputs, name="input"),
    )
    return table.sort_values("importance", ascending=False, kind="stable")


def _retrain_folds(fit: FitResult, seed_count: int) -> Iterator[Sequence[Ensemble]]:
    """Yield per seed each fold's ensemble: first those evaluated, then alternate halves from other initial weights."""
    yield fit.fold_ensembles
    half_count = len(fit.fold_ensembles[0].rungs) // 2
    specs = [
        EnsembleSpec(
            train, [member for index in range(1, seed_count) for member in ensemble.rungs[index % 2 :: 2][:half_count]]
        )
        for train, ensemble in zip(fit.fold_training_rows, fit.fold_ensembles, strict=True)
    ]
    retrained = list(replace(fit.trainer, seed=fit.trainer.seed + 1).train(specs, "importance"))
    for start in range(0, (seed_count - 1) * half_count, half_count):
        yield [ensemble.select_members(slice(start, start + half_count)) for ensemble in retrained]


def _compute_permutation_importance(
    dataset: Dataset, fold_ensembles: Sequence[Ensemble], seed: int
) -> Iterator[list[float]]:
    """Yield, per fold, the increase in held-out RMS when each input's encoded columns are permuted together."""
    rng = np.random.default_rng(seed)
    # Permutation creates impossible rows, such as sets on land. Clipping stops their predictions from dominating.
    bounds = dataset.observed.min(), dataset.observed.max()
    for (_, test), ensemble in zip(dataset.folds, fold_ensembles, strict=True):
        rows = subsample_rows(test, _MAX_PERMUTED_ROWS_PER_FOLD, rng)
        X, observed = ensemble.encoder.transform(dataset.columns, rows), dataset.observed[rows]
        weights = dataset.get_weights(rows)
        unpermuted_rms, increases = compute_rms(ensemble.predict(X).clip(*bounds), observed, weights), []
        for block in ensemble.encoder.feature_slices.values():
            original = X[:, block].copy()
            X[:, block] = rng.permutation(original)
            increases.append(compute_rms(ensemble.predict(X).clip(*bounds), observed, weights) - unpermuted_rms)
            X[:, block] = original
        yield increases


def _reduce_olden_by_input(encoder: TableEncoder, products: Floats, X: Floats) -> Iterator[float]:
    """Yield per input the product with the largest magnitude over its categories and the target's classes.

    A bin's product counts towards its input's, times the slope of the bin's column on the input's over the rows `X`.
    """
    for name, block in encoder.feature_slices.items():
        part = encoder.encoders[name]
        values = products[..., block if isinstance(part, CategoricalEncoder) else block.start]
        if not isinstance(part, CategoricalEncoder) and part.bins:
            bins, centered = (
                slice(block.stop - part.bin_count, block.stop),
                X[:, block.start] - X[:, block.start].mean(),
            )
            values = values + products[..., bins] @ (centered @ X[:, bins]) / (centered @ centered or 1.0)
        yield float(values.flat[np.abs(values).argmax()])


def _compute_responses(dataset: Dataset, fit: FitResult, names: Sequence[str]) -> tuple[Curves, Curves]:
    """Return the partial dependence on each input, and margins from the jackknife over the folds' ensembles.

    Folds are blocks of rows, so the margins allow for dependence within a block.
    """
    rng, fold_count = np.random.default_rng(fit.trainer.seed), len(fit.fold_ensembles)
    rows = subsample_rows(np.arange(len(dataset)), _MAX_AVERAGED_ROW_COUNT, rng)
    if dataset.weights is not None:  # systematic resampling, so that the plain mean over rows is the weighted one
        cumulative = dataset.weights.cumsum() / dataset.weights.sum()
        rows = np.searchsorted(cumulative, (np.arange(_MAX_AVERAGED_ROW_COUNT) + 0.5) / _MAX_AVERAGED_ROW_COUNT)
    grids = {name: _build_value_grid(dataset.columns[name]) for name in names}
    means = _compute_partial_dependence(dataset, fit.ensemble, grids, rows)
    correction_errors: dict[str, Floats] = {}
    columns = dataset.columns
    if discrete := [name for name in names if isinstance(columns[name], pd.Categorical) or list_years(columns[name])]:
        predicted = fit.ensemble.predict_columns(columns)
        for name in discrete:
            means[name], correction_errors[name] = restore_level_effects(
                dataset, name, grids[name], predicted, means[name]
            )
    responses = {name: _label_curve(dataset, name, grids[name], means[name]) for name in names}
    if fold_count < 3:
        return responses, {}
    rows = subsample_rows(rows, _MAX_BAND_ROW_COUNT, rng)
    fold_means = [_compute_partial_dependence(dataset, ensemble, grids, rows) for ensemble in fit.fold_ensembles]
    factor = stdtrit(fold_count - 1, 0.975) * np.sqrt(fold_count - 1)
    margins = {name: factor * np.std([curves[name] for curves in fold_means], axis=0) for name in names}
    for name, errors in correction_errors.items():  # a fold that lacks a year only extrapolates to it
        margins[name] = np.where(errors > 0, 1.96 * errors, margins[name])
    return responses, {name: _label_curve(dataset, name, grids[name], margins[name]) for name in names}


def _compute_partial_dependence(
    dataset: Dataset, ensemble: Ensemble, grids: Mapping[str, Sequence[Any]], rows: Indices
) -> dict[str, Floats]:
    """Return per input the mean prediction over `rows` as that input alone takes each value of its grid."""
    encoder = ensemble.encoder
    substitutions = ((encoder.feature_slices[name], encoder.encode(name, values)) for name, values in grids.items())
    curves = ensemble.predict_substitutions(encoder.transform(dataset.columns, rows), substitutions)
    return dict(zip(grids, curves, strict=True))


def _label_curve(dataset: Dataset, name: str, grid: Any, values: Floats) -> pd.Series | pd.DataFrame:
    index = _build_index(dataset, name, grid)
    if values.ndim == 1:
        return pd.Series(values, index, name=dataset.target.name)
    return pd.DataFrame(values, index, [str(label) for label in dataset.target.classes])


def _build_index(dataset: Dataset, name: str, values: Any) -> pd.Index:
    return pd.Index(pd.to_datetime(values, unit="D").round("s") if name in dataset.date_inputs else values, name=name)


def _compute_rugs(dataset: Dataset) -> dict[str, pd.Index]:
    levels = (np.arange(_RUG_TICK_COUNT) + 0.5) / _RUG_TICK_COUNT
    return {
        name: _build_index(dataset, name, np.nanquantile(column, levels, method="nearest"))
        for name, column in dataset.columns.items()
        if isinstance(column, np.ndarray)
    }


def _build_value_grid(column: Column) -> list[str] | list[float]:
    """Return the most frequent categories, the distinct values if few or years, or a grid from percentile 1 to 99."""
    if isinstance(column, pd.Categorical):
        counts = pd.Series(column).value_counts()
        return sorted(counts.index[counts > 0][:_GRID_POINT_COUNT])
    if years := list_years(column):
        return years
    present = column[~np.isnan(column)]
    if len(distinct := np.unique(present)) <= _GRID_POINT_COUNT:
        return distinct.tolist()
    low, high = np.percentile(present, [1, 99])
    if low == high:
        low, high = distinct[[0, -1]]
    return np.linspace(low, high, _GRID_POINT_COUNT).tolist()


def _compute_learning_curves(dataset: Dataset, fit: FitResult) -> pd.DataFrame:
    """Return the training and held-out RMS by iteration, pooled over one representative network per fold."""
    candidates = [_select_representative_candidate(ensemble.rungs, fit.candidates) for ensemble in fit.fold_ensembles]
    max_iterations = max(candidate.iterations for candidate in candidates)
    iterations = [*(count for count in _LEARNING_CURVE_ITERATIONS if count < max_iterations), max_iterations]
    squared_errors, total_weights = np.zeros((len(iterations), 2)), np.zeros(2)
    for train, (_, test), candidate in zip(fit.fold_training_rows, dataset.folds, candidates, strict=True):
        spec = EnsembleSpec(train, [candidate] * len(iterations), [0] * len(iterations), iterations)
        ensemble = next(fit.trainer.train([spec], "learning curves"))
        stages = [ensemble.select_members(slice(index, index + 1)) for index in range(len(iterations))]
        for column, rows in enumerate((train, test)):
            X, observed = ensemble.encoder.transform(dataset.columns, rows), dataset.observed[rows]
            weights = dataset.get_weights(rows)
            errors = [compute_rms(stage.predict(X), observed, weights) for stage in stages]
            fold_weight = len(rows) if weights is None else weights.sum()
            squared_errors[:, column] += fold_weight * np.square(errors)
            total_weights[column] += fold_weight
    index = pd.Index(iterations, name="iteration")
    return pd.DataFrame(np.sqrt(squared_errors / total_weights), index, ["train_rms", "held_out_rms"])
