"""Selection of the network's penalty by grouped cross-validation, and estimation of the family's parameter."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.abundance.fitting import Candidate, Sample, encode_inputs, fit_model
from xiphias.abundance.survey import Survey
from xiphias.datasets.encoding import TableEncoder
from xiphias.families import Family, estimate_family

FOLD_COUNT = 5

_DECAYS = (27.0, 9.0, 3.0, 1.0, 0.3)
_PILOT_DECAY = 3.0
_MIN_INTERACTION_GAIN_STANDARD_ERRORS = 2.0

# Takes a task, the task count and a label, and returns the task's result for each index.
type TaskRunner = Callable[[Callable[[int], Any], int, str], list[Any]]


class Selection(NamedTuple):
    """The selected settings. `held_out_mean` is NaN in the rows of a period whose other folds have no catch."""

    candidate: Candidate
    family: Family
    held_out_mean: Floats
    deviance_explained: float  # held out, relative to the period effects alone


def build_sample(survey: Survey, encoder: TableEncoder, rows: Indices) -> Sample:
    """Encode `rows`, without those of periods that have no catch among them: their effect is minus infinity."""
    codes = survey.period_codes
    rows = rows[np.isin(codes[rows], codes[rows][survey.y[rows] > 0])]
    X = encode_inputs(encoder, survey.columns, rows)
    is_imputed = np.zeros(len(survey.periods), bool)
    for imputed_codes in survey.imputed_periods.values():
        is_imputed[imputed_codes] = True
    return Sample(X, survey.y[rows], survey.offset[rows], codes[rows], len(is_imputed), np.ones(len(rows)), is_imputed)


def select_model(survey: Survey, sample: Sample, may_interact: bool, seed: int, run_tasks: TaskRunner) -> Selection:
    """Select the candidate with the lowest held-out deviance. `sample` holds all rows of `survey`."""
    family = Family.create_default(survey.family)
    for candidate in (Candidate(None), Candidate(_PILOT_DECAY if survey.columns else None)):
        if candidate.decay is None and not family.is_discrete:  # a first dispersion, in the table's units
            family = Family(
                family.name,
                family.parameter,
                float(np.var(sample.y) / family.compute_variance(sample.y.mean(keepdims=True))[0]),
            )
        log_rate = fit_model(sample, family, candidate, seed).predict_log_rate(sample.X, sample.period_codes)
        family = estimate_family(family.name, sample.y, np.exp(sample.offset + log_rate))
    validator = _CrossValidator(survey, family, seed, run_tasks)
    candidates = [Candidate(None), *(map(Candidate, _DECAYS) if survey.columns else ())]
    candidate, mean = validator.find_best(candidates)
    if may_interact:
        rival, rival_mean = validator.find_best([Candidate(decay, True) for decay in _DECAYS[1:]])
        gains = np.bincount(
            survey.group_codes, validator.compute_deviance(mean) - validator.compute_deviance(rival_mean)
        )
        if gains.sum() > _MIN_INTERACTION_GAIN_STANDARD_ERRORS * gains.std() * len(gains) ** 0.5:
            candidate, mean = rival, rival_mean
    if not (is_tested := ~np.isnan(mean)).any():
        return Selection(candidate, family, mean, np.nan)
    baseline_deviance = validator.compute_deviance(validator.predict_baseline()).sum()
    explained = 1 - validator.compute_deviance(mean).sum() / max(baseline_deviance, 1e-300)
    return Selection(candidate, estimate_family(family.name, survey.y[is_tested], mean[is_tested]), mean, explained)


class _CrossValidator:
    """Folds that hold out whole groups, dealt within each period so that every fold trains on every period."""

    def __init__(self, survey: Survey, family: Family, seed: int, run_tasks: TaskRunner) -> None:
        self.survey, self.family, self.seed, self.run_tasks = survey, family, seed, run_tasks
        group_periods = survey.period_codes[np.unique(survey.group_codes, return_index=True)[1]]
        order = np.lexsort((np.random.default_rng(seed).random(len(group_periods)), group_periods))
        fold_codes = (np.argsort(order) % FOLD_COUNT)[survey.group_codes]
        self.folds: list[tuple[Sample, Indices, Floats]] = []
        for fold in np.unique(fold_codes):
            train, test = np.flatnonzero(fold_codes != fold), np.flatnonzero(fold_codes == fold)
            encoder = survey.fit_encoder(train)
            sample = build_sample(survey, encoder, train)
            if len(test := test[np.isin(survey.period_codes[test], sample.period_codes)]):
                self.folds.append((sample, test, encode_inputs(encoder, survey.columns, test)))

    def compute_deviance(self, mean: Floats) -> Floats:
        return np.nan_to_num(self.family.compute_deviance(self.survey.y, mean))

    def find_best(self, candidates: Sequence[Candidate]) -> tuple[Candidate, Floats]:
        """Return the best of `candidates`, and its held-out means."""
        means = np.full((len(candidates), len(self.survey.y)), np.nan)

        def predict_fold(task_index: int) -> None:
            index, fold = divmod(task_index, len(self.folds))
            sample, test, X = self.folds[fold]
            means[index, test] = self._predict_mean(sample, candidates[index], test, X)

        self.run_tasks(predict_fold, len(candidates) * len(self.folds), "selecting the penalty")
        best = int(np.argmin([self.compute_deviance(mean).sum() for mean in means]))
        return candidates[best], means[best]

    def predict_baseline(self) -> Floats:
        """Return the held-out means of the model that has period effects alone."""
        mean = np.full(len(self.survey.y), np.nan)
        for sample, test, X in self.folds:
            mean[test] = self._predict_mean(sample._replace(X=sample.X[:, :0]), Candidate(None), test, X[:, :0])
        return mean

    def _predict_mean(self, sample: Sample, candidate: Candidate, rows: Indices, X: Floats) -> Floats:
        model = fit_model(sample, self.family, candidate, self.seed)
        return np.exp(self.survey.offset[rows] + model.predict_log_rate(X, self.survey.period_codes[rows]))
