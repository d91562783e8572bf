"""The interface of a horizontal grid, and point location on a rectilinear one."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

EDGE_TOLERANCE = 1e-3  # in cells: coordinates are often rounded to float32


class CellLocations(NamedTuple):
    """Each point's cell, and its fractional position from the cell's first row and column."""

    rows: np.ndarray
    columns: np.ndarray
    row_fractions: np.ndarray
    column_fractions: np.ndarray
    is_inside: np.ndarray


class GridNodes(NamedTuple):
    """The indices of some nodes in their file, and their coordinates. The arrays broadcast together."""

    rows: np.ndarray
    columns: np.ndarray
    lat: np.ndarray
    lon: np.ndarray


@dataclass(frozen=True, eq=False)
class CoordinateAxis:
    """Latitudes or longitudes in ascending order, with longitudes unwrapped across the antimeridian."""

    nodes: np.ndarray
    file_indices: np.ndarray  # each node's index in the file
    is_longitude: bool = False
    is_periodic: bool = False  # the longitudes span the globe

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.append(self.nodes, self.nodes[0] + 360) if self.is_periodic else self.nodes

    @property
    def step(self) -> float:
        """The median node spacing, in degrees."""
        return float(np.median(np.diff(self.nodes)))

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's cell index, its fractional position in the cell, and whether it is within the axis."""
        edges = self._edges
        if self.is_longitude:
            start = edges[0] - (0 if self.is_periodic else EDGE_TOLERANCE * (edges[1] - edges[0]))
            points = points - 360 * np.floor((points - start) / 360)
        cell = np.searchsorted(edges[1:-1], points, side="right")
        fraction = (points - edges[cell]) / (edges[cell + 1] - edges[cell])
        return cell, fraction.clip(0, 1), np.abs(fraction - 0.5) <= 0.5 + EDGE_TOLERANCE

    def get_nodes(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates and file indices of the nodes at `indices`. Beyond an end, its node repeats."""
        if self.is_periodic:
            turns, indices = np.divmod(indices, len(self.nodes))
            return self.nodes[indices] + 360 * turns, self.file_indices[indices]
        indices = indices.clip(0, len(self.nodes) - 1)
        return self.nodes[indices], self.file_indices[indices]


class Grid(Protocol):
    """A horizontal grid whose cells are indexed by row and column."""

    is_rectilinear: bool
    column_period: int  # the number of columns if the grid wraps around in longitude, and otherwise 0

    @property
    def map_axes(self) -> tuple[CoordinateAxis, CoordinateAxis]:
        """The latitudes and longitudes on which the grid is mapped."""

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> CellLocations:
        """Find the cell that contains each point."""

    def get_nodes(self, rows: np.ndarray, columns: np.ndarray) -> GridNodes:
        """Return the nodes at `rows` and `columns`, which broadcast together and may lie beyond the grid's edges."""


class RectilinearGrid:
    """A `Grid` with one axis of latitudes and one of longitudes."""

    is_rectilinear = True

    def __init__(self, latitude: CoordinateAxis, longitude: CoordinateAxis) -> None:
        self.map_axes = self._latitude, self._longitude = latitude, longitude
        self.column_period = len(longitude.nodes) if longitude.is_periodic else 0

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> CellLocations:
        """Find the cell that contains each point."""
        rows, row_fractions, has_row = self._latitude.locate(lat)
        columns, column_fractions, has_column = self._longitude.locate(lon)
        return CellLocations(rows, columns, row_fractions, column_fractions, has_row & has_column)

    def get_nodes(self, rows: np.ndarray, columns: np.ndarray) -> GridNodes:
        """Return the nodes at `rows` and `columns`."""
        (lat, file_rows), (lon, file_columns) = self._latitude.get_nodes(rows), self._longitude.get_nodes(columns)
        return GridNodes(file_rows, file_columns, lat, lon)


def build_axis(coordinates: np.ndarray, is_longitude: bool) -> CoordinateAxis | None:
    """Build an axis from stored coordinates; None if they are out of range, duplicated or fewer than two."""
    return _build_cached_axis(coordinates.tobytes(), is_longitude)


@lru_cache(maxsize=8)  # the files of a field usually share one grid
def _build_cached_axis(coordinate_bytes: bytes, is_longitude: bool) -> CoordinateAxis | None:
    stored = np.frombuffer(coordinate_bytes)
    if len(stored) < 2 or not (np.abs(stored) <= (720 if is_longitude else 90.01)).all():
        return None
    order = np.argsort(stored, kind="stable")
    nodes = stored[order]
    steps = np.diff(nodes)
    if steps.min() <= 0:
        return None
    if not is_longitude:
        return CoordinateAxis(nodes, order)
    is_unique = nodes < nodes[0] + 360 - 0.01 * steps.min()  # some grids repeat their first columns at the end
    nodes, order = nodes[is_unique], order[is_unique]
    if len(nodes) < 2:
        return None
    steps = np.diff(nodes, prepend=nodes[-1] - 360)
    widest = int(np.argmax(steps))
    if steps[widest] <= 1.5 * max(steps[widest - 1], steps[(widest + 1) % len(steps)]):
        return CoordinateAxis(nodes, order, True, is_periodic=True)
    # The widest step is the range that the grid does not cover, even if it is in the middle of the stored order.
    return CoordinateAxis(np.concatenate([nodes[widest:], nodes[:widest] + 360]), np.roll(order, -widest), True)
