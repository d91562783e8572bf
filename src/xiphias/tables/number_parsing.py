"""Parsing of numeric strings, with either decimal separator and any thousands separator, and of quantities."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number

import numpy as np

from xiphias.tables.angle_parsing import parse_angle

_TO_ASCII = str.maketrans("−–\u00a0\u202f\u2009’", "--   '")
_OPPOSITE_SEPARATOR = {".": ",", ",": "."}
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(?:\d*|[1-9]\d{{0,2}}([ '{thousands}])\d{{3}}(?:\1\d{{3}})*)(?:[{decimal}]\d*)?"
        r"(?:[eE][+-]?\d+)?( ?%)?",
        re.ASCII,
    )
    for decimal, thousands in _OPPOSITE_SEPARATOR.items()
}
_TO_FLOAT_SYNTAX = {
    decimal: str.maketrans(decimal, ".", f" '%{thousands}") for decimal, thousands in _OPPOSITE_SEPARATOR.items()
}
# Invalid numbers that still indicate a numeric column: a bound, a measurement with its unit, infinity.
MALFORMED_NUMBER = re.compile(
    r"[<>≤≥~$€£]=? ?-?[\d.,]+|\([\d.,]+\)|-?\d+[.,]\d+ ?[^\d\s.][^\d\s]{0,3}|[+-]?inf(inity)?", re.IGNORECASE
)
_DURATION = re.compile(
    r"(?:(\d+) days?,? )?(\d+)(?::| ?[hH] ?)([0-5]\d)(?::([0-5]\d\.?\d*)| ?mi?n?)?\s?(?:([AaPp])\.? ?[Mm]\.?)?"
)
_HEMISPHERE = re.compile(r"\d.*([NSEWO])|([NSEWO]) ?\d+[°º.].*")  # N1 is a code
# The spellings of each unit, under the name that a model records and pint converts.
_UNITS = {
    "m": "m|mts?|met(?:er|re|ro)s?|mètres?",
    "nmi": "nmi?|NM",
    "fathom": "fms?|fathoms?|brasses?|brazas?",
    "ft": "ft|feet|pieds?",
    "kg": "[kK][gG]s?|kilos?",
    "t": "t|tonnes?|toneladas?",
    "lb": "lbs?",
    "hours": "h|hrs?|hours?|heures?|horas?",
    "min": "mins?|minut[eo]s?",
    "days": "days?|jours?|d[ií]as?",
    "°": "[°º]",
    "°C": "[°º] ?C",
    "°F": "[°º] ?F",
    "knots": "kn|kts?|knots?|n(?:œ|oe)uds?|nudos?",
    "psu": "psu|PSU|ppt|‰",
    "": "[mck]m|in|m?g|s|k?m/[sh]|[mµ]g/[lL]|[$€£]",  # one spelling each
}
_MEASUREMENT = re.compile(rf"([$€£]?) ?([+−-]?\d(?:[\d.,\s]*\d)?)\s?(?:({')|('.join(_UNITS.values())}))?")


def parse_number(cell: object, decimal: str) -> float:
    """Parse `cell` with `decimal` as the decimal separator; return NaN if it is not a number."""
    if not isinstance(cell, str):
        is_real = isinstance(cell, Number | np.bool_) and not isinstance(cell, complex)
        return float(cell) if is_real else math.nan  # type: ignore[arg-type]
    text = cell if cell.isascii() else cell.translate(_TO_ASCII)
    match = _NUMBER_PATTERNS[decimal].fullmatch(text)
    if not match:
        return math.nan
    number = float(text.translate(_TO_FLOAT_SYNTAX[decimal]))
    return number / 100 if match[2] else number


def strip_units(cells: np.ndarray) -> tuple[np.ndarray, str, int]:
    """Remove the most frequent unit from `cells` such as 4:49, 12S or 30 kg.

    Returns
    -------
    cells : ndarray of object, shape (cell_count,)
        Numbers or numeric strings. A cell in another unit or none is replaced by "", unless it is zero.
    unit : str
        The unit. It is "", and `cells` are unchanged, unless more cells have a unit than are plain numbers.
    count : int
        The number of cells that have any unit, or 0 if only their `unit` differs, as in the codes 7d and 7g.
    """
    values, units = zip(*map(_split_quantity, cells), strict=True) if len(cells) else ((), ())
    unit_counts = Counter(filter(None, units))
    if not unit_counts or unit_counts.total() <= sum(parse_number(cell, ".") != 0 for cell in cells) / 2:
        return cells, "", 0
    unit, count = unit_counts.most_common(1)[0]
    stripped = [value if own == unit or value in ("0", 0) else "" for value, own in zip(values, units, strict=True)]
    return np.array(stripped, object), unit, unit_counts.total() if count > 2 or count == len(cells) > 2 else 0


def _split_quantity(cell: object) -> tuple[object, str]:
    if parts := _DURATION.fullmatch(text := str(cell)):
        days, hours, minutes, seconds = (float(part or 0) for part in parts.groups()[:4])
        hours = hours % 12 + 12 * (parts[5] in "pP") if parts[5] else hours
        return 24 * days + hours + minutes / 60 + seconds / 3600, "hours"
    if parts := _HEMISPHERE.fullmatch(text):
        is_latitude = (parts[1] or parts[2]) in "NS"
        with suppress(ValueError):
            degrees, _ = parse_angle(text, "latitude" if is_latitude else "longitude")
            if abs(degrees) <= (90 if is_latitude else 180):
                return degrees, "degrees north" if is_latitude else "degrees east"
    if (parts := _MEASUREMENT.fullmatch(text)) and (index := parts.lastindex or 0) > 2:
        return parts[2], list(_UNITS)[index - 3] or parts[index]
    if parts and parts[1]:
        return parts[2], parts[1]
    return cell, ""


@dataclass(frozen=True)
class ParsedNumbers:
    """Cells parsed once with each decimal separator.

    Attributes
    ----------
    cells : ndarray of object, shape (cell_count,)
        The unparsed cells.
    point_values, comma_values : ndarray of float64, shape (cell_count,)
        The values with a decimal point and with a decimal comma; NaN where parsing fails.
    """

    cells: np.ndarray
    point_values: np.ndarray
    comma_values: np.ndarray

    @classmethod
    def from_cells(cls, cells: Iterable[object]) -> ParsedNumbers:
        """Parse `cells` with both decimal separators."""
        values = np.fromiter(cells, object)
        return cls(values, *(np.array([parse_number(cell, decimal) for cell in values], float) for decimal in ".,"))

    @property
    def valid_mask(self) -> np.ndarray:
        """Cells that are a number with at least one separator."""
        return ~(np.isnan(self.point_values) & np.isnan(self.comma_values))

    @property
    def ambiguous_mask(self) -> np.ndarray:
        """Cells such as 1,234, which are a different number with each separator."""
        return (self.point_values < self.comma_values) | (self.point_values > self.comma_values)

    @property
    def missing_percent_mask(self) -> np.ndarray:
        """Cells such as 15 in a column that also contains 12%, which is parsed as 0.12."""
        has_percent = np.array([isinstance(cell, str) and cell.endswith("%") for cell in self.cells], bool)
        return has_percent.any() & ~has_percent & (np.abs(np.fmax(self.point_values, self.comma_values)) > 1)

    def detect_decimal(self) -> str | None:
        """Return the decimal separator that more cells require, or None on a tie."""
        votes = self._count_votes()
        return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)

    def resolve_values(self, file_decimal: str | None, separator: str | None, is_explicit: bool) -> np.ndarray | None:
        """Select the decimal separator of one column and return its values.

        Parameters
        ----------
        file_decimal : {".", ","} or None
            The file's decimal separator, if known.
        separator : str or None
            The file's field separator, if it is delimited text.
        is_explicit : bool
            Whether the user set `file_decimal`, which then overrides the evidence in the column.

        Returns
        -------
        ndarray of float64, shape (cell_count,), or None
            NaN where a cell is not a number. None if the decimal separator is ambiguous.
        """
        decimal = file_decimal if is_explicit else self._resolve_decimal(file_decimal, separator)
        if decimal is None:
            return None
        values = {".": self.point_values, ",": self.comma_values}
        return np.where(np.isnan(values[decimal]), values[_OPPOSITE_SEPARATOR[decimal]], values[decimal])

    def _count_votes(self) -> dict[str, int]:
        """Count, for each decimal separator, the cells that parse with it only."""
        point_fails, comma_fails = np.isnan(self.point_values), np.isnan(self.comma_values)
        return {".": int(np.sum(comma_fails & ~point_fails)), ",": int(np.sum(point_fails & ~comma_fails))}

    def _resolve_decimal(self, file_decimal: str | None, separator: str | None) -> str | None:
        ambiguous_cells = self.cells[self.ambiguous_mask]
        if not len(ambiguous_cells):
            return "."
        votes = self._count_votes()
        candidates = [decimal for decimal, count in votes.items() if count]
        if candidates:
            # One typo, such as 1,20 among 1,200 and 1,350, must not override the file's separator.
            decimal = candidates[0]
            is_supported = file_decimal in (None, decimal) or votes[decimal] > max(1, len(ambiguous_cells) / 30)
            return decimal if len(candidates) == 1 and is_supported else None
        if file_decimal == "," and all("." in str(cell) for cell in self.cells):
            # Coordinates such as 45.123 occur in decimal-comma files. Trailing zeros suggest thousands instead.
            return "," if all(cell.endswith("0") for cell in ambiguous_cells) else None
        if file_decimal:
            return file_decimal
        observed = "," if any("," in cell for cell in ambiguous_cells) else "."
        # A writer that prints 950 without decimals does not pad 1,2 to 1,200, so that cell means 1200.
        has_trailing_zero = any(cell.endswith("0") for cell in ambiguous_cells)
        if has_trailing_zero and np.any(np.abs(self.point_values[~self.ambiguous_mask]) >= 100):
            return _OPPOSITE_SEPARATOR[observed]
        return "." if observed == "." and separator != ";" else None
