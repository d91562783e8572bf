"""Sampling of gridded ocean fields at logbook positions, and maps of predictions. Requires the 'ocean' extra."""

from typing import TYPE_CHECKING, Any

from xiphias.errors import import_extra

import_extra("netCDF4", "ocean")

from xiphias.ocean.field import Field  # noqa: E402
from xiphias.ocean.mapping import describe_map, map_model, save_netcdf  # noqa: E402
from xiphias.ocean.matching import Matched, match, save_table  # noqa: E402

if TYPE_CHECKING:
    from xiphias.ocean.plotting import plot_map

__all__ = ["Field", "Matched", "describe_map", "map_model", "match", "plot_map", "save_netcdf", "save_table"]


def __getattr__(name: str) -> Any:
    if name != "plot_map":
        raise AttributeError(f"module 'xiphias.ocean' has no attribute {name!r}")
    from xiphias.ocean.plotting import plot_map  # deferred: it imports matplotlib

    return plot_map
