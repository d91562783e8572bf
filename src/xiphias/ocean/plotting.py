"""`plot_map`: the figure of a map."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from xiphias.errors import import_extra
from xiphias.figures import style
from xiphias.figures.maps import format_degrees
from xiphias.ocean.mapping import crop_to_view

if TYPE_CHECKING:
    import xarray as xr

LAND_COLOUR = "#d6d3cb"
HATCH = "/////"
_WIDTH_INCHES = 7.5
_RASTER_SIZE = 900  # pixels along the longer side of a map of scattered nodes
_MIN_ASPECT = 0.2  # height / width: a narrower map is stretched to stay legible


def plot_map(mapped: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw a map. Land and missing values are grey, and nodes outside the training range are hatched.

    Unless `map_model` was given a region or a table, only the sampled region is drawn. The colour scale spans the
    predictions inside the training range.

    Parameters
    ----------
    mapped : xarray.Dataset
        The result of `map_model`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The map's axes, in degrees of longitude and latitude.
    """
    mapped = _rasterize(mapped) if "node" in mapped.dims else crop_to_view(mapped)
    lat, lon = mapped["latitude"].values, mapped["longitude"].values
    aspect = np.ptp(lat) / (np.ptp(lon) * math.cos(math.radians(lat.mean()))) if np.ptp(lon) else 1.0
    aspect = float(np.clip(aspect, _MIN_ASPECT, 1 / _MIN_ASPECT))
    ax = style.prepare_axes(ax, (_WIDTH_INCHES, min(aspect * (_WIDTH_INCHES - 0.8), 6.5) + 1.9))
    ax.set(facecolor=LAND_COLOUR, box_aspect=aspect)
    ax.spines[:].set(visible=True, color=style.MUTED_COLOR)
    _draw_prediction(ax, mapped["prediction"], mapped["outside_range"].values)
    legend_handles = {"land, or no data": Patch(facecolor=LAND_COLOUR)}
    if (outside := mapped["outside_range"].values).any():
        _draw_hatching(ax, lat, lon, outside)
        legend_handles["outside the training range"] = Patch(
            facecolor=style.MUTED_COLOR, edgecolor="white", hatch=HATCH, linewidth=0
        )
    day = str(mapped["time"].values)[:10] if "time" in mapped.coords else ""
    title = style.format_label(
        "; ".join(filter(None, [day, mapped.attrs.get("stated_values")])), 80 if aspect < 1 else 45
    )
    style.draw_legend(ax, legend_handles.values(), legend_handles)
    # As the legend's title, the text stays above the legend however that wraps.
    if legend := ax.get_legend():
        legend.set(title=title, alignment="left")
        legend.get_title().set(color=style.TEXT_COLOR, fontsize=style.FONT_SIZE + 1)
    _set_degree_ticks(ax.xaxis, lon, "EW", 2 + 6 / max(aspect, 1))
    _set_degree_ticks(ax.yaxis, lat, "NS", 4 + 4 * min(aspect, 1))
    return ax


def _rasterize(mapped: xr.Dataset) -> xr.Dataset:
    """Resample scattered nodes to a grid: each pixel takes the nearest node, if it is within the nodes' spacing."""
    lat, lon = mapped["latitude"].values, mapped["longitude"].values
    cosine = math.cos(math.radians(lat.mean()))
    points = np.c_[lat, lon * cosine]
    tree = import_extra("scipy.spatial", "ocean").KDTree(points)
    # On a square grid, the fourth neighbour is one side away, and a cell's corner is 0.71 of a side from its node.
    radius = 0.72 * np.median(tree.query(points, [min(5, len(points))])[0])
    step = (np.ptp(points, axis=0).max() + 2 * radius) / _RASTER_SIZE
    radius = max(radius, step)
    y, x = (np.arange(axis.min() - radius, axis.max() + radius + step, step) for axis in points.T)
    pixels = np.stack(np.meshgrid(y, x, indexing="ij"), axis=-1)
    distances, nearest = tree.query(pixels, distance_upper_bound=radius)
    dims, has_node = ("latitude", "longitude"), np.isfinite(distances)
    raster = mapped[["prediction", "outside_range"]].drop_vars(dims)
    raster = raster.isel(node=import_extra("xarray", "ocean").Variable(dims, np.where(has_node, nearest, 0)))
    raster["prediction"].values[..., ~has_node] = np.nan
    raster["outside_range"].values[~has_node] = False
    return raster.assign_coords(latitude=y, longitude=x / cosine)


