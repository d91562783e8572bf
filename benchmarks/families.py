"""Held-out prediction intervals and deviance of `xi.train` on real tables, the latter beside LightGBM's.

python -m benchmarks.families [TABLE ...]
"""

import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd

import xiphias as xi
from benchmarks.model_tables import DATA_DIRECTORY

LEVEL = 0.9
MAX_ROW_COUNT = 6000
TABLES = {  # the file, the target, the effort and the inputs
    "pcod": ("pcod/pcod.csv", "density", None, ["year", "X", "Y", "depth"]),
    "halibut": (
        "iphc_longline_bc/sets_1995_on.csv",
        "n_pacific_halibut",
        "effective_skates",
        ["year", "longitude", "latitude", "depth_m"],
    ),
    "swordfish": (
        "swordfish_iattc/PublicLLTunaBillfishNum.csv",
        "SWOn",
        "Hooks",
        ["Year", "Month", "Flag", "LatC5", "LonC5"],
    ),
    "concrete": ("tabular/concrete.csv", "compressive_strength", None, None),
}


def compute_interval_score(y, lower, upper):
    """Return the mean score of Gneiting and Raftery (2007): the width, plus a penalty on each miss."""
    return np.mean(upper - lower + 2 / (1 - LEVEL) * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0)))


def evaluate_table(name, family):
    """Train on a random 70% of the rows with random folds, and test on the rest."""
    path, target, effort, inputs = TABLES[name]
    table = pd.read_csv(DATA_DIRECTORY / path)
    table = (table[table[effort] > 0] if effort else table).sample(frac=1, random_state=0)[:MAX_ROW_COUNT]
    train, test = table[: int(0.7 * len(table))], table[int(0.7 * len(table)) :]
    roles = {"time": False, "lat": False, "group": False, "task": "rate" if effort else "value"}
    model = xi.train(train, target, effort=effort, inputs=inputs, family=family, n_jobs=1, **roles)
    train_exposure, exposure = (part[effort] / 1000 if effort else np.ones(len(part)) for part in (train, test))
    train_rate, rate, tails = (
        train[target] / train_exposure,
        test[target] / exposure,
        [(1 - LEVEL) / 2, (1 + LEVEL) / 2],
    )
    predicted, interval = model.predict(test), model.predict_interval(test, LEVEL)
    score = compute_interval_score(rate, interval.lower, interval.upper)
    constant_score = compute_interval_score(rate, *np.quantile(train_rate, tails))
    width_score = compute_interval_score(
        rate, *(predicted + q for q in np.quantile(train_rate - model.held_out, tails))
    )
    print(
        f"{name}, {model.family}: tails {(rate < interval.lower).mean():.1%} and {(rate > interval.upper).mean():.1%}; "
        f"interval score {1 - score / constant_score:.0%} below a constant interval's, "
        f"{1 - score / width_score:.0%} below a constant width's; RMS {np.sqrt(np.mean((predicted - rate) ** 2)):.4g}"
    )
    # LightGBM has no negative binomial objective, so it is then trained as Poisson and scored as the model is.
    power = model.family.parameter if model.family.name == "tweedie" else 1
    objective = {"gaussian": "l2", "negative_binomial": "poisson"}.get(model.family.name, model.family.name)
    X = table[model.inputs].apply(lambda column: column if column.dtype.kind in "iuf" else column.astype("category"))
    # With its default 100 trees it overfits a Tweedie target badly, so cross-validation selects their number.
    parameters = {"objective": objective, "tweedie_variance_power": power, "num_threads": 1, "verbose": -1}
    weights = train_exposure ** (2 - power)
    data = lightgbm.Dataset(X[: len(train)], train_rate, weight=weights / weights.mean(), free_raw_data=False)
    history = lightgbm.cv(
        parameters, data, 500, stratified=False, callbacks=[lightgbm.early_stopping(20, verbose=False)]
    )
    peer = lightgbm.train(parameters, data, len(next(iter(history.values()))))
    own, rival, baseline = (
        model.family.compute_deviance(test[target].to_numpy(float), np.asarray(values * exposure)).sum()
        for values in (predicted, peer.predict(X[len(train) :]), train[target].sum() / train_exposure.sum())
    )
    print(
        f"  deviance explained {1 - own / baseline:.3f}; LightGBM ({objective}) {1 - rival / baseline:.3f}", flush=True
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", xi.TableWarning)
    for argument in sys.argv[1:] or [*TABLES, "halibut:poisson", "swordfish:poisson"]:
        name, _, family = argument.partition(":")
        evaluate_table(name, family or "auto")
