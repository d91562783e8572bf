"""The geometry of a map: its nodes, which are those of the finest field, and the region that is drawn."""

import math
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xiphias.datasets.positions import find_extent
from xiphias.errors import InputError
from xiphias.ocean.calendars import format_day
from xiphias.ocean.grids import CoordinateAxis, build_axis
from xiphias.ocean.reader import FieldReader
from xiphias.tables.column_metadata import Region

MAX_NODES = 1_100_000  # a global quarter-degree grid; finer grids are subsampled

type MapAxes = tuple[CoordinateAxis, CoordinateAxis]


class MapNodes(NamedTuple):
    """The nodes of a map, and the model's inputs at those that have a value."""

    latitudes: np.ndarray  # the axes of a grid or, without one, the coordinates of each node
    longitudes: np.ndarray
    is_grid: bool
    indices: np.ndarray  # the flat index of the node of each row of `inputs`
    inputs: pd.DataFrame  # the inputs that are not constants, in the model's units
    units: dict[str, str]  # of the inputs that are written to the map
    constants: dict[str, Any]
    labels: dict[str, Any]  # values that selected the rows of a table, and are not inputs

    def get_positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitude and longitude of each row of `inputs`."""
        rows, columns = np.divmod(self.indices, len(self.longitudes)) if self.is_grid else (self.indices, self.indices)
        return self.latitudes[rows], self.longitudes[columns]


def flag_sampled_nodes(lat: np.ndarray, lon: np.ndarray, sampled_region: Sequence[float] | None) -> np.ndarray:
    """Flag the nodes in `sampled_region`; all of them if it is unknown or holds too few to show a distribution."""
    is_inside = np.zeros(len(lat), bool) if sampled_region is None else is_in_region(lat, lon, sampled_region)
    return is_inside if is_inside.sum() >= 10 else np.ones(len(lat), bool)


def is_in_region(lat: np.ndarray, lon: np.ndarray, region: Sequence[float]) -> np.ndarray:
    """Return a mask of the positions in (south, north, west, east), which runs eastward from west."""
    south, north, west, east = region
    return (south <= lat) & (lat <= north) & ((lon - west) % 360 <= ((east - west) % 360 or 360))


def pad_region(region: Region, lat_step: float, lon_step: float) -> Region:
    """Widen a region on each side by 5% of its size, and by at least one step."""
    south, north, west, east = region
    lat_margin, lon_margin = max(0.05 * (north - south), lat_step), max(0.05 * (east - west), lon_step)
    lon_margin = min(lon_margin, (360 - east + west) / 2 - 1e-9)
    return max(south - lat_margin, -90), min(north + lat_margin, 90), west - lon_margin, east + lon_margin


def find_view(nodes: MapNodes, is_supported: np.ndarray, sampled_region: Region | None) -> Region | None:
    """Return the part of a gridded map to draw: the supported nodes in the sampled region. None stands for all."""
    lat, lon = nodes.get_positions()
    lat_step, lon_step = (float(np.median(np.diff(axis))) for axis in (nodes.latitudes, nodes.longitudes))
    is_sampled = np.zeros(len(lat), bool)
    if sampled_region is not None:
        is_sampled = is_in_region(lat, lon, pad_region(sampled_region, lat_step / 2, lon_step / 2))
    for is_shown in (is_sampled & is_supported, is_sampled, is_supported):
        if is_shown.any():
            view = pad_region(find_extent(lat[is_shown], lon[is_shown]), 1.01 * lat_step, 1.01 * lon_step)
            if is_in_region(lat, lon, view).all():
                return None
            rows, columns = select_axes(nodes.latitudes, nodes.longitudes, view)
            west, east = nodes.longitudes[columns[[0, -1]]].tolist()
            south, north = nodes.latitudes[rows[[0, -1]]].tolist()
            return (south, north, west, east + 360 * (east < west)) if min(len(rows), len(columns)) > 1 else None
    return None


def select_axes(lat: np.ndarray, lon: np.ndarray, region: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the latitudes and longitudes in `region`, the latter in order from its west edge."""
    south, north, west, east = region
    offsets = (lon - west + 1e-9) % 360
    columns = np.flatnonzero(offsets <= ((east - west) % 360 or 360) + 2e-9)
    return np.flatnonzero((south <= lat) & (lat <= north)), columns[np.argsort(offsets[columns])]