def _draw_prediction(ax: Axes, prediction: xr.DataArray, is_outside: np.ndarray) -> None:
    values, caption, classes = prediction.values, prediction.attrs["long_name"], []
    scale: dict[str, Any] = {"cmap": "viridis"}
    extend = "neither"
    if values.ndim == 3:
        classes, caption = list(prediction["class"].values), "most probable class"
        values = np.where(np.isnan(values[0]), np.nan, values.argmax(axis=0))
        fits_palette = len(classes) <= len(style.PALETTE)
        colours = (
            ListedColormap(style.PALETTE[: len(classes)])
            if fits_palette
            else colormaps["turbo"].resampled(len(classes))
        )
        scale = {"cmap": colours, "vmin": -0.5, "vmax": len(classes) - 0.5}
    elif np.isfinite(values).any():
        supported = values[np.isfinite(values) & ~is_outside]
        supported = supported if len(supported) and np.ptp(supported) else values[np.isfinite(values)]
        low, high = supported.min(), supported.max()
        if "valid_range" in prediction.attrs:
            # Start at zero, so that a nearly constant probability looks constant.
            low, high = 0, min(1, math.ceil(10 * high) / 10) or 0.1
        scale |= {"vmin": low, "vmax": high}
        extend = ("neither", "min", "max", "both")[int(np.nanmin(values) < low) + 2 * int(np.nanmax(values) > high)]
    mesh = ax.pcolormesh(prediction["longitude"], prediction["latitude"], values, rasterized=True, **scale)
    # The colour bar has the map's width, and a fixed offset in inches below it.
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
    colorbar_axes = ax.inset_axes((0, -0.5, 1, 0.12), transform=blended_transform_factory(ax.transAxes, inches))
    colorbar = ax.figure.colorbar(mesh, colorbar_axes, orientation="horizontal", extend=extend, extendfrac=0.02)
    if classes:
        colorbar.set_ticks(range(len(classes)), labels=style.format_labels(classes, 14))
    colorbar.set_label(style.format_label(caption, 80), color=style.TEXT_COLOR, fontsize=style.FONT_SIZE)
    colorbar.ax.tick_params(color=style.MUTED_COLOR, labelcolor=style.TEXT_COLOR, labelsize=style.FONT_SIZE, length=3)
    colorbar.ax.spines[:].set_visible(False)


def _draw_hatching(ax: Axes, lat: np.ndarray, lon: np.ndarray, outside: np.ndarray) -> None:
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    # Edge padding extends the hatching to the outer cells' boundaries.
    x, y = np.r_[limits["xlim"][0], lon, limits["xlim"][1]], np.r_[limits["ylim"][0], lat, limits["ylim"][1]]
    flags = np.pad(outside.astype(float), 1, mode="edge")
    contours = ax.contourf(x, y, flags, levels=[0.5, 1.5], colors=[(0, 0, 0, 0.25)], hatches=[HATCH])
    contours.set(edgecolor=(1, 1, 1, 0.8), linewidth=0)
    ax.set(**limits)


def _set_degree_ticks(axis: Axis, degrees: np.ndarray, hemispheres: str, tick_count: float) -> None:
    # Steps that divide 180 keep the ticks round beyond the antimeridian.
    steps = [1, 2, 3, 6, 9, 10] if np.ptp(degrees) > 100 else [1, 2, 5, 10]
    axis.set_major_locator(MaxNLocator(int(tick_count), steps=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_degrees((value + 180) % 360 - 180, hemispheres)))
