"""The prediction task, and the target values that it implies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, get_args

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.architecture import OutputName
from xiphias.datasets.columns import MAX_MAGNITUDE, Column
from xiphias.datasets.filtering import FilteredRows
from xiphias.datasets.reading import EFFORT_UNIT, RawTarget, RoleValues, TypedTable
from xiphias.datasets.roles import ColumnRoles
from xiphias.errors import InputError, check_choice
from xiphias.families import FAMILY_NAMES, Family, FamilyName, select_family
from xiphias.losses import LossName
from xiphias.network.validation import encode_one_hot
from xiphias.tables.frames import normalize_name

type Task = Literal["auto", "good", "rate", "class", "value"]
type ResolvedTask = Literal["good", "above", "rate", "class", "value"]  # "above" is "good" without an effort

TASKS: tuple[Task, ...] = get_args(Task.__value__)
MAX_CLASSES = 100

_MIN_CATCH_ZERO_FRACTION, _MIN_CATCH_SKEWNESS = 0.1, 2.0

_POSITIVE_LABELS = {"yes", "y", "true", "t", "present", "presence", "good", "positive", "success", "high", "caught"}
_POSITIVE_LABELS |= {"oui", "o", "vrai", "présent", "présence", "bon"}
_NEGATIVE_LABELS = {"no", "n", "false", "absent", "absence", "bad", "poor", "negative", "none", "low"}
_NEGATIVE_LABELS |= {"non", "faux", "mauvais"}


@dataclass(frozen=True)
class TargetSpec:
    """What a model predicts.

    Attributes
    ----------
    name : str
        The target column.
    task : {"good", "above", "rate", "class", "value"}
        Whether the catch per unit effort ("good") or the value ("above") exceeds `threshold`; the catch per 1000
        units of effort; the class; or the value.
    effort : str or None
        The effort column.
    threshold : float or None
        In the target's units, per 1000 units of effort if there is an effort.
    classes : tuple
        The class labels. Of two, the second is the positive class.
    family : str or None
        The distribution of a rate's catch or of a value. None for classes, and in a model file that predates families,
        where a rate is Poisson and a value is Gaussian.
    """

    name: str
    task: ResolvedTask
    effort: str | None = None
    threshold: float | None = None
    classes: tuple[str | float, ...] = ()
    family: FamilyName | None = None

    @property
    def is_binary(self) -> bool:
        """Whether the prediction is a single probability."""
        return self.task in ("good", "above") or len(self.classes) == 2

    @property
    def output(self) -> OutputName:
        """The output activation for this task."""
        if self.is_binary:
            return "sigmoid"
        return "softmax" if self.classes else "linear" if self.loss == "squared" else "exp"

    @property
    def loss(self) -> LossName:
        """The loss for this task."""
        if self.family is not None:
            return Family(self.family).loss
        return "poisson" if self.task == "rate" else "squared" if self.task == "value" else "cross_entropy"

    @property
    def description(self) -> str:
        """A phrase for the predicted quantity, such as "whether cod per 1000 hooks is above 12"."""
        quantity = f"{self.name} per {EFFORT_UNIT:g} {self.effort}" if self.effort else self.name
        if self.threshold is not None:
            return f"whether {quantity} is above {self.threshold:.6g}"
        if self.is_binary:
            return f"whether {self.name} is {self.classes[1]} rather than {self.classes[0]}"
        return f"the class of {self.name}, among {len(self.classes)}" if self.classes else quantity


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """The usable rows of `table`, with the value to predict for each."""

    table: TypedTable
    values: RoleValues
    excluded_row_counts: dict[str, int]
    target: TargetSpec
    observed: Floats  # (row_count,), or one-hot (row_count, class_count) for three or more classes

    def take(self, indices: Indices) -> LabeledRows:
        """Reorder the rows."""
        return replace(self, values=self.values.take(indices), observed=self.observed[indices])


def validate_task(task: Task, effort: str | None, threshold: object) -> None:
    """Raise InputError if `task`, `effort` and `threshold` are invalid or inconsistent."""
    check_choice("task", task, TASKS)
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"threshold must be a finite number, not {threshold!r}.")
    if task == "rate" and effort is None:
        raise InputError("task='rate' predicts catch per unit effort, and effort is not set. Name the effort column.")
    if task in ("class", "value") and effort is not None:
        raise InputError(
            f"task={task!r} takes no effort, but effort={effort!r}. Omit effort, or set task to 'good' or 'rate'."
        )
    if task in ("rate", "class", "value") and threshold is not None:
        raise InputError(
            f"task={task!r} takes no threshold, but threshold={threshold}. Omit threshold, or set task to 'good'."
        )


def resolve_family_task(family: FamilyName | None, task: Task, effort: str | None, threshold: object) -> Task:
    """Return the task that a named family implies, or `task` if none is named."""
    if family is None or family == "auto":
        return task
    check_choice("family", family, FAMILY_NAMES)
    if task in ("good", "class") or threshold is not None:
        raise InputError(
            f"family={family!r} describes a number, but {'threshold' if task == 'auto' else f'task={task!r}'} asks for "
            "a class. Omit one of them."
        )
    return task if task != "auto" else "value" if effort is None else "rate"


def define_family(target: TargetSpec, family: FamilyName, y: Floats, locate_row: Callable[[int], str]) -> TargetSpec:
    """Add the family of a numeric task. `y` is the target column's values."""
    if target.task not in ("rate", "value"):
        return target
    if family == "auto" and target.task == "value":
        # Without an effort, a target counts as a catch only if it has the zeros and the long tail of one.
        skewness = np.mean(((y - y.mean()) / y.std()) ** 3)
        if np.mean(y == 0) < _MIN_CATCH_ZERO_FRACTION or skewness < _MIN_CATCH_SKEWNESS:
            family = "gaussian"
    return replace(target, family=select_family(family, y, target.name, locate_row))


