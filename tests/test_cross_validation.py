import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias.cross_validation import is_sorted_by_target, split_contiguous_blocks, split_rows, validate_row_indices
from xiphias.datasets.dataset import build_dataset

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=600)
CLASS_BLOCKS = np.repeat([2, 0, 1], 200)
TARGETS = {
    "ascending": (np.sort(NOISE), True),
    "descending": (np.sort(NOISE)[::-1], True),
    "ascending_with_appended_rows": (np.r_[np.sort(NOISE), 0.0, -1.0], True),
    "two_classes_with_appended_row": (np.r_[np.repeat([0, 1], 250), 0], True),
    "class_blocks": (CLASS_BLOCKS, True),
    "class_blocks_with_appended_row": (np.r_[CLASS_BLOCKS, 2], True),
    "noise": (NOISE, False),
    "noisy_trend": (np.arange(600) + 3 * NOISE, False),
    "two_sorted_halves": (np.r_[np.sort(NOISE[:300]), np.sort(NOISE[300:])], False),
    "shuffled_classes": (RNG.permutation(CLASS_BLOCKS), False),
    "distinct_integers": (RNG.permutation(600), False),
    "repeated_measurements": (NOISE[:60].repeat(10), False),
    "rare_class": (1 * (np.arange(600) == 400), False),
}


@pytest.mark.parametrize(("y", "expected"), TARGETS.values(), ids=TARGETS)
def test_sweeps_and_datasets_agree_on_whether_target_is_sorted(y, expected):
    X = np.random.default_rng(1).normal(size=(len(y), 1))
    assert is_sorted_by_target(y) is expected
    assert ("sorted by the target" in split_rows(5, X, y, None).description) is expected
    assert build_dataset(pd.DataFrame({"x": X[:, 0], "y": y}), "y").order.is_shuffled is expected


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (np.eye(3)[CLASS_BLOCKS], True),
        (np.eye(3)[RNG.permutation(CLASS_BLOCKS)], False),
        (np.c_[np.sort(NOISE), np.ones(600), -np.sort(NOISE)], True),
        (np.c_[np.sort(NOISE), NOISE], False),
        (np.repeat([True, False], 10), True),
        (np.ones(20), False),
    ],
)
def test_is_sorted_by_target_handles_multiple_outputs_booleans_and_constants(y, expected):
    assert is_sorted_by_target(y) is expected


def test_is_sorted_by_target_detects_groups_sorted_by_mean():
    values, groups = NOISE.reshape(30, 20), np.arange(30).repeat(20)
    y = values[values.mean(axis=1).argsort()].ravel()
    assert "random sample of whole groups" in split_rows(5, y[:, None], y, groups).description
    assert not is_sorted_by_target(y)
    assert not is_sorted_by_target(NOISE, groups)
    assert not is_sorted_by_target(y[:140], groups[:140])  # 7 groups


def test_sweep_baseline_is_unbiased_when_row_is_appended_to_sorted_classes():
    y, _ = TARGETS["two_classes_with_appended_row"]
    runs = xi.sweep(NOISE[: len(y), None], y, {"hidden": [0], "epochs": [1]}, seeds=1).runs
    assert runs.baseline_rms.mean() == pytest.approx(0.5, abs=0.01)


def test_split_contiguous_blocks_partitions_rows_in_order():
    folds = split_contiguous_blocks(23, fold_count=4)
    assert sorted(len(test) for _, test in folds) == [5, 6, 6, 6]
    np.testing.assert_array_equal(np.concatenate([test for _, test in folds]), np.arange(23))
    assert all(sorted([*train, *test]) == list(range(23)) for train, test in folds)


def test_split_contiguous_blocks_reduces_fold_count_to_group_count():
    folds = split_contiguous_blocks(9, np.repeat([0, 1, 2], [2, 3, 4]))
    assert [test.tolist() for _, test in folds] == [[0, 1], [2, 3, 4], [5, 6, 7, 8]]


def test_validate_row_indices_converts_boolean_mask():
    assert validate_row_indices("training", [True, False, True], 3).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        ([([0, 1], [2, 12])], None, r"held-out rows must be integer indices from 0 to 11.*12\]"),
        ([0, 1], None, r"pairs of row indices, not \[0, 1\]"),
        (13, None, "cv=13 needs at least 13 rows, and there are 12"),
        (2, [*range(11), None], "groups has a missing value at row 11"),
        (2, [0, 1], r"groups has shape \(2,\).*one label per row"),
    ],
)
def test_split_rows_error_names_parameter_and_value(cv, groups, message):
    with pytest.raises(xi.InputError, match=message):
        split_rows(cv, NOISE[:12, None], NOISE[:12], groups)
