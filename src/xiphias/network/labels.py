"""Checks of the row and column labels of pandas, Arrow and polars objects, whose values are used by position."""

from itertools import combinations
from typing import Any

import numpy as np

from xiphias.errors import InputError

type Labels = tuple[str, ...]

# How the names of the date and duration types of NumPy, pandas, Arrow and polars begin.
_TEMPORAL_TYPE_PREFIXES = ("date", "time", "duration")


def get_raw_labels(table: Any) -> tuple[Any, ...]:
    """Return the column labels of a table, of any type, or () for anything else."""
    if isinstance(table, np.ndarray):
        return ()
    # Arrow's `columns` holds the values. The lookup is on the type, since pandas exposes columns as attributes.
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):
            labels = getattr(table, attribute)
            return tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
    return ()


def get_column_names(X: Any) -> Labels | None:
    """Return the column labels of a table if all are strings, and otherwise None."""
    names = get_raw_labels(X)
    return names if names and all(isinstance(name, str) for name in names) else None


def is_default_labels(labels: Labels) -> bool:
    """Return whether `labels` are 0, 1, 2 and so on, which pandas gives to unnamed columns."""
    return all(label == str(index) for index, label in enumerate(labels))


def match_columns(name: str, values: Any, expected: Labels | None, column_count: int) -> Labels | None:
    """Return the labels to keep for later calls. Raise `InputError` if those of `values` differ from `expected`.

    Letter case and surrounding spaces are ignored. Named and numbered columns match each other by position.
    """
    raw_labels = get_raw_labels(values) or _get_series_labels(values, expected, column_count)
    if len(raw_labels) != column_count:  # no labels, or a wrong shape, which the caller reports
        return expected
    labels = tuple(map(str, raw_labels))
    if expected is None or labels == expected:
        return labels
    if all(isinstance(label, int | np.integer) for label in raw_labels):
        if not all(label.isdigit() for label in expected):
            return expected
    elif is_default_labels(expected):
        return labels
    for index, (label, expected_label) in enumerate(zip(labels, expected, strict=True)):
        is_respelled = label not in expected and label.strip().casefold() == expected_label.strip().casefold()
        if label != expected_label and not is_respelled:
            raise InputError(
                f"Column {index} of {name} is {label!r}, but was {expected_label!r} in training. Select the training "
                "columns in their order, rename them, or pass a NumPy array to match columns by position."
            )
    return expected


def _get_series_labels(values: Any, expected: Labels | None, column_count: int) -> tuple[Any, ...]:
    """Return the index of a Series that is one row, or the name of a Series that is the only column."""
    if isinstance(values, np.ndarray) or not hasattr(values, "name"):
        return ()
    index = _get_index(values)
    if column_count > 1:
        return () if index is None else tuple(index)
    if index is not None and len(index) == 1 and tuple(index) == expected:
        return expected
    return (values.name,) if isinstance(values.name, str) and values.name else ()


def _get_index(values: Any) -> Any:
    return values.index if hasattr(values, "iloc") else None


def check_row_alignment(prefix: str = "", **arguments: Any) -> None:
    """Raise `InputError` if the pandas indexes of two `arguments` put the same label in different rows.

    An index that was reset to 0, 1, 2 and so on is compared only with a permutation of itself. `prefix` precedes the
    argument names in the message.
    """
    indexes = [(name, values.index) for name, values in arguments.items() if hasattr(values, "iloc")]
    for (first_name, first), (second_name, second) in combinations(indexes, 2):
        if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
            continue
        is_shared = first.isin(second)
        is_reset = any(np.array_equal(index, np.arange(len(index))) for index in (first, second))
        if is_reset and not (is_shared.all() and second.isin(first).all()):
            continue
        first_codes, second_codes = np.split(first.append(second).factorize()[0], 2)
        if (is_moved := is_shared & (first_codes != second_codes)).any():
            row = is_moved.argmax()
            raise InputError(
                f"{prefix}{first_name} and {prefix}{second_name} have different indexes: row {row} is labelled "
                f"{first[row]} in one and {second[row]} in the other. Pass {second_name}.loc[{first_name}.index] to "
                f"match rows by label, or {second_name}.to_numpy() to match them by position."
            )


def check_not_temporal(name: str, values: Any) -> None:
    """Raise `InputError` if `values` holds dates or durations, whose numeric value depends on their resolution."""
    if labels := get_raw_labels(values):
        types = list(values.schema.types if hasattr(type(values), "column_names") else values.dtypes)
    else:
        types = [values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype]
    type_names = {dtype: str(dtype) for dtype in dict.fromkeys(types)}
    if {"object", "category"} & set(type_names.values()):
        type_names |= {cell_type: cell_type.__name__ for cell_type in set(map(type, np.asarray(values).flat))}
    for dtype, type_name in type_names.items():
        if type_name.lower().startswith(_TEMPORAL_TYPE_PREFIXES):
            is_column_type = labels and not isinstance(dtype, type)
            subject = f"Column {labels[types.index(dtype)]!r} of {name}" if is_column_type else name
            raise InputError(
                f"{subject} holds dates or durations ({type_name}), and must hold numbers. Convert it to a fixed "
                "unit, as in (dates - start) / np.timedelta64(1, 'D'), or use xi.train, which accepts dates."
            )
