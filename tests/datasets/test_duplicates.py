import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias.datasets.dataset import build_dataset

LOGBOOK = xi.simulate(400)


def test_duplicate_block_is_excluded_but_chance_duplicates_are_kept():
    dataset = build_dataset(pd.concat([LOGBOOK[:250], LOGBOOK[100:]]), "swordfish")
    assert (len(dataset), list(dataset.rows_left_out.values())) == (400, [150])
    coarse = pd.DataFrame(np.random.default_rng(2).integers(0, 4, (2000, 3)), columns=["a", "b", "y"])
    assert len(build_dataset(coarse, "y")) == 2000


def test_scattered_duplicates_share_fold_with_originals():
    noise = pd.DataFrame(np.random.default_rng(3).normal(size=(300, 3)), columns=["a", "b", "y"])
    table = noise.assign(gear=list("pqr") * 100).sample(600, replace=True, random_state=0)
    dataset = build_dataset(table.reset_index(drop=True), "y")
    originals = table.index[dataset.row_indices]
    assert len(dataset) == 600
    assert all(len(set(originals[train]) & set(originals[test])) <= 2 for train, test in dataset.folds)
    np.testing.assert_array_equal(dataset.columns["a"], table.a.iloc[dataset.row_indices])
    np.testing.assert_array_equal(dataset.observed, table.y.iloc[dataset.row_indices])
    assert "next to its original" in dataset.notes[-1]


@pytest.mark.parametrize("years", [1, 3])
def test_scattered_duplicates_share_fold_when_time_is_coarse(years):
    noise = pd.DataFrame(np.random.default_rng(3).normal(size=(300, 3)), columns=["a", "b", "y"])
    table = noise.assign(year=2000 + np.arange(300) % years).sample(600, replace=True, random_state=0)
    dataset = build_dataset(table.reset_index(drop=True), "y", time="year")
    originals = table.index[dataset.row_indices]
    assert all(len(set(originals[train]) & set(originals[test])) <= 2 for train, test in dataset.folds)
    assert table.year.iloc[dataset.row_indices].is_monotonic_increasing


@pytest.mark.filterwarnings("ignore::xiphias.TableWarning")
def test_repeated_inputs_keep_order_unless_duplicates():
    rng = np.random.default_rng(4)
    area = rng.integers(0, 40, 600)
    stations = pd.DataFrame({"depth": rng.normal(size=40)[area], "y": rng.integers(0, 2, 600)})
    deterministic = pd.DataFrame({"bank": [f"bank {number}" for number in area], "y": area % 2})
    for table in (stations, deterministic):
        assert build_dataset(table, "y", inputs=[table.columns[0]]).row_indices.tolist() == list(range(600))
