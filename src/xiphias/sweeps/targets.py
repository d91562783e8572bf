"""The target of a sweep: its values or classes, and the output and loss that suit it."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from xiphias._typing import Floats
from xiphias.architecture import OutputName
from xiphias.errors import InputError, check_choice
from xiphias.losses import LossName
from xiphias.network.validation import check_finite, convert_to_numeric, encode_one_hot

MAX_CLASSES = 1000
_MAX_INFERRED_CLASSES = 30
_MIN_CLASS_SHARE = 0.2  # of an equal share of the rows; the largest value of a count is rarer

type SweepTask = Literal["auto", "class", "value"]


class SweepTarget(NamedTuple):
    """A validated target.

    Attributes
    ----------
    y : ndarray of shape (row_count,) or (row_count, output_count)
        Values, or indices into `classes`.
    output, loss : str
        The defaults of the settings whose grid names no output.
    classes : list or None
        The sorted labels, if `y` holds class indices.
    note : str
        A sentence for the summary that says how the target was interpreted; empty if it was taken as given.
    """

    y: Floats
    output: OutputName
    loss: LossName
    classes: list[Any] | None = None
    note: str = ""


def read_target(y: Any, task: SweepTask, has_offset: bool, has_grid: bool, names_output: bool) -> SweepTarget:
    """Validate `y`, and infer its output and loss.

    With a grid of the user's (`has_grid`), numbers from 0 to 1 keep the defaults of `Network`. If that grid sets the
    output (`names_output`), no numbers are renumbered as classes.
    """
    check_choice("task", task, ("auto", "class", "value"))
    if task == "class" and has_offset:
        raise InputError("offset applies to a count, and cannot be combined with task='class'. Omit one of them.")
    is_explicit = task == "auto" and (names_output or has_offset)
    if task == "class" or (task == "auto" and not has_offset and _holds_labels(y, is_explicit)):
        return _read_classes(y)
    values = convert_to_numeric("y", y).astype(np.float64, copy=False)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"y has shape {values.shape}, but must be a vector or matrix. Pass one target per row.")
    check_finite("y", values, y)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if has_offset:
        return SweepTarget(values, "exp", "poisson")
    if task == "auto" and has_grid and 0 <= values.min() <= values.max() <= 1:
        return SweepTarget(values, "sigmoid", "squared")
    if task == "auto" and not is_explicit:
        if values.ndim == 2 and np.isin(values, (0, 1)).all():
            return SweepTarget(values, "softmax" if (values.sum(axis=1) == 1).all() else "sigmoid", "cross_entropy")
        labels, counts = np.unique(values, return_counts=True)
        are_indices = labels[0] in (0, 1) and (np.diff(labels) == 1).all() and 2 < len(labels) <= _MAX_INFERRED_CLASSES
        if values.ndim == 1 and (
            len(labels) == 2 or (are_indices and counts.min() >= max(_MIN_CLASS_SHARE * counts.mean(), 2))
        ):
            target = _read_classes(values.astype(np.int64) if are_indices else y)
            hint = " If y is a quantity, pass task='value'." if are_indices else ""
            return target._replace(note=target.note + hint)
        if values.ndim == 1 and len(labels) <= _MAX_INFERRED_CLASSES and not (labels % 1).any():
            note = "y is treated as a quantity. If its values are classes, pass task='class'."
            return SweepTarget(values, "linear", "squared", note=note)
    return SweepTarget(values, "linear", "squared")


def encode_class_indices(y: Floats) -> Floats:
    """One-hot encode a vector of class indices, with at least two columns."""
    if (invalid := (y % 1 != 0) | (y < 0) | (y >= MAX_CLASSES)).any():
        raise InputError(
            f"y has {y[invalid.argmax()]:g} at row {invalid.argmax()}, but a softmax output needs class indices from "
            f"0 to {MAX_CLASSES - 1}. Number the classes from 0, or pass one column of probabilities per class."
        )
    return encode_one_hot(y, int(max(y.max(), 1)) + 1)


def _holds_labels(y: Any, prefers_numbers: bool) -> bool:
    """Return whether `y` is categorical or text. Mostly numeric text is a quantity with a typo, which is an error."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) and not prefers_numbers:
        return True
    try:
        values = np.asarray(y)
    except ValueError:  # ragged rows, which `convert_to_numeric` reports
        return False
    if values.dtype.kind not in "OUST" or values.shape[1:] not in ((), (1,)) or not values.ndim:
        return False
    labels = pd.Series(values.reshape(-1).astype(object)).dropna().drop_duplicates()
    is_number = pd.to_numeric(labels, errors="coerce").notna()
    return not is_number.all() and is_number.sum() <= _MAX_INFERRED_CLASSES


def _read_classes(y: Any) -> SweepTarget:
    labels = np.asarray(y, None if hasattr(y, "dtype") else object)  # a string dtype would make NaN "nan"
    if labels.shape[1:] not in ((), (1,)) or not labels.ndim or not labels.size:
        raise InputError(f"y has shape {labels.shape}, but class labels must be a vector. Pass one label per row.")
    codes, classes = pd.factorize(labels.reshape(-1), sort=True)
    if codes.min() < 0:
        raise InputError(f"y has a missing value at row {codes.argmin()}. Give that row a class, or drop it.")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} distinct label(s), and classification needs 2 to {MAX_CLASSES:,}. "
            "Check that y is the target, and merge rare classes."
        )
    names = classes.tolist()
    if len(names) == 2:
        note = f"y has two classes. The networks predict the probability of {names[1]!r}."
        return SweepTarget(codes.astype(np.float64), "sigmoid", "cross_entropy", names, note)
    note = f"y has {len(names)} classes. The networks predict one probability per class, in sorted order."
    return SweepTarget(codes.astype(np.float64), "softmax", "cross_entropy", names, note)
