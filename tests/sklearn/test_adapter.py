import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score

import xiphias as xi
from xiphias.sklearn import wrap_model

INPUTS = ["depth", "gear", "day", "noise"]
TASKS = {
    "value": {"target": "weight"},
    "rate": {"target": "catch", "effort": "hooks", "task": "rate", "cyclic": {"noise": 30}},
    "good": {"target": "catch", "effort": "hooks"},
    "text classes": {"target": "quality"},
    "numbered classes": {"target": "size", "task": "class"},
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"depth": rng.integers(10, 90, 150), "gear": rng.choice(["net", "line", "trap", None], 150)})
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(150), "D")
    table["noise"], table["hooks"] = np.append([np.nan] * 5, rng.normal(size=145)), rng.integers(500, 900, 150)
    table["weight"] = 5 + table.depth / 20 + 5 * (table.gear == "net") + rng.normal(0, 0.5, 150)
    table["catch"] = rng.poisson(table.hooks / 100 * table.weight)
    table["quality"], table["size"] = (
        np.where(table.weight > 8, "good", "poor"),
        10 * np.digitize(table.weight, [7, 10]),
    )
    table.loc[:2, "depth"], table.loc[3, "hooks"] = -999, 0
    return table


@pytest.fixture(scope="module", params=TASKS)
def model(table, request):
    return xi.train(table, **TASKS[request.param], inputs=INPUTS, hidden=0, cv=3, n_jobs=1)


pytestmark = pytest.mark.filterwarnings("ignore::xiphias.TableWarning")


def test_predictions_equal_those_of_model(table, model):
    rows = pd.concat([table, table[5:6].assign(gear="rod", depth=500)])
    estimator = wrap_model(model)
    X = estimator.read_inputs(rows)
    assert X.gear.iloc[-1] == "rod"
    assert_array_equal(estimator.predict_from_codes(estimator.convert_to_codes(X)), model.predict(rows))


def test_permutation_importance_finds_the_inputs_that_matter(table, model):
    estimator = wrap_model(model)
    X, y = estimator.split_table(table)
    assert len(X) == len(y) == model.rows
    assert estimator.score(X, y) > 0.8
    importance = permutation_importance(estimator, X, y, n_repeats=3, random_state=0).importances_mean
    assert set(X.columns[importance.argsort()[2:]]) == {"depth", "gear"}
    if model.target.is_binary:  # "good" is positive, though it sorts first
        assert get_scorer("roc_auc")(estimator, X, y) > 0.9


def test_partial_dependence_is_the_mean_prediction(table, model):
    estimator = wrap_model(model)
    X = estimator.read_inputs(table)
    for name in ("depth", "gear"):
        result = partial_dependence(estimator, X, [name], categorical_features=["gear"], grid_resolution=3)
        values = [None if value == "(missing)" else value for value in result.grid_values[0]]
        expected = [np.mean(model.predict(table.assign(**{name: value})), axis=0) for value in values]
        assert_allclose(result.average.T.squeeze(), expected)
        assert not pd.isna(result.grid_values[0]).any()


def test_partial_dependence_display_labels_categories(table, model):
    estimator = wrap_model(model)
    display = PartialDependenceDisplay.from_estimator(
        estimator,
        estimator.read_inputs(table),
        ["depth", "day", "gear"],
        categorical_features=["gear"],
        target=20 if model.target.name == "size" else None,
        grid_resolution=5,
        ax=Figure().add_subplot(),
    )
    assert [label.get_text() for label in display.axes_[0, 2].get_xticklabels()] == ["(missing)", "line", "net", "trap"]


def test_shap_values_sum_to_predictions(table, model):
    shap = pytest.importorskip("shap")
    estimator = wrap_model(model)
    codes = estimator.convert_to_codes(estimator.read_inputs(table))
    explanation = shap.Explainer(estimator.predict_from_codes, codes[:20])(codes[:12])
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), model.predict(table[:12]), atol=1e-9)
    ranks = np.abs(explanation.values).reshape(12, 4, -1).sum(axis=(0, 2)).argsort()
    assert {explanation.feature_names[index] for index in ranks[2:]} == {"depth", "gear"}


def test_misuse_is_rejected(table, model):
    estimator = wrap_model(model)
    X, y = estimator.split_table(table)
    with pytest.raises(ValueError, match="already trained"):
        cross_val_score(estimator, X, y, cv=2, error_score="raise")
    with pytest.raises(xi.InputError, match="through read_inputs"):
        estimator.predict(table)
    with pytest.raises(xi.InputError, match="codes of 'gear' must be integers"):
        estimator.predict_from_codes([[20, 0.5, 18300, 0]])
    if model.target.classes:
        with pytest.raises(xi.InputError, match="none of the model's classes"):
            estimator.split_table(table.assign(quality="fair", size=5))
