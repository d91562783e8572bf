"""Fitting with default settings: the estimators against scikit-learn's scaled MLP."""

from functools import cache

import pytest
from sklearn.model_selection import train_test_split

from benchmarks.estimator_accuracy import create_estimators
from benchmarks.model_tables import load_evaluation_tables

TABLE_NAMES = [
    "iris",
    "breast cancer",
    "digits",
    "diabetes",
    "Friedman 3",
    "linear, 100 inputs",
    "robot arm",
    "many rows",
]

load_cached_tables = cache(load_evaluation_tables)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", TABLE_NAMES)
def test_default_fit(compare_speed, name):
    X, X_test, y, y_test = train_test_split(*load_cached_tables()[name], test_size=0.2, random_state=0)
    estimator, mlp = create_estimators(y)
    # The two are different models, so the estimator must first reach a similar held-out score.
    assert estimator.fit(X, y).score(X_test, y_test) > mlp.fit(X, y).score(X_test, y_test) - 0.04
    case = f"{name}, {X.shape[0]:,} x {X.shape[1]}"
    compare_speed(
        "default estimator, fit", case, lambda: estimator.fit(X, y), {"scikit-learn": lambda: mlp.fit(X, y)}, 1.0
    )
