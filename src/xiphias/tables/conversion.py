"""Conversion of a column to numbers, dates or labels, with errors that locate the invalid cell."""

import re
from collections.abc import Callable, Hashable
from typing import Literal

import numpy as np
import pandas as pd

from xiphias.errors import InputError
from xiphias.tables.cells import MISSING_MARKERS, NUMERIC_MISSING_MARKERS, UNCALCULATED_FORMULA, FactorizedColumn
from xiphias.tables.date_parsing import NAT, ParsedDates, convert_numbers_to_dates, remove_timezone, resolve_century
from xiphias.tables.frames import find_column
from xiphias.tables.number_parsing import MALFORMED_NUMBER, ParsedNumbers, strip_units
from xiphias.tables.source import SourceMetadata, format_row_location

type ColumnKind = Literal["number", "date", "text", "empty"]
type CellLocator = Callable[[np.ndarray], str]  # describes the first cell whose value a mask selects

_EXPONENT_CODE = re.compile(r"\d{2,}E\d+")  # such as the ICES rectangle 44E9; scientific notation would be 4.4E10
_ALPHANUMERIC_CODE = re.compile(r"(?=.*\d)(?=.*[A-HJ-NP-Z])[\w/-]+")  # O and I are usually typos for 0 and 1
_SEASON = re.compile(r"(\d{4})[-/](\d\d)")
_MIN_CODE_COUNT, _SAMPLE_ROW_COUNT = 5, 1000


def infer_column_kind(table: pd.DataFrame, name: Hashable) -> ColumnKind:
    """Infer the intended type of a column.

    Parameters
    ----------
    table : DataFrame
        Any table. Metadata from `read_table`, if present, supplies the file's settings and row numbers.
    name : hashable
        The column name, in any case and spacing.

    Returns
    -------
    {"number", "date", "text", "empty"}
        A mostly numeric column with malformed values is "number"; `convert_to_numbers` raises an error for it.
    """
    column = table[find_column(table, name)]
    kind = infer_kind(column, SourceMetadata.read_metadata(table).date_order)
    return "text" if kind == "number" and are_numeric_codes(column) else kind


