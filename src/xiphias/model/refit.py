"""A model with one network: the best setting of a sweep, trained on all rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.datasets.dataset import Dataset
from xiphias.datasets.sentinels import ValueRange
from xiphias.datasets.targets import TargetSpec
from xiphias.errors import InputError
from xiphias.metrics import compute_rms
from xiphias.model.ensemble import Ensemble
from xiphias.model.intervals import Calibration
from xiphias.model.model import Model, label_predictions
from xiphias.model.prediction import TrainingRange, compute_training_ranges
from xiphias.model.serialization import ModelState
from xiphias.network import Network
from xiphias.sweeps.data import SweepData
from xiphias.sweeps.encoded_network import EncodedNetwork
from xiphias.sweeps.preparation import validate_target
from xiphias.sweeps.result import SweepResult, get_retrainer
from xiphias.sweeps.summary import format_setting


def refit_model(result: SweepResult, target: str = "y") -> Model:
    """Train the best setting of a sweep on all rows, as a model that can be saved and exported.

    Parameters
    ----------
    result : SweepResult
        From `xi.sweep` of a table with categories, dates or missing values, and of one target column.
    target : str, default "y"
        The name of the target, which labels the predictions.

    Returns
    -------
    Model
        Its network is that of `result.refit_best()`. Its errors are held out from training, but not from the selection
        of the setting, so they are slightly optimistic. `held_out` is indexed by row position.
    """
    data = get_retrainer(result, "refit_model").data
    if isinstance(data.inputs, np.ndarray):
        raise InputError(
            "refit_model needs a sweep that encoded X, and this X is numeric. Use refit_best().save(path)."
        )
    classes = tuple(data.target.classes or ())
    output_count = data.get_target(result.best_setting.output).y[0].size
    if output_count != (len(classes) if len(classes) > 2 else 1):
        raise InputError(
            f"refit_model needs one output, or one for each of 3 or more class labels, and the best setting has "
            f"{output_count}. Pass one column as y, and omit 'output' from grid."
        )
    ranges = {
        name: TrainingRange(ValueRange.from_values(_select_known_values(column)), [], name in data.date_inputs)
        for name, column in data.inputs.items()
        if isinstance(column, np.ndarray)
    }
    spec = TargetSpec(target, "class" if classes else "value", classes=classes)
    metadata = {"target": target, "rows": len(data.target.y), "inputs": list(data.inputs), "notes": []}
    description = [f"Target: {spec.description}" + ("" if data.offset is None else ", at an offset of 0")]
    return _build_model(result, spec, ranges, metadata, [*description, f"Inputs: {', '.join(data.inputs)}"])


def refit_dataset_model(result: SweepResult, dataset: Dataset) -> Model:
    """Return the model of `refit_model` for `result`, a sweep of `dataset`."""
    return _build_model(result, dataset.target, compute_training_ranges(dataset), dataset.to_dict(), dataset.describe())


def _build_model(
    result: SweepResult,
    target: TargetSpec,
    ranges: dict[str, TrainingRange],
    metadata: dict[str, Any],
    description: list[str],
) -> Model:
    data, setting = get_retrainer(result, "refit_model").data, result.best_setting
    if data.folds[0].test is None:
        raise InputError("A model reports its held-out error, and cv=None holds out no rows. Pass cv=5 to xi.sweep.")
    seed = int(result.runs["seed"].iloc[0])
    best_runs = result.runs.query(f"setting == {result.settings.index(setting)} and seed == {seed}")
    fold_networks = [_get_network(result.network(row)) for row in best_runs.index]
    rows, observed, predicted, baseline, weights = _predict_folds(data, fold_networks)
    scores = {
        "rms": compute_rms(predicted, observed, weights),
        "baseline_rms": compute_rms(baseline, observed, weights),
    }
    note = f"The network is the best setting of a sweep: {format_setting(setting)}."
    if len(result.settings) > 1:
        note += " It was selected on the rows of its held-out error, so expect slightly more error on new rows."
    if len(fold_networks) < len(data.folds):
        note += f" The sweep stopped after {len(fold_networks)} of its {len(data.folds)} folds."
    network, encoder = _get_network(result.refit_best()), data.fit_encoder(None)
    assert encoder is not None
    metadata |= scores | {"scores": scores, "notes": [*metadata["notes"], note], "kernel": network.kernel, "seed": seed}
    held_out = pd.DataFrame(predicted).groupby(rows).mean().reindex(range(len(data.target.y)))
    is_quantity = target.task in ("rate", "value")
    state = ModelState(
        target=target,
        ensemble=Ensemble(encoder, [network], []),
        ranges=ranges,
        metadata=metadata,
        description=[*description, f"Note: {note}"],
        calibration=Calibration.create_calibration(predicted[:, 0], observed[:, 0]) if is_quantity else None,
        held_out=label_predictions(held_out.squeeze("columns").to_numpy(), held_out.index, target),
    )
    return Model(state)


def _predict_folds(data: SweepData, networks: Sequence[Network]) -> list[Any]:
    """Return the held-out rows of the first folds, and their observed values, predictions, baselines and weights.

    With an offset the values are rates, as a model predicts them.
    """
    output, row_count = networks[0].architecture.output, len(data.target.y)
    target = validate_target(data.get_target(output), output, row_count)
    observed = target.y if target.offset is None else target.y / np.exp(target.offset)[:, None]
    weights = np.ones(row_count) if target.weight is None else target.weight
    blocks = []
    for fold, network in zip(data.folds, networks, strict=False):
        predicted = network.predict(fold.X[fold.test]).reshape(-1, observed.shape[1])
        baseline = np.broadcast_to(np.average(observed[fold.train], 0, weights[fold.train]), predicted.shape)
        blocks.append((fold.test, observed[fold.test], predicted, baseline, weights[fold.test]))
    return [np.concatenate(arrays) for arrays in zip(*blocks, strict=True)]


def _get_network(network: Network | EncodedNetwork) -> Network:
    return network.network if isinstance(network, EncodedNetwork) else network


def _select_known_values(column: Floats) -> Floats:
    known = column[~np.isnan(column)]
    return known if len(known) else np.zeros(1)
