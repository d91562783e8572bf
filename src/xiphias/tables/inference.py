"""Dtype inference per column. An ambiguous or malformed column stays text, and raises an error only when used."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from xiphias.errors import InputError
from xiphias.tables.cells import MISSING_MARKERS, NUMERIC_MISSING_MARKERS, FactorizedColumn, format_cell
from xiphias.tables.conversion import are_numeric_codes, infer_kind, resolve_dates, resolve_numbers
from xiphias.tables.date_parsing import NAT, ParsedDates, convert_numbers_to_dates
from xiphias.tables.number_parsing import ParsedNumbers, strip_units
from xiphias.tables.options import ReadOptions
from xiphias.tables.source import QUOTED_MARKER_NOTE, SourceMetadata

_BOOLEANS = {"true": True, "false": False, "vrai": True, "faux": False, "verdadero": True, "falso": False}
_DATE_NAME = re.compile(r"(?<![a-z])date(?![a-z])", re.IGNORECASE)


def infer_dtypes(body: pd.DataFrame, categories: Collection[str], options: ReadOptions, source: SourceMetadata) -> dict:
    """Convert each column of a file to its inferred dtype.

    Parameters
    ----------
    body : DataFrame
        The data rows, with unique string labels.
    categories : collection of str
        Labels of the columns to convert to categorical.
    options : ReadOptions
        The user's `gaps` and `as_text`.
    source : SourceMetadata
        The file's settings. Receives the notes, and the date order on which the unambiguous columns agree.

    Returns
    -------
    dict of str to array-like of shape (row_count,)
        The converted columns, by label.
    """
    columns, date_columns = dict[str, Any](), {}
    for label in body.columns:
        column = body[label]
        if options.as_text:
            is_text = pd.api.types.infer_dtype(column) == "string"
            columns[label] = (column if is_text else column.astype(object).map(format_cell, na_action="ignore")).array
            continue
        column = _mask_gaps(column, options.gaps) if options.gaps else column
        if label in categories or isinstance(column.dtype, pd.CategoricalDtype):
            columns[label] = pd.Categorical(_convert_to_text(column, source))
        elif (kind := infer_kind(column, source.date_order)) == "date" and column.dtype.kind != "M":
            cells = FactorizedColumn.from_column(column).mask_missing(NUMERIC_MISSING_MARKERS)
            columns[label], date_columns[label] = column, (cells, ParsedDates.from_cells(cells.values))
        elif kind == "text":
            columns[label] = _parse_booleans(_convert_to_text(column, source))
        else:
            columns[label] = _convert_numbers(column, source)
    consistent_orders = [dates.find_consistent_orders() for _, dates in date_columns.values()]
    if not source.date_order and len(orders := {orders[0] for orders in consistent_orders if len(orders) == 1}) == 1:
        source.date_order = orders.pop()
    for label, (cells, dates) in date_columns.items():
        try:
            values = resolve_dates(dates, source, str)
        except InputError:
            columns[label] = _convert_to_text(columns[label], source)
            continue
        columns[label] = cells.expand_to_rows(values, NAT)
        if (dates.values_by_order[source.date_order or "dmy"] < np.datetime64("1000")).any():
            source.add_note(f"Two-digit years were read as {values.min()!s:.4} to {values.max()!s:.4}", label)
    return columns


def _mask_gaps(column: pd.Series, gaps: list[object]) -> pd.Series:
    """Mask the cells that equal one of `gaps`, as text or as a number."""
    markers = frozenset(format_cell(marker).strip().lower() for marker in gaps)
    parsed = ParsedNumbers.from_cells(markers)
    sentinels = np.where(np.isnan(parsed.point_values), parsed.comma_values, parsed.point_values)[parsed.valid_mask]
    if column.dtype.kind in "biufmM":
        return column.mask(column.isin(sentinels)) if column.dtype.kind in "iuf" else column
    parsed = ParsedNumbers.from_cells((cells := FactorizedColumn.from_column(column)).values)
    is_sentinel = np.isin(parsed.point_values, sentinels) | np.isin(parsed.comma_values, sentinels)
    return column.mask(cells.select_values(~is_sentinel | parsed.ambiguous_mask).mask_missing(markers).codes < 0)


def _convert_numbers(column: pd.Series, source: SourceMetadata) -> Any:
    label = str(column.name)
    if are_numeric_codes(column):
        source.add_note("Codes that resemble numbers were kept as text", label)
        return _convert_to_text(column, source)
    if column.dtype.kind in "bmM":
        return column.array
    numbers = np.asarray(column)  # nullable dtypes with missing values become float
    if column.dtype.kind not in "iuf":
        cells = FactorizedColumn.from_column(column).mask_missing(NUMERIC_MISSING_MARKERS)
        if len(cells.values) and all(isinstance(value, bool) for value in cells.values):
            return _parse_booleans(pd.Series(cells.expand_to_rows(cells.values, None)).astype(str).array)
        try:
            numbers = resolve_numbers(cells, (cells.values, ""), source, str)
        except InputError:
            if unit := strip_units(cells.values)[1]:
                source.add_note(f"Text is read as a number of {unit}", label)
                return _convert_to_text(column, source)
            # Keep natively stored numbers as objects: as a string, 1.234 would be ambiguous.
            cells = FactorizedColumn.from_column(column).mask_missing(MISSING_MARKERS)
            return pd.Series(cells.expand_to_rows(cells.values, None), dtype=object)
    elif _DATE_NAME.search(label):
        codes, uniques = pd.factorize(numbers)
        if len(dates := convert_numbers_to_dates(uniques)) and not np.isnat(dates).any():
            source.add_note("Numbers were read as dates", label)
            return FactorizedColumn(codes, uniques).expand_to_rows(dates, NAT)
    is_integral = all(np.all((part == np.trunc(part)) & (np.abs(part) <= 2**53)) for part in (numbers[:100], numbers))
    return numbers.astype(np.int64) if numbers.dtype.kind == "f" and is_integral else numbers


def _convert_to_text(column: pd.Series, source: SourceMetadata) -> Any:
    markers = frozenset({""}) if column.name in source.notes.get(QUOTED_MARKER_NOTE, []) else MISSING_MARKERS
    if isinstance(column.dtype, pd.StringDtype):  # vectorised check for a column that needs no cleaning
        labels = column if column.head(1000).is_unique else pd.Series(column.unique())
        is_trimmed = labels.str.fullmatch("[!-~¡-ſ]([ -~¡-ſ]*[!-~¡-ſ])?", na=True).all()  # Latin, so already NFC
        if is_trimmed and not labels.str.lower().isin(markers).any():
            return column.array
    cells = FactorizedColumn.from_column(column).mask_missing(markers)
    return pd.Series(cells.format_labels()).array.take(cells.codes, allow_fill=True)


def _parse_booleans(labels: Any) -> Any:
    """Return `labels` as booleans if all of them are, and otherwise unchanged."""
    column = pd.Series(labels)
    if not all(part.dropna().str.lower().isin(_BOOLEANS).all() for part in (column.head(100), column)):
        return labels
    return column.str.lower().map(_BOOLEANS).astype("boolean" if column.hasnans else bool).array
