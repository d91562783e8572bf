"""The summary of a sweep, formatted as text."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, NamedTuple

import pandas as pd

from xiphias.optimizers import Optimizer
from xiphias.sweeps.setting import SETTING_NAMES, Setting
from xiphias.sweeps.spec import SweepSpec
from xiphias.sweeps.tables import FAILURE_STATUSES

_HELD_OUT_HEADINGS = {
    "test_rms": "held-out RMS",
    "test_rms_std": "SD",
    "seed_std": "seed SD",
    "baseline_rms": "baseline",
    "train_rms": "training RMS",
}
_TRAINING_HEADINGS = {"train_rms": "training RMS", "train_rms_std": "SD", "baseline_rms": "baseline"}
_DEFAULTS_OMITTED_FROM_HEADER = {
    "sparsity": 0.0,
    "bias": True,
    "init_scale": None,
    "patience": None,
    "validation": None,
    "loss_parameter": None,
}


class FormattedSummary(NamedTuple):
    """The summary as strings, for rendering as plain text or HTML.

    Attributes
    ----------
    header, footer : list of str
        Lines above and below the table.
    table : DataFrame of str
        One row per displayed setting.
    """

    header: list[str]
    table: pd.DataFrame
    footer: list[str]


def format_setting(setting: Setting, omitted_names: Collection[str] = ()) -> str:
    """List the hyperparameters of `setting`, except for `omitted_names` and unused ones."""
    return ", ".join(
        f"{name} {_format_value(value)}"
        for name, value in setting.get_values().items()
        if name not in omitted_names and (name, value) not in _DEFAULTS_OMITTED_FROM_HEADER.items()
    )


def format_settings(spec: SweepSpec, summary: pd.DataFrame) -> pd.DataFrame:
    """Format the hyperparameters that vary within the sweep.

    Parameters
    ----------
    spec : SweepSpec
        The sweep's definition.
    summary : DataFrame
        Rows of the result of `build_summary_table`.

    Returns
    -------
    DataFrame of str
        One row per row of `summary`, and one column per varying hyperparameter.
    """
    records = [spec.settings[index].get_values() for index in summary["setting"]]
    return pd.DataFrame(
        {name: [_format_value(record[name]) for record in records] for name in _find_varying_names(spec)}
    )


def format_summary(spec: SweepSpec, summary: pd.DataFrame, max_rows: int) -> FormattedSummary:
    """Format the best settings, with each error labelled as held out or not.

    Parameters
    ----------
    spec : SweepSpec
        The sweep's definition.
    summary : DataFrame
        The result of `build_summary_table`.
    max_rows : int
        Maximum number of settings to display.

    Returns
    -------
    FormattedSummary
    """
    table = _format_summary_table(spec, summary.head(max_rows))
    return FormattedSummary(_format_header(spec), table, _format_footer(spec, summary, max_rows))


def _find_varying_names(spec: SweepSpec) -> list[str]:
    records = [setting.get_values() for setting in spec.settings]
    names = [name for name in SETTING_NAMES if len({record[name] for record in records}) > 1]
    return names or ["hidden"]  # a single setting still needs a row label


def _format_summary_table(spec: SweepSpec, summary: pd.DataFrame) -> pd.DataFrame:
    table = format_settings(spec, summary)
    if spec.rounds:
        table[["round", "runs"]] = summary[["round", "runs"]].astype(str)
    if spec.scoring:
        table[f"held-out {spec.scoring}"] = [_format_score(value, 4) for value in summary["test_score"]]
    for column, heading in (_HELD_OUT_HEADINGS if spec.held_out else _TRAINING_HEADINGS).items():
        if column == "seed_std" and len(spec.seeds) == 1:
            continue
        values, digit_count = summary[column], 4
        if column.endswith("std"):  # a standard deviation at the level of rounding error is displayed as 0
            values, digit_count = values.mask(values < 1e-6 * summary["train_rms"], 0.0), 2
        table[heading] = [_format_score(value, digit_count) for value in values]
    for status in (*FAILURE_STATUSES, "unscored"):
        if status in summary and summary[status].any():
            table[status] = summary[status].astype(str)
    return table


def _format_header(spec: SweepSpec) -> list[str]:
    setting_count, seed_count, fold_count = len(spec.settings), len(spec.seeds), spec.fold_count
    factors = [_format_count(setting_count, "setting"), _format_count(seed_count, "seed")]
    if spec.held_out:
        factors.append(_format_count(fold_count, "fold"))
    fixed_values = format_setting(spec.settings[0], _find_varying_names(spec))
    product = ("at most " if spec.run_counts else "") + " x ".join(factors)
    return [
        f"{_format_count(spec.run_count, 'network')}: {product}, on the {spec.kernel} kernel.",
        *spec.notes,
        *([f"In every setting: {fixed_values}."] if fixed_values else []),
    ]


def _format_footer(spec: SweepSpec, summary: pd.DataFrame, max_rows: int) -> list[str]:
    lines = [f"{_format_count(len(summary) - max_rows, 'more setting')} not shown."] if len(summary) > max_rows else []
    if spec.held_out:
        lines.append(
            "Means and standard deviations (SD) over seeds and folds. "
            "The baseline is the held-out RMS of the training mean."
        )
        if spec.rounds and max(spec.rounds):
            lines.append("Later rounds rank first. An early round scores fewer folds, so compare within a round.")
        if len(summary) > 1:
            score_name = spec.scoring or "RMS"
            lines.append(
                f"The first row was selected by its held-out {score_name}, so expect slightly more error on new rows."
            )
    else:
        lines.append("No rows were held out: these are training errors, which do not estimate the error on new rows.")
    if diverged_count := int(summary["diverged"].sum()):
        lines.append(
            f"{_format_count(diverged_count, 'run')} diverged. "
            "Diverged runs are excluded from the means, and their settings rank last."
        )
    if spec.scoring and (unscored_count := int(summary["unscored"].sum())):
        # Runs are stored as they complete, and their scores when their batch does.
        cause = f"no stored {spec.scoring} yet" if summary["missing"].any() else f"no finite {spec.scoring}"
        lines.append(
            f"{_format_count(unscored_count, 'run')} had {cause}. "
            "They are excluded from its means, and a setting with more of them ranks lower."
        )
    if missing_count := int(summary["missing"].sum()):
        lines.append(
            f"{_format_count(missing_count, 'run')} not trained yet. Run the sweep again with this store to finish it."
        )
    return lines


def _format_value(value: Any) -> str:
    """Format a hyperparameter compactly. An optimiser shows its rate and its non-default arguments."""
    if isinstance(value, Optimizer):
        names = [
            field.name for field in fields(value) if field.name == "rate" or getattr(value, field.name) != field.default
        ]
        arguments = ", ".join(f"{name}={_format_value(getattr(value, name))}" for name in names)
        return type(value).__name__ + (arguments and f"({arguments})")
    if isinstance(value, tuple):
        return ",".join(map(_format_value, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _format_score(value: float, digit_count: int) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digit_count - 1) <= value < 1e9 else f"{value:#.{digit_count}g}"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
