"""Point location on a grid with two-dimensional latitudes and longitudes."""

from functools import cached_property

import numpy as np

from xiphias.datasets.positions import convert_to_unit_vectors, find_longitude_extent
from xiphias.errors import import_extra
from xiphias.ocean.grids import EDGE_TOLERANCE, CellLocations, CoordinateAxis, GridNodes

_PLACEHOLDERS = (0.0, -1.0)  # NEMO writes these as both coordinates of land that it does not compute
_POLAR_LATITUDE = 80.0  # beyond it, cells are located in a tangent plane instead of in degrees
_NEWTON_ITERATIONS = 6
_NEIGHBOUR_COUNTS = (1, 4, 16, 64)
_MAX_BATCH_SIZE = 2**17  # candidate cells that are tested at once
_MAX_CELL_RADIUS = 0.3  # in Earth radii: a larger cell joins nodes that are not neighbours
_CORNER_ROWS, _CORNER_COLUMNS = np.array([[0], [0], [1], [1]]), np.array([[0], [1], [0], [1]])


class CurvilinearGrid:
    """A grid of quadrilateral cells, which may be periodic along its columns and folded along its last row.

    A k-d tree of the cell centres gives the candidate cells of a point, and the inverse of the bilinear mapping
    decides which of them contains it.
    """

    is_rectilinear = False

    def __init__(self, lat: np.ndarray, lon: np.ndarray) -> None:
        lat = np.where(_find_invalid_nodes(lat, lon), np.nan, lat)
        lon = np.where(np.isnan(lat), np.nan, lon)
        rows, columns = np.meshgrid(*(np.arange(size, dtype=np.int32) for size in lat.shape), indexing="ij")
        vectors = convert_to_unit_vectors(lat, lon)
        if _find_periodic_columns(vectors) is None and _find_periodic_columns(vectors.swapaxes(1, 2)) is not None:
            rows, columns, vectors = rows.T, columns.T, vectors.swapaxes(1, 2)
        self.column_period = 0
        if (unique := _find_periodic_columns(vectors)) is not None:
            rows, columns, vectors = rows[:, unique], columns[:, unique], vectors[..., unique]
            self.column_period = rows.shape[1]
            if (partners := _find_fold_partners(vectors)) is not None:
                rows, columns, vectors = (
                    np.concatenate([array, array[..., -1:, partners]], axis=-2) for array in (rows, columns, vectors)
                )
        self._nodes = GridNodes(rows, columns, lat[rows, columns], lon[rows, columns])
        if self.column_period:
            vectors = np.concatenate([vectors, vectors[..., :1]], axis=2)
        corners = [vectors[:, :-1, :-1], vectors[:, :-1, 1:], vectors[:, 1:, :-1], vectors[:, 1:, 1:]]
        centres = (corners[0] + corners[1] + corners[2] + corners[3]) / 4
        radii = np.maximum.reduce([_measure(corner, centres) for corner in corners])
        is_valid = (radii > 0) & (radii < _MAX_CELL_RADIUS)
        self._cell_rows, self._cell_columns = np.nonzero(is_valid)
        self._radii = radii[is_valid]
        self._search_radius = 1.2 * self._radii.max(initial=0)
        spatial = import_extra("scipy.spatial", "ocean")
        self._tree = spatial.KDTree(centres[:, is_valid].T, balanced_tree=False, compact_nodes=False)

    @property
    def cell_count(self) -> int:
        """The number of cells whose corners all have coordinates."""
        return len(self._radii)

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> CellLocations:
        """Find the cell that contains each point."""
        point_count = len(lat)
        cells, fractions = np.zeros(point_count, np.intp), np.zeros((2, point_count))
        is_inside, is_pending = np.zeros(point_count, bool), np.isfinite(lat + lon)
        vectors, tested_count = convert_to_unit_vectors(lat, lon).T, 0
        for neighbour_count in _NEIGHBOUR_COUNTS:
            pending, batch_size = np.flatnonzero(is_pending), _MAX_BATCH_SIZE // neighbour_count
            for start in range(0, len(pending), batch_size):
                points = pending[start : start + batch_size]
                ranks = list(range(tested_count + 1, neighbour_count + 1))
                distances, nearest = self._tree.query(vectors[points], ranks, distance_upper_bound=self._search_radius)
                is_pending[points] = np.isfinite(distances[:, -1])
                point_index, rank = np.nonzero(distances <= 1.2 * self._radii[nearest.clip(max=self.cell_count - 1)])
                points, candidates = points[point_index], nearest[point_index, rank]
                found = self._invert_bilinear(candidates, lat[points], lon[points])
                # In reverse order, so that the nearest of overlapping cells is assigned last.
                hits = np.flatnonzero((np.abs(found - 0.5) <= 0.5 + EDGE_TOLERANCE).all(axis=0))[::-1]
                points = points[hits]
                cells[points], fractions[:, points] = candidates[hits], found[:, hits].clip(0, 1)
                is_inside[points], is_pending[points] = True, False
            tested_count = neighbour_count
        return CellLocations(self._cell_rows[cells], self._cell_columns[cells], fractions[0], fractions[1], is_inside)

    def get_nodes(self, rows: np.ndarray, columns: np.ndarray) -> GridNodes:
        """Return the nodes at `rows` and `columns`. Beyond an edge that is not periodic, its nodes repeat."""
        row_count, column_count = self._nodes.lat.shape
        columns = columns % column_count if self.column_period else columns.clip(0, column_count - 1)
        return GridNodes(*(array[rows.clip(0, row_count - 1), columns] for array in self._nodes))

    @cached_property
    def map_axes(self) -> tuple[CoordinateAxis, CoordinateAxis]:
        """Regular axes that cover the grid with the median length of the cells' shorter side."""
        is_valid = np.isfinite(self._nodes.lat)
        lat, lon = self._nodes.lat[is_valid], self._nodes.lon[is_valid]
        vectors = convert_to_unit_vectors(self._nodes.lat, self._nodes.lon)
        sides = _measure(vectors[:, 1:], vectors[:, :-1]), _measure(vectors[..., 1:], vectors[..., :-1])
        lat_step = float(np.degrees(min(np.median(lengths[lengths > 0]) for lengths in sides)))
        lon_step = lat_step / max(np.cos(np.radians(np.median(np.abs(lat)))), 0.2)
        west, east = find_longitude_extent(lon)
        is_periodic = bool(self.column_period and east - west > 360 - 3 * lon_step) or east - west > 360 - lon_step
        west, east = (-180, 180) if is_periodic else (west, east)
        latitudes = np.linspace(lat.min(), lat.max(), int(np.ptp(lat) / lat_step) + 2)
        longitudes = np.linspace(west, east, int((east - west) / lon_step) + 2, endpoint=not is_periodic)
        return (
            CoordinateAxis(latitudes, np.arange(len(latitudes))),
            CoordinateAxis(longitudes, np.arange(len(longitudes)), True, is_periodic),
        )

    def _invert_bilinear(self, cells: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """Return the row and column fractions of each point in its cell; NaN if Newton's method does not converge."""
        corners = self.get_nodes(self._cell_rows[cells] + _CORNER_ROWS, self._cell_columns[cells] + _CORNER_COLUMNS)
        # The corners as complex numbers, in a plane whose origin is the point.
        lon_offsets = (corners.lon - lon + 180) % 360 - 180
        offsets = lon_offsets + 1j * (corners.lat - lat)
        if (is_polar := np.abs(lat) > _POLAR_LATITUDE).any():
            x, y, z = convert_to_unit_vectors(corners.lat[:, is_polar], lon_offsets[:, is_polar])
            sine, cosine = np.sin(np.radians(lat[is_polar])), np.cos(np.radians(lat[is_polar]))
            offsets[:, is_polar] = (y + 1j * (z * cosine - x * sine)) / (x * cosine + z * sine)
        origin, along_columns, along_rows = offsets[0], offsets[1] - offsets[0], offsets[2] - offsets[0]
        twist = offsets[3] - offsets[2] - along_columns
        row, column = np.full((2, len(cells)), 0.5)
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_ITERATIONS):
                row_tangent, column_tangent = along_rows + twist * column, along_columns + twist * row
                residual = origin + along_rows * row + column_tangent * column
                determinant = (row_tangent.conj() * column_tangent).imag
                row_step = (residual.conj() * column_tangent).imag / determinant
                column_step = (row_tangent.conj() * residual).imag / determinant
                row, column = row - row_step, column - column_step
            return np.where(np.abs(row_step) + np.abs(column_step) < EDGE_TOLERANCE, [row, column], np.nan)


