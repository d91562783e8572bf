"""Maps of values at scattered positions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from xiphias._typing import Floats
from xiphias.figures.style import FONT_SIZE, GRID_COLOR, TEXT_COLOR, create_figure, format_label, prepare_axes

_CELLS_PER_SIDE = 70  # rows in one cell are averaged, so that repeated visits do not hide each other


def plot_residual_maps(
    x: Floats, y: Floats, observed: Floats, residuals: Floats, *, labels: tuple[str, str], axis_names: Any = None
) -> Figure:
    """Map the observations beside their residuals.

    Parameters
    ----------
    x, y : ndarray of shape (row_count,)
        Degrees east and north, or projected coordinates.
    observed, residuals : ndarray of shape (row_count,)
        The values of the first and second map.
    labels : tuple of str
        The caption of each colour bar.
    axis_names : pair of str, optional
        The names of projected coordinates. By default `x` and `y` are degrees.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.
    """
    x_scale = 1.0 if axis_names else max(np.cos(np.radians((y.min() + y.max()) / 2)), 0.2)
    width, height = np.ptp(x) * x_scale, np.ptp(y)
    extent = max(width, height) or 1.0
    cells = np.floor(np.column_stack([(x - x.min()) * x_scale, y - y.min()]) * _CELLS_PER_SIDE / extent) @ [1, 1000]
    codes = np.unique(cells, return_inverse=True)[1]
    x, y, observed, residuals = (
        np.bincount(codes, values) / np.bincount(codes) for values in (x, y, observed, residuals)
    )
    aspect = float(np.clip(height / (width or extent), 0.4, 1.5))
    figure = create_figure((7.0, 1.4 + 3.0 * aspect))
    limit = float(np.quantile(np.abs(residuals), 0.98)) or 1.0
    styles = (("viridis", Normalize(*np.quantile(observed, [0.02, 0.98]))), ("RdBu_r", Normalize(-limit, limit)))
    all_axes = figure.subplots(1, 2, sharex=True, sharey=True)
    for ax, values, caption, (colormap, norm) in zip(all_axes, (observed, residuals), labels, styles, strict=True):
        size = float(np.clip(3000 / len(x), 7, 22))
        points = ax.scatter(x, y, size, values, cmap=colormap, norm=norm, linewidths=0.15, edgecolors=TEXT_COLOR)
        _format_map_axes(prepare_axes(ax), x_scale, axis_names)
        color_bar = figure.colorbar(points, ax=ax, location="top", shrink=0.85, aspect=28, extend="both")
        color_bar.set_label(format_label(caption, 48), fontsize=FONT_SIZE, color=TEXT_COLOR)
        color_bar.ax.tick_params(labelsize=FONT_SIZE - 1, labelcolor=TEXT_COLOR)
    all_axes[1].set_ylabel("")
    return figure


def _format_map_axes(ax: Axes, x_scale: float, axis_names: Any) -> None:
    ax.set_aspect(1 / x_scale)
    ax.grid(color=GRID_COLOR, linewidth=0.6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if axis_names:
        ax.set(xlabel=format_label(axis_names[0]), ylabel=format_label(axis_names[1]))
    else:
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_degrees((value + 180) % 360 - 180, "EW")))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_degrees(value, "NS")))


def format_degrees(degrees: float, hemispheres: str) -> str:
    """Format a tick such as 12.5°S. `hemispheres` is "NS" or "EW"."""
    degrees = round(degrees, 6)
    return f"{abs(degrees):g}°{'' if abs(degrees) in (0, 180) else hemispheres[int(degrees < 0)]}"