def infer_kind(column: pd.Series, date_order: str | None) -> ColumnKind:
    """Infer the type of at least half of a sample of `column`. Dates may be in `date_order`, "dmy" or "mdy"."""
    if (column := column.dropna()).empty:
        return "empty"
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.CategoricalDtype):
        return "date" if column.dtype.kind == "M" else "text" if column.dtype.kind == "O" else "number"
    sample = _factorize_values(column.iloc[:: len(column) // _SAMPLE_ROW_COUNT + 1])
    if not len(sample.values) and not len((sample := _factorize_values(column)).values):
        return "text" if len(FactorizedColumn.from_column(column).mask_missing(MISSING_MARKERS).values) > 1 else "empty"
    counts, labels = np.bincount(sample.codes[sample.codes >= 0]), sample.format_labels()
    step = len(labels) // 100 + 1  # the slower parsers need fewer values
    parsed = ParsedNumbers.from_cells(sample.values)
    is_numeric = parsed.valid_mask | [bool(MALFORMED_NUMBER.fullmatch(label)) for label in labels]
    if 2 * counts[is_numeric | (labels == UNCALCULATED_FORMULA)].sum() >= counts.sum():
        # Frequent codes among integers (stations 2001, 2002, 10D, 10G) indicate identifiers, not typos. So does a
        # suffix in a numbering (hauls 16, 17, 17b, 18).
        integers = parsed.point_values[is_numeric]
        code_count = counts[~is_numeric & [bool(_ALPHANUMERIC_CODE.fullmatch(label)) for label in labels]].sum()
        is_numbering = counts.max() == 1 and len(integers) > max(10, 0.9 * np.ptp(integers if len(integers) else [0]))
        has_codes = code_count >= max(_MIN_CODE_COUNT, 0.02 * counts.sum()) or (is_numbering and not is_numeric.all())
        is_integral = np.array_equal(integers, np.trunc(integers))
        return "text" if has_codes and is_integral and not strip_units(sample.values)[2] else "number"
    quantity_count = strip_units(sample.values[::step])[2]
    if quantity_count and 3 * (quantity_count + parsed.valid_mask[::step].sum()) >= 2 * len(labels[::step]):
        return "number"
    if all((years := _SEASON.fullmatch(label)) and (int(years[1]) + 1) % 100 == int(years[2]) for label in labels):
        return "text"
    dates = ParsedDates.from_cells(sample.values[::step])
    is_date = dates.get_valid_mask() | dates.get_valid_mask(date_order)
    return "date" if np.average(is_date, weights=counts[::step]) >= 0.5 else "text"


def are_numeric_codes(column: pd.Series) -> bool:
    """Detect labels that parse as numbers but are not: 44E9, 007 beside 07, or more digits than float64 holds."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind in "iu" and bool((column > 2**53).any())
    cells = _factorize_values(column)
    labels = list(dict.fromkeys(cells.format_labels()))
    integers = [int(label) for label in labels if label.removeprefix("-").isdecimal() and len(label) < 1000]
    exponent_count = sum(bool(_EXPONENT_CODE.fullmatch(label)) for label in labels)
    if exponent_count and all(label.removeprefix("-").isalnum() for label in labels):
        return 2 * exponent_count >= len(integers)
    if not len(integers) == len(labels) > 0:
        return False
    if len(set(integers)) < len(labels) and not any(re.match(r"0\d\d", label) for label in labels):
        # Days, months and counts are typed as both 05 and 5. Unlike codes, they have many values or are seldom padded.
        is_padded = np.array([bool(re.match(r"0\d", label)) for label in cells.format_labels()])
        return len(set(integers)) < 10 and cells.expand_to_rows(is_padded, False).mean() > 0.05
    return len(set(integers)) < len(labels) or max(integers) > 2**53


def _factorize_values(column: pd.Series) -> FactorizedColumn:
    return FactorizedColumn.from_column(column).mask_missing(NUMERIC_MISSING_MARKERS)


def convert_to_numbers(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """Convert a column to numbers.

    Parameters
    ----------
    table : DataFrame
        Any table. Metadata from `read_table`, if present, supplies the file's settings and row numbers.
    name : hashable
        The column name, in any case and spacing.

    Returns
    -------
    ndarray of float64, shape (row_count,)
        NaN for missing values; durations and times of day in hours; coordinates in degrees north or east. It may be a
        read-only view of `table`.

    Raises
    ------
    InputError
        If the column contains dates, or a cell is malformed, infinite or ambiguous.
    """
    column = table[label := find_column(table, name)]
    if column.dtype.kind == "M":
        raise InputError(f"Column {label!r} holds dates, but must be numeric. Choose another column.")
    if column.dtype.kind == "m":
        return column.to_numpy("m8[us]") / np.timedelta64(1, "h")
    if column.dtype.kind in "biuf" and not np.isinf(numbers := column.to_numpy(float, na_value=np.nan)).any():
        return numbers
    cells, locate = _factorize_for_use(table, label, NUMERIC_MISSING_MARKERS)
    return resolve_numbers(cells, strip_units(cells.values)[:2], SourceMetadata.read_metadata(table), locate)


def get_cell_units(column: pd.Series) -> str:
    """Return the unit that `convert_to_numbers` strips from the cells of `column`, or "" if they have none."""
    return strip_units(_factorize_values(column).values)[1] if column.dtype.kind == "O" else ""


def resolve_numbers(
    cells: FactorizedColumn, stripped: tuple[np.ndarray, str], source: SourceMetadata, locate: CellLocator
) -> np.ndarray:
    """Parse `cells`, given their values without the unit and that unit. Return one number per row."""
    parsed = ParsedNumbers.from_cells(stripped[0])
    if (is_invalid := ~parsed.valid_mask | np.isinf(parsed.point_values)).any():
        other_count = cells.expand_to_rows(is_invalid, False).sum() - 1
        raise InputError(
            f"{locate(is_invalid)}, which is not a number{f' in {stripped[1]}' * bool(stripped[1])}"
            f"{f' (nor are {other_count:,} other cells)' * bool(other_count)}. "
            "Correct it or leave it empty; if it marks a missing value, add it to gaps (--gaps); "
            "if the column is categorical, add the column to categories (--categories)."
        )
    if (lacks_percent := parsed.missing_percent_mask).any():
        raise InputError(f"{locate(lacks_percent)}, among percentages. Write % in all its cells, or in none.")
    if (numbers := parsed.resolve_values(source.decimal, source.separator, source.is_decimal_explicit)) is None:
        raise InputError(
            f"{locate(parsed.ambiguous_mask)}, which is ambiguous: its separator may be decimal or thousands. "
            "Set read_table's decimal (--decimal) to ',' or '.'."
        )
    return cells.expand_to_rows(numbers, np.nan)


def convert_to_dates(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """Convert a column to dates. Numbers may be years, YYYYMMDD or spreadsheet serial days.

    Parameters
    ----------
    table : DataFrame
        Any table. Metadata from `read_table`, if present, supplies the file's settings and row numbers.
    name : hashable
        The column name, in any case and spacing.

    Returns
    -------
    ndarray of datetime64[us], shape (row_count,)
        NaT for missing values. Timezone-aware values are converted to UTC.

    Raises
    ------
    InputError
        If a cell is not a date, or its century or the order of day and month is ambiguous or inconsistent.
    """
    column = table[label := find_column(table, name)]
    if column.dtype.kind == "M":
        return remove_timezone(column)
    cells, locate = _factorize_for_use(table, label, NUMERIC_MISSING_MARKERS)
    values = cells.values
    if column.dtype.kind in "iuf":
        numbers = values.astype(float)
        is_year = (numbers < 10_000) & (numbers == np.trunc(numbers))
        values = convert_numbers_to_dates(np.where(is_year, numbers * 10_000 + 101, numbers)).astype(str).astype(object)
    dates = resolve_dates(ParsedDates.from_cells(values), SourceMetadata.read_metadata(table), locate)
    return cells.expand_to_rows(dates, NAT)


def resolve_dates(dates: ParsedDates, source: SourceMetadata, locate: CellLocator) -> np.ndarray:
    """Select the order and the century of `dates`. Return one date per unique value."""
    order = dates.resolve_date_order(source.date_order, source.is_date_order_explicit)
    if (is_invalid := ~dates.get_valid_mask(order)).any():
        expected = f"a date in the order {order}" if source.is_date_order_explicit else "a date"
        raise InputError(f"{locate(is_invalid)}, which is not {expected}. Write it as 2019-03-25, or leave it empty.")
    if not order and not dates.find_consistent_orders():
        raise InputError(
            f"{locate(~dates.get_valid_mask('mdy'))}, with the day first. "
            f"{locate(~dates.get_valid_mask('dmy'))}, with the month first. Write all its dates in one order."
        )
    if not order:
        raise InputError(
            f"{locate(dates.get_ambiguous_mask())}, which is ambiguous: no date shows whether the day or the month "
            "comes first. Set read_table's date_order (--date-order) to dmy or mdy."
        )
    values, is_ambiguous = resolve_century(dates.values_by_order[order], source.first_year)
    if is_ambiguous.any():
        raise InputError(
            f"{locate(is_ambiguous)}, whose century is ambiguous. "
            "Set read_table's first_year (--first-year) to the earliest year that the file may contain."
        )
    return values


def convert_to_labels(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    """Convert a column to category labels, independently of its storage type.

    Parameters
    ----------
    table : DataFrame
        Any table. Metadata from `read_table`, if present, supplies the file's settings and row numbers.
    name : hashable
        The column name, in any case and spacing.

    Returns
    -------
    ndarray of object, shape (row_count,)
        Strings, with None for missing values.
    """
    cells, _ = _factorize_for_use(table, find_column(table, name), frozenset({""}))
    # Spreadsheets autocorrect typed apostrophes to U+2019, but not pasted ones.
    return cells.expand_to_rows(np.array([label.replace("’", "'") for label in cells.format_labels()], object), None)


def _factorize_for_use(
    table: pd.DataFrame, label: Hashable, markers: frozenset[str]
) -> tuple[FactorizedColumn, CellLocator]:
    cells = FactorizedColumn.from_column(table[label]).mask_missing(markers)

    def locate(value_mask: np.ndarray) -> str:
        position = int(np.argmax(cells.expand_to_rows(value_mask, False)))
        text = cells.format_labels()[cells.codes[position]]
        return f"Column {label!r} holds {text[:60]!r} in {format_row_location(table, position)}"

    if (is_formula := cells.format_labels() == UNCALCULATED_FORMULA).any():
        raise InputError(
            f"{locate(is_formula)}, a formula that was saved without its result. Recalculate and save the workbook in "
            f"a spreadsheet program, or add {UNCALCULATED_FORMULA!r} to gaps (--gaps) to treat it as missing."
        )
    return cells, locate
