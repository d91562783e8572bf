"""Rprop with early stopping on PROBEN1, beside Prechelt's published errors: python -m benchmarks.proben1 DIRECTORY"""

import sys
from pathlib import Path

import numpy as np

import xiphias as xi

# Hidden layers, and the mean and deviation of the test error in percent: Prechelt (1994), tables 7 and 10.
PUBLISHED = {
    "cancer1": ((4, 2), 1.38, 0.49),
    "card1": ((32,), 14.05, 1.03),
    "diabetes1": ((32,), 24.10, 1.91),
    "glass1": ((16, 8), 32.70, 5.34),
    "heart1": ((32,), 19.72, 0.96),
    "thyroid1": ((16, 8), 2.38, 0.35),
}


def load_splits(path):
    lines = path.read_text().splitlines()
    header = {key: int(value) for key, value in (line.split("=") for line in lines[:7])}
    ends = np.cumsum([header["training_examples"], header["validation_examples"]])
    return [np.hsplit(part, [header["bool_in"] + header["real_in"]]) for part in np.split(np.loadtxt(lines[7:]), ends)]


def held_out_errors(directory, name, run_count):
    training, validation, (X, y) = load_splits(Path(directory) / f"{name}.dt")
    errors = []
    for seed in range(run_count):
        net = xi.Network([X.shape[1], *PUBLISHED[name][0], y.shape[1]], output="linear", normalize=False, seed=seed)
        net.train(*training, xi.Rprop(), 3000, validation=validation, patience=300)
        errors.append(100 * np.mean(net.predict(X).argmax(axis=1) != y.argmax(axis=1)))
    return np.array(errors)


if __name__ == "__main__":
    print("| table | hidden | published test error, % | xiphias, held out, % |\n| --- | --- | --- | --- |")
    for name, (hidden, mean, deviation) in PUBLISHED.items():
        errors = held_out_errors(sys.argv[1], name, 60)
        summary = f"{errors.mean():.2f} ± {errors.std():.2f}"
        print(f"| {name} | {', '.join(map(str, hidden))} | {mean:.2f} ± {deviation:.2f} | {summary} |")
