"""Training results, compared with scalar formulas, SciPy and known solutions."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import xiphias as xi

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def test_backprop_matches_scalar_update_rule(kernel):
    def sigmoid(z):
        return 1 / (1 + math.exp(-z))

    w1, w2, v, rate = 0.3, -0.2, 0.7, 0.5
    network = xi.Network([2, 1, 1], bias=False, normalize=False)
    network.parameters = [w1, w2, v]
    examples = [(1.0, 2.0, 1.0), (-1.5, 0.5, 0.0)]
    errors = []
    for x1, x2, target in examples:
        hidden = sigmoid(w1 * x1 + w2 * x2)
        output = sigmoid(v * hidden)
        output_delta = output * (1 - output) * (target - output)
        hidden_delta = hidden * (1 - hidden) * v * output_delta  # uses v before its update
        v += rate * output_delta * hidden
        w1, w2 = w1 + rate * hidden_delta * x1, w2 + rate * hidden_delta * x2
        errors.append(target - output)
    table = np.array(examples)
    history = network.train(table[:, :2], table[:, 2], xi.Backprop(rate, shuffle=False), epochs=1)
    assert network.kernel == kernel
    assert_allclose(network.parameters, [w1, w2, v], rtol=1e-14)
    assert_allclose(history.rms, [np.sqrt(np.mean(np.square(errors)))], rtol=1e-14)


def test_stacked_linear_layers_equal_one_layer(kernel, binary_data):
    stack = xi.Network([3, 5, 4, 2], "linear", "linear", seed=0)
    stack.parameters += 0.1
    single = xi.Network([3, 2], output="linear")
    (a, b, c), (p, q, r) = stack.weights, stack.biases
    single.weights[0][:], single.biases[0][:] = c @ b @ a, c @ (b @ p + q) + r
    assert_allclose(stack.predict(binary_data[0]), single.predict(binary_data[0]), atol=1e-13)


@pytest.mark.parametrize("optimizer", [xi.Backprop(1.0, 0.5), xi.Adam(0.05), xi.SCG(), xi.LBFGS(), xi.Rprop()], ids=str)
def test_xor_is_learned_only_with_hidden_layer(kernel, optimizer):
    with_hidden, without_hidden = xi.Network([2, 5, 1], seed=1), xi.Network([2, 1], seed=1)
    for network in (with_hidden, without_hidden):
        network.train(*XOR, optimizer, epochs=400)
    assert with_hidden.rms(*XOR) < 0.1
    assert without_hidden.rms(*XOR) > 0.4


@pytest.mark.parametrize("optimizer", [xi.SCG(), xi.LBFGS()], ids=str)
def test_logistic_regression_matches_scipy(kernel, optimizer, binary_data):
    X, y = binary_data

    def compute_objective(point):
        z = X @ point[:3] + point[3]
        return np.mean(np.logaddexp(0, z) - y * z) + 0.01 / 2 * point[:3] @ point[:3]

    expected = minimize(compute_objective, np.zeros(4), method="BFGS", jac="3-point", options={"gtol": 1e-9})
    network = xi.Network([3, 1], loss="cross_entropy", normalize=False, seed=0)
    history = network.train(X, y, optimizer, epochs=500, decay=0.01)
    assert history.stop_reason == "converged"
    assert (np.diff(history.loss) <= 0).all()
    assert_allclose(history.loss[-1], expected.fun, rtol=1e-12)
    assert_allclose(network.parameters, expected.x, atol=1e-6)


def test_sample_weights_equal_repeated_rows(kernel, binary_data):
    X, y = binary_data
    counts = np.arange(len(X)) % 4
    weighted, repeated = (xi.Network([3, 4, 1], output="linear", seed=0) for _ in range(2))
    weighted.train(X, y, epochs=10, sample_weight=counts, decay=0.01)
    repeated.train(X.repeat(counts, 0), y.repeat(counts), epochs=10, decay=0.01)
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


def test_poisson_offset_recovers_true_rate(kernel):
    rng = np.random.default_rng(0)
    x, effort = rng.normal(size=3000), rng.uniform(1, 20, 3000)
    catch = rng.poisson(effort * np.exp(0.5 * x - 1))
    network = xi.Network([1, 1], output="exp", loss="poisson", normalize=False, seed=0)
    network.train(x, catch, offset=np.log(effort))
    assert_allclose(network.parameters, [0.5, -1], atol=0.03)
    assert_allclose(network.predict(x, np.log(effort)), effort * network.predict(x))
    assert_allclose(network.rms(x, catch, np.log(effort)), np.sqrt(np.mean((effort * network.predict(x) - catch) ** 2)))


def test_rms_and_predictions_are_in_target_units(kernel, binary_data):
    X, y = binary_data[0] * 50 + 1000, np.c_[binary_data[0][:, 0] * 300 + 7000, binary_data[0][:, 1] / 100]
    network = xi.Network([3, 2], output="linear", seed=0)
    history = network.train(X, y, epochs=2)
    assert_allclose([history.rms[-1], network.rms(X, y)], np.sqrt(np.mean((network.predict(X) - y) ** 2)))
    network.train(X, y)
    assert_allclose(network.predict(X), y, atol=1e-6)


def test_sparsity_shrinks_weights_of_irrelevant_input(binary_data):
    network = xi.Network([3, 6, 1], "tanh", loss="cross_entropy", seed=0)
    network.train(*binary_data, xi.LBFGS(), decay=(0, 0.003), sparsity=0.04)
    input_norms = np.linalg.norm(network.weights[0], axis=0)
    assert input_norms[2] < 0.1 * input_norms[:2].min()


@pytest.mark.parametrize("optimizer", [xi.Backprop(2.0), xi.Rprop()], ids=str)
def test_early_stopping_restores_best_parameters(kernel, optimizer, binary_data):
    X, y = binary_data
    network = xi.Network([3, 12, 1], seed=0)
    history = network.train(X[:30], y[:30], optimizer, 10**9, validation=(X[30:], y[30:]), patience=15)
    assert history.stop_reason == "patience"
    assert history.validation_loss.argmin() == len(history.loss) - 16
    assert_allclose(network.loss_and_gradient(X[30:], y[30:])[0], history.validation_loss.min())


def test_softmax_learns_from_class_indices(binary_data):
    X, classes = binary_data[0], binary_data[0].argmax(axis=1)
    network = xi.Network([3, 3], output="softmax", loss="cross_entropy", seed=0)
    network.train(X, classes, decay=1e-5)
    assert (network.predict(X).argmax(axis=1) == classes).all()
