from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import xiphias as xi
from xiphias import figures

LONG_NAMES = [f"Température de surface de la mer au filage, décalée de {days} jours (°C)" for days in range(40)]


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def assert_legible(ax, names):
    ax.figure.draw_without_rendering()
    boxes = [name.get_window_extent() for name in names]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert len(set(get_texts(names))) == len(names) and min(name.get_fontsize() for name in names) >= 8


def test_plot_rotations_splits_bins_at_observed_skill():
    ax = figures.plot_rotations(0.01, [-0.03, -0.01, 0.0099, 0.01, 0.02])
    assert sum(bar.get_height() for bar in ax.patches) == 5
    assert sum(bar.get_height() for bar in ax.patches if bar.get_center()[0] > 0.01) == 2
    assert ax.lines[-1].get_xdata()[0] == 0.01
    assert "2 at least as large" in get_texts(ax.get_legend().texts)[0]


def test_plot_learning_draws_unequal_lengths_on_given_axes():
    ax = Figure().add_subplot()
    assert figures.plot_learning({"slow": [0.7, 0.6, 0.5], "_fast": [0.4]}, 0.48, ax=ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines] == [[0.7, 0.6, 0.5], [0.4], [0.48, 0.48]]
    assert get_texts(ax.get_legend().texts) == ["slow", "_fast", "target's standard deviation"]


def test_plot_learning_labels_unnamed_curve_as_not_held_out():
    assert "not held out" in get_texts(figures.plot_learning(np.array([0.7, 0.5]), 0.48).get_legend().texts)[0]


def test_plot_calibration_bins_tied_predictions_together():
    ax = figures.plot_calibration([1] * 10 + [0] * 40 + [1] * 45 + [0] * 5, [0.3] * 50 + [0.8] * 50)
    np.testing.assert_allclose(ax.containers[0].lines[0].get_xydata().astype(float), [[0.3, 0.2], [0.8, 0.9]])


def test_plot_calibration_draws_most_frequent_classes():
    observed = np.eye(9)[np.repeat(np.arange(9), np.arange(1, 10))]
    ax = figures.plot_calibration(observed, np.full_like(observed, 1 / 9), classes=list("abcdefghi"))
    assert get_texts(ax.get_legend().texts) == list("cdefghi")


def test_plot_importance_sorts_bars_and_aligns_spread():
    ax = figures.plot_importance({"a": 0.1, "b": 0.3, "c": -0.1}, {"b": 0.03, "c": 0.0, "a": 0.01}, most=2)
    assert get_texts(ax.get_yticklabels()) == ["b", "a"] and ax.yaxis_inverted()
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], [[0.27, 0.33], [0.09, 0.11]])
    assert "2 of 3" in ax.get_xlabel()


def test_plot_importance_is_legible_with_40_long_names():
    ax = figures.plot_importance(pd.DataFrame({"importance": np.linspace(1, 0, 40), "spread": 0.1}, LONG_NAMES))
    assert_legible(ax, ax.get_yticklabels())


def test_plot_responses_shares_y_axis_and_draws_categories_as_markers():
    responses = {"sst": pd.Series([0.6, 0.2], [28.0, 22.0]), "flag": pd.Series([0.1, 0.9], ["FRA", "JPN"])}
    curve, dots = figures.plot_responses(responses).axes
    assert curve.lines[0].get_xydata().tolist() == [[22.0, 0.2], [28.0, 0.6]]
    assert get_texts(dots.get_xticklabels()) == ["FRA", "JPN"] and dots.lines[0].get_linestyle() == "None"
    assert curve.get_ylim() == dots.get_ylim()


def test_plot_response_draws_one_curve_per_class():
    ax = figures.plot_response(pd.DataFrame({"tuna": [0.2, 0.7], "shark": [0.8, 0.3]}).rename_axis("depth"))
    assert (ax.get_xlabel(), get_texts(ax.get_legend().texts), len(ax.lines)) == ("depth", ["tuna", "shark"], 2)


def test_plot_network_encodes_weight_magnitude_and_sign():
    network = xi.Network([3, 1], seed=0)
    network.weights[0][:] = [[-4.0, 0.5, 2.0]]
    ax = figures.plot_network(network, ["a", "b", "c"], "good")
    lines, top_axis = ax.collections[0], ax.child_axes[0]
    segments, colors = np.array(lines.get_segments()), lines.get_colors()
    names = dict(zip(top_axis.get_xticks(), get_texts(top_axis.get_xticklabels()), strict=True))
    assert [names[x] for x in segments[:, 0, 0]] == ["b", "c", "a"]
    assert (segments[:, 0, 1] > segments[:, 1, 1]).all()
    assert (np.diff(colors[:, :3].sum(axis=1)) < 0).all()
    assert [dashes is not None for _, dashes in lines.get_linestyles()] == [False, False, True]
    assert list(colors[:, 0] > colors[:, 2]) == [False, False, True]


@pytest.mark.parametrize("input_count", [1, 3, 12, 40])
def test_plot_network_is_legible_with_long_names(input_count):
    ax = figures.plot_network(xi.Network([input_count, 4, 2], seed=0), LONG_NAMES[:input_count], LONG_NAMES[:2])
    assert_legible(ax, [*ax.child_axes[0].get_xticklabels(), *ax.get_xticklabels()])


def test_plot_network_truncates_wide_layer_to_largest_weights():
    network = xi.Network([500, 2, 1], init_scale=0.0)
    network.weights[0][0, 499] = 1.0
    ax = figures.plot_network(network)
    assert get_texts(ax.child_axes[0].get_xticklabels())[-1] == "x500" and "60 of 500" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (figures.plot_rotations, (0.1, []), "null_skills"),
        (figures.plot_rotations, (np.nan, [0.1]), "skill"),
        (figures.plot_learning, ([0.5, np.inf], 0.5), "rms"),
        (figures.plot_calibration, ([0, 1], [0.5]), "same rows"),
        (figures.plot_importance, ([0.1, 0.2], [0.1]), "each of the 2"),
        (figures.plot_response, ([0.1, 0.2],), "Series"),
        (figures.plot_responses, ({},), "empty"),
        (figures.plot_network, (xi.Network([3, 1]), ["a"]), "must have 3"),
        (figures.plot_network, ("model.npz",), "must be a Network"),
    ],
)
def test_plots_reject_invalid_arguments(plot, arguments, message):
    with pytest.raises(xi.InputError, match=message):
        plot(*arguments)


def test_legend_fits_figure_with_long_class_names():
    probabilities = pd.DataFrame(np.eye(7), columns=LONG_NAMES[:7])
    ax = figures.plot_calibration(probabilities, probabilities, classes=probabilities.columns)
    assert_legible(ax, ax.get_legend().texts)
    figure = figures.plot_responses({"sst": probabilities})
    assert_legible(figure.axes[0], figure.legends[0].texts)
