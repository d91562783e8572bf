"""Many networks, through `xi.sweep`. Its times include validation, scoring and the summary."""

import subprocess
import sys
from itertools import product
from time import process_time, thread_time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xiphias as xi
from benchmarks.comparisons import create_network
from benchmarks.test_core import SMALL_NETWORKS
from xiphias.benchmark import generate_dataset, prepare_sweep

ROW_COUNT = 3000
SHORT_RUN_COUNT, MAX_SECONDS_PER_RUN = 100_000, 0.2e-3
MAX_BOOKKEEPING_FRACTION = 0.1


@pytest.mark.parametrize("case", SMALL_NETWORKS)
def test_online_runs(compare_speed, case):
    """xiphias shuffles the rows each epoch, and JAX does not."""
    peer = pytest.importorskip("benchmarks.peers.jax_sweep")
    net, run_count, rate, epochs = create_network(case), 64, 2**-8, 20
    architecture, (X, y) = net.architecture, generate_dataset(net.architecture, ROW_COUNT)

    def run_sweep(epochs, shuffle=True):
        return prepare_sweep(net, X, y, xi.Backprop(rate, shuffle=shuffle), epochs, run_count)()

    network_count, axis = peer.find_fastest_batching(architecture, X, y, rate)
    trial_call, own_result = (
        peer.prepare_batched_training(architecture, network_count, X, y, rate, 1, axis),
        run_sweep(1, shuffle=False),
    )
    shared_seeds = range(min(network_count, run_count))
    assert_allclose(
        trial_call.convert_result(trial_call.run())[shared_seeds],
        [own_result.network(run).parameters for run in shared_seeds],
        rtol=0,
        atol=1e-7,
    )
    timed_call = peer.prepare_batched_training(architecture, network_count, X, y, rate, epochs, axis)
    timed_call.run()
    peer_calls = {f"JAX, {network_count} at once": (timed_call.run, network_count / run_count)}
    compare_speed(
        "64 online runs",
        case,
        lambda: run_sweep(epochs).summary,
        peer_calls,
        4,
        row_count=ROW_COUNT * run_count * epochs,
    )


@pytest.mark.filterwarnings("ignore:lbfgs failed to converge", "ignore:Stochastic Optimizer")
@pytest.mark.parametrize(("solver", "target_speedup"), [("lbfgs", 10), ("adam", 30)])
@pytest.mark.parametrize(
    ("input_count", "hidden", "activation"),
    [(10, [(8,), (16,), (16, 8)], "tanh"), (5, [(5,), (7, 3)], "sigmoid"), (29, [(11,), (32,), (21, 13)], "relu")],
    ids=["10-inputs", "5-inputs", "29-inputs"],
)
def test_grid(compare_speed, solver, target_speedup, input_count, hidden, activation):
    pytest.importorskip("sklearn")
    from sklearn.model_selection import GridSearchCV
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = generate_dataset(create_network(f"{input_count}-1 tanh logistic").architecture, ROW_COUNT)
    y, decays, training_row_count = y.ravel(), [1e-4, 1e-3], ROW_COUNT * 4 // 5
    optimizer, epochs, batch_size = (
        (xi.LBFGS(), 50, training_row_count) if solver == "lbfgs" else (xi.Adam(0.01), 20, 32)
    )
    grid = {"decay": decays, "hidden": hidden, "optimizer": optimizer, "epochs": epochs}
    grid |= {"activation": activation, "loss": "cross_entropy"}
    folds = [(np.delete(np.arange(ROW_COUNT), test), test) for test in np.array_split(np.arange(ROW_COUNT), 5)]
    mlp = MLPClassifier(solver=solver, max_iter=epochs, tol=0, n_iter_no_change=np.inf, random_state=0)
    mlp.set_params(
        activation=activation.replace("sigmoid", "logistic"),
        batch_size=batch_size,
        learning_rate_init=0.01,
    )
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("mlp", mlp)]),
        {"mlp__alpha": [decay * batch_size for decay in decays], "mlp__hidden_layer_sizes": hidden},
        scoring={"brier": "neg_brier_score", "iterations": lambda model, X, y: model[-1].n_iter_},
        cv=folds,
        refit=False,
    )

    def run_sweep():
        return xi.sweep(X, y, grid, cv=folds, n_jobs=1)

    # The initial weights differ, so compare the iteration counts and the held-out errors instead of the parameters.
    peer_result, own_result = search.fit(X, y).cv_results_, run_sweep().summary
    assert own_result.test_rms.mean() < 1.03 * np.sqrt(-peer_result["mean_test_brier"]).mean()
    iterations = [
        len(net.train(X[train], y[train], optimizer, epochs, decay=decay).loss)
        for decay, layers, (train, _) in product(decays, hidden, folds)
        for net in [xi.Network([input_count, *layers, 1], activation, loss="cross_entropy", seed=0)]
    ]
    assert np.mean(iterations) >= peer_result["mean_test_iterations"].mean()
    peer_calls = {"GridSearchCV": lambda: search.fit(X, y)}
    case = f"{input_count} inputs, {activation}, {len(iterations)} networks"
    compare_speed(
        f"a grid with five folds, {type(optimizer).__name__}",
        case,
        lambda: run_sweep().summary,
        peer_calls,
        target_speedup,
    )


