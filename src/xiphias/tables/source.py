"""Source metadata of a table, and the file row numbers that error messages cite."""

import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from xiphias.tables.cells import format_cell

# Stored in `attrs` as one JSON string: pandas deep-copies attrs in every operation, and writes them to Parquet.
_ATTRS_KEY = "xiphias"
_STORED_KEYS = {"file_name": "file", "row_count": "rows", "dropped_rows": "dropped", "has_units_row": "units_row"}
_STORED_KEYS["is_date_order_explicit"] = "date_order_stated"
SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
QUOTED_MARKER_NOTE = "Quoted missing-value markers, such as NA, were kept as labels"
_HASHED_ROW_COUNT, _HASHED_COLUMN_COUNT, _MAX_LISTED_ROWS = 200, 12, 10


@dataclass
class SourceMetadata:
    """The file that a table was read from, and its layout.

    Attributes
    ----------
    file_name, sheet : str
        The file's base name, and the sheet's name if it is a workbook.
    encoding, separator, decimal, date_order : str or None
        The settings used; None where one does not apply or the file gives no evidence for it.
    is_date_order_explicit, is_decimal_explicit : bool
        Whether the user set `date_order` and `decimal`.
    header_row : int
        One-based row number of the header; 0 for a format without a header row.
    has_units_row : bool
        Whether a row of units follows the header.
    row_count : int
        Number of body rows: those below the header and units, including dropped ones.
    dropped_rows : dict of str to list of int
        Zero-based body indices of the non-data rows, by reason. The reason strings are part of the stored format.
    first_year : int or None
        The user's earliest year for dates with a two-digit year.
    notes : dict of str to list of str
        The labels of the reinterpreted columns, by description.
    row_hashes : dict of str to str
        By column, one hash byte for each of some evenly spaced rows, to detect that the index was reassigned.
    """

    file_name: str = ""
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    is_date_order_explicit: bool = False
    header_row: int = 0
    has_units_row: bool = False
    row_count: int = 0
    dropped_rows: dict[str, list[int]] = field(default_factory=dict)
    is_decimal_explicit: bool = False
    first_year: int | None = None
    notes: dict[str, list[str]] = field(default_factory=dict)
    row_hashes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read_metadata(cls, table: pd.DataFrame) -> SourceMetadata:
        """Read the metadata in `table.attrs`, with defaults for what it lacks."""
        record = json.loads(table.attrs.get(_ATTRS_KEY, "{}"))
        return cls(**{name: record.get(_STORED_KEYS.get(name, name), value) for name, value in vars(cls()).items()})

    def write_metadata(self, table: pd.DataFrame) -> None:
        """Store the metadata in `table.attrs`."""
        table.attrs[_ATTRS_KEY] = json.dumps({_STORED_KEYS.get(key, key): value for key, value in vars(self).items()})

    @property
    def name(self) -> str:
        """The file and sheet, as messages cite them."""
        return self.file_name if self.sheet is None else f"{self.file_name} (sheet {self.sheet!r})"

    @property
    def preamble_row_count(self) -> int:
        """The number of rows above the body: titles, header and units."""
        return self.header_row + self.has_units_row

    def get_kept_indices(self) -> np.ndarray:
        """Return the body index of each row in the table."""
        return np.delete(np.arange(self.row_count), [row for rows in self.dropped_rows.values() for row in rows])

    def get_row_number(self, index: int) -> int:
        """Return the one-based row number in the file of the body row `index`."""
        return self.preamble_row_count + 1 + index

    def format_row(self, index: int) -> str:
        """Format the body row `index` with its row number in the file."""
        return f"row {self.get_row_number(index)} of {self.name}"

    def add_note(self, description: str, label: str) -> None:
        """Record that the column `label` was reinterpreted."""
        self.notes[description] = list(dict.fromkeys([*self.notes.get(description, []), label]))

    def record_row_hashes(self, table: pd.DataFrame) -> None:
        """Hash a sample of the cells of `table`, as it was read."""
        sample = table.iloc[:, :_HASHED_COLUMN_COUNT].take(range(0, len(table), len(table) // _HASHED_ROW_COUNT + 1))
        self.row_hashes = {str(label): _hash_cells(column).hex() for label, column in sample.items()}

    def has_original_index(self, table: pd.DataFrame) -> bool:
        """Return whether the index labels of `table` still denote the rows that they denoted when it was read."""
        index, row_count = table.index, len(self.get_kept_indices())
        is_reset = len(index) != row_count and index.equals(pd.RangeIndex(len(index)))
        is_positional = index.dtype.kind == "i" and index.name is None and index.is_unique
        if is_reset or not is_positional or index.min() < 0 or index.max() >= row_count:
            return False
        hashes = {label: bytes.fromhex(text) for label, text in self.row_hashes.items() if label in table}
        if not hashes:
            return not self.row_hashes
        label, step = max(hashes, key=lambda label: len(set(hashes[label]))), row_count // _HASHED_ROW_COUNT + 1
        sample = table.loc[index % step == 0, [label]].iloc[:, 0]
        return bytes(hashes[label][row // step] for row in sample.index) == _hash_cells(sample) != b""


def _hash_cells(column: pd.Series) -> bytes:
    return bytes(zlib.crc32(format_cell(cell).encode(errors="replace")) % 256 for cell in column.tolist())


def format_row_location(table: pd.DataFrame, position: int) -> str:
    """Format the location of a row for an error message.

    Parameters
    ----------
    table : DataFrame
        Any table, or a selection of its rows.
    position : int
        Zero-based row position in `table`.

    Returns
    -------
    str
        The row number in the source file if the index still identifies it, otherwise the index label.
    """
    source, label = SourceMetadata.read_metadata(table), table.index[[position]].tolist()[0]
    if source.has_original_index(table):
        return source.format_row(source.get_kept_indices()[label])
    return f"row {label!r} (by the table's index)"


def list_source_notes(table: pd.DataFrame, columns: Collection[object] | None = None) -> list[str]:
    """List the rows that `read_table` dropped, other than empty ones, and the columns that it reinterpreted.

    Parameters
    ----------
    table : DataFrame
        Any table. One that `read_table` did not return has no notes.
    columns : collection of str, optional
        The labels of the columns to report on. Default: all.

    Returns
    -------
    list of str
        One sentence per reason.
    """
    source, notes = SourceMetadata.read_metadata(table), []
    for reason, rows in source.dropped_rows.items():
        numbers = ", ".join(str(source.get_row_number(row)) for row in rows[:_MAX_LISTED_ROWS])
        suffix = f" and {len(rows) - _MAX_LISTED_ROWS:,} more" * (len(rows) > _MAX_LISTED_ROWS)
        notes += [f"Skipped as {reason}: row{'s' * (len(rows) > 1)} {numbers}{suffix}."] * (reason != "empty")
    for description, labels in source.notes.items():
        if names := [repr(label) for label in labels if columns is None or label in columns]:
            notes.append(f"{description} in {', '.join(names)}.")
    return notes


def describe_source(table: pd.DataFrame) -> str:
    """Describe how a table was read.

    Parameters
    ----------
    table : DataFrame
        A result of `read_table`.

    Returns
    -------
    str
        The shape, the file name, each non-default setting and the counts of skipped rows; then `list_source_notes`.
    """
    source = SourceMetadata.read_metadata(table)
    separator_name = SEPARATOR_NAMES.get(source.separator or "", repr(source.separator))
    first_field = {"dmy": "day", "mdy": "month", "ymd": "year"}.get(source.date_order or "")
    details = [f"{separator_name}-separated"] * (source.separator not in (None, ","))
    details += ["decimal commas"] * (source.decimal == ",") + [f"{first_field}-first dates"] * bool(first_field)
    details += [f"header in row {source.header_row}"] * (source.header_row > 1)
    details += [f"units in row {source.preamble_row_count}"] * source.has_units_row
    details += [f"{len(indices):,} skipped as {reason}" for reason, indices in source.dropped_rows.items()]
    suffix = f" ({', '.join(details)})" if details else ""
    summary = f"Read {len(table):,} rows and {table.shape[1]:,} columns from {source.name or 'the table'}{suffix}."
    return " ".join([summary, *list_source_notes(table)])
