"""Typed columns: numbers with missing-value sentinels masked as NaN, or categories."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache, partial

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.datasets.sentinels import (
    TEXT_SENTINELS,
    SentinelCounts,
    count_sentinels,
    detect_sentinels,
    find_ambiguous_sentinel,
    mask_sentinels,
)
from xiphias.errors import InputError
from xiphias.tables import (
    convert_to_dates,
    convert_to_labels,
    convert_to_numbers,
    find_column,
    format_row_location,
    infer_column_kind,
)
from xiphias.tables.cells import NUMERIC_MISSING_MARKERS, FactorizedColumn
from xiphias.tables.column_metadata import ColumnMetadata, get_column_metadata, set_column_metadata
from xiphias.tables.conversion import get_cell_units
from xiphias.tables.frames import convert_to_pandas, normalize_name

MAX_MAGNITUDE = 1e100  # sums of squares must not overflow
_MAX_TYPO_FRACTION = 0.2  # with more malformed cells, a column is not a measurement with typos
_NUMBER = r"[-+]?\d[\d.,\s]*(?:[eE][-+]\d+)?"
_SUFFIXED_CODE = r"\d+[-/ ]?(?:[a-eAB]|bis|ter)"

type Column = np.ndarray | pd.Categorical
type Columns = Mapping[str, Column]
type Sentinels = Mapping[str, float | Iterable[float]]  # by column


def validate_table(table: object, names: Collection[str] = ()) -> pd.DataFrame:
    """Return `table` as a pandas DataFrame whose column names are strings or numbers, with at least any `names`."""
    table = convert_to_pandas(table, names=names)
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"table must be a pandas DataFrame, a polars DataFrame or a pyarrow Table, not {type(table).__name__}. "
            "To read a file, use xi.read_table."
        )
    for name in table.columns.tolist():
        if not isinstance(name, str | int | float):
            raise InputError(
                f"table has the column name {name!r}, and names must be strings or numbers. "
                "Set table.columns to a list of names."
            )
    return table


def validate_sentinels(sentinels: Sentinels | None) -> dict[str, list[float]]:
    """Return the `sentinels` argument as a list of floats for each column."""
    try:
        return {
            name: [float(value) for value in np.ravel(list(values) if isinstance(values, set) else values)]  # type: ignore[arg-type]
            for name, values in ({} if sentinels is None else sentinels).items()
        }
    except AttributeError, TypeError, ValueError:
        raise InputError(
            f"sentinels must map column names to numbers, such as {{'depth': [-1, 999]}}, not {sentinels!r}."
        ) from None


def read_numbers(table: pd.DataFrame, name: str) -> Floats:
    """Convert a column to float64, without masking sentinels."""
    values = convert_to_numbers(table, name)
    if (is_too_large := np.abs(values) > MAX_MAGNITUDE).any():
        row_index = int(is_too_large.argmax())
        raise InputError(
            f"Column {name!r} contains {values[row_index]:g} in {format_row_location(table, row_index)}, and the "
            f"maximum magnitude is {MAX_MAGNITUDE:g}. Correct the cell, or leave it empty."
        )
    return values


def read_days(table: pd.DataFrame, name: str) -> Floats:
    """Convert a date column to days since 1970-01-01."""
    return (convert_to_dates(table, name) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


class ColumnReader:
    """Convert the columns of a training table, recording the sentinels masked and the labels merged in each."""

    def __init__(self, table: pd.DataFrame, sentinels: Sentinels | None = None) -> None:
        self.table = table.copy(deep=False)  # its attrs receive the units that are written in cells
        self.notes: defaultdict[str, list[str]] = defaultdict(list)
        self.sentinels: dict[str, SentinelCounts] = {}
        self.input_errors: dict[str, InputError] = {}
        self.unreadable_inputs: dict[str, str] = {}  # the reason for each
        self.infer_kind = cache(partial(infer_column_kind, table))
        self.declared_sentinels = {find_column(table, k): v for k, v in validate_sentinels(sentinels).items()}

    def read_automatic_input(self, name: str) -> Column:
        """Read a column that screening may exclude. If that fails, defer the error and return approximate numbers."""
        try:
            return self.read_column(name)
        except InputError as error:
            self.input_errors[name] = error
        cells = FactorizedColumn.from_column(self.table[name]).mask_missing(NUMERIC_MISSING_MARKERS)
        labels = pd.Series(cells.format_labels(), dtype=str)
        shapes = labels.str.replace(_NUMBER, "0", regex=True)
        counts = pd.Series(np.bincount(cells.codes[cells.codes >= 0], minlength=len(labels)))
        is_malformed = shapes != counts.groupby(shapes).sum().idxmax()
        digits = labels.str.extract(f"({_NUMBER})")[0].str.replace(",", ".").str.replace(" ", "")
        numbers = pd.to_numeric(digits.mask(is_malformed), errors="coerce").clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        are_codes = is_malformed.any() and labels[is_malformed].str.fullmatch(_SUFFIXED_CODE).all()
        if counts[is_malformed].sum() > _MAX_TYPO_FRACTION * counts.sum() or (are_codes and not (numbers % 1).any()):
            self.unreadable_inputs[name] = f"it mixes numbers with text, such as {labels[is_malformed].iloc[0]!r}"
        return cells.expand_to_rows(numbers.to_numpy(float, na_value=np.nan), np.nan)

    def read_column(self, name: str) -> Column:
        """Read text as categories, dates as days since 1970, and anything else as numbers."""
        if self.infer_kind(name) == "text":
            return self.read_categorical_column(name)
        return read_days(self.table, name) if self.infer_kind(name) == "date" else self.read_numeric_column(name)

    def read_numeric_column(self, name: str) -> Floats:
        """Read numbers, with sentinels masked as NaN."""
        values = read_numbers(self.table, name)
        declared = self.declared_sentinels.get(name)
        if declared is None and (sentinel := find_ambiguous_sentinel(values)):
            raise InputError(
                f"Column {name!r} holds {sentinel:g} in "
                f"{format_row_location(self.table, int((values == sentinel).argmax()))}, which may be a measurement "
                f"or a missing-value sentinel. Pass sentinels={{{name!r}: []}} (--sentinels '{name}=') to keep it, or "
                f"sentinels={{{name!r}: [{sentinel:g}]}} (--sentinels '{name}={sentinel:g}') to read it as missing."
            )
        # A declared sentinel that does not occur is kept for prediction.
        sentinels = detect_sentinels(values) if declared is None else count_sentinels(values, declared)
        if sentinels := dict.fromkeys(declared or (), 0) | sentinels:
            self.sentinels[name] = sentinels
        values, column = mask_sentinels(values, sentinels), self.table[name]
        if isinstance(name, str) and (units := "hours" if column.dtype.kind == "m" else get_cell_units(column)):
            metadata = ColumnMetadata(units, float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
            set_column_metadata(self.table, get_column_metadata(self.table) | {name: metadata})
        return values

    def read_categorical_column(self, name: str) -> pd.Categorical:
        """Read labels, merging those that differ only in case or whitespace under their most frequent spelling."""
        codes, labels = pd.factorize(convert_to_labels(self.table, name))
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
        # The categories of a pandas categorical are explicit, so they are not normalised.
        keys = list(labels if isinstance(self.table[name].dtype, pd.CategoricalDtype) else map(normalize_name, labels))
        spellings = {keys[index]: labels[index].strip() for index in np.argsort(counts, kind="stable")}
        if len(spellings) < len(labels):
            example = next(label for key, label in zip(keys, labels, strict=True) if label != spellings[key])
            self.notes[name].append(f"In {name!r}, labels differing in case or spacing were merged: {example!r}.")
        declared = self.declared_sentinels.get(name)
        for sentinel in TEXT_SENTINELS if declared is None else (f"{value:.15g}" for value in declared):
            if spellings.pop(sentinel, None):
                self.sentinels.setdefault(name, {})[float(sentinel)] = int(counts[np.equal(keys, sentinel)].sum())
        categories = pd.Index(sorted(set(spellings.values())), dtype=object)
        merged_codes = categories.get_indexer([*(spellings.get(key) for key in keys), None])
        return pd.Categorical.from_codes(merged_codes[codes], categories)


def take_rows(column: Column, row_indices: np.ndarray) -> Column:
    """Index `column`, dropping any category that no selected row has."""
    selected = column[row_indices]
    return selected.remove_unused_categories() if isinstance(selected, pd.Categorical) else selected


def factorize_rows(table: pd.DataFrame) -> Indices:
    """Return a code for each row that is equal for equal rows, numbered in order of first appearance."""
    hashes = np.zeros(len(table), np.uint64)
    for _, column in table.items():
        values = FactorizedColumn.from_column(column).codes if column.dtype.kind == "O" else column.to_numpy()
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(values)
    return pd.factorize(hashes)[0]
