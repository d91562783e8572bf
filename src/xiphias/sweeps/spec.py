"""The definition of a sweep without its data, and its JSON form in the store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xiphias.sweeps.setting import Setting

# The stored key of each field that format version 1 lacks. A field at its default is omitted.
_OPTIONAL_KEYS = {
    "run_counts": "run_counts",
    "rounds": "rounds",
    "scoring": "scoring",
    "greater_is_better": "greater_is_better",
    "classes": "classes",
    "encoders": "encoders",
    "date_inputs": "date_columns",
    "has_offset": "has_offset",
}


class SweepSpec(NamedTuple):
    """The definition of a sweep, without its data. Its runs are ordered by setting, then seed, then fold.

    Attributes
    ----------
    settings : list of Setting
        Distinct settings, in the order in which they were proposed.
    seeds : list of int
        Seeds of each setting.
    fold_count : int
        Number of folds.
    held_out : bool
        Whether the folds have held-out rows.
    kernel : str
        Name of the kernel build.
    engine_version : int
        Version of the engine's arithmetic.
    notes : list of str
        Lines for the header of the summary.
    input_names : sequence of str, default ()
        Column names of a numeric X, if it had any.
    run_counts : list of int or None, default None
        For each setting, how many of the first (seed, fold) pairs it has a run for. None is all of them.
    rounds : list of int or None, default None
        For each setting, its round of successive halving, from 0. None for another search.
    scoring : str or None, default None
        Name of the score that ranks the settings. None is the RMS error.
    greater_is_better : bool, default False
        The direction of that score.
    classes : list or None, default None
        The labels of a classification target.
    encoders : list or None, default None
        For each fold, the JSON records of its `TableEncoder`. None if the networks take X as it is.
    date_inputs : list of str or None, default None
        The encoded inputs that are dates.
    has_offset : bool, default False
        Whether the networks were trained with an offset.
    """

    settings: list[Setting]
    seeds: list[int]
    fold_count: int
    held_out: bool
    kernel: str
    engine_version: int
    notes: list[str]
    input_names: Sequence[str] = ()
    run_counts: list[int] | None = None
    rounds: list[int] | None = None
    scoring: str | None = None
    greater_is_better: bool = False
    classes: list[Any] | None = None
    encoders: list[Any] | None = None
    date_inputs: list[str] | None = None
    has_offset: bool = False

    @property
    def run_count(self) -> int:
        """The number of runs."""
        return sum(self.list_run_counts())

    def list_run_counts(self) -> list[int]:
        """Return the number of runs of each setting."""
        return self.run_counts or [len(self.seeds) * self.fold_count] * len(self.settings)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serialisable record that the store keeps in its `layout` column."""
        return {
            "settings": [setting.to_json() for setting in self.settings],
            "seeds": self.seeds,
            "folds": self.fold_count,
            "held_out": self.held_out,
            "kernel": self.kernel,
            "engine_version": self.engine_version,
            "notes": self.notes,
            "columns": self.input_names,
        } | {key: value for name, key in _OPTIONAL_KEYS.items() if (value := getattr(self, name))}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> SweepSpec:
        """Build a sweep's definition from `record`, the result of `to_json`."""
        return cls(
            settings=[Setting.from_json(setting) for setting in record["settings"]],
            seeds=record["seeds"],
            fold_count=record["folds"],
            held_out=record["held_out"],
            kernel=record["kernel"],
            engine_version=record["engine_version"],
            notes=record["notes"],
            input_names=record.get("columns", ()),
            **{name: record[key] for name, key in _OPTIONAL_KEYS.items() if key in record},
        )