def test_two_threads(compare_speed):
    X, y = generate_dataset(create_network("10-1 tanh logistic").architecture, ROW_COUNT)
    optimizers = [xi.Backprop(0.01), xi.Backprop(0.1), xi.SCG(), xi.LBFGS(), xi.Adam()]
    grid = {"hidden": [(), (8,), (16, 8)], "optimizer": optimizers, "decay": [0, 1e-3], "epochs": 100}

    def run_sweep(n_jobs):
        return xi.sweep(X, y, grid, seeds=4, n_jobs=n_jobs)

    assert run_sweep(2).runs.equals(run_sweep(1).runs)
    peer_calls = {"xiphias on one thread": lambda: run_sweep(1).summary}
    compare_speed(
        "two threads", "a mixed grid of 600 networks", lambda: run_sweep(2).summary, peer_calls, 1.85, core_count=2
    )


@pytest.mark.parametrize("stored", [False, True], ids=["no-store", "store"])
@pytest.mark.parametrize("optimizer", [xi.Backprop(), xi.SCG()], ids=["online", "SCG"])
def test_overhead(compare_speed, benchmark, tmp_path, optimizer, stored):
    """The total time of a run of one epoch on 16 rows, which bounds its overhead from above."""
    X, y = generate_dataset(create_network("3-1 tanh logistic").architecture, 20)
    grid, store = {"hidden": 2, "optimizer": optimizer, "epochs": 1}, tmp_path / "store"

    def run_sweep():
        store.unlink(missing_ok=True)
        result = xi.sweep(X, y, grid, SHORT_RUN_COUNT // 5, n_jobs=1, store=store if stored else None)
        assert result.trained == result.summary.runs.sum() == SHORT_RUN_COUNT

    workload = f"100,000 very short runs (target: under {SHORT_RUN_COUNT * MAX_SECONDS_PER_RUN * 1e3:,.0f} ms)"
    compare_speed(
        workload, f"{type(optimizer).__name__}, {'with a' if stored else 'no'} store", run_sweep, {}, rounds=2
    )
    if benchmark.stats:
        assert benchmark.stats.stats.min < SHORT_RUN_COUNT * MAX_SECONDS_PER_RUN


def test_bookkeeping_fraction(capsys, monkeypatch):
    """The CPU time outside training, scoring included, for runs of 50 L-BFGS iterations on 800 rows."""
    monkeypatch.setattr("xiphias.sweeps.training.perf_counter", thread_time)  # so that fit_seconds is CPU time too
    X, y = generate_dataset(create_network("10-1 tanh logistic").architecture, 1000)
    start_time = process_time()
    result = xi.sweep(X, y, {"optimizer": xi.LBFGS(), "epochs": 50}, SHORT_RUN_COUNT // 5, n_jobs=1)
    assert result.summary.runs.sum() == SHORT_RUN_COUNT
    seconds = process_time() - start_time
    fraction = 1 - result.fit_seconds.sum() / seconds
    with capsys.disabled():
        print(f"\n{SHORT_RUN_COUNT:,} runs in {seconds:.0f} s of CPU time, {fraction:.1%} of it outside training")
    assert fraction < MAX_BOOKKEEPING_FRACTION


MEMORY_SCRIPT = """
import sys, tracemalloc, numpy as np, xiphias as xi
X = np.random.default_rng(0).normal(size=(20, 10))
def sweep(runs):
    return xi.sweep(X, X[:, 0] > 0, {"epochs": 1}, runs // 5, n_jobs=1)
sweep(5)
tracemalloc.start()
result = sweep(int(sys.argv[1]))
print(*tracemalloc.get_traced_memory(), result.network(0).parameters.nbytes)
"""


def test_memory(capsys):
    for run_count in (SHORT_RUN_COUNT // 10, SHORT_RUN_COUNT):
        output = subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT, str(run_count)])
        retained_bytes, peak_bytes, weight_bytes = map(int, output.split())
        with capsys.disabled():
            sizes = f"{weight_bytes} of weights, {retained_bytes // run_count} retained, {peak_bytes // run_count} peak"
            print(f"\n{run_count:,} runs, bytes per run: {sizes}")
        assert peak_bytes / run_count < weight_bytes + 1200
