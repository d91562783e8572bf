"""Export of a model as one ONNX graph: its column encoders, its networks and their mean."""

import json

import numpy as np
import pandas as pd

from xiphias._typing import PathLike
from xiphias.datasets.cyclic import CyclicEncoder
from xiphias.datasets.encoding import CategoricalEncoder, NumericEncoder
from xiphias.datasets.sentinels import SENTINELS, TEXT_SENTINELS
from xiphias.datasets.soft_clipping import MAX_EXCESS
from xiphias.errors import InputError
from xiphias.model.prediction import TrainingRange, format_as_number, read_categorical_input
from xiphias.model.serialization import ModelState
from xiphias.network.onnx import ML_DOMAIN, GraphBuilder, add_network


def export_model(state: ModelState, path: PathLike) -> None:
    """Write a graph from one vector per input column to `prediction`, shaped as `Model.predict` returns it."""
    graph, ensemble = GraphBuilder(), state.ensemble
    encoders, blocks = ensemble.encoder.encoders, []
    for name, encoder in encoders.items():
        if name == "":
            raise InputError(
                "An input has an empty name, which ONNX does not allow. Name that column, and train again."
            )
        if isinstance(encoder, CategoricalEncoder):
            blocks.append(_encode_categories(graph, graph.add_input(str(name), is_text=True), encoder))
        else:
            blocks += _encode_numbers(graph, graph.add_input(str(name)), encoder, state.ranges[name])
    X = graph.apply_operator("Concat", *blocks, axis=1)
    outputs = [add_network(graph, X, net.architecture, net.parameters, net.scaling) for net in ensemble.networks]
    mean = graph.apply_operator("Div", graph.apply_operator("Sum", *outputs), float(len(outputs)))
    if ensemble.is_nonnegative:
        mean = graph.apply_operator("Max", mean, np.where(ensemble.is_nonnegative, 0.0, -np.inf))
    output_name = "prediction"
    while output_name in encoders:
        output_name += "_"
    graph.save(path, mean, ensemble.networks[0].sizes[-1], output_name, _build_metadata(state))


def _encode_numbers(
    graph: GraphBuilder, vector: str, encoder: NumericEncoder | CyclicEncoder, training_range: TrainingRange
) -> list[str]:
    """Add the steps of `validate_prediction_inputs` and `NumericEncoder.encode_into`. Return the encoded blocks."""
    apply, double = graph.apply_operator, graph.onnx.TensorProto.DOUBLE
    values = graph.convert_to_column(vector)
    is_missing = apply("IsNaN", values)
    sentinels = list(filter(training_range.is_missing_value, np.union1d(SENTINELS, training_range.sentinels)))
    if sentinels and not training_range.is_date:
        matches = apply("Cast", apply("Equal", values, sentinels), to=double)
        is_missing = apply("Or", is_missing, apply("Greater", apply("ReduceMax", matches, axes=[1]), 0.0))
    if isinstance(encoder, CyclicEncoder):
        phase = apply("Mul", apply("Mod", values, float(encoder.period), fmod=1), 2 * np.pi / encoder.period)
        # onnxruntime has no float64 cosine.
        point = apply("Mul", apply("Sin", apply("Add", phase, [0.0, np.pi / 2])), 2**0.5)
        indicator = [apply("Cast", is_missing, to=double)] if encoder.has_missing_indicator else []
        return [apply("Where", is_missing, 0.0, point), *indicator]
    values = apply("Where", is_missing, float(encoder.center), apply("Clip", values, *training_range.limits))
    # The scale of a constant column is 0, and it encodes as 0.
    scaled = apply("Div", apply("Sub", values, float(encoder.center)), float(encoder.scale or np.inf))
    linear = apply("Clip", scaled, -float(encoder.linear_limit), float(encoder.linear_limit))
    excess = apply("Sub", scaled, linear)
    ratio = apply("Div", excess, MAX_EXCESS)
    scaled = apply("Add", linear, apply("Div", excess, apply("Sqrt", apply("Add", apply("Mul", ratio, ratio), 1.0))))
    blocks = [scaled]
    if encoder.has_missing_indicator:
        blocks.append(apply("Cast", is_missing, to=double))
    if bins := encoder.bins:
        ramps = apply("Mul", apply("Sub", scaled, bins.edges[:-1]), bins.height / np.diff(bins.edges))
        blocks.append(apply("Sub", apply("Clip", ramps, 0.0, float(bins.height)), bins.means))
    return blocks


def _encode_categories(graph: GraphBuilder, vector: str, encoder: CategoricalEncoder) -> str:
    """Add a lookup of each label's encoded row. ONNX cannot fold case, so the usual spellings are listed."""
    variants = (str, str.lower, str.upper, str.title, str.capitalize, format_as_number)
    spellings = sorted({"", *TEXT_SENTINELS, *(variant(label) for label in encoder.labels for variant in variants)})
    column = read_categorical_input(pd.DataFrame({"label": spellings}), "label", encoder.labels).values
    # The table's rows are for a missing value, each training label, and an unknown label.
    unknown_index = len(encoder.labels) + 1
    table = np.empty((unknown_index + 1, len(encoder.frequencies)))
    encoder.encode_into(pd.Categorical.from_codes(np.arange(-1, unknown_index), dtype=column.dtype), table)
    indices = graph.apply_operator(
        "LabelEncoder",
        vector,
        domain=ML_DOMAIN,
        keys_strings=spellings,
        values_int64s=[code + 1 for code in pd.Categorical(column).codes.tolist()],
        default_int64=unknown_index,
    )
    return graph.apply_operator("Gather", table, indices)


def _build_metadata(state: ModelState) -> dict[str, str]:
    values = {
        "target": state.target.description,
        "classes": state.target.classes,
        "date_inputs": [str(name) for name, record in state.ranges.items() if record.is_date],
        "units": {str(name): record.units for name, record in state.ranges.items() if record.units},
    }
    return {key: json.dumps(value) for key, value in values.items()}
