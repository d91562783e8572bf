"""Parsing of a logbook's positions, lines and dates."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from xiphias.datasets.columns import read_days
from xiphias.datasets.sentinels import SENTINELS, detect_sentinels
from xiphias.errors import InputError, check_choice
from xiphias.tables import (
    convert_to_dates,
    convert_to_labels,
    convert_to_numbers,
    find_columns,
    format_row_location,
    infer_column_kind,
)
from xiphias.tables.angle_parsing import HEMISPHERE_SIGNS, AxisName, parse_angle
from xiphias.tables.cells import NUMERIC_MISSING_MARKERS, FactorizedColumn
from xiphias.tables.column_metadata import Region

type ColumnNames = str | Sequence[str]
type Along = Literal["middle", "start", "end", "mean"]

LINE_SAMPLE_COUNT = 16
MID_MONTH_DAY = 15
# The fractions of a line's length at which it is sampled.
LINE_FRACTIONS = {
    "middle": np.array([0.5]),
    "start": np.array([0.0]),
    "end": np.array([1.0]),
    "mean": (np.arange(LINE_SAMPLE_COUNT) + 0.5) / LINE_SAMPLE_COUNT,
}
_RANGES = {"latitude": (-90, 90), "longitude": (-360, 360)}
_PACKED = re.compile(r"\s*[A-Z]*\s*(\d{3,})(?:[.,]\d*)?\s*[A-Z]*\s*", re.IGNORECASE)
_SEXAGESIMAL_PATTERN = re.compile(
    r"[NSEWO°º:]\s*$|^\s*[NSEWO]\s*\d|\d\s*(?:[NSWO°º˚:]|EA?ST)|\d\s+[-−]?\d{1,2}\b", re.IGNORECASE
)


def read_positions(
    table: pd.DataFrame, lat: ColumnNames, lon: ColumnNames, along: Along
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the latitudes and longitudes to sample, of shape (row_count, point_count), and a description."""
    check_choice("along", along, LINE_FRACTIONS)
    lats, lons = _find_columns(table, lat), _find_columns(table, lon)
    if len(lats) != len(lons) or len(lats) not in (1, 2):
        raise InputError(
            f"lat and lon must each name one column, or two for a line's start and end; got {lats} and {lons}."
        )
    if set(lats) & set(lons):
        raise InputError(f"lat={lats} and lon={lons} share a column. Give separate columns.")
    pairs = list(zip(lats, lons, strict=True))
    if len(pairs) == 1 and along in ("end", "mean"):
        raise InputError(f"along={along!r} requires two columns each for lat and lon. Give them as START,END.")
    if len(pairs) == 1 or along in ("start", "end"):
        pair = pairs[-1 if along == "end" else 0]
        latitude, longitude = read_point(table, *pair)
        return latitude[:, None], longitude[:, None], f"at {pair[0]}, {pair[1]}"
    points = interpolate_great_circle(
        *read_point(table, *pairs[0]), *read_point(table, *pairs[1]), LINE_FRACTIONS[along]
    )
    description = "at the middle of" if along == "middle" else "as the mean along"
    return *points, f"{description} the line from {lats[0]}, {lons[0]} to {lats[1]}, {lons[1]}"


