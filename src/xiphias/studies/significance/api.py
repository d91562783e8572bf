"""The significance test of a dataset."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from xiphias.datasets.dataset import Dataset
from xiphias.datasets.recognition import is_calendar_name
from xiphias.studies.significance.coordinates import CoordinateInputs
from xiphias.studies.significance.features import Columns
from xiphias.studies.significance.kernels import Dependence
from xiphias.studies.significance.null_model import TargetKind
from xiphias.studies.significance.whitened_test import SignificanceResult, run_whitened_test

_MIN_ZERO_FRACTION = 0.05  # a non-negative target with so many zeros is treated as a catch


def run_significance_test(dataset: Dataset, shuffles: int, seed: int) -> SignificanceResult:
    """Test the recorded target. A threshold would only discard evidence, so none is applied."""
    values, effort = dataset.raw_target
    kind: TargetKind = "value"
    if dataset.target.classes:
        observed = dataset.observed
        kind, values = "class", observed.astype(np.intp) if observed.ndim == 1 else observed.argmax(axis=1)
    elif effort is not None or (values.min() == 0 and np.mean(values == 0) >= _MIN_ZERO_FRACTION):
        kind = "rate"
    positions = None if dataset.positions is None else dataset.positions.to_cartesian()
    names = [name for name in dataset.inputs if name not in dataset.base]
    return run_whitened_test(
        np.asarray(values),
        _select_columns(dataset, names),
        Dependence(positions, dataset.times, dataset.clusters, dataset.row_indices),
        kind=kind,
        exposure=effort,
        base=_select_columns(dataset, dataset.base) if dataset.base else None,
        coordinate_inputs=_find_coordinate_inputs(dataset, names),
        shuffles=shuffles,
        seed=seed,
    )


def _find_coordinate_inputs(dataset: Dataset, names: list[str]) -> CoordinateInputs:
    position_names, time_names = sum(dataset.roles.positions, ()), (*dataset.roles.time, *dataset.date_inputs)
    return CoordinateInputs(
        tuple(name for name in names if name in position_names),
        tuple(name for name in names if dataset.times is not None and (name in time_names or is_calendar_name(name))),
    )


def _select_columns(dataset: Dataset, names: Iterable[str]) -> Columns:
    numeric, categorical = {}, {}
    for name in names:
        if isinstance(column := dataset.columns[name], pd.Categorical):
            categorical[name] = column.codes.astype(np.intp)
        else:
            numeric[name] = column
    return Columns(numeric, categorical)
