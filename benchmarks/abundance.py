"""The accuracy, coverage and CPU time of `xi.estimate_index`, on pcod and on simulated fleets.

python -m benchmarks.abundance [--fleets N] [--rscript PATH]

The peer is mgcv's GAM, which needs R with that package.
"""

import argparse
import io
import shutil
import subprocess
import time

import numpy as np
import pandas as pd
from sklearn.linear_model import TweedieRegressor

import xiphias as xi
from benchmarks.abundance_fleets import simulate_fleet
from benchmarks.model_tables import DATA_DIRECTORY

# mgcv's Tweedie GAM with a year factor, 2003 to 2017.
PCOD_REFERENCE = np.array([0.931, 1.618, 1.559, 0.370, 0.871, 1.306, 1.185, 1.401, 0.610])
PCOD_GAM = "density ~ 0 + factor(year) + s(X, Y) + s(log(depth)), family = tw()"
FLEET_GAM = (
    "catch ~ 0 + factor(year) + s(lat, lon) + s(sst) + s(month, bs = 'cc') + offset(log(hooks)){}, family = nb(), "
    "knots = list(month = c(0.5, 12.5))"
)
R_SCRIPT = """
suppressMessages(library(mgcv)); d <- read.csv("stdin", stringsAsFactors = TRUE)
seconds <- system.time(m <- gam({}, data = d, method = "REML"))
cat(sum(seconds[1:2]), exp(coef(m)[seq_along(unique(d$year))]))
"""


def fit_gam(rscript, table, model):
    """Return the GAM's index with mean 1, and the CPU seconds of its fit alone."""
    command = [rscript, "-e", R_SCRIPT.format(model)]
    output = subprocess.run(command, input=table.to_csv(index=False), capture_output=True, text=True, check=True)
    values = np.loadtxt(io.StringIO(output.stdout))
    return values[1:] / values[1:].mean(), values[0]


def fit_glm(table, X, exposure):
    """Return the index of a log-linear model with a year factor and the columns `X`."""
    years = pd.get_dummies(table.year).to_numpy(float)
    glm = TweedieRegressor(power=1.5, alpha=0, fit_intercept=False, solver="newton-cholesky")
    glm.fit(np.hstack([years, X - X.mean(axis=0)]), table.catch / exposure, np.sqrt(exposure))
    index = np.exp(glm.coef_[: years.shape[1]])
    return index / index.mean()


def time_index(table, *arguments, **options):
    start = time.process_time()
    index = xi.estimate_index(table, *arguments, n_jobs=1, **options)
    return index, time.process_time() - start


def compare_on_pcod(rscript):
    table = pd.read_csv(DATA_DIRECTORY / "pcod" / "pcod.csv")
    index, seconds = time_index(table, "density", inputs=["depth"])
    results = {"xiphias": (index.table.estimate.to_numpy(), seconds)}
    if rscript:
        results["mgcv"] = fit_gam(rscript, table, PCOD_GAM)
    for name, (estimate, seconds) in results.items():
        correlation = np.corrcoef(np.log(estimate), np.log(PCOD_REFERENCE))[0, 1]
        ratio = estimate.max() / estimate.min()
        print(f"pcod, {name}: correlation {correlation:.3f}, highest over lowest {ratio:.2f}, {seconds:.1f} CPU s")


def compare_on_fleets(rscript, fleet_count, first_seed):
    rows = []
    for seed in range(first_seed, first_seed + fleet_count):
        table, truth = simulate_fleet(seed)
        options = {"effort": "hooks", "inputs": ["sst", "month"], "cyclic": {"month": 12}, "seed": seed}
        index, seconds = time_index(table, **options)
        linear_inputs = np.hstack([table[["lat", "lon", "sst"]], pd.get_dummies(table.month, drop_first=True)])
        results = {
            "xiphias": (index.table.estimate.to_numpy(), seconds),
            "nominal": (index.table.nominal.to_numpy(), np.nan),
            "linear GLM": (fit_glm(table, linear_inputs.astype(float), table.hooks), np.nan),
            "true habitat": (fit_glm(table, np.empty((len(table), 0)), table.hooks * np.exp(table.habitat)), np.nan),
        }
        if rscript:
            results["mgcv"] = fit_gam(rscript, table, FLEET_GAM.format(""))
        if rscript and seed == first_seed:  # it is slow, and only it has intervals that allow for trips
            results["mgcv with trip effects, 1 fleet"] = fit_gam(
                rscript, table.assign(trip="t" + table.trip.astype(str)), FLEET_GAM.format(" + s(trip, bs = 're')")
            )
        coverage = ((index.table.lower <= truth) & (truth <= index.table.upper)).mean()
        for name, (estimate, seconds) in results.items():
            errors = np.log(estimate / truth)
            rows.append(
                (name, errors[-1] - errors[0], np.mean(errors**2), seconds, coverage if name == "xiphias" else None)
            )
    means = pd.DataFrame(rows, columns=["model", "trend", "error", "cpu_seconds", "coverage"]).groupby("model").mean()
    means = means.assign(trend=np.exp(means.trend), error=np.sqrt(means.error))
    print(means.rename(columns={"trend": "last over first / truth", "error": "RMS log error"}).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    arguments = parser.parse_args()
    compare_on_pcod(arguments.rscript)
    compare_on_fleets(arguments.rscript, arguments.fleets, arguments.first_seed)