def requires_numeric_target(task: Task, effort: str | None, threshold: float | None) -> bool:
    """Return whether text in the target column is an error rather than a class label."""
    return effort is not None or threshold is not None or task in ("good", "value")


def define_target(rows: FilteredRows, task: Task, threshold: float | None) -> LabeledRows:
    """Resolve `task`, and compute the value to predict for each row."""
    roles, raw_target = rows.table.roles, rows.values.raw_target
    _check_target_range(raw_target, roles)
    values = raw_target.numeric_values
    if task == "rate":
        target, observed = TargetSpec(roles.target, "rate", roles.effort), values
    elif task == "good" or roles.effort is not None or threshold is not None:
        target, observed = _define_threshold_target(values, rows.values.weights, roles, threshold)
    elif task == "value" or (task == "auto" and _is_continuous(raw_target.values)):
        target, observed = TargetSpec(roles.target, "value"), values
    else:
        target, observed = _define_class_target(raw_target.values, roles.target)
    return LabeledRows(rows.table, rows.values, rows.excluded_row_counts, target, observed)


def encode_classes(codes: np.ndarray, class_count: int) -> Floats:
    """Encode class codes as 0 or 1 for two classes, and as one-hot columns for more."""
    return codes.astype(np.float64) if class_count == 2 else encode_one_hot(codes, class_count)


def _is_continuous(column: Column) -> bool:
    return isinstance(column, np.ndarray) and len(pd.unique(column)) > 2


def _check_target_range(raw_target: RawTarget, roles: ColumnRoles) -> None:
    values = raw_target.numeric_values
    for column, unit in ((raw_target.values, ""), (values, f" per {EFFORT_UNIT:g} {roles.effort}")):
        if (column == column[0]).all():
            raise InputError(
                f"target={roles.target!r} is constant: {column[0]}{unit} in every usable row. "
                "Choose a target that varies."
            )
    if not 1 / MAX_MAGNITUDE < (value_range := np.ptp(values)) < 4 * MAX_MAGNITUDE:
        raise InputError(
            f"target={roles.target!r} has a range of {value_range:g}, which must be between {1 / MAX_MAGNITUDE:g} "
            f"and {4 * MAX_MAGNITUDE:g}. Change its units."
        )


def _define_threshold_target(
    values: Floats, weights: Floats | None, roles: ColumnRoles, threshold: float | None
) -> tuple[TargetSpec, Floats]:
    if threshold is None:
        weights = np.ones(len(values)) if weights is None else weights
        threshold = math.fsum(weights * values) / math.fsum(weights)
    threshold = float(threshold)
    is_above = values > threshold
    if is_above.all() or not is_above.any():
        raise InputError(
            f"With threshold={threshold:g}, {'every' if is_above.all() else 'no'} row is above the threshold, so the "
            f"target is constant. Choose a threshold of at least {values.min():g} and below {values.max():g}."
        )
    target = TargetSpec(roles.target, "above" if roles.effort is None else "good", roles.effort, threshold)
    return target, is_above.astype(np.float64)


def _define_class_target(column: Column, name: str) -> tuple[TargetSpec, Floats]:
    if isinstance(column, pd.Categorical):
        classes, codes = list(column.categories), column.codes
    else:
        numbers, codes = np.unique(column, return_inverse=True)
        classes = [int(number) if number.is_integer() else number for number in numbers.tolist()]
    if len(classes) > min(MAX_CLASSES, len(codes) / 2):
        raise InputError(
            f"target={name!r} has {len(classes):,} classes in {len(codes):,} rows, and the limit is the lower of "
            f"{MAX_CLASSES} and half the rows. Merge the rare classes, or choose another target."
        )
    if len(classes) == 2:
        first, second = (normalize_name(str(label)) for label in classes)
        if first in _POSITIVE_LABELS or second in _NEGATIVE_LABELS:
            classes, codes = classes[::-1], 1 - codes
    return TargetSpec(name, "class", classes=tuple(classes)), encode_classes(codes, len(classes))
