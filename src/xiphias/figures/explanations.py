"""Plots of permutation importance and partial dependence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xiphias._typing import Indices
from xiphias.errors import InputError, check_integer
from xiphias.figures.style import (
    BLUE,
    FONT_SIZE,
    GRID_COLOR,
    MARKERS,
    MUTED_COLOR,
    TEXT_COLOR,
    create_figure,
    disable_axis_offset,
    draw_legend,
    find_largest_indices,
    format_label,
    format_labels,
    get_line_style,
    prepare_axes,
    validate_curves,
    validate_numeric_array,
)

MAX_CATEGORIES = 12


def plot_importance(importance: Any, spread: Any = None, *, most: int = 40, ax: Axes | None = None) -> Axes:
    """Draw permutation importances as horizontal bars, with the largest at the top.

    Parameters
    ----------
    importance : Series, dict or DataFrame of length input_count
        Increase in held-out RMS by input name, in the target's units. A DataFrame, such as ``study.importance``,
        needs the column "importance" and may have the column "spread".
    spread : Series, dict or array-like of shape (input_count,), optional
        Half-width of each error bar, in the target's units. By default the "spread" column, if there is one.
    most : int, default 40
        Maximum number of inputs to draw.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is sized for the contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if isinstance(importance, pd.DataFrame):
        if "importance" not in importance:
            raise InputError("importance is a DataFrame with no column 'importance'. Pass one column, as a Series.")
        importance, spread = importance["importance"], importance.get("spread") if spread is None else spread
    series = pd.Series(importance)
    values = validate_numeric_array("importance", series)
    if isinstance(spread, pd.Series | dict):
        spread = pd.Series(spread).reindex(series.index)
    errors = None if spread is None else validate_numeric_array("spread", spread)
    if errors is not None and (errors.shape != values.shape or errors.min() < 0):
        raise InputError(
            f"spread must have one non-negative value for each of the {len(values)} inputs; "
            f"got {len(errors)} with a minimum of {errors.min():g}."
        )
    order = np.argsort(-values, kind="stable")[: check_integer("most", most)]
    names = format_labels(series.index[order], 36, 2)
    row_height = 0.32 if any("\n" in name for name in names) else 0.22
    ax = prepare_axes(ax, (5.6, 0.9 + row_height * len(order)))
    ax.barh(
        np.arange(len(order)),
        values[order],
        0.66,
        xerr=None if errors is None else errors[order],
        color=BLUE,
        error_kw={"ecolor": TEXT_COLOR, "elinewidth": 0.9, "capsize": 2, "capthick": 0.9},
    )
    ax.axvline(0, color=MUTED_COLOR, linewidth=0.8)
    ax.set_yticks(np.arange(len(order)), names, linespacing=1.0)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.grid(axis="x", color=GRID_COLOR, linewidth=0.6)
    truncation_note = f"\n(the first {len(order)} of {len(values)} inputs)" if len(order) < len(values) else ""
    ax.set_xlabel(f"Increase in held-out RMS when permuted{truncation_note}")
    return ax


