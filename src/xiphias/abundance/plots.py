"""The figures of an index: the series, the influence of the inputs, and the residuals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from xiphias.abundance.diagnostics import format_period
from xiphias.figures import style

MAX_INFLUENCE_LINE_COUNT = len(style.PALETTE)

_MAX_POINT_COUNT = 2000
_MAX_TICK_COUNT = 8


def plot_index(table: pd.DataFrame, level: float, ax: Axes | None = None) -> Axes:
    """Plot the columns of `AbundanceIndex.table`."""
    ax = style.prepare_axes(ax, (6.8, 3.6))
    x = _prepare_period_axis(ax, table.index)
    bars = ax.vlines(x, table["lower"], table["upper"], color=style.BLUE, alpha=0.35, linewidth=min(4, 150 / len(x)))
    [nominal] = ax.plot(x, table["nominal"], marker="s", markersize=3, **style.get_line_style(1))
    [estimate] = ax.plot(x, table["estimate"], marker="o", markersize=4, **style.get_line_style(0))
    # One poorly sampled period must not flatten the series.
    highest = table[["estimate", "nominal"]].to_numpy().max()
    ax.set(ylim=(0, min(1.05 * max(table["upper"].max(), highest), 2.5 * highest)), ylabel="Index (mean 1)")
    ax.grid(axis="y", color=style.GRID_COLOR)
    style.draw_legend(ax, [estimate, bars, nominal], ["Standardised", f"{100 * level:g}% interval", "Nominal"])
    return ax


def plot_influence(influence: pd.DataFrame) -> Axes:
    """Plot the most variable columns of `AbundanceIndex.influence`."""
    ax = style.prepare_axes(None, (6.8, 3.4))
    x = _prepare_period_axis(ax, influence.index)
    shown = influence.iloc[:, style.find_largest_indices(np.log(influence).std(), MAX_INFLUENCE_LINE_COUNT)]
    ax.axhline(1, color=style.MUTED_COLOR, linewidth=0.8)
    lines = [ax.plot(x, values, **style.get_line_style(index))[0] for index, (_, values) in enumerate(shown.items())]
    ax.set_ylabel("Factor on the catch rate")
    style.disable_axis_offset(ax)
    style.draw_legend(ax, lines, style.format_labels(shown.columns, max_lines=1))
    return ax


def plot_residuals(residuals: pd.DataFrame, periods: pd.Index) -> Figure:
    """Plot `AbundanceIndex.residuals` against normal quantiles, against the prediction, and by period."""
    figure = style.create_figure((6.8, 5.2))
    axes = {name: style.prepare_axes(ax) for name, ax in figure.subplot_mosaic("qm;pp").items()}
    values, count = residuals["residual"].to_numpy(), len(residuals)
    points: dict[str, Any] = {"s": 5, "color": style.BLUE, "linewidths": 0}
    shown = np.linspace(0, count - 1, min(count, _MAX_POINT_COUNT)).astype(np.intp)
    axes["q"].axline((0, 0), slope=1, color=style.MUTED_COLOR, linewidth=0.8)
    axes["q"].scatter(special.ndtri((shown + 0.5) / count), np.sort(values)[shown], **points)
    axes["q"].set(xlabel="Normal quantile", ylabel="Quantile residual")
    axes["m"].scatter(residuals["predicted"].iloc[shown], values[shown], alpha=0.4, **points)
    axes["m"].set(xscale="log", xlabel="Held-out prediction")
    by_period = residuals.groupby("period", observed=True)["residual"]
    low, median, high = (by_period.quantile(q).reindex(periods) for q in special.ndtr([-1, 0, 1]))
    x = _prepare_period_axis(axes["p"], periods)
    axes["p"].vlines(x, low, high, color=style.BLUE, alpha=0.35, linewidth=min(4, 150 / len(x)))
    axes["p"].plot(x, median, "o", color=style.BLUE, markersize=4)
    axes["p"].set_ylabel("Quantile residual")
    for name in "mp":
        for height, dashes in ((-1, ":"), (0, "-"), (1, ":")):
            axes[name].axhline(height, color=style.MUTED_COLOR, linewidth=0.8, linestyle=dashes)
    return figure


def _prepare_period_axis(ax: Axes, periods: pd.Index) -> np.ndarray:
    """Label the x axis, and return each period's coordinate. Numbers keep their spacing."""
    ax.set_xlabel(style.format_label(periods.name, 60))
    if periods.dtype.kind in "iuf":
        ax.xaxis.set_major_locator(MaxNLocator(integer=periods.dtype.kind != "f", steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        return periods.to_numpy(float)
    ticks = np.arange(0, len(periods), -(-len(periods) // _MAX_TICK_COUNT))
    ax.set_xticks(ticks, style.format_labels(map(format_period, periods[ticks]), 12))
    return np.arange(len(periods))
