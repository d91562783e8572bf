"""The days that each time step of a field covers, inferred from the time coordinates of all its files."""

import re
from typing import NamedTuple

import numpy as np

from xiphias.errors import InputError
from xiphias.ocean.calendars import (
    CYCLE_DAYS,
    MODEL_CALENDARS,
    compute_month_bounds,
    convert_to_cycle_days,
    convert_to_cycle_ranges,
    find_real_days,
)
from xiphias.ocean.overlaps import check_single_product
from xiphias.ocean.time_axis import TimeCoordinate

_NAMED_PERIODS = ("day", "month", "season", "climatology", "always")
_COMPOSITE_PERIOD = re.compile(r"([1-9]\d{0,3})d-(start|middle)")


class StepCoverage(NamedTuple):
    """The time steps of one dataset, in days since 1970-01-01 or, for a climatology, in days of a leap year."""

    timestamps: np.ndarray  # shape (step_count,)
    days: np.ndarray  # shape (step_count, 2): the half-open range of days that each step covers
    reference_days: np.ndarray  # where steps overlap, the one with the nearest reference day is used
    is_complete: np.ndarray  # the step stands for whole days, unlike a sub-daily step


class _Assumptions(NamedTuple):
    period: str = "day"  # of the timestamps that have no bounds
    has_inherited_bounds: bool = False
    has_inclusive_bounds: bool = False


class PeriodResolver:
    """Assigns days to time steps, on assumptions that `update_assumptions` revises from the steps resolved so far."""

    def __init__(self, name: str, period: str | None) -> None:
        if period not in (None, *_NAMED_PERIODS) and not _COMPOSITE_PERIOD.fullmatch(str(period)):
            raise InputError(
                f"period of {name} must be {', '.join(_NAMED_PERIODS)}, or a number of days and the timestamp's "
                f"position in them, such as 8d-start or 7d-middle; not {period!r}."
            )
        self._name, self._period = name, None if period == "climatology" else period
        self._assumptions = _Assumptions()
        self._coordinates: list[TimeCoordinate] = []
        self._labels: list[str] = []

    def resolve(self, coordinate: TimeCoordinate | None, label: str) -> StepCoverage:
        """Return the coverage of each step of the dataset `label`. None stands for a time-invariant field."""
        if coordinate is None:
            return StepCoverage(np.zeros(1), np.array([[-np.inf, np.inf]]), np.zeros(1), np.ones(1, bool))
        self._coordinates.append(coordinate)
        self._labels.append(label)
        timestamps, bounds = coordinate.timestamps, self._get_bounds(coordinate, self._assumptions.has_inherited_bounds)
        if bounds is None:
            days = _convert_period_to_days(timestamps, self._period or self._assumptions.period)
            spacings = np.diff(np.sort(timestamps[np.isfinite(timestamps)]))
            is_complete = (days[:, 1] - days[:, 0] > 1) | (len(spacings) > 0 and spacings.min() > 0.9)
        else:
            days = _convert_bounds_to_days(bounds, self._assumptions.has_inclusive_bounds)
            is_complete = (bounds[:, 1] - bounds[:, 0] > 0.9) | coordinate.is_daily_mean
        # The last step of a day may have the timestamp of the following midnight.
        reference_days = np.minimum(np.floor(timestamps), days[:, 1] - 1)
        if coordinate.calendar in MODEL_CALENDARS and (is_daily := days[:, 1] - days[:, 0] == 1).any():
            days[is_daily] = find_real_days(timestamps[is_daily], coordinate.calendar)
            reference_days[is_daily] = days[is_daily, 0]
        if not coordinate.is_climatology:
            return StepCoverage(timestamps, days, reference_days, is_complete)
        ranges, lengths = convert_to_cycle_ranges(days), days[:, 1] - days[:, 0]
        ranges[lengths >= 365] = 0, CYCLE_DAYS
        ranges[lengths == 0] = np.nan
        reference_days = np.where(lengths == 1, ranges[:, 0], np.floor(ranges.mean(axis=1)))
        return StepCoverage(convert_to_cycle_days(timestamps), ranges, reference_days, is_complete)

    def update_assumptions(self, has_all_files: bool = True) -> bool:
        """Revise the assumptions, and return whether they changed, in which case the steps must be resolved again."""
        coordinates, labels, self._coordinates, self._labels = self._coordinates, self._labels, [], []
        has_inherited_bounds = _detect_inherited_bounds(coordinates)
        all_bounds = [self._get_bounds(coordinate, has_inherited_bounds) for coordinate in coordinates]
        unbounded = [item.timestamps for item, bounds in zip(coordinates, all_bounds, strict=True) if bounds is None]
        timestamps = np.unique(np.concatenate([[], *unbounded]))
        timestamps = timestamps[np.isfinite(timestamps)]
        is_climatology = bool(coordinates) and coordinates[0].is_climatology
        period = self._period or _infer_period(timestamps, is_climatology)
        if has_all_files and period is None:
            raise _build_ambiguous_period_error(timestamps, self._name)
        if has_all_files and period == "day":
            # Instantaneous bounds say no more than a timestamp.
            indices = [index for index, bounds in enumerate(all_bounds) if bounds is None or not np.diff(bounds).any()]
            check_single_product([coordinates[i] for i in indices], [labels[i] for i in indices], self._name)
        bounds = np.concatenate([np.empty((0, 2)), *(bounds for bounds in all_bounds if bounds is not None)])
        previous = self._assumptions
        self._assumptions = _Assumptions(period or "day", has_inherited_bounds, _detect_inclusive_bounds(bounds))
        return self._assumptions != previous

    def _get_bounds(self, coordinate: TimeCoordinate, has_inherited_bounds: bool) -> np.ndarray | None:
        return None if self._period or (coordinate.is_from_attributes and has_inherited_bounds) else coordinate.bounds


