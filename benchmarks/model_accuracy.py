"""The held-out error of `xi.train`: on noise, on a simulated interaction, and on five real tables beside scikit-learn.

python -m benchmarks.model_accuracy [TABLES]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import xiphias as xi
from benchmarks.model_tables import DATA_DIRECTORY, load_surveys, simulate_interaction
from xiphias.datasets.dataset import build_dataset
from xiphias.datasets.encoding import TableEncoder
from xiphias.model.prediction import ExtrapolationWarning

PEERS = {
    "logistic regression": lambda: LogisticRegression(max_iter=1000),
    "scikit-learn MLP": lambda: MLPClassifier(random_state=0),
    "histogram boosting": lambda: HistGradientBoostingClassifier(random_state=0),
}


def compute_explained_variance(variance_fraction, seed, threshold=None):
    """Return 1 - MSE / baseline MSE on new rows, after training on 600 rows."""
    table, test_table = (
        simulate_interaction(600, variance_fraction, seed),
        simulate_interaction(20_000, variance_fraction, seed + 10_000),
    )
    model = xi.train(table, "y", threshold=threshold, seed=seed)
    y_train, y_test = (
        part.y if threshold is None else (part.y > threshold).astype(float) for part in (table, test_table)
    )
    return 1 - np.square(model.predict(test_table) - y_test).mean() / np.square(y_train.mean() - y_test).mean()


def compare_held_out_rms(table, arguments):
    """Return each method's held-out RMS on the same folds and encoded columns."""
    model, dataset = xi.train(table, **arguments), build_dataset(table, **arguments)
    predicted = {name: np.empty(len(dataset)) for name in PEERS}
    for train, test in dataset.folds:
        X = TableEncoder.fit(dataset.columns, train).transform(dataset.columns)
        for name, peer in PEERS.items():
            predicted[name][test] = peer().fit(X[train], dataset.observed[train]).predict_proba(X[test])[:, 1]
    errors = {name: np.sqrt(np.square(values - dataset.observed).mean()) for name, values in predicted.items()}
    return {"baseline": model.baseline_rms, **errors, "xi.train": model.rms}


def main(table_count=40):
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", ExtrapolationWarning)  # 20,000 normal rows exceed the range of 600
    cases = {"noise": (0, None), "noise, binary": (0, 0), "product worth 12%": (0.12, None)}
    percentages = {
        name: [100 * compute_explained_variance(variance_fraction, k, threshold) for k in range(table_count)]
        for name, (variance_fraction, threshold) in cases.items()
    }
    print(f"Percent of the held-out variance explained, over {table_count} tables of 600 rows")
    print(pd.DataFrame(percentages).describe(percentiles=[0.1, 0.5]).T.round(2).to_string())
    if DATA_DIRECTORY.is_dir():
        errors = pd.DataFrame({name: compare_held_out_rms(*survey) for name, survey in load_surveys().items()})
        print("\nHeld-out RMS", errors.assign(mean=errors.mean(axis=1)).round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
