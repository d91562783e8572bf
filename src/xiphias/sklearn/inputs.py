"""An estimator's X as typed columns: an array of numbers, or a table with categories, text and dates."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, validate_data

from xiphias.datasets.columns import Column, ColumnReader, read_days, read_numbers
from xiphias.datasets.encoding import CategoricalEncoder, TableEncoder
from xiphias.errors import InputError, TableWarning
from xiphias.model.prediction import read_categorical_input
from xiphias.network.labels import check_not_temporal
from xiphias.tables.frames import convert_to_pandas

_ARRAY_OPTIONS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}

type ColumnKinds = list[str] | None  # "number", "date" or "text" per column; None if X was all numbers


def read_training_data(
    estimator: Any, X: Any, y: Any, **target_options: bool
) -> tuple[dict[str, Column], ColumnKinds, np.ndarray]:
    """Validate `X` and `y`, and record the number and names of the inputs on `estimator`."""
    X, y = convert_to_pandas(X, "X"), convert_to_pandas(y, "y")
    if not isinstance(X, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in X.dtypes):
        check_not_temporal("X", X)
        X, y = validate_data(estimator, X, y, **target_options, **_ARRAY_OPTIONS)
        return _name_columns(X.T), None, y
    y = validate_data(estimator, y=y, **target_options)
    validate_data(estimator, X, skip_check_array=True)
    check_consistent_length(X, y)
    reader, columns = ColumnReader(X), []
    kinds: list[str] = []
    for name, dtype in X.dtypes.items():
        kind = reader.infer_kind(name)
        if kind == "empty":  # new rows may have values, of the column's type
            kind = "date" if dtype.kind == "M" else "number" if dtype.kind in "biufm" else "text"
        kinds.append(kind)
        columns.append(reader.read_categorical_column(name) if kind == "text" else _read_numeric_input(X, name, kind))
    return _name_columns(columns), kinds, y


def read_new_columns(estimator: Any, X: Any, kinds: ColumnKinds, encoder: TableEncoder) -> dict[str, Column]:
    """Read `X` as `read_training_data` read the training rows. Warn of categories that those did not have."""
    X = convert_to_pandas(X, "X")
    if kinds is None:
        check_not_temporal("X", X)
        return _name_columns(validate_data(estimator, X, reset=False, **_ARRAY_OPTIONS).T)
    if np.ndim(X) != 2:
        raise InputError(f"X has shape {np.shape(X)}, and must be a table with the {len(kinds)} columns given to fit.")
    validate_data(estimator, X, reset=False, skip_check_array=True)
    table, columns = pd.DataFrame(X), []
    for name, kind, column_encoder in zip(table.columns, kinds, encoder.encoders.values(), strict=True):
        if isinstance(column_encoder, CategoricalEncoder):
            column = read_categorical_input(table, name, column_encoder.labels)
            columns.append(column.values)
            for note in column.notes:
                warnings.warn(note, TableWarning, stacklevel=4)
        else:
            columns.append(_read_numeric_input(table, name, kind))
    return _name_columns(columns)


def _read_numeric_input(table: pd.DataFrame, name: str, kind: str) -> Column:
    return read_days(table, name) if kind == "date" else read_numbers(table, name)


def _name_columns(columns: Any) -> dict[str, Column]:
    return {f"x{index}": column for index, column in enumerate(columns)}
