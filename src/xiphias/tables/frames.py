"""Conversion between pandas and other table libraries, and column lookup by name."""

import unicodedata
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from xiphias.errors import InputError, suggest_closest_match
from xiphias.tables.source import SourceMetadata

_MAX_LISTED_COLUMNS = 40
_TYPOGRAPHIC_REPLACEMENTS = str.maketrans({"’": "'", "\u200b": None, "\ufeff": None})

type Table = Any  # a pandas or polars DataFrame, or a pyarrow Table


def is_table(values: object) -> bool:
    """Return whether `values` is a table of a library that narwhals supports, eager or lazy."""
    return isinstance(values, pd.DataFrame) or nw.dependencies.is_into_dataframe(values) or _is_lazy(values)


def _is_lazy(values: object) -> bool:
    return isinstance(nw.from_native(values, pass_through=True), nw.LazyFrame)


def convert_to_pandas(table: Any, parameter: str = "table", names: Collection[Hashable] = ()) -> Any:
    """Convert a polars or pyarrow table to pandas, with no need of pyarrow for polars. Return anything else unchanged.

    Parameters
    ----------
    table : object
        The argument to convert.
    parameter : str, default "table"
        Its name in error messages.
    names : collection of hashable, optional
        The columns that are needed. If the table has them all, no other is converted.

    Returns
    -------
    DataFrame or object
        A converted table is indexed by row position.
    """
    if isinstance(table, pd.DataFrame | np.ndarray):
        return table
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"{parameter} has duplicate column names. Give each column a unique name.") from error
    if isinstance(frame, nw.LazyFrame):
        raise InputError(
            f"{parameter} is a lazy {type(table).__name__}, and its rows must be in memory, in a fixed order. "
            f"Collect it first, as with {parameter}.collect() in polars."
        )
    if not isinstance(frame, nw.DataFrame):
        return table
    selected = list(map(str, names)) if names and set(names) <= set(frame.columns) else frame.columns
    columns = {name: _convert_column(frame.get_column(name)) for name in selected}
    return pd.DataFrame(columns, pd.RangeIndex(len(frame)), copy=False)


def _convert_column(column: nw.Series) -> Any:
    dtype = column.dtype
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128):  # text gives the nearest float, so 99.9 stays 99.9
        return column.cast(nw.String).cast(nw.Float64).to_numpy()
    if (dtype.is_integer() or dtype.is_boolean()) and column.null_count():
        array_type = pd.arrays.BooleanArray if dtype.is_boolean() else pd.arrays.IntegerArray
        return array_type(column.fill_null(False if dtype.is_boolean() else 0).to_numpy(), column.is_null().to_numpy())
    if dtype in (nw.Categorical, nw.Enum):
        return pd.Categorical(column.cast(nw.String).to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.String, nw.Date, nw.Datetime, nw.Duration):
        return column.to_numpy()
    return np.fromiter(column.to_list(), object, len(column))


def convert_from_pandas(result: pd.Series | pd.DataFrame, table: Table, copied_names: Collection[str] = ()) -> Any:
    """Convert a result on the rows of `table` to the library of `table`. NaN becomes null, and names become strings.

    Parameters
    ----------
    result : Series or DataFrame
        On the index of `convert_to_pandas(table)`, or a subset of it in any order.
    table : pandas or polars DataFrame, or pyarrow Table
        The caller's table. For pandas, `result` is returned unchanged.
    copied_names : collection of str, optional
        The columns of `result` that came from `table`. They are taken from it again, so they keep their types.

    Returns
    -------
    object
        A table, or for a Series a column: a polars Series or a pyarrow ChunkedArray.
    """
    if isinstance(table, pd.DataFrame):
        return result
    frame = nw.from_native(table, eager_only=True)

    def convert_column(column: pd.Series) -> nw.Series:
        if column.name in copied_names:
            return frame.get_column(str(column.name))[result.index.to_numpy()]
        values = column.to_numpy() if column.dtype.kind in "biuf" else column.tolist()
        converted = nw.new_series(str(column.name), values, backend=frame.implementation)
        return converted.fill_nan(None) if column.dtype.kind == "f" else converted

    if isinstance(result, pd.Series):
        return convert_column(result).to_native()
    columns = {str(name): convert_column(column).to_native() for name, column in result.items()}
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def select_last_columns(table: Table, column_count: int) -> Table:
    """Return the last `column_count` columns of `table`, in its library."""
    if isinstance(table, pd.DataFrame):  # its names may repeat, which narwhals rejects
        return table.iloc[:, -column_count:]
    return nw.from_native(table, eager_only=True)[:, -column_count:].to_native()


def normalize_name(name: object) -> str:
    """Return the comparison key of `name`, which ignores case, spacing and Unicode normal form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).translate(_TYPOGRAPHIC_REPLACEMENTS).casefold().split())


def find_column(table: pd.DataFrame, name: Hashable) -> Any:
    """Find the label of a column. An exact match takes precedence over a normalised one.

    Parameters
    ----------
    table : DataFrame
        The table to search.
    name : hashable
        The column name, in any case and spacing.

    Returns
    -------
    hashable
        The label in `table.columns`.

    Raises
    ------
    InputError
        If no column matches, or several do.
    """
    # NumPy's savetxt writes "# " before the first name.
    labels, key = table.columns.tolist(), normalize_name(name).removeprefix("# ")
    matches = [label for label in labels if label == name]
    matches = matches or [label for label in labels if normalize_name(label).removeprefix("# ") == key]
    if len(matches) == 1:
        return matches[0]
    source_name = SourceMetadata.read_metadata(table).name or "the table"
    if matches:
        raise InputError(
            f"The name {name!r} matches {len(matches)} columns in {source_name}: {', '.join(map(repr, matches))}. "
            "Give each column a unique name."
        )
    label_list = ", ".join(map(repr, labels[:_MAX_LISTED_COLUMNS])) + ", ..." * (len(labels) > _MAX_LISTED_COLUMNS)
    suggestion = suggest_closest_match(name, labels)
    raise InputError(f"There is no column {name!r} in {source_name}.{suggestion} Its columns are {label_list}.")


def find_columns(table: pd.DataFrame, names: Iterable[Hashable] | str) -> list[Any]:
    """Find the labels of several columns, as `find_column` does.

    Parameters
    ----------
    table : DataFrame
        The table to search.
    names : str or iterable of hashable
        Column names. Consecutive items are rejoined if they form a label that contains commas, since the command
        line splits "depth, m" into "depth" and "m".

    Returns
    -------
    list of hashable
        Labels in `table.columns`, in the order of `names`.
    """
    remaining: list[Hashable] = [names] if isinstance(names, str) else list(names)
    labels_by_parts = {tuple(map(normalize_name, str(label).split(","))): label for label in table if "," in str(label)}
    labels = []
    while remaining:
        keys = tuple(map(normalize_name, remaining)) if labels_by_parts else ()
        longest_match = max((parts for parts in labels_by_parts if keys[: len(parts)] == parts), key=len, default=())
        labels.append(find_column(table, labels_by_parts[longest_match] if longest_match else remaining[0]))
        del remaining[: len(longest_match) or 1]
    return labels
