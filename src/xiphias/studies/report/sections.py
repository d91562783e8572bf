"""One record per section of the report: its table and its figure. report.html holds each section's text."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from xiphias import figures
from xiphias.figures.maps import plot_residual_maps
from xiphias.studies.report.dependence import build_dependence_table
from xiphias.studies.report.text import format_prediction_label
from xiphias.studies.result_groups import StudyResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED_RESPONSE_COUNT = 6
_WORST_PREDICTION_COUNT = 15


class Section(NamedTuple):
    """The table is written as NAME.csv, and the figure, unless it is None, as NAME.png and NAME.svg."""

    name: str
    build_table: Callable[[StudyResults], pd.DataFrame] | None = None
    plot_figure: Callable[[StudyResults], Axes | Figure | None] | None = None

    @property
    def file_names(self) -> list[str]:
        suffixes = ["csv"] * bool(self.build_table) + ["png", "svg"] * bool(self.plot_figure)
        return [f"{self.name}.{suffix}" for suffix in suffixes]


def _build_scores_table(results: StudyResults) -> pd.DataFrame:
    evaluation, spatial = results.evaluation, results.evaluation.spatial
    errors = {
        "A constant": evaluation.baseline_rms,
        "The base columns alone": results.base_rms,
        "A network with no hidden layer": evaluation.linear_rms,
        "The model": evaluation.rms,
    }
    rows = [(name, rms, rms / evaluation.baseline_rms - 1) for name, rms in errors.items() if rms is not None]
    if spatial is not None:
        rows.append(("A constant, in new areas", spatial.baseline_rms, 0.0))
        rows.append(("The model, in new areas", spatial.rms, spatial.rms / spatial.baseline_rms - 1))
    return pd.DataFrame(rows, columns=["predictor", "held_out_rms", "change_from_constant"])


def _plot_positions(results: StudyResults) -> Figure | None:
    positions, (observed, predicted) = results.data.positions, _get_plotted_outputs(results)
    if positions is None or not (is_located := positions.is_located).any():
        return None
    quantity = results.data.target.description
    if results.data.classes:
        quantity = f"whether {results.data.target.name} is its most frequent class"
    labels = (f"Observed: {quantity}", "Held-out residual: observed less predicted")
    x, y, *values = (array[is_located] for array in (*positions.to_map_coordinates(), observed, observed - predicted))
    return plot_residual_maps(
        x, y, values[0], values[1], labels=labels, axis_names=results.data.roles.positions.coordinates
    )


def _get_plotted_outputs(results: StudyResults) -> tuple[np.ndarray, np.ndarray]:
    """Return the observations and held-out predictions; of several classes, those of the most frequent."""
    observed, predicted = results.evaluation.observed, results.evaluation.predicted
    if observed.ndim == 1:
        return observed, predicted
    class_index = observed.sum(axis=0).argmax()
    return observed[:, class_index], predicted[:, class_index]


def select_worst_predictions(results: StudyResults) -> pd.DataFrame:
    """Return the rows of the held-out table with the largest errors, for the page."""
    squared_errors = np.square(results.evaluation.observed - results.evaluation.predicted)
    order = np.argsort(-squared_errors.reshape(len(squared_errors), -1).sum(axis=1), kind="stable")
    return _label_rows(results.held_out.iloc[order[:_WORST_PREDICTION_COUNT]])


def _label_rows(held_out: pd.DataFrame) -> pd.DataFrame:
    """Move the index behind the predictions, where it leaves `observed` the first column."""
    labeled, names = held_out.reset_index(drop=True), held_out.columns.map(str)
    position = 1 + int(names.str.fullmatch(r"(spatial_)?predicted(: .*)?").sum())
    labeled.insert(position, "table_index", held_out.index.to_flat_index().to_numpy(), allow_duplicates=True)
    return labeled


def _build_exclusions_table(results: StudyResults) -> pd.DataFrame:
    rows = [("rows", "", count, reason) for reason, count in results.data.rows_left_out.items()]
    columns = [("column", name, 1, reason) for name, reason in results.data.inputs_left_out.items()]
    return pd.DataFrame([*rows, *columns], columns=["kind", "name", "count", "reason"])


def _build_null_table(results: StudyResults) -> pd.DataFrame:
    skill, null_skills = results.significance.skill, results.significance.null_skills
    return pd.DataFrame({"target": ["real"] + ["sign-flipped"] * len(null_skills), "skill": [skill, *null_skills]})


def _plot_null_distribution(results: StudyResults) -> Axes:
    return figures.plot_rotations(results.significance.skill, results.significance.null_skills)


def _build_importance_table(results: StudyResults) -> pd.DataFrame:
    return results.explanation.importance.reset_index()


def _plot_importance(results: StudyResults) -> Axes:
    return figures.plot_importance(results.explanation.importance)


def _build_responses_table(results: StudyResults) -> pd.DataFrame:
    tables = []
    for name, curve in results.explanation.responses.items():
        columns = {"input": name, "value": curve.index.to_numpy(dtype=object)}
        columns |= _split_by_class(results, "prediction", curve.to_numpy())
        if (margins := results.explanation.response_margins.get(name)) is not None:
            columns |= _split_by_class(results, "margin", margins.to_numpy())
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _plot_responses(results: StudyResults) -> Figure:
    explanation, observed = results.explanation, results.evaluation.observed
    return figures.plot_responses(
        explanation.responses,
        quantity=format_prediction_label(results),
        most=MAX_PLOTTED_RESPONSE_COUNT,
        margins=explanation.response_margins,
        rugs=explanation.response_rugs,
        bounds=(observed.min(), observed.max()),
    )


def _plot_calibration(results: StudyResults) -> Axes:
    evaluation, quantity = results.evaluation, format_prediction_label(results)
    classes = results.data.classes or None
    return figures.plot_calibration(evaluation.observed, evaluation.predicted, classes=classes, quantity=quantity)


def _build_learning_table(results: StudyResults) -> pd.DataFrame:
    return results.explanation.learning.reset_index().assign(**{"target_sd": results.evaluation.target_sd})


def _plot_learning_curves(results: StudyResults) -> Axes:
    labels = {"train_rms": "training rows", "held_out_rms": "held-out rows"}
    return figures.plot_learning(results.explanation.learning.rename(columns=labels), results.evaluation.target_sd)


def _plot_network(results: StudyResults) -> Axes:
    explanation, outputs = results.explanation, results.data.classes or [results.data.target.name]
    return figures.plot_network(explanation.network, explanation.network_inputs, outputs)


def _split_by_class(results: StudyResults, heading: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.ndim == 1:
        return {heading: values}
    return {f"{heading}: {name}": column for name, column in zip(results.data.classes, values.T, strict=True)}


SECTIONS = (
    Section("scores", _build_scores_table),
    Section("left_out", _build_exclusions_table),
    Section("positions", plot_figure=_plot_positions),
    Section("dependence", lambda results: build_dependence_table(results).reset_index()),
    Section("rotations", _build_null_table, _plot_null_distribution),
    Section("importance", _build_importance_table, _plot_importance),
    Section("responses", _build_responses_table, _plot_responses),
    Section("held_out", lambda results: _label_rows(results.held_out)),
    Section("calibration", plot_figure=_plot_calibration),
    Section("learning", _build_learning_table, _plot_learning_curves),
    Section("network", plot_figure=_plot_network),
)
