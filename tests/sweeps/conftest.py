import numpy as np
import pytest

import xiphias as xi
from xiphias.sweeps import workload


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal([0, 50, -3], [1, 20, 0.1], (45, 3))
    return X, 10 + 3 * X[:, 0] + X[:, 0] * X[:, 1] / 20 + rng.normal(size=45)


@pytest.fixture
def grid():
    """A grid with both packed and unpacked runs."""
    optimizers = [xi.Backprop(0.01), xi.Backprop(0.02, momentum=0.5), xi.SCG(), xi.Adam(0.01, 8)]
    return {"hidden": [(), (5,)], "optimizer": optimizers, "decay": [0.0, 1e-3], "epochs": [3], "output": ["linear"]}


@pytest.fixture
def collect_run_bytes():
    """A function that returns each run's scores and parameters as bytes, by setting, seed and fold."""

    def collect(result):
        return {
            (result.settings[run.setting], run.seed, run.fold): (
                np.array([run.train_rms, run.test_rms, run.baseline_rms]).tobytes(),
                result.network(run.Index).parameters.tobytes() if run.status == "ok" else run.status,
            )
            for run in result.runs.itertuples()
        }

    return collect


@pytest.fixture
def epoch_counts(monkeypatch):
    """The number of epochs that each engine call was asked for."""
    counts, advance_states = [], workload.advance_states

    def record_epoch_count(backend, fold, settings, states, epoch_count, *arguments):
        counts.append(epoch_count)
        advance_states(backend, fold, settings, states, epoch_count, *arguments)

    monkeypatch.setattr(workload, "advance_states", record_epoch_count)
    return counts
