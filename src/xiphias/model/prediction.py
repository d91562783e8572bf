"""Validation of new rows: they are read as the training rows were, and limited to the training range."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xiphias._typing import Floats
from xiphias.datasets.columns import Column, read_days, read_numbers
from xiphias.datasets.dataset import Dataset
from xiphias.datasets.encoding import CategoricalEncoder, TableEncoder
from xiphias.datasets.positions import find_extent
from xiphias.datasets.sentinels import (
    SENTINELS,
    TEXT_SENTINELS,
    ValueRange,
    count_sentinels,
    describe_sentinels,
    mask_sentinels,
)
from xiphias.errors import InputError, TableWarning
from xiphias.tables import convert_to_labels, find_column, format_row_location
from xiphias.tables.column_metadata import ATTRS_KEY, ColumnMetadata, Region, get_column_metadata
from xiphias.tables.conversion import get_cell_units
from xiphias.tables.frames import normalize_name
from xiphias.tables.unit_conversion import are_equal_units, convert_units

_RANGE_MARGIN = 0.1  # as a fraction of the training range: values further outside it are flagged and clipped
_MAX_LISTED_LABEL_COUNT = 5


class ExtrapolationWarning(TableWarning):
    """Some inputs were far outside the training range, and were clipped."""


class Arc(NamedTuple):
    """The part of a cycle that the training values cover, with a margin at each end. In the input's units."""

    period: float
    start: float
    length: float

    @classmethod
    def from_values(cls, values: Floats, period: float) -> Arc:
        """Return the complement of the largest gap between the phases of `values`, which contain no NaN."""
        phases = np.unique(values % period)
        gaps = np.diff(phases, prepend=phases[-1] - period)
        index = int(gaps.argmax())
        length = period - gaps[index]
        # A gap that is no larger than another is the spacing of the samples, so the margins close it.
        margin = max(_RANGE_MARGIN * length, np.delete(gaps, index).max(initial=0.0) / 2) + 1e-9 * period
        return cls(period, float(phases[index] - margin), float(length + 2 * margin))

    def flag_outside(self, values: Floats) -> np.ndarray:
        """Return whether the phase of each value is outside the arc; False for NaN."""
        return (values - self.start) % self.period > self.length


class TrainingRange(NamedTuple):
    """The training values of a numeric input."""

    extent: ValueRange
    sentinels: list[float]
    is_date: bool
    units: str = ""  # empty if they are unknown
    region: Region | None = None  # the extent of the training rows or, without their positions, of the matched rows
    arc: Arc | None = None  # of a cyclic input, whose encoding is bounded, so it is never clipped

    @property
    def limits(self) -> tuple[float, float]:
        """The interval that new values are clipped to."""
        if self.arc:
            return -np.inf, np.inf
        margin = _RANGE_MARGIN * (self.extent.high - self.extent.low)
        return self.extent.low - margin, self.extent.high + margin

    def is_missing_value(self, sentinel: float) -> bool:
        """Return whether `sentinel` was read as missing in training, or would have been."""
        return sentinel in self.sentinels or self.extent.is_implausible_value(sentinel, 1)


class PredictionInputs(NamedTuple):
    columns: dict[str, Column]
    outside_range: dict[str, np.ndarray]  # per input, a flag per row
    notes: list[str]
    clipped_counts: dict[str, int]  # per input that had any, the number of clipped values


class InputColumn(NamedTuple):
    values: Column
    outside_range: np.ndarray
    missing: np.ndarray
    notes: list[str]


def compute_training_ranges(dataset: Dataset) -> dict[str, TrainingRange]:
    positions, region = dataset.positions, None
    if positions is not None and positions.is_geographic and positions.is_located.any():
        region = find_extent(*positions.values[positions.is_located].T)
    ranges = {}
    for name, column in dataset.columns.items():
        if isinstance(column, np.ndarray):
            values, metadata = column[~np.isnan(column)], dataset.column_metadata.get(name)
            # Recorded units no longer hold for a column that was transformed after matching.
            has_units = metadata and metadata.contains(values) and not metadata.may_be_rescaled(values)
            ranges[name] = TrainingRange(
                ValueRange.from_values(values),
                dataset.sentinels.get(name, []),
                name in dataset.date_inputs,
                metadata.units if metadata and has_units else "",
                region or (metadata.region if metadata else None),
                Arc.from_values(values, dataset.cyclic[name]) if name in dataset.cyclic else None,
            )
    return ranges


def convert_input_units(name: str, values: Floats, units: str, training_units: str, magnitude: float) -> Floats:
    """Convert an input to its training units, in which its size was `magnitude`. Unknown units convert nothing."""
    if not units or not training_units:
        return values
    converted = convert_units(values, units, training_units, magnitude)
    if converted is None:
        raise InputError(
            f"The model's input {name!r} was trained in units of {training_units}, but is given in {units}, which "
            "cannot be converted. Use the variable that the model was trained on or, if only the label is wrong, "
            "state the field's units with --units."
        )
    return converted


def convert_column_units(
    name: str, values: Floats, metadata: ColumnMetadata | None, training_units: str, magnitude: float
) -> Floats:
    """Convert a table's column to its training units, unless it was transformed after its units were recorded."""
    if not metadata or not metadata.units or not training_units or are_equal_units(metadata.units, training_units):
        return values
    if not metadata.contains(values[~np.isin(values, SENTINELS)]):
        return values
    converted = convert_input_units(name, values, metadata.units, training_units, magnitude)
    if metadata.may_be_rescaled(values) and np.nanmax(np.abs(converted)) < np.nanmax(np.abs(values)):
        raise InputError(
            f"{name!r} was matched in {metadata.units}, but its values may since have been converted to the model's "
            f"units, {training_units}. Convert it if they were not, and delete table.attrs[{ATTRS_KEY!r}] or the "
            "table's .units.json file."
        )
    return converted


