"""Accepted array types and layouts, argument validation, and memory use."""

import inspect
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xiphias as xi


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_misaligned(X):
    return np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape)


CONVERTERS = {
    "read-only": make_read_only,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=-1)[..., ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "misaligned": make_misaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "integer": lambda X: X.astype(np.int16),
    "float32": lambda X: X.astype(np.float32),
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_result_is_independent_of_array_dtype_and_layout(kernel, convert, binary_data):
    X, y = np.round(binary_data[0] * 10), binary_data[1]
    converted_X, converted_y = convert(X.copy()), convert(y.copy())
    reference, network = (xi.Network([3, 4, 1], seed=0) for _ in range(2))
    reference.train(X, y, epochs=5)
    network.train(converted_X, converted_y, epochs=5)
    assert_array_equal(network.parameters, reference.parameters)
    assert_allclose(network.predict(converted_X), reference.predict(X), rtol=1e-14)
    assert_array_equal(np.asarray(converted_X, float), X)


def test_network_rejects_reordered_columns(binary_data, tmp_path):
    frame, y = pd.DataFrame(binary_data[0], columns=list("abc")), binary_data[1]
    reordered, original = frame[list("acb")], xi.Network([3, 4, 1], seed=0)
    with pytest.raises(xi.InputError, match="Column 1 of validation X is 'c', but was 'b' in training"):
        original.train(frame, y, validation=(reordered, y))
    original.train(frame, y, epochs=2)
    original.save(tmp_path / "net")
    network = xi.Network.load(tmp_path / "net")
    for call in (lambda X, _y: network.predict(X), network.rms, network.loss_and_gradient, network.train):
        with pytest.raises(xi.InputError, match="Column 1 of X is 'c'"):
            call(reordered, y)
    for equivalent in (reordered[network.columns], frame.rename(columns=str.upper)):
        assert_allclose(network.predict(equivalent), original.predict(binary_data[0]), rtol=1e-14)


def test_positional_arguments_follow_documented_order(binary_data):
    weight, (by_keyword, by_position) = np.arange(70), (xi.Network([3, 4, 1], seed=0) for _ in range(2))
    by_keyword.train(*binary_data, epochs=3, decay=0.1, sparsity=0.2, sample_weight=weight)
    by_position.train(*binary_data, xi.SCG(), 3, np.array(0.1), 0.2, weight)
    assert by_position.rms(*binary_data, None, weight) == by_keyword.rms(*binary_data, sample_weight=weight)
    assert (
        by_position.loss_and_gradient(*binary_data, None, None, 0.1)[0]
        == by_keyword.loss_and_gradient(*binary_data, decay=0.1)[0]
    )


def test_softmax_accepts_class_indices_as_column(binary_data):
    network, classes = xi.Network([3, 3], output="softmax", seed=0), np.arange(70) % 3
    assert network.rms(binary_data[0], pd.DataFrame(classes)) == network.rms(binary_data[0], np.eye(3)[classes])


def test_layer_assignment_updates_parameters():
    network = xi.Network([2, 1], seed=0)
    network.weights[0] = [[1, 2]]
    network.weights[0] *= 2
    network.biases[0] += 3
    with pytest.raises(xi.InputError, match=r"shape \(1, 2\)"):
        network.weights[0] = [[1], [2]]
    assert_array_equal(network.parameters, [2, 4, 3])


def replace_value(array, index, value):
    array = array.astype(type(value) if isinstance(value, float) else object)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        (lambda X, y: {"X": replace_value(X, (4, 2), np.nan)}, "X contains nan at row 4, column 2"),
        (lambda X, y: {"X": pd.DataFrame(replace_value(X, (4, 1), np.inf), columns=list("abc"))}, "row 4, column 'b'"),
        (lambda X, y: {"X": replace_value(X, (6, 0), "2O.5")}, "'2O.5' at row 6, column 0"),
        (lambda X, y: {"X": np.ma.masked_equal(X, X[3, 1])}, "row 3, column 1"),
        (lambda X, y: {"X": X * 1j}, "complex"),
        (lambda X, y: {"X": X * 1e200}, "too large"),
        (lambda X, y: {"X": X[:, :2]}, r"requires \(rows, 3\)"),
        (lambda X, y: {"X": [[1, 2, 3], [1]]}, "differ in length"),
        (lambda X, y: {"X": X[:0], "y": y[:0]}, "no rows"),
        (lambda X, y: {"y": y[1:]}, "70 rows and y has 69"),
        (lambda X, y: {"y": replace_value(y, 9, -np.inf)}, "y contains -inf at row 9"),
        (lambda X, y: {"y": replace_value(y, 9, 2.0)}, "row 9. That is outside the range of the sigmoid"),
        (lambda X, y: {"sample_weight": -y - 1}, "negative"),
        (lambda X, y: {"sample_weight": 0 * y}, "not all zero"),
        (lambda X, y: {"offset": y}, "exp output"),
        (lambda X, y: {"decay": [1, 2, 3]}, "one per layer"),
        (lambda X, y: {"sparsity": -1}, "sparsity"),
        (lambda X, y: {"epochs": 2.5}, "epochs must be an integer"),
        (lambda X, y: {"optimizer": xi.SCG}, r"such as xi.SCG\(\)"),
        (lambda X, y: {"y": np.where(y, "good", "poor")}, "Encode class labels"),
        (lambda X, y: {"validation": (X[:9], y)}, "validation X has 9 rows"),
        (lambda X, y: {"patience": 3}, "validation"),
        (lambda X, y: {"validation": (X, replace_value(y, 1, np.nan))}, "validation y contains nan at row 1"),
        (lambda X, y: {"validation": {"X": X, "y": y, "ofset": y}}, "Did you mean 'offset'"),
    ],
)
def test_train_names_invalid_argument(make_arguments, message, binary_data):
    with pytest.raises(xi.InputError, match=message):
        xi.Network([3, 4, 1]).train(**{"X": binary_data[0], "y": binary_data[1]} | make_arguments(*binary_data))


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: xi.Network([3]), "sizes"),
        (lambda: xi.Network([3, 0, 1]), "1 or more"),
        (lambda: xi.Network([3, 10**6, 10**6, 1]), "limit"),
        (lambda: xi.Network([3, 1], "Tanh"), "Did you mean 'tanh'"),
        (lambda: xi.Network([3, 1], output="linear", loss="cross_entropy"), "compares probabilities"),
        (lambda: xi.Network([3, 1], loss="poisson"), "output='exp'"),
        (lambda: xi.Network([3, 1], output="softmax"), "always 1"),
        (lambda: xi.Network([3, 1], backend="gpu"), "backend"),
        (lambda: xi.Network([3, 1], bias="False"), "True or False"),
        (lambda: xi.Network([3, 1], normalize="no"), "True or False"),
        (lambda: xi.Adam(shuffle="False"), "True or False"),
        (lambda: xi.Backprop(rate=0), "above 0"),
        (lambda: xi.Backprop(momentum=1), "under 1"),
        (lambda: xi.Adam(batch_size=0), "batch_size"),
    ],
)
def test_constructors_reject_invalid_arguments(construct, message):
    with pytest.raises(xi.InputError, match=message):
        construct()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("row_count", [9, 300_000])
