"""The time to reach a given held-out error on real tables, each library with the best of its optimisers.

All train one network, of 16 tanh neurons, from the same weights on the same scaled rows; the last fold is held out.
The target RMS is 90% of the way from the baseline (mean) predictor's RMS to the lowest that all of them reach.
"""

from functools import cache

import numpy as np
import pytest

import xiphias as xi
from benchmarks.peers import TimedCall, import_installed_peers, select_fastest
from xiphias.benchmark import prepare_training
from xiphias.datasets.dataset import build_dataset
from xiphias.datasets.encoding import TableEncoder

EPOCH_COUNTS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
ADAM = xi.Adam(0.01)


@cache
def load_surveys():
    return pytest.importorskip("benchmarks.model_tables").load_surveys()


def list_training_factories(peer, net, X, y):
    """Return, for each of a library's optimisers, a function from an epoch count to a TimedCall."""
    if peer is None:
        return [
            lambda epochs, optimizer=optimizer: TimedCall(prepare_training(net, X, y, optimizer, epochs), np.array)
            for optimizer in (ADAM, xi.LBFGS())
        ]
    return [lambda epochs: peer.prepare_training(net, X, y, ADAM, epochs), peer.prepare_lbfgs(net, X, y)]


@pytest.mark.parametrize("name", ["IPHC halibut", "IATTC swordfish", "eels", "mackerel", "sharks"])
def test_time_to_error(compare_speed, data, name):
    table, roles = load_surveys()[name]
    inputs = roles["inputs"].split(",") if isinstance(roles["inputs"], str) else list(roles["inputs"])
    dataset = build_dataset(table, **roles | {"inputs": inputs})
    train, test = dataset.folds[-1]
    train = np.random.default_rng(0).permutation(train)[: len(train) // 32 * 32]  # peers do not shuffle
    X, y = TableEncoder.fit(dataset.columns, train).transform(dataset.columns), dataset.observed.reshape(-1, 1)

    def create_network():
        return xi.Network([X.shape[1], 16, 1], "tanh", loss="cross_entropy", normalize=False, seed=0, n_jobs=1)

    def compute_held_out_rms(call, scoring_network=create_network()):  # noqa: B008
        scoring_network.parameters = call.convert_result(call.run())
        return scoring_network.rms(X[test], y[test])

    libraries = {"xiphias": None} | {
        peer.NAME: peer for peer in import_installed_peers() if hasattr(peer, "prepare_lbfgs")
    }
    curves = {name: [] for name in libraries}
    for library, peer in libraries.items():
        for factory in list_training_factories(peer, create_network(), X[train], y[train]):
            curves[library].append([(compute_held_out_rms(call), call) for call in map(factory, EPOCH_COUNTS)])
    baseline_rms = np.sqrt(np.mean((y[test] - y[train].mean()) ** 2))
    lowest_common_rms = max(min(rms for curve in library for rms, _ in curve) for library in curves.values())
    target_rms = baseline_rms - 0.9 * (baseline_rms - lowest_common_rms)
    earliest_calls = {
        library: [call for curve in library_curves for call in [call for rms, call in curve if rms <= target_rms][:1]]
        for library, library_curves in curves.items()
    }
    fastest_calls = {library: select_fastest(calls).run for library, calls in earliest_calls.items()}
    compare_speed(
        "time to a held-out RMS",
        f"{name}: {target_rms:.3f}, baseline {baseline_rms:.3f}",
        fastest_calls.pop("xiphias"),
        fastest_calls,
        1,
    )
