"""The data of a sweep: its inputs and target, split into folds that are each encoded on their own training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.architecture import OUTPUTS, OutputName
from xiphias.cross_validation import split_rows
from xiphias.datasets.columns import Columns
from xiphias.datasets.encoding import TableEncoder, check_encoded_size, fit_encoder
from xiphias.datasets.spatial_blocks import SpatialBlockKFold
from xiphias.errors import InputError, check_flag
from xiphias.network.labels import check_row_alignment, get_column_names, get_raw_labels
from xiphias.network.validation import convert_to_numeric
from xiphias.sweeps.encoded_network import read_input_columns
from xiphias.sweeps.jobs import Fold, TargetArrays, validate_inputs
from xiphias.sweeps.preparation import validate_target
from xiphias.sweeps.targets import SweepTarget, encode_class_indices
from xiphias.tables.frames import convert_to_pandas


@dataclass(eq=False)
class SweepData:
    """Validated inputs, target and splits.

    Attributes
    ----------
    inputs : ndarray of shape (row_count, input_count), or mapping of str to column
        Finite numbers, or typed columns that need an encoder.
    target : SweepTarget
        The values or classes, and the default output and loss.
    splits : sequence of (train, test)
        Row indices of each fold; the single pair (None, None) holds out no rows.
    notes : list of str
        Lines for the header of the summary.
    weight, offset : array-like of shape (row_count,), or None
        As in `TargetArrays`.
    groups : ndarray of int of shape (row_count,), or None
        Group codes, which early stopping keeps whole.
    normalize : bool
        Whether to standardise numeric inputs, and the target of a linear output.
    input_names, date_inputs : sequence of str
        The column names of numeric inputs, and those of the typed columns that are dates.
    from_dataset : bool
        Whether the inputs are those of a `Dataset`. Their encoder always soft-clips outliers, and their networks take
        encoded columns, since new rows need the dataset's cleaning too, which a `Model` has.
    """

    inputs: Floats | Columns
    target: SweepTarget
    splits: Sequence[tuple[Indices | None, Indices | None]]
    notes: list[str]
    weight: Any = None
    offset: Any = None
    groups: Indices | None = None
    normalize: bool = True
    input_names: Sequence[str] = ()
    date_inputs: Sequence[str] = ()
    from_dataset: bool = False
    _targets: dict[bool, TargetArrays] = field(default_factory=dict, init=False)

    @cached_property
    def encoders(self) -> list[TableEncoder | None]:
        """The encoder of each fold; None for numeric inputs."""
        return [self.fit_encoder(train) for train, _ in self.splits]

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds. Either all or none have held-out rows."""
        return [self.build_fold(encoder, *split) for encoder, split in zip(self.encoders, self.splits, strict=True)]

    def fit_encoder(self, rows: Indices | None) -> TableEncoder | None:
        """Fit the encoder on the training `rows`, or on all rows for None. Numeric inputs need none."""
        if not isinstance(self.inputs, Mapping):
            return None
        y, rows = self.target.y, np.arange(len(self.target.y)) if rows is None else rows
        if self.from_dataset:
            return TableEncoder.fit(self.inputs, rows)
        return fit_encoder(self.inputs, rows, y.reshape(len(y), -1) if self.target.output == "linear" else None)

    def build_fold(self, encoder: TableEncoder | None, train: Indices | None, test: Indices | None) -> Fold:
        """Encode the inputs with the result of `fit_encoder`, and split them into `train` and `test`."""
        inputs: Any = self.inputs
        X = encoder.transform(inputs) if encoder else inputs
        return Fold(X, train, test, self.normalize and not encoder, self.normalize, groups=self.groups)

    def estimate_loss_scale(self) -> float:
        """Return the order of magnitude of the loss, relative to that of a standardised target or of classes."""
        y = self.target.y.reshape(len(self.target.y), -1)
        if self.target.output == "exp":
            offset = validate_target(self.get_target("exp"), "exp", len(y)).offset
            exposure = np.ones((len(y), 1)) if offset is None else np.exp(offset - offset.max())[:, None]
            residuals = y - exposure * y.mean(axis=0) / exposure.mean()
            scale = float(np.square(residuals).mean() / (y.mean() or 1.0))  # the dispersion of the counts
        else:
            scale = y.var(axis=0).mean() if self.target.output == "linear" and not self.normalize else 1.0
        return float(10 ** np.round(np.log10(scale))) if 0 < scale < np.inf else 1.0

    def get_target(self, output: OutputName) -> TargetArrays:
        """Return the target encoded for the output activation `output`."""
        y, classes = self.target.y, self.target.classes
        is_one_hot = y.ndim == 1 and (OUTPUTS[output].is_multiclass or len(classes or ()) > 2)
        if is_one_hot not in self._targets:
            values = encode_class_indices(y) if is_one_hot else y
            self._targets[is_one_hot] = TargetArrays(values, self.weight, self.offset)
        return self._targets[is_one_hot]


def build_sweep_data(
    X: Any, y: Any, target: SweepTarget, cv: Any, groups: Any, sample_weight: Any, offset: Any, normalize: bool
) -> SweepData:
    """Validate the array arguments of `xi.sweep`, and split the rows. `target` is the validated form of `y`."""
    check_row_alignment(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
    normalize = check_flag("normalize", normalize)
    inputs: Floats | Columns
    if _needs_encoder(table := convert_to_pandas(X, "X")):
        if not normalize:
            raise InputError(
                "normalize=False needs finite numeric inputs, and X has categories, dates or missing values, which "
                "are encoded and scaled. Omit normalize, or convert X to numbers."
            )
        inputs, date_inputs = read_input_columns(table)
        check_encoded_size(inputs)
        row_count, input_names = len(next(iter(inputs.values()))), None
    else:
        inputs, date_inputs = validate_inputs(table), []
        row_count, input_names = len(inputs), get_column_names(X)
    if len(target.y) != row_count:
        raise InputError(
            f"y has shape {target.y.shape}, but must be a vector or matrix with the {row_count:,} rows of X. "
            "Pass one target per row."
        )
    # A splitter may look for positions or times in a table's columns.
    splitter_inputs = X if get_raw_labels(X) or isinstance(inputs, Mapping) else inputs
    if isinstance(cv, SpatialBlockKFold) and np.shape(groups)[1:] >= (2,):  # positions, not labels
        cv, groups = cv.split(splitter_inputs, target.y, groups), None
    splits = split_rows(cv, splitter_inputs, target.y, groups)
    group_codes = None if groups is None else pd.factorize(np.asarray(groups, object).reshape(-1))[0]
    notes = [note for note in (splits.description, target.note) if note]
    return SweepData(
        *(inputs, target, splits.pairs, notes, sample_weight, offset, group_codes, normalize),
        *(input_names or (), date_inputs),
    )


def _needs_encoder(X: Any) -> bool:
    """Return whether X is a table or matrix with categories, text, dates or missing values."""
    dtypes = X.dtypes if isinstance(X, pd.DataFrame) else [getattr(X, "dtype", None)]
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        return True
    try:
        values = convert_to_numeric("X", X)
    except InputError:
        # Ragged rows and sparse matrices are not encoded; `validate_inputs` reports them.
        cells = np.asarray(X, object)
        return cells.ndim == 2 or (cells.ndim == 1 and not any(np.ndim(cell) for cell in cells))
    return values.ndim in (1, 2) and bool(values.size) and bool(np.isnan(values.min()))
