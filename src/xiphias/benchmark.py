"""Timed workloads, and the comparison of the Cython backend with the NumPy backend behind `xiphias benchmark`."""

import copy
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from xiphias._typing import BackendName, Floats
from xiphias.architecture import Architecture
from xiphias.errors import InputError, check_integer
from xiphias.network import Network
from xiphias.optimizers import LBFGS, Adam, Backprop, Optimizer
from xiphias.sweeps import SweepResult, sweep

__all__ = ["BenchmarkResult", "run_benchmark"]

DIFFERENCE_TOLERANCE = 1e-8
# Rows times neurons. The NumPy backend holds several float64 arrays of this size during a full-batch iteration.
MAX_VALUE_COUNT = 200_000_000
# Training amplifies rounding differences with every step, so each workload is short.
MAX_EPOCHS = 10
SWEEP_SEED_COUNT = 16
# A NumPy training is limited to a few seconds, measured in parameter updates. The dispatch overhead of one layer
# costs about as much as LAYER_OVERHEAD of them.
UPDATE_BUDGET, LAYER_OVERHEAD = 100_000_000, 5000
FULL_BATCH_BUDGET = 2_000_000_000  # rows times parameters times iterations
# A workload is repeated until it reaches either limit.
MAX_REPEATS, REPEAT_SECONDS = 20, 1.0


@dataclass(frozen=True)
class BenchmarkResult:
    """The timings of one workload on both backends.

    Attributes
    ----------
    workload : str
        Name of the workload.
    row_count : int
        Rows that each backend processed.
    epoch_count : int
        Passes over those rows, or full-batch iterations.
    cython_seconds, numpy_seconds : float
        Shortest wall-clock time of each backend.
    max_abs_difference : float
        Largest absolute difference between the backends' trained parameters, or their predictions.
    """

    workload: str
    row_count: int
    epoch_count: int
    cython_seconds: float
    numpy_seconds: float
    max_abs_difference: float

    @property
    def speedup(self) -> float:
        """The NumPy time divided by the Cython time."""
        return self.numpy_seconds / self.cython_seconds


