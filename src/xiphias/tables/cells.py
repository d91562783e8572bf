"""Dictionary encoding of text and mixed columns, so that each unique value is parsed once."""

import datetime
import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

_SPREADSHEET_ERRORS = "#n/a #na #div/0! #value! #valeur! #ref! #num! #nombre! #name? #nom? #null! #nul!"
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?", *_SPREADSHEET_ERRORS.split()}
)
# Missing only in numeric and date columns: in text columns these may be categories (no bait, North Dakota).
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {
    *("-", "--", "---", "–", "—", ".", "..", "...", "…", "/", "*", "??", "n.a", "none", "nil", "missing", "unknown"),
    *("nd", "n.d.", "n.d", "n/d", "nc", "n.c.", "nr", "s.o.", "s/o", "no data", "manquant", "inconnu", "(null)"),
    *("s/d", "sin dato", "sin datos", "0000-00-00", "0000-00-00 00:00:00"),  # the last two are MySQL's
}
UNCALCULATED_FORMULA = "#UNCALCULATED!"  # replaces a workbook formula that was saved without its result
# Text that a spreadsheet would evaluate, after any escaping apostrophes. Signs, numbers and angles are not formulas.
FORMULA = re.compile(r"'*\s*(?![+-][\d\s.,'’\"°%]*(?:[eE][+-]?\d+|[NSEWO])?\Z)[=+@-].", re.DOTALL)


@dataclass(frozen=True)
class FactorizedColumn:
    """A column stored as unique values and one code per row.

    Attributes
    ----------
    codes : ndarray of int, shape (row_count,)
        Index into `values`, or -1 for a missing value.
    values : ndarray of object, shape (value_count,)
        Stripped strings, and any numbers or dates that the file stored natively.
    """

    codes: np.ndarray
    values: np.ndarray

    @classmethod
    def from_column(cls, column: pd.Series) -> FactorizedColumn:
        """Factorize `column`, stripping strings and normalising them to NFC."""
        try:
            codes, uniques = pd.factorize(column)
        except TypeError, NotImplementedError:  # unhashable cells, such as lists
            codes, uniques = pd.factorize(column.astype(object).map(str, na_action="ignore"))
        normalize = unicodedata.normalize  # macOS may store accents as combining characters
        values = [normalize("NFC", value.strip()) if isinstance(value, str) else value for value in uniques.tolist()]
        return cls(codes, np.fromiter(values, object, len(values)))

    def mask_missing(self, markers: frozenset[str]) -> FactorizedColumn:
        """Mark as missing the strings whose lower-case form is in `markers`."""
        keep = np.array([not isinstance(value, str) or value.lower() not in markers for value in self.values], bool)
        return self.select_values(keep)

    def select_values(self, value_mask: np.ndarray) -> FactorizedColumn:
        """Keep the values where `value_mask` is true, and mark the others as missing."""
        if value_mask.all():
            return self
        codes = self.expand_to_rows(np.where(value_mask, np.cumsum(value_mask) - 1, -1), -1)
        return FactorizedColumn(codes, self.values[value_mask])

    def expand_to_rows(self, per_value: np.ndarray, fill_value: object) -> np.ndarray:
        """Expand one result per unique value to one per row, with `fill_value` in missing rows."""
        return np.append(per_value, np.array([fill_value], per_value.dtype))[self.codes]

    def format_labels(self) -> np.ndarray:
        """Return the unique values as an object array of strings."""
        return np.array([value if type(value) is str else format_cell(value) for value in self.values], object)


def format_cell(cell: object) -> str:
    """Format `cell` independently of its storage type: "7", 7 and 7.0 all give "7"."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else str(cell)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
