"""Mask-and-scale decoding of stored values, and the interpolation method that suits a variable."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import netCDF4
import numpy as np

from xiphias.datasets.sentinels import SENTINELS
from xiphias.ocean.field import Interpolation
from xiphias.ocean.sources import GridVariable

_SAMPLE_SIZE = 128  # nodes per axis in the sample that tests a valid range
_MIN_DISTINCT_VALUES = 8  # fewer cannot contradict a range that the producer wrote
_MAX_CODE_COUNT = 20  # more distinct out-of-range values are measurements, not codes
_MIN_FILL_MAGNITUDE = 1e30  # NetCDF's default fill value, and the 1e35 or 1e37 of models, are often undeclared
_CLASS_STANDARD_NAME = re.compile(r"(binary_mask|_flag|_type|_classification|_class|^region)$")
_CLASS_LONG_NAME = re.compile(r"\b(class(es|ification)?|categor(y|ies)|mask|type|province)\b", re.IGNORECASE)
_CLASS_UNITS = re.compile(r"1?|-+|\(?no.*|n/?a|.*less|(class|categor|code|flag|ind|type|level|enum).*", re.IGNORECASE)
_DIRECTION_NAME = re.compile(r"direction(?!al)|bearing|heading|azimuth|\baspect\b|\bphase\b", re.IGNORECASE)
_ANGLE_UNITS = re.compile(r"(deg(ree)?s?|°)([ _](t|true|clockwise.*|from.*))?|rad(ians?)?", re.IGNORECASE)


class ValueDecoder:
    """Decodes the stored values of one variable (CF 2.5.1 and 8.1).

    The variable may be in a file, or in an xarray object that has already applied all attributes but the valid range.
    """

    def __init__(self, variable: GridVariable) -> None:
        self.variable = variable
        packing = {**variable.encoding, **variable.attrs}
        self._file_dtype = np.dtype(variable.encoding.get("dtype", variable.dtype))
        self._is_unsigned = self._file_dtype.kind == "i" and str(packing.get("_Unsigned")).lower() == "true"
        self._scale = float(next(iter(variable.get_numbers("scale_factor")), 1))
        self._offset = float(next(iter(variable.get_numbers("add_offset")), 0))
        # The packing of the original file, which xarray may already have applied.
        self._file_scale = float(np.ravel(variable.encoding.get("scale_factor", self._scale))[0])
        self._file_offset = float(np.ravel(variable.encoding.get("add_offset", self._offset))[0])
        self._fill_values = variable.get_numbers("_FillValue") + variable.get_numbers("missing_value")
        file_fill_values = self._fill_values or [variable.encoding.get(key) for key in ("_FillValue", "missing_value")]
        self._has_nan_fill = any(np.any(value != value) for value in file_fill_values)
        if "_FillValue" not in variable.attrs and variable.dtype.kind != "f" and variable.dtype.itemsize > 1:
            self._fill_values.append(netCDF4.default_fillvals.get(variable.dtype.str[1:], np.nan))

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Return `stored` as float64 in the variable's units, with NaN for missing and invalid values."""
        values = self.mask_and_scale(stored)
        if self._valid_range is not None:
            is_invalid = (values < self._valid_range[0]) | (values > self._valid_range[1])
            if is_invalid.any() and self._is_range_stale:
                # A stale range still identifies missing-value sentinels such as -999.
                is_invalid &= _match_any(stored, SENTINELS[np.abs(SENTINELS) >= 99])
            values[is_invalid] = np.nan
        if not self.has_classes:
            # The flags of a continuous variable are codes, such as those of land in a sea ice concentration.
            for code in self._flag_values:
                values[np.abs(values - code) <= 1e-6 * abs(code)] = np.nan
        return values

    def mask_and_scale(self, stored: np.ndarray) -> np.ndarray:
        """Decode `stored` without the valid range."""
        is_missing = _match_any(stored, self._fill_values)
        if stored.dtype.kind == "f":
            is_missing |= ~(np.abs(stored) < min(_MIN_FILL_MAGNITUDE, float(np.finfo(stored.dtype).max)))
        if self._is_unsigned and stored.dtype.kind == "i":
            stored = stored.view(stored.dtype.str.replace("i", "u"))
            is_missing |= _match_any(stored, self._fill_values)
        values = stored.astype(np.float64)
        values[is_missing] = np.nan
        return values if (self._scale, self._offset) == (1, 0) else values * self._scale + self._offset

    @cached_property
    def has_classes(self) -> bool:
        """Whether the values are class codes or bit flags (CF 3.5) rather than measurements."""
        variable, standard_name = self.variable, self.variable.get_attribute("standard_name")
        if _CLASS_STANDARD_NAME.search(standard_name):
            return True
        if (self._file_scale, self._file_offset) != (1, 0) or "fraction" in standard_name:
            return False
        if not _CLASS_UNITS.fullmatch(variable.get_attribute("units")):
            return False
        if self._flag_values and self._valid_range is not None:
            return any(self._valid_range[0] <= code <= self._valid_range[1] for code in self._flag_values)
        if {"flag_values", "flag_masks", "flag_meanings"} & variable.attrs.keys():
            return True
        description = f"{variable.name} {variable.get_attribute('long_name')}".replace("_", " ")
        if not _CLASS_LONG_NAME.search(description):
            return False
        return self._file_dtype.kind in "iu" or (len(self._sample_values) > 1 and not (self._sample_values % 1).any())

    def infer_interpolation(self) -> Interpolation:
        """Return 'nearest' for classes, 'circular' for directions, and otherwise 'linear'."""
        if self.has_classes:
            return "nearest"
        name = self.variable.get_attribute("standard_name") + " " + self.variable.get_attribute("long_name")
        units = self.variable.get_attribute("units")
        is_angle = _ANGLE_UNITS.fullmatch(units) or (not units and name.split(" ")[0].endswith("_direction"))
        is_direction = _DIRECTION_NAME.search(name) or "true" in units.lower() or "dir" in self.variable.name.lower()
        return "circular" if is_angle and is_direction and not re.search("spread|width", name, re.I) else "linear"

    @cached_property
    def _flag_values(self) -> list[float]:
        return [self._unpack_attribute(code) for code in self.variable.get_numbers("flag_values")]

    @cached_property
    def _stored_limits(self) -> tuple[list, list]:
        valid_range = self.variable.get_numbers("valid_range")
        return (
            valid_range[:1] or self.variable.get_numbers("valid_min")[:1],
            valid_range[1:2] or self.variable.get_numbers("valid_max")[:1],
        )

    @cached_property
    def _is_range_packed(self) -> bool:
        """A range is in stored units only if it has the stored type."""
        lows, highs = self._stored_limits
        return ((lows + highs)[0].dtype.kind == "f") == (self._file_dtype.kind == "f")

    @cached_property
    def _valid_range(self) -> tuple[float, float] | None:
        """The limits in decoded units, widened by the rounding error of decoding."""
        lows, highs = self._stored_limits
        if not lows and not highs:
            return None
        convert = self._unpack_attribute if self._is_range_packed else float
        low, high = convert(lows[0] if lows else -np.inf), convert(highs[0] if highs else np.inf)
        if self._is_range_packed and self._file_scale < 0:
            low, high = high, low
        if low >= high:
            return None
        if self._file_dtype.kind == "f":
            return low - 1e-7 * abs(low), high + 1e-7 * abs(high)
        return low - 0.4 * abs(self._file_scale), high + 0.4 * abs(self._file_scale)

    @cached_property
    def _sample_values(self) -> np.ndarray:
        """The distinct values in a subsample of the first slice."""
        shape = self.variable.shape
        index = (0,) * (len(shape) - 2) + tuple(slice(None, None, max(1, size // _SAMPLE_SIZE)) for size in shape[-2:])
        values = np.unique(self.mask_and_scale(self.variable.read(index)))
        return values[np.isfinite(values)]

    @cached_property
    def _is_range_stale(self) -> bool:
        """Whether the values were converted after the range was written, as from kelvin to Celsius."""
        variable = self.variable
        if self._is_range_packed and variable.dtype.kind != "f":
            return False
        values = self._sample_values
        low, high = self._valid_range or (-np.inf, np.inf)
        invalid_count = int(((values < low) | (values > high)).sum())
        is_mostly_invalid = 2 * invalid_count > len(values)
        # xarray clears the encoding in arithmetic, and writes NaN as the fill value of the result.
        if self._is_range_packed and not self._has_nan_fill and (variable.on_disk or "dtype" in variable.encoding):
            is_changed_in_place = not variable.on_disk and 0 < invalid_count == len(values)
            return is_changed_in_place or (is_mostly_invalid and invalid_count >= _MIN_DISTINCT_VALUES)
        return is_mostly_invalid or invalid_count > max(_MAX_CODE_COUNT, 0.05 * len(values))

    def _unpack_attribute(self, value: Any) -> float:
        number = float(value)
        if self._is_unsigned and -np.inf < number < 0:
            number += 2.0 ** (8 * self._file_dtype.itemsize)
        return number * self._file_scale + self._file_offset


def read_coordinate(variable: GridVariable, index: Any = ...) -> np.ndarray:
    """Read and decode a coordinate. Its valid range is ignored, because shifted longitudes often keep the old one."""
    return ValueDecoder(variable).mask_and_scale(np.atleast_1d(variable.read(index)))


def _match_any(stored: np.ndarray, numbers: Iterable) -> np.ndarray:
    mask = np.zeros(stored.shape, dtype=bool)
    with np.errstate(over="ignore"):
        for number in numbers:
            mask |= stored == (stored.dtype.type(number) if stored.dtype.kind == "f" else number)
    return mask
