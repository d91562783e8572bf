import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xiphias as xi

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
Y = 2 * X[:, 0] + RNG.normal(0, 0.1, 80)
LABELS, COUNTS = X[:, 0] + RNG.normal(size=80) > 0, RNG.poisson(np.exp(1 + X[:, 0] / 2))
LINEAR, POISSON = {"output": "linear"}, {"output": "exp", "loss": "poisson"}
UNSCALED = LINEAR | {"normalize": False}


def create_full_batch(rate):
    return xi.Backprop(rate=rate, batch_size=80)


EXPLODING = {
    "squared": (LINEAR, X, Y, {"optimizer": create_full_batch(2.5), "epochs": 15}),
    "last update": (LINEAR, X, Y, {"optimizer": create_full_batch(1e5), "epochs": 1}),
    "tiny target": (LINEAR, X, 1e-20 * Y, {"optimizer": create_full_batch(2.5), "epochs": 15}),
    "huge target": (UNSCALED, X, 1e12 * Y, {"optimizer": create_full_batch(2.5), "epochs": 15}),
    "tiny inputs": (UNSCALED, 1e-9 * X, 1e-9 * Y, {"optimizer": create_full_batch(2.5), "epochs": 15}),
    "adam": (LINEAR, X, Y, {"optimizer": xi.Adam(rate=1e5), "epochs": 3}),
    "cross entropy": ({"loss": "cross_entropy"}, X, LABELS, {"optimizer": xi.Backprop(rate=1e7), "epochs": 3}),
    "poisson": (POISSON, X, COUNTS, {"optimizer": xi.Backprop(rate=0.3), "epochs": 3}),
    "penalty": ({}, X, LABELS, {"optimizer": create_full_batch(3), "decay": 1, "epochs": 20}),
}


@pytest.mark.parametrize(("options", "inputs", "target", "arguments"), EXPLODING.values(), ids=EXPLODING)
def test_exploding_loss_raises_and_leaves_network_unchanged(kernel, options, inputs, target, arguments):
    network = xi.Network([3, 1], seed=0, **options)
    initial_parameters = network.parameters.copy()
    with pytest.raises(xi.DivergenceError, match="lower rate"):
        network.train(inputs, target, **arguments)
    assert_array_equal(network.parameters, initial_parameters)


def test_explosion_across_one_epoch_calls_raises():
    network = xi.Network([3, 1], seed=0, **LINEAR)
    with pytest.raises(xi.DivergenceError):
        for _ in range(30):
            network.train(X, Y, create_full_batch(2.5), epochs=1)


NOISY = {
    "exact fit": (LINEAR, X, X[:, 0], xi.Adam(rate=0.5)),
    "constant target": (LINEAR, X, 0 * Y, xi.Adam(rate=0.1)),
    "online": (LINEAR, X, Y, xi.Backprop(rate=0.3)),
    "huge inputs": (UNSCALED, 1e7 * X, Y, xi.Adam()),
    "tiny target": (UNSCALED, X, 1e-9 * Y, xi.Adam()),
    "negative loss": (POISSON, X, 1000 * COUNTS, xi.Adam(rate=0.1)),
    "zero counts": (POISSON, X, 0 * COUNTS, xi.Adam(rate=0.1)),
    "cross entropy": ({"loss": "cross_entropy"}, X, LABELS, xi.Backprop(rate=10)),
    "rprop": (LINEAR, X, Y, xi.Rprop()),
}


@pytest.mark.parametrize(("options", "inputs", "target", "optimizer"), NOISY.values(), ids=NOISY)
def test_noisy_continuation_is_not_divergence(options, inputs, target, optimizer):
    network = xi.Network([3, 1], seed=0, **options)
    network.train(inputs, target)
    assert {network.train(inputs, target, optimizer, epochs=1).stop_reason for _ in range(40)} == {"epochs"}


def test_falling_loss_from_large_weights_is_not_divergence():
    history = xi.Network([3, 1], init_scale=1e6, seed=0, **LINEAR).train(X, Y, create_full_batch(0.01), epochs=3)
    assert history.loss[0] > history.loss[-1] > 1e9


def test_early_stopping_keeps_best_epoch_before_explosion():
    network = xi.Network([3, 1], seed=0, **LINEAR)
    history = network.train(X, Y, create_full_batch(2.5), validation=(X, Y), patience=20)
    assert history.loss[-1] > 1e6
    assert network.rms(X, Y) < 10
