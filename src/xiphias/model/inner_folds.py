"""Selection of ensemble members on inner folds, in two rounds. The second trains only the competitive candidates."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.datasets.weights import count_effective_rows
from xiphias.metrics import subsample_rows
from xiphias.model.candidates import Candidate
from xiphias.model.ensemble import EnsembleSpec, EnsembleTrainer, TrainingData

MAX_SELECTION_ROW_COUNT = 20_000

_MIN_GAIN_STANDARD_ERRORS = 1.5
_DECISIVE_GAIN_STANDARD_ERRORS, _MIN_DECISIVE_ROW_COUNT = 16.0, 300  # the first round then suffices
_ELIMINATION_STANDARD_ERRORS = 2.0
_MIN_CANDIDATE_NOISE = 0.01  # the fraction of residual variance that the least regularised candidate suits

type _ExcludedFolds = frozenset[int]  # identifies a training


class SelectionPlan(NamedTuple):
    """The trainings that each round of one selection scores, on the folds that they exclude."""

    first_round: Sequence[_ExcludedFolds]
    second_round: Sequence[_ExcludedFolds]
    member_count: int
    outer_fold: int | None = None  # excluded from all those trainings, and never scored


def plan_unnested_selection(fold_count: int, member_count: int) -> SelectionPlan:
    """Score the last fold, then all."""
    trainings = [frozenset({fold}) for fold in range(fold_count)]
    return SelectionPlan(trainings[-1:], trainings, member_count)


def plan_nested_selections(fold_count: int, fold_member_count: int, member_count: int) -> list[SelectionPlan]:
    """Return one plan per outer fold, then the plan for all rows.

    A training that excludes folds j and k is scored on j to select for outer fold k, and on k to select for outer
    fold j. The first round of five folds therefore takes 5 trainings per candidate, and the second 10 more.
    """
    folds = range(fold_count)
    adjacent_pairs = [frozenset({fold, (fold + 1) % fold_count}) for fold in folds]
    all_pairs = [frozenset(pair) for pair in combinations(folds, 2)]
    plans = [
        SelectionPlan(
            [pair for pair in adjacent_pairs if fold in pair],
            [pair for pair in all_pairs if fold in pair],
            fold_member_count,
            fold,
        )
        for fold in folds
    ]
    return [*plans, SelectionPlan(adjacent_pairs, [frozenset({fold}) for fold in folds], member_count)]


class MemberSelector:
    """Trains candidates without some of `fold_rows`, and selects members by their predictions for those folds."""

    def __init__(self, trainer: EnsembleTrainer, candidates: Sequence[Candidate], fold_rows: Sequence[Indices]) -> None:
        rng = np.random.default_rng(trainer.seed)
        self._trainer, self._candidates = trainer, candidates
        self._design_factor = _compute_design_factor(trainer.data)
        self._fold_rows = [subsample_rows(rows, MAX_SELECTION_ROW_COUNT // len(fold_rows), rng) for rows in fold_rows]
        self._predictions: dict[tuple[_ExcludedFolds, int], dict[int, Floats]] = {}  # by candidate index, then fold

    def select_members(self, plans: Sequence[SelectionPlan]) -> list[list[Candidate]]:
        """Return the members for each plan. No plan's result depends on what another plan had trained."""
        all_indices = list(range(len(self._candidates)))
        self._train_candidates((plan.first_round, all_indices) for plan in plans)
        survivors = [self._find_survivors(plan, all_indices) for plan in plans]
        self._train_candidates((plan.second_round, indices) for plan, indices in zip(plans, survivors, strict=True))
        return [
            self._select(plan, plan.second_round if indices else plan.first_round, indices or all_indices)
            for plan, indices in zip(plans, survivors, strict=True)
        ]

    def _train_candidates(self, requests: Iterable[tuple[Sequence[_ExcludedFolds], Sequence[int]]]) -> None:
        """Predict the excluded folds of each requested training and candidate index, unless that is done."""
        pending: dict[_ExcludedFolds, list[int]] = {}
        for trainings, indices in requests:
            for excluded in trainings:
                if missing := {index for index in indices if (excluded, index) not in self._predictions}:
                    pending[excluded] = sorted(missing.union(pending.get(excluded, ())))
        specs = (self._build_spec(excluded, indices) for excluded, indices in pending.items())
        ensembles = self._trainer.train(specs, "selecting penalties")
        for (excluded, indices), ensemble in zip(pending.items(), ensembles, strict=True):
            for fold in excluded:
                X = ensemble.encoder.transform(self._trainer.data.columns, self._fold_rows[fold])
                for index, network in zip(indices, ensemble.networks, strict=True):
                    self._predictions.setdefault((excluded, index), {})[fold] = network.predict(X).reshape(len(X), -1)

    def _build_spec(self, excluded: _ExcludedFolds, indices: Sequence[int]) -> EnsembleSpec:
        included = [rows for fold, rows in enumerate(self._fold_rows) if fold not in excluded]
        # This training represents one with a further fold, so it gets the same penalty per row as that one.
        factor = len(included) / (len(included) + 1)
        candidates = [self._candidates[index].scale_penalties(factor) for index in indices]
        return EnsembleSpec(np.concatenate(included), candidates, seed_indices=indices)

    def _compute_residuals(
        self, trainings: Sequence[_ExcludedFolds], outer_fold: int | None, indices: Sequence[int]
    ) -> Floats:
        """Return shape (len(indices), row_count, output_count). A fold scored twice gets the mean prediction."""
        folds = sorted({fold for excluded in trainings for fold in excluded if fold != outer_fold})

        def predict_fold(index: int, fold: int) -> Floats:
            return np.mean(
                [self._predictions[excluded, index][fold] for excluded in trainings if fold in excluded], axis=0
            )

        data, rows = self._trainer.data, np.concatenate([self._fold_rows[fold] for fold in folds])
        residuals = np.stack([np.concatenate([predict_fold(index, fold) for fold in folds]) for index in indices])
        # The variance of a catch grows with its mean, so unscaled residuals would select for the best grounds alone.
        scale = np.sqrt(residuals.mean(axis=0)) if data.output == "exp" else 1.0
        residuals -= data.observed[rows]
        residuals /= scale
        if data.output == "linear":  # several targets get equal weight, whatever their units
            deviation = data.observed[rows].std(axis=0)
            residuals /= np.where(deviation > 0, deviation, 1.0)
        if data.weight is not None:
            residuals *= np.sqrt(data.weight[rows, None] / data.weight[rows].mean())
        return residuals

    def _find_survivors(self, plan: SelectionPlan, indices: Sequence[int]) -> list[int]:
        """Return the candidate indices for the second round, or none if the first is decisive."""
        residuals = self._compute_residuals(plan.first_round, plan.outer_fold, indices)
        row_count, residuals = residuals.shape[1], residuals.reshape(len(indices), -1)
        selected = select_ensemble_members(residuals, plan.member_count, self._design_factor)
        has_gain = partial(_has_gain, design_factor=self._design_factor)
        is_decisive = has_gain(residuals[selected].mean(axis=0), residuals[-1], _DECISIVE_GAIN_STANDARD_ERRORS)
        if is_decisive and row_count >= _MIN_DECISIVE_ROW_COUNT:
            return []
        best = residuals[np.square(residuals).sum(axis=1).argmin()]
        return [
            index
            for index in indices
            if index in (*selected, indices[-1]) or not has_gain(best, residuals[index], _ELIMINATION_STANDARD_ERRORS)
        ]

    def _select(
        self, plan: SelectionPlan, trainings: Sequence[_ExcludedFolds], indices: Sequence[int]
    ) -> list[Candidate]:
        residuals = self._compute_residuals(trainings, plan.outer_fold, indices).reshape(len(indices), -1)
        selected = select_ensemble_members(residuals, plan.member_count, self._design_factor)
        # The optimal penalty of a squared loss falls with the noise, which may be below the candidates' range.
        noise = np.square(residuals[selected].mean(axis=0)).mean() if self._trainer.data.output == "linear" else 1.0
        factor = float(np.clip((noise / _MIN_CANDIDATE_NOISE) ** 2, 1e-3, 1.0))
        return [self._candidates[indices[position]].scale_penalties(factor) for position in selected]


