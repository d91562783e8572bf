import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris, make_friedman1
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import xiphias as xi
from xiphias.sklearn import NetworkClassifier, NetworkRegressor
from xiphias.sklearn.rows import canonicalize_rows


@parametrize_with_checks([NetworkClassifier(), NetworkRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_text_labels_and_feature_names_in_a_parallel_search():
    iris = load_iris(as_frame=True)
    labels = iris.target_names[iris.target]
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), NetworkClassifier())
    search = GridSearchCV(pipeline, {"networkclassifier__hidden": [0, (4,)]}, cv=2, n_jobs=2).fit(iris.data, labels)
    assert search.best_score_ > 0.92
    assert list(search.best_estimator_[-1].feature_names_in_) == iris.feature_names
    assert search.predict(iris.data[:1])[0] == "setosa"


def test_inspection_finds_the_inputs_that_matter():
    X, y = make_friedman1(300, 7, noise=0.3, random_state=0)
    X = pd.DataFrame(X, columns=list("abcdefg"))
    model = NetworkRegressor().fit(X, y)
    importance = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert set(importance.argsort()[:2]) == {5, 6}
    display = PartialDependenceDisplay.from_estimator(model, X, ["d"], grid_resolution=5, ax=Figure().add_subplot())
    curve = display.pd_results[0]
    assert np.polyfit(curve["grid_values"][0], curve["average"][0], 1)[0] == pytest.approx(10, rel=0.05)


def test_sample_weights_are_relative_and_zero_removes_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), np.arange(200) % 2
    weight = np.where(y, 3.0, 1.0)
    expected = NetworkClassifier(0).fit(X, y, weight).predict_proba(X)
    assert expected[:, 1].mean() == pytest.approx(0.75, abs=0.02)
    padded = NetworkClassifier(0).fit(np.r_[X, 100 * X], np.r_[y, y], np.r_[weight / 1024, 0 * weight])
    np.testing.assert_array_equal(padded.predict_proba(X), expected)


def test_regressor_uses_missing_values_and_is_invariant_to_target_units():
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y, units = np.column_stack([X[:, 0], np.sin(3 * X[:, 1])]), [2.0**20, 2.0**-20]
    X[:20, 0], y[:20, 0] = np.nan, 2
    model = NetworkRegressor().fit(X, y)
    assert model.score(X, y) > 0.99
    np.testing.assert_allclose(NetworkRegressor().fit(X, y * units).predict(X), model.predict(X) * units)


def test_the_widest_layer_grows_with_many_classes():
    y = np.arange(240) % 12
    X = np.column_stack([np.cos(y), np.sin(y)]) + np.random.default_rng(0).normal(0, 0.02, (240, 2))
    model = NetworkClassifier().fit(X, y)
    assert model.score(X, y) > 0.95 and model.ensemble_.networks[0].sizes == (2, 48, 12)


DATES = pd.DataFrame({"date": pd.date_range("2019-01-01", periods=30)})
TEMPORAL_INPUTS = {
    "array": DATES.to_numpy(),
    "list": [list(row) for row in DATES.to_numpy()],
    "objects": np.array([list(row) for row in DATES.to_numpy()], object),
}


@pytest.mark.parametrize("estimator", [NetworkRegressor(0), NetworkClassifier(0)])
@pytest.mark.parametrize("X", TEMPORAL_INPUTS.values(), ids=TEMPORAL_INPUTS)
def test_dates_outside_a_table_are_rejected(estimator, X):
    y = np.arange(30) % 2
    with pytest.raises(ValueError, match="dates or durations"):
        estimator.fit(X, y)
    with pytest.raises(ValueError, match="dates or durations"):
        estimator.fit(np.arange(30.0)[:, None], y).predict(X)


def test_regressor_rejects_duration_target():
    with pytest.raises(ValueError, match="y holds dates or durations"):
        NetworkRegressor(0).fit(np.arange(30.0)[:, None], np.arange(30).astype("timedelta64[h]"))


