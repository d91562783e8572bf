"""Validated options of `read_table`, and its size limits."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from xiphias.errors import InputError, check_choice, check_integer
from xiphias.tables.date_parsing import DATE_ORDERS, DateOrder
from xiphias.tables.frames import normalize_name
from xiphias.tables.source import SEPARATOR_NAMES

type Separator = Literal[
    ",", ";", "\t", "|", " ", ":", "~", "^", "!", "@", "comma", "semicolon", "tab", "bar", "pipe", "space"
]
type DecimalSeparator = Literal[".", ",", "point", "comma"]

MAX_BYTES = 2 * 2**30  # applies before and after decompression
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000
MAX_SHEET_CELLS = 50_000_000  # lower, because workbook cells are loaded as Python objects

_SEPARATORS = {name: character for character, name in SEPARATOR_NAMES.items()} | {"\\t": "\t", "pipe": "|"}
_SEPARATORS |= {character: character for character in ",;\t| :~^!@"}
_DECIMAL_SEPARATORS = {".": ".", ",": ",", "point": ".", "comma": ","}


@dataclass
class ReadOptions:
    """The keyword arguments of `read_table`, validated and normalised on construction."""

    sheet: str | int | None
    separator: str | None
    decimal: str | None
    date_order: DateOrder | None
    encoding: str | None
    header_row: int | None
    gaps: Any  # a scalar or an iterable; normalised to a list, as are `categories`, `skip_rows` and `keep_rows`
    categories: Any
    as_text: bool
    first_year: int | None
    skip_rows: Any
    keep_rows: Any

    def __post_init__(self) -> None:
        """Validate each option, and replace separator names with their characters."""
        orders = {order: order for order in DATE_ORDERS}
        for name, choices in {"separator": _SEPARATORS, "decimal": _DECIMAL_SEPARATORS, "date_order": orders}.items():
            if (value := getattr(self, name)) is not None:
                check_choice(name, value, tuple(choices))
                setattr(self, name, choices[value])
        for name in ("gaps", "categories", "skip_rows", "keep_rows"):
            value = [] if getattr(self, name) is None else getattr(self, name)
            setattr(self, name, list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value])
        self.skip_rows = {check_integer("skip_rows", row) for row in self.skip_rows}
        self.keep_rows = {check_integer("keep_rows", row) for row in self.keep_rows}
        if self.header_row is not None:
            check_integer("header_row", self.header_row)
        if self.first_year is not None:
            self.first_year = check_integer("first_year", self.first_year, 1700, 2100)
        if self.encoding is not None:
            try:
                self.encoding = codecs.lookup(self.encoding).name
                "".encode(self.encoding)
            except LookupError:
                raise InputError(f"encoding must name a text codec, such as utf-8, not {self.encoding!r}.") from None

    def is_read_as_text(self, name: str | None) -> bool:
        """Return whether `as_text` or `categories` disables number parsing for the column `name`."""
        parts = {normalize_name(part) for part in str(name).split(",")}
        keys = set(map(normalize_name, self.categories))
        return self.as_text or normalize_name(name) in keys or parts <= keys


def check_byte_count(file_name: str, byte_count: int) -> None:
    """Raise InputError if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(f"{file_name} exceeds the limit of {MAX_BYTES >> 30} GiB. Split it, or drop unused columns.")


def check_shape(file_name: str, row_count: int, column_count: int, max_cell_count: int = MAX_CELLS) -> None:
    """Raise InputError if a table exceeds `MAX_COLUMNS` or `max_cell_count`."""
    if column_count > MAX_COLUMNS or row_count * column_count > max_cell_count:
        raise InputError(
            f"{file_name} spans {row_count:,} rows by {column_count:,} columns, and the limits are {MAX_COLUMNS:,} "
            f"columns and {max_cell_count:,} cells. Store one record per row, and drop unused rows, columns or cells."
        )
