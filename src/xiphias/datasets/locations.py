"""The positions of a dataset's rows, in degrees or in a projection."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.datasets.columns import ColumnReader
from xiphias.datasets.positions import convert_to_unit_vectors, read_point
from xiphias.datasets.recognition import PositionColumns

EARTH_RADIUS_KM = 6371.0


@dataclass(frozen=True, eq=False)
class Positions:
    """Latitude and longitude in degrees, or two or three projected coordinates; NaN where unknown."""

    values: Floats  # (row_count, dimension_count)
    is_geographic: bool

    @property
    def is_located(self) -> np.ndarray:
        return ~np.isnan(self.values).any(axis=1)

    def take(self, indices: Indices) -> Self:
        return replace(self, values=self.values[indices])

    def to_cartesian(self) -> Floats:
        """Return coordinates whose Euclidean distances are in km, or in the unit of the projection."""
        return EARTH_RADIUS_KM * convert_to_unit_vectors(*self.values.T).T if self.is_geographic else self.values

    def to_map_coordinates(self) -> tuple[Floats, Floats]:
        """Return x and y. Longitudes start after their widest gap, so they may exceed 180."""
        if not self.is_geographic:
            return self.values[:, 0], self.values[:, 1]
        latitudes, longitudes = self.values.T
        distinct = np.unique((longitudes[self.is_located] + 180) % 360 - 180)
        west = distinct[np.diff(distinct, prepend=distinct[-1] - 360).argmax()]
        return west + (longitudes - west + 1e-9) % 360 - 1e-9, latitudes


def read_locations(reader: ColumnReader, columns: PositionColumns) -> Positions:
    """Read each row's position. That of a line is its middle, or the one end that was recorded."""
    if columns.coordinates:
        return Positions(np.column_stack([reader.read_numeric_column(name) for name in columns.coordinates]), False)
    ends = [read_point(reader.table, *names) for names in zip(columns.lat, columns.lon, strict=True)]
    if len(ends) == 1:
        return Positions(np.column_stack(ends[0]), True)
    vectors = np.array([convert_to_unit_vectors(*end) for end in ends])
    is_recorded = ~np.isnan(vectors).any(axis=1, keepdims=True)
    x, y, z = np.where(is_recorded.any(axis=0), np.where(is_recorded, vectors, 0.0).sum(axis=0), np.nan)
    return Positions(np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])), True)
