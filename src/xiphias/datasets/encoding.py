"""Feature encoders: robust scaling with missing indicators and optional bins, and centred one-hot categories."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.datasets.binning import Bins, fit_bins
from xiphias.datasets.columns import Column, Columns
from xiphias.datasets.cyclic import CyclicEncoder
from xiphias.datasets.soft_clipping import apply_soft_clipping, is_linear_encoding_better
from xiphias.errors import InputError

MAX_ENCODED_COLUMNS = 5000
MAX_ENCODED_VALUES = 250_000_000  # 2 GB

_NORMAL_IQR = 1.349  # interquartile range of the standard normal distribution
_OUTLIER_THRESHOLD = 4.5  # scaled distance from the median
_MAX_RIDGE_ROWS = 5000
_MAX_RIDGE_WIDTH = 300  # a wider ridge regression costs as much as training a network
_CHUNK_VALUES = 2**18  # a chunk of rows stays in cache while its columns are written


@dataclass(frozen=True)
class NumericEncoder:
    """Scale by the median and interquartile range, soft-clip outliers, and impute missing values with the median."""

    center: float
    scale: float  # 0 for a constant column, which encodes as 0
    linear_limit: float  # scaled values beyond this magnitude are soft-clipped
    has_missing_indicator: bool
    bins: Bins | None = None  # of the scaled values; their columns come last

    @classmethod
    def fit(cls, values: Floats, soft_clip: bool = True) -> NumericEncoder:
        """Fit on training values. A column with outliers has no linear range, unless `soft_clip` is False."""
        sorted_values = np.sort(values)
        valid = sorted_values[: np.searchsorted(sorted_values, np.nan)]
        if not len(valid) or valid[-1] - valid[0] <= 1e-13 * abs(valid[0]):
            # A constant gives no information on other values, so they must not affect predictions.
            return cls(0.0, 0.0, 0.0, 0 < len(valid) < len(values))
        positions = np.array([0.25, 0.5, 0.75]) * (len(valid) - 1)
        lower = positions.astype(np.intp)
        q1, median, q3 = (valid[lower] + (positions - lower) * (valid[lower + 1] - valid[lower])).tolist()
        radius = max(median - valid[0], valid[-1] - median)
        relative_std = (valid / radius).std()  # unscaled squares might underflow
        scale = (q3 - q1) / _NORMAL_IQR if q3 - q1 > 1e-9 * radius else radius * relative_std
        linear_limit = radius / scale
        if linear_limit > _OUTLIER_THRESHOLD:
            scale, linear_limit = (scale, 0.0) if soft_clip else (radius * relative_std, 1 / relative_std)
        return cls(median, float(scale), float(linear_limit), len(valid) < len(values))

    @property
    def uses_soft_clipping(self) -> bool:
        """Whether values inside the training range are soft-clipped."""
        return bool(self.scale and not self.linear_limit)

    def get_feature_names(self, name: str) -> list[str]:
        """Name the encoded columns of the input `name`."""
        bin_names = [f"{name} (bin {index + 1})" for index in range(self.bin_count)]
        return [str(name), f"{name} (missing)"][: 1 + self.has_missing_indicator] + bin_names

    @property
    def bin_count(self) -> int:
        """The number of piecewise-linear columns."""
        return len(self.bins.means) if self.bins else 0

    def scale_values(self, values: Any) -> Floats:
        """Return the first encoded column of the float array `values`."""
        scaled = (values - self.center) / self.scale if self.scale else np.zeros(len(values))
        scaled[np.isnan(values)] = 0.0
        return apply_soft_clipping(scaled, self.linear_limit)

    def encode_into(self, values: Any, out: Floats) -> None:
        """Write the encoding of the float array `values` to `out`, of shape (row_count, feature_count)."""
        out[:, 0] = scaled = self.scale_values(values)
        if self.has_missing_indicator:
            out[:, 1] = np.isnan(values)
        if self.bins:
            out[:, -self.bin_count :] = self.bins.encode(scaled)


@dataclass(frozen=True)
class CategoricalEncoder:
    """One-hot encode and centre, so that an unseen label, which encodes as zeros, equals the training mean."""

    labels: list[str]
    frequencies: list[float]  # fraction of training rows per label, then of missing values if there were any

    @classmethod
    def fit(cls, values: pd.Categorical) -> CategoricalEncoder:
        """Fit on training values, ignoring categories that do not occur in them."""
        counts = np.roll(np.bincount(values.codes.astype(np.intp) + 1, minlength=len(values.categories) + 1), -1)
        return cls(list(values.categories[counts[:-1] > 0]), (counts[counts > 0] / len(values)).tolist())

    @property
    def has_missing_indicator(self) -> bool:
        """Whether the last encoded column flags missing values."""
        return len(self.frequencies) > len(self.labels)

    def get_feature_names(self, name: str) -> list[str]:
        """Name the encoded columns of the input `name`."""
        return [*(f"{name} = {label}" for label in self.labels), f"{name} (missing)"][: len(self.frequencies)]

    @cached_property
    def _label_indices(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def encode_into(self, values: Any, out: Floats) -> None:
        """Write the encoding of the Categorical `values` to `out`, of shape (row_count, feature_count)."""
        missing_index = len(self.labels) if self.has_missing_indicator else -1
        index_by_code = np.array([*(self._label_indices.get(label, -1) for label in values.categories), missing_index])
        feature_indices = index_by_code[values.codes]
        np.multiply((feature_indices >= 0)[:, None], np.negative(self.frequencies), out=out)
        known_rows = np.flatnonzero(feature_indices >= 0)
        out[known_rows, feature_indices[known_rows]] += 1.0


type ColumnEncoder = NumericEncoder | CategoricalEncoder | CyclicEncoder


class TableEncoder:
    """Encode typed columns as a network's input matrix.

    Attributes
    ----------
    encoders : dict of str to NumericEncoder, CategoricalEncoder or CyclicEncoder
        The fitted encoder of each input.
    feature_names : list of str
        The name of each encoded column.
    feature_slices : dict of str to slice
        The encoded columns of each input.
    """

    def __init__(self, encoders: dict[str, ColumnEncoder]) -> None:
        self.encoders = encoders
        self.feature_names: list[str] = []
        self.feature_slices: dict[str, slice] = {}
        for name, encoder in encoders.items():
            start = len(self.feature_names)
            self.feature_names += encoder.get_feature_names(name)
            self.feature_slices[name] = slice(start, len(self.feature_names))

    def __repr__(self) -> str:
        return f"TableEncoder(inputs={list(self.encoders)}, width={self.feature_count})"

    @classmethod
    def fit(cls, columns: Columns, rows: Indices | None = None, soft_clip: bool = True) -> TableEncoder:
        """Fit one encoder per column.

        Parameters
        ----------
        columns : mapping of str to ndarray or Categorical of shape (row_count,)
            The inputs.
        rows : ndarray of int, optional
            Indices of the training rows. Default: all rows.
        soft_clip : bool, default True
            If False, a column with outliers is also encoded linearly over its training range.
        """

        def fit_column(column: Column) -> ColumnEncoder:
            if isinstance(column, pd.Categorical):
                return CategoricalEncoder.fit(column)
            return NumericEncoder.fit(column, soft_clip)

        return cls({name: fit_column(column if rows is None else column[rows]) for name, column in columns.items()})

    def add_cycles(self, columns: Columns, rows: Indices, periods: Mapping[str, float]) -> TableEncoder:
        """Return a copy that encodes each input in `periods` on a circle, fitted on the training `rows`."""
        cyclic = {name: CyclicEncoder.fit(columns[name][rows], periods[name]) for name in periods if name in columns}
        return TableEncoder(self.encoders | cyclic)

    def add_bins(self, columns: Columns, rows: Indices, max_total_bin_count: int) -> TableEncoder:
        """Return a copy that also encodes numeric inputs on quantile bins.

        Parameters
        ----------
        columns : mapping of str to ndarray or Categorical of shape (row_count,)
            The inputs.
        rows : ndarray of int
            Indices of the training rows.
        max_total_bin_count : int
            The limit on the added columns, over all inputs.
        """
        numeric = {name: part for name, part in self.encoders.items() if isinstance(part, NumericEncoder)}
        scaled_columns = {name: part.scale_values(columns[name][rows]) for name, part in numeric.items()}
        bins = fit_bins(scaled_columns, max_total_bin_count)
        return TableEncoder(self.encoders | {name: replace(numeric[name], bins=bins[name]) for name in bins})

    @cached_property
    def unbinned_indices(self) -> Indices:
        """The indices of the encoded columns that are not bins."""
        is_unbinned = np.ones(self.feature_count, bool)
        for name, part in self.encoders.items():
            if isinstance(part, NumericEncoder):
                stop = self.feature_slices[name].stop
                is_unbinned[stop - part.bin_count : stop] = False
        return np.flatnonzero(is_unbinned)

    @property
    def uses_soft_clipping(self) -> bool:
        """Whether any input is soft-clipped inside its training range."""
        return any(isinstance(part, NumericEncoder) and part.uses_soft_clipping for part in self.encoders.values())

    @property
    def feature_count(self) -> int:
        """The number of encoded columns."""
        return len(self.feature_names)

    def transform(self, columns: Columns, rows: Indices | None = None) -> Floats:
        """Encode every input.

        Parameters
        ----------
        columns : mapping of str to ndarray or Categorical of shape (row_count,)
            The inputs.
        rows : ndarray of int, optional
            Indices of the rows to encode. Default: all rows.

        Returns
        -------
        ndarray of shape (len(rows), feature_count)
        """
        out = np.empty((len(next(iter(columns.values())) if rows is None else rows), self.feature_count))
        chunk_size = max(_CHUNK_VALUES // self.feature_count, 2048)
        for start in range(0, len(out), chunk_size):
            chunk = slice(start, start + chunk_size)
            for name, encoder in self.encoders.items():
                values = columns[name][chunk if rows is None else rows[chunk]]
                encoder.encode_into(values, out[chunk, self.feature_slices[name]])
        return out

    def encode(self, name: str, values: Column | Sequence[Any]) -> Floats:
        """Encode `values` of the single input `name`, as an array of shape (len(values), feature_count)."""
        encoder, block = self.encoders[name], self.feature_slices[name]
        column = pd.Categorical(values) if isinstance(encoder, CategoricalEncoder) else np.asarray(values, np.float64)
        out = np.empty((len(values), block.stop - block.start))
        encoder.encode_into(column, out)
        return out

    def to_json(self) -> list[dict[str, Any]]:
        """Return the `inputs` records of the model file. The keys are part of its format."""

        def serialize_encoder(name: str, encoder: ColumnEncoder) -> dict[str, Any]:
            if isinstance(encoder, CategoricalEncoder):
                return {"name": name, "labels": encoder.labels, "shares": encoder.frequencies}
            if isinstance(encoder, CyclicEncoder):
                return {"name": name, "period": encoder.period, "marks_gaps": encoder.has_missing_indicator}
            bins = encoder.bins and {
                "edges": encoder.bins.edges,
                "height": encoder.bins.height,
                "means": encoder.bins.means,
            }
            return {
                "name": name,
                "center": encoder.center,
                "scale": encoder.scale,
                "straight": encoder.linear_limit,
                "marks_gaps": encoder.has_missing_indicator,
            } | ({"bins": bins} if bins else {})

        return [serialize_encoder(name, encoder) for name, encoder in self.encoders.items()]

    @classmethod
    def from_json(cls, records: list[dict[str, Any]]) -> TableEncoder:
        """Rebuild an encoder from the `records` that `to_json` returned."""

        def deserialize_encoder(record: dict[str, Any]) -> ColumnEncoder:
            if "labels" in record:
                return CategoricalEncoder(labels=record["labels"], frequencies=record["shares"])
            if "period" in record:
                return CyclicEncoder(period=record["period"], has_missing_indicator=record["marks_gaps"])
            bins = record.get("bins")
            return NumericEncoder(
                center=record["center"],
                scale=record["scale"],
                linear_limit=record["straight"],
                has_missing_indicator=record["marks_gaps"],
                bins=Bins(tuple(bins["edges"]), bins["height"], tuple(bins["means"])) if bins else None,
            )

        return cls({record["name"]: deserialize_encoder(record) for record in records})


def check_encoded_size(columns: Columns) -> None:
    """Raise InputError if the encoded matrix would exceed the size limits."""
    row_count = len(next(iter(columns.values())))
    widths = {
        name: len(column.categories) if isinstance(column, pd.Categorical) else 1 for name, column in columns.items()
    }
    width, widest = sum(widths.values()), max(widths, key=widths.__getitem__)
    if width > MAX_ENCODED_COLUMNS or row_count * width > MAX_ENCODED_VALUES:
        hint = f": {widest!r} alone has {widths[widest]:,} categories" if widths[widest] > 1 else ""
        raise InputError(
            f"The inputs encode as {width:,} columns (one per category) of {row_count:,} rows, and the limits are "
            f"{MAX_ENCODED_COLUMNS:,} columns and {MAX_ENCODED_VALUES:,} values. Use fewer rows or inputs{hint}."
        )


def fit_encoder(columns: Columns, rows: Indices, y: Floats | None) -> TableEncoder:
    """Fit on the training `rows`, soft-clipping outliers unless a linear encoding predicts `y` better on those rows.

    `y` is a numeric target of shape (row_count, output_count), or None for other tasks, which always soft-clip.
    """
    clipped = TableEncoder.fit(columns, rows)
    if y is None or not clipped.uses_soft_clipping or clipped.feature_count > min(_MAX_RIDGE_WIDTH, len(rows) / 2):
        return clipped
    linear = TableEncoder.fit(columns, rows, soft_clip=False)
    sample = rows[:: math.ceil(len(rows) / _MAX_RIDGE_ROWS)]
    linear_inputs, clipped_inputs = linear.transform(columns, sample), clipped.transform(columns, sample)
    return linear if is_linear_encoding_better(linear_inputs, clipped_inputs, y[sample]) else clipped
