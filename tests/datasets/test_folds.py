import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit, cross_val_score

import xiphias as xi
from xiphias.datasets.dataset import build_dataset


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lat": rng.uniform(-5, 5, 300), "lon": rng.uniform(-5, 5, 300), "sst": rng.normal(size=300)})
    return table.assign(catch=table.sst + 0.5 * rng.normal(size=300))


def list_test_rows(splitter, *arguments, **options):
    return [test.tolist() for _, test in splitter.split(*arguments, **options)]


@pytest.mark.parametrize("block_size_km", [None, 300])
def test_spatial_folds_partition_rows_into_distant_areas(table, block_size_km):
    folds = list(xi.SpatialBlockKFold(block_size_km=block_size_km).split(table))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(300))
    assert all(35 < len(test) < 85 for _, test in folds)
    points = table[["lat", "lon"]].to_numpy()
    spatial, random = (
        np.mean([cdist(points[test], points[train]).min(axis=1).mean() for train, test in pairs])
        for pairs in (folds, KFold(5).split(points))
    )
    assert spatial > 2 * random


@pytest.mark.parametrize("block_size_km", [None, 300])
def test_spatial_folds_are_the_same_across_180th_meridian(table, block_size_km):
    splitter, shifted = xi.SpatialBlockKFold(block_size_km=block_size_km), table.lon + 180
    expected = list_test_rows(splitter, table.assign(lon=shifted))
    assert list_test_rows(splitter, table.assign(lon=(shifted + 180) % 360 - 180)) == expected


def test_buffer_removes_training_rows_near_test_rows(table):
    points = 111.2 * table[["lat", "lon"]].to_numpy()
    for train, test in xi.SpatialBlockKFold(buffer_km=100).split(table):
        assert 99 < cdist(points[test], points[train]).min() < 110


def test_visits_of_one_station_share_a_fold(table):
    visits = pd.concat([table[:40]] * 5, ignore_index=True)
    assert all(not set(train % 40) & set(test % 40) for train, test in xi.SpatialBlockKFold().split(visits))


def test_splitter_takes_positions_from_frame_array_or_groups_and_works_in_scikit_learn(table):
    splitter, positions = xi.SpatialBlockKFold(3), table[["lat", "lon"]].to_numpy()
    assert list_test_rows(splitter, positions) == list_test_rows(splitter, table)
    assert cross_val_score(Ridge(), table[["sst"]], table.catch, groups=positions, cv=splitter).min() > 0.6
    with pytest.raises(xi.InputError, match="found no positions"):
        next(splitter.split(table[["sst"]]))


@pytest.mark.parametrize("rare_rows", [[5, 6, 7], [5]])
def test_rare_class_is_in_every_training_set(table, rare_rows):
    table["kind"] = np.where(table.index.isin(rare_rows), "rare", np.where(table.sst > 0, "a", "b"))
    table.loc[rare_rows, ["lat", "lon"]] = 1.0
    dataset = build_dataset(table, "kind", inputs="sst")
    assert all(dataset.observed[train].any(axis=0).all() for train, _ in dataset.folds + dataset.spatial_folds)
    assert sum(len(test) for _, test in dataset.folds) == 300 - (len(rare_rows) == 1)


def test_user_folds_that_leave_out_a_class_are_rejected(table):
    with pytest.raises(xi.InputError, match=r"Fold 0 of cv has no training row where 'kind' is rare"):
        build_dataset(table.assign(kind=["rare"] * 3 + ["a", "b", "c"] * 99), "kind", inputs="sst", cv=KFold(5))


def test_pairs_index_the_table_whatever_is_dropped_or_reordered(table):
    table = table.assign(date=pd.date_range("2020-01-01", periods=300)[::-1], catch=table.catch.mask(table.index == 0))
    dataset = build_dataset(table, "catch", inputs="sst", cv=[(np.arange(200), np.arange(200, 300))])
    ((train, test),) = dataset.folds
    assert sorted(dataset.row_indices[train]) == list(range(1, 200))
    assert sorted(dataset.row_indices[test]) == list(range(200, 300))


def test_user_folds_must_keep_a_named_group_whole(table):
    table["boat"] = np.arange(300) % 7
    assert len(build_dataset(table, "catch", inputs="sst", group="boat", cv=GroupKFold(3)).folds) == 3
    with pytest.raises(xi.InputError, match="splits a group of 'boat'"):
        build_dataset(table, "catch", inputs="sst", group="boat", cv=KFold(3))


@pytest.mark.parametrize("cv", [2, TimeSeriesSplit(3), ShuffleSplit(3, random_state=0), xi.SpatialBlockKFold(3)])
def test_train_reports_held_out_error_with_any_folds(table, cv):
    model = xi.train(table, "catch", inputs="sst", hidden=0, cv=cv)
    assert model.rms == pytest.approx(0.5, rel=0.15) and model.baseline_rms == pytest.approx(1.1, rel=0.15)
