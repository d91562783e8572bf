import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from xiphias.datasets.encoding import TableEncoder


def fit_and_encode(values, new_values=None):
    return TableEncoder.fit({"x": np.array(values, float)}).encode("x", values if new_values is None else new_values)


def test_column_with_outliers_is_soft_clipped():
    values = np.random.default_rng(0).lognormal(size=501)
    low, median, high = np.percentile(values, [25, 50, 75])
    z = (values - median) / ((high - low) / 1.349)
    np.testing.assert_allclose(fit_and_encode(values)[:, 0], z / np.sqrt(1 + (z / 3) ** 2), atol=1e-12)


def test_column_without_outliers_is_linear_in_training_range_and_bounded_outside():
    linear = fit_and_encode([1, 2, 3, 4, 5])[:, 0]
    np.testing.assert_allclose(linear, np.arange(-2, 3) * 1.349 / 2)
    np.testing.assert_allclose(fit_and_encode([1, 2, 3, 4, 5], [1e90]), linear[-1] + 3)


def test_missing_values_are_imputed_with_median_and_flagged():
    np.testing.assert_array_equal(fit_and_encode([1, 2, 9, np.nan], [np.nan, 2]), [[0, 1], [0, 0]])


def test_constant_or_empty_column_encodes_as_zero():
    assert not fit_and_encode([0.1] * 9, [0.1, 0.2]).any()
    assert not fit_and_encode([np.nan] * 9, [0.1, np.nan]).any()


def test_categories_are_centred_and_unseen_label_encodes_as_mean():
    columns = {"gear": pd.Categorical(["net", "net", "line", None, "trap"])}
    encoder = TableEncoder.fit(columns, np.arange(4))
    assert encoder.feature_names == ["gear = line", "gear = net", "gear (missing)"]
    frequencies = [0.25, 0.5, 0.25]
    np.testing.assert_allclose(
        encoder.transform(columns) + frequencies, [[0, 1, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1], frequencies]
    )


def test_fit_ignores_held_out_rows_and_chunked_transform_matches_encode():
    values = np.random.default_rng(0).normal(size=300_000)
    changed, rows = np.r_[values[:100], np.nan, 1e6 * values[101:]], np.arange(100)
    encoder = TableEncoder.fit({"x": values}, rows)
    assert encoder.encoders == TableEncoder.fit({"x": changed}, rows).encoders
    reversed_rows = np.arange(len(values))[::-1]
    np.testing.assert_array_equal(encoder.transform({"x": values}, reversed_rows), encoder.encode("x", values[::-1]))


@given(st.lists(st.floats(-1e100, 1e100) | st.just(np.nan), min_size=1, max_size=20), st.floats(-1e100, 1e100))
def test_encoded_values_are_bounded_for_any_input(values, new_values):
    assert np.abs(fit_and_encode(values, [*values, new_values])).max() <= 7.6


def test_bins_are_centred_ramps_between_training_values():
    columns = {"x": np.array([1, 2, 4, 4, np.nan, 50]), "flag": np.array([0.0, 1, 0, 1, 1, 2])}
    rows = np.arange(5)
    encoder = TableEncoder.fit(columns, rows).add_bins(columns, rows, 8)
    assert encoder.feature_names == ["x", "x (missing)", "x (bin 1)", "x (bin 2)", "x (bin 3)", "flag"]
    assert encoder.unbinned_indices.tolist() == [0, 1, 5]
    ramps = encoder.encode("x", [-9, 1, 1.5, 3, 4, 50])[:, 2:]  # the median, 3, is imputed and so is an edge
    expected = [[0, 0, 0], [0, 0, 0], [0.5, 0, 0], [1, 1, 0], [1, 1, 1], [1, 1, 1]]
    np.testing.assert_allclose((ramps - ramps[0]) / (2.16 / 3) ** 0.5, expected, atol=1e-8)
    np.testing.assert_allclose(encoder.transform(columns, rows)[:, 2:5].mean(axis=0), 0, atol=1e-8)
    np.testing.assert_array_equal(
        TableEncoder.from_json(encoder.to_json()).transform(columns), encoder.transform(columns)
    )


def test_bin_limit_is_shared_among_inputs():
    columns, rows = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 200)), strict=True)), np.arange(200)
    encoder = TableEncoder.fit(columns)
    widths = [encoder.add_bins(columns, rows, limit).feature_count for limit in (11, 20, 256)]
    assert widths == [3, 3 + 3 * 6, 3 + 3 * 24]
