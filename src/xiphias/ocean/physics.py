"""Gradients, geostrophic currents and the land mask."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xiphias.datasets.positions import convert_to_unit_vectors
from xiphias.errors import InputError
from xiphias.ocean.field import Quantity
from xiphias.tables.unit_conversion import get_length_factor

EARTH_RADIUS_KM = 6371.0
GRAVITY = 9.81
EARTH_ROTATION = 7.292115e-5
EQUATORIAL_BAND = 5.0  # degrees: nearer the equator, currents are not geostrophic

_KM_PER_DEGREE = np.radians(EARTH_RADIUS_KM)
_ELEVATION_PATTERN = re.compile(r"relief|elevation|altitude|height.above.mean.sea.level|bathy|topo|sea.floor")
_NON_ELEVATION_PATTERN = re.compile(r"dynamic|sea.surface|gradient|slope|distance")
_POSITIVE_UP_PATTERN = re.compile(r"relief|elevation|altitude|height")
_MAX_SEA_LEVEL_METRES = 200  # no sea level or geoid height reaches this


@dataclass(frozen=True)
class Patches:
    """Rectangular blocks of grid nodes, with their coordinates."""

    values: np.ndarray  # shape (patch_count, row_count, column_count)
    latitudes: np.ndarray  # in degrees; these broadcast to the shape of `values`
    longitudes: np.ndarray
    is_rectilinear: bool

    def differentiate(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the eastward and northward derivatives, per kilometre."""
        with np.errstate(invalid="ignore", divide="ignore"):
            if not self.is_rectilinear:
                return self._differentiate_curvilinear()
            cosine = np.where(np.abs(self.latitudes) < 90, np.cos(np.radians(self.latitudes)), np.nan)
            east = np.divide(*_sum_differences(self.values, [self.longitudes], axis=2))
            north = np.divide(*_sum_differences(self.values, [self.latitudes], axis=1))
            return east / (_KM_PER_DEGREE * cosine), north / _KM_PER_DEGREE

    def _differentiate_curvilinear(self) -> tuple[np.ndarray, np.ndarray]:
        """Solve for the gradient from the differences and displacements along both index directions."""
        positions = list(EARTH_RADIUS_KM * convert_to_unit_vectors(self.latitudes, self.longitudes))
        lat, lon = np.radians(self.latitudes), np.radians(self.longitudes)
        equations = []
        for axis in (1, 2):
            difference, x, y, z = _sum_differences(self.values, positions, axis)
            east = y * np.cos(lon) - x * np.sin(lon)
            north = z * np.cos(lat) - (x * np.cos(lon) + y * np.sin(lon)) * np.sin(lat)
            equations.append((difference, east, north))
        (row_difference, row_east, row_north), (column_difference, column_east, column_north) = equations
        determinant = row_east * column_north - row_north * column_east
        determinant[determinant == 0] = np.nan
        return (
            (row_difference * column_north - column_difference * row_north) / determinant,
            (column_difference * row_east - row_difference * column_east) / determinant,
        )


def check_sea_level(units: str, name: str) -> None:
    """Raise InputError unless `units` are those of a sea level."""
    if get_length_factor(units) is None:
        raise InputError(f"currents requires a sea level in m, cm or mm, but {name} is in {units}. Name another field.")


def compute_quantity(patches: Patches, quantity: Quantity, units: str) -> np.ndarray:
    """Compute `quantity` at each node. Nodes within its stencil radius of a patch's border are invalid."""
    if quantity.current:
        latitudes = np.where(np.abs(patches.latitudes) < EQUATORIAL_BAND, np.nan, patches.latitudes)
        coriolis = 2 * EARTH_ROTATION * np.sin(np.radians(latitudes))
        eastward, northward = patches.differentiate()
        factor = GRAVITY / coriolis * (get_length_factor(units) or np.nan) / 1000
        patches = replace(patches, values=(-northward if quantity.current == "east" else eastward) * factor)
    return np.hypot(*patches.differentiate()) if quantity.gradient else patches.values


def _sum_differences(values: np.ndarray, coordinates: list[np.ndarray], axis: int) -> list[np.ndarray]:
    """Return the differences of `values` and each coordinate: centred, or one-sided next to a missing value."""
    differences = [np.diff(array, axis=axis) for array in (values, *coordinates)]
    is_valid = np.isfinite(differences[0]) & np.isfinite(differences[1])
    totals = []
    for difference in differences:
        steps, total = np.where(is_valid, difference, 0).swapaxes(axis, 2), np.zeros(values.shape).swapaxes(axis, 2)
        total[..., 1:] = steps
        total[..., :-1] += steps
        totals.append(total.swapaxes(axis, 2))
    return totals


def compute_land_mask(values: np.ndarray, name: str, attrs: Mapping[str, Any], units: str) -> np.ndarray:
    """Return a mask of the `values` on land. It is all False unless the variable is an elevation or bathymetry."""
    description = f"{name} {attrs.get('standard_name', '')} {attrs.get('long_name', '')}".lower()
    has_elevation_name = _ELEVATION_PATTERN.search(description)
    exceeds_sea_level = units and (np.abs(values) > _MAX_SEA_LEVEL_METRES).any() and get_length_factor(units) == 1
    if _NON_ELEVATION_PATTERN.search(description) or not (
        has_elevation_name or (exceeds_sea_level and (values < 0).any())
    ):
        return np.zeros(len(values), dtype=bool)
    # Many grids named depth hold negative elevations, so the name alone does not set the sign.
    positive = str(attrs.get("positive")).lower()
    downward = positive == "down" or not (
        positive == "up" or _POSITIVE_UP_PATTERN.search(description) or (values < 0).any()
    )
    return values <= 0 if downward else values >= 0
