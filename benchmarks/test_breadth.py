"""Wide and deep layers, many inputs and outputs, few and many rows, and non-contiguous input layouts."""

import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from benchmarks.comparisons import compare_full_batch, compare_minibatch, compare_prediction

UNUSUAL_NETWORKS = [
    "1-1 linear regression",
    "500-1 linear logistic",
    "1-1-1 sigmoid squared",
    "480-3-1 tanh regression",
    "3-500-1 relu regression",
    "40-50 linear softmax",
    "20-2-50 sigmoid squared",
    "11-7-7-7-7-2 relu softmax",
    "100-130-47 tanh softmax",
]
WIDEST_NETWORKS = ["500-512-512-1 relu regression", "60-509-511-512-500-10 tanh softmax"]
CASES_WITH_TARGETS = [(case, 0.9 if case in WIDEST_NETWORKS else 1) for case in UNUSUAL_NETWORKS + WIDEST_NETWORKS]


@pytest.mark.parametrize(
    ("case", "batch_size", "target_speedup"),
    [
        ("20-64-64-1 relu regression", 32, 1.5),
        ("31-67-1 tanh logistic", 32, 1.5),
        ("20-64-64-1 relu regression", 256, 1.3),
        ("50-61-70-5 tanh softmax", 256, 1.3),
        ("50-256-256-1 relu regression", 256, 1.1),
        ("90-250-263-10 tanh softmax", 256, 1.1),
        ("10-8-1 sigmoid squared", 1, 1),
        ("10-8-1 sigmoid squared", 4, 1),
        ("20-64-64-1 relu regression", 1, 1),
        ("20-64-64-1 relu regression", 4, 1),
        *((case, 128, target_speedup) for case, target_speedup in CASES_WITH_TARGETS),
    ],
)
def test_adam(compare_speed, case, batch_size, target_speedup):
    compare_minibatch(
        compare_speed,
        f"Adam, batches of {batch_size}: other shapes",
        case,
        2048,
        xi.Adam(batch_size=batch_size),
        target_speedup,
    )


@pytest.mark.parametrize(
    ("case", "target_speedup"), [("20-64-1 sigmoid squared", 3), ("31-67-61-1 tanh regression", 3), *CASES_WITH_TARGETS]
)
def test_online(compare_speed, case, target_speedup):
    compare_minibatch(
        compare_speed,
        "online: other shapes",
        case,
        256 if case in WIDEST_NETWORKS else 2048,
        xi.Backprop(2**-10),
        target_speedup,
    )


@pytest.mark.parametrize(
    ("case", "row_count", "target_speedup"),
    [
        *((case, 2000, target_speedup) for case, target_speedup in CASES_WITH_TARGETS),
        ("6-5-1 tanh logistic", 50, 1),
        ("50-256-256-1 relu regression", 50, 1),
        ("6-5-1 tanh logistic", 5_000_000, 1),
    ],
)
def test_full_batch(compare_speed, case, row_count, target_speedup):
    compare_full_batch(
        compare_speed, "an iteration of Rprop(): other shapes", case, row_count, xi.Rprop(), target_speedup
    )


@pytest.mark.parametrize(
    ("case", "row_count", "target_speedup"),
    [
        *(
            (case, 4000 if case in WIDEST_NETWORKS else 50_000, target_speedup)
            for case, target_speedup in CASES_WITH_TARGETS
        ),
        ("6-5-1 tanh logistic", 50, 1),
        ("500-512-512-1 relu regression", 1, 0.9),
        ("6-5-1 tanh logistic", 5_000_000, 1),
    ],
)
def test_predict(compare_speed, case, row_count, target_speedup):
    compare_prediction(compare_speed, "predict: other shapes", case, row_count, target_speedup)


@pytest.mark.parametrize("case", ["10-8-1 tanh regression", "23-19-7-1 relu logistic", "12-16-3 sigmoid softmax"])
def test_predict_one_row(compare_speed, case):
    compare_prediction(compare_speed, "predict on one row", case, 1, 50, peer_names=["scikit-learn"])


LAYOUTS = {
    "a DataFrame": pd.DataFrame,
    "Fortran order": np.asfortranarray,
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_predict_input_layout(compare_speed, layout):
    workload = f"predict on {layout}, against peers on a C-contiguous array"
    compare_prediction(compare_speed, workload, "14-10-1 tanh regression", 200_000, 1, LAYOUTS[layout])
