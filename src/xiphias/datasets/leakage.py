"""Target leakage detection. A name lowers the correlation that counts as evidence, but is never evidence itself."""

from itertools import product

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.datasets.columns import Column, Columns
from xiphias.datasets.identities import find_identity
from xiphias.datasets.recognition import split_name
from xiphias.datasets.targets import LabeledRows, TargetSpec

_MAX_ROWS = 20_000  # larger datasets are subsampled
_MIN_ROWS = 10
_MIN_ASSOCIATION = 0.98  # rank correlation, or fraction of variance explained
_CATCH_WORDS = {"catch", "cpue", "kg", "lb", "lbs", "mt", "tonnes", "tons", "weight", "biomass", "landed", "landings"}
_CATCH_WORDS |= {"capture", "captures", "poids", "prise", "prises", "pue", "rendement"}
_UNIT_WORDS = _CATCH_WORDS | {"n", "nb", "num", "number", "count", "nombre", "t", "rate", "dens", "density"}
_BODY_WEIGHT_WORDS = {"body", "weight", "wt", "mass", "poids", "masse", "peso"}
_RATE_WORDS = {"cpue", "pue", "rate", "per", "dens", "density"}
_EFFORT_WORDS = {"effort", "hooks", "traps", "pots", "sets", "hours", "minutes", "days", "duration", "soak", "swept"}
_EFFORT_WORDS |= {"hameçons", "hamecons", "casiers", "heures", "jours", "durée", "duree", "area", "surface", "distance"}
_EFFORT_WORDS |= {"esfuerzo", "anzuelos", "nasas", "lances", "horas", "días", "dias", "duración", "duracion"}


def find_leaks(columns: Columns, rows: LabeledRows) -> dict[str, str]:
    """Return the evidence for each of `columns` that appears to leak the target."""
    target, row_indices = rows.target, np.arange(len(rows.observed))
    if len(row_indices) > _MAX_ROWS:
        row_indices = np.sort(np.random.default_rng(0).choice(row_indices, _MAX_ROWS, replace=False))
    raw_target, observed = rows.values.raw_target.take(row_indices), rows.observed[row_indices]
    sample = {name: column[row_indices] for name, column in columns.items()}
    class_codes = None
    if target.loss == "cross_entropy":
        class_codes = observed.astype(np.intp) if target.is_binary else observed.argmax(axis=1)
    target_series = [] if target.task == "class" else [raw_target.numeric_values]
    if raw_target.effort is not None:
        target_series.append(np.asarray(raw_target.values))
    is_catch = bool(target_series) and _is_catch(target, target_series[-1])

    leaks = {
        name: reason
        for name, column in sample.items()
        if (reason := _find_column_leak(name, column, target, target_series, class_codes, is_catch))
    }
    numeric = {name: column for name, column in sample.items() if name not in leaks and isinstance(column, np.ndarray)}
    while target_series and (names := find_identity(numeric, target_series[-1], raw_target.effort, is_catch)):
        reason = f"{target.name} can be computed from {', '.join(map(str, names))}"
        # Of a rate and an effort, the effort is a legitimate input.
        rates = [name for name in names if _RATE_WORDS.intersection(split_name(name))]
        for name in rates or [name for name in names if _EFFORT_WORDS.isdisjoint(split_name(name))] or names:
            leaks[name] = reason
            del numeric[name]
    if class_codes is not None and not target_series:  # the class may be that of a catch per unit effort
        for name, effort in _find_separating_ratios(numeric, class_codes):
            leaks[name] = f"its ratio to {effort} determines {target.description}"
    # The count that a class was derived from may appear a second time, per unit of effort.
    for source in [name for name in leaks if isinstance(sample[name], np.ndarray) and not target_series]:
        proxies = [
            name
            for name in numeric
            if name not in leaks and abs(compute_rank_correlation(numeric[name], sample[source])) >= 0.9
        ]
        leaks |= dict.fromkeys(proxies, f"it is strongly correlated with {source}, which leaks the target")
    return leaks


