"""Separation of data rows from titles, headers and notes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from xiphias.errors import InputError
from xiphias.tables.cells import MISSING_MARKERS, format_cell
from xiphias.tables.date_parsing import ParsedDates
from xiphias.tables.number_parsing import ParsedNumbers
from xiphias.tables.options import ReadOptions
from xiphias.tables.source import SourceMetadata
from xiphias.tables.totals import find_summary_rows

HEAD_ROW_COUNT = 200  # rows examined to detect the layout

_MAX_FOOTER_ROWS = 20
# A phrase, an SQL row count, a divider, or the label of a total whose cells are empty.
_FOOTNOTE = re.compile(r"[^\W\d]{2}.*[ :]|^\(\d+ \w+|^\W+$|^(?i:totals?|totaux)$")

type Row = Sequence[str]
type RawTable = tuple[list[str | None], pd.DataFrame]  # each column's name, if any, and the rows below the header


def locate_header(head: Sequence[list[str]], header_row: int | None, source: SourceMetadata) -> list[str]:
    """Locate the header below any titles. In a two-row header, the upper row fills the lower row's empty cells.

    Parameters
    ----------
    head : sequence of list of str
        The first rows of the file, as stripped strings.
    header_row : int or None
        The one-based row number set by the user, or None to detect it.
    source : SourceMetadata
        Receives `header_row` and `has_units_row`.

    Returns
    -------
    list of str
        The cells of the header.
    """
    nonempty_rows = {row_number: row for row_number, row in enumerate(head, 1) if any(row)}
    if not nonempty_rows:
        raise InputError(f"{source.name} is empty. It must contain a header row and data rows.")
    if header_row is not None and header_row not in nonempty_rows:
        raise InputError(
            f"header_row={header_row} is an empty or nonexistent row of {source.name}. "
            "Set header_row (--header-row) to the row of the column names."
        )
    row_number = header_row or _find_header_row(nonempty_rows)
    cells = nonempty_rows[row_number]
    if not header_row and ParsedNumbers.from_cells(filter(None, cells)).valid_mask.all():
        raise InputError(
            f"Row {row_number} of {source.name} contains only numbers, but must contain the column names. "
            f"Add a header row, or set header_row={row_number} (--header-row {row_number}) to use these as names."
        )
    upper_row = nonempty_rows.get(row_number - 1, [])
    if sum(map(bool, upper_row)) > 1 and _is_text_row(upper_row) and not _is_title(upper_row):
        cells = [lower or upper for lower, upper in zip(cells, upper_row, strict=False)] + cells[len(upper_row) :]
    next_rows = head[row_number : row_number + 11]
    source.header_row = row_number
    source.has_units_row = row_number + 1 in nonempty_rows and _is_units_row(next_rows[0], next_rows[1:])
    return cells


def _find_header_row(rows: Mapping[int, Row]) -> int:
    filled_columns = {row_number: {index for index, cell in enumerate(row) if cell} for row_number, row in rows.items()}
    typical_width = sorted(map(len, filled_columns.values()))[len(rows) * 3 // 4]
    header = next(row_number for row_number in rows if len(filled_columns[row_number]) > typical_width / 2)
    # A title may span several cells. The header is then a later text row that is either wider, or separated from
    # the title and followed by data.
    for row_number in (later for later in rows if later > header):
        is_full = len(filled_columns[row_number]) >= typical_width
        if _is_text_row(rows[row_number]):
            # Column 0 always counts, because an index column is often unnamed.
            is_wider = len(filled_columns[row_number] | {0}) > len(filled_columns[header] | {0})
            is_separated = _is_title(rows[header]) or row_number - 1 not in rows
            if is_wider or (is_full and is_separated and not _is_text_row(rows.get(row_number + 1, ()))):
                header = row_number
        elif is_full and not _is_title(rows[row_number]):
            break
    return header


def _is_title(row: Row) -> bool:
    first_cell = next(filter(None, row))
    return first_cell.endswith(":") or first_cell.startswith("# ")


def get_number_or_date_mask(cells: Sequence[str]) -> np.ndarray:
    """Return a mask of the `cells` that parse as a number or a date."""
    return ParsedNumbers.from_cells(cells).valid_mask | ParsedDates.from_cells(np.array(cells, object)).get_valid_mask()


def _is_text_row(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return not any(cell.lower() in MISSING_MARKERS for cell in cells) and not get_number_or_date_mask(cells).any()


def _is_units_row(row: Row, following_rows: Sequence[Row]) -> bool:
    """Detect text such as m or (°C) above numeric columns, with empty cells above text columns."""
    if not _is_text_row(row):
        return False
    score = 0
    for cell, column in zip(row, zip_longest(*following_rows, fillvalue=""), strict=False):
        is_bracketed = bool(re.fullmatch(r"\(.*\)|\[.*\]", cell))
        if is_bracketed or (cell and not cell[0].isdigit() and get_number_or_date_mask(column).any()):
            score += 1 + is_bracketed
        elif cell not in ("", "-"):
            return False
    return score >= 2


def clean_column_names(header: Sequence[object], width: int) -> list[str | None]:
    """Return `width` names from `header`, with whitespace collapsed and None for unnamed columns."""
    names = [unicodedata.normalize("NFC", " ".join(format_cell(cell).split())) or None for cell in header]
    return (names + [None] * width)[:width]


def make_unique_labels(names: Sequence[str | None]) -> list[str]:
    """Make `names` unique: an unnamed third column becomes "column 3", and a second "sst" becomes "sst (2)"."""
    labels: dict[str, None] = {}
    original_names, duplicate_counts = set(names), Counter[str]()
    for index, name in enumerate(names, 1):
        label = base_label = name or f"column {index}"
        while label in labels or (label != name and label in original_names):
            duplicate_counts[base_label] += 1
            label = f"{base_label} ({duplicate_counts[base_label] + 1})"
        labels[label] = None
    return list(labels)


def find_empty_rows(body: pd.DataFrame) -> list[int]:
    """Return the indices of the rows of `body` whose cells are all missing or whitespace."""
    indices = np.arange(len(body))
    for _, column in sorted(body.items(), key=lambda item: item[1].dtype.kind == "O"):  # numeric first: faster
        if len(indices):
            indices = indices[_get_blank_mask(column.iloc[indices])]
    return indices.tolist()


def find_non_data_rows(
    table: RawTable,
    empty_indices: list[int],
    options: ReadOptions,
    source: SourceMetadata,
    heading_indices: Sequence[int] = (),
) -> None:
    """Record the empty rows, repeated headers, notes and totals of `table` in `source.dropped_rows`.

    With `options.as_text`, only `empty_indices` are recorded. The user's `keep_rows` and `skip_rows` never are.
    """
    (names, body), first_row = table, source.get_row_number(0)
    records, skipped = ({row - first_row for row in rows} for rows in (options.keep_rows, options.skip_rows))
    source.row_count = len(body)

    def drop_rows(reason: str, indices: Sequence[int]) -> None:
        if new_indices := set(indices) - records - skipped:
            source.dropped_rows[reason] = sorted({*source.dropped_rows.get(reason, []), *new_indices})
            skipped.update(new_indices)

    drop_rows("empty", empty_indices)
    if not options.as_text and body.shape[1] > 1:
        drop_rows("repeated names", _find_repeated_headers(body, names))
        single_cells = body.iloc[find_empty_rows(body.iloc[:, 1:]), 0]
        drop_rows("notes or totals", [index for index, cell in single_cells.items() if str(cell).startswith("# ")])
        drop_rows("notes or totals", heading_indices)
        drop_rows("notes or totals", _find_footnotes(body, skipped))
        if len(rows := np.flatnonzero(~body.index.isin(skipped))):
            drop_rows("notes or totals", find_summary_rows(body, rows, records, source))


def _get_blank_mask(column: pd.Series) -> np.ndarray:
    is_blank = column.isna() | (column.astype(str).str.strip().eq("") if column.dtype.kind == "O" else False)
    return is_blank.to_numpy()


def _find_repeated_headers(body: pd.DataFrame, names: Sequence[str | None]) -> list[int]:
    """Find copies of the header, which concatenated files contain."""
    for index, name in sorted(enumerate(names), key=lambda item: body[item[0]].dtype.kind == "O"):
        if name and len(body):
            body = body[body[index].astype(str).str.strip() == name] if body[index].dtype.kind == "O" else body[:0]
    return body.index.tolist()


def _find_footnotes(body: pd.DataFrame, skipped_indices: set[int]) -> list[int]:
    """Find the trailing rows that are mostly empty and start with a phrase."""
    footnotes: list[int] = []
    for index in (index for index in range(len(body) - 1, 0, -1) if index not in skipped_indices):
        cells = body.iloc[index][~_get_blank_mask(body.iloc[index])]
        if not 0 < len(cells) < max(2, body.shape[1] / 2) or len(footnotes) == _MAX_FOOTER_ROWS:
            break
        text, has_number = str(cells.iloc[0]).strip(), any(re.match(r"-?\d", str(cell)) for cell in cells.iloc[1:])
        is_separated = ":" in text or (index - 1 in skipped_indices and not has_number)
        resembles_data = (has_number or _FOOTNOTE.search(str(body.iat[0, 0]))) and not is_separated
        is_category = (body[cells.index[0]] == cells.iloc[0]).sum() > 1
        if resembles_data or is_category or not _FOOTNOTE.search(text) or get_number_or_date_mask([text])[0]:
            break
        footnotes.append(index)
    return footnotes
