"""Windowed reads and interpolation of a field's variable in one open dataset."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from xiphias.errors import InputError
from xiphias.ocean.axes import find_axes
from xiphias.ocean.curvilinear import CurvilinearGrid
from xiphias.ocean.decoding import ValueDecoder, read_coordinate
from xiphias.ocean.field import Field, Interpolation, Quantity
from xiphias.ocean.grids import Grid, RectilinearGrid, build_axis
from xiphias.ocean.physics import Patches, compute_quantity
from xiphias.ocean.sources import GridDataset, GridVariable

MAX_WINDOW_CELLS = 2**22  # a larger window is read in parts
MAX_CACHED_GRIDS = 4
_MIN_SKIPPED_NODES = 64  # a shorter unused range does not justify a second read
_FINGERPRINT_ROWS = 5

type GridCache = dict[tuple, Grid]


class VariableReader:
    """A field's variable in one open dataset. `grid_cache` shares two-dimensional grids between the field's files."""

    def __init__(self, source: GridDataset, field: Field, name: str, grid_cache: GridCache) -> None:
        self.source, self.axes, self._grid_cache = source, find_axes(source, field, name), grid_cache
        self.units = field.units or self.axes.values.get_attribute("units")
        self.decoder = ValueDecoder(self.axes.values)
        for dim, size in self.axes.time_sizes.items():
            if size > 1:
                self.axes.values.configure_chunk_cache(dim)

    @cached_property
    def grid(self) -> Grid:
        """The horizontal grid."""
        coordinates = self.axes.latitude, self.axes.longitude
        if any(coordinate.dtype.kind not in "iuf" for coordinate in coordinates):
            raise self._build_grid_error()
        if all(len(coordinate.dims) == 1 for coordinate in coordinates):
            return self._build_rectilinear_grid(*map(self._read_degrees, coordinates))
        # Reading whole coordinates from every file would cost twice as much as the data, so a few rows identify them.
        row_count = self.axes.values.shape[self.axes.values.dims.index(self.axes.grid_dims[0])]
        rows = np.linspace(0, row_count - 1, _FINGERPRINT_ROWS).astype(int).tolist()
        key = (row_count, *(self._read_degrees(item, row).tobytes() for item in coordinates for row in rows))
        if key not in self._grid_cache:
            if len(self._grid_cache) >= MAX_CACHED_GRIDS:
                self._grid_cache.popitem()
            self._grid_cache[key] = self._build_two_dimensional_grid()
        return self._grid_cache[key]

    def sample(
        self, step: int, lat: np.ndarray, lon: np.ndarray, quantities: Sequence[Quantity], method: Interpolation
    ) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate one time step: values of shape (quantity_count, point_count), and an in-grid mask.

        With the 'circular' method, the values are complex numbers whose argument is the direction.
        """
        cells = self.grid.locate(lat, lon)
        values = np.full((len(quantities), len(lat)), np.nan, complex if method == "circular" else float)
        radius = max(quantity.stencil_radius for quantity in quantities)
        pending = [np.flatnonzero(cells.is_inside)] if cells.is_inside.any() else []
        while pending:
            points = pending.pop()
            rows, columns = cells.rows[points], _unwrap_columns(cells.columns[points], self.grid.column_period)
            height, width = int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1
            if height * width > MAX_WINDOW_CELLS:
                is_low = rows < rows.min() + height // 2 if height > width else columns < columns.min() + width // 2
                pending += [points[is_low], points[~is_low]]
                continue
            patches, corners = self._read_patches(step, rows, columns, radius)
            weights = _compute_weights(cells.row_fractions[points], cells.column_fractions[points])
            for index, quantity in enumerate(quantities):
                corner_values = compute_quantity(patches, quantity, self.units).ravel()[corners]
                if method == "circular":
                    corner_values = np.exp(2j * np.pi / get_full_turn(self.units) * corner_values)
                values[index, points] = _combine_corners(corner_values, weights, method == "nearest")
        return values, cells.is_inside

    def _read_patches(
        self, step: int, rows: np.ndarray, columns: np.ndarray, radius: int
    ) -> tuple[Patches, np.ndarray]:
        """Read the nodes within `radius` of each cell. Also returns the flat indices of each cell's four corners."""
        size = 2 * radius + 2
        height, width = int(np.ptp(rows)) + size, int(np.ptp(columns)) + size
        # With few points, decode one small patch per point; with many, decode the whole window once.
        if len(rows) * size**2 < height * width:
            first_corners = np.arange(len(rows)) * size**2 + radius * size + radius
            height = width = size
        else:
            first_corners = (rows - rows.min() + radius) * width + columns - columns.min() + radius
            rows, columns = rows.min(keepdims=True), columns.min(keepdims=True)
        nodes = self.grid.get_nodes(
            rows[:, None, None] + np.arange(height)[:, None] - radius,
            columns[:, None, None] + np.arange(width) - radius,
        )
        (row_slices, block_rows), (column_slices, block_columns) = _cover(nodes.rows), _cover(nodes.columns)

        def read_nodes(variable: GridVariable) -> np.ndarray:
            blocks = [[self._read_block(variable, step, i, j) for j in column_slices] for i in row_slices]
            block = blocks[0][0] if len(row_slices) == len(column_slices) == 1 else np.block(blocks)
            return block[block_rows, block_columns]

        values = self.decoder.decode(read_nodes(self.axes.values))
        if self.axes.sea_mask is not None:
            values[~(read_nodes(self.axes.sea_mask) > 0)] = np.nan
        patches = Patches(values, nodes.lat, nodes.lon, self.grid.is_rectilinear)
        return patches, first_corners + np.array([[0], [1], [width], [width + 1]])

    def _read_block(self, variable: GridVariable, step: int, rows: slice, columns: slice) -> np.ndarray:
        row_dim, column_dim = self.axes.grid_dims
        indices: dict[str, Any] = {**self.axes.level_indices, row_dim: rows, column_dim: columns}
        for dim, size in reversed(self.axes.time_sizes.items()):
            step, indices[dim] = divmod(step, size)
        block = variable.read(tuple(indices[dim] for dim in variable.dims))
        return block if variable.dims.index(row_dim) < variable.dims.index(column_dim) else block.T

    def _read_degrees(self, coordinate: GridVariable, row: int | slice = slice(None)) -> np.ndarray:
        """Read a coordinate in degrees north or east, with its dimensions in the order of the grid's."""
        indices = dict(zip(self.axes.grid_dims, (row, slice(None)), strict=True))
        degrees = read_coordinate(coordinate, tuple(indices.get(dim, 0) for dim in coordinate.dims))
        units = coordinate.get_attribute("units").lower()
        if units.startswith("rad"):
            degrees = np.degrees(degrees)
        elif units.removeprefix("degree").removeprefix("s").strip("_ ") in ("w", "west", "s", "south"):
            if (degrees < 0).any():
                raise InputError(
                    f"{coordinate.name} in {self.source.label} is in {units} but has negative values, so its sign is "
                    "ambiguous. Convert it to degrees_east or degrees_north with xarray."
                )
            degrees = -degrees
        return degrees if coordinate.dims[-1] == self.axes.grid_dims[1] else degrees.T

    def _build_rectilinear_grid(self, lat: np.ndarray, lon: np.ndarray) -> Grid:
        latitude, longitude = build_axis(lat, is_longitude=False), build_axis(lon, is_longitude=True)
        if latitude is None or longitude is None:
            raise self._build_grid_error()
        return RectilinearGrid(latitude, longitude)

    def _build_two_dimensional_grid(self) -> Grid:
        lat, lon = (self._read_degrees(item) for item in (self.axes.latitude, self.axes.longitude))
        lat, lon = np.broadcast_arrays(lat[:, None] if lat.ndim == 1 else lat, lon)
        if (lat == lat[:, :1]).all() and (lon == lon[:1]).all():
            return self._build_rectilinear_grid(lat[:, 0], lon[0])
        if min(lat.shape) < 2 or not (grid := CurvilinearGrid(lat, lon)).cell_count:
            raise self._build_grid_error()
        return grid

    def _build_grid_error(self) -> InputError:
        return InputError(
            f"{self.axes.latitude.name} and {self.axes.longitude.name} in {self.source.label} are not valid latitudes "
            "and longitudes: each needs at least two distinct values in degrees. "
            "Check the file, or name its coordinates with --axes."
        )


