"""One pass over a field's files, which samples every quantity and lag for every row."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from xiphias.errors import InputError
from xiphias.ocean.calendars import CYCLE_DAYS
from xiphias.ocean.field import DerivedColumn, Quantity
from xiphias.ocean.interpolation import get_full_turn
from xiphias.ocean.periods import StepCoverage
from xiphias.ocean.physics import EQUATORIAL_BAND, check_sea_level
from xiphias.ocean.reader import FieldReader, TimeSteps


class MissingReason(IntEnum):
    """Why a row has no value. If several time steps cover the row, the highest member is reported."""

    NO_POSITION = 0
    NO_DATE = 1
    OUTSIDE_PERIOD = 2
    OUTSIDE_AREA = 3
    LAND_OR_NO_DATA = 4
    NEAR_EQUATOR = 5
    NONE = 6


def sample_field(
    reader: FieldReader, columns: Sequence[DerivedColumn], lat: np.ndarray, lon: np.ndarray, days: np.ndarray
) -> dict[DerivedColumn, tuple[np.ndarray, np.ndarray]]:
    """Return each column's values and missing reasons. `lat` and `lon` have the shape (row_count, point_count)."""
    quantities = list(dict.fromkeys(column.quantity for column in columns))
    lags = list(dict.fromkeys(column.lag for column in columns))
    if reader.interpolation != "linear" and quantities != [Quantity()]:
        raise InputError(
            f"{reader.name} holds {'classes' if reader.interpolation == 'nearest' else 'directions'}, which have no "
            f"gradient or currents. Remove it from those options, or give --interpolation {reader.name}=linear."
        )
    if any(quantity.current for quantity in quantities):
        check_sea_level(reader.units, reader.name)
    target_days = reader.convert_days(days + np.array(lags)[:, None])
    while True:
        accumulator = _SampleAccumulator(reader, quantities, lat, lon, target_days)
        for steps in reader.iterate_time_steps():
            accumulator.add_time_steps(steps)
        if not reader.update_inferred_period():
            break
    accumulator.check_conflicts()
    return {
        column: accumulator.get_result(quantities.index(column.quantity), lags.index(column.lag)) for column in columns
    }


