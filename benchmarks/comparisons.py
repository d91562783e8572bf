"""Prediction, full-batch and mini-batch timings of one network. Each peer's result is verified before it is timed."""

import copy
from dataclasses import replace

import numpy as np

import xiphias as xi
from benchmarks.peers import import_installed_peers
from xiphias.benchmark import generate_dataset, prepare_training

OUTPUT_AND_LOSS = {
    "squared": ("sigmoid", "squared"),
    "regression": ("linear", "squared"),
    "logistic": ("sigmoid", "cross_entropy"),
    "softmax": ("softmax", "cross_entropy"),
    "poisson": ("exp", "poisson"),
}
NUMPY_BACKEND_NAME = "xiphias on NumPy"
# FANN clips the derivatives of saturated neurons, and scikit-learn adds Adam's epsilon before the bias correction.
TOLERANCES = {"FANN": 2e-2, "scikit-learn": 2e-2}


def create_network(case, backend="cython", n_jobs=1):
    """Create the network that `case` describes, such as '10-8-1 tanh regression'."""
    sizes, activation, task = case.split()
    sizes = [int(size) for size in sizes.split("-")]
    net = xi.Network(sizes, activation, *OUTPUT_AND_LOSS[task], normalize=False, backend=backend, seed=0, n_jobs=n_jobs)
    net.parameters *= 0.5
    return net


def select_peers(net):
    return [peer for peer in import_installed_peers() if peer.supports_architecture(net.architecture)]


def assert_peer_agrees(peer, timed_call, expected, origin=0.0):
    """The tolerance is relative to the distance of `expected` from `origin`."""
    actual = np.reshape(timed_call.convert_result(timed_call.run()), expected.shape)
    tolerance = TOLERANCES.get(peer.NAME, 1e-7) * np.linalg.norm(expected - origin)
    assert np.linalg.norm(actual - expected) <= tolerance, peer.NAME


def repeat_call(call, repeat_count):
    def run():
        for _ in range(repeat_count):
            call()

    return run


def estimate_repeat_count(net, row_count, operation_budget=2e7):
    return int(np.clip(operation_budget / row_count / len(net.parameters), 1, 200))


def compare_prediction(compare_speed, workload, case, row_count, target_speedup, layout=np.asarray, peer_names=None):
    net, numpy_net = create_network(case), create_network(case, "numpy")
    X = generate_dataset(net.architecture, row_count)[0]
    repeat_count, inputs = estimate_repeat_count(net, row_count), layout(X)
    peer_calls = {NUMPY_BACKEND_NAME: repeat_call(lambda: numpy_net.predict(inputs), repeat_count)}
    for peer in select_peers(net):
        if peer_names is None or peer.NAME in peer_names:
            timed_call = peer.prepare_prediction(net, X)
            assert_peer_agrees(peer, timed_call, net.predict(inputs))
            peer_calls[peer.NAME] = repeat_call(timed_call.run, repeat_count)
    call, label = repeat_call(lambda: net.predict(inputs), repeat_count), f"{case}, {row_count:,} rows"
    compare_speed(workload, label, call, peer_calls, target_speedup, row_count=row_count * repeat_count)


def compare_full_batch(compare_speed, workload, case, row_count, optimizer, target_speedup):
    """Time complete iterations, with the validation of a `train` call, against as many gradient evaluations."""
    net = create_network(case)
    X, y = generate_dataset(net.architecture, row_count)
    max_iterations = max(estimate_repeat_count(net, row_count, 2e8), 5)
    iteration_count = len(copy.deepcopy(net).train(X, y, optimizer, max_iterations).loss)
    peer_iteration_count = min(max(max_iterations // 10, 1), iteration_count)
    fraction = peer_iteration_count / iteration_count
    numpy_call = prepare_training(create_network(case, "numpy"), X, y, optimizer, peer_iteration_count)
    peer_calls = {NUMPY_BACKEND_NAME: (numpy_call, fraction)}
    for peer in select_peers(net):
        timed_call = peer.prepare_gradient(net, X, y)
        assert_peer_agrees(peer, timed_call, net.loss_and_gradient(X, y)[1])
        peer_calls[peer.NAME] = repeat_call(timed_call.run, peer_iteration_count), fraction
    call, label = prepare_training(net, X, y, optimizer, iteration_count), f"{case}, {row_count:,} rows"
    compare_speed(workload, label, call, peer_calls, target_speedup, row_count=row_count * iteration_count)


def compare_minibatch(compare_speed, workload, case, row_count, optimizer, target_speedup):
    """Time epochs. xiphias shuffles the rows and the peers do not. Slow peers are timed on a subset of the rows."""
    net = create_network(case)
    X, y = generate_dataset(net.architecture, row_count)
    epochs = min(estimate_repeat_count(net, row_count, 1e8), 20 if optimizer.batch_size < 32 else 100)
    subset_size = min(row_count, max(64 * optimizer.batch_size, 256))
    subset, fraction = (X[:subset_size], y[:subset_size]), subset_size / (row_count * epochs)
    expected = prepare_training(copy.deepcopy(net), *subset, replace(optimizer, shuffle=False), 1)()
    numpy_call = prepare_training(create_network(case, "numpy"), *subset, optimizer, 1)
    peer_calls = {NUMPY_BACKEND_NAME: (numpy_call, fraction)}
    for peer in select_peers(net):
        if timed_call := peer.prepare_training(net, *subset, optimizer, 1):
            assert_peer_agrees(peer, timed_call, expected, net.parameters)
            if peer.TIMED_ON_SUBSET:
                peer_calls[peer.NAME] = timed_call.run, fraction
            else:
                peer_calls[peer.NAME] = peer.prepare_training(net, X, y, optimizer, epochs).run
    call, label = prepare_training(copy.deepcopy(net), X, y, optimizer, epochs), f"{case}, {row_count:,} rows"
    compare_speed(workload, label, call, peer_calls, target_speedup, row_count=row_count * epochs)
