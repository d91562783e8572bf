"""The values that a study computes, in groups. `Study` exposes them, and the report renders them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xiphias.datasets.locations import Positions
from xiphias.datasets.roles import ColumnRoles
from xiphias.datasets.targets import TargetSpec
from xiphias.model import Model
from xiphias.model.evaluation import Evaluation
from xiphias.studies.explanation import Explanation
from xiphias.studies.significance.whitened_test import SignificanceResult
from xiphias.tables.frames import Table


@dataclass(frozen=True, eq=False)
class DataSummary:
    source: str  # the name of the table's file, or empty
    target: TargetSpec
    row_count: int
    inputs: tuple[str, ...]  # including the base columns
    base: tuple[str, ...]
    description: tuple[str, ...]  # the rows and columns that were used, as lines of text
    order_description: str
    fold_count: int
    fold_description: str
    roles: ColumnRoles
    positions: Positions | None  # of the rows in `Evaluation`
    rows_left_out: dict[str, int]  # a count per reason
    inputs_left_out: dict[str, str]  # a reason per column
    notes: tuple[str, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        """The class labels if there are three or more, else empty."""
        return () if self.target.is_binary else tuple(map(str, self.target.classes))


@dataclass(frozen=True, eq=False)
class Provenance:
    settings: dict[str, Any]  # the arguments of `study` that reproduce it
    versions: dict[str, Any]


@dataclass(frozen=True, eq=False)
class StudyResults:
    data: DataSummary
    significance: SignificanceResult
    evaluation: Evaluation
    base_rms: float | None  # held out, of a model of the base columns alone
    held_out: pd.DataFrame
    native_held_out: Table  # in the library of the caller's table
    explanation: Explanation
    provenance: Provenance
    model: Model


def serialize_results(results: StudyResults, verdict: str, dependence: pd.DataFrame) -> dict[str, Any]:
    """Return the contents of study.json. Keys are literals, so that a rename cannot change the format."""
    data, significance, evaluation = results.data, results.significance, results.evaluation
    metrics = {
        "rows": data.row_count,
        "signal": significance.signal,
        "p_value": significance.p_value,
        "skill": significance.skill,
        "weakest": significance.weakest,
        "rms": evaluation.rms,
        "baseline_rms": evaluation.baseline_rms,
        "spatial_rms": evaluation.spatial and evaluation.spatial.rms,
        "spatial_baseline_rms": evaluation.spatial and evaluation.spatial.baseline_rms,
        "linear_rms": evaluation.linear_rms,
        "base_rms": results.base_rms,
        "auc": evaluation.auc,
    }
    settings = results.provenance.settings
    if "sample_weight" in settings:
        settings = settings | {"sample_weight": "(an array)" if data.roles.weight is None else data.roles.weight}
    return {
        **{name: None if value is None or not np.isfinite(value) else value for name, value in metrics.items()},
        "kernel": results.model.kernel,
        "verdict": verdict,
        "source": data.source,
        "target": data.target.name,
        "task": data.target.task,
        "inputs": list(data.inputs),
        "base": list(data.base),
        "order": data.order_description,
        "folds": data.fold_count,
        "rows_left_out": data.rows_left_out,
        "inputs_left_out": data.inputs_left_out,
        "notes": list(data.notes),
        "importance": _serialize_table(results.explanation.importance),
        "dependence": _serialize_table(dependence),
        "tested_rows": significance.row_count,
        "coordinate_only_inputs": list(significance.coordinate_only_inputs),
        "missing_only_inputs": list(significance.missing_only_inputs),
        "null_skills": significance.null_skills.tolist(),
        "settings": settings | {"cv": settings["cv"] if isinstance(settings["cv"], int) else data.fold_description},
        "versions": results.provenance.versions,
    }


def _serialize_table(table: pd.DataFrame) -> dict[Any, Any]:
    return table.astype(object).where(table.notna(), None).to_dict("index")
