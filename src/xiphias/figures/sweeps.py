"""Plots of a sweep."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from xiphias._typing import Floats
from xiphias.figures.style import (
    BLUE,
    FONT_SIZE,
    GRID_COLOR,
    MUTED_COLOR,
    ORANGE,
    TEXT_COLOR,
    disable_axis_offset,
    draw_legend,
    format_label,
    get_line_style,
    prepare_axes,
)

_MAX_LINEAR_EPOCHS = 30
_OFF_SCALE_RATIO = 1.5  # of RMS to baseline RMS; plotting a worse setting would compress all the others


def plot_sweep(
    settings: pd.DataFrame,
    scores: Floats,
    baseline_rms: float | None,
    score_label: str,
    omitted_count: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean and standard deviation of each setting's score, for `SweepResult.plot`.

    Parameters
    ----------
    settings : DataFrame of shape (setting_count, hyperparameter_count)
        Hyperparameter values formatted as text, in plotting order.
    scores : ndarray of shape (setting_count, run_count)
        Score of each run; NaN for a failed or missing run.
    baseline_rms : float or None
        RMS of the mean predictor; None if the scores are not RMS errors.
    score_label : str
        The name of the score for the x axis, which says whether it is held out.
    omitted_count : int, default 0
        Number of further settings that are not drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is sized for the contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    names = [format_label(_format_setting(setting), 84) for _, setting in settings.iterrows()]
    max_line_length = max(len(line) for name in names for line in name.splitlines())
    max_line_count = max(name.count("\n") for name in names) + 1
    ax = prepare_axes(ax, (4.6 + 0.065 * max_line_length, 1.2 + (0.08 + 0.15 * max_line_count) * max(len(names), 3)))
    run_scores = np.ma.masked_invalid(scores)
    means, stds = run_scores.mean(axis=1).filled(np.nan), run_scores.std(axis=1, ddof=1).filled(0.0)
    is_off_scale = means > _OFF_SCALE_RATIO * (
        np.inf if baseline_rms is None else np.fmax(baseline_rms, np.fmin.reduce(means))
    )
    is_visible, y = ~is_off_scale & np.isfinite(means), np.arange(len(names))

    points = ax.errorbar(
        means[is_visible], y[is_visible], xerr=stds[is_visible], fmt="o", color=BLUE, markersize=4.5, linewidth=1.2
    )
    legend: dict[str, Any] = {"mean ± standard deviation of runs": points}
    if baseline_rms is not None:
        legend["baseline"] = ax.axvline(baseline_rms, color=ORANGE, linestyle="--", linewidth=1.2)
    transform = ax.get_yaxis_transform()
    for index, failed_count in enumerate(np.ma.count_masked(run_scores, axis=1)):
        notes = []
        if is_off_scale[index]:
            notes.append(f"off the scale: {means[index]:.3g}")
        if failed_count:
            notes.append(f"{failed_count} of {run_scores.shape[1]} failed or missing")
        if notes:
            ax.text(
                1.01, index, "; ".join(notes), transform=transform, va="center", size=FONT_SIZE - 1, color=MUTED_COLOR
            )

    ax.set_yticks(y, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y", color=GRID_COLOR, linewidth=0.6)
    truncation_note = f"; best {len(names)} of {len(names) + omitted_count:,} settings" if omitted_count else ""
    ax.set_xlabel(format_label(score_label, 60, 1) + truncation_note)
    draw_legend(ax, legend.values(), legend)
    return ax


def plot_hyperparameter_importance(importance: pd.Series, ax: Axes | None = None) -> Axes:
    """Draw `SweepResult.importance`, fractions indexed by hyperparameter, as bars on `ax` or on a new figure."""
    ax = prepare_axes(ax, (5.2, 0.9 + 0.3 * max(len(importance), 2)))
    bars = ax.barh(np.arange(len(importance)), importance, height=0.6, color=BLUE)
    ax.bar_label(bars, [f"{value:.0%}" for value in importance], padding=3, size=FONT_SIZE, color=TEXT_COLOR)
    ax.set_yticks(np.arange(len(importance)), importance.index)
    ax.set(xlim=(0, max(1.15 * importance.max(), 0.1)), ylim=(len(importance) - 0.4, -0.6))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlabel("Variance of the settings' ranks explained by each alone")
    return ax


def plot_learning_curves(curves: pd.DataFrame, held_out: bool, ax: Axes | None = None) -> Axes:
    """Draw the result of `SweepResult.compute_learning_curves` on `ax`, or on a new figure."""
    ax = prepare_axes(ax, (5.6, 3.2))
    names = {"train_rms": "training rows (not held out)"} | ({"test_rms": "held-out rows"} if held_out else {})
    legend = {
        name: ax.plot(curves.index, curves[column], marker="o" * (len(curves) == 1), **get_line_style(index))[0]
        for index, (column, name) in enumerate(names.items())
    }
    legend["baseline"] = ax.axhline(curves["baseline_rms"].iloc[0], color=TEXT_COLOR, linewidth=0.9, linestyle=":")
    if curves.index[-1] > _MAX_LINEAR_EPOCHS:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(axis="y", color=GRID_COLOR, linewidth=0.6)
    disable_axis_offset(ax)
    ax.set(xlabel="Epoch", ylabel="RMS error, mean over folds")
    draw_legend(ax, legend.values(), legend)
    return ax


def _format_setting(setting: pd.Series) -> str:
    return " · ".join(value if name == "optimizer" else f"{name} {value}" for name, value in setting.items())
