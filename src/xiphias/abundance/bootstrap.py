"""The index and its intervals, from a Bayesian bootstrap that reweights whole groups and refits every term."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from xiphias._typing import Floats
from xiphias.abundance.fitting import IndexModel, Sample, fit_model, refit_model
from xiphias.abundance.grid import Grid
from xiphias.abundance.selection import Selection, TaskRunner
from xiphias.abundance.survey import Survey
from xiphias.families import Family

MEMBER_COUNT = 4


def fit_members(sample: Sample, selection: Selection, seed: int, run_tasks: TaskRunner) -> list[IndexModel]:
    """Fit the models whose mean is the estimate. They differ in the network's initial weights."""
    family, candidate = selection.family, selection.candidate
    seeds = np.random.SeedSequence(seed).generate_state(1 if candidate.decay is None else MEMBER_COUNT).tolist()
    # A second pass converges the member, so that its replicates differ from it by their weights alone.
    return run_tasks(
        lambda index: refit_model(fit_model(sample, family, candidate, seeds[index]), sample, family),
        len(seeds),
        "training",
    )


def compute_log_index(model: IndexModel, has_catch: np.ndarray, grid: Grid | None) -> Floats:
    """Return the logarithm of the index in the periods that have a catch. The index has mean 1 over all periods."""
    codes = np.flatnonzero(has_catch)
    log_index = model.period_effects[codes]
    if grid is not None:
        for position, code in enumerate(codes):
            rows = grid.rows_by_period[code]
            log_rate = model.predict_log_rate(grid.X[rows], np.full(len(rows), code))
            log_index[position] = log_rate.max() + np.log(grid.area[rows] @ np.exp(log_rate - log_rate.max()))
    return log_index - np.logaddexp.reduce(log_index) + np.log(len(has_catch))


def estimate_log_variance(
    survey: Survey,
    sample: Sample,
    members: list[IndexModel],
    family: Family,
    grid: Grid | None,
    replicate_count: int,
    seed: int,
    run_tasks: TaskRunner,
) -> Floats:
    """Return the bootstrap variance of the logarithm of the index, in the periods that have a catch."""
    has_catch = survey.has_catch
    group_codes = survey.group_codes[has_catch[survey.period_codes]]
    log_indices = np.array([compute_log_index(member, has_catch, grid) for member in members])

    def compute_deviation(replicate: int) -> Floats:
        # Unlike resampling, exponential weights never leave a period without rows.
        weights = np.random.default_rng([seed, replicate]).exponential(size=group_codes.max() + 1)
        index = replicate % len(members)
        model = refit_model(members[index], sample._replace(weight=weights[group_codes]), family)
        return compute_log_index(model, has_catch, grid) - log_indices[index]

    deviations = np.array(run_tasks(compute_deviation, replicate_count, "bootstrap"))
    return deviations.var(axis=0, ddof=1) + log_indices.var(axis=0) / max(len(members) - 1, 1)


def estimate_leverage_factor(survey: Survey, sample: Sample, members: list[IndexModel], selection: Selection) -> float:
    """Return the factor by which fitting the inputs has shrunk the groups' squared residuals, and so the variance.

    Fitted residuals are too small by the factor by which held-out ones are too large, so it is the root of their ratio.
    """
    is_fitted = survey.has_catch[survey.period_codes]
    held_out_mean = selection.held_out_mean[is_fitted]
    log_rate = np.mean([member.predict_log_rate(sample.X, sample.period_codes) for member in members], axis=0)
    is_tested = ~np.isnan(held_out_mean)
    cells = pd.factorize((survey.group_codes[is_fitted] * sample.period_count + sample.period_codes)[is_tested])[0]
    fitted, held_out = (
        np.abs(np.bincount(cells, selection.family.compute_derivatives(sample.y[is_tested], mean[is_tested])[0])).sum()
        for mean in (np.exp(sample.offset + log_rate), held_out_mean)
    )
    # Absolute values give that root, and no single catch dominates them. The period effects have their own correction.
    period_leverage = survey.has_catch.sum() / survey.count_groups()[0][survey.has_catch].sum()
    return max(float(held_out / fitted * (1 - period_leverage)), 1.0) if fitted > 0 else 1.0


def build_index_table(
    survey: Survey, members: list[IndexModel], grid: Grid | None, variance: Floats, level: float
) -> pd.DataFrame:
    """Return the estimate, interval, coefficient of variation and nominal index of each period."""
    has_catch = survey.has_catch
    estimate = np.exp(np.mean([compute_log_index(member, has_catch, grid) for member in members], axis=0))
    estimate *= len(has_catch) / estimate.sum()
    group_counts, effective_counts = (counts[has_catch] for counts in survey.count_groups())
    # The bootstrap variance of a mean of G groups is too small by (G - 1) / (G + 1).
    effective_counts = np.maximum(effective_counts, 2.0)
    variance, freedom = variance * (effective_counts + 1) / (effective_counts - 1), effective_counts - 1
    if (is_single := group_counts == 1).any() and not is_single.all():  # one group shows no variation of its own
        variance[is_single] += np.median((variance * effective_counts)[~is_single])
        freedom[is_single] = freedom[~is_single].sum()
    margin = np.exp(special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance))
    table = pd.DataFrame({"estimate": 0.0, "lower": 0.0, "upper": np.nan, "cv": np.nan}, survey.periods)
    table.loc[has_catch] = np.column_stack(
        [estimate, estimate / margin, estimate * margin, np.sqrt(np.expm1(variance))]
    )
    nominal = survey.sum_by_period(survey.y) / survey.sum_by_period(np.exp(survey.offset))
    return table.assign(nominal=nominal / nominal.mean())


def find_zero_catch_limit(mean: Floats, family: Family, level: float) -> float:
    """Return the index at which independent rows would all catch nothing with probability (1 - `level`) / 2.

    `mean` holds their expected catches at an index of 1.
    """

    def compute_excess(log_index: float) -> float:
        zero_probabilities = family.compute_cdf(np.zeros(len(mean)), np.exp(log_index) * mean)[1]
        return float(np.prod(zero_probabilities)) - (1 - level) / 2

    return float(np.exp(optimize.brentq(compute_excess, -300.0, 30.0))) if compute_excess(30.0) < 0 else np.inf