@pytest.mark.parametrize("estimator", [NetworkRegressor(0), NetworkClassifier(0)])
def test_feature_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.fixture(scope="module")
def mixed():
    """A table of every column type, each with missing values and an effect on the target."""
    rng = np.random.default_rng(0)
    days, hours = rng.integers(0, 900, 200), rng.integers(1, 9, 200)
    X = pd.DataFrame(
        {
            "depth": pd.array(rng.integers(0, 100, 200), "Int64"),
            "zone": pd.Categorical(rng.choice([1, 2, 3], 200)),
            "gear": rng.choice(["net", "line"], 200),
            "is_night": pd.array(rng.random(200) < 0.5, "boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "soak": pd.to_timedelta(hours, "h"),
        }
    )
    y = X.depth / 30 + 2 * (X.zone == 2) + 2 * (X.gear == "net") + 2 * X.is_night + days / 300 + hours / 3
    return X.mask(np.eye(200, 6, dtype=bool)), y.to_numpy(float) + rng.normal(0, 0.1, 200)


@pytest.fixture(scope="module")
def regressor(mixed):
    return NetworkRegressor(0, n_jobs=1).fit(*mixed)


def test_table_of_mixed_types_is_fitted(mixed, regressor):
    X, y = mixed
    assert regressor.score(X[6:], y[6:]) > 0.99
    assert list(regressor.feature_names_in_) == list(X.columns)
    assert NetworkClassifier(0).fit(X, y > y.mean()).score(X, y > y.mean()) > 0.93
    with pytest.raises(ValueError, match="feature names should match"):
        regressor.predict(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        NetworkRegressor(0).fit(X, y[1:])


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_prediction_is_independent_of_time_resolution(mixed, regressor, unit):
    X = mixed[0].astype({"day": f"datetime64[{unit}]", "soak": f"timedelta64[{unit}]"})
    np.testing.assert_array_equal(regressor.predict(X), regressor.predict(mixed[0]))


def test_unknown_category_warns_and_is_averaged(mixed, regressor):
    rows = mixed[0][10:11]
    with pytest.warns(xi.TableWarning, match="'gear' holds 'trap'"):
        predicted = regressor.predict(rows.assign(gear="trap"))
    line, net = (regressor.predict(rows.assign(gear=gear)) for gear in ("line", "NET"))
    assert predicted == pytest.approx((line + net) / 2, abs=0.2) and net - line > 1.8


def test_column_that_is_empty_in_training_is_ignored(mixed):
    X, y = mixed
    estimator = NetworkRegressor(0).fit(X.assign(note=None), y)
    with pytest.warns(xi.TableWarning):
        np.testing.assert_array_equal(estimator.predict(X.assign(note="a")), estimator.predict(X.assign(note=None)))


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_table_libraries_give_the_same_fit(mixed, regressor, library):
    table = pytest.importorskip("pyarrow").Table.from_pandas(
        mixed[0].assign(zone=mixed[0].zone.cat.rename_categories(str))
    )
    table = table if library == "pyarrow" else pytest.importorskip("polars").from_arrow(table)
    np.testing.assert_array_equal(NetworkRegressor(0).fit(table, mixed[1]).predict(table), regressor.predict(mixed[0]))


@pytest.mark.parametrize("names", [["depth", "day", "gear"], ["zone", "gear"]])
def test_integer_weights_equal_repeated_rows_in_any_order(mixed, names):
    rng = np.random.default_rng(0)
    X, y, weights = mixed[0][names], mixed[1] > 7, rng.integers(0, 4, 200)
    rows = rng.permutation(np.arange(200).repeat(weights))
    weighted, repeated = NetworkClassifier(0).fit(X, y, weights), NetworkClassifier(0).fit(X.iloc[rows], y[rows])
    np.testing.assert_array_equal(weighted.predict_proba(X.iloc[rows]), repeated.predict_proba(X.iloc[rows]))


def test_discrete_rows_that_repeat_are_all_learned_from():
    X = np.random.default_rng(0).integers(0, 2, (200, 2))
    y = X[:, 0] ^ X[:, 1]
    assert NetworkClassifier(4).fit(X, y).predict_proba(X)[np.arange(200), y].min() > 0.9
    assert NetworkRegressor(4).fit(X[:, :1] + y[:, None], (X[:, 0] + y) ** 2).predict([[2]]) == pytest.approx(
        4, abs=0.1
    )


def test_copies_of_measured_rows_are_merged_and_large_counts_are_capped():
    values = np.random.default_rng(0).normal(size=50)
    rows, weights = canonicalize_rows([np.tile(values, 3)], np.ones(150))
    assert (rows.tolist(), weights) == (values.argsort().tolist(), None)
    rows, _ = canonicalize_rows([np.array([0.0, 1.0])], np.array([3e9, 1e9]))
    assert np.bincount(rows).tolist() == [75_000, 25_000]
