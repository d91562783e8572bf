"""The state of a model, and its file. Keys are literals, so that a rename cannot change the format."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import PathLike
from xiphias.datasets.encoding import CategoricalEncoder, TableEncoder
from xiphias.datasets.sentinels import ValueRange
from xiphias.datasets.targets import TargetSpec
from xiphias.files import read_archive, write_archive
from xiphias.model.candidates import Candidate
from xiphias.model.ensemble import Ensemble
from xiphias.model.intervals import Calibration
from xiphias.model.prediction import Arc, TrainingRange
from xiphias.network import Network
from xiphias.tables.column_metadata import parse_region

FORMAT_VERSION = 2  # optional keys may be added within a version, so read those with a default


class ModelState(NamedTuple):
    target: TargetSpec
    ensemble: Ensemble
    ranges: dict[str, TrainingRange]
    metadata: dict[str, Any]  # what `Model.to_dict` returns
    description: list[str]  # the rows and columns that were used, as lines of text
    calibration: Calibration | None = None
    held_out: pd.Series | pd.DataFrame | None = None  # not stored: it has the size and the labels of the table


def write_model(state: ModelState, path: PathLike) -> None:
    target, ensemble = state.target, state.ensemble
    records = [network.to_record() for network in ensemble.networks]
    header: dict[str, Any] = {
        "target": {
            "name": target.name,
            "task": target.task,
            "effort": target.effort,
            "threshold": target.threshold,
            "classes": target.classes,
        },
        "inputs": ensemble.encoder.to_json(),
        "ranges": [_serialize_range(name, training_range) for name, training_range in state.ranges.items()],
        "networks": [network_header for network_header, _ in records],
        "rungs": [_serialize_candidate(candidate) for candidate in ensemble.rungs],
        "facts": state.metadata,
        "description": state.description,
    }
    if ensemble.is_nonnegative:
        header["nonnegative"] = ensemble.is_nonnegative
    arrays = {
        f"{index}/{name}": array
        for index, (_, network_arrays) in enumerate(records)
        for name, array in network_arrays.items()
    }
    if state.calibration:
        arrays |= {
            "calibration/predicted": state.calibration.predicted,
            "calibration/observed": state.calibration.observed,
        }
    write_archive(path, "model", FORMAT_VERSION, header, arrays)


def read_model(path: PathLike) -> ModelState:
    return read_archive(path, "model", FORMAT_VERSION, _deserialize_model)


def _migrate_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """Convert a version 1 header, which records no units or sampled region, to version 2."""
    return header | {"version": 2, "ranges": [record | {"units": "", "region": None} for record in header["ranges"]]}


def _deserialize_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> ModelState:
    if header["version"] == 1:
        header = _migrate_version_1(header)
    record = header["target"]
    target = TargetSpec(record["name"], record["task"], record["effort"], record["threshold"], tuple(record["classes"]))
    networks = [
        Network.from_record(
            network_header,
            {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{index}/")},
        )
        for index, network_header in enumerate(header["networks"])
    ]
    candidates = [_deserialize_candidate(record) for record in header["rungs"]]
    is_nonnegative = tuple(map(bool, header.get("nonnegative", ())))
    ensemble = Ensemble(TableEncoder.from_json(header["inputs"]), networks, candidates, is_nonnegative)
    ranges = {record["name"]: _deserialize_range(record) for record in header["ranges"]}
    if family := header["facts"].get("family"):
        target = replace(target, family=family["name"])
    calibration = None
    if "calibration/predicted" in arrays:
        calibration = Calibration(*np.array([arrays["calibration/predicted"], arrays["calibration/observed"]], float))
    state = ModelState(target, ensemble, ranges, header["facts"], header["description"], calibration)
    _check_consistency(state)
    return state


def _check_consistency(state: ModelState) -> None:
    encoder = state.ensemble.encoder
    output_count = len(state.target.classes) if state.target.output == "softmax" else 1
    shapes = {(network.sizes[0], network.sizes[-1]) for network in state.ensemble.networks}
    numeric_inputs = {name for name, part in encoder.encoders.items() if not isinstance(part, CategoricalEncoder)}
    if shapes != {(encoder.feature_count, output_count)} or numeric_inputs != set(state.ranges):
        raise ValueError("its networks do not match its columns")
    if state.calibration and (np.ndim(state.calibration) != 2 or not np.isfinite(np.array(state.calibration)).all()):
        raise ValueError("its calibration entries must be finite vectors")
    if len(state.ensemble.is_nonnegative) not in (0, output_count):
        raise ValueError("its key 'nonnegative' does not have one flag per output")


def _serialize_candidate(candidate: Candidate) -> dict[str, Any]:
    return {
        "hidden": candidate.hidden,
        "decay": candidate.decay,
        "sparsity": candidate.sparsity,
        "iterations": candidate.iterations,
    } | ({"binned": True, "rate": candidate.rate} if candidate.is_binned else {})


def _deserialize_candidate(record: dict[str, Any]) -> Candidate:
    return Candidate(
        tuple(record["hidden"]),
        tuple(record["decay"]),
        record["sparsity"],
        record["iterations"],
        record.get("binned", False),
        record.get("rate"),
    )


def _serialize_range(name: str, training_range: TrainingRange) -> dict[str, Any]:
    extent, arc = training_range.extent, training_range.arc
    return {
        "name": name,
        "extent": {"low": extent.low, "high": extent.high, "deviation": extent.deviation, "step": extent.step},
        "gap_codes": training_range.sentinels,
        "is_date": training_range.is_date,
        "units": training_range.units,
        "region": training_range.region,
    } | ({"arc": {"period": arc.period, "start": arc.start, "length": arc.length}} if arc else {})


def _deserialize_range(record: dict[str, Any]) -> TrainingRange:
    extent = record["extent"]
    value_range = ValueRange(extent["low"], extent["high"], extent["deviation"], extent["step"])
    units, region = str(record.get("units") or ""), parse_region(record.get("region"))
    arc = Arc(*(float(record["arc"][key]) for key in ("period", "start", "length"))) if "arc" in record else None
    return TrainingRange(value_range, record["gap_codes"], record["is_date"], units, region, arc)
