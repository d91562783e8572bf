"""Date arithmetic on days and months counted from 1970-01-01, and the mapping of model calendars to real dates."""

import numpy as np

from xiphias.datasets.positions import convert_months_to_days

CYCLE_DAYS = 366  # the length of a climatological year, which includes 29 February
_LEAP_MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_LEAP_DAY = 59
MODEL_CALENDARS = ("360_day", "noleap", "365_day")


def convert_days_to_months(days: np.ndarray) -> np.ndarray:
    """Return the month that contains each day."""
    return np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def compute_month_bounds(days: np.ndarray, radius: int = 0) -> np.ndarray:
    """Return the half-open range of days of each day's month, widened by `radius` months on each side."""
    months = convert_days_to_months(np.nan_to_num(days))[..., None] + np.array([-radius, radius + 1])
    return np.where(np.isnan(days)[..., None], np.nan, convert_months_to_days(months))


def convert_to_cycle_days(days: np.ndarray) -> np.ndarray:
    """Return the position of each date in a leap year, from 0 to 366, with the time of day as its fraction."""
    months = convert_days_to_months(np.nan_to_num(days))
    return _LEAP_MONTH_STARTS[months % 12] + days - convert_months_to_days(months)


def convert_to_cycle_ranges(ranges: np.ndarray) -> np.ndarray:
    """Drop the years of half-open ranges of days. A range that includes the new year ends after day 366."""
    start, end = convert_to_cycle_days(ranges).T
    return np.stack([start, np.where(end <= start, end + CYCLE_DAYS, end)], axis=1)


def format_day(day: float) -> str:
    """Format a day as YYYY-MM-DD."""
    return str(np.datetime64(int(day), "D"))


def format_cycle_day(day: float) -> str:
    """Format a position in a leap year as a day and a month."""
    date = (np.datetime64("2000-01-01") + np.timedelta64(int(day % CYCLE_DAYS), "D")).item()
    return f"{date.day} {date:%b}"


def convert_dates_to_days(dates: np.ndarray) -> np.ndarray:
    """Convert cftime dates to the same Gregorian dates. Months of 30 days are scaled to the Gregorian length."""
    months = np.array([(date.year - 1970) * 12 + date.month - 1 for date in dates], np.int64)
    seconds = np.array([date.hour * 3600 + date.minute * 60 + date.second + date.microsecond / 1e6 for date in dates])
    elapsed = np.array([date.day - 1 for date in dates]) + seconds.round() / 86400
    start = convert_months_to_days(months)
    if len(dates) and getattr(dates[0], "calendar", "") == "360_day":
        elapsed *= (convert_months_to_days(months + 1) - start) / 30
    return start + elapsed


def find_real_days(timestamps: np.ndarray, calendar: str) -> np.ndarray:
    """Return the half-open range of real days that use the model day of each timestamp. It may be empty."""
    if calendar == "360_day":
        start, end = compute_month_bounds(timestamps).T
        day_length = (end - start) / 30
        model_days = np.floor((timestamps - start) / day_length + 1e-7)[:, None] + np.arange(2)
        return start[:, None] + np.ceil(model_days * day_length[:, None] - 0.5 - 1e-9)
    ranges = np.floor(timestamps)[:, None] + np.arange(2)
    ranges[:, 1] += convert_to_cycle_days(ranges[:, 1]) == _LEAP_DAY  # 29 February uses the 28th
    return ranges
