"""Model selection: ensemble members are chosen by cross-validation, nested when an error is to be reported."""

from typing import NamedTuple

import numpy as np

from xiphias._typing import Indices
from xiphias.cross_validation import split_contiguous_blocks
from xiphias.datasets.dataset import Dataset
from xiphias.datasets.folds import Folds
from xiphias.losses import LOSSES
from xiphias.metrics import subsample_rows
from xiphias.model.candidates import LINEAR_CANDIDATE, Candidate, adapt_candidates
from xiphias.model.ensemble import Ensemble, EnsembleSpec, EnsembleTrainer, TrainingData
from xiphias.model.inner_folds import MemberSelector, plan_nested_selections, plan_unnested_selection
from xiphias.sweeps import ExecutionOptions

MEMBER_COUNT = 8
FOLD_MEMBER_COUNT = 4
MAX_FOLD_TRAINING_ROW_COUNT = 100_000  # the final model trains on all rows

_MAX_MEMBER_ROW_COUNT = 1_000_000  # members times rows
_MAX_SHARED_FOLD_COUNT = 10  # the trainings grow with its square
_UNNESTED_FOLD_COUNT = 3
_UNNESTED_MEMBER_COUNT = 4


class FitResult(NamedTuple):
    """The ensemble of all rows, and for each fold the ensembles that never saw its test rows."""

    ensemble: Ensemble
    fold_ensembles: list[Ensemble]
    fold_linear_ensembles: list[Ensemble]  # one network each, with no hidden layer
    fold_training_rows: list[Indices]
    spatial_ensembles: list[Ensemble] | None  # one per spatial fold
    candidates: list[Candidate]
    trainer: EnsembleTrainer


def fit_nested_cv(dataset: Dataset, candidates: list[Candidate], seed: int, execution: ExecutionOptions) -> FitResult:
    """Select and train an ensemble on all rows, and again on the training rows of each fold and spatial fold."""
    observed, target = dataset.observed.reshape(len(dataset), -1), dataset.target
    exposure = None if dataset.offset is None else np.exp(dataset.offset)
    data = TrainingData(
        dataset.columns, observed, dataset.training_weights, target.output, target.loss, exposure, dataset.cyclic
    )
    trainer = EnsembleTrainer(data, seed, execution)
    all_rows, member_count = np.arange(len(dataset)), _count_members(len(dataset))
    fold_member_count = min(member_count, FOLD_MEMBER_COUNT)
    if _can_share_inner_folds(dataset):
        selector = _create_selector(trainer, candidates, [test for _, test in dataset.folds])
        plans = plan_nested_selections(len(dataset.folds), fold_member_count, member_count)
        *fold_members, final_members = selector.select_members(plans)
    else:
        fold_members = [
            _select_on_rows(dataset, train, candidates, trainer, fold_member_count) for train, _ in dataset.folds
        ]
        final_members = _select_on_rows(dataset, all_rows, candidates, trainer, member_count)
    training_rows = _limit_training_rows(dataset.folds, seed)
    specs = [
        EnsembleSpec(rows, [*members, LINEAR_CANDIDATE])
        for rows, members in zip(training_rows, fold_members, strict=True)
    ]
    *outer, final = trainer.train([*specs, EnsembleSpec(all_rows, final_members)], "training")
    selected, linear = (
        [ensemble.select_members(members) for ensemble in outer] for members in (slice(-1), slice(-1, None))
    )
    spatial = _fit_spatial_folds(dataset, candidates, trainer, fold_member_count)
    return FitResult(final, selected, linear, training_rows, spatial, candidates, trainer)


def _can_share_inner_folds(dataset: Dataset) -> bool:
    """Return whether a few folds partition the rows, so that each serves as an inner fold of the others."""
    test_counts = np.bincount(np.concatenate([test for _, test in dataset.folds]), minlength=len(dataset))
    are_complements = all(len(train) + len(test) == len(dataset) for train, test in dataset.folds)
    return 3 <= len(dataset.folds) <= _MAX_SHARED_FOLD_COUNT and are_complements and bool((test_counts == 1).all())


def _limit_training_rows(folds: Folds, seed: int) -> list[Indices]:
    rng = np.random.default_rng(seed)
    return [subsample_rows(train, MAX_FOLD_TRAINING_ROW_COUNT, rng) for train, _ in folds]


def _select_on_rows(
    dataset: Dataset, rows: Indices, candidates: list[Candidate], trainer: EnsembleTrainer, member_count: int
) -> list[Candidate]:
    """Select members by contiguous inner folds of `rows`."""
    groups = None if dataset.groups is None or np.ptp(dataset.groups[rows]) == 0 else dataset.groups[rows]
    fold_rows = [rows[test] for _, test in split_contiguous_blocks(len(rows), groups, _UNNESTED_FOLD_COUNT)]
    plan = plan_unnested_selection(len(fold_rows), member_count)
    return _create_selector(trainer, candidates, fold_rows).select_members([plan])[0]


def _fit_spatial_folds(
    dataset: Dataset, candidates: list[Candidate], trainer: EnsembleTrainer, member_count: int
) -> list[Ensemble] | None:
    """Selection uses contiguous folds, as for the final model. Spatial ones would score a more cautious model."""
    if dataset.spatial_folds is None:
        return None
    specs = [
        EnsembleSpec(rows, _select_on_rows(dataset, rows, candidates, trainer, member_count))
        for rows in _limit_training_rows(dataset.spatial_folds, trainer.seed)
    ]
    return list(trainer.train(specs, "spatial folds"))


def fit_independent_rows(trainer: EnsembleTrainer, candidates: list[Candidate]) -> Ensemble:
    """Select and train an ensemble on exchangeable rows, with no outer folds and as few inner folds as suffice."""
    observed = trainer.data.observed
    rows = np.random.default_rng(trainer.seed).permutation(len(observed))
    if LOSSES[trainer.data.loss].is_classification:  # stratify the folds by class
        classes = observed[rows, 0] if observed.shape[1] == 1 else observed[rows].argmax(axis=1)
        rows = rows[np.argsort(classes, kind="stable")]
    members = candidates[:1]
    if len(rows) >= _UNNESTED_FOLD_COUNT:
        fold_rows = [np.sort(rows[fold::_UNNESTED_FOLD_COUNT]) for fold in range(_UNNESTED_FOLD_COUNT)]
        plan = plan_unnested_selection(len(fold_rows), min(_count_members(len(rows)), _UNNESTED_MEMBER_COUNT))
        [members] = _create_selector(trainer, candidates, fold_rows).select_members([plan])
    return next(trainer.train([EnsembleSpec(np.arange(len(rows)), members)], "training"))


def _create_selector(trainer: EnsembleTrainer, candidates: list[Candidate], fold_rows: list[Indices]) -> MemberSelector:
    return MemberSelector(
        trainer, adapt_candidates(candidates, trainer.data.loss, len(trainer.data.observed)), fold_rows
    )


def _count_members(row_count: int) -> int:
    """Networks differ less as rows are added, so a large table gets fewer."""
    return min(max(_MAX_MEMBER_ROW_COUNT // row_count, 2), MEMBER_COUNT)
