"""Validation of sample weights."""

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xiphias._typing import Floats
from xiphias.datasets.columns import ColumnReader
from xiphias.errors import InputError
from xiphias.network.labels import check_not_temporal, check_row_alignment
from xiphias.tables import convert_to_numbers, format_row_location
from xiphias.tables.frames import convert_to_pandas

_MIN_RELATIVE_WEIGHT = 1e-100  # squares of weights must not underflow

type SampleWeight = str | ArrayLike | None  # a column name, or one weight per row of the table


def is_column_name(sample_weight: SampleWeight) -> bool:
    """Return whether `sample_weight` names a column."""
    return np.isscalar(sample_weight)


def read_weights(reader: ColumnReader, name: str | None, sample_weight: SampleWeight, is_used: np.ndarray) -> Floats:
    """Read the column `name`, or else the array `sample_weight`, scaled to a maximum of 1.

    Only the rows where `is_used` is true need a valid weight. The others, which are left out anyway, get 1.
    """
    table, subject = reader.table, "sample_weight" if name is None else f"sample_weight={name!r}"
    weights = _convert_array(table, sample_weight) if name is None else reader.read_numeric_column(name)
    if (is_invalid := is_used & ~(np.isfinite(weights) & (weights >= 0))).any():
        row_index = int(is_invalid.argmax())
        value = "missing" if np.isnan(weights[row_index]) else f"{weights[row_index]:g}"
        raise InputError(
            f"{subject} is {value} in {format_row_location(table, row_index)}, and must be a finite number, zero or "
            "more. Correct it, or set it to 0 to leave the row out."
        )
    weights = np.where(is_used, weights / (weights[is_used].max(initial=0) or 1.0), 1.0)
    return np.where(weights > 0, weights.clip(_MIN_RELATIVE_WEIGHT), 0.0)


def _convert_array(table: pd.DataFrame, values: SampleWeight) -> Floats:
    check_row_alignment(table=table, sample_weight=values)
    check_not_temporal("sample_weight", values)
    if isinstance(column := nw.from_native(values, series_only=True, pass_through=True), nw.Series):
        values = convert_to_pandas(column.alias("sample_weight").to_frame().to_native())["sample_weight"]
    if (shape := np.shape(values)) != (len(table),):  # type: ignore[arg-type]
        raise InputError(
            f"sample_weight has shape {shape}, and table has {len(table):,} rows. "
            "Pass one weight per row, or the name of a column."
        )
    return convert_to_numbers(pd.Series(values).set_axis(table.index).to_frame("sample_weight"), "sample_weight")


def count_effective_rows(weights: Floats) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())