def read_grid_for_days(reader: FieldReader, days: Collection[float]) -> MapAxes:
    """Return the field's latitude and longitude axes, after checking that it covers each of `days`."""
    while True:
        tiles: dict[float, list[MapAxes]] = {}
        for steps in reader.iterate_time_steps():
            for day in days:
                if np.diff(reader.find_ranges(steps.coverage, reader.convert_days(np.array([day])))).any():
                    tiles.setdefault(day, []).append(steps.variable.grid.map_axes)
        if not reader.update_inferred_period():
            break
    if missing := sorted(set(days) - set(tiles)):
        raise InputError(
            f"The map needs {reader.name} on {format_day(missing[0])}, which it does not cover ({reader.describe()}). "
            "Choose another date, or add that day's file."
        )
    latitudes, longitudes = zip(*tiles[max(days)], strict=True)
    return _join_tiles(latitudes), _join_tiles(longitudes)


def _join_tiles(axes: Sequence[CoordinateAxis]) -> CoordinateAxis:
    first = axes[0]
    if all(np.array_equal(axis.nodes, first.nodes) for axis in axes):
        return first
    nodes = np.concatenate([axis.nodes for axis in axes])
    nodes = np.sort(nodes % 360 if first.is_longitude else nodes)
    is_unique = np.diff(nodes, prepend=-np.inf) > 0.01 * min(axis.step for axis in axes)
    return build_axis(nodes[is_unique], first.is_longitude) or first


def check_region(region: Sequence[float] | None) -> None:
    """Raise InputError unless `region` is None or a valid (south, north, west, east)."""
    if region is None:
        return
    is_numeric = len(region) == 4 and all(isinstance(edge, Real) and abs(float(edge)) <= 360 for edge in region)
    if not is_numeric or not -90 <= region[0] < region[1] <= 90 or region[2] == region[3]:
        raise InputError(f"region must be SOUTH,NORTH,WEST,EAST in degrees, such as -5,5,-150,-70; not {region!r}.")


def build_map_grid(
    grids: Sequence[MapAxes], region: Sequence[float] | None, sampled_region: Region | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending latitudes and longitudes. Longitudes continue past 180 without wrapping."""
    lat, lon = (axis.nodes for axis in min(grids, key=lambda grid: grid[0].step * grid[1].step))
    if region is not None:
        rows, columns = select_axes(lat, lon, region)
        lat, lon = lat[rows], lon[columns] - 360 * np.floor((lon[columns] - region[2] + 1e-9) / 360)
    for latitudes, longitudes in grids:
        lat, lon = lat[latitudes.locate(lat)[2]], lon[longitudes.locate(lon)[2]]
    # A regional subset of a global grid may have one part on each side of the wrap-around.
    joined = build_axis(lon, is_longitude=True)
    if len(lat) < 2 or joined is None:
        raise InputError(
            f"The fields have no area in common{' within that region' * (region is not None)}, or too little for a "
            "map. Check what each one covers."
        )
    if region is not None and np.diff(joined.nodes).max() >= region[2] - region[3] > 2 * joined.step:
        raise InputError(
            f"A region runs eastward, and from {region[2]:g} to {region[3]:g} it cuts these fields in two. "
            "Give its western edge first: SOUTH,NORTH,WEST,EAST."
        )
    lon = joined.nodes - (0 if joined.is_periodic else 360 * np.floor((joined.nodes[0] + 180) / 360))
    if region is None and sampled_region is not None and len(lat) * len(lon) > MAX_NODES:
        # Keep the resolution of the sampled region rather than the extent of the fields.
        rows, columns = select_axes(lat, lon, pad_region(sampled_region, 1.0, 1.0))
        if min(len(rows), len(columns)) > 1:
            lat, lon = lat[rows], np.unwrap(lon[columns], period=360)
    stride = math.ceil(math.sqrt(len(lat) * len(lon) / MAX_NODES))
    return lat[::stride], lon[::stride]
