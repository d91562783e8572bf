"""Small networks on one core, against the fastest peer."""

import pytest

import xiphias as xi
from benchmarks.comparisons import compare_full_batch, compare_minibatch, compare_prediction

ROW_COUNT = 3008
SMALL_NETWORKS = [
    "10-8-1 sigmoid squared",
    "5-3-1 sigmoid squared",
    "13-11-1 tanh regression",
    "30-32-1 sigmoid squared",
    "7-9-5-1 tanh squared",
    "17-21-13-1 relu logistic",
    "29-32-32-1 tanh regression",
    "12-16-3 tanh softmax",
    "9-6-1 relu poisson",
]
pytestmark = pytest.mark.parametrize("case", SMALL_NETWORKS)


def test_online(compare_speed, case):
    compare_minibatch(compare_speed, "online back-propagation", case, ROW_COUNT, xi.Backprop(2**-8), 3)


@pytest.mark.parametrize("optimizer", [xi.Rprop(), xi.LBFGS()], ids=["Rprop", "LBFGS"])
def test_full_batch(compare_speed, case, optimizer):
    compare_full_batch(
        compare_speed, f"an iteration of {optimizer}, against one gradient evaluation", case, ROW_COUNT, optimizer, 3
    )


def test_scg(compare_speed, case):
    compare_full_batch(
        compare_speed,
        "an iteration of SCG(), two gradients, against one gradient evaluation",
        case,
        ROW_COUNT,
        xi.SCG(),
        None,
    )


def test_adam(compare_speed, case):
    compare_minibatch(compare_speed, "Adam, batches of 32", case, ROW_COUNT, xi.Adam(), 4)


def test_predict(compare_speed, case):
    compare_prediction(compare_speed, "predict", case, 500_000, 2.5)
