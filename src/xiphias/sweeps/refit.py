"""Training after the search: the refit of a setting on all rows, and its learning curves."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pandas as pd

from xiphias.network import Network
from xiphias.sweeps.data import SweepData
from xiphias.sweeps.encoded_network import EncodedNetwork
from xiphias.sweeps.execution import run_jobs
from xiphias.sweeps.jobs import ExecutionOptions, Job, Run
from xiphias.sweeps.setting import Setting

_CURVE_POINT_COUNT = 50


class Retrainer(NamedTuple):
    """The data of a sweep, and where to train on it."""

    data: SweepData
    execution: ExecutionOptions

    def refit_setting(self, setting: Setting, runs: Sequence[Run], seed: int) -> Network | EncodedNetwork:
        """Train `setting` on all rows. Its cross-validation `runs` supply the epoch count of early stopping."""
        data = self.data
        if setting.patience is not None:
            setting = replace(setting, patience=None, epochs=median_high(run.best_epoch or 0 for run in runs))
        encoder = data.fit_encoder(None)
        job = Job(data.build_fold(encoder, None, None), data.get_target(setting.output), setting, seed)
        [run] = run_jobs([job], self.execution, "refit")
        network = run.build_network(data.input_names, data.offset is not None)
        return EncodedNetwork(network, encoder, data.date_inputs) if encoder and not data.from_dataset else network

    def compute_learning_curves(self, setting: Setting, seed: int) -> pd.DataFrame:
        """Return the mean RMS errors over the folds, at geometrically spaced epochs of one shared training per fold."""
        epochs = np.unique(np.geomspace(1, max(setting.epochs, 1), _CURVE_POINT_COUNT).round().astype(int))
        epochs, target = np.minimum(epochs, setting.epochs), self.data.get_target(setting.output)
        settings = [replace(setting, epochs=epoch_count) for epoch_count in epochs]
        jobs = [Job(fold, target, shortened, seed) for shortened in settings for fold in self.data.folds]
        errors = [(run.train_rms, run.test_rms, run.baseline_rms) for run in run_jobs(jobs, self.execution, "curves")]
        means = np.reshape(errors, (len(epochs), -1, 3)).mean(axis=1)
        return pd.DataFrame(means, pd.Index(epochs, name="epoch"), ["train_rms", "test_rms", "baseline_rms"])
