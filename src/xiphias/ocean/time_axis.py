"""Decoding of a dataset's timestamps, time bounds and climatological bounds (CF 4.4, 7.1 and 7.4)."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePath

import cftime
import numpy as np
import pandas as pd

from xiphias.datasets.positions import convert_months_to_days
from xiphias.errors import InputError
from xiphias.ocean.axes import CYCLE_NAMES, VariableAxes
from xiphias.ocean.calendars import (
    MODEL_CALENDARS,
    compute_month_bounds,
    convert_dates_to_days,
    convert_days_to_months,
    convert_to_cycle_days,
    convert_to_cycle_ranges,
)
from xiphias.ocean.decoding import read_coordinate
from xiphias.ocean.field import Field
from xiphias.ocean.sources import GridDataset, GridVariable

MAX_COMPOSITE_DAYS = 32  # a longer coverage describes a whole product or a time-invariant field
_MAX_SEASON_DAYS = 96
_MONTH_TOLERANCE_DAYS = 4  # a satellite's first month of a climatology may start late
_EPOCH = np.datetime64("1970-01-01", "s")
_DAY = np.timedelta64(86400, "s")
_START_OF_YEAR_2 = float(np.datetime64("0002-01-01").astype(np.int64))
_START_OF_LEAP_YEAR = float(np.datetime64("2000-01-01").astype(np.int64))
_YEAR_ZERO = re.compile(r"since +0+-")
_SEASON_MIDDLE_MONTHS = {"DJF": 0, "MAM": 3, "JJA": 6, "SON": 9, "JFM": 1, "AMJ": 4, "JAS": 7, "OND": 10}
# NASA's period codes: MC is a monthly climatology, SCSP a spring climatology, and CU the mean of a whole mission.
_CLIMATOLOGY_NAME = re.compile(r"L3[mb][._](MC|WC|SC[A-Z]{2})[._]|(?i:climatolog)")
_MISSION_MEAN_NAME = re.compile(r"L3[mb][._]CU[._]")


@dataclass(frozen=True)
class TimeCoordinate:
    """The timestamps of a dataset, in days since 1970-01-01, with their time bounds if it has any."""

    timestamps: np.ndarray  # NaN for a step that is not used
    bounds: np.ndarray | None = None  # shape (step_count, 2)
    is_from_attributes: bool = False  # the bounds are global attributes, which an extracted step inherits
    is_climatology: bool = False  # the years of the timestamps and bounds are irrelevant
    is_daily_mean: bool = False  # each step stands for a whole day, although its bounds are an instant
    calendar: str = "standard"


def read_time_coordinate(
    source: GridDataset, axes: VariableAxes, field: Field, name: str, file_count: int
) -> TimeCoordinate | None:
    """Return the time steps of a variable, or None if it is time-invariant."""
    if field.period == "always":
        if (step_count := int(np.prod(list(axes.time_sizes.values())))) > 1:
            raise InputError(f"{name} has {step_count} time steps, so its period cannot be 'always'. Select one step.")
        return None
    if axes.time is None:
        return _read_coverage_coordinate(source, field, name, file_count)
    # xarray decodes a time coordinate but not its climatological bounds, which keep its stored units.
    units = field.time_units or axes.time.get_attribute("units") or axes.time.encoding.get("units", "")
    try:
        if axes.time.name.lower() in CYCLE_NAMES and " since " not in units and axes.time.dtype.kind != "M":
            return _decode_cycle(axes.time)
        return _decode_time(source, axes, axes.time, units, field.period == "climatology")
    except (ValueError, TypeError, OverflowError, AttributeError, KeyError) as error:
        raise InputError(
            f"Cannot read {axes.time.name} in {source.label} as dates ({error}): its units are "
            f"{units or 'not given'}. State them, as in --time-units '{name}=days since 1950-01-01'."
        ) from error


def _decode_time(
    source: GridDataset, axes: VariableAxes, time: GridVariable, units: str, is_climatology: bool
) -> TimeCoordinate:
    calendar = time.get_attribute("calendar").lower() or "standard"
    if time.dtype.kind == "O":
        calendar = getattr(next(time.read().flat, None), "calendar", calendar)
    if (cycle_length := time.get_numbers("cycle_length")) and " since " not in units:  # ROMS and CROCO
        units, calendar = "days since 0001-01-01", "360_day" if cycle_length[0] == 360 else "noleap"
    if _YEAR_ZERO.search(units) and calendar in ("standard", "gregorian"):
        # The standard calendar has no year 0, which COARDS climatologies use, with or without a leap day.
        is_daily_cycle = time.shape == (365,) and time.dtype.kind in "iuf" and time.read()[0] < time.read()[-1] / 100
        calendar = "noleap" if is_daily_cycle else "proleptic_gregorian"
    timestamps = _decode_days(time, units, calendar)
    if axes.forecast_period is not None or len(time.dims) > 1:
        timestamps = _compute_valid_times(source, axes, time, timestamps)
    is_climatology |= _is_climatology(axes.values, time, timestamps)
    coordinate = TimeCoordinate(timestamps, is_climatology=is_climatology, calendar=calendar)
    for attribute in ("climatology", "bounds") if axes.forecast_period is None else ():
        variable = source.variables.get(time.get_attribute(attribute))
        if variable is None or variable.shape not in ((len(timestamps), 2), (2,)):
            continue
        bounds = np.sort(_decode_days(variable, variable.get_attribute("units") or units, calendar).reshape(-1, 2))
        if np.isfinite(bounds).all() and np.diff(bounds).any():
            if _spans_years(bounds) and _is_mean_over_years(axes.values, timestamps, bounds):
                coordinate = replace(coordinate, is_climatology=True)
            if not coordinate.is_climatology or _are_seasons_valid(source, time, timestamps, bounds):
                return _assign_bounds(coordinate, bounds)
    return _infer_bounds(source, time, units, coordinate)


def _is_climatology(values: GridVariable, time: GridVariable, timestamps: np.ndarray) -> bool:
    if "climatology" in time.attrs:
        methods = values.get_attribute("cell_methods")
        return "over years" in methods or "over days" not in methods
    finite = timestamps[np.isfinite(timestamps)]
    if not len(finite) or np.ptp(finite) > 366:
        return False
    return bool({"modulo", "climo_period"} & time.attrs.keys()) or bool(finite.max() <= _START_OF_YEAR_2)


def _is_mean_over_years(values: GridVariable, timestamps: np.ndarray, bounds: np.ndarray) -> bool:
    """Detect a climatology whose ordinary bounds span its years, as CDO's ymonmean and yseasmean write them."""
    if "over years" in values.get_attribute("cell_methods"):
        return True
    start, end = convert_to_cycle_ranges(bounds).T
    has_seasons = bool((end - start <= _MAX_SEASON_DAYS).all()) and _are_in_ranges(timestamps, start, end)
    # A long-term or running mean has its timestamp in the middle of its bounds.
    is_centred = bool((np.abs(timestamps - bounds.mean(axis=1)) < MAX_COMPOSITE_DAYS).all())
    if len(timestamps) == 1:
        return has_seasons and not is_centred
    return has_seasons or (np.ptp(timestamps) < 366 and not is_centred)


