"""The estimators' held-out error beside that of scikit-learn's scaled MLP, both with default settings.

python -m benchmarks.estimator_accuracy [fresh|tuning]
"""

import sys
import warnings

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.model_tables import generate_tuning_tables, load_evaluation_tables
from xiphias.sklearn import NetworkClassifier, NetworkRegressor


def create_estimators(y):
    """Return the xiphias estimator for this target, and an MLP with standardised inputs and regression target."""
    if y.dtype.kind == "i":
        return NetworkClassifier(), make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    scaled = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
    return NetworkRegressor(), make_pipeline(StandardScaler(), scaled)


def compute_held_out_errors(estimator, X, y):
    """Return the RMS relative to the mean predictor's, and the misclassification rate."""
    if y.dtype.kind != "i":
        predicted = cross_val_predict(estimator, X, y, cv=KFold(5, shuffle=True, random_state=0))
        return np.sqrt(np.square(predicted - y).mean() / y.var()), np.nan
    folds, one_hot = StratifiedKFold(5, shuffle=True, random_state=0), y[:, None] == np.unique(y)
    predicted = cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
    error_rate = np.mean(predicted.argmax(axis=1) != one_hot.argmax(axis=1))
    return np.sqrt(np.square(predicted - one_hot).mean() / one_hot.var(axis=0).mean()), error_rate


def main(table_set="fresh"):
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{'held out':22}{'rows':>6}{'inputs':>7}{'RMS / baseline':>22}{'error rate':>20}")
    print(f"{'':35}{'xiphias':>14}{'MLP':>8}{'xiphias':>12}{'MLP':>8}")
    ratios = []
    for name, (X, y) in {"fresh": load_evaluation_tables, "tuning": generate_tuning_tables}[table_set]().items():
        (own_rms, own_error_rate), (mlp_rms, mlp_error_rate) = (
            compute_held_out_errors(estimator, X, y) for estimator in create_estimators(y)
        )
        error_rate = "" if np.isnan(own_error_rate) else f"{own_error_rate:12.1%}{mlp_error_rate:8.1%}"
        print(f"{name:22}{len(X):6}{X.shape[1]:7}{own_rms:14.3f}{mlp_rms:8.3f}{error_rate}", flush=True)
        ratios.append(own_rms / mlp_rms)
    print(f"RMS relative to the MLP's: geometric mean {np.exp(np.log(ratios).mean()):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
