"""The fit of log(mean) = offset + period effect + linear terms + network, with no penalty on the period effects.

Two steps alternate. The engine trains the network, with the other terms in its offset. Newton's method then solves
for the period effects, the linear terms and the network's output weights together. Without that joint step, the
alternation crawls wherever a period and an input are correlated, and leaves part of the trend in the wrong term.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import Columns
from xiphias.datasets.encoding import TableEncoder
from xiphias.families import Family
from xiphias.network import Network
from xiphias.optimizers import LBFGS

HIDDEN_SIZE = 16

_LINEAR_DECAY = 0.5  # as a normal prior, a standard deviation of 1.4 in the logarithm of the catch
_ROUND_COUNT, _ITERATIONS_PER_ROUND = 4, 40
_REFIT_ROUND_COUNT, _REFIT_ITERATIONS_PER_ROUND = 2, 25
_MAX_NEWTON_STEPS = 25
_MAX_LOG_STEP = 4.0  # of any row's prediction in one Newton step
_NEWTON_TOLERANCE = 0.05  # in log-likelihood units; convergence is quadratic, so the last step leaves far less
_LOG_MEAN_LIMIT = 100.0


class Sample(NamedTuple):
    """Rows to fit. Every period that has rows has a catch above 0."""

    X: Floats
    y: Floats
    offset: Floats
    period_codes: Indices
    period_count: int
    weight: Floats
    is_imputed: np.ndarray  # by period, whether most values of some input were imputed


class Candidate(NamedTuple):
    """The settings that cross-validation selects."""

    decay: float | None  # on the summed log-likelihood; None omits the network
    has_interaction: bool = False  # whether the network also reads the period


@dataclass(eq=False)
class IndexModel:
    """A fitted model. The network's output is the exponential of its term."""

    candidate: Candidate
    period_effects: Floats
    slopes: Floats
    network: Network | None

    def predict_log_rate(self, X: Floats, period_codes: Indices) -> Floats:
        """Return the logarithm of the mean catch per unit of effort."""
        log_rate = self.period_effects[period_codes] + X @ self.slopes
        if self.network:
            log_rate += np.log(self.network.predict(self.build_network_inputs(X, period_codes)))
        return log_rate.clip(-_LOG_MEAN_LIMIT, _LOG_MEAN_LIMIT)

    def build_network_inputs(self, X: Floats, period_codes: Indices) -> Floats:
        """Append centred period indicators to `X` if the model has an interaction."""
        if not self.candidate.has_interaction:
            return X
        period_count = len(self.period_effects)
        return np.hstack([X, (period_codes[:, None] == np.arange(period_count)) - 1 / period_count])


def encode_inputs(encoder: TableEncoder, columns: Columns, rows: Indices) -> Floats:
    """Encode `rows`. An index may have no input at all."""
    return encoder.transform(columns, rows) if columns else np.empty((len(rows), 0))


def fit_model(sample: Sample, family: Family, candidate: Candidate, seed: int) -> IndexModel:
    """Fit from the nominal rates, and from a network initialised by `seed`."""
    catch, effort = (
        np.bincount(sample.period_codes, values, sample.period_count) for values in (sample.y, np.exp(sample.offset))
    )
    rates = np.divide(catch, effort, out=np.full(len(catch), catch.sum() / effort.sum()), where=catch > 0)
    model = IndexModel(candidate, np.log(rates), np.zeros(sample.X.shape[1]), None)
    _solve_linear_terms(model, sample, family)
    if candidate.decay is not None:
        sizes = sample.X.shape[1] + candidate.has_interaction * sample.period_count, HIDDEN_SIZE, 1
        model.network = Network(
            sizes, "tanh", "exp", family.loss, normalize=False, seed=seed, n_jobs=1, loss_parameter=family.parameter
        )
        # With zero biases every neuron is an odd function, and a dome-shaped response would start at a saddle point.
        model.network.biases[0][:] = np.random.default_rng(seed).normal(size=HIDDEN_SIZE)
        model.network.weights[1][:] *= 0.1
        _solve_linear_terms(model, sample, family)
        _alternate_steps(model, sample, family, _ROUND_COUNT, _ITERATIONS_PER_ROUND)
    return _match_imputed_totals(model, sample)


def refit_model(model: IndexModel, sample: Sample, family: Family) -> IndexModel:
    """Return a copy of `model` that is fitted to `sample`, from a warm start."""
    model = deepcopy(model)
    _solve_linear_terms(model, sample, family)
    if model.network:
        _alternate_steps(model, sample, family, _REFIT_ROUND_COUNT, _REFIT_ITERATIONS_PER_ROUND)
    return _match_imputed_totals(model, sample)


