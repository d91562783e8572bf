from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

import xiphias as xi
from xiphias.cross_validation import split_contiguous_blocks, split_rows
from xiphias.sweeps import Run
from xiphias.sweeps.spec import SweepSpec
from xiphias.sweeps.workload import Workload

SHORT_GRID = {"output": "linear", "epochs": 3}


def test_runs_are_in_grid_order_without_duplicate_settings(data):
    grids = [{"decay": [0.1, 0], "hidden": [2, 0], **SHORT_GRID}, {"hidden": [(), (3, 2)], **SHORT_GRID}]
    runs = xi.sweep(*data, grids, seeds=[5, 1], cv=2).runs
    settings = [*product([0.1, 0], [(2,), ()]), (0, (3, 2))]
    expected = [(*setting, seed, fold) for setting, seed, fold in product(settings, [5, 1], [0, 1])]
    assert list(zip(runs.decay, runs.hidden, runs.seed, runs.fold, strict=True)) == expected


def test_summary_has_means_standard_deviations_and_baseline(data):
    X, y = data
    result = xi.sweep(X, y, SHORT_GRID | {"epochs": [0, 20]}, seeds=3, cv=3)
    best, runs = result.summary.iloc[0], result.runs.query("epochs == 20")
    assert (best.epochs, best.runs) == (20, 9)
    assert best.test_rms == pytest.approx(runs.test_rms.mean())
    assert best.test_rms_std == pytest.approx(runs.test_rms.std())
    assert best.seed_std == pytest.approx(runs.groupby("seed").test_rms.mean().std())
    test_indices = np.arange(45).reshape(3, 15)
    expected_baseline = np.mean([np.sqrt(np.mean((y[test] - np.delete(y, test).mean()) ** 2)) for test in test_indices])
    assert best.baseline_rms == pytest.approx(expected_baseline)
    assert best.test_rms < expected_baseline


def test_setting_with_a_diverged_run_ranks_last(data):
    settings = xi.sweep(*data, SHORT_GRID | {"hidden": [1, 2]}, cv=2).settings
    outcomes = [("ok", 0.1), ("diverged", np.nan), ("ok", 0.5), ("ok", 0.5)]
    runs = [Run(status, rms, rms, rms, 1.0, "numpy", None, None, None) for status, rms in outcomes]
    result = xi.SweepResult(SweepSpec(settings, [0], 2, True, "numpy", 1, []), runs)
    assert list(result.summary.hidden) == [(2,), (1,)]


def test_no_score_is_labelled_held_out_without_cv(data):
    result = xi.sweep(*data, SHORT_GRID | {"epochs": [0, 10]}, cv=None)
    assert result.runs.test_rms.isna().all()
    assert list(result.summary.epochs) == [10, 0]
    assert "No rows were held out" in repr(result)
    assert "held-out RMS" not in repr(result)
    assert result.plot().get_xlabel() == "Training RMS, not held out"


def test_sweep_supports_softmax_and_poisson_targets(data):
    X, y = data
    classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    result = xi.sweep(X, classes, {"output": "softmax", "loss": "cross_entropy", "epochs": 5}, cv=2)
    assert result.network(0).predict(X).shape == (45, 3)
    exposure, train, test = np.linspace(1, 9, 45), np.arange(30), np.arange(30, 45)
    grid = {"output": "exp", "loss": "poisson", "epochs": 5}
    result = xi.sweep(X, classes, grid, cv=[(train, test)], offset=np.log(exposure))
    expected_baseline = exposure[test] * classes[train].sum() / exposure[train].sum()
    assert result.runs.baseline_rms[0] == pytest.approx(np.sqrt(np.mean((classes[test] - expected_baseline) ** 2)))
    assert result.runs.test_rms[0] == pytest.approx(
        result.network(0).rms(X[test], classes[test], np.log(exposure[test]))
    )


def test_dataframes_and_lists_give_the_same_runs_as_arrays(data):
    X, y = data
    expected = xi.sweep(X, y, SHORT_GRID).runs
    assert xi.sweep(pd.DataFrame(X, index=range(45, 0, -1)), pd.Series(y), SHORT_GRID).runs.equals(expected)
    assert xi.sweep(X.tolist(), y[:, None], SHORT_GRID, seeds=np.arange(1)).runs.equals(expected)


def test_sweep_accepts_dataframe_classes_and_stores_input_names(data, tmp_path):
    frame, classes = pd.DataFrame(data[0], columns=list("abc")), np.arange(45) % 3
    grid = {"output": "softmax", "epochs": 3}
    result = xi.sweep(frame, pd.DataFrame(classes), grid, store=tmp_path / "store")
    assert result.runs.equals(xi.sweep(data[0], classes, grid).runs)
    with pytest.raises(xi.InputError, match="was 'a' in training"):
        xi.SweepResult.load(tmp_path / "store").network(0).predict(frame[list("cba")])
    with pytest.raises(xi.InputError, match="top must be"):
        result.describe(top=0)


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_are_never_split_across_folds(data, cv):
    groups = np.random.default_rng(1).choice(list("abcdefg"), 45)
    pairs = split_rows(cv, *data, groups).pairs
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(45))
    assert len(pairs) == 4
    assert not any(set(groups[train]) & set(groups[test]) for train, test in pairs)


