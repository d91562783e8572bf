"""The influence of each input on an index, quantile residuals, and warnings about the sampling design."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse, special

from xiphias._typing import Floats, Indices
from xiphias.abundance.fitting import IndexModel
from xiphias.abundance.selection import Selection
from xiphias.abundance.survey import Survey
from xiphias.datasets.columns import Column
from xiphias.datasets.encoding import TableEncoder

_PERMUTATION_COUNT = 24
_MAX_SHARED_VARIANCE = 0.85  # the squared canonical correlation of an input with the period
_MAX_LEVEL_COUNT, _MIN_ROWS_PER_LEVEL = 36, 10
_MAX_LISTED_PERIOD_COUNT = 6
_RESIDUAL_LIMIT = 1e-10  # of the probability, so that residuals stay within about ±6.4
_RESIDUAL_BLOCK_SIZE = 8192


def compute_influence(
    survey: Survey, encoder: TableEncoder, X: Floats, members: list[IndexModel], seed: int
) -> pd.DataFrame:
    """Return, by period and input, the factor by which that period's values of the input raise its expected catch.

    The reference is the same rows with the input's values drawn from all periods. Each column has geometric mean 1.
    """
    rng, codes, influence = np.random.default_rng(seed), survey.period_codes, {}

    def predict_totals(member: IndexModel, X: Floats) -> Floats:
        return survey.sum_by_period(np.exp(survey.offset + member.predict_log_rate(X, codes)))

    totals = np.mean([predict_totals(member, X) for member in members], axis=0)
    for term, names in survey.terms.items():
        features = np.concatenate([np.arange(X.shape[1])[encoder.feature_slices[name]] for name in names])
        permuted, permuted_totals = X.copy(), np.zeros(len(totals))
        for repeat in range(_PERMUTATION_COUNT):
            permuted[:, features] = X[np.ix_(rng.permutation(len(X)), features)]
            permuted_totals += predict_totals(members[repeat % len(members)], permuted)
        effect = np.log(totals / permuted_totals)
        influence[term] = np.exp(effect - effect.mean())
    return pd.DataFrame(influence, survey.periods)


def compute_residuals(survey: Survey, selection: Selection, seed: int) -> pd.DataFrame:
    """Return the randomised quantile residuals of the held-out predictions, in the table's row order."""
    rows = np.flatnonzero(~np.isnan(selection.held_out_mean))
    rows = rows[np.argsort(survey.dataset.row_indices[rows])]
    y, mean = survey.y[rows], selection.held_out_mean[rows]
    probabilities = np.random.default_rng(seed).random(len(rows))
    for start in range(0, len(rows), _RESIDUAL_BLOCK_SIZE):
        block = slice(start, start + _RESIDUAL_BLOCK_SIZE)
        below, at = selection.family.compute_cdf(y[block], mean[block])
        probabilities[block] = below + probabilities[block] * (at - below)
    residuals = special.ndtri(probabilities.clip(_RESIDUAL_LIMIT, 1 - _RESIDUAL_LIMIT))
    columns = {
        "period": survey.periods[survey.period_codes[rows]],
        "observed": y,
        "predicted": mean,
        "residual": residuals,
    }
    return pd.DataFrame(columns, survey.row_labels[rows])


def list_warnings(survey: Survey) -> Iterator[str]:
    """Describe periods with no usable row, no catch or one group, and inputs that are unrecorded or confounded."""
    name = survey.periods.name
    if survey.dropped_periods:
        yield (
            f"Every row of {name} {_join_periods(survey.dropped_periods)} was left out, so the index has no value "
            "there. Check the catch, the effort and the group in those rows."
        )
    if not survey.has_catch.all():
        yield (
            f"There is no catch in {name} {_join_periods(survey.periods[~survey.has_catch])}. The index there is 0, "
            "with no cv, and an assessment model that takes its logarithm must omit it."
        )
    if (is_single := survey.count_groups()[0] == 1).any():
        yield (
            f"There is only one {survey.group or 'row'} in {name} {_join_periods(survey.periods[is_single])}. "
            "The interval there takes its width from the other periods."
        )
    for term, codes in survey.imputed_periods.items():
        yield (
            f"{term!r} is missing in most rows of {name} {_join_periods(survey.periods[codes])}. Its missing values "
            "were filled from other rows, so the index there is not adjusted for any change in it."
        )
    for term, names in survey.terms.items():
        columns = [
            survey.columns[key] % survey.cyclic[key] if key in survey.cyclic else survey.columns[key] for key in names
        ]
        shared_variances, scores = _correlate_levels(survey.period_codes, _assign_levels(columns))
        if contrast_count := (shared_variances > _MAX_SHARED_VARIANCE).sum():
            is_high = scores > (scores.min() + scores.max()) / 2
            periods = survey.periods[is_high if is_high.mean() <= 0.5 else ~is_high]
            contrast = f"{_join_periods(periods)} from the other periods"
            if contrast_count > 1:  # the first pair of scores is then an arbitrary mixture of several contrasts
                contrast = f"{contrast_count + 1} sets of periods from each other"
            yield (
                f"{term!r} is confounded with {name}: it alone tells {contrast} "
                f"({shared_variances[0]:.0%} of shared variance). The data cannot separate its effect from a change of "
                "abundance between them, and the intervals may not allow for that."
            )


def _assign_levels(columns: list[Column]) -> Indices:
    """Return one code per row: its category, or its cell of quantile bins. Missing values have their own code."""
    if isinstance(columns[0], pd.Categorical):
        return columns[0].codes.astype(np.intp) + 1
    level_count = min(_MAX_LEVEL_COUNT, len(columns[0]) // _MIN_ROWS_PER_LEVEL)
    bin_count, codes = max(round(level_count ** (1 / len(columns))), 2), np.zeros(len(columns[0]), np.intp)
    for values in columns:
        edges = np.unique(values[~np.isnan(values)])
        if len(edges) > bin_count:
            edges = np.nanquantile(values, np.arange(bin_count) / bin_count)
        codes = codes * (bin_count + 1) + np.where(np.isnan(values), 0, np.searchsorted(edges, values, "right"))
    return codes


def _correlate_levels(period_codes: Indices, level_codes: Indices) -> tuple[Floats, Floats]:
    """Return the squared canonical correlations of periods and levels, descending, and the first period scores."""
    level_codes = pd.factorize(level_codes)[0]
    joint = sparse.coo_array((np.full(len(level_codes), 1 / len(level_codes)), (period_codes, level_codes))).toarray()
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    vectors, correlations, _ = np.linalg.svd((joint - expected) / np.sqrt(expected), full_matrices=False)
    return correlations**2, vectors[:, 0] / np.sqrt(joint.sum(axis=1))


def _join_periods(periods: Iterable[object]) -> str:
    labels = [format_period(period) for period in periods]
    if len(labels) > _MAX_LISTED_PERIOD_COUNT:
        return f"{', '.join(labels[:3])}, …, {labels[-1]} ({len(labels)} periods)"
    return ", ".join(labels)


def format_period(period: object) -> str:
    """Format a period's label; a date has no time of day."""
    return str(period).removesuffix(" 00:00:00")
