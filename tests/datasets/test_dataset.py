import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias.datasets.dataset import build_dataset
from xiphias.tables.column_metadata import ColumnMetadata, set_column_metadata


@pytest.fixture
def logbook():
    return xi.simulate(300)


def build_catch_dataset(table, **options):
    return build_dataset(table, "swordfish", **{"effort": "hooks", "inputs": ["sst", "depth"]} | options)


def test_default_threshold_is_mean_rate(logbook):
    dataset, rate = build_catch_dataset(logbook), 1000 * logbook.swordfish / logbook.hooks
    assert dataset.target.threshold == pytest.approx(rate.mean())
    np.testing.assert_array_equal(dataset.observed, (rate > rate.mean()).iloc[dataset.row_indices])
    assert (dataset.target.output, dataset.target.loss) == ("sigmoid", "cross_entropy")


def test_rate_task_uses_catch_as_y_and_log_effort_as_offset(logbook):
    dataset = build_catch_dataset(logbook, task="rate")
    np.testing.assert_array_equal(dataset.y[:, 0], logbook.swordfish.iloc[dataset.row_indices])
    np.testing.assert_allclose(dataset.y[:, 0] / np.exp(dataset.offset), dataset.observed)


@pytest.mark.parametrize(
    ("values", "options", "task", "classes"),
    [
        ([2, 5, 5], {}, "class", (2, 5)),
        ([True, False, True], {}, "class", (0, 1)),
        (["good", "poor", " Good"], {}, "class", ("poor", "good")),
        (["oui", "non", "non"], {}, "class", ("non", "oui")),
        (["b", "c", "a"], {}, "class", ("a", "b", "c")),
        ([1, 2, 3], {}, "value", ()),
        ([1, 2, 3], {"task": "class"}, "class", (1, 2, 3)),
        ([1, 2, 3], {"threshold": 2}, "above", ()),
        ([0, 1, 1], {"task": "value"}, "value", ()),
    ],
)
def test_task_is_inferred_from_target_values(logbook, values, options, task, classes):
    column = [*values[:2], *values[:2], *values[:2], *values] * 33 + values
    target = build_dataset(logbook.assign(y=column), "y", inputs="sst", **options).target
    assert (target.task, target.classes) == (task, classes)


def test_unusable_rows_are_excluded_and_counted_by_reason(logbook):
    logbook = logbook.astype({"hooks": float, "swordfish": float})
    logbook.loc[[0, 1], "hooks"], logbook.loc[2, "hooks"], logbook.loc[3, "hooks"] = 0, np.nan, -999
    logbook.loc[[4, 5], "swordfish"], logbook.loc[6, "trip"] = [np.nan, -9], None
    dataset = build_catch_dataset(logbook, group="trip")
    assert sorted(dataset.row_indices) == list(range(7, 300))
    assert dataset.rows_left_out == {
        "no swordfish recorded": 2,
        "no hooks recorded": 2,
        "zero hooks": 2,
        "no trip recorded": 1,
    }
    assert "293 of 300" in dataset.describe()[1]


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (
            lambda table: table.assign(hooks=table.hooks.mask(table.index == 7, -5)),
            {},
            "'hooks' is -5 in .*7.*negative",
        ),
        (lambda table: table.assign(swordfish=3), {}, "is constant"),
        (lambda table: table.assign(swordfish=table.hooks), {}, "is constant"),
        (lambda table: table, {"threshold": 1000}, "no row is above the threshold"),
        (lambda table: table, {"threshold": np.nan}, "finite"),
        (lambda table: table, {"inputs": ["sst", "Swordfish"]}, "is the target"),
        (lambda table: table, {"inputs": []}, "empty"),
        (lambda table: table, {"inputs": ["sts"]}, "Did you mean 'sst'"),
        (lambda table: table, {"task": "rate", "effort": None}, "Name the effort"),
        (lambda table: table, {"task": "rate", "threshold": 3}, "takes no threshold"),
        (
            lambda table: table.assign(sst=table.sst.astype(object).mask(table.index == 9, "2O.5")),
            {},
            "'sst'.*'2O.5'.*9",
        ),
        (lambda table: table.assign(sst=table.sst.mask(table.index == 9, 1e300)), {}, "'sst' contains 1e\\+300"),
        (lambda table: table.assign(boat=table.index % 2), {"group": "boat"}, "only 2 group"),
        (lambda table: table.assign(swordfish=table.swordfish * 1e-200), {}, "Change its units"),
        (lambda table: table[:6], {}, "at least 10"),
        (lambda table: table[:0], {}, "at least 10"),
        (lambda table: table.to_numpy(), {}, "DataFrame"),
    ],
)
def test_invalid_argument_raises_input_error_with_cause(logbook, transform, options, message):
    with pytest.raises(xi.InputError, match=message):
        build_catch_dataset(transform(logbook), **options)