def plot_response(
    response: Any,
    *,
    name: object = None,
    quantity: str = "Prediction",
    margin: Any = None,
    rug: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the partial dependence on one input: a curve for numbers or dates, and markers for categories.

    At most the 12 most extreme categories and the 7 classes with the highest mean predictions are drawn.

    Parameters
    ----------
    response : Series of shape (value_count,) or DataFrame of shape (value_count, class_count)
        Mean predictions indexed by the input's values, such as ``study.responses[name]``.
    name : object, optional
        Label of the x axis. By default the name of the index.
    quantity : str, default "Prediction"
        Label of the y axis.
    margin : Series or DataFrame shaped as `response`, optional
        Half-width of an uncertainty band, such as ``study.response_margins[name]``.
    rug : array-like of shape (value_count,), optional
        Values of a numeric input, drawn as ticks to show where the data lie.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    ax = prepare_axes(ax, (4.4, 3.2))
    frame = _validate_response("response", response)
    name = frame.index.name if name is None else name
    class_indices = _select_classes(frame)
    _draw_partial_dependence(ax, frame, "" if name is None else format_label(name, 48), class_indices)
    _draw_band(ax, frame, margin, class_indices, (-np.inf, np.inf))
    _draw_rug(ax, frame, rug)
    ax.set_ylabel(format_label(quantity, 40, 3))
    if len(class_indices) > 1:
        draw_legend(ax, _create_legend_handles(len(class_indices)), format_labels(frame.columns[class_indices], 40, 1))
    return ax


def plot_responses(
    responses: Mapping[Any, Any],
    *,
    quantity: str = "Prediction",
    most: int = 6,
    margins: Mapping[Any, Any] | None = None,
    rugs: Mapping[Any, Any] | None = None,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Figure:
    """Draw the partial dependence on several inputs, in panels that share the y axis.

    Parameters
    ----------
    responses : mapping of input name to Series or DataFrame
        One `response` of `plot_response` for each input, such as ``study.responses``.
    quantity : str, default "Prediction"
        Label of the y axis.
    most : int, default 6
        Maximum number of panels. The first entries of `responses` are drawn.
    margins, rugs : mapping by input name, optional
        The `margin` and `rug` of `plot_response` for each input.
    bounds : pair of float, default (-inf, inf)
        Limits of the bands, such as (0, 1) for probabilities.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.
    """
    names = list(responses)[: check_integer("most", most)]
    if not names:
        raise InputError("responses is empty. Pass the partial dependence of at least one input.")
    frames = [_validate_response(f"responses[{name!r}]", responses[name]) for name in names]
    column_count = min(len(names), 2)
    row_count = -(-len(names) // column_count)
    # These rows need extra height for rotated tick labels.
    categorical_rows = {index // column_count for index, frame in enumerate(frames) if _is_categorical(frame)}
    figure = create_figure((5.6, 0.6 + 1.8 * row_count + 0.7 * len(categorical_rows)))
    grid = figure.add_gridspec(row_count, column_count, wspace=0.06, hspace=0.06)
    first_ax, class_indices = None, _select_classes(frames[0])
    for index, (frame, x_label) in enumerate(zip(frames, format_labels(names, 36, 2), strict=True)):
        ax = prepare_axes(figure.add_subplot(grid[index], sharey=first_ax))
        ax.tick_params(labelleft=index % column_count == 0)
        _draw_partial_dependence(ax, frame, x_label, class_indices)
        _draw_band(ax, frame, (margins or {}).get(names[index]), class_indices, bounds)
        _draw_rug(ax, frame, (rugs or {}).get(names[index]))
        first_ax = first_ax or ax
    figure.supylabel(format_label(quantity, 32 * row_count, 3), fontsize=FONT_SIZE, color=TEXT_COLOR)
    if len(class_indices) > 1:
        draw_legend(
            figure, _create_legend_handles(len(class_indices)), format_labels(frames[0].columns[class_indices], 32, 1)
        )
    return figure


def _validate_response(name: str, response: Any) -> pd.DataFrame:
    if not isinstance(response, pd.Series | pd.DataFrame):
        raise InputError(
            f"{name} must be a Series or DataFrame indexed by the input's values, not a {type(response).__name__}. "
            "Pass pd.Series(predictions, index=values)."
        )
    return validate_curves(name, response)


def _is_categorical(frame: pd.DataFrame) -> bool:
    return frame.index.dtype.kind not in "iufM"


def _select_classes(frame: pd.DataFrame) -> Indices:
    """Return the indices of the columns with the highest mean predictions, at most one per marker."""
    return find_largest_indices(frame.mean(), len(MARKERS))


def _draw_partial_dependence(ax: Axes, frame: pd.DataFrame, x_label: str, class_indices: Indices) -> None:
    frame, is_categorical = frame.iloc[:, class_indices], _is_categorical(frame)
    if is_categorical:
        if len(frame) > MAX_CATEGORIES:
            x_label += f"\n(the {MAX_CATEGORIES} most extreme of {len(frame)})"
            frame = frame.iloc[_select_categories(frame)]
        x, names = np.arange(len(frame)), format_labels(frame.index, 18, 1)
        rotated: dict[str, Any] = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(x, names, **(rotated if len(names) * (max(map(len, names)) + 1) > 32 else {}))
        ax.set_xlim(-0.6, len(frame) - 0.4)
    else:
        frame = frame.sort_index()
        x = frame.index.to_numpy()
        if frame.index.dtype.kind == "M":
            locator = AutoDateLocator(minticks=2, maxticks=6)
            ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            is_integer = bool((x == x.round()).all())
            ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_integer))
            ax.ticklabel_format(axis="x", useOffset=False)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.grid(axis="y", color=GRID_COLOR, linewidth=0.6)
    ax.set_xlabel(x_label)
    disable_axis_offset(ax)
    for index, y in enumerate(frame.to_numpy().T):
        marker = MARKERS[index] if len(frame) <= MAX_CATEGORIES else ""
        style: dict[str, Any] = get_line_style(index) | ({"linestyle": ""} if is_categorical else {})
        ax.plot(x, y, marker=marker, markersize=4, **style)


def _select_categories(frame: pd.DataFrame) -> Indices:
    return find_largest_indices((frame - frame.mean()).abs().sum(axis=1), MAX_CATEGORIES)


def _draw_band(ax: Axes, frame: pd.DataFrame, margin: Any, class_indices: Indices, bounds: tuple[float, float]) -> None:
    if margin is None:
        return
    margins = validate_curves("margin", margin).to_numpy()
    if margins.shape != frame.shape:
        raise InputError(f"margin has shape {margins.shape}, and must have that of the response, {frame.shape}.")
    frame, is_categorical = frame.iloc[:, class_indices], _is_categorical(frame)
    rows = _select_categories(frame) if is_categorical else frame.index.argsort()
    for index, (center, half_width) in enumerate(
        zip(frame.to_numpy()[rows].T, margins[rows][:, class_indices].T, strict=True)
    ):
        lower, upper = np.clip([center - half_width, center + half_width], *bounds)
        color = get_line_style(index)["color"]
        if is_categorical:
            ax.vlines(np.arange(len(rows)), lower, upper, color=color, alpha=0.35, linewidth=3)
        else:
            ax.fill_between(frame.index[rows], lower, upper, color=color, alpha=0.16, linewidth=0)


def _draw_rug(ax: Axes, frame: pd.DataFrame, rug: Any) -> None:
    if rug is None or _is_categorical(frame):
        return
    values = pd.Index(rug)
    values = values[(values >= frame.index.min()) & (values <= frame.index.max())]
    transform = ax.get_xaxis_transform()
    ax.plot(
        values, np.full(len(values), 0.02), "|", color=TEXT_COLOR, alpha=0.4, markersize=6, mew=0.6, transform=transform
    )


def _create_legend_handles(class_count: int) -> list[Line2D]:
    """Return handles with both a line and a marker, which match numeric and categorical panels alike."""
    return [
        Line2D([], [], marker=MARKERS[index], markersize=4, **get_line_style(index)) for index in range(class_count)
    ]
