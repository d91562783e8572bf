"""Plots of arrays, DataFrames and networks. They draw on the matplotlib axes `ax`, or on a new figure."""

from xiphias.figures.diagram import plot_network
from xiphias.figures.explanations import plot_importance, plot_response, plot_responses
from xiphias.figures.scores import plot_calibration, plot_learning, plot_rotations
from xiphias.figures.style import save_figure

__all__ = [
    "plot_calibration",
    "plot_importance",
    "plot_learning",
    "plot_network",
    "plot_response",
    "plot_responses",
    "plot_rotations",
    "save_figure",
]
