"""The network diagram, in the original study's layout: named inputs at the top, and larger weights darker."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap

from xiphias._typing import Floats, Indices
from xiphias.errors import InputError
from xiphias.figures.style import (
    FONT_SIZE,
    MUTED_COLOR,
    TEXT_COLOR,
    find_largest_indices,
    format_labels,
    prepare_axes,
    validate_names,
)
from xiphias.network import Network
from xiphias.network.validation import check_finite

MAX_NEURONS_PER_LAYER = 60

_POSITIVE_COLORMAP = LinearSegmentedColormap.from_list("positive", ["#eef3f8", "#3b8fc4", "#06305c"])
_NEGATIVE_COLORMAP = LinearSegmentedColormap.from_list("negative", ["#faf1ea", "#e07b35", "#7a2200"])
_NEGATIVE_DASHES = (0, (3.5, 1.2))  # shows the sign in greyscale
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.072, 0.16  # inches, at FONT_SIZE


class _LabelLayout(NamedTuple):
    texts: list[str]
    rotation: int  # degrees
    height: float  # inches


def plot_network(
    network: Network,
    inputs: Sequence[object] | None = None,
    outputs: Sequence[object] | str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw each weight as a line, with darkness and width relative to the largest magnitude in its layer.

    Biases are omitted. Of a layer with more than 60 neurons, the 60 with the largest weight norms are drawn, and the
    legend states this.

    Parameters
    ----------
    network : Network
        The network, such as ``study.network``.
    inputs : sequence of length input_count, optional
        Input names. By default "x1", "x2" and so on.
    outputs : str or sequence of length output_count, optional
        Output names. By default "y1", "y2" and so on.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is sized for the contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if not isinstance(network, Network):
        raise InputError(f"network must be a Network, not a {type(network).__name__}. For a study, pass study.network.")
    check_finite("Network.parameters", network.parameters)
    sizes, weights = network.sizes, network.weights
    input_names = _resolve_names("inputs", inputs, "x", sizes[0])
    output_names = _resolve_names("outputs", outputs, "y", sizes[-1])
    # For each layer of neurons, inputs included: the indices of those drawn, and their x coordinates.
    visible = [*(_select_neurons(layer) for layer in weights), _select_neurons(weights[-1].T)]
    max_neuron_count = max(map(len, visible))
    positions = [_compute_neuron_positions(len(indices), max_neuron_count) for indices in visible]

    width = max(5.6, 1.1 + 0.145 * max_neuron_count)
    top = _compute_label_layout([input_names[index] for index in visible[0]], positions[0], width)
    bottom = _compute_label_layout([output_names[index] for index in visible[-1]], positions[-1], width)
    ax = prepare_axes(ax, (width, 0.5 + top.height + bottom.height + min(0.6 + 1.1 * len(weights), 8.0)))

    scale_labels = []
    for layer_index, layer in enumerate(weights):
        max_magnitude = np.abs(layer).max()
        visible_weights = layer[np.ix_(visible[layer_index + 1], visible[layer_index])]
        _draw_weights(ax, visible_weights / (max_magnitude or 1.0), positions, layer_index)
        scale_labels.append(f"darkest:\n|w| = {max_magnitude:.2g}")
    for layer_index, x in enumerate(positions):
        marker_area = min(9.0, 330 / len(x)) ** 2
        ax.scatter(
            x, np.full(len(x), -layer_index), marker_area, "white", edgecolors=TEXT_COLOR, zorder=3, clip_on=False
        )

    ax.set(xlim=(0, 1), ylim=(-len(weights) * 1.035, len(weights) * 0.035))
    ax.spines[:].set_visible(False)
    ax.set_yticks(-0.5 - np.arange(len(weights)), scale_labels)
    ax.set_xticks(positions[-1], bottom.texts, rotation=bottom.rotation, linespacing=1.0)
    ax.tick_params(length=0)
    ax.tick_params(axis="y", labelcolor=MUTED_COLOR, labelsize=FONT_SIZE - 1)
    top_axis = ax.secondary_xaxis("top")
    top_axis.set_xticks(positions[0], top.texts, rotation=top.rotation, ma="left" if top.rotation else "center")
    top_axis.tick_params(length=0, labelcolor=TEXT_COLOR, labelsize=FONT_SIZE - (len(top.texts) > 30))
    top_axis.spines[:].set_visible(False)
    _draw_legend(ax, [len(indices) for indices in visible], sizes)
    return ax


def _resolve_names(parameter: str, names: Sequence[object] | None, default_prefix: str, count: int) -> list[object]:
    if names is None:
        return [f"{default_prefix}{index + 1}" for index in range(count)]
    return validate_names(parameter, names, count)


def _select_neurons(weights: Floats) -> Indices:
    """Return the sorted indices of the columns with the largest norms."""
    return find_largest_indices(np.linalg.norm(weights, axis=0), MAX_NEURONS_PER_LAYER)


def _compute_neuron_positions(neuron_count: int, max_neuron_count: int) -> Floats:
    """Return centred x coordinates in (0, 1). A small layer spans at least 60%, which keeps its lines apart."""
    return 0.5 + ((np.arange(neuron_count) + 0.5) / neuron_count - 0.5) * (0.6 + 0.4 * neuron_count / max_neuron_count)


def _compute_label_layout(names: list[object], positions: Floats, figure_width: float) -> _LabelLayout:
    """Format one layer's labels: horizontal if every word fits between neurons, and otherwise vertical."""
    spacing = (figure_width - 1.0) * (positions[1] - positions[0] if len(positions) > 1 else 1.0)
    line_length = max(int(spacing / _CHARACTER_WIDTH) - 1, 1)
    if all(
        len(name) <= 3.5 * line_length and all(len(word) <= line_length for word in name.split())
        for name in map(str, names)
    ):
        texts = format_labels(names, line_length, 4)
        return _LabelLayout(texts, 0, _LINE_HEIGHT * (1 + max(text.count("\n") for text in texts)))
    if spacing > 2 * _LINE_HEIGHT:
        texts = format_labels(names, 30, min(int(spacing / _LINE_HEIGHT), 3))
    else:
        texts = format_labels(names, 44, 1)
    return _LabelLayout(texts, 90, _CHARACTER_WIDTH * max(len(line) for text in texts for line in text.split("\n")))


