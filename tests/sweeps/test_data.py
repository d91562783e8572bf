import pickle

import numpy as np
import pandas as pd
import pytest

import xiphias as xi

RNG = np.random.default_rng(0)
SHORT_GRID = {"epochs": 20, "decay": 0.01}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sst": rng.normal(20, 3, 120), "gear": rng.choice(["net", "line", "pot"], 120)})
    y = np.where(X["gear"] == "pot", "crab", np.where(X["sst"] > 20, "tuna", "cod"))
    X.loc[::15, "sst"], X.loc[7, "gear"] = np.nan, None
    return X.assign(date=pd.date_range("2020-01-01", periods=120)), y


@pytest.mark.parametrize(
    ("y", "arguments", "expected"),
    [
        (np.linspace(-3, 9, 90), {}, ("linear", "squared", None)),
        (np.linspace(0, 1, 90), {}, ("linear", "squared", None)),
        (np.arange(90) % 2 == 0, {}, ("sigmoid", "cross_entropy", [False, True])),
        (np.arange(90) % 2 * 2 - 1, {}, ("sigmoid", "cross_entropy", [-1, 1])),
        (np.arange(90) % 3 + 1, {}, ("softmax", "cross_entropy", [1, 2, 3])),
        (np.arange(90) % 3, {"task": "value"}, ("linear", "squared", None)),
        (np.arange(90) % 3 * 10, {"task": "class"}, ("softmax", "cross_entropy", [0, 10, 20])),
        (pd.Series(np.arange(90) % 3 * 10, dtype="category"), {}, ("softmax", "cross_entropy", [0, 10, 20])),
        (RNG.poisson(1.5, 90), {}, ("linear", "squared", None)),
        (np.arange(90) % 3, {"offset": np.zeros(90)}, ("exp", "poisson", None)),
        (["b", "a", "1"] * 30, {}, ("softmax", "cross_entropy", ["1", "a", "b"])),
        (np.eye(3)[np.arange(90) % 3], {}, ("softmax", "cross_entropy", None)),
        (np.arange(90) % 2, {"grid": SHORT_GRID}, ("sigmoid", "squared", None)),
        (np.linspace(0, 1, 90), {"grid": SHORT_GRID}, ("sigmoid", "squared", None)),
        (np.arange(90) % 2 * 5, {"grid": {"output": "linear"}}, ("linear", "squared", None)),
        (np.arange(90) % 3, {"grid": {"output": "softmax"}}, ("softmax", "squared", None)),
        (np.arange(90) % 3, {"grid": SHORT_GRID}, ("softmax", "cross_entropy", [0, 1, 2])),
    ],
)
def test_output_and_loss_follow_from_the_target(y, arguments, expected):
    result = xi.sweep(np.arange(90.0), y, cv=2, trial_count=1, **arguments)
    assert (result.best_setting.output, result.best_setting.loss, result.classes) == expected


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b"] * 22 + [None], "missing value at row 44"),
        (["a"] * 45, "1 distinct label"),
        ([*map(str, range(44)), "4,5"], "'4,5' at row 44"),
    ],
)
def test_invalid_labels_are_rejected(data, y, message):
    with pytest.raises(xi.InputError, match=message):
        xi.sweep(data[0], y)


@pytest.mark.parametrize("is_binary", [False, True])
def test_default_sweep_matches_the_constant_on_noise(is_binary):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(5300, 8)), rng.integers(2, size=5300) if is_binary else rng.normal(5, 2, 5300)
    result = xi.sweep(X[:300], y[:300], cv=3)
    assert result.summary.test_rms[0] == pytest.approx(result.summary.baseline_rms[0], rel=0.01)
    assert "by more than chance" in repr(result)
    assert result.refit_best().rms(X[300:], y[300:]) < 1.01 * np.sqrt(np.mean((y[300:] - y[:300].mean()) ** 2))


def test_default_sweep_learns_an_interaction():
    X = np.random.default_rng(0).normal(size=(1200, 3))
    y = 100 + 20 * X[:, 0] * X[:, 1]
    assert xi.sweep(X[:200], y[:200], cv=3).refit_best().rms(X[200:], y[200:]) < 0.25 * y.std()


def test_table_with_categories_dates_and_missing_values_is_encoded(table, tmp_path):
    X, y = table
    result = xi.sweep(X, y, SHORT_GRID, cv=3, store=tmp_path / "store")
    network = pickle.loads(pickle.dumps(result)).refit_best()
    probabilities = network.predict(X)
    assert np.mean(np.take(result.classes, probabilities.argmax(axis=1)) == y) > 0.9
    np.testing.assert_array_equal(network.predict(X[["date", "gear", "sst"]].assign(extra=0)), probabilities)
    np.testing.assert_array_equal(network.predict(X.iloc[7:8]), probabilities[7:8])
    assert np.isfinite(network.predict(X.assign(gear="trawl"))).all()
    with pytest.raises(xi.InputError, match="no column 'gear'"):
        network.predict(X.drop(columns="gear"))
    errors = xi.SweepResult.load(tmp_path / "store").network(2).predict(X[80:]) - (y[80:, None] == result.classes)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(result.runs.test_rms[2])


def test_array_with_missing_values_is_encoded_on_training_rows_only(data):
    X, y = data
    X[::7, 1], cv = np.nan, [(range(30), range(30, 45))]
    before = xi.sweep(X, y, SHORT_GRID, cv=cv).network(0).predict(X[:30])
    X[30:] *= 50
    network = xi.sweep(X, y, SHORT_GRID, cv=cv).network(0)
    np.testing.assert_array_equal(network.predict(X[:30]), before)
    with pytest.raises(xi.InputError, match="X has 2 columns"):
        network.predict(X[:, :2])


def test_splitter_receives_the_original_table(table):
    class SplitByGear:
        def split(self, X, y, groups):
            yield (X["gear"] != "net").to_numpy(), (X["gear"] == "net").to_numpy()

    assert len(xi.sweep(*table, SHORT_GRID, cv=SplitByGear()).runs) == 1


def test_early_stopping_never_sees_the_scored_rows(data):
    X, y = data
    grid, cv = {"optimizer": xi.Adam(0.1), "epochs": 999, "patience": 5}, [(range(30), range(30, 45))]
    before = xi.sweep(X, y, grid, cv=cv)
    y[30:] *= -1
    after = xi.sweep(X, y, grid, cv=cv)
    assert before.runs.epochs_run[0] == before.runs.best_epoch[0] + 5 < 999
    np.testing.assert_array_equal(after.network(0).parameters, before.network(0).parameters)


def test_misaligned_indexes_are_rejected(table):
    X, y = table
    with pytest.raises(xi.InputError, match="different indexes"):
        xi.sweep(X, pd.Series(y)[::-1], SHORT_GRID)


def test_default_sweep_scales_its_penalties_to_large_counts():
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(200, 3)), rng.uniform(0, 1, 200)
    result = xi.sweep(X, rng.poisson(np.exp(7 + X[:, 0] + offset)), cv=3, offset=offset)
    assert result.summary.test_rms[0] < 0.05 * result.summary.baseline_rms[0]


def test_polars_table_gives_the_runs_of_a_pandas_table(table):
    X, y = table
    polars_table = pytest.importorskip("polars").from_pandas(X)
    result, expected = xi.sweep(polars_table, y, SHORT_GRID), xi.sweep(X, y, SHORT_GRID)
    assert result.runs.equals(expected.runs)
    np.testing.assert_array_equal(result.refit_best().predict(polars_table), expected.refit_best().predict(X))
