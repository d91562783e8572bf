"""Field specifications, and the names of the columns derived from a field."""

import glob
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from xiphias.errors import InputError

type Interpolation = Literal["linear", "nearest", "circular"]

_SUFFIXES = re.compile(r"(?:_current_(east|north))?(_gradient)?(?:_([1-9]\d{0,4})d_(before|after))?")


@dataclass(frozen=True, eq=False)
class Field:
    """A gridded variable, with the metadata that its files lack.

    Only `source` is required for files that follow the CF conventions.

    Parameters
    ----------
    source : str, path-like, list of these, xarray.DataArray or xarray.Dataset
        A NetCDF file, a glob pattern such as ``"sst/*.nc"``, or an xarray object. A string may end in ``:VARIABLE``.
    variable : str, optional
        Name of the variable. Required if the source has several gridded variables.
    level : float, optional
        Coordinate value to select on an additional dimension, such as depth, in that coordinate's units.
    axes : sequence of str, optional
        Names of the latitude, longitude and, optionally, time coordinates. By default they are detected.
    period : str, optional
        The days that a timestamp covers: ``"day"``, ``"month"``, ``"season"``, ``"always"``, or a number of days and
        the timestamp's position in them, such as ``"8d-start"`` or ``"7d-middle"``. ``"climatology"`` repeats the
        steps in every year. By default it is inferred.
    time_units : str, optional
        Units of the time coordinate, such as ``"days since 1950-01-01"``. By default, its ``units`` attribute.
    units : str, optional
        Units of the variable, such as ``"cm"``. They replace its ``units`` attribute; no value is converted.
    interpolation : {"linear", "nearest", "circular"}, optional
        By default, ``"nearest"`` for class codes, ``"circular"`` for directions, and otherwise ``"linear"``.
    """

    source: Any
    variable: str | None = None
    level: float | None = None
    axes: Sequence[str] | None = None
    period: str | None = None
    time_units: str | None = None
    units: str | None = None
    interpolation: Interpolation | None = None

    @property
    def in_memory(self) -> bool:
        """Whether `source` is an xarray object."""
        return hasattr(self.source, "coords")

    def find_paths(self) -> list[Path]:
        """Return the distinct files of `source`, sorted within each pattern; empty for an xarray object."""
        if self.in_memory:
            return []
        patterns = self.source if isinstance(self.source, list | tuple) else [self.source]
        if not patterns:
            raise InputError("A field's source is an empty list. Give at least one file.")
        return list(dict.fromkeys(path for pattern in patterns for path in _find_files(pattern)))


def resolve_fields(fields: Mapping[str, Any]) -> dict[str, Field]:
    """Convert each value to a Field, splitting a trailing ``:VARIABLE`` from string sources."""
    if not isinstance(fields, Mapping) or not fields:
        raise InputError(
            f"fields must be a non-empty mapping from column names to sources, not {fields!r:.80}. "
            f"Write it as {{'sst': 'sst/*.nc:analysed_sst'}}."
        )
    if not all(isinstance(name, str) and name.strip() for name in fields):
        raise InputError(f"The keys of fields must be non-empty strings, not {list(fields)}. Give each a column name.")
    return {
        name: _split_variable_name(source if isinstance(source, Field) else Field(source))
        for name, source in fields.items()
    }


def _split_variable_name(field: Field) -> Field:
    if not isinstance(field.source, str) or field.variable is not None:
        return field
    files, _, variable = field.source.rpartition(":")
    # A colon may also follow a drive letter or be part of a file name.
    if not files or set(variable) & set("/\\*") or os.path.isfile(field.source):  # noqa: PTH113 (never raises)
        return field
    return replace(field, source=files, variable=variable.strip() or None)


def _find_files(pattern: object) -> list[Path]:
    if not isinstance(pattern, str | os.PathLike):
        raise InputError(
            "A field's source must be a path, a glob pattern, a list of these or an xarray object, "
            f"not a {type(pattern).__name__}."
        )
    text = os.path.expanduser(pattern)  # noqa: PTH111 (Path would collapse the slashes of a URL)
    if "://" in text:
        raise InputError(f"{text} is a URL, and fields are read from local files only. Download it first.")
    if Path(text).is_dir():
        raise InputError(f"{text} is a directory. Give a pattern for its files, such as '{Path(text) / '*.nc'}'.")
    names = [text] if Path(text).is_file() else sorted(glob.glob(text, recursive=True))  # noqa: PTH207
    # The NetCDF library never interprets an absolute path as a URL.
    matches = [Path(name).resolve() for name in names if Path(name).is_file()]
    if not matches:
        raise InputError(f"No file matches {text}. Check the path; a field is written NAME=FILES:VARIABLE.")
    return matches


class Quantity(NamedTuple):
    """A field's value or a geostrophic current component, or the gradient magnitude of either."""

    current: str = ""  # "east" or "north"
    gradient: bool = False

    @property
    def stencil_radius(self) -> int:
        """Number of neighbouring nodes on each side that the value at a node depends on."""
        return bool(self.current) + self.gradient

    def derive_units(self, field_units: str) -> str:
        """Return the units of this quantity for a field in `field_units`."""
        units = "m/s" if self.current else field_units
        return f"{units} per km".strip() if self.gradient else units


class DerivedColumn(NamedTuple):
    """A quantity of a field, at a lag in days."""

    field: str
    quantity: Quantity = Quantity()
    lag: int = 0

    @property
    def name(self) -> str:
        """The column name, which `parse_column` inverts."""
        current = f"_current_{self.quantity.current}" if self.quantity.current else ""
        lag = f"_{abs(self.lag)}d_{'before' if self.lag < 0 else 'after'}" if self.lag else ""
        return self.field + current + "_gradient" * self.quantity.gradient + lag


def parse_column(name: str, fields: Collection[str]) -> DerivedColumn | None:
    """Parse a derived column's name; None if it matches none of `fields`. The longest field name takes precedence."""
    normalized_name = name.strip().casefold()
    for field in sorted(fields, key=len, reverse=True):
        prefix = field.strip().casefold()
        if normalized_name.startswith(prefix) and (matches := _SUFFIXES.fullmatch(normalized_name, len(prefix))):
            current, gradient, days, direction = matches.groups("")
            return DerivedColumn(
                field, Quantity(current, bool(gradient)), int(days or 0) * (-1 if direction == "before" else 1)
            )
    return None