def _draw_weights(ax: Axes, relative_weights: Floats, positions: list[Floats], layer_index: int) -> None:
    """Draw weights in [-1, 1] in ascending order of magnitude, so that the largest are on top."""
    targets, sources = np.unravel_index(np.argsort(np.abs(relative_weights), axis=None), relative_weights.shape)
    values = relative_weights[targets, sources]
    segments = np.empty((len(values), 2, 2))
    segments[:, 0, 0], segments[:, 1, 0] = positions[layer_index][sources], positions[layer_index + 1][targets]
    segments[:, :, 1] = -layer_index, -layer_index - 1
    magnitudes = np.abs(values)
    colors = np.where(values[:, None] < 0, _NEGATIVE_COLORMAP(magnitudes), _POSITIVE_COLORMAP(magnitudes))
    styles = [_NEGATIVE_DASHES if value < 0 else "solid" for value in values]
    widths = 0.4 + 1.6 * magnitudes
    ax.add_collection(LineCollection(list(segments), colors=colors, linewidths=widths, linestyles=styles))


def _draw_legend(ax: Axes, visible_counts: list[int], sizes: Sequence[int]) -> None:
    """Write the legend as the x label, which the layout keeps clear of the output names at any figure size."""
    text = "Solid blue: positive weight. Dashed orange: negative. Darker is stronger."
    truncated = [f"{count} of {size}" for count, size in zip(visible_counts, sizes, strict=True) if count < size]
    if truncated:
        text += f"\nOf the wide layers, the strongest neurons are drawn: {', '.join(truncated[:3])}."
    ax.set_xlabel(text, labelpad=8)
    ax.xaxis.label.set(color=MUTED_COLOR, fontsize=FONT_SIZE - 1)
