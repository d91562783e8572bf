"""Search for columns that determine the target arithmetically, up to rounding and a few typos."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from xiphias._typing import Floats

_MIN_ROWS = 12
_WIDE_COLUMN_COUNT = 250  # wider tables get a shorter search, since that for pairs takes quadratic time
_INLIER_FRACTION = 0.9
_MAX_LOGARITHM = 20


def find_identity(columns: dict[str, Floats], target: Floats, effort: Floats | None, is_catch: bool) -> list[str]:
    """Return columns whose sum, product or ratio is the target, or [] if there are none.

    Unless `is_catch`, a sum needs equal weights and a product integer powers, because other exact fits may be laws.
    """
    rows, names = np.flatnonzero(target), list(columns)  # any formula fits a target that is mostly zero
    rows = rows[:: len(rows) // (400 + 4 * min(len(names), _WIDE_COLUMN_COUNT)) + 1]
    if not names or len(rows) < _MIN_ROWS:
        return []
    X = np.stack([_add_rounding_error(column[rows]) for column in columns.values()], axis=-1)
    forms = _iterate_forms(X, _add_rounding_error(target[rows]), None if effort is None else effort[rows], is_catch)
    with np.errstate(all="ignore"):
        for terms, response, is_product in islice(forms, 3 if len(names) > _WIDE_COLUMN_COUNT else None):
            for candidates in dict.fromkeys(map(tuple, _iterate_supports(terms[0], response[0]))):
                support, weights = _fit_identity(terms, response, np.array(candidates, int))
                ratios = np.abs(weights if is_product else weights / weights[:1])
                if len(support) and (is_catch or np.allclose(ratios, ratios.round() if is_product else 1, atol=0.02)):
                    return [names[index] for index in np.unique(support % len(names))]
    return []


def _add_rounding_error(values: Floats) -> Floats:
    """Stack `values` on their largest rounding error. A column with few distinct values is taken as exact."""
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    return np.stack([values, np.full(len(values), steps.min() / 2 if len(steps) >= 10 else 0.0)])


def _iterate_forms(
    X: Floats, y: Floats, effort: Floats | None, is_catch: bool
) -> Iterator[tuple[Floats, Floats, bool]]:
    """Yield (terms, response, is_product) for each transform that makes an identity linear."""
    log_X, log_y = (np.where(values[0] > 0, [np.log(values[0]), values[1] / values[0]], np.nan) for values in (X, y))
    yield from ((X, y, False), (log_X, log_y, True))
    if effort is not None:
        yield np.dstack([X, X / effort[:, None]]), y / effort, False
        yield np.dstack([X, log_X]), log_y - np.outer([1, 0], np.log(effort)), True
    if np.isnan(X).any():
        yield np.nan_to_num(X), y, False  # the empty cells of a part may mean zero
    yield from ((log_X, y, False), (np.dstack([X, log_X]), log_y, False))
    may_be_logarithm = (np.fmax.reduce(np.abs(X[0])) < _MAX_LOGARITHM) & (X[0] % 1 > 0).any(axis=0)
    for log_base in (1, np.log(10)) if may_be_logarithm.any() else ():  # of a total, beside its other parts
        powers = np.where(may_be_logarithm, np.exp(log_base * X[0]), np.nan)
        yield np.dstack([X, [powers, log_base * powers * X[1]]]), y, False
    if is_catch and effort is None:  # the effort may be among the columns that increase with the catch
        scores = np.nan_to_num((log_X[0] - log_X[0].mean(axis=0)).T @ log_y[0] / log_X[0].std(axis=0))
        for divisor in X[0].T[np.argsort(-scores)[: min(4, (scores > 0).sum())]]:
            yield np.dstack([X, X / divisor[:, None]]), y / divisor, False


def _iterate_supports(X: Floats, y: Floats) -> Iterator[np.ndarray]:
    """Yield sets of columns to fit: the best pairs, which need few rows, and then all that are complete enough."""
    X, y = X[~np.isnan(y)], y[~np.isnan(y)]
    counts = (~np.isnan(X)).sum(axis=0)
    usable = np.flatnonzero(counts >= _MIN_ROWS)
    block_count = min(len(y) // 30, 4) if len(usable) <= _WIDE_COLUMN_COUNT else 0  # some block has no typo
    blocks = [slice(None), *(slice(30 * index, 30 * index + 30) for index in range(block_count))]
    yield from (usable[_find_best_pair(X[rows][:, usable], y[rows])] for rows in blocks if len(usable))
    yield from (np.flatnonzero(counts >= fraction * len(y)) for fraction in (1, 0.8))


def _find_best_pair(X: Floats, y: Floats) -> np.ndarray:
    """Return the two columns with the highest R² on the rows that have both, ignoring each column's maximum."""
    mask = ((np.fmax.reduce(X) > X) & (y < y.max())[:, None]).astype(float)
    X, y = mask * np.nan_to_num(X - np.fmin.reduce(X)), (y - y.mean())[:, None]
    counts, x_sums, y_sums = mask.T @ mask, X.T @ mask, (mask * y).T @ mask
    xx, yy = (X * X).T @ mask - x_sums**2 / counts, (mask * y * y).T @ mask - y_sums**2 / counts
    xy, cross = (X * y).T @ mask - x_sums * y_sums / counts, X.T @ X - x_sums * x_sums.T / counts
    determinants = xx * xx.T - cross**2
    scores = (xy**2 * xx.T + xy.T**2 * xx - 2 * xy * xy.T * cross) / determinants / yy
    scores = np.where((counts >= _MIN_ROWS) & (determinants > 1e-9 * xx * xx.T) & (scores < 1.001), scores, 0)
    return np.unique(divmod(scores.argmax(), len(scores)))