def _find_separating_ratios(columns: dict[str, Floats], class_codes: np.ndarray) -> list[tuple[str, str]]:
    """Return each (count, positive column) pair whose ratio separates the classes, among the first 50 of each."""
    rows = slice(None, None, len(class_codes) // 1000 + 1)
    counts = [name for name, values in columns.items() if _is_count(values[rows]) and len(class_codes) >= 50][:50]
    efforts = [name for name, values in columns.items() if values.min() > 0][:50]
    pairs = product(counts, efforts)
    return [(a, b) for a, b in pairs if _separates_classes(columns[a][rows] / columns[b][rows], class_codes[rows])]


def _is_count(values: Floats) -> bool:
    return bool(values.min() == 0 or (0 < values.min() <= 2 and not (values % 1).any()))


def _is_catch(target: TargetSpec, values: Floats) -> bool:
    """Return whether the target is a catch: it has an effort, is a count, or is an amount named like a catch."""
    words = set(split_name(target.name))
    has_catch_name = bool(words & _UNIT_WORDS - {"weight", "poids", "t", "rate", "density"})
    has_catch_name &= not set() < words - {"kg", "lb", "lbs"} <= _BODY_WEIGHT_WORDS  # weight_kg may be of one fish
    return target.effort is not None or _is_count(values) or bool(has_catch_name and values.min() > 0)


def _find_column_leak(
    name: str, column: Column, target: TargetSpec, series: list[Floats], class_codes: np.ndarray | None, is_catch: bool
) -> str | None:
    """Test one column. `series` is [] for classes, [value] without effort, and [rate, catch] with it."""
    is_missing = np.asarray(pd.isna(column))
    if (~is_missing).sum() < _MIN_ROWS:
        return None
    if series and _masks_match(is_missing, series[0] == 0):  # such as the mean length of the catch
        return f"it is missing exactly where {target.name} is zero"
    if target.is_binary and any(_masks_match(is_missing, np.asarray(class_codes == code)) for code in (0, 1)):
        return f"its missing values alone determine {target.description}"
    column, series = column[~is_missing], [values[~is_missing] for values in series]
    if class_codes is not None and _separates_classes(column, class_codes[~is_missing]):
        return f"it alone determines {target.description}"
    # Catches are noisy, so legitimate inputs correlate less with them than with other targets.
    threshold = (_MIN_ASSOCIATION if target.effort is None else 0.95) if is_catch else np.inf
    if any(_correlates_with_target(column, values, threshold) for values in series):
        return f"it is so strongly correlated with {target.name} that it may be derived from it"
    if isinstance(column, pd.Categorical):
        return None
    if series and _masks_match(column == 0, series[0] == 0):
        return f"it is zero exactly where {target.name} is zero"
    words, target_words = set(split_name(name)), set(split_name(target.name))
    values = series[-1] if series else np.asarray(class_codes)[~is_missing].astype(float)
    is_nonzero = (column != 0) & (values != 0)  # zeros may stand for years in which only one unit was recorded
    if words != target_words and words - _UNIT_WORDS == (target_words - _UNIT_WORDS or None):  # SWOmt for SWOn
        for mask in (np.ones(len(column), bool), is_nonzero):
            if compute_rank_correlation(column[mask], values[mask]) >= max(0.25, 3 / np.sqrt(mask.sum() + 1)):
                return f"it increases with {target.name}, and its name indicates {target.name} in other units"
    if is_catch and (words & _CATCH_WORDS or (len(str(target.name)) > 2 and words > target_words)):
        # The catches of all species grow with the effort, so they are compared per unit of it.
        amounts, rates, threshold = column[is_nonzero], series[0][is_nonzero], 0.8 if target.effort is None else 0.6
        if any(
            compute_rank_correlation(x, rates) >= threshold for x in (amounts, amounts * rates / values[is_nonzero])
        ):
            return f"it increases with {target.name}, and its name indicates a catch"
    return None


def _separates_classes(column: Column, class_codes: np.ndarray) -> bool:
    """Return whether `column` alone determines every class that has at least 3 rows."""
    class_masks = [class_codes == code for code in np.flatnonzero(np.bincount(class_codes) >= 3)]
    if len(class_masks) < 2:
        return False
    if isinstance(column, pd.Categorical):
        return all(_compute_explained_variance(column, mask.astype(float)) >= _MIN_ASSOCIATION for mask in class_masks)
    classes = [np.sort(column[mask]) for mask in class_masks]
    trim_counts = [len(values) // 200 + (len(values) >= 40) for values in classes]  # allows for typos
    intervals = np.array(sorted((values[k], values[-1 - k]) for values, k in zip(classes, trim_counts, strict=True)))
    return bool((intervals[1:, 0] > intervals[:-1, 1]).all())


def _correlates_with_target(column: Column, values: Floats, threshold: float) -> bool:
    if isinstance(column, pd.Categorical):
        return _compute_explained_variance(column, _compute_ranks(values)) >= _MIN_ASSOCIATION
    bin_codes, bins = pd.factorize(column)
    if len(bins) <= 5 and _separates_classes(values, bin_codes):  # such as a flag for a good catch
        return True
    correlation = compute_rank_correlation(column, values)
    if not 0.9 <= abs(correlation) < threshold:
        return abs(correlation) >= threshold
    # Length predicts weight closely, but is neither a monotonic function of it nor proportional to it.
    descent_count = (np.diff(values[np.lexsort((values, np.sign(correlation) * column))]) < 0).sum()
    if descent_count <= 0.1 * min(len(bins), len(pd.unique(values))) and abs(correlation) >= 0.95:
        return True
    return bool(np.square(values - column * (column @ values) / (column @ column)).mean() < 0.02 * values.var())


def _masks_match(mask: np.ndarray, reference: np.ndarray) -> bool:
    """Return whether two boolean masks are equal, but for a few rows relative to the minority value of `reference`."""
    minority_count = min(reference.sum(), (~reference).sum())
    return bool(minority_count >= 5 and (mask != reference).sum() <= 0.02 * minority_count + (minority_count >= 15))


def _compute_explained_variance(column: pd.Categorical, values: Floats) -> float:
    """Return the adjusted R² of predicting `values` by the mean of each category."""
    codes = pd.factorize(column.codes)[0]
    sizes = np.bincount(codes)
    degrees_of_freedom = len(values) - len(sizes)
    if degrees_of_freedom < _MIN_ROWS / 2 or not values.var():
        return 0.0
    residual_variance = np.square(values - (np.bincount(codes, values) / sizes)[codes]).sum() / degrees_of_freedom
    return float(1 - residual_variance / values.var(ddof=1))


def compute_rank_correlation(first: Floats, second: Floats) -> float:
    """Return the Spearman correlation over the rows where neither value is missing, or 0 if it is undefined."""
    is_complete = ~np.isnan(first + second)
    if is_complete.sum() < _MIN_ROWS:
        return 0.0
    first, second = _compute_ranks(first[is_complete]), _compute_ranks(second[is_complete])
    norm = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / norm) if norm else 0.0


def _compute_ranks(values: Floats) -> Floats:
    """Return ranks centred on 0, giving ties their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + len(values)) / 2)[inverse]
