"""Each kernel's multiply-adds on weights, as a fraction of one core's peak rate. Activations are not counted."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import xiphias as xi
from benchmarks.comparisons import create_network, estimate_repeat_count
from xiphias.benchmark import generate_dataset, prepare_training

BENCHMARK_DIRECTORY = Path(__file__).parent
ROW_COUNT = 3072


@pytest.fixture(scope="module")
def run_peak_loop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("peak")
    shutil.copy(BENCHMARK_DIRECTORY / "peak.pyx", directory)
    shutil.copy(BENCHMARK_DIRECTORY.parent / "src/xiphias/engine/kernels/simd.h", directory)
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "peak.pyx"]
    subprocess.run(
        command, cwd=directory, env=os.environ | {"CFLAGS": "-O3 -march=native"}, check=True, capture_output=True
    )
    sys.path.append(str(directory))
    return import_module("peak").multiply_adds


@pytest.mark.parametrize(
    "case", ["10-8-1 sigmoid squared", "29-32-32-1 tanh regression", "50-256-256-1 relu regression"]
)
@pytest.mark.parametrize("workload", ["full batch", "Adam", "online", "64 online runs", "predict"])
def test_fraction_of_peak_rate(compare_speed, run_peak_loop, case, workload):
    net = create_network(case)
    X, y = generate_dataset(net.architecture, ROW_COUNT * (8 if workload == "predict" else 1))
    forward_operations = sum(weights.size for weights in net.weights)
    training_operations = 3 * forward_operations - net.weights[0].size  # no delta is backpropagated to the inputs
    epochs = max(estimate_repeat_count(net, ROW_COUNT, 1e8), 2)
    if workload == "predict":
        own_call, operations_per_row = lambda: net.predict(X), forward_operations
    elif workload == "64 online runs":
        architecture, epochs = net.architecture, max(epochs // 16, 1)
        grid = {
            "hidden": [architecture.sizes[1:-1]],
            "activation": architecture.activation,
            "output": architecture.output,
        }
        grid |= {"optimizer": xi.Backprop(2**-10), "epochs": epochs}
        own_call, operations_per_row = (
            lambda: xi.sweep(X, y, grid, 64, cv=None, n_jobs=1),
            64 * (training_operations * epochs + forward_operations),
        )
    else:
        optimizer = {"full batch": xi.Rprop(), "Adam": xi.Adam(), "online": xi.Backprop(2**-10)}[workload]
        own_call, operations_per_row = (
            prepare_training(net, X, y, optimizer, epochs),
            training_operations * (epochs + (workload == "full batch")),
        )
    peer_calls = {
        "the peak rate": (
            lambda: run_peak_loop(10**6, 0.5),
            run_peak_loop(10**6, 0.5)[0] / (operations_per_row * len(X)),
        )
    }
    compare_speed(f"fraction of the peak arithmetic rate: {workload}", case, own_call, peer_calls)
