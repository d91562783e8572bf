"""`Study`: the public view of a study's results."""

from pathlib import Path
from typing import Any

import pandas as pd

from xiphias._typing import Floats, PathLike
from xiphias.model import Model
from xiphias.network import Network
from xiphias.studies.report import text
from xiphias.studies.report.dependence import build_dependence_table, describe_limitations
from xiphias.studies.result_groups import StudyResults, serialize_results
from xiphias.tables.frames import Table


class Study:
    """The verdict, the model and its explanations. `xiphias.study` creates it, and its `repr` is the verdict.

    Parameters
    ----------
    results : StudyResults
        The computed values. Internal.
    """

    def __init__(self, results: StudyResults) -> None:
        self._results = results

    @property
    def headline(self) -> str:
        """The verdict in one sentence."""
        return text.format_headline(self._results)

    @property
    def verdict(self) -> tuple[str, ...]:
        """The sentences that follow the headline."""
        return tuple(text.format_verdict(self._results))

    @property
    def method(self) -> tuple[str, ...]:
        """Sentences that describe the folds and the test."""
        return tuple(text.format_method(self._results))

    @property
    def signal(self) -> bool:
        """Whether the test rejects, at the 5% level, that the inputs are unrelated to the target."""
        return self._results.significance.signal

    @property
    def p_value(self) -> float:
        """The p-value of the test; at least 1 / (1 + `shuffles`)."""
        return self._results.significance.p_value

    @property
    def skill(self) -> float:
        """The test statistic: a soft maximum of absolute z-scores. It is no fraction of variance."""
        return self._results.significance.skill

    @property
    def null_skills(self) -> Floats:
        """Quantiles of the test statistic under the null hypothesis, of shape (shuffles,)."""
        return self._results.significance.null_skills

    @property
    def weakest(self) -> float | None:
        """Without a signal, the minimum fraction of variance detectable with 80% power, or infinity; else None."""
        return self._results.significance.weakest

    @property
    def blind_spots(self) -> tuple[str, ...]:
        """Without a signal, sentences on effects that the test could not detect in this table."""
        return tuple(describe_limitations(self._results))

    @property
    def dependence(self) -> pd.DataFrame:
        """The fitted dependence: per source, its `variance_share` and its ranges. It is not held out."""
        return build_dependence_table(self._results)

    @property
    def missing_only_inputs(self) -> tuple[str, ...]:
        """The inputs whose pattern of missing values is a signal, while their values show none."""
        return self._results.significance.missing_only_inputs

    @property
    def coordinate_only_inputs(self) -> tuple[str, ...]:
        """The inputs that are positions or times, if the signal is theirs alone."""
        return self._results.significance.coordinate_only_inputs

    @property
    def rms(self) -> float:
        """The held-out RMS of the model on the folds of `cv`: by default, in other periods or groups."""
        return self._results.evaluation.rms

    @property
    def baseline_rms(self) -> float:
        """The held-out RMS of the training mean."""
        return self._results.evaluation.baseline_rms

    @property
    def spatial_rms(self) -> float | None:
        """The held-out RMS of the model in new areas, from spatially blocked folds; None without positions."""
        return self.model.to_dict()["spatial_rms"]

    @property
    def spatial_baseline_rms(self) -> float | None:
        """The held-out RMS of the training mean on those folds."""
        return self.model.to_dict()["spatial_baseline_rms"]

    @property
    def linear_rms(self) -> float:
        """The held-out RMS of a network with no hidden layer."""
        return self._results.evaluation.linear_rms

    @property
    def base_rms(self) -> float | None:
        """The held-out RMS of a model of the `base` columns alone; None without them."""
        return self._results.base_rms

    @property
    def auc(self) -> float | None:
        """The held-out AUC for a binary or multiclass target; else None."""
        return self._results.evaluation.auc

    @property
    def observed(self) -> Floats:
        """The target in the study's row order, of shape (rows,) or (rows, class_count)."""
        return self._results.evaluation.observed

    @property
    def predicted(self) -> Floats:
        """The held-out predictions, shaped as `observed`."""
        return self._results.evaluation.predicted

    @property
    def held_out(self) -> Table:
        """`observed`, `predicted`, any `spatial_predicted`, and identifying columns, on the table's index.

        A polars or pyarrow table has no index, so its result has the row positions in `table_index`.
        """
        return self._results.native_held_out

    @property
    def target_sd(self) -> float:
        """The standard deviation of the target."""
        return self._results.evaluation.target_sd

    @property
    def importance(self) -> pd.DataFrame:
        """Per input, most important first: `importance`, `spread`, `leads`, `olden` and `garson`."""
        return self._results.explanation.importance

    @property
    def garson_note(self) -> str | None:
        """Why the column `garson` of `importance` is empty, if it is."""
        return self._results.explanation.garson_note

    @property
    def responses(self) -> dict[str, pd.Series | pd.DataFrame]:
        """The partial dependence on each input, indexed in the input's units."""
        return self._results.explanation.responses

    @property
    def response_margins(self) -> dict[str, pd.Series | pd.DataFrame]:
        """The half-width of an approximate 95% band around each of `responses`; empty with under three folds."""
        return self._results.explanation.response_margins

    @property
    def learning(self) -> pd.DataFrame:
        """`train_rms`, which is not held out, and `held_out_rms`, by iteration."""
        return self._results.explanation.learning

    @property
    def network(self) -> Network:
        """One representative network of the model."""
        return self._results.explanation.network

    @property
    def network_inputs(self) -> tuple[str, ...]:
        """The names of the encoded inputs of `network`."""
        return self._results.explanation.network_inputs

    @property
    def model(self) -> Model:
        """The model, trained on all usable rows."""
        return self._results.model

    @property
    def question(self) -> str:
        """What is predicted, in words."""
        return self._results.data.target.description

    @property
    def source(self) -> str:
        """The name of the table's file; empty if it was not read from one."""
        return self._results.data.source

    @property
    def rows(self) -> int:
        """The number of rows used."""
        return self._results.data.row_count

    @property
    def rows_left_out(self) -> dict[str, int]:
        """The number of rows excluded, by reason."""
        return self._results.data.rows_left_out

    @property
    def inputs(self) -> tuple[str, ...]:
        """The input columns, including the `base` columns."""
        return self._results.data.inputs

    @property
    def inputs_left_out(self) -> dict[str, str]:
        """The reason for each excluded column."""
        return self._results.data.inputs_left_out

    @property
    def notes(self) -> tuple[str, ...]:
        """Values that were reinterpreted, and warnings about the result."""
        return self._results.data.notes

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments with which `xiphias.study(table, **settings)` reproduces the study."""
        return self._results.provenance.settings

    @property
    def versions(self) -> dict[str, Any]:
        """The versions of the software, and the kernel build."""
        return self._results.provenance.versions

    def to_dict(self) -> dict[str, Any]:
        """Return the results, settings and versions as JSON-serialisable values."""
        return serialize_results(self._results, " ".join([self.headline, *self.verdict]), self.dependence)

    def save(self, folder: PathLike) -> Path:
        """Write the report: a page, with its figures, tables, model and settings as files.

        Parameters
        ----------
        folder : str or path-like
            The output directory, created if it is missing. Only an earlier report's files are replaced.

        Returns
        -------
        Path
            The path of report.html.
        """
        from xiphias.studies.report.writer import write_report  # loads matplotlib

        return write_report(self._results, self.to_dict(), folder)

    def __repr__(self) -> str:
        return text.format_summary(self._results)
