"""Comparison and conversion of CF unit strings, with pint."""

import re
from functools import cache
from typing import Any

import numpy as np

from xiphias._typing import Floats
from xiphias.errors import import_extra

_MIN_ABSOLUTE_KELVIN = 100.0  # smaller values in kelvin are differences, such as anomalies
_MAX_LENGTH = 100
# Producers label the same practical salinity values with any of these, and with "1".
_SALINITY = re.compile(r"psu|pss(-?78)?|practical[ _]salinity[ _]units?|1\.?0*e-0*3|0?\.001|ppt", re.IGNORECASE)
# UDUNITS spellings, and their equivalents in pint's syntax.
_REPLACEMENTS = [
    (r"(?i)(\bdeg(ree)?s?[ _.]*|°\s*)(c|celsius|centigrade|celcius)\b|\bcelsius\b|^c\b", "degC"),
    (r"(?i)(\bdeg(ree)?s?[ _.]*|°\s*)(k|kelvin)\b|\bkelvins?\b", "kelvin"),
    (r"(?i)(\bdeg(ree)?s?[ _.]*|°\s*)(f|fahrenheit)\b", "degF"),
    (r"(?i)\bdegrees?[ _]t(rue)?\b", "degree"),
    (r"\b([A-Z]{4,}|[A-Z][a-z]{3,})\b", lambda word: word[0].lower()),
    (r"(?<=[\w)])\.(?=[A-Za-z])", " "),
    (r"(?<=[A-Za-z])(?<!\d[eE])(-?\d)", r"**\1"),
]


def are_equal_units(first: str, second: str) -> bool:
    """Return whether two strings spell the same unit."""
    return _find_conversion(first, second) == (1.0, 0.0)


def get_length_factor(units: str) -> float | None:
    """Return the length of `units` in metres: 1 if they are unstated, and None if they are not a length."""
    conversion = _find_conversion(units or "m", "m")
    return None if conversion is None else conversion[0]


def convert_units(values: Floats, source: str, target: str, target_magnitude: float) -> Floats | None:
    """Convert `values` from the units `source` to `target`; None if they are incompatible or unknown.

    `target_magnitude` is the size of known values in `target`. With `values`, it distinguishes temperatures from
    temperature differences, which have the same unit strings but no offset.
    """
    if (conversion := _find_conversion(source, target)) is None:
        return None
    scale, offset = conversion
    if offset:
        magnitudes = ((source, np.nanmax(np.abs(values), initial=0.0)), (target, target_magnitude))
        if any(are_equal_units(units, "K") and size < _MIN_ABSOLUTE_KELVIN for units, size in magnitudes):
            offset = 0.0
    return values * scale + offset


@cache
def _find_conversion(source: str, target: str) -> tuple[float, float] | None:
    """Return the scale and offset that convert `source` to `target`."""
    source, target = _translate(source), _translate(target)
    if source == target:
        return 1.0, 0.0
    if not source or not target or not _is_simple(source) or not _is_simple(target):
        return None
    registry = _create_registry()
    try:
        zero, one = (registry.Quantity(value, source).to(target).magnitude for value in (0.0, 1.0))
    except Exception:  # pint's parser raises many unrelated types for text that is not a unit
        return None
    return float(f"{one - zero:.12g}"), float(f"{zero:.12g}")


def _translate(units: str) -> str:
    base, separator, denominator = units.strip().partition(" per ")
    if _SALINITY.fullmatch(base):
        return "1" + separator + denominator
    for pattern, replacement in _REPLACEMENTS:
        units = re.sub(pattern, replacement, units.strip())  # type: ignore[call-overload]
    return units


def _is_simple(units: str) -> bool:
    """Reject powers of numbers, which pint would evaluate however large they are."""
    return len(units) <= _MAX_LENGTH and not re.search(r"[\d)]\s*(\*\*|\^)|\d{4}", units)


@cache
def _create_registry() -> Any:
    return import_extra("pint", "ocean").UnitRegistry()
