"""The tables of a sweep: one row per run, one row per setting, and the importance of each hyperparameter."""

from collections.abc import Sequence
from dataclasses import asdict
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.sweeps.jobs import Run
from xiphias.sweeps.setting import Setting
from xiphias.sweeps.spec import SweepSpec

FAILURE_STATUSES = ("diverged", "missing")
_MAX_LEVEL_COUNT = 12  # a numeric hyperparameter with more values is binned
_BIN_COUNT = 5


def build_runs_table(spec: SweepSpec, runs: Sequence[Run | None], scores: Floats | None) -> pd.DataFrame:
    """Build `SweepResult.runs` from `runs`, which has None for a missing run, and their `scores` if any."""
    run_counts = np.array(spec.list_run_counts())
    setting_indices = np.repeat(np.arange(len(run_counts)), run_counts)
    first_rows = (run_counts.cumsum() - run_counts)[setting_indices]
    seed_indices, fold_indices = np.divmod(np.arange(len(runs)) - first_rows, spec.fold_count)
    columns: dict[str, Any] = {
        "seed": np.array(spec.seeds)[seed_indices],
        "fold": fold_indices,
        "train_rms": np.fromiter((run.train_rms if run else nan for run in runs), float, len(runs)),
        "test_rms": np.fromiter((run.test_rms if run else nan for run in runs), float, len(runs)),
        "baseline_rms": np.fromiter((run.baseline_rms if run else nan for run in runs), float, len(runs)),
        "status": [run.status if run else "missing" for run in runs],
        "kernel": spec.kernel,
        "engine_version": spec.engine_version,
        "epochs_run": np.array([run.epoch_count if run else None for run in runs], float),
    }
    if any(setting.patience for setting in spec.settings):
        columns["best_epoch"] = np.array([run.best_epoch if run else None for run in runs], float)
    if spec.scoring:
        columns["test_score"] = scores
    return _build_settings_table(spec).take(setting_indices).reset_index().assign(**columns)


def get_score_column(spec: SweepSpec) -> str:
    """Return the column that ranks the settings."""
    return "test_score" if spec.scoring else "test_rms" if spec.held_out else "train_rms"


def build_summary_table(spec: SweepSpec, runs: pd.DataFrame) -> pd.DataFrame:
    """Build `SweepResult.summary` from `runs`, the result of `build_runs_table`.

    Settings with diverged or missing runs rank last, since their means omit those runs. A later round of successive
    halving ranks before an earlier one, whose scores are of other folds.
    """
    by_setting, rms_column = runs.groupby("setting"), "test_rms" if spec.held_out else "train_rms"
    seed_means = runs.groupby(["setting", "seed"])[rms_column].mean(skipna=False)
    columns = {
        "test_rms": by_setting["test_rms"].mean(),
        "test_rms_std": by_setting["test_rms"].std(),
        "seed_std": seed_means.groupby("setting").std(),
        "baseline_rms": by_setting["baseline_rms"].mean(),
        "train_rms": by_setting["train_rms"].mean(),
        "train_rms_std": by_setting["train_rms"].std(),
        "runs": by_setting.size(),
        **{status: (runs["status"] == status).groupby(runs["setting"]).sum() for status in FAILURE_STATUSES},
    }
    if spec.scoring:
        columns["test_score"] = by_setting["test_score"].mean()
        columns["test_score_std"] = by_setting["test_score"].std()
        columns["unscored"] = (runs["test_score"].isna() & (runs["status"] == "ok")).groupby(runs["setting"]).sum()
    summary = _build_settings_table(spec).assign(**columns)
    sort_keys = [summary[rms_column]]  # the last key takes precedence
    if spec.scoring:
        failed_counts = summary[["unscored", *FAILURE_STATUSES]].sum(axis=1)
        sort_keys += [summary["test_score"] * (-1 if spec.greater_is_better else 1), failed_counts]
    if spec.rounds:
        sort_keys.append(-summary["round"])
    return summary.take(np.lexsort([*sort_keys, summary["diverged"] + summary["missing"] > 0])).reset_index()


def compute_importance(spec: SweepSpec, summary: pd.DataFrame) -> pd.Series:
    """Return, for each hyperparameter that varies, the fraction of the variance of the ranks that it explains alone.

    The fraction is the adjusted R² of a one-way analysis of variance. Ranks keep a few very bad settings from
    dominating it. Of successive halving only the first round counts, since the later ones are selected.
    """
    compared = summary[(summary["missing"] == 0) & (summary["round"] == 0 if spec.rounds else True)]
    costs = compared[get_score_column(spec)] * (-1 if spec.greater_is_better else 1)
    ranks = costs.mask(compared["diverged"] > 0).rank(na_option="bottom").to_numpy()
    hyperparameters = pd.DataFrame([_list_hyperparameters(spec.settings[index]) for index in compared["setting"]])
    importance = {}
    for name, column in hyperparameters.items():
        values, value_ranks = column.dropna(), ranks[column.notna()]
        if values.nunique() < 2:
            continue
        is_binned = values.dtype.kind in "if" and values.nunique() > _MAX_LEVEL_COUNT
        codes = pd.factorize(pd.qcut(values, _BIN_COUNT, labels=False, duplicates="drop") if is_binned else values)[0]
        residuals = value_ranks - (np.bincount(codes, value_ranks) / np.bincount(codes))[codes]
        residual_variance = np.square(residuals).sum() / max(len(codes) - codes.max() - 1, 1)
        explained_variance = max(value_ranks.var(ddof=1) - residual_variance, 0.0) * (len(codes) - 1)
        importance[name] = explained_variance and explained_variance / (ranks.var() * len(ranks))
    return pd.Series(importance, dtype=float, name="importance").sort_values(ascending=False, kind="stable")


def _list_hyperparameters(setting: Setting) -> dict[str, Any]:
    """Return the values by grid key, with None for one that does not apply to the setting."""
    return (setting.get_values() | asdict(setting.optimizer)) | {
        "optimizer": type(setting.optimizer).__name__,
        "activation": setting.activation if setting.hidden else None,
        "patience": setting.patience or 0,
        "init_scale": -1.0 if setting.init_scale is None else setting.init_scale,
    }


def _build_settings_table(spec: SweepSpec) -> pd.DataFrame:
    # The optimiser is stored as its repr, so that the column can be grouped, sorted and written to a file.
    rows = [setting.get_values() | {"optimizer": repr(setting.optimizer)} for setting in spec.settings]
    table = pd.DataFrame(rows).astype({"init_scale": float, "patience": float, "validation": float})
    if table["patience"].isna().all():
        table = table.drop(columns=["patience", "validation"])
    if table["loss_parameter"].isna().all():
        table = table.drop(columns="loss_parameter")
    if spec.rounds:
        table["round"] = spec.rounds
    return table.rename_axis("setting")
