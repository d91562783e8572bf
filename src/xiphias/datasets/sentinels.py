"""Detection of missing-value sentinels: numbers such as -999 that mean "not measured"."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from xiphias._typing import Floats

_LARGE_AMOUNTS = (99.0, 99.9, 99.99, 999.0)
_AMBIGUOUS = (-9.0, -9.9, -9.99, -99.0, *_LARGE_AMOUNTS)  # also common as valid measurements
_NINES = [float(f"{'9' * digits}.{decimals}") for digits in range(2, 10) for decimals in ("0", "9", "99", "999")]
_INT16_LIMITS = (32767.0, -32767.0, -32768.0)
_FILL_VALUES = (1e20, -1e20, 1e30, -1e30, -1e34, 1e35, 9.96921e36, 9.969209968386869e36)  # NetCDF, climate models
SENTINELS = np.unique([*_AMBIGUOUS, *_NINES, *(-nines for nines in _NINES), *_INT16_LIMITS, *_FILL_VALUES])
TEXT_SENTINELS = ("-9", "-99", "-999", "-9999")

type SentinelCounts = dict[float, int]


class ValueRange(NamedTuple):
    """Summary statistics of a column's valid values."""

    low: float
    high: float
    deviation: float  # standard deviation
    step: float  # median difference between consecutive distinct values

    @classmethod
    def from_values(cls, values: Floats) -> ValueRange:
        """Summarise `values`, which must be non-empty and contain no NaN."""
        distinct = np.unique(values)
        step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0
        return cls(float(distinct[0]), float(distinct[-1]), float(values.std()), step)

    def is_implausible_value(self, sentinel: float, count: int) -> bool:
        """Return whether `sentinel`, occurring `count` times, is too far outside the range to be a measurement."""
        distance = max(self.low - sentinel, sentinel - self.high)
        if sentinel < 0 <= self.low:
            return distance > 1.5 * self.step or sentinel not in _AMBIGUOUS or count >= 3
        if distance <= 3 * self.step or (sentinel in _AMBIGUOUS and not self.step):
            return False
        if sentinel in _AMBIGUOUS and count < 3:
            return distance > max(3 * self.deviation, abs(sentinel) / 3) and not self.is_in_tail(sentinel)
        return distance > self.deviation

    def is_in_tail(self, sentinel: float) -> bool:
        """Return whether the column is an amount with an upper tail, as a catch is, that could reach `sentinel`."""
        has_tail = 0 <= self.low <= self.high / 4 and self.high - self.low > 4 * self.deviation
        max_ratio = 10 if sentinel % 1 == self.high % 1 == 0 and self.step >= 1 else 2.5
        return has_tail and sentinel in _LARGE_AMOUNTS and self.high < sentinel < max_ratio * self.high


def count_sentinels(values: Floats, declared: Sequence[float] | None = None) -> SentinelCounts:
    """Count each of `declared`, by default `SENTINELS`, in `values`, whether or not it is a plausible measurement."""
    candidates = values[(values <= -9) | (values >= 99)] if declared is None else values
    is_sentinel = np.isin(candidates, SENTINELS if declared is None else declared)
    sentinels, counts = np.unique(candidates[is_sentinel], return_counts=True)
    return dict(zip(sentinels.tolist(), counts.tolist(), strict=True))


def detect_sentinels(values: Floats) -> SentinelCounts:
    """Return the sentinels that denote missing values in this column, with their counts."""
    counts = count_sentinels(values)
    if not counts:
        return {}
    valid_values = values[~np.isnan(values) & ~np.isin(values, list(counts))]
    if not len(valid_values):
        return {sentinel: count for sentinel, count in counts.items() if sentinel < 0}
    value_range = ValueRange.from_values(valid_values)
    return {
        sentinel: count
        for sentinel, count in counts.items()
        if value_range.is_implausible_value(sentinel, count) or _is_frequency_outlier(sentinel, count, valid_values)
    }


def find_ambiguous_sentinel(values: Floats) -> float | None:
    """Return a sentinel that could equally be a large measurement: rare and far out, or frequent and near."""
    if np.fmax.reduce(values, initial=0) not in SENTINELS:
        return None
    counts = count_sentinels(values)
    if not len(valid_values := values[~np.isnan(values) & ~np.isin(values, list(counts))]):
        return None
    extent = ValueRange.from_values(valid_values)
    for sentinel, count in counts.items():
        is_near = sentinel <= 2.5 * extent.high
        if extent.is_in_tail(sentinel) and extent.is_implausible_value(sentinel, 3) and is_near == (count >= 3):
            return sentinel
    return None


def _is_frequency_outlier(sentinel: float, count: int, valid_values: Floats) -> bool:
    """Detect a negative sentinel inside the valid range (of depths or longitudes, say) by its frequency."""
    if sentinel > 0 or count < max(5, len(valid_values) / 200):
        return False
    value_counts = np.unique(valid_values, return_counts=True)[1]
    return len(value_counts) >= 50 and count > 4 * int(value_counts.max())


def mask_sentinels(values: Floats, sentinels: SentinelCounts) -> Floats:
    """Return `values` with `sentinels` replaced by NaN."""
    return np.where(np.isin(values, list(sentinels)), np.nan, values) if sentinels else values


def describe_sentinels(sentinels_by_column: dict[str, SentinelCounts]) -> list[str]:
    """Format one note per sentinel, listing the columns that contain it."""
    occurrences = defaultdict(list)
    for name, counts in sentinels_by_column.items():
        for sentinel, count in filter(itemgetter(1), counts.items()):
            occurrences[sentinel].append(f"{name!r} ({count:,} row{'s' * (count > 1)})")
    return [
        f"{sentinel:.12g} is a sentinel, and was read as a missing value in {', '.join(columns)}."
        for sentinel, columns in occurrences.items()
    ]
