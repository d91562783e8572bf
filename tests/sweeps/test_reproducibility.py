import numpy as np
import pytest

import xiphias as xi
from xiphias.engine import list_available_kernels

SPLITS = [(np.r_[30:45, 0:15], np.arange(15, 30)), (np.arange(1, 45, 2), np.arange(0, 45, 2))]


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_standalone_network_reproduces_each_run(data, backend):
    X, y = data
    weight = np.linspace(0.5, 2, len(y))
    optimizers = [xi.Backprop(0.01, 0.5), xi.Backprop(0.01, batch_size=4), xi.SCG(), xi.LBFGS(), xi.Rprop(), xi.Adam()]
    grid = {"hidden": [(4, 3)], "optimizer": optimizers, "output": "linear", "epochs": 4, "decay": 0.01}
    result = xi.sweep(X, y, grid | {"sparsity": [0, 0.01]}, [7], SPLITS, backend=backend, sample_weight=weight)
    assert len(result.runs) == 24
    for run in result.runs.itertuples():
        train, test = SPLITS[run.fold]
        network = xi.Network([3, 4, 3, 1], output="linear", seed=7, backend=backend)
        optimizer = result.settings[run.setting].optimizer
        network.train(X[train], y[train], optimizer, 4, decay=0.01, sparsity=run.sparsity, sample_weight=weight[train])
        np.testing.assert_allclose(result.network(run.Index).predict(X), network.predict(X), rtol=1e-7)
        assert run.test_rms == pytest.approx(network.rms(X[test], y[test], sample_weight=weight[test]))
        assert run.train_rms == pytest.approx(network.rms(X[train], y[train], sample_weight=weight[train]))


@pytest.mark.parametrize("kernel", list_available_kernels())
def test_runs_are_bitwise_independent_of_thread_count_and_packing(data, grid, collect_run_bytes, kernel, monkeypatch):
    monkeypatch.setenv("XIPHIAS_KERNEL", kernel)
    seed_count = 2 if kernel == "numpy" else 19  # more runs than one pack holds
    serial = xi.sweep(*data, grid, seed_count, cv=2, n_jobs=1)
    threaded = xi.sweep(*data, grid, seed_count, cv=2, n_jobs=3)
    assert serial.kernel == kernel
    assert threaded.runs.equals(serial.runs)
    assert collect_run_bytes(threaded) == (expected := collect_run_bytes(serial))
    for optimizer in grid["optimizer"]:
        single_setting = xi.sweep(
            *data, grid | {"hidden": [5], "optimizer": [optimizer], "decay": [1e-3]}, [seed_count - 1], cv=2
        )
        assert collect_run_bytes(single_setting).items() < expected.items()


def test_diverged_run_is_marked_ranks_last_and_leaves_other_runs_unchanged(data, grid, collect_run_bytes):
    with_divergence = xi.sweep(*data, grid | {"optimizer": [xi.Backprop(1e6), *grid["optimizer"]]}, cv=2)
    assert collect_run_bytes(xi.sweep(*data, grid, cv=2)).items() < collect_run_bytes(with_divergence).items()
    diverged_runs = with_divergence.runs[with_divergence.runs.status == "diverged"]
    assert set(diverged_runs.optimizer) == {repr(xi.Backprop(1e6))}
    assert diverged_runs.test_rms.isna().all()
    assert list(with_divergence.summary.diverged) == [0] * 16 + [2] * 4
    with pytest.raises(xi.DivergenceError):
        with_divergence.network(diverged_runs.index[0])


def test_held_out_rows_do_not_affect_training(data):
    X, y = data
    grid, (train, test) = {"output": "linear", "epochs": 5}, SPLITS[0]
    before = xi.sweep(X, y, grid, cv=SPLITS[:1])
    X[test] += 100
    y[test] *= 3
    after = xi.sweep(X, y, grid, cv=SPLITS[:1])
    assert np.array_equal(after.network(0).predict(X), before.network(0).predict(X))
    assert after.runs.test_rms[0] != before.runs.test_rms[0]
    np.testing.assert_allclose(after.network(0).scaling.input_mean, X[train].mean(axis=0))