def validate_prediction_inputs(
    table: pd.DataFrame, encoder: TableEncoder, ranges: dict[str, TrainingRange]
) -> PredictionInputs:
    """Read the model's inputs from `table`. The result for a row depends on that row alone."""
    inputs, metadata = PredictionInputs({}, {}, [], {}), get_column_metadata(table)
    for name, column_encoder in encoder.encoders.items():
        try:
            label = find_column(table, name)
        except InputError as error:
            raise InputError(f"The model needs the input {name!r}. {error}") from error
        if isinstance(column_encoder, CategoricalEncoder):
            values, outside_range, missing, notes = read_categorical_input(table, label, column_encoder.labels)
        else:
            values, outside_range, missing, notes = _read_numeric_input(table, label, ranges[name], metadata.get(label))
            if outside_range.any() and not ranges[name].arc:
                inputs.clipped_counts[name] = int(outside_range.sum())
        if missing.any() and not column_encoder.has_missing_indicator:
            notes.append(
                f"{label!r} has {missing.sum():,} missing value(s), and had none in training. "
                "They are imputed with the median, or the average category."
            )
            outside_range |= missing
        inputs.columns[name], inputs.outside_range[name] = values, outside_range
        inputs.notes.extend(notes)
    return inputs


def _read_numeric_input(
    table: pd.DataFrame, name: str, training_range: TrainingRange, metadata: ColumnMetadata | None
) -> InputColumn:
    extent, notes = training_range.extent, []
    if training_range.is_date:
        values = read_days(table, name)
    else:
        values, magnitude = read_numbers(table, name), max(abs(extent.low), abs(extent.high))
        values = convert_cell_units(table[name], values, training_range.units, magnitude, training_range.sentinels)
        counts = count_sentinels(values)
        if training_range.sentinels:  # a declared sentinel may be any number
            counts |= count_sentinels(values, training_range.sentinels)
        sentinel_counts = {value: count for value, count in counts.items() if training_range.is_missing_value(value)}
        notes = describe_sentinels({name: sentinel_counts})
        values = mask_sentinels(values, sentinel_counts)
        values = convert_column_units(name, values, metadata, training_range.units, magnitude)
    if training_range.arc:
        if (is_outside := training_range.arc.flag_outside(values)).any():
            notes.append(
                f"{name!r} is in a part of its cycle that the training rows do not cover, in {is_outside.sum():,} "
                "row(s). Those predictions are extrapolated."
            )
        return InputColumn(values, is_outside, np.isnan(values), notes)
    low, high = training_range.limits
    return InputColumn(values.clip(low, high), (values < low) | (values > high), np.isnan(values), notes)


def convert_cell_units(
    column: pd.Series, values: Floats, training_units: str, magnitude: float, sentinels: ArrayLike
) -> Floats:
    """Convert the `values` of cells such as 3000 cm, or of timedeltas, to the training units, except sentinels."""
    units = "hours" if column.dtype.kind == "m" and training_units else get_cell_units(column)
    if units in ("", training_units) or (units.startswith("degrees") and not training_units):
        return values
    if (converted := convert_units(values, units, training_units, magnitude)) is None:
        raise InputError(
            f"The model's input {column.name!r} is given in {units}, but was trained "
            f"{f'in {training_units}' if training_units else 'without a unit'}. "
            "Write its cells as plain numbers in the unit of the training table."
        )
    return np.where(np.isin(values, sentinels), values, converted)


def read_categorical_input(table: pd.DataFrame, name: str, training_labels: list[str]) -> InputColumn:
    codes, labels = pd.factorize(convert_to_labels(table, name))
    # A column that holds only "007" is read as the number 7, which identifies a category unless several equal it.
    shared_numbers = {number for number, count in Counter(map(format_as_number, training_labels)).items() if count > 1}
    if table[name].dtype.kind in "iuf" and (is_ambiguous := pd.Index(labels).isin(shared_numbers)).any():
        number, row = labels[is_ambiguous][0], int((codes == is_ambiguous.argmax()).argmax())
        raise InputError(
            f"Column {name!r} holds the number {number} in {format_row_location(table, row)}, "
            f"which may be any of {[label for label in training_labels if format_as_number(label) == number]}. "
            f"Pass the column as text, as read_table does with categories={name!r}."
        )
    code_by_label = dict.fromkeys(TEXT_SENTINELS, -1) | {
        key: code
        for normalize in (format_as_number, normalize_name, str)  # exact spellings come last, and take precedence
        for code, label in enumerate(training_labels)
        if (key := normalize(label)) == label or key not in shared_numbers
    }
    unknown_code, notes = len(training_labels), []
    training_codes = np.array(
        [*(code_by_label.get(label, code_by_label.get(normalize_name(label), unknown_code)) for label in labels), -1]
    )
    codes = training_codes[codes]
    if len(unknown_labels := labels[training_codes[:-1] == unknown_code]):
        listed = ", ".join(map(repr, unknown_labels[:_MAX_LISTED_LABEL_COUNT]))
        if len(unknown_labels) > _MAX_LISTED_LABEL_COUNT:
            listed += f" and {len(unknown_labels) - _MAX_LISTED_LABEL_COUNT:,} more"
        notes.append(
            f"{name!r} holds {listed} in {(codes == unknown_code).sum():,} row(s), never seen in training. "
            "They are encoded as the average of the known categories."
        )
    values = pd.Categorical.from_codes(codes, [*training_labels, object()])
    return InputColumn(values, codes == unknown_code, codes < 0, notes)


def format_as_number(label: str) -> str:
    try:
        return f"{float(label):.15g}"
    except ValueError:
        return label