class _SampleAccumulator:
    """Running sums of shape (quantity_count, sample_count), where a sample is one row at one lag.

    Among the steps that cover a day, those with the nearest reference day are used. The sub-daily steps of one product
    form a series, which is averaged. Steps of different series must agree, as tiles and duplicate files do.
    """

    def __init__(
        self, reader: FieldReader, quantities: list[Quantity], lat: np.ndarray, lon: np.ndarray, days: np.ndarray
    ) -> None:
        self.reader, self.quantities, self.lat, self.lon, self.days = reader, quantities, lat, lon, days.ravel()
        has_position = np.tile(np.isfinite(lat + lon).all(axis=1), len(days))
        usable = np.flatnonzero(has_position & np.isfinite(self.days))
        self.sample_order = usable[np.argsort(self.days[usable], kind="stable")]
        self.sorted_days = self.days[self.sample_order]
        reasons = np.where(np.isnan(self.days), MissingReason.NO_DATE, MissingReason.OUTSIDE_PERIOD)
        reasons[~has_position] = MissingReason.NO_POSITION
        self.reasons = np.tile(reasons.astype(np.int8), (len(quantities), 1))
        shape = self.reasons.shape
        self.sums = np.zeros(shape, complex if reader.interpolation == "circular" else float)
        self.counts: np.ndarray = np.zeros(shape, np.int32)
        self.series = np.zeros(shape, np.int32)
        self.distances = np.full(shape, np.inf, np.float32)
        self.time_bits: np.ndarray = np.zeros(shape, np.uint64)  # one bit per time of day that is in the sum
        self.series_by_key: dict[tuple, int] = {}
        self.series_labels: list[str] = []
        self.bit_by_second: dict[int, int] = {}
        self.timestamps: set[float] = set()
        self.conflict: str | None = None

    def add_time_steps(self, steps: TimeSteps) -> None:
        ranges = self.reader.find_ranges(steps.coverage, self.sorted_days)
        needed = np.flatnonzero((ranges[..., 1] > ranges[..., 0]).any(axis=1)).tolist()
        product = steps.identify_product() if needed else ""
        for step in needed:
            samples = np.concatenate([self.sample_order[start:stop] for start, stop in ranges[step]])
            values, reasons = self._sample_step(steps, step, samples % len(self.lat))
            self.reasons[:, samples] = np.maximum(self.reasons[:, samples], reasons)
            self._accumulate(values, samples, steps, step, product)

    def check_conflicts(self) -> None:
        """Raise InputError if two series disagreed. Only the last pass counts, because it has the final periods."""
        if self.conflict:
            raise InputError(self.conflict)

    def get_result(self, quantity: int, lag: int) -> tuple[np.ndarray, np.ndarray]:
        index = np.s_[quantity, lag * len(self.lat) : (lag + 1) * len(self.lat)]
        values, reasons = _divide_by_count(self.sums[index], self.counts[index]), self.reasons[index]
        if self.reader.interpolation == "circular":
            is_undefined = np.abs(values) < 1e-9  # opposite directions have no mean
            turns = (np.angle(values) / (2 * np.pi)).round(14) % 1
            values = np.where(is_undefined, np.nan, turns * get_full_turn(self.reader.units))
            reasons = np.where(is_undefined, MissingReason.LAND_OR_NO_DATA, reasons)
        return values, reasons

    def _sample_step(self, steps: TimeSteps, step: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean over each row's points, or their most frequent class, and the missing reasons."""
        lat, method = self.lat[rows], self.reader.interpolation
        values, is_inside = steps.variable.sample(step, lat.ravel(), self.lon[rows].ravel(), self.quantities, method)
        values, is_inside = values.reshape(-1, *lat.shape), np.asarray(is_inside.reshape(lat.shape).all(axis=1))
        is_current = np.array([[[bool(quantity.current)]] for quantity in self.quantities])
        is_equatorial = is_current & (np.abs(lat) < EQUATORIAL_BAND)
        is_valid = np.isfinite(values) & ~is_equatorial & is_inside[:, None]
        if method == "nearest":
            frequencies = (values[..., None] == values[..., None, :]).sum(axis=3)
            is_valid &= np.arange(lat.shape[1]) == frequencies.argmax(axis=2)[..., None]
        means = _divide_by_count(np.where(is_valid, values, 0).sum(axis=2), is_valid.sum(axis=2))
        reasons = np.where(is_equatorial.any(axis=2), MissingReason.NEAR_EQUATOR, MissingReason.LAND_OR_NO_DATA)
        reasons = np.where(is_inside, reasons, MissingReason.OUTSIDE_AREA)
        return means, np.where(np.isfinite(means), MissingReason.NONE, reasons)

    def _compute_distances(self, samples: np.ndarray, coverage: StepCoverage, step: int) -> np.ndarray:
        """Return the rank of one step for each sample: the lowest rank is used."""
        offsets = self.days[samples] - coverage.reference_days[step]
        distances = np.abs(offsets) + 0.5 * (offsets < 0)  # of two equally near composites, the earlier
        if self.reader.is_climatology:  # a month takes precedence over its season, and a season over the year
            offsets = (offsets + CYCLE_DAYS / 2) % CYCLE_DAYS - CYCLE_DAYS / 2
            distances = np.abs(offsets) + 0.5 * (offsets < 0) + CYCLE_DAYS * (np.ptp(coverage.days[step]) // 20)
        if self.reader.interpolation == "nearest" and not coverage.is_complete[step]:
            distances += 0.5 * abs(coverage.timestamps[step] % 1 - 0.4999)  # classes come from the step nearest noon
        return distances.astype(np.float32)

    def _accumulate(self, values: np.ndarray, samples: np.ndarray, steps: TimeSteps, step: int, product: str) -> None:
        timestamp, label = float(steps.coverage.timestamps[step]), steps.variable.source.label
        is_complete = bool(steps.coverage.is_complete[step])
        # A step that stands for whole days is never averaged with one from another file.
        key = (label if is_complete else product, steps.coverage.reference_days[step])
        if (series := self.series_by_key.setdefault(key, len(self.series_labels))) == len(self.series_labels):
            self.series_labels.append(label)
        second = round(np.nan_to_num(timestamp) % 1 * 86400)
        time_bit = np.uint64(1 << self.bit_by_second.setdefault(second, len(self.bit_by_second) % 64))
        is_repeated = timestamp in self.timestamps
        self.timestamps.add(timestamp)
        step_distances = self._compute_distances(samples, steps.coverage, step)
        for quantity, step_values in enumerate(values):
            sums, counts, time_bits = self.sums[quantity], self.counts[quantity], self.time_bits[quantity]
            previous_distances, has_value = self.distances[quantity, samples], np.isfinite(step_values)
            is_nearer = has_value & (step_distances < previous_distances)
            replaced = samples[is_nearer]
            sums[replaced], counts[replaced], time_bits[replaced] = step_values[is_nearer], 1, time_bit
            self.distances[quantity, replaced], self.series[quantity, replaced] = step_distances[is_nearer], series
            if not (is_tied := has_value & (step_distances == previous_distances)).any():
                continue
            tied, tied_values = samples[is_tied], step_values[is_tied]
            is_same_series = self.series[quantity, tied] == series
            is_duplicate = is_repeated & (time_bits[tied] & time_bit > 0)
            is_added = is_same_series & ~is_duplicate & (self.reader.interpolation != "nearest")
            # A duplicate of one of several averaged steps cannot be compared with their sum.
            is_compared = ~is_added & ~(is_same_series & (counts[tied] > 1))
            differs = is_compared & ~np.isclose(tied_values, sums[tied] / counts[tied], rtol=1e-5, atol=1e-12)
            if differs.any() and not self.conflict:
                sample = tied[differs.argmax()]
                date = f"for {self.reader.format_day(self.days[sample])}" * self.reader.is_time_dependent
                self.conflict = (
                    f"{self.reader.name} has two different fields {date or 'with no date'}: in "
                    f"{self.series_labels[self.series[quantity, sample]]} and in {label}. Keep one of them."
                )
            sums[tied[is_added]] += tied_values[is_added]
            counts[tied[is_added]] += 1
            time_bits[tied[is_added]] |= time_bit


def _divide_by_count(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