def _match_imputed_totals(model: IndexModel, sample: Sample) -> IndexModel:
    """Make the expected catch of each imputed period equal its catch.

    Imputed values add noise to the rows' means. That biases a likelihood that divides by them, but not a ratio of sums.
    """
    if sample.is_imputed.any():
        mean = np.exp(sample.offset + model.predict_log_rate(sample.X, sample.period_codes))
        observed, expected = (
            np.bincount(sample.period_codes, sample.weight * values, sample.period_count) for values in (sample.y, mean)
        )
        is_matched = sample.is_imputed & (observed > 0)
        model.period_effects[is_matched] += np.log(observed[is_matched] / expected[is_matched])
    return model


def _alternate_steps(model: IndexModel, sample: Sample, family: Family, round_count: int, iterations: int) -> None:
    assert model.network and model.candidate.decay
    inputs = model.build_network_inputs(sample.X, sample.period_codes)
    # Weights are trained in units of their mean, so that the optimiser's steps do not depend on the table's units.
    unit = 1.0 if family.is_discrete else float(sample.y.mean())
    loss_scale = 1.0 if family.is_discrete else unit**2 / family.compute_variance(np.array([unit]))[0]
    decay = model.candidate.decay * family.dispersion / (loss_scale * sample.weight.sum())
    for _ in range(round_count):
        offset = sample.offset + model.period_effects[sample.period_codes] + sample.X @ model.slopes - np.log(unit)
        model.network.train(
            inputs,
            sample.y / unit,
            LBFGS(),
            iterations,
            decay,
            sample_weight=sample.weight,
            offset=offset,
            progress=False,
        )
        _solve_linear_terms(model, sample, family)


def _solve_linear_terms(model: IndexModel, sample: Sample, family: Family) -> None:
    """Minimise the penalised deviance over the period effects, the slopes and the network's output weights."""
    features, y, offset, codes, period_count, weight, _ = sample
    coefficients, decays = model.slopes, np.full(len(model.slopes), _LINEAR_DECAY)
    if network := model.network:
        hidden = np.tanh(model.build_network_inputs(features, codes) @ network.weights[0].T + network.biases[0])
        features, coefficients = np.hstack([features, hidden]), np.append(coefficients, network.weights[1])
        decays, offset = np.append(decays, [model.candidate.decay] * HIDDEN_SIZE), offset + network.biases[1][0]
    weight = weight / family.dispersion
    indicators = sparse.csc_array((np.ones(len(y)), codes, np.arange(len(y) + 1)), (period_count, len(y)))

    def compute_objective(log_mean: Floats, coefficients: Floats) -> tuple[float, Floats]:
        mean = np.exp(log_mean.clip(-_LOG_MEAN_LIMIT, _LOG_MEAN_LIMIT))
        return float(weight @ family.compute_deviance(y, mean) + decays @ coefficients**2) / 2, mean

    log_mean = offset + model.period_effects[codes] + features @ coefficients
    objective, mean = compute_objective(log_mean, coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, curvature = (weight * derivative for derivative in family.compute_derivatives(y, mean))
        # The periods' block of the Hessian is diagonal, so it is eliminated first.
        weighted = curvature[:, None] * features
        period_curvature, cross = np.maximum(indicators @ curvature, 1e-100), indicators @ weighted
        period_step, period_means = (indicators @ gradient) / period_curvature, cross / period_curvature[:, None]
        hessian = features.T @ weighted - cross.T @ period_means + np.diag(decays)
        step = np.linalg.solve(hessian, gradient @ features + decays * coefficients - period_step @ cross)
        period_step -= period_means @ step
        change = period_step[codes] + features @ step
        length = _MAX_LOG_STEP / max(np.abs(change).max(), _MAX_LOG_STEP)
        is_last = gradient @ change + (decays * coefficients) @ step < _NEWTON_TOLERANCE
        while (trial := compute_objective(log_mean - length * change, coefficients - length * step))[0] > objective:
            if is_last or (length := length / 2) < 1e-6:
                break
        (objective, mean), log_mean, coefficients = trial, log_mean - length * change, coefficients - length * step
        model.period_effects -= length * period_step
        if is_last or length < 1e-6:
            break
    model.slopes = coefficients[: len(model.slopes)]
    if network:
        network.weights[1][:] = coefficients[len(model.slopes) :]