def test_no_fold_is_empty_with_one_dominant_group():
    groups = np.repeat(range(5), [1, 1, 100, 1, 1])
    assert [len(test) for _, test in split_contiguous_blocks(104, groups)] == [1, 1, 100, 1, 1]


@pytest.mark.parametrize("classes", [[0, 1, 2], [2, 0, 1]])
def test_rows_ordered_by_class_are_shuffled_into_every_fold(classes):
    y = np.repeat(classes, 50)
    splits = split_rows(3, y[:, None], y, None)
    assert all(len(set(y[test])) == 3 for _, test in splits.pairs)
    assert "sorted by the target" in splits.description


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"hiden": [(8,)]}}, "Did you mean 'hidden'"),
        ({"grid": [SHORT_GRID, {"optimiser": [xi.SCG()]}]}, "Did you mean 'optimizer'"),
        ({"grid": {"rate": [0.1]}}, "belongs to the optimiser"),
        ({"grid": {"hidden": (16, 8)}}, r"Write \[\(16, 8\)\]"),
        ({"grid": {"hidden": []}}, "is empty"),
        ({"grid": {"hidden": ["8"]}}, "must be an integer"),
        ({"grid": {"optimizer": [xi.SCG]}}, "must be a value"),
        ({"grid": {"output": ["sigmoid", "linear"], "loss": "cross_entropy"}}, "cannot follow"),
        ({"grid": {"output": ["linear", "sigmoid"]}}, "outside the range"),
        ({"grid": {"output": "softmax"}}, "class indices"),
        ({"grid": "hidden"}, "must be a dict"),
        ({"grid": {"epochs": range(1000), "decay": range(1000)}}, "the limit is"),
        ({"grid": SHORT_GRID | {"hidden": [(4000, 4000)]}, "seeds": 10}, "parameters in total"),
        ({"seeds": 10**12}, "the limit is"),
        ({"seeds": range(10**12)}, "the limit is"),
        ({"seeds": range(10**20)}, "the limit is"),
        ({"grid": {"output": "sigmoid"}}, r"add it to the grid, as in 'output': \['linear'\]"),
        ({"grid": {"normalize": [True]}}, "Pass normalize= to sweep"),
        ({"normalize": "no"}, "True or False"),
        ({"cv": KFold}, r"such as KFold\(5\)"),
        ({"cv": GroupKFold()}, "GroupKFold cannot split these rows"),
        ({"cv": (range(30), range(30, 45))}, "For one, write"),
        ({"seeds": [1, 1]}, "without duplicates"),
        ({"seeds": [-1]}, "0 or more"),
        ({"cv": 1}, "2 or more"),
        ({"cv": 0.2}, "cv must be"),
        ({"cv": 46}, "at least 46 rows"),
        ({"cv": KFold(46)}, "n_splits"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 1], [1, 2])]}, "Row 1 is in both train and test"),
        ({"cv": [([0, 1], [45])]}, "from 0 to 44"),
        ({"cv": [([0, 1], [])]}, "no held-out rows"),
        ({"cv": [(range(30), range(30, 45))], "groups": np.arange(45) % 5}, "others of its group"),
        ({"groups": np.arange(45) % 2}, "at least 5 whole groups"),
        ({"groups": [1, 2]}, "one label per row"),
        ({"groups": [*range(44), None]}, "missing value at row 44"),
        ({"y": np.r_[np.ones(44), np.nan]}, "nan at row 44"),
        ({"y": np.ones(3)}, "one target per row"),
        ({"X": np.full((45, 2), np.inf)}, "inf at row 0, column 0"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"client": "a scheduler"}, "must be a dask.distributed.Client"),
    ],
)
def test_invalid_arguments_are_rejected_before_training(data, monkeypatch, tmp_path, arguments, message):
    monkeypatch.delattr(Workload, "train_pack")
    with pytest.raises(xi.InputError, match=message):
        xi.sweep(**{"X": data[0], "y": data[1], "grid": SHORT_GRID, "store": tmp_path / "store"} | arguments)
    assert not any(tmp_path.iterdir())


def test_progress_bar_text_html_plot_and_csv_report_the_runs(data, tmp_path, capsys):
    result = xi.sweep(
        *data, SHORT_GRID | {"optimizer": [xi.Backprop(1e6), xi.SCG()], "hidden": [0, (3, 2)]}, progress=True
    )
    assert "remaining, 20 of 20 networks" in capsys.readouterr().err
    for text in (repr(result), result._repr_html_()):
        assert all(part in text for part in ("20 networks", "held-out RMS", "baseline", "3,2", "10 runs diverged"))
        assert f"{result.summary.test_rms[0]:#.4g}" in text
    assert "3 more settings" in result.describe(top=1)
    points = result.plot().containers[0].lines[0]
    np.testing.assert_allclose(points.get_xdata().astype(float), result.summary.test_rms[:2])
    result.to_csv(tmp_path / "runs.csv")
    written = pd.read_csv(tmp_path / "runs.csv")
    np.testing.assert_allclose(written.test_rms, result.runs.test_rms, rtol=1e-12)
