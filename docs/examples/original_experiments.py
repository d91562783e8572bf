"""The original study's experiments, on simulated data.

python docs/examples/original_experiments.py [OUTPUT_DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import xiphias as xi
from xiphias import figures
from xiphias.studies import garson

SEED_COUNT = 20
HIDDEN_SIZE = 8
TRAIN, HELD_OUT = slice(0, 2000), slice(2000, None)
ORIGINAL_RULE = xi.Backprop(rate=0.1)
OPTIMIZERS = {
    "original rule, rate 0.1": ORIGINAL_RULE,
    "original rule, rate 0.01": xi.Backprop(rate=0.01),
    "SCG": xi.SCG(),
}


def simulate_dataset():
    """Return ocean inputs, standardised on the training rows, and a binary target: a catch rate above the mean."""
    logbook = xi.simulate(sets=4000, seed=0)
    ocean, rate = logbook.loc[:, "sst":], 1000 * logbook["swordfish"] / logbook["hooks"]
    return (ocean - ocean[TRAIN].mean()) / ocean[TRAIN].std(), (rate > rate[TRAIN].mean()).to_numpy(float)


def create_networks(input_count, seed_count, **options):
    """Create sigmoid networks with one hidden layer and squared error, as in the original study."""
    return [xi.Network([input_count, HIDDEN_SIZE, 1], seed=seed, **options) for seed in range(seed_count)]


def format_median_and_range(values, format_spec=".3f"):
    minimum, median, maximum = np.quantile(values, [0, 0.5, 1], method="inverted_cdf")
    return f"{median:{format_spec}} ({minimum:{format_spec}} to {maximum:{format_spec}})"


def measure_untrained_rms(seed_count=SEED_COUNT):
    """Return the RMS of untrained networks, keyed by the standard deviation of the initial weights."""
    X, y = simulate_dataset()
    return {
        std: [network.rms(X, y) for network in create_networks(X.shape[1], seed_count, init_scale=std)]
        for std in (0.1, 1.0, 5.0)
    }


def train_on_permuted_target(seed_count=SEED_COUNT, epochs=20):
    """Train on a permuted target. Return the training RMS, the held-out RMS and the target's standard deviation."""
    X, y = simulate_dataset()
    y = np.random.default_rng(0).permutation(y)
    networks = create_networks(X.shape[1], seed_count, init_scale=5.0)
    for network in networks:
        network.train(X[TRAIN], y[TRAIN], ORIGINAL_RULE, epochs)
    rms_values = [[network.rms(X[split], y[split]) for network in networks] for split in (TRAIN, HELD_OUT)]
    return *rms_values, y.std()


def train_on_interaction(optimizer, row_count, seed_count=SEED_COUNT, epochs=3000):
    """Train on a pure interaction of two inputs. Return the learning curves and the target's standard deviation."""
    X = np.random.default_rng(0).standard_normal((row_count, 11))
    y = (X[:, 0] * X[:, 1] > 0).astype(float)
    networks = create_networks(X.shape[1], seed_count, init_scale=0.1)
    return [network.train(X, y, optimizer, epochs).rms for network in networks], y.std()


def count_plateau_epochs(curve, std):
    """Count the epochs until the training RMS is below 90% of the target's standard deviation; inf if it never is."""
    epochs_below = np.flatnonzero(curve < 0.9 * std)
    return epochs_below[0] + 1 if len(epochs_below) else np.inf


def train_with_each_seed(seed_count=SEED_COUNT, epochs=100):
    """Return networks that differ only in their seed, the input names, their held-out RMS and the baseline RMS."""
    X, y = simulate_dataset()
    networks = create_networks(X.shape[1], seed_count)
    for network in networks:
        network.train(X[TRAIN], y[TRAIN], ORIGINAL_RULE, epochs)
    baseline_rms = np.sqrt(np.mean((y[HELD_OUT] - y[TRAIN].mean()) ** 2))
    return networks, list(X.columns), [network.rms(X[HELD_OUT], y[HELD_OUT]) for network in networks], baseline_rms


def main(output_directory, seed_count=SEED_COUNT):
    output_directory.mkdir(parents=True, exist_ok=True)
    print(f"All data are simulated. Values are medians over {seed_count} seeds, with their range.")

    print("\n1. Untrained RMS")
    for std, rms_values in measure_untrained_rms(seed_count).items():
        print(f"   initial weights with standard deviation {std}: {format_median_and_range(rms_values)}")

    print("\n2. Unrelated data")
    for epochs in (20, 200):
        training_rms, held_out_rms, std = train_on_permuted_target(seed_count, epochs)
        print(f"   {epochs} epochs: training RMS {format_median_and_range(training_rms)}")
        print(f"   {epochs} epochs: held-out RMS {format_median_and_range(held_out_rms)}")
    print(f"   the target's standard deviation: {std:.3f}")

    print("\n3. The plateau")
    for row_count in (2000, 500):
        median_curves = {}
        for name, optimizer in OPTIMIZERS.items():
            curves, std = train_on_interaction(optimizer, row_count, seed_count)
            lengths = [count_plateau_epochs(curve, std) for curve in curves]
            median_curves[name] = curves[np.argsort(lengths)[(seed_count - 1) // 2]]
            print(f"   {row_count} rows, {name}: {format_median_and_range(lengths, '.0f')} epochs")
    ax = figures.plot_learning(median_curves, std, step=f"Epoch, or iteration of SCG ({row_count} simulated rows)")
    ax.set(xscale="log", ylabel="Training RMS (not held out)")
    figures.save_figure(ax, output_directory / "plateau.svg")

    print("\n4. Weights vary between runs")
    networks, inputs, rms_values, baseline_rms = train_with_each_seed(seed_count)
    correlations = np.corrcoef([network.parameters for network in networks])[np.triu_indices(seed_count, 1)]
    ranks = pd.DataFrame([garson(network) for network in networks], columns=inputs).rank(axis=1, ascending=False)
    print(f"   held-out RMS {format_median_and_range(rms_values)}, against {baseline_rms:.3f} for the baseline")
    print(f"   correlation between two runs' weights: {format_median_and_range(correlations, '.2f')}")
    print("   runs in which an input is among the four most important, by Garson's measure:")
    for name, count in (ranks <= 4).sum().sort_values(ascending=False).items():
        print(f"     {name}: {count}")
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    for seed, ax in enumerate(figure.subplots(1, 2)):
        figures.plot_network(networks[seed], inputs, f"good set (simulated), seed {seed}", ax=ax)
    figures.save_figure(figure, output_directory / "two-runs.svg")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "original-experiments"))
