"""One job on two cores, against the same job on one."""

from functools import partial

import pytest
from numpy.testing import assert_array_equal

import xiphias as xi
from benchmarks.comparisons import create_network
from xiphias.benchmark import generate_dataset, prepare_training


def compare_thread_counts(compare_speed, case, prepare_call):
    single_threaded, two_threaded = prepare_call(1), prepare_call(2)
    assert_array_equal(single_threaded(), two_threaded())
    compare_speed(
        "two cores", case, two_threaded, {"xiphias on one thread": single_threaded}, 1.8, core_count=2, rounds=5
    )


@pytest.mark.parametrize(
    ("case", "row_count"), [("10-16-1 tanh logistic", 1_000_000), ("50-64-64-1 relu regression", 50_000)]
)
def test_full_batch(compare_speed, case, row_count):
    X, y = generate_dataset(create_network(case).architecture, row_count)
    compare_thread_counts(
        compare_speed,
        f"L-BFGS, {case}, {row_count:,} rows",
        lambda n_jobs: prepare_training(create_network(case, n_jobs=n_jobs), X, y, xi.LBFGS(), 50),
    )


@pytest.mark.parametrize(
    ("case", "row_count"), [("10-16-1 tanh logistic", 5_000_000), ("50-64-64-1 relu regression", 500_000)]
)
def test_predict(compare_speed, case, row_count):
    X = generate_dataset(create_network(case).architecture, row_count)[0]

    def prepare_prediction(n_jobs):
        return partial(create_network(case, n_jobs=n_jobs).predict, X)

    compare_thread_counts(compare_speed, f"predict, {case}, {row_count:,} rows", prepare_prediction)


def test_model_training(compare_speed):
    logbook = xi.simulate(5000)
    roles = {"target": "swordfish", "effort": "hooks", "group": "trip", "inputs": list(logbook.loc[:, "sst":])}
    compare_thread_counts(
        compare_speed, "xi.train, 5,000 sets", lambda n_jobs: lambda: xi.train(logbook, **roles, n_jobs=n_jobs).rms
    )
