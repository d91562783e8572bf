"""Kernels, the variance fit and whitening, against their formulas and known variances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from xiphias.studies.significance.covariance import (
    FIXED_VARIANCE,
    CovarianceModel,
    factorize_covariance,
    fit_variances,
    whiten_columns,
)
from xiphias.studies.significance.kernels import Dependence, Factor, Kernel, build_kernels, evaluate_kernels
from xiphias.studies.significance.row_order import find_segments, is_sort_key
from xiphias.studies.significance.row_selection import MAX_ROWS, select_blocks, select_test_rows


def build_model(kernels, row_count):
    return CovarianceModel(kernels, np.ones((1, row_count)), np.ones((row_count, 1)))


def test_factor_matches_the_dense_formula_across_tiles():
    rng = np.random.default_rng(0)
    positions, days = rng.uniform(0, 100, (500, 2)), rng.uniform(0, 50, (500, 1))
    space, time = Factor("matern", positions, 20.0), Factor("exponential", days, 5.0)
    kernels = [Kernel("space", (space,), inflation=2.0), Kernel("space-time", (space, time))]
    factor = factorize_covariance(build_model(kernels, 500), np.array([0.3, 0.2, 0.5]))
    scaled = np.sqrt(3) * cdist(positions, positions) / 20
    expected = (1 + scaled) * np.exp(-scaled) * (0.6 + 0.2 * np.exp(-cdist(days, days) / 5)) + 0.5 * np.eye(500)
    np.testing.assert_allclose(factor @ factor.T - FIXED_VARIANCE, expected, atol=1e-5)
    np.testing.assert_allclose(whiten_columns(factor, factor[:, :3]), np.eye(500)[:, :3], atol=1e-9)


@pytest.mark.parametrize("row_count", [600, 2000])
def test_fit_recovers_the_variance_of_scattered_groups(row_count):
    rng = np.random.default_rng(0)
    codes = rng.integers(row_count // 4, size=row_count)
    target = np.sqrt(0.7) * rng.normal(size=row_count)[codes] + np.sqrt(0.3) * rng.normal(size=row_count)
    dependence = Dependence(groups={"trip": codes})
    model = build_model(build_kernels(dependence), row_count)
    variances = fit_variances(model, target[:, None], select_blocks(dependence, row_count, rng))
    np.testing.assert_allclose(variances, [0.7, 0.3], rtol=0.25)


def test_negative_group_codes_are_uncorrelated():
    kernels = build_kernels(Dependence(groups={"trip": np.array([0, 0, -1, -1])}))
    (matrix,) = evaluate_kernels(kernels, slice(None), slice(None))
    np.testing.assert_array_equal(matrix, [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def test_whole_years_get_no_season_and_keep_long_row_lags():
    kernels = build_kernels(Dependence(times=365.25 * np.repeat(np.arange(10), 40), row_order=np.arange(400)))
    assert {kernel.kind for kernel in kernels} == {"time", "row order"}
    assert max(kernel.range_rows or 0 for kernel in kernels) == 300


def test_outlying_position_does_not_stretch_the_ranges():
    positions = np.random.default_rng(0).uniform(0, 100, (300, 2))
    clean, mistyped = (build_kernels(Dependence(rows))[0] for rows in (positions, np.vstack([positions, [9e3, 9e3]])))
    assert mistyped.spatial_range == pytest.approx(clean.spatial_range, rel=0.05)


def test_find_segments_recovers_jumps():
    rng = np.random.default_rng(0)
    expected = np.repeat([0, 40, 55], [40, 15, 45])
    columns = np.repeat([[1, -1], [-1, 1], [1, 1]], [40, 15, 45], axis=0) + 0.1 * rng.normal(size=(100, 2))
    np.testing.assert_array_equal(find_segments(columns), expected)


def test_sort_key_is_distinguished_from_drift():
    rng = np.random.default_rng(0)
    ascending = np.sort(rng.normal(size=400))
    drift = (0.3 + rng.normal(size=400)).cumsum()
    assert is_sort_key(ascending + 0.2 * rng.normal(size=400))
    assert not is_sort_key(drift)


def test_large_table_is_subsampled():
    rng = np.random.default_rng(0)
    selection = select_test_rows(Dependence(), rng.normal(size=50_000), rng)
    assert selection.is_subset
    assert len(np.unique(selection.row_indices)) == MAX_ROWS