def test_rows_are_sorted_by_single_date_column_and_groups_are_not_split(logbook):
    shuffled = logbook.sample(frac=1, random_state=0)
    assert shuffled.date.iloc[build_catch_dataset(shuffled, group=False).row_indices].is_monotonic_increasing
    dataset = build_catch_dataset(shuffled, group="trip")
    ordered = shuffled.iloc[dataset.row_indices]
    assert ordered.groupby("trip", sort=False).date.min().is_monotonic_increasing
    np.testing.assert_array_equal(np.concatenate([test for _, test in dataset.folds]), np.arange(300))
    for train, test in dataset.folds:
        assert not set(ordered.trip.iloc[train]) & set(ordered.trip.iloc[test])
        assert 45 < len(test) < 75
    np.testing.assert_array_equal(dataset.columns["sst"], ordered.sst)


def test_date_of_data_entry_does_not_order_rows(logbook):
    table = logbook.assign(entered=pd.date_range("2005-01-01", periods=300)[::-1])
    dataset = build_catch_dataset(table, group=False)
    assert table.date.iloc[dataset.row_indices].is_monotonic_increasing
    assert "Recognised: positions in start_lat, end_lat, start_lon, end_lon; time in date" in dataset.describe()


def test_missing_time_is_filled_from_previous_row(logbook):
    dataset = build_catch_dataset(
        logbook.assign(day=np.r_[np.arange(150, 300), np.nan, np.arange(1, 150)]), time="day", group=False
    )
    assert list(dataset.row_indices[-2:]) == [149, 150]


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("key", ["swordfish", "rate"])
def test_table_sorted_by_target_is_shuffled(logbook, key, ascending):
    table = logbook.assign(rate=logbook.swordfish / logbook.hooks).sort_values(key, ascending=ascending)
    dataset = build_catch_dataset(table.drop(columns="date"))
    assert dataset.order.is_shuffled
    assert all(0.2 < dataset.observed[test].mean() < 0.8 for _, test in dataset.folds)
    assert not build_catch_dataset(table).order.is_shuffled  # the date column restores an order


def test_class_blocks_and_sorted_groups_are_shuffled_but_noisy_trend_is_not(logbook):
    table = logbook.drop(columns="date")
    assert build_dataset(table.assign(y=np.repeat(list("bca"), 100)), "y", inputs="sst").order.is_shuffled
    means = table.groupby("trip").swordfish.transform("mean")
    by_trip = build_catch_dataset(table.assign(means=means).sort_values(["means", "trip"]), group="trip")
    assert by_trip.order.is_shuffled and (np.diff(by_trip.groups) >= 0).all()
    trend = np.arange(300) + np.random.default_rng(0).normal(0, 3, 300)
    assert not build_dataset(table.assign(y=trend), "y", inputs="sst", group=False).order.is_shuffled


def test_ambiguous_dates_raise_only_when_used_as_time(logbook):
    table = logbook.assign(date=["04/03/2019", "05/03/2019"] * 150)
    with pytest.raises(xi.InputError, match="day or the month"):
        build_catch_dataset(table)
    assert len(build_catch_dataset(table.assign(day=range(300)), time="day", group=False)) == 300


def test_dataset_carries_column_metadata(logbook):
    metadata = {"sst": ColumnMetadata("degC", 20.0, 30.0)}
    set_column_metadata(logbook, metadata)
    assert build_catch_dataset(logbook).column_metadata == metadata


def test_build_dataset_does_not_modify_table(logbook):
    logbook.loc[3, "sst"] = -999
    before = logbook.copy()
    build_catch_dataset(logbook, inputs=None)
    pd.testing.assert_frame_equal(logbook, before)
