"""Plots of scores: the null distribution, learning curves and calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xiphias._typing import Floats
from xiphias.errors import InputError, check_integer, check_nonnegative_float
from xiphias.figures.style import (
    BLUE,
    GRID_COLOR,
    MARKERS,
    MUTED_COLOR,
    ORANGE,
    TEXT_COLOR,
    disable_axis_offset,
    draw_legend,
    find_largest_indices,
    format_label,
    format_labels,
    get_line_style,
    prepare_axes,
    validate_curves,
    validate_names,
    validate_numeric_array,
)

_MIN_ROWS_PER_BIN = 10


def plot_rotations(skill: float, null_skills: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a study's test statistic against a histogram of its null distribution.

    Parameters
    ----------
    skill : float
        The statistic on the real target, such as ``study.skill``.
    null_skills : array-like of shape (resample_count,)
        The statistic under the null hypothesis, such as ``study.null_skills``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    observed = float(validate_numeric_array("skill", skill, (0,)))
    null = validate_numeric_array("null_skills", null_skills)
    ax = prepare_axes(ax, (5.6, 2.8))
    x_range = max(null.max(), observed) - min(null.min(), observed) or 0.01
    # Bins have a minimum visible width, and an edge at the observed skill so that none contains it.
    bin_width = max(np.ptp(null) / min(2 * np.sqrt(len(null)), 30), x_range / 90)
    bin_indices, counts = np.unique(np.floor((null - observed) / bin_width), return_counts=True)
    left_edges = observed + bin_indices * bin_width
    bars = ax.bar(left_edges, counts, bin_width, align="edge", color="#a9b6c2", edgecolor="white", linewidth=0.4)
    observed_line = ax.axvline(observed, color=ORANGE, linewidth=2)
    ax.use_sticky_edges = False
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set(xlabel="Test statistic", ylabel="Null values")
    null_label = f"{len(null)} null values ({(null >= observed).sum()} at least as large)"
    draw_legend(ax, [bars, observed_line], [null_label, "real target"])
    return ax


def plot_learning(rms: Any, target_sd: float, *, step: str = "Iteration", ax: Axes | None = None) -> Axes:
    """Draw learning curves against the target's standard deviation, which is the RMS of the mean predictor.

    Parameters
    ----------
    rms : array-like of shape (epoch_count,), dict or DataFrame
        RMS after each epoch, in the target's units. A single curve, such as ``history.rms``, is labelled as
        training error. A dict or DataFrame has one named curve per key or column.
    target_sd : float
        Standard deviation of the target, in its units.
    step : str, default "Iteration"
        Label of the x axis.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    has_names = isinstance(rms, dict | pd.DataFrame)
    curves = validate_curves("rms", rms, first_index=1)
    target_sd = check_nonnegative_float("target_sd", target_sd)
    ax = prepare_axes(ax, (5.6, 3.0))
    lines = []
    for index in range(curves.shape[1]):
        curve = curves.iloc[:, index].dropna()
        style = get_line_style(index if has_names else 0)
        lines += ax.plot(curve.index, curve, marker="o" if len(curve) == 1 else "", **style)
    baseline_line = ax.axhline(target_sd, color=TEXT_COLOR, linewidth=0.9, linestyle=(0, (1, 2)))
    names = format_labels(curves.columns, 28, 1) if has_names else ["training rows (not held out)"]
    draw_legend(ax, [*lines[: len(names)], baseline_line], [*names, "target's standard deviation"])
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    ax.grid(axis="y", color=GRID_COLOR, linewidth=0.6)
    disable_axis_offset(ax)
    ax.set(xlabel=format_label(step, 60, 1), ylabel="RMS error")
    return ax


def plot_calibration(
    observed: Any,
    predicted: Any,
    *,
    classes: Sequence[object] | None = None,
    quantity: str = "Prediction",
    bins: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean observation against the mean prediction in quantile bins, with two standard errors.

    Parameters
    ----------
    observed : array-like of shape (row_count,) or (row_count, class_count)
        Targets, one-hot encoded if there are several classes. The 7 most frequent classes are drawn.
    predicted : array-like of the same shape as `observed`
        Predictions, in the target's units.
    classes : sequence of length class_count, optional
        Class names for the legend. By default 1, 2 and so on.
    quantity : str, default "Prediction"
        Label of the x axis.
    bins : int, default 10
        Maximum number of bins. It is reduced to keep an average of at least 10 rows per bin.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    observed = validate_numeric_array("observed", observed, (1, 2))
    predicted = validate_numeric_array("predicted", predicted, (1, 2))
    observed, predicted = observed.reshape(len(observed), -1), predicted.reshape(len(predicted), -1)
    if observed.shape != predicted.shape:
        raise InputError(
            f"observed has shape {observed.shape} and predicted {predicted.shape}. "
            "Pass the same rows and classes in both."
        )
    row_count, class_count = observed.shape
    bin_count = max(min(check_integer("bins", bins), row_count // _MIN_ROWS_PER_BIN), 1)
    names = validate_names("classes", range(1, class_count + 1) if classes is None else classes, class_count)
    class_indices = find_largest_indices(observed.sum(axis=0), len(MARKERS))
    ax = prepare_axes(ax, (4.4, 4.2))
    handles: list[Any] = []
    for index, class_index in enumerate(class_indices):
        x, y, standard_error = _compute_bin_statistics(observed[:, class_index], predicted[:, class_index], bin_count)
        style = {**get_line_style(index), "linewidth": 1.0} if class_count > 1 else {"color": BLUE, "linestyle": ""}
        handles.append(
            ax.errorbar(x, y, 2 * standard_error, marker=MARKERS[index], markersize=4, elinewidth=0.9, **style)
        )
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(limits, limits, color=MUTED_COLOR, linewidth=0.8, linestyle=":", zorder=1)
    ax.grid(color=GRID_COLOR, linewidth=0.6)
    ax.set(xlim=limits, ylim=limits)
    disable_axis_offset(ax)
    ax.set_xlabel(format_label(quantity, 52, 3))
    ax.set_ylabel("Observed mean (± 2 standard errors)")
    if class_count > 1:
        draw_legend(ax, handles, format_labels([names[class_index] for class_index in class_indices], 40, 1))
    return ax


def _compute_bin_statistics(observed: Floats, predicted: Floats, bin_count: int) -> tuple[Floats, Floats, Floats]:
    """Return each bin's mean prediction, mean observation and its standard error. Tied predictions share a bin."""
    edges = np.quantile(predicted, np.arange(1, bin_count) / bin_count)
    groups = pd.DataFrame({"x": predicted, "y": observed}).groupby(np.searchsorted(edges, predicted))
    means = groups.mean()
    return means["x"].to_numpy(), means["y"].to_numpy(), groups["y"].sem().fillna(0.0).to_numpy()