def _spans_years(bounds: np.ndarray) -> bool:
    return bool((np.diff(bounds) > 367).all())


def _are_seasons_valid(source: GridDataset, time: GridVariable, timestamps: np.ndarray, bounds: np.ndarray) -> bool:
    """Reject climatological bounds that give the years of the average, but not the part of each year."""
    start, end = convert_to_cycle_ranges(bounds).T
    if (end - start < 360).all():
        return _are_in_ranges(timestamps, start, end)
    return len(timestamps) == 1 and _read_resolution(source, time) not in ("P1D", "P1M", "P3M")


def _are_in_ranges(timestamps: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Return whether each timestamp is within a day of its range of cycle days."""
    return bool(((convert_to_cycle_days(timestamps) - start + 1) % 366 <= end - start + 2).all())


def _assign_bounds(coordinate: TimeCoordinate, bounds: np.ndarray) -> TimeCoordinate:
    lengths = np.diff(bounds)
    if coordinate.calendar in MODEL_CALENDARS and np.median(lengths) < 1.5:
        # A step within one model day becomes an instant, which is mapped to real days like a timestamp.
        instants = bounds[:, 0] + np.minimum(lengths[:, 0], np.median(lengths)) / 2
        bounds = np.stack([instants, instants], axis=1)
        return replace(coordinate, timestamps=instants, bounds=bounds, is_daily_mean=bool(np.median(lengths) > 0.9))
    return replace(coordinate, bounds=_remove_years(bounds) if coordinate.is_climatology else bounds)


def _remove_years(bounds: np.ndarray) -> np.ndarray:
    """Move the end of each climatological interval to its first occurrence after the start."""
    months = convert_days_to_months(bounds).T
    end_month, elapsed = months[0] + (months[1] - months[0]) % 12, bounds[:, 1] - convert_months_to_days(months[1])
    end = convert_months_to_days(end_month) + elapsed
    end = np.where(end <= bounds[:, 0], convert_months_to_days(end_month + 12) + elapsed, end)
    return np.stack([bounds[:, 0], end], axis=1)


def _read_resolution(source: GridDataset, time: GridVariable) -> str:
    """Return the ISO 8601 duration of a time step, without leading zeros; empty if it is not stated."""
    psl_resolutions = {"0000-01-00 00:00:00": "P1M", "0000-00-01 00:00:00": "P1D"}
    resolution = re.sub(r"(?<=P)0+", "", source.get_attribute("time_coverage_resolution").upper())
    return resolution or psl_resolutions.get(time.get_attribute("delta_t"), "")


def _infer_bounds(source: GridDataset, time: GridVariable, units: str, coordinate: TimeCoordinate) -> TimeCoordinate:
    """Derive the bounds of a time coordinate that has none from its units and the dataset's attributes."""
    timestamps = coordinate.timestamps
    resolution = _read_resolution(source, time) if len(timestamps) == 1 else ""
    if coordinate.is_climatology and resolution in ("P3M", "P1Y"):
        return replace(coordinate, bounds=compute_month_bounds(timestamps, 1 if resolution == "P3M" else 6))
    if resolution == "P1M" or (units.lower().startswith("month") and not coordinate.is_climatology):
        return replace(coordinate, bounds=compute_month_bounds(timestamps))
    if resolution == "P1D" or resolution.startswith("PT"):
        is_daily_mean = resolution in ("P1D", "PT24H")
        return replace(coordinate, bounds=np.stack([timestamps, timestamps], axis=1), is_daily_mean=is_daily_mean)
    coverage = _read_coverage(source) if len(timestamps) == 1 else None
    if coverage is None:
        return coordinate
    if _is_named_climatology(source) and (season := _find_season(coverage)) is not None:
        return replace(coordinate, bounds=season, is_climatology=True)
    # A subset often keeps the coverage attributes of the whole product, or of its first file.
    start, end = coverage[0]
    if 0 < end - start <= MAX_COMPOSITE_DAYS and start <= timestamps[0] <= end:
        return replace(coordinate, bounds=coverage, is_from_attributes=True)
    return coordinate


def _read_coverage(source: GridDataset) -> np.ndarray | None:
    """Return the time_coverage_start and time_coverage_end attributes as bounds of shape (1, 2)."""
    try:
        ends = [pd.Timestamp(source.get_attribute(f"time_coverage_{end}")).timestamp() for end in ("start", "end")]
    except ValueError:
        return None
    return np.array([ends]) / 86400 if ends[0] <= ends[1] else None


def _read_product_name(source: GridDataset) -> str:
    names = [source.get_attribute(key) for key in ("product_name", "id", "title", "temporal_range")]
    return " ".join([*names, PurePath(source.label).name])


def _is_named_climatology(source: GridDataset) -> bool:
    return bool(_CLIMATOLOGY_NAME.search(_read_product_name(source)))


def _find_season(coverage: np.ndarray) -> np.ndarray | None:
    """Return the month or season that a coverage of several years starts and ends in, if it is at most a season."""
    season = _remove_years(coverage)
    if not _spans_years(coverage) or not 2 <= np.ptp(season) <= _MAX_SEASON_DAYS:
        return None
    month = compute_month_bounds(season.mean(axis=1))
    return month if (np.abs(season - month) <= _MONTH_TOLERANCE_DAYS).all() else season


def _read_coverage_coordinate(source: GridDataset, field: Field, name: str, file_count: int) -> TimeCoordinate | None:
    """Date a variable that has no time coordinate, such as NASA's level 3 products, by its global attributes."""
    coverage, product_name = _read_coverage(source), _read_product_name(source)
    if coverage is None or _MISSION_MEAN_NAME.search(product_name):
        return None
    season, is_stated = _find_season(coverage), field.period == "climatology"
    if is_stated or (season is not None and (file_count > 1 or _is_named_climatology(source))):
        season = _remove_years(coverage) if season is None else season
        return TimeCoordinate(season.mean(axis=1), season, is_climatology=True)
    if season is not None and not field.period and (season == compute_month_bounds(season[:, 0])).all():
        raise InputError(
            f"The coverage of {source.label} starts and ends in the same month of different years, so it may be a "
            f"monthly climatology or a long-term mean. Give --period {name}=climatology or {name}=always."
        )
    is_nasa_composite = "L3m" in product_name and not _spans_years(coverage)
    if file_count > 1 or field.period or is_nasa_composite or 0 < np.ptp(coverage) <= MAX_COMPOSITE_DAYS:
        return TimeCoordinate(coverage.mean(axis=1), coverage)
    return None


def _decode_cycle(time: GridVariable) -> TimeCoordinate:
    """Decode a coordinate of month numbers, season names or days of the year."""
    kind = time.name.lower()
    if kind == "season":
        months = np.array([_SEASON_MIDDLE_MONTHS[str(season).upper()] for season in time.read()])
    else:
        numbers = read_coordinate(time)
        if not np.isin(numbers, np.arange(1, 13 if kind == "month" else 367)).all():
            raise ValueError("months and days of the year are whole numbers from 1")
        if kind == "dayofyear":
            days = _START_OF_LEAP_YEAR + 366 * (numbers.max() < 366) + numbers - 1
            return TimeCoordinate(days, days[:, None] + np.arange(2), is_climatology=True)
        months = numbers - 1
    days = convert_months_to_days(months) + 14
    return TimeCoordinate(days, compute_month_bounds(days, int(kind == "season")), is_climatology=True)


def _compute_valid_times(
    source: GridDataset, axes: VariableAxes, time: GridVariable, timestamps: np.ndarray
) -> np.ndarray:
    """Return the flattened valid times of forecasts. Of steps with one valid time, the shortest forecast is kept."""

    def broadcast(values: np.ndarray, variable: GridVariable) -> np.ndarray:
        sizes = axes.time_sizes
        order = [variable.dims.index(dim) for dim in sizes if dim in variable.dims]
        shape = [size if dim in variable.dims else 1 for dim, size in sizes.items()]
        values = values.reshape(variable.shape).transpose(order).reshape(shape)
        return np.broadcast_to(values, tuple(sizes.values())).ravel()

    step = axes.forecast_period or source.variables.get("step") or source.variables.get("forecast_period")
    timestamps = broadcast(timestamps, time)
    lead_days = np.zeros(len(timestamps))
    if step is not None and set(step.dims) <= axes.time_sizes.keys():
        if step.dtype.kind == "m":
            lead_days = broadcast(step.read() / _DAY, step)
        else:
            lead_days = broadcast(
                read_coordinate(step) * (pd.Timedelta(f"1 {step.get_attribute('units')}") / _DAY), step
            )
    timestamps = np.round((timestamps + lead_days * (axes.forecast_period is not None)) * 86400) / 86400
    order = np.lexsort((lead_days, timestamps))
    timestamps[order[1:][np.diff(timestamps[order]) == 0]] = np.nan
    return timestamps


@lru_cache(maxsize=64)
def _find_linear_scale(units: str, calendar: str) -> tuple[float, float] | None:
    """Return the origin in days and the unit in seconds, if all later dates are Gregorian.

    This replaces a call of cftime for each file, and a Python object for each timestamp.
    """
    if calendar not in ("standard", "gregorian", "proleptic_gregorian") or _YEAR_ZERO.search(units):
        return None
    origin, following = cftime.num2date([0, 1], units, calendar)
    if origin.year <= 1582:
        return None
    return float(convert_dates_to_days(np.array([origin]))[0]), (following - origin).total_seconds()


def _decode_days(variable: GridVariable, units: str, calendar: str) -> np.ndarray:
    if variable.dtype.kind == "M":
        return (variable.read().ravel().astype("datetime64[ms]") - _EPOCH) / _DAY
    if variable.dtype.kind not in "iuf":
        return convert_dates_to_days(variable.read().ravel())
    numbers = read_coordinate(variable).ravel()
    is_finite = np.isfinite(numbers)
    days, numbers = np.full(len(numbers), np.nan), numbers[is_finite]
    if origin := re.match(r"months? +since +(\d+)-(\d+)", units, re.IGNORECASE):
        # A month has no fixed length, so these units count calendar months.
        months = (int(origin[1]) - 1970) * 12 + int(origin[2]) - 1 + np.floor(numbers + 1e-3)
        days[is_finite] = convert_months_to_days(months) + 14 * (numbers - np.floor(numbers + 1e-3) > 0.25)
    elif units.startswith("day as %Y%m%d"):
        dates = pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d").to_numpy()
        days[is_finite] = (dates - _EPOCH) / _DAY + numbers % 1
    elif (
        len(numbers)
        and (scale := _find_linear_scale(units, calendar))
        and 0 <= numbers.min() <= numbers.max() < 1e12 / scale[1]
    ):
        days[is_finite] = np.round(scale[0] * 86400 + numbers * scale[1]) / 86400
    elif len(numbers):
        has_year_zero = bool(_YEAR_ZERO.search(units)) or None
        days[is_finite] = convert_dates_to_days(cftime.num2date(numbers, units, calendar, has_year_zero=has_year_zero))
    return days
