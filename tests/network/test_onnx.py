import numpy as np
import pytest

import xiphias as xi
from xiphias.architecture import ACTIVATIONS, OUTPUTS
from xiphias.engine.protocol import MAX_LOG_RATE

onnx = pytest.importorskip("onnx")

X = np.random.default_rng(0).normal([20.0, -3000.0, 0.1], [3.0, 500.0, 0.01], (40, 3))


def train_network(sizes, **options):
    network = xi.Network(sizes, seed=1, **options)
    y = np.random.default_rng(1).dirichlet(np.ones(max(sizes[-1], 2)), len(X))[:, : sizes[-1]]
    network.train(X, 50 + 9 * y if options.get("output") == "linear" else y, epochs=3)
    return network


def create_session(network, directory):
    onnxruntime = pytest.importorskip("onnxruntime")
    network.to_onnx(directory / "net.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(directory / "net.onnx", options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(("hidden", "output_count", "bias"), [((), 2, True), ((5,), 1, True), ((7, 2), 3, False)])
def test_onnxruntime_reproduces_predictions(tmp_path, activation, output, hidden, output_count, bias):
    output_count = max(output_count, 2) if output == "softmax" else output_count
    network = train_network([3, *hidden, output_count], activation=activation, output=output, bias=bias)
    session = create_session(network, tmp_path)
    for row_count in (1, 5):
        (actual,) = session.run(None, {"X": X[:row_count]})
        np.testing.assert_allclose(actual, network.predict(X[:row_count]), rtol=1e-11, atol=1e-14, strict=True)
        assert [row_count if size == "rows" else size for size in session.get_outputs()[0].shape] == list(actual.shape)
    assert [(entry.name, entry.shape) for entry in session.get_inputs()] == [("X", ["rows", 3])]


@pytest.mark.parametrize("output", OUTPUTS)
def test_export_is_valid_at_pinned_ir_and_opset_versions(tmp_path, output):
    train_network([3, 4, 2], output=output).to_onnx(tmp_path / "net.json")  # the suffix must not choose a text format
    model = onnx.load(tmp_path / "net.json", format="protobuf")
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [entry.version for entry in model.opset_import]) == (7, [13])


@pytest.mark.parametrize("output_count", [1, 5])
def test_exp_output_accepts_offset_and_caps_log_rate(tmp_path, output_count):
    network = train_network([3, 4, output_count], output="exp", loss="poisson")
    offset = np.array([0.0, 1.5, -2.0, 7.0, 1000.0])
    (actual,) = create_session(network, tmp_path).run(None, {"X": X[:5], "offset": offset})
    np.testing.assert_allclose(actual, network.predict(X[:5], offset), rtol=1e-11, strict=True)
    np.testing.assert_allclose(actual[-1], np.exp(MAX_LOG_RATE))


@pytest.mark.parametrize("output", ["sigmoid", "tanh", "softmax"])
def test_onnxruntime_matches_predict_for_saturated_neurons(tmp_path, output):
    network = train_network([3, 4, 2], output=output)
    network.parameters *= 1000
    np.testing.assert_allclose(create_session(network, tmp_path).run(None, {"X": X})[0], network.predict(X), atol=1e-10)


def test_export_writes_no_file_for_non_finite_weights(tmp_path):
    network = xi.Network([3, 1], seed=0)
    network.parameters[1] = np.nan
    with pytest.raises(xi.InputError, match="parameters"):
        network.to_onnx(tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())