def interpolate_great_circle(
    lat0: np.ndarray, lon0: np.ndarray, lat1: np.ndarray, lon1: np.ndarray, fractions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points at `fractions` of each arc, of shape (row_count, point_count); NaN for antipodal ends."""
    start, end = convert_to_unit_vectors(lat0, lon0), convert_to_unit_vectors(lat1, lon1)
    arc = 2 * np.arctan2(np.linalg.norm(start - end, axis=0), np.linalg.norm(start + end, axis=0))
    half_turns = np.where(arc < np.pi - 1e-9, arc / np.pi, np.nan)[:, None]
    # sinc keeps the weights finite for a line of zero length.
    from_start, from_end = (fraction * np.sinc(fraction * half_turns) for fraction in (1 - fractions, fractions))
    x, y, z = (first[:, None] * from_start + last[:, None] * from_end for first, last in zip(start, end, strict=True))
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def find_extent(lat: np.ndarray, lon: np.ndarray) -> Region:
    """Return the smallest region that holds the positions."""
    return float(lat.min()), float(lat.max()), *find_longitude_extent(lon)


def find_longitude_extent(longitudes: np.ndarray) -> tuple[float, float]:
    """Return the west and east ends of the shortest arc that holds `longitudes`. The east end may exceed 180."""
    ordered = np.sort((longitudes + 180) % 360 - 180)
    steps = np.diff(ordered, prepend=ordered[-1] - 360)
    first = int(np.argmax(steps.round(6)))
    return float(ordered[first]), float(ordered[first - 1] + 360 * (first > 0))


def convert_months_to_days(months: np.ndarray) -> np.ndarray:
    """Return the first day of each month."""
    return np.asarray(months).astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(np.float64)


def convert_to_unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return the Cartesian coordinates of positions on the unit sphere, along a new first axis."""
    lat, lon = np.radians(lat), np.radians(lon)
    cosine = np.cos(lat)
    return np.array([cosine * np.cos(lon), cosine * np.sin(lon), np.sin(lat)])


def read_fishing_days(table: pd.DataFrame, time: ColumnNames) -> tuple[np.ndarray, str]:
    """Return whole days since 1970-01-01, with NaN for missing dates, and a description."""
    columns = _find_columns(table, time)
    if len(columns) not in (1, 2, 3):
        raise InputError(f"time must name one date column, or year, month and optional day columns; got {columns}.")
    if len(columns) == 1:
        if infer_column_kind(table, columns[0]) == "number" and (convert_to_numbers(table, columns[0]) < 10_000).any():
            raise InputError(
                f"time={columns[0]!r} does not hold whole dates. Give year, month and optional day columns."
            )
        return np.floor(read_days(table, columns[0])), f"on the day in {columns[0]}"
    year = _read_date_component(table, columns[0], "year of four digits", 1000, 9998)
    months = (year - 1970) * 12 + _read_date_component(table, columns[1], "month", 1, 12) - 1
    start, end = (
        np.where(np.isnan(months), np.nan, convert_months_to_days(np.nan_to_num(months) + step)) for step in (0, 1)
    )
    if len(columns) == 2:
        return start + MID_MONTH_DAY - 1, f"on the {MID_MONTH_DAY}th of the month in {columns[0]}, {columns[1]}"
    day = _read_date_component(table, columns[2], "day of that month", 1, np.nan_to_num(end - start, nan=31))
    return start + day - 1, f"on the day in {', '.join(map(str, columns))}"


def _find_columns(table: pd.DataFrame, names: ColumnNames) -> list[str]:
    return find_columns(table, list(names) if isinstance(names, list | tuple) else [names])


def read_point(table: pd.DataFrame, lat: str, lon: str) -> tuple[np.ndarray, np.ndarray]:
    latitude, longitude = read_degrees(table, lat, "latitude"), read_degrees(table, lon, "longitude")
    # -9 is a survey sentinel but also a valid coordinate: mask it only if it is in both columns and an outlier.
    is_sentinel = (latitude == -9) & (longitude == -9)
    if is_sentinel.any() and any(-9 in detect_sentinels(degrees) for degrees in (latitude, longitude)):
        latitude = np.where(is_sentinel, np.nan, latitude)
    return latitude, longitude


def _read_date_component(
    table: pd.DataFrame, column: str, part: str, minimum: int, maximum: int | np.ndarray
) -> np.ndarray:
    values = _read_months(table, column) if part == "month" else convert_to_numbers(table, column)
    values = np.where(np.isin(values, (-9, -99, -999, -9999, 9999)), np.nan, values)
    if (invalid := (values < minimum) | (values > maximum) | (values % 1 > 0)).any():
        row = int(invalid.argmax())
        raise InputError(
            f"{column!r} holds {values[row]:g} in {format_row_location(table, row)}, which is not a valid {part}. "
            "Correct it, and give the columns in the order year, month, day."
        )
    return values


def _read_months(table: pd.DataFrame, column: str) -> np.ndarray:
    """Parse month numbers, or month names in the languages of the date parser."""
    if infer_column_kind(table, column) == "number":
        return convert_to_numbers(table, column)
    codes, labels = pd.factorize(convert_to_labels(table, column))
    months = np.full(len(labels) + 1, np.nan)
    for code, label in enumerate(labels):
        try:
            is_number = label.lstrip("-").isdecimal()
            date = None if is_number else convert_to_dates(pd.DataFrame({column: [f"15 {label} 2000"]}), column)[0]
            months[code] = int(label) if date is None else pd.Timestamp(date).month
        except InputError:
            raise InputError(
                f"{column!r} holds {label!r} in {format_row_location(table, int((codes == code).argmax()))}, which is "
                "not a valid month. Write its number, or its name in English, French or Spanish."
            ) from None
    return months[codes]


def read_degrees(table: pd.DataFrame, column: str, axis: AxisName) -> np.ndarray:
    """Parse `column` as degrees north or east, with NaN for missing values."""
    degrees = None
    if infer_column_kind(table, column) == "text" or table[column].dtype.kind == "O":
        degrees = _read_angles(table, column, axis)
    if degrees is None:
        degrees = convert_to_numbers(table, column)
    low, high = _RANGES[axis]
    out_of_range = (degrees < low) | (degrees > high)
    if (invalid := out_of_range & ~np.isin(degrees, SENTINELS)).any():
        row = int(invalid.argmax())
        raise InputError(
            f"{column!r} holds {degrees[row]:g} in {format_row_location(table, row)}, "
            f"but a {axis} must be from {low} to {high}. "
            "Correct it, or check that latitude and longitude are not swapped."
            + " Packed degrees and minutes (DDMM or DDMMSS) need a hemisphere letter."
            * bool(abs(degrees[row]) > 360)
        )
    return np.where(out_of_range, np.nan, degrees)


def _read_angles(table: pd.DataFrame, column: str, axis: AxisName) -> np.ndarray | None:
    """Parse sexagesimal angles; None if the column has only plain numbers."""
    factorized = FactorizedColumn.from_column(table[column]).mask_missing(NUMERIC_MISSING_MARKERS)
    codes, cells = pd.factorize(factorized.expand_to_rows(factorized.format_labels(), None))
    if not any(map(_SEXAGESIMAL_PATTERN.search, cells)):
        return None
    degrees = np.full(len(cells) + 1, np.nan)
    max_digits = max((len(packed[1]) for packed in map(_PACKED.fullmatch, cells) if packed), default=0)
    hemispheres, unsigned, signed = set(), [], False
    for code, cell in enumerate(cells):
        try:
            degrees[code], letter = parse_angle(cell, axis, max_digits)
        except ValueError as error:
            raise InputError(
                f"{column!r} holds {cell!r} in {format_row_location(table, int((codes == code).argmax()))}, "
                f"which is not a valid {axis}: {error}. "
                f"Write it as -12.5 or as 12°30'{'S' if axis == 'latitude' else 'W'}."
            ) from None
        if letter:
            hemispheres.add(HEMISPHERE_SIGNS[axis][letter])
        elif degrees[code] < 0 or "+" in cell:
            signed |= degrees[code] not in SENTINELS
        elif 0 < degrees[code] <= _RANGES[axis][1]:
            unsigned.append(code)
    # A plain decimal is north or east, unless every other row is marked south or west.
    ambiguous = [
        code for code in unsigned if _SEXAGESIMAL_PATTERN.search(cells[code]) or not (signed or 1 in hemispheres)
    ]
    if ambiguous and -1 in hemispheres:
        raise InputError(
            f"{column!r} holds {cells[ambiguous[0]]!r} in "
            f"{format_row_location(table, int((codes == ambiguous[0]).argmax()))}, with no hemisphere, "
            "although other rows have one. Add its hemisphere letter."
        )
    return degrees[codes]
