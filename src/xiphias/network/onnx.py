"""The ONNX graph builder, and the export of a network, in float64 and in the user's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xiphias._typing import Floats, PathLike
from xiphias._version import __version__
from xiphias.architecture import ACTIVATIONS, OUTPUTS, Architecture
from xiphias.engine.protocol import MAX_LOG_RATE, Scaling
from xiphias.errors import import_extra
from xiphias.files import write_file_atomically
from xiphias.network.validation import check_finite

# Pinned, because the defaults of the onnx package are newer than runtimes support.
IR_VERSION = 7
OPSET_VERSION = 13
ML_DOMAIN, ML_OPSET_VERSION = "ai.onnx.ml", 2


class GraphBuilder:
    """Collects the inputs, nodes and constants of a graph. Tensors are referred to by name."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._initializers: list[Any] = []

    def add_input(self, name: str, *trailing_shape: int, is_text: bool = False, default: Any = None) -> str:
        """Declare an input of shape (row_count, *trailing_shape), and return its name."""
        self._inputs.append(self._declare_tensor(name, trailing_shape, is_text))
        if default is not None:  # an initializer named like an input is its default
            self._initializers.append(self.onnx.numpy_helper.from_array(default, name))
        return name

    def apply_operator(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An operand is the name of a tensor, or a constant."""
        input_names = [operand if isinstance(operand, str) else self._add_constant(operand) for operand in operands]
        name = f"xiphias/{operator}_{len(self._nodes)}"  # the prefix keeps it apart from the user's column names
        self._nodes.append(self.onnx.helper.make_node(operator, input_names, [name], name, **attributes))
        return name

    def convert_to_column(self, vector: str) -> str:
        """Reshape (row_count,) to (row_count, 1)."""
        return self.apply_operator("Unsqueeze", vector, np.array([1], np.int64))

    def save(
        self,
        path: PathLike,
        matrix: str,
        column_count: int,
        output_name: str,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Write the graph, whose output is `matrix`, or a vector if its `column_count` is 1."""
        helper = self.onnx.helper
        result = self.apply_operator("Squeeze", matrix, np.array([1], np.int64)) if column_count == 1 else matrix
        nodes = [*self._nodes, helper.make_node("Identity", [result], [output_name])]
        output = self._declare_tensor(output_name, () if column_count == 1 else (column_count,))
        opsets = [helper.make_opsetid("", OPSET_VERSION)]
        if any(node.domain == ML_DOMAIN for node in nodes):
            opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET_VERSION))
        model = helper.make_model(
            helper.make_graph(nodes, "network", self._inputs, [output], self._initializers),
            ir_version=IR_VERSION,
            opset_imports=opsets,
            producer_name="xiphias",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata or {}))
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_bytes(model.SerializeToString())

    def _add_constant(self, values: Any) -> str:
        name = f"xiphias/constant_{len(self._initializers)}"
        self._initializers.append(self.onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def _declare_tensor(self, name: str, trailing_shape: Sequence[int], is_text: bool = False) -> Any:
        element_type = self.onnx.TensorProto.STRING if is_text else self.onnx.TensorProto.DOUBLE
        return self.onnx.helper.make_tensor_value_info(name, element_type, ["rows", *trailing_shape])


def export_onnx(architecture: Architecture, parameters: Floats, scaling: Scaling, path: PathLike) -> None:
    """Write a graph from `X` of shape (row_count, input_count) to `y`, shaped as `Network.predict` returns it.

    An exp output has the additional input `offset` of shape (row_count,), which defaults to zero.
    """
    graph = GraphBuilder()
    X, offset = graph.add_input("X", architecture.input_count), None
    if OUTPUTS[architecture.output].accepts_offset:
        offset = graph.convert_to_column(graph.add_input("offset", default=np.zeros(1)))
    graph.save(path, add_network(graph, X, architecture, parameters, scaling, offset), architecture.output_count, "y")


def add_network(
    graph: GraphBuilder,
    X: str,
    architecture: Architecture,
    parameters: Floats,
    scaling: Scaling,
    offset: str | None = None,
) -> str:
    """Add the forward pass from the tensor `X`, and return its output, of shape (row_count, output_count)."""
    check_finite("Network.parameters", parameters)
    activation, output, apply = ACTIVATIONS[architecture.activation], OUTPUTS[architecture.output], graph.apply_operator
    values = apply("Div", apply("Sub", X, scaling.input_mean), scaling.input_scale)
    for layer_index, (weights, biases) in enumerate(architecture.split_parameters(parameters)):
        values = apply("Gemm", values, weights, *([biases] if architecture.bias else []), transB=1)
        if layer_index < architecture.depth - 1 and activation.onnx_operator:
            values = apply(activation.onnx_operator, values)
    if output.accepts_offset:
        values = apply("Min", apply("Add", values, offset) if offset else values, MAX_LOG_RATE)
    if output.onnx_operator:
        values = apply(output.onnx_operator, values)
    return apply("Add", apply("Mul", values, scaling.target_scale), scaling.target_mean)