def _fit_identity(terms: Floats, response: Floats, support: np.ndarray) -> tuple[np.ndarray, Floats]:
    """Fit by trimmed least squares. Return the significant columns and their weights if only rounding error remains."""
    is_complete = np.isfinite(terms[0][:, support].sum(axis=1) + response[0])
    (X, x_errors), (y, y_errors) = terms[..., support][:, is_complete], response[:, is_complete]
    if not len(support) or len(y) < len(support) / _INLIER_FRACTION + _MIN_ROWS:
        return support[:0], np.empty(0)
    scales = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    design = np.column_stack([(X - X.mean(axis=0)) / scales, np.ones(len(y))])
    scores = np.abs(design).max(axis=1)
    for iteration in range(4):
        inliers = scores.argsort().argsort() < _INLIER_FRACTION * len(y)
        inverse = np.linalg.pinv(design[inliers].T @ design[inliers], 1e-12, hermitian=True)
        weights = inverse @ (design[inliers].T @ y[inliers])
        residuals, spread = np.abs(y - design @ weights), y[inliers].std()
        if iteration and np.median(residuals) > 0.3 * spread:  # further trimming cannot make this fit exact
            break
        # Leave-one-out residuals expose a typo in a column, which would otherwise pull the fit to itself.
        scores = residuals / np.maximum(1 - inliers * ((design @ inverse) * design).sum(axis=1), 1e-6)
    deviation = np.sqrt(np.square(residuals[inliers]).sum() / (inliers.sum() - len(weights))) + 1e-7 * spread
    if not deviation < 0.15 * spread or spread < 1e-9 * np.abs(y).max():
        return support[:0], np.empty(0)
    is_significant = (np.abs(weights) > 5 * deviation * np.sqrt(inverse.diagonal()))[:-1] & (scales < np.inf)
    if not is_significant.all():
        return _fit_identity(terms, response, support[is_significant])
    weights = weights[:-1] / scales
    is_exact = np.mean(residuals <= 1.2 * (x_errors @ np.abs(weights) + y_errors) + 1e-6 * spread) >= _INLIER_FRACTION
    return (support, weights) if is_exact else (support[:0], np.empty(0))