def _compute_design_factor(data: TrainingData) -> float:
    """Return the factor by which unequal sample weights inflate a standard error. Unequal exposures do not."""
    if data.weight is None:
        return 1.0
    weights = data.weight if data.exposure is None else data.weight / data.exposure
    return float(np.sqrt(len(weights) / count_effective_rows(weights)))


def select_ensemble_members(residuals: Floats, member_count: int, design_factor: float = 1.0) -> list[int]:
    """Select candidates greedily, with replacement, to minimise the squared error of their mean.

    `residuals` holds each candidate's out-of-fold residuals in one row; the last row is the baseline candidate's.
    """
    gram = np.einsum("ai,bi->ab", residuals, residuals)
    selected: list[int] = []
    for _ in range(member_count):
        selected.append(int(np.argmin(2 * gram[selected].sum(axis=0) + gram.diagonal())))
    # Among so many ensembles, one beats the baseline by sampling variation alone, so the gain must be significant.
    if _has_gain(residuals[selected].mean(axis=0), residuals[-1], _MIN_GAIN_STANDARD_ERRORS, design_factor):
        return sorted(selected)
    return [len(residuals) - 1] * member_count


def _has_gain(residuals: Floats, reference: Floats, standard_error_count: float, design_factor: float) -> bool:
    """Return whether the squared error of `residuals` is under that of `reference` by so many standard errors."""
    gain = np.square(reference).sum() - np.square(residuals).sum()
    standard_error = 2 * np.sqrt(np.square(residuals - reference).sum() * np.square(residuals).mean())
    if design_factor > 1 + 1e-9:  # a few heavy rows may supply the whole gain, which the row-wise estimate detects
        row_wise_error = np.linalg.norm(np.square(reference) - np.square(residuals))
        standard_error = max(design_factor * standard_error, row_wise_error)
    return bool(gain > standard_error_count * standard_error)
