"""CPU time and test error of a tuned network: successive halving, exhaustive search, and Optuna over scikit-learn.

Run `python -m benchmarks.search DIRECTORY`, where DIRECTORY holds the CSV files of `TABLES`. The default space and
the halving schedule were chosen on other tables. The peer takes minutes, so its results are cached; delete the
cache after a change of machine or of library versions.
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path
from time import process_time

import numpy as np
import optuna
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import xiphias as xi

# The target column, and whether it holds classes. breast_cancer is bundled with scikit-learn.
TABLES = {
    "car_prices": ("Price", False),
    "Ozone": ("V4", False),
    "breast_cancer": ("target", True),
    "hpc_data": ("class", True),
}
MAX_ROWS, SPLIT_COUNT, TRIAL_COUNT, FOLD_COUNT = 1000, 3, 50, 3


def split_table(directory, name, seed):
    """Return the inputs and target of a random 75% of at most `MAX_ROWS` rows, and those of the other 25%."""
    is_bundled = name == "breast_cancer"
    table = load_breast_cancer(as_frame=True).frame if is_bundled else pd.read_csv(directory / f"{name}.csv")
    table = table.sample(min(len(table), MAX_ROWS), random_state=seed)
    y, training_row_count = table.pop(TABLES[name][0]).to_numpy(), len(table) * 3 // 4
    return table[:training_row_count], y[:training_row_count], table[training_row_count:], y[training_row_count:]


def compute_rms(predicted, y, classes):
    """Return the RMS error of values, of the second class's probability, or of all the classes' probabilities."""
    if classes is not None:
        y = y == classes[1] if predicted.ndim == 1 else y[:, None] == np.asarray(classes)
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def run_xiphias(search, X, y, X_test, y_test):
    start_time = process_time()
    result = xi.sweep(X, y, search=search, cv=FOLD_COUNT, n_jobs=1)
    network = result.refit_best()
    seconds, test_rms = process_time() - start_time, compute_rms(network.predict(X_test), y_test, result.classes)
    return {"seconds": seconds, "test_rms": test_rms, "cv_rms": result.summary["test_rms"][0]}


def run_optuna(is_classification, X, y, X_test, y_test):
    """Tune with TPE and a median pruner that is consulted after each fold. Each fold is encoded once."""
    start_time, classes = process_time(), np.unique(y) if is_classification else None

    def encode_inputs(training_rows, test_rows):
        numeric = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
        encoder = make_column_transformer(
            (numeric, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        return encoder.fit_transform(training_rows), encoder.transform(test_rows)

    def fit_and_score(parameters, inputs, test_inputs, target, test_target):
        arguments = {"solver": "lbfgs", "alpha": parameters["alpha"], "activation": parameters["activation"]}
        arguments |= {"hidden_layer_sizes": [parameters["width"]] * parameters["depth"], "random_state": 0}
        if is_classification:
            predicted = MLPClassifier(**arguments).fit(inputs, target).predict_proba(test_inputs)
            return compute_rms(predicted[:, 1] if len(classes) == 2 else predicted, test_target, classes)
        network = MLPRegressor(**arguments).fit(inputs, (target - target.mean()) / target.std())
        return compute_rms(network.predict(test_inputs) * target.std() + target.mean(), test_target, None)

    folds = [
        (*encode_inputs(X.iloc[train], X.iloc[test]), y[train], y[test]) for train, test in KFold(FOLD_COUNT).split(X)
    ]

    def score_trial(trial):
        trial.suggest_int("width", 4, 64, log=True)
        trial.suggest_int("depth", 1, 2)
        trial.suggest_float("alpha", 1e-4, 1e2, log=True)
        trial.suggest_categorical("activation", ["tanh", "relu"])
        errors = []
        for fold_index, fold in enumerate(folds):
            errors.append(fit_and_score(trial.params, *fold))
            trial.report(np.mean(errors), fold_index)
            if fold_index < FOLD_COUNT - 1 and trial.should_prune():
                raise optuna.TrialPruned
        return np.mean(errors)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner())
    study.optimize(score_trial, TRIAL_COUNT)
    test_rms = fit_and_score(study.best_params, *encode_inputs(X, X_test), y, y_test)
    return {"seconds": process_time() - start_time, "test_rms": test_rms, "cv_rms": study.best_value}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "xiphias-search-peer.json")
    arguments = parser.parse_args()
    cache = json.loads(arguments.cache.read_text()) if arguments.cache.exists() else {}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.simplefilter("ignore", ConvergenceWarning)
    xi.sweep(np.arange(9.0), np.arange(9.0), {"epochs": 1})  # imports are not timed
    rows = []
    for name, (_, is_classification) in TABLES.items():
        for seed in range(SPLIT_COUNT):
            split, key = split_table(arguments.directory, name, seed), f"{name} {seed}"
            if key not in cache:
                cache[key] = run_optuna(is_classification, *split)
                arguments.cache.write_text(json.dumps(cache))
            results = {"optuna": cache[key]} | {search: run_xiphias(search, *split) for search in ("halving", "grid")}
            rows += [{"table": name, "method": method, **result} for method, result in results.items()]
    means = pd.DataFrame(rows).groupby(["method", "table"], sort=False).mean()
    print(f"Means over {SPLIT_COUNT} splits. test_rms is held out; cv_rms is the score that the search selected on.")
    print(means.sort_index().to_string(float_format="{:.4g}".format))
    for method in ("optuna", "grid"):
        ratios = means.loc["halving"] / means.loc[method]
        comparison = (
            (100 * (ratios[["test_rms", "cv_rms"]] - 1)).add_suffix(" (%)").assign(speedup=1 / ratios["seconds"])
        )
        print(f"\nHalving against {method}:\n{comparison.round(1).to_string()}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
