"""The held-out error and CPU time of `xi.train` beside CatBoost, LightGBM and scikit-learn's MLP, all with defaults.

python -m benchmarks.tabular_accuracy [tuning|fresh|noiseless] [SPLITS]
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels import datasets as statsmodels_datasets
from threadpoolctl import threadpool_limits

import xiphias as xi
from benchmarks.model_tables import DATA_DIRECTORY, load_evaluation_tables

FIRST_SPLIT_SEED = 2  # the candidates were tuned on splits 0 and 1


def load_tuning_tables():
    """Ten public tables that the candidates were tuned on, as (X, y). Text targets are classes."""
    directory, tables = DATA_DIRECTORY / "tabular", {}
    for name, record in json.loads((directory / "tables.json").read_text()).items():
        X = pd.read_csv(directory / record["file"])
        tables[name] = X, X.pop(record["target"]).astype(float if record["task"] == "value" else str)
    return tables


def load_fresh_tables():
    """Real tables that played no part in the tuning."""
    names = ["iris", "wine", "breast cancer", "digits", "diabetes", "stream pH", "North Sea depth"]
    names += [f"Proben1 {name}" for name in ("card", "glass", "heart", "thyroid")]
    tables = {
        name: (pd.DataFrame(X), pd.Series(y).astype(str if y.dtype.kind == "i" else float))
        for name, (X, y) in load_evaluation_tables().items()
        if name in names
    }
    for name, target, dtype in (
        ("anes96", "PID", str),
        ("fair", "affairs", float),
        ("modechoice", "choice", str),
        ("randhie", "mdvis", float),
    ):
        X = getattr(statsmodels_datasets, name).load_pandas().data
        tables[name] = X, X.pop(target).astype(dtype)
    return tables


def generate_noiseless_tables():
    """Three functions, with 2,000 training rows each."""
    x = pd.Series(np.random.default_rng(1).uniform(size=2667))
    X, y = datasets.make_friedman1(len(x), random_state=1)
    return {
        "sin(10πx)": (x.to_frame(), np.sin(10 * np.pi * x)),
        "damped sine": (x.to_frame(), np.exp(-4 * x) * np.sin(16 * np.pi * x)),
        "Friedman 1": (pd.DataFrame(X), pd.Series(y)),
    }


def predict_xiphias(X, y, X_test):
    task = "value" if y.dtype == float else "class"
    predicted = xi.train(X.assign(y=y), "y", inputs=list(X), task=task, n_jobs=1, progress=False).predict(X_test)
    return np.column_stack([1 - predicted, predicted]) if task == "class" and predicted.ndim == 1 else predicted


def predict_estimator(regressor, classifier, X, y, X_test):
    return regressor.fit(X, y).predict(X_test) if y.dtype == float else classifier.fit(X, y).predict_proba(X_test)


def predict_catboost(X, y, X_test):
    categories = list(X.select_dtypes("category"))
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False, "cat_features": categories}
    return predict_estimator(CatBoostRegressor(**options), CatBoostClassifier(**options), X, y, X_test)


def predict_lightgbm(X, y, X_test):
    return predict_estimator(LGBMRegressor(n_jobs=1, verbose=-1), LGBMClassifier(n_jobs=1, verbose=-1), X, y, X_test)


def predict_mlp(X, y, X_test):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    regressor = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
    pipelines = make_pipeline(encoder, regressor), make_pipeline(encoder, MLPClassifier(random_state=0))
    return predict_estimator(*pipelines, X, y, X_test)


LEARNERS = {"xi.train": predict_xiphias, "CatBoost": predict_catboost, "LightGBM": predict_lightgbm, "MLP": predict_mlp}


def measure_learners(X, y, seed):
    """Yield each learner's name, its held-out RMS over the target's standard deviation, and its CPU seconds."""
    X = X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=seed)
    observed = (y if y.dtype == float else pd.get_dummies(y)).to_numpy(float)[test]
    for name, predict in LEARNERS.items():
        start = time.process_time()
        predicted = np.asarray(predict(X.iloc[train], y.iloc[train], X.iloc[test]))
        seconds = time.process_time() - start
        yield name, np.sqrt(np.square(predicted - observed).mean() / observed.var(axis=0).mean()), seconds


def main(table_set="tuning", split_count=3):
    warnings.simplefilter("ignore")
    load = {"tuning": load_tuning_tables, "fresh": load_fresh_tables, "noiseless": generate_noiseless_tables}[table_set]
    with threadpool_limits(1):
        records = [
            (name, *record)
            for name, (X, y) in load().items()
            for split in range(int(split_count))
            for record in measure_learners(X, y, FIRST_SPLIT_SEED + split)
        ]
    means = pd.DataFrame(records, columns=["table", "learner", "rms", "seconds"]).pivot_table(
        index="table", columns="learner", sort=False
    )
    ratios = means["rms"].div(means["rms", "CatBoost"], axis=0)
    summary = {
        "geometric mean": np.exp(np.log(ratios).mean()),
        "worst": ratios.max(),
        "CPU time": means["seconds"].sum() / means["seconds", "CatBoost"].sum(),
    }
    print("Held-out RMS over the target's standard deviation, and CPU seconds", means.round(3).to_string(), sep="\n")
    print("\nRelative to CatBoost", pd.concat([ratios, pd.DataFrame(summary).T]).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
