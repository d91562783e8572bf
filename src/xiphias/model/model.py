"""`Model`: a trained ensemble that predicts from a table."""

import warnings
from collections import Counter
from copy import deepcopy
from typing import Any, Self

import pandas as pd

from xiphias._typing import Floats, PathLike
from xiphias.datasets.columns import validate_table
from xiphias.datasets.encoding import CategoricalEncoder
from xiphias.datasets.targets import TargetSpec
from xiphias.errors import InputError, TableWarning, check_level
from xiphias.families import Family
from xiphias.model.ensemble import Ensemble
from xiphias.model.onnx import export_model
from xiphias.model.prediction import ExtrapolationWarning, validate_prediction_inputs
from xiphias.model.serialization import ModelState, read_model, write_model
from xiphias.tables.column_metadata import Region
from xiphias.tables.frames import Table, convert_from_pandas

_OLDER_FILE = "which this model lacks because an earlier release saved it. Train it again."


class Model:
    """An ensemble of networks, with the encoding of a table's columns.

    `xiphias.train` and `Model.load` create it. Its `repr` lists the rows and columns used, and its held-out error.

    Parameters
    ----------
    state : ModelState
        The trained state. Internal.
    """

    def __init__(self, state: ModelState) -> None:
        self._state = state

    @property
    def target(self) -> TargetSpec:
        """The target's `name`, `task`, `effort`, `threshold` and `classes`."""
        return self._state.target

    @property
    def ensemble(self) -> Ensemble:
        """The `encoder`, the `networks`, and their hyperparameters in `rungs`."""
        return self._state.ensemble

    @property
    def inputs(self) -> list[str]:
        """The names of the input columns."""
        return list(self.ensemble.encoder.encoders)

    @property
    def categories(self) -> dict[str, list[str]]:
        """The training labels of each categorical input."""
        encoders = self.ensemble.encoder.encoders.items()
        return {name: list(encoder.labels) for name, encoder in encoders if isinstance(encoder, CategoricalEncoder)}

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The minimum and maximum training value of each numeric input."""
        return {name: (extent.low, extent.high) for name, (extent, *_) in self._state.ranges.items()}

    @property
    def cyclic(self) -> dict[str, float]:
        """The length of the cycle of each cyclic input."""
        return {name: record.arc.period for name, record in self._state.ranges.items() if record.arc}

    @property
    def units(self) -> dict[str, str]:
        """The units of each input for which `xiphias.ocean.match` recorded them."""
        return {name: record.units for name, record in self._state.ranges.items() if record.units}

    @property
    def sampled_region(self) -> Region | None:
        """The (south, north, west, east) extent of the training rows, in degrees; None if it is unknown."""
        regions = [record.region for record in self._state.ranges.values() if record.region]
        return min(regions, key=lambda region: (region[1] - region[0]) * (region[3] - region[2]), default=None)

    @property
    def rows(self) -> int:
        """The number of training rows."""
        return self._state.metadata["rows"]

    @property
    def rms(self) -> float:
        """The held-out RMS from nested cross-validation, in the units of `predict`."""
        return self._state.metadata["rms"]

    @property
    def baseline_rms(self) -> float:
        """The held-out RMS of the training mean, on the same folds."""
        return self._state.metadata["baseline_rms"]

    @property
    def spatial_rms(self) -> float | None:
        """The RMS with whole spatial blocks held out; None if the training table had no positions."""
        return self._state.metadata.get("spatial_rms")

    @property
    def spatial_baseline_rms(self) -> float | None:
        """The held-out RMS of the training mean, on the same spatial folds; None without positions."""
        return self._state.metadata.get("spatial_baseline_rms")

    @property
    def family(self) -> Family | None:
        """The `name`, `parameter` and `dispersion` of the target's distribution; None for classes or an older file."""
        record = self._state.metadata.get("family")
        return Family(record["name"], record["parameter"], record["dispersion"]) if record else None

    @property
    def scores(self) -> dict[str, float]:
        """The held-out `rms`, `baseline_rms` and `deviance_explained`, and for classes `log_loss` and `auc`."""
        if "scores" not in self._state.metadata:
            raise InputError(f"scores needs held-out scores other than rms, {_OLDER_FILE}")
        return dict(self._state.metadata["scores"])

    @property
    def held_out(self) -> pd.Series | pd.DataFrame:
        """The out-of-fold predictions on the training table's index, as from `predict`; NaN for a row in no fold."""
        if self._state.held_out is None:
            raise InputError(
                "held_out is not stored in a model file, and this model was loaded from one. Read it from the result "
                "of xi.train."
            )
        return self._state.held_out.copy()

    @property
    def kernel(self) -> str:
        """The kernel build that trained it: avx512, avx2, sse2, neon, scalar or numpy."""
        return self._state.metadata["kernel"]

    def predict(self, table: Table) -> Any:
        """Predict the target for each row of a table.

        A numeric input is clipped to its training range, widened by a tenth on each side, so predictions are bounded.
        A cyclic input is not clipped.

        Parameters
        ----------
        table : pandas or polars DataFrame, or pyarrow Table
            Holds the columns in `inputs`, in any order. Other columns are ignored. A column from `match` is
            converted to the model's `units`; any other must be in its training units.

        Returns
        -------
        Series or DataFrame
            In the library of `table`, and on its rows: the value, the rate per 1000 units of effort, or the probability
            of the positive class. For three classes or more, a column of probabilities per class.

        Warns
        -----
        TableWarning
            For clipped values, unknown categories, missing-value sentinels, and missing values in an input that
            had none.
        """
        return convert_from_pandas(self._predict(table), table)

    def predict_interval(self, table: Table, level: float = 0.9) -> Table:
        """Predict an interval for each row's value, calibrated on the out-of-fold predictions.

        Parameters
        ----------
        table : pandas or polars DataFrame, or pyarrow Table
            As for `predict`.
        level : float, default 0.9
            The probability that a new value is in its interval, between 0 and 1. The two tails are equal.

        Returns
        -------
        DataFrame of shape (row_count, 2)
            `lower` and `upper`, in the units of `predict`, in the library of `table` and on its rows.
        """
        level = check_level(level)
        if self.target.task not in ("rate", "value"):
            raise InputError(
                f"predict_interval needs a numeric task, and this model predicts {self.target.description}. "
                "Train with task='rate' or task='value'."
            )
        if (calibration := self._state.calibration) is None:
            raise InputError(f"predict_interval needs out-of-fold predictions, {_OLDER_FILE}")
        predicted = self._predict(table)
        lower, upper = calibration.compute_limits(predicted.to_numpy(), level, self.target.output == "exp")
        return convert_from_pandas(pd.DataFrame({"lower": lower, "upper": upper}, predicted.index), table)

    def _predict(self, table: Table) -> pd.Series | pd.DataFrame:
        frame = validate_table(table, self.inputs)
        inputs = validate_prediction_inputs(frame, self.ensemble.encoder, self._state.ranges)
        for note in inputs.notes:
            warnings.warn(note, TableWarning, stacklevel=3)
        if inputs.clipped_counts:
            counts = ", ".join(f"{name!r} in {count:,} row(s)" for name, count in inputs.clipped_counts.items())
            warnings.warn(
                f"Some inputs are far outside the training range, and were clipped to its margin: {counts}. "
                "Check their units; Model.outside_range flags the rows.",
                ExtrapolationWarning,
                stacklevel=3,
            )
        return label_predictions(self.ensemble.predict_columns(inputs.columns), frame.index, self.target)

    def outside_range(self, table: Table) -> Table:
        """Flag the cells that are unlike the training data.

        Parameters
        ----------
        table : pandas or polars DataFrame, or pyarrow Table
            As for `predict`.

        Returns
        -------
        DataFrame of bool, of shape (row_count, input_count)
            True for a value outside the training range by over a tenth of its width, an unknown category, or a
            missing value in an input that had none. The range of a cyclic input is the part of the cycle in training.
        """
        frame = validate_table(table, self.inputs)
        inputs = validate_prediction_inputs(frame, self.ensemble.encoder, self._state.ranges)
        return convert_from_pandas(pd.DataFrame(inputs.outside_range, frame.index), table)

    def describe(self) -> list[str]:
        """Return lines of text on the rows and columns used, the networks, and the held-out error."""
        shape_counts = Counter("-".join(map(str, network.sizes)) for network in self.ensemble.networks)
        lines = [
            *self._state.description,
            f"Networks: an average of {' and '.join(f'{count} of {shape}' for shape, count in shape_counts.items())}",
            f"Held-out RMS: {_format_rms(self.rms, self.baseline_rms)}",
        ]
        if self.family and self.family.name != "gaussian" and "deviance_explained" in self.scores:
            lines.append(f"Held-out deviance explained: {self.scores['deviance_explained']:z.1%}; family {self.family}")
        if self.spatial_rms is not None and self.spatial_baseline_rms:
            comparison = _format_rms(self.spatial_rms, self.spatial_baseline_rms)
            lines.append(f"Held-out RMS in new areas (spatial blocks): {comparison}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of `describe` as JSON-serialisable values."""
        return deepcopy(self._state.metadata)

    def save(self, path: PathLike) -> None:
        """Write the model to a file, atomically.

        Parameters
        ----------
        path : str or path-like
            The file, with any suffix. It replaces only an earlier model file.
        """
        write_model(self._state, path)

    def to_onnx(self, path: PathLike) -> None:
        """Export the encoding and the networks as one ONNX graph. Requires the "onnx" extra.

        The graph has one input per column: float64 with NaN for missing values, or strings with "" for them. Dates
        are days since 1970-01-01. Its output, `prediction`, equals that of `predict`.

        Parameters
        ----------
        path : str or path-like
            Output file. It replaces only an earlier ONNX file.
        """
        export_model(self._state, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file. Loading never runs code from the file.

        Parameters
        ----------
        path : str or path-like
            A file that `save` wrote, in this release or an earlier one.

        Returns
        -------
        Model
        """
        return cls(read_model(path))

    def __repr__(self) -> str:
        return "\n".join(self.describe())


def label_predictions(predicted: Floats, index: pd.Index, target: TargetSpec) -> pd.Series | pd.DataFrame:
    """Return `predicted` on `index`, named after the target or its classes."""
    if predicted.ndim == 1:
        return pd.Series(predicted, index, name=target.name, copy=False)
    return pd.DataFrame(predicted, index, list(target.classes), copy=False)


def _format_rms(rms: float, baseline_rms: float) -> str:
    gain = 1 - rms / baseline_rms
    return f"{rms:.4g}, against {baseline_rms:.4g} for a constant ({abs(gain):.1%} {'lower' if gain > 0 else 'higher'})"