def _measure(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the chord lengths between unit vectors."""
    difference = first - second
    return np.sqrt(np.einsum("i...,i...->...", difference, difference))


def _find_invalid_nodes(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes whose coordinates are missing, impossible or placeholders."""
    is_invalid = ~((np.abs(lat) <= 90.01) & (np.abs(lon) <= 720))
    is_suspect = (lat == lon) & np.isin(lat, _PLACEHOLDERS)
    if not is_suspect.any():
        return is_invalid
    # A real node at such a position is distinct from its neighbours, and about as close to them as other nodes are.
    vectors = convert_to_unit_vectors(np.where(is_invalid, np.nan, lat), np.where(is_invalid, np.nan, lon))
    for grid_vectors, suspects, invalid in (
        (vectors, is_suspect, is_invalid),
        (vectors.swapaxes(1, 2), is_suspect.T, is_invalid.T),
    ):
        steps = _measure(grid_vectors[:, 1:], grid_vectors[:, :-1])
        ordinary = steps[~suspects[1:] & ~suspects[:-1] & np.isfinite(steps)]
        is_irregular = (steps == 0) | (steps > 2 * (np.percentile(ordinary, 95) if len(ordinary) else 0))
        invalid[1:] |= suspects[1:] & is_irregular
        invalid[:-1] |= suspects[:-1] & is_irregular
    return is_invalid


def _is_mostly(condition: np.ndarray, distances: np.ndarray) -> bool:
    is_known = np.isfinite(distances)
    return bool(is_known.any() and condition[is_known].mean() > 0.8)


def _find_periodic_columns(vectors: np.ndarray) -> slice | None:
    """Return the distinct columns of a grid that closes on itself, without its halo columns; None if it is open."""
    if vectors.shape[2] < 8:
        return None
    steps = np.fmax(_measure(vectors[..., 0], vectors[..., 1]), _measure(vectors[..., -1], vectors[..., -2]))
    for overlap, unique in ((2, slice(1, -1)), (1, slice(0, -1))):
        distances = _measure(vectors[..., 0], vectors[..., -overlap])
        if _is_mostly(distances <= 0.05 * steps, distances + steps):
            return unique
    return slice(None) if _is_mostly(distances <= 1.5 * steps, distances + steps) else None


def _find_fold_partners(vectors: np.ndarray) -> np.ndarray | None:
    """Return the column that faces each node of the last row across a tripolar fold that has no halo row."""
    last, previous, column_count = vectors[:, -1], vectors[:, -2], vectors.shape[2]
    steps = _measure(last, previous)
    for shift in (-1, 0, -2, 1):
        partners = (shift - np.arange(column_count)) % column_count
        # The facing node continues its column by one step.
        errors = _measure(last[:, partners], 2 * last - previous)
        if _is_mostly(errors < 0.4 * steps, errors):
            return partners
    return None
