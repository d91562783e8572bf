"""The oracle's gradient against finite differences, and its shuffle."""

import numpy as np
from hypothesis import given, settings
from numpy.testing import assert_allclose

from tests.engine.problems import ORACLE, generate_problems
from xiphias.engine.oracle.optimizers import shuffle_indices


@settings(max_examples=120)
@given(generate_problems(max_layer_size=5, max_row_count=12))
def test_gradient_matches_finite_differences(problem):
    architecture, parameters, *rest = problem
    gradient = np.empty_like(parameters)
    ORACLE.evaluate(*problem, gradient)

    def compute_loss(point):
        return ORACLE.evaluate(architecture, point, *rest)[0]

    differences = [
        (compute_loss(parameters + step) - compute_loss(parameters - step)) / 2e-7
        for step in 1e-7 * np.eye(len(gradient))
    ]
    assert_allclose(gradient, differences, rtol=1e-5, atol=1e-7)


def test_shuffle_indices_returns_uniform_permutations():
    orders = np.array([shuffle_indices(5, epoch) for epoch in range(3000)])
    assert (np.sort(orders) == np.arange(5)).all()
    assert_allclose([(orders == row).mean(axis=0) for row in range(5)], 0.2, atol=0.03)