def get_full_turn(units: str) -> float:
    """Return the size of a full turn in the `units` of an angle."""
    return 2 * np.pi if units.lower().startswith("rad") else 360.0


def _unwrap_columns(columns: np.ndarray, period: int) -> np.ndarray:
    """Continue column indices past the longitude wrap-around where that narrows their range."""
    if not period:
        return columns
    used = np.flatnonzero(np.bincount(columns))
    first = used[np.argmax(np.diff(used, prepend=used[-1] - period))]
    return np.where(columns < first, columns + period, columns)


def _cover(indices: np.ndarray) -> tuple[list[slice], np.ndarray]:
    """Return one or two slices that cover `indices`, and the position of each index in the concatenated slices."""
    used = np.flatnonzero(np.bincount(indices.ravel()))
    start, stop, steps = int(used[0]), int(used[-1]) + 1, np.diff(used)
    if steps.max(initial=0) <= max(_MIN_SKIPPED_NODES, (stop - start) // 4):
        return [slice(start, stop)], indices - start
    before, after = used[steps.argmax() :][:2].tolist()
    return [slice(start, before + 1), slice(after, stop)], indices - start - (indices >= after) * (after - before - 1)


def _compute_weights(row_fractions: np.ndarray, column_fractions: np.ndarray) -> np.ndarray:
    """Return the bilinear weights of the four corners, with shape (4, point_count)."""
    rows, columns = np.array([1 - row_fractions, row_fractions]), np.array([1 - column_fractions, column_fractions])
    return (rows[:, None] * columns).reshape(4, -1)


def _combine_corners(values: np.ndarray, weights: np.ndarray, use_nearest: bool) -> np.ndarray:
    """Average the corners that have a value, with renormalised weights, or select the nearest of them."""
    is_missing = np.isnan(values)
    values, weights = np.where(is_missing, 0, values), np.where(is_missing, 0, weights)
    total = weights.sum(axis=0)
    # Rounding must not give a point on a land node the value of a neighbour.
    has_value = total > 1e-9
    if use_nearest:
        return np.where(has_value, values[weights.argmax(axis=0), np.arange(len(total))], np.nan)
    return np.where(has_value, (weights * values).sum(axis=0) / np.where(has_value, total, 1), np.nan)