def run_benchmark(sizes: Sequence[int] = (10, 8, 1), row_count: int = 3000) -> list[BenchmarkResult]:
    """Time the Cython backend against the NumPy backend on identical work, and compare their results.

    Parameters
    ----------
    sizes : sequence of int, default (10, 8, 1)
        Layer sizes, from the inputs to the outputs. The network has sigmoid neurons and squared error.
    row_count : int, default 3000
        Rows of generated data. Online and mini-batch workloads use fewer if NumPy would need over a few seconds.

    Returns
    -------
    list of BenchmarkResult
        Online Backprop, Adam, L-BFGS, predict and a sweep, in that order.
    """
    networks = [Network(sizes, normalize=False, backend=backend, seed=0, n_jobs=1) for backend in ("cython", "numpy")]
    check_integer("row_count", row_count)
    if row_count > (max_row_count := MAX_VALUE_COUNT // sum(sizes)):
        raise InputError(
            f"row_count is {row_count:,}, and the limit for sizes {list(sizes)} is {max_row_count:,}. "
            "Use fewer rows or smaller layers."
        )
    return list(_time_workloads(networks, *generate_dataset(networks[0].architecture, row_count)))


def generate_dataset(architecture: Architecture, row_count: int) -> tuple[Floats, Floats]:
    """Generate inputs and noisy nonlinear targets for `architecture`, on which no optimiser converges early."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(row_count, architecture.input_count))
    scores = np.sin(2 * X @ rng.normal(size=(X.shape[1], architecture.output_count)) / X.shape[1] ** 0.5)
    scores += rng.normal(0, 0.5, scores.shape)
    if architecture.output == "softmax":
        return X, np.eye(scores.shape[1])[scores.argmax(axis=1)]
    return X, scores if architecture.output == "linear" else (scores > 0) * 1.0


def prepare_training(network: Network, X: Floats, y: Floats, optimizer: Optimizer, epochs: int) -> Callable[[], Floats]:
    """Return a call that trains `network` from its present parameters each time, and returns the trained ones."""
    initial_parameters = network.parameters.copy()

    def train_network() -> Floats:
        network.parameters[:] = initial_parameters
        network.train(X, y, optimizer, epochs, progress=False)
        return network.parameters

    return train_network


def prepare_sweep(
    network: Network, X: Floats, y: Floats, optimizer: Optimizer, epochs: int, seed_count: int
) -> Callable[[], SweepResult]:
    """Return a call that trains `seed_count` networks with the architecture and backend of `network`, on one thread."""
    architecture = network.architecture
    grid = {
        "hidden": [architecture.sizes[1:-1]],
        "activation": architecture.activation,
        "output": architecture.output,
        "loss": architecture.loss,
        "optimizer": optimizer,
        "epochs": epochs,
    }
    backend: BackendName = "numpy" if network.kernel == "numpy" else "cython"
    return partial(sweep, X, y, grid, seed_count, cv=None, n_jobs=1, backend=backend, progress=False, normalize=False)


def get_processor_name() -> str:
    """Return the processor's model name, or its architecture where the system reports no model."""
    cpuinfo_path = Path("/proc/cpuinfo")
    for line in cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _time_workloads(networks: list[Network], X: Floats, y: Floats) -> Iterator[BenchmarkResult]:
    architecture = networks[0].architecture
    step_count = max(UPDATE_BUDGET // (architecture.parameter_count + LAYER_OVERHEAD * architecture.depth), 1)
    # A gradient's squared norm grows with the fan-in, so wider layers need a lower rate to stay stable.
    rate = 0.1 / max(architecture.sizes)
    backprop, adam = Backprop(rate, shuffle=False), Adam(rate / 10, shuffle=False)
    full_batch_row_budget = max(FULL_BATCH_BUDGET // architecture.parameter_count, len(X))

    for workload, optimizer, row_budget in (
        ("online Backprop", backprop, step_count),
        ("Adam", adam, step_count * adam.batch_size // 4),  # a step of Adam costs about four online steps
        ("L-BFGS", LBFGS(), full_batch_row_budget),
    ):
        rows, epoch_count = _allocate_rows(len(X), row_budget)
        calls = [prepare_training(copy.deepcopy(net), X[rows], y[rows], optimizer, epoch_count) for net in networks]
        yield _compare_backends(workload, rows.stop, epoch_count, calls)

    yield _compare_backends("predict", len(X), 1, [partial(network.predict, X) for network in networks])

    rows, epoch_count = _allocate_rows(len(X), max(3 * step_count // SWEEP_SEED_COUNT, 1))
    sweeps = [prepare_sweep(net, X[rows], y[rows], backprop, epoch_count, SWEEP_SEED_COUNT) for net in networks]
    yield _compare_backends("sweep", rows.stop, epoch_count, sweeps, _stack_parameters)


def _allocate_rows(row_count: int, row_budget: int) -> tuple[slice, int]:
    """Return the leading rows and the epoch count that process at most `row_budget` rows in total."""
    return slice(min(row_count, row_budget)), min(max(row_budget // row_count, 1), MAX_EPOCHS)


def _stack_parameters(result: SweepResult) -> Floats:
    return np.array([cast(Network, result.network(index)).parameters for index in range(len(result.runs))])


def _compare_backends[T](
    workload: str,
    row_count: int,
    epoch_count: int,
    calls: Sequence[Callable[[], T]],
    extract_values: Callable[[T], Floats] = np.asarray,
) -> BenchmarkResult:
    (cython_seconds, cython_output), (numpy_seconds, numpy_output) = map(_time_call, calls)
    difference = float(np.abs(extract_values(cython_output) - extract_values(numpy_output)).max())
    return BenchmarkResult(workload, row_count, epoch_count, cython_seconds, numpy_seconds, difference)


def _time_call[T](call: Callable[[], T]) -> tuple[float, T]:
    """Return the shortest duration of repeated calls, in seconds, and the last call's result."""
    durations: list[float] = []
    while len(durations) < MAX_REPEATS and sum(durations) < REPEAT_SECONDS:
        start_time = time.perf_counter()
        output = call()
        durations.append(time.perf_counter() - start_time)
    return min(durations), output
