"""Parsing of English, French and Spanish date strings, with one day and month order per column."""

import datetime
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

type DateOrder = Literal["dmy", "mdy", "ymd"]

DATE_ORDERS = ("dmy", "mdy", "ymd")
NAT = np.datetime64("NaT", "us")
_PLACEHOLDER_CENTURY = 400  # holds two-digit years until `resolve_century`; it has the leap years of 2000
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_SERIAL_DAY_RANGE = (25_000, 60_000)  # 1968 to 2064; lower values may use the R or SAS epoch

_MONTH_NAMES = (
    "january janvier enero,february fevrier febrero,march mars marzo,april avril abril,may mai mayo,june juin junio,"
    "july juillet julio,august aout agosto,september septembre septiembre setiembre,october octobre octubre,"
    "november novembre noviembre,december decembre diciembre"
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES.split(","), 1)
    for name in names.split()
    for length in (3, 4, 5, len(name))
    if name[:length] != "jui"
}
_WEEKDAY = (
    r"^(?:mon|tue|wed|thu|fri|sat|sun|lun|m[ie]e?r|jeu|jue|ven|vie|sam|sab|dim|dom|mardi|martes|mar(?=\. \d+ [a-z]))"
)
_IGNORED_TEXT = re.compile(rf"{_WEEKDAY}[a-z]*|(?<=\d)(?:st|nd|rd|th|er)\b|\bdel?\b")
_ISO_8601 = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]) ?(\d\d?)\2 ?(\d\d?)|(\d{4})()(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_YEAR_AND_MONTH = re.compile(r"(\d{4})[-/](\d\d)|(\d\d)[-/](\d{4})")
_DATE_TIME_SEPARATOR = re.compile(r"(?<=\d)(?:,? +(?:à |at )?|[T:])(?=\d\d?(?::| ?[hH]| ?[aApP][mM]))")
_TIME_OF_DAY = re.compile(
    r"(\d\d?)(?:(?::| ?h ?)(\d\d)?)?(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt|tu)? ?(?:([+-])(\d\d):?(\d\d)?)?"
)


@dataclass(frozen=True)
class ParsedDates:
    """Cells parsed once in each of `DATE_ORDERS`.

    Attributes
    ----------
    values_by_order : dict of str to ndarray of datetime64[us], shape (cell_count,)
        NaT where parsing fails. A cell whose format fixes the order has the same value in every array.
    """

    values_by_order: dict[str, np.ndarray]

    @classmethod
    def from_cells(cls, cells: np.ndarray) -> ParsedDates:
        """Parse `cells`, trying the vectorised ISO 8601 parser first."""
        if all(isinstance(cell, str) and _ISO_8601.fullmatch(cell) for cell in cells[:: len(cells) // 100 + 1]):
            timestamps = pd.to_datetime(pd.Series(cells, dtype=object), format="ISO8601", errors="coerce", utc=True)
            if timestamps.notna().all():
                return cls(dict.fromkeys(DATE_ORDERS, remove_timezone(timestamps)))
        # Days and times of day repeat even when timestamps are unique, so factorize them separately.
        parts = [[*_DATE_TIME_SEPARATOR.split(str(cell), 1), "0"] for cell in cells]
        day_codes, days = pd.factorize(np.array([part[0] for part in parts], object))
        time_codes, time_strings = pd.factorize(np.array([part[1] for part in parts], object))
        midnights = np.array([_parse_day(day) for day in days], "M8[D]").reshape(-1, len(DATE_ORDERS))
        times = np.array([_parse_time_of_day(text) for text in time_strings], "m8[us]")[time_codes]
        return cls({order: midnights[day_codes, index] + times for index, order in enumerate(DATE_ORDERS)})

    def get_valid_mask(self, order: str | None = None) -> np.ndarray:
        """Return which cells are valid in `order`; by default, in either "dmy" or "mdy"."""
        return ~np.all([np.isnat(self.values_by_order[key]) for key in ([order] if order else ["dmy", "mdy"])], axis=0)

    def get_ambiguous_mask(self) -> np.ndarray:
        """Return which valid cells differ between "dmy" and "mdy"."""
        return self.get_valid_mask() & (self.values_by_order["dmy"] != self.values_by_order["mdy"])

    def find_consistent_orders(self) -> list[str]:
        """Return those of "dmy" and "mdy" that parse every valid cell."""
        return [order for order in ("dmy", "mdy") if np.array_equal(self.get_valid_mask(order), self.get_valid_mask())]

    def resolve_date_order(self, file_order: str | None, is_explicit: bool) -> str | None:
        """Return `file_order` if `is_explicit`, else the column's own order, else `file_order`; None if ambiguous."""
        if is_explicit:
            return file_order
        orders = self.find_consistent_orders()
        if len(orders) == 1 or not self.get_ambiguous_mask().any():
            return orders[0]
        return file_order if orders else None


def convert_numbers_to_dates(numbers: np.ndarray) -> np.ndarray:
    """Convert spreadsheet serial days and YYYYMMDD numbers to datetime64[us]; other `numbers` give NaT."""
    is_serial = (numbers >= _SERIAL_DAY_RANGE[0]) & (numbers <= _SERIAL_DAY_RANGE[1])
    is_compact = (numbers >= 1e7) & (numbers < 1e8) & (numbers == np.trunc(numbers))
    dates = np.full(len(numbers), NAT)
    dates[is_serial] = _SPREADSHEET_EPOCH + np.round(numbers[is_serial] * 86_400).astype("m8[s]")
    dates[is_compact] = [_parse_day(str(int(number)))[0] for number in numbers[is_compact]]
    return dates


def resolve_century(dates: np.ndarray, first_year: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Move the `dates` that had two-digit years into the 100 years from `first_year`.

    By default those years end next year. The second result is then a mask of the dates that may instead be in the
    coming decade, or that would precede 1950 in a column that also has dates of this century.
    """
    months, start = dates.astype("M8[M]"), first_year or datetime.date.today().year - 98
    years = months.astype(np.int64) // 12 + 1970
    is_short = (years >= _PLACEHOLDER_CENTURY - 1) & (years <= _PLACEHOLDER_CENTURY + 100)
    full_years = np.where(is_short, start + (years - start) % 100, years)
    dates = months + (12 * (full_years - years)).astype("m8[M]") + (dates - months)
    is_doubtful = (full_years < start + 9) | ((full_years < 1950) & (full_years >= 2000).any())
    return dates, is_short & is_doubtful & (first_year is None)


def remove_timezone(timestamps: pd.Series) -> np.ndarray:
    """Return `timestamps` as naive datetime64[us], converting timezone-aware values to UTC."""
    return pd.to_datetime(timestamps, utc=True, cache=False).dt.tz_convert(None).to_numpy("M8[us]")


def _parse_day(text: str) -> list[str | None]:
    """Parse `text` in each of `DATE_ORDERS`, to ISO 8601."""
    if parts := _YEAR_LAST.fullmatch(text):
        first, separator, second, last = parts.groups()
        # Unpadded dotted values, such as 1.2.10, are identifiers.
        if len(last) == 4 or separator in "/-" or (separator == "." and len(first) == len(second) == 2):
            day_first, month_first = _build_date(last, second, first), _build_date(last, first, second)
            return [day_first, month_first, _build_date(first, second, last) if len(last) == 2 else day_first]
    elif parts := _YEAR_FIRST.fullmatch(text):
        return [_build_date(*filter(str.isdigit, parts.groups("")))] * len(DATE_ORDERS)
    elif parts := _YEAR_AND_MONTH.fullmatch(text):
        return [_build_date(parts[1] or parts[4], parts[2] or parts[3], "1")] * len(DATE_ORDERS)
    text = _IGNORED_TEXT.sub("", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower())))
    words, numbers = re.findall(r"[^\W\d_]+", text), re.findall(r"[0-9]+", text)
    if len(words) == 1 and (month := _MONTH_NUMBERS.get(words[0])):
        match list(map(len, numbers)):
            case [4] | [4, 1 | 2]:
                return [_build_date(numbers[0], month, [*numbers, "1"][1])] * len(DATE_ORDERS)
            case [1 | 2, 2 | 4 as year_length]:
                day_first = _build_date(numbers[1], month, numbers[0])
                return [
                    day_first,
                    day_first,
                    _build_date(numbers[0], month, numbers[1]) if year_length == 2 else day_first,
                ]
    return [None] * len(DATE_ORDERS)


def _build_date(year: str, month: str | int, day: str) -> str | None:
    try:
        date = datetime.date(int(year) + _PLACEHOLDER_CENTURY * (len(year) < 4), int(month), int(day))
    except ValueError:
        return None
    return date.isoformat() if len(year) < 4 or 1700 <= date.year <= 2200 else None


def _parse_time_of_day(text: str) -> datetime.timedelta | None:
    """Parse `text` as the time since midnight, in UTC if it has an offset."""
    parts = _TIME_OF_DAY.fullmatch(text.lower().replace("\u202f", " "))
    if not parts:
        return None
    hours, minutes, seconds = int(parts[1]), int(parts[2] or 0), float((parts[3] or "0").replace(",", "."))
    if hours > 24 or minutes > 59 or seconds > 60:
        return None
    if parts[4]:
        hours = hours % 12 + 12 * (parts[4] == "p")
    if parts[5]:
        minutes -= (60 * int(parts[6]) + int(parts[7] or 0)) * (1 if parts[5] == "+" else -1)
    return datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