def test_predict_locates_non_finite_input(kernel, value, row_count):
    X = np.zeros((row_count, 3))
    X[-2, 1] = value
    with pytest.raises(xi.InputError, match=f"row {row_count - 2}, column 1"):
        xi.Network([3, 4, 1], seed=0).predict(X)


def test_predict_rejects_non_finite_weights(kernel, binary_data):
    network = xi.Network([3, 4, 1], "relu", seed=0)
    network.weights[0][2, 1] = np.nan
    with pytest.raises(xi.InputError, match=r"Network\.parameters"):
        network.predict(binary_data[0])


@pytest.mark.parametrize("has_validation", [False, True])
def test_divergence_raises_and_restores_parameters(kernel, has_validation):
    x = np.arange(1000)
    network = xi.Network([1, 4, 1], "relu", "linear", normalize=False, seed=0)
    initial_parameters = network.parameters.copy()
    with pytest.raises(xi.DivergenceError, match=r"diverged.*lower rate"):
        network.train(x, x, xi.Backprop(rate=10), **{"validation": (x, x), "patience": 3} if has_validation else {})
    assert_array_equal(network.parameters, initial_parameters)


def test_prediction_is_stable_when_constant_input_changes(kernel, binary_data):
    X, y = np.c_[binary_data[0], np.full(70, 0.1)], binary_data[0][:, 0]
    X[::2, 3] = 0.3 - 0.2
    network = xi.Network([4, 4, 1], output="linear", seed=0)
    network.train(X, y, epochs=30)
    assert_allclose(network.predict(X + np.array([0, 0, 0, 0.1])), network.predict(X), atol=0.25)


def test_predict_is_thread_safe(kernel):
    network = xi.Network([5, 9, 2], seed=0, n_jobs=1)
    batches = list(np.random.default_rng(0).normal(size=(4, 150_000, 5)))
    expected = [network.predict(X) for X in batches]
    network.n_jobs = 3
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(network.predict, batches)), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_train_copies_inputs_at_most_once_and_predict_never(kernel, dtype):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(60_000, 40)), dtype)
    network, y = xi.Network([40, 3, 1], seed=0, n_jobs=1), X[:, 0] > 0
    for call, max_copy_count in ((lambda: network.train(X, y, epochs=1), 1.3), (lambda: network.predict(X), 0.3)):
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < max_copy_count * X.size * 8


def test_public_method_annotations_resolve_at_runtime():
    methods = {name: method for name, method in inspect.getmembers(xi.Network, inspect.isroutine) if name[0] != "_"}
    signatures = {name: inspect.signature(method) for name, method in methods.items()}
    assert signatures["train"].return_annotation is xi.History


def test_import_defers_large_dependencies():
    code = "import sys, xiphias; xiphias.Network([2, 1]).predict([[1, 2]]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded
    assert not {"pandas", "matplotlib", "scipy", "tqdm", "click"} & set(loaded)
