"""Input selection: exclusion of constants, identifiers, high-cardinality categories and target leaks."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.datasets.columns import Column, take_rows
from xiphias.datasets.encoding import check_encoded_size
from xiphias.datasets.leakage import compute_rank_correlation, find_leaks
from xiphias.datasets.ordering import OrderedRows, RowOrder
from xiphias.datasets.recognition import split_name
from xiphias.datasets.targets import LabeledRows
from xiphias.errors import InputError, TableWarning

MAX_CATEGORIES = 1000
MAX_AUTOMATIC_CATEGORIES = 50  # up to twice as many, with 50 rows for each

_ID_SUFFIXES = {"id", "uid", "key", "no", "nr", "num", "number", "identifier", "identifiant", "numéro", "numero"}
_ID_PREFIXES = {"id", "unnamed", "identifiant", "numéro", "numero"}
_ID_NAMES = {"index", "row", "record", "trip", "set", "haul", "tow", "station", "site", "marée", "maree", "trait"}


@dataclass(frozen=True, eq=False)
class ScreenedRows:
    """Ordered rows, with the inputs that passed screening."""

    rows: LabeledRows
    order: RowOrder
    inputs: dict[str, Column]  # aligned with `rows`
    excluded_inputs: dict[str, str]  # the reason for each
    input_warnings: dict[str, str]  # for explicit inputs that are suspect
    has_moved_duplicates: bool = False


def screen_inputs(ordered: OrderedRows) -> ScreenedRows:
    """Select the inputs. A suspect input is excluded if it is automatic, and used with a warning if it is explicit."""
    rows, table, roles = ordered.rows, ordered.rows.table, ordered.rows.table.roles
    inputs, reasons, input_warnings = {}, {}, {}
    for name in roles.inputs:
        if name not in table.inputs:
            reasons[name] = "it contains dates"
            continue
        column = take_rows(table.inputs[name], rows.values.row_indices)
        if reason := table.unreadable_inputs.get(name) or _diagnose_constant_column(column):
            reasons[name] = reason
            continue
        if isinstance(column, pd.Categorical):
            reason = _diagnose_categories(name, column, name in roles.explicit_inputs)
        elif table.input_kinds[name] == "number":
            reason = _diagnose_numbers(name, column, rows)
        if reason:
            reasons[name] = reason
        if not reason or name in roles.explicit_inputs:
            inputs[name] = column
    reasons |= find_leaks(inputs, rows)
    inputs = {name: column for name, column in inputs.items() if name in roles.explicit_inputs or name not in reasons}
    for name in inputs:
        if name in table.input_errors:
            raise table.input_errors[name]
        if name in reasons:
            input_warnings[name] = (
                f"The input {name!r} was used as requested, but {reasons[name]}. The error on new rows may be higher."
            )
            warnings.warn(input_warnings[name], TableWarning, stacklevel=4)  # the caller of xi.train or xi.study
    excluded = {name: reasons[name] for name in roles.inputs if name not in inputs}
    if not inputs:
        details = "; ".join(f"{name!r}: {reason}" for name, reason in list(excluded.items())[:8])
        raise InputError(
            f"No usable input remains ({details or 'table has no other column'}). Name at least one column in inputs."
        )
    check_encoded_size(inputs)
    return ScreenedRows(rows, ordered.order, inputs, excluded, input_warnings)


def _diagnose_constant_column(column: Column) -> str | None:
    present = column.codes[column.codes >= 0] if isinstance(column, pd.Categorical) else column[~np.isnan(column)]
    if not len(present):
        return "empty"
    # One value plus missing values is a binary flag, not a constant.
    return "constant" if len(present) == len(column) and (present == present[0]).all() else None


def _diagnose_categories(name: str, column: pd.Categorical, is_explicit: bool) -> str | None:
    """Return why a text column is suspect. Raise if an explicit input has too many categories to encode."""
    category_count, row_count = len(column.categories), len(column)
    if is_explicit and category_count > MAX_CATEGORIES:
        raise InputError(
            f"The input {name!r} has {category_count:,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Merge the rare categories, or remove it from the inputs."
        )
    if category_count > max(row_count / 2, 5):
        return f"it looks like an identifier, with {category_count:,} distinct labels"
    if is_explicit:
        return None
    if category_count > (limit := np.clip(row_count // 50, MAX_AUTOMATIC_CATEGORIES, 2 * MAX_AUTOMATIC_CATEGORIES)):
        return f"it has {category_count:,} categories, and the limit is {limit} unless it is named"
    if _has_identifier_name(name) and category_count > 10:
        positions = pd.Series(np.arange(row_count)).groupby(column.codes)
        if (positions.max() - positions.min()).median() < row_count / 5:  # shorter than a fold
            return "it looks like an identifier, whose labels do not recur in later rows"
    return None


def _diagnose_numbers(name: str, values: Floats, rows: LabeledRows) -> str | None:
    """Return why a numeric column looks like an identifier."""
    is_present = ~np.isnan(values)
    values, has_identifier_name = values[is_present], _has_identifier_name(name)
    if (values != np.trunc(values)).any():
        return None
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 10 or 1800 <= distinct[0] <= distinct[-1] <= 2200:  # years are also consecutive integers
        return None
    is_consecutive = np.median(np.diff(distinct)) == 1
    if is_consecutive and len(distinct) >= (0.95 if has_identifier_name else 1) * len(values):
        return "it looks like a row number"
    if not has_identifier_name and not (is_consecutive and len(distinct) > 31 and distinct[0] in (0, 1)):
        return None
    steps = np.diff(values[np.argsort(rows.values.row_indices[is_present])])
    if has_identifier_name and (steps >= 0).all():
        return "it increases with the row number, like an identifier"
    # Labels are sparse, evenly used, or issued in sequence, so that their frequencies are smoother than chance.
    is_label = (
        not is_consecutive or values.std() > np.ptp(distinct) / 4 or np.square(np.diff(counts)).sum() < len(values)
    )
    if not (is_label if has_identifier_name else np.isin(steps, (0, 1)).all()):
        return None
    means = pd.Series(rows.values.raw_target.numeric_values[is_present]).groupby(values).mean().to_numpy()
    correlation = compute_rank_correlation(distinct, means)
    has_trend = correlation**2 * (len(distinct) - 2) > 3.5**2 * (1 - correlation**2)  # t test
    return None if has_trend else "it looks like an identifier, and the target has no trend along it"


def _has_identifier_name(name: str) -> bool:
    words = split_name(name) or ["unnamed"]
    return words[-1] in _ID_SUFFIXES or words[0] in _ID_PREFIXES or " ".join(words) in _ID_NAMES
