"""Detection of overlapping products, whose steps would pass for the sub-daily steps of one product."""

import re

import numpy as np

from xiphias.errors import InputError
from xiphias.ocean.calendars import format_day
from xiphias.ocean.time_axis import TimeCoordinate

# In a path, a version identifies a product, and any other number is taken for a date or time.
_NUMBER_OR_VERSION = re.compile(r"(v\d{1,2}(?!\d)(?:\.\d{1,2}(?!\d))?)|\d+", re.IGNORECASE)
_MAX_DAILY_SERIES_COUNT = 3  # more times of day are one sub-daily product


def check_single_product(coordinates: list[TimeCoordinate], labels: list[str], name: str) -> None:
    """Raise InputError if the timestamps of the datasets `labels` come from several products."""
    if any(item.calendar == "360_day" for item in coordinates):  # two of its days may fall on one real day
        return
    all_timestamps = np.concatenate([[], *(item.timestamps for item in coordinates)])
    timestamps = np.unique(all_timestamps[np.isfinite(all_timestamps)])
    for coordinate, label in zip(coordinates, labels, strict=True):
        own = np.unique(coordinate.timestamps[np.isfinite(coordinate.timestamps)])
        is_interleaved = (np.diff(np.searchsorted(timestamps, own)) > 1) & (np.diff(np.floor(own)) == 0)
        if is_interleaved.any():
            raise InputError(
                f"{name} has two different sub-daily series: on {format_day(own[is_interleaved.argmax()])}, another "
                f"file has steps between those of {label}. Keep the files of one product."
            )
    _check_daily_series(timestamps, all_timestamps, labels, name)


def _check_daily_series(timestamps: np.ndarray, all_timestamps: np.ndarray, labels: list[str], name: str) -> None:
    """Reject daily series with different times of day. `timestamps` are the distinct `all_timestamps`, sorted."""
    days, day_indices, counts = np.unique(np.floor(timestamps), return_inverse=True, return_counts=True)
    minutes, is_single, overlap = np.round(timestamps % 1 * 1440), counts[day_indices] == 1, days[counts > 1]
    series_minutes = np.unique(minutes[~is_single])
    if not 2 <= len(series_minutes) <= _MAX_DAILY_SERIES_COUNT:
        return
    # One sub-daily series has at most one day with a single step at each end, unless files are missing throughout.
    runs_alone = [(minutes[is_single] == minute).sum() >= 2 for minute in series_minutes]
    has_gaps = ((days > overlap[0]) & (days < overlap[-1]) & (counts == 1)).any()
    has_several_products = all(runs_alone) and not has_gaps
    if len(all_timestamps) == len(labels):  # one step per file
        file_minutes = np.round(all_timestamps % 1 * 1440)
        patterns = np.array([_NUMBER_OR_VERSION.sub(r"\1", label) for label in labels])
        series_patterns = [frozenset(patterns[file_minutes == minute]) for minute in series_minutes]
        has_different_names = max(map(len, series_patterns)) == 1 and len(set(series_patterns)) > 1
        has_several_products = (any(runs_alone) and not has_gaps) or has_different_names
    if has_several_products:
        raise InputError(
            f"{name} has two different daily series, which overlap from {format_day(overlap[0])} to "
            f"{format_day(overlap[-1])}. Keep the files of one product for those days or, if they are one "
            "sub-daily product, concatenate them with xarray."
        )
