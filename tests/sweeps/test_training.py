"""Shared epochs and checkpoints give the same bits as one uninterrupted training."""

import numpy as np
import pytest

import xiphias as xi
from xiphias.engine import list_available_kernels
from xiphias.sweeps import workload

OPTIMIZERS = [xi.Backprop(0.01, 0.5), xi.Backprop(0.01, 0.5, 4), xi.Adam(0.1, 8), xi.SCG(), xi.LBFGS(), xi.Rprop()]
GRID = {"optimizer": [*OPTIMIZERS, xi.Backprop(1e6)], "hidden": [(), 5], "patience": [None, 2], "output": "linear"}


@pytest.mark.parametrize("kernel", list_available_kernels())
def test_shared_epochs_and_checkpoints_change_no_bit(data, collect_run_bytes, monkeypatch, epoch_counts, kernel):
    monkeypatch.setenv("XIPHIAS_KERNEL", kernel)
    epochs, cv = [12, 0, 3] if kernel == "numpy" else [40, 0, 3, 11], [(range(30), range(30, 45))]
    expected = {}
    for epoch_count in epochs:
        expected |= collect_run_bytes(xi.sweep(*data, GRID | {"epochs": epoch_count, "decay": 0.01}, 2, cv))
    grid = GRID | {"epochs": epochs, "decay": 0.01}
    assert collect_run_bytes(xi.sweep(*data, grid, 2, cv)) == expected
    monkeypatch.setattr(workload, "CHECKPOINT_INTERVAL_SECONDS", 0.0)
    epoch_counts.clear()
    assert collect_run_bytes(xi.sweep(*data, grid, 2, cv)) == expected
    assert set(epoch_counts) == {1}


def test_grid_over_epochs_trains_the_longest_once(data, epoch_counts):
    xi.sweep(*data, {"optimizer": xi.Adam(), "epochs": range(10, 101, 10), "output": "linear"}, cv=2)
    assert sum(epoch_counts) == 2 * 100


@pytest.mark.parametrize("kernel", list_available_kernels())
def test_training_rms_is_that_of_the_kept_parameters(data, monkeypatch, kernel):
    monkeypatch.setenv("XIPHIAS_KERNEL", kernel)
    (X, y), weights = data, np.arange(45.0)
    grid = {"optimizer": [xi.SCG(), xi.LBFGS()], "hidden": [(), 3], "activation": "relu", "epochs": [0, 1, 2, 7, 150]}
    result = xi.sweep(X, y, grid | {"sparsity": [0, 0.1]}, cv=None, sample_weight=weights)
    expected = [result.network(row).rms(X, y, sample_weight=weights) for row in result.runs.index]
    assert result.runs.train_rms.tolist() == pytest.approx(expected, rel=1e-12)


def test_exploding_run_has_status_diverged(data):
    grid = {"hidden": [()], "output": "linear", "optimizer": xi.Backprop(3, batch_size=80), "epochs": 30}
    assert xi.sweep(*data, grid, cv=3).runs["status"].tolist() == ["diverged"] * 3