def _convert_period_to_days(timestamps: np.ndarray, period: str) -> np.ndarray:
    if period in ("month", "season"):
        return compute_month_bounds(timestamps, int(period == "season"))
    composite = _COMPOSITE_PERIOD.fullmatch(period)
    length = int(composite[1]) if composite else 1
    first = np.floor(timestamps) - (length // 2 if composite and composite[2] == "middle" else 0)
    return np.stack([first, first + length], axis=1)


def _convert_bounds_to_days(bounds: np.ndarray, is_inclusive: bool) -> np.ndarray:
    middle, length = bounds.mean(axis=1), np.diff(bounds)
    rounded = np.floor(bounds) + np.arange(2) if is_inclusive else np.floor(bounds + 0.5)
    # A day may run from noon to noon.
    days = np.where(length < 1.5, np.floor(middle)[:, None] + np.arange(2), rounded)
    if (length > 26).any():
        # A month, season or year may end on its last day or on the first day of the next.
        months = compute_month_bounds(bounds + np.array([1, -1.001]))[:, [0, 1], [0, 1]]
        days = np.where((length > 26) & (np.abs(bounds - months) <= 1).all(axis=1, keepdims=True), months, days)
    return days


def _detect_inherited_bounds(coordinates: list[TimeCoordinate]) -> bool:
    """Detect coverage attributes that several timestamps share, or that are not aligned with their timestamp."""
    timestamp_by_bounds: dict[bytes, float] = {}
    for coordinate in coordinates:
        if coordinate.is_from_attributes and coordinate.bounds is not None:
            timestamp, (start, end) = coordinate.timestamps[0], coordinate.bounds[0]
            is_shared = timestamp_by_bounds.setdefault(coordinate.bounds.tobytes(), timestamp) != timestamp
            if is_shared or min(timestamp - start, abs(timestamp - (start + end) / 2), end - timestamp) > 1.5:
                return True
    return False


def _detect_inclusive_bounds(bounds: np.ndarray) -> bool:
    """Detect bounds that name the first and last day of each step, from the intervals between consecutive steps."""
    bounds = np.unique(bounds[bounds[:, 1] - bounds[:, 0] >= 2], axis=0)
    lengths, intervals = bounds[:-1, 1] - bounds[:-1, 0], bounds[1:, 0] - bounds[:-1, 1]
    # An interval may also hold any number of absent steps.
    fits_inclusive = (intervals >= 1) & ((intervals - 1) % (lengths + 1) == 0)
    fits_exclusive = (intervals >= 0) & (intervals % lengths == 0)
    if (np.abs(intervals) <= 1).any():
        fits_inclusive, fits_exclusive = intervals == 1, np.abs(intervals) < 1
    return bool(fits_inclusive.sum() > fits_exclusive.sum())


def _infer_period(timestamps: np.ndarray, is_climatology: bool) -> str | None:
    """Infer the period from the spacing of timestamps without bounds; None if it is ambiguous."""
    if is_climatology and len(timestamps) == 1:
        return None
    if is_climatology:  # each month may have the timestamp of a different year
        timestamps = np.datetime64("2000-01-01").astype(np.int64) + convert_to_cycle_days(timestamps)
    days = np.unique(np.floor(timestamps))
    steps = np.diff(days)
    if not len(steps) or steps.min() == 1:
        return "day"
    months = compute_month_bounds(days)
    elapsed, remaining = days - months[:, 0], months[:, 1] - days
    is_mid_month = (np.abs(elapsed - 14.5) <= (3.5 if is_climatology else 1.5)).all()
    if steps.min() >= 28 and (is_mid_month or (elapsed == 0).all() or (remaining <= 1 + is_climatology).all()):
        if is_climatology and is_mid_month and len(days) == 4 and steps.min() >= 88:
            return "season"
        return "month" if steps.min() <= 32 else None
    # Days selected for a logbook are irregularly spaced; composites are regular except at the end of a year.
    is_regular = np.abs(steps - np.median(steps)) <= 0.12 * np.median(steps)
    return None if is_climatology or (len(steps) > 1 and is_regular.mean() >= 0.75) else "day"


def _build_ambiguous_period_error(timestamps: np.ndarray, name: str) -> InputError:
    if len(timestamps) == 1:
        return InputError(
            f"{name} is one step of a climatology without bounds, so its period is ambiguous. "
            f"Give --period {name}=day, {name}=month, {name}=season or {name}=always."
        )
    step = round(np.median(np.diff(timestamps)))
    return InputError(
        f"The timestamps of {name} are {step} days apart and have no time bounds, so their period is ambiguous. "
        f"For means, give --period {name}={step}d-start or {step}d-middle, by the timestamp's position; "
        f"otherwise {name}=day, {name}=month or {name}=season."
    )
