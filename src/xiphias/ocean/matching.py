"""`match`: sampling of ocean fields at the rows of a logbook."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import PathLike
from xiphias.datasets.columns import validate_table
from xiphias.datasets.positions import Along, ColumnNames, find_extent, read_fishing_days, read_positions
from xiphias.errors import InputError, suggest_closest_match
from xiphias.ocean.calendars import compute_month_bounds
from xiphias.ocean.field import DerivedColumn, Quantity, resolve_fields
from xiphias.ocean.reader import FieldReader
from xiphias.ocean.sampling import MissingReason, sample_field
from xiphias.tables.column_metadata import (
    ColumnMetadata,
    get_column_metadata,
    save_column_metadata,
    set_column_metadata,
)
from xiphias.tables.frames import Table, convert_from_pandas, select_last_columns
from xiphias.tables.writing import write_csv

MAX_LAG_DAYS = 36_500
MAX_VALUES = 200_000_000  # rows times new columns

# Each reason's column in Matched.summary, and its description.
_MISSING_REASONS = {
    MissingReason.NO_POSITION: ("no_position", "with no position"),
    MissingReason.NO_DATE: ("no_date", "with no date"),
    MissingReason.OUTSIDE_PERIOD: ("outside_period", "on a day that the field does not cover"),
    MissingReason.OUTSIDE_AREA: ("outside_area", "outside the grid's area"),
    MissingReason.LAND_OR_NO_DATA: ("land_or_no_data", "on land or where the field has no data"),
    MissingReason.NEAR_EQUATOR: ("near_equator", "within 5° of the equator"),
}


@dataclass(frozen=True, repr=False, eq=False)
class Matched:
    """The result of `match`. Its repr reports the units and missing values of each new column.

    Attributes
    ----------
    table : DataFrame of shape (row_count, column_count + added_count)
        The input table, in its own library, followed by the new columns.
    summary : pandas.DataFrame of shape (added_count, 9)
        Per new column: its ``field`` and ``units``, the number of rows ``matched``, and the number of missing values
        for each reason.
    method : str
        A description of the positions and dates that were sampled.
    sources : dict of str to str
        Per field, a description of its files, level and time coverage.
    """

    table: Table
    summary: pd.DataFrame
    method: str
    sources: dict[str, str]

    @property
    def added(self) -> Table:
        """The new columns, as a DataFrame of shape (row_count, added_count)."""
        return select_last_columns(self.table, len(self.summary))

    def __repr__(self) -> str:
        lines = [f"{len(self.table):,} rows, sampled {self.method}."]
        for field, columns in self.summary.groupby("field", sort=False):
            lines.append(f"{field}: {self.sources[str(field)]}")
            for name, row in columns.iterrows():
                reasons = [f"{row[key]:,} {description}" for key, description in _MISSING_REASONS.values() if row[key]]
                lines.append(
                    f"  {name} ({row['units'] or 'units not stated'}): {row['matched']:,} rows with a value"
                    + (f", {len(self.table) - row['matched']:,} without: {'; '.join(reasons)}" if reasons else "")
                )
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as a dict.

        Returns
        -------
        dict
            With the keys ``rows``, ``method``, ``fields`` and ``columns``, as ``xiphias match --json`` prints it.
        """
        columns = self.summary.to_dict("index")
        return {"rows": len(self.table), "method": self.method, "fields": self.sources, "columns": columns}


def match(
    table: Table,
    fields: Mapping[str, Any],
    *,
    lat: ColumnNames,
    lon: ColumnNames,
    time: ColumnNames | None = None,
    lags: Iterable[int] | int = (),
    along: Along = "middle",
    gradients: Iterable[str] = (),
    currents: Iterable[str] = (),
    progress: bool | None = None,
) -> Matched:
    """Sample gridded fields at each row's position and day.

    Interpolation is bilinear over the nodes that have a value, except for classes and directions. There is no
    interpolation in time. The units of the new columns stay with a pandas table, and reach a model trained on it.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table, of shape (row_count, column_count)
        The logbook. It is not modified.
    fields : mapping of str to str, path-like, xarray object or Field
        The fields, by the name of their new column. A string has the form ``"FILES[:VARIABLE]"``.
    lat, lon : str or (str, str)
        The position columns, in degrees, or the columns of a line's start and end.
    time : str or sequence of str, optional
        A date column, or (year, month) or (year, month, day) columns. Required unless all fields are time-invariant.
    lags : int or iterable of int, default ()
        Offsets in days, negative for earlier days. Each adds a copy of every time-dependent column.
    along : {"middle", "start", "end", "mean"}, default "middle"
        Where a line is sampled. ``"mean"`` averages 16 points along it.
    gradients : iterable of str, default ()
        Fields whose horizontal gradient magnitude is added, in the field's units per km.
    currents : iterable of str, default ()
        Sea level fields from which geostrophic currents are added, in m/s; with their gradients if the field is also
        in `gradients`.
    progress : bool, optional
        Whether to show a progress bar. By default, only on a terminal.

    Returns
    -------
    Matched
        The table with the new columns, and a summary of their units and missing values.

    Raises
    ------
    InputError
        If a file, column or option is invalid or ambiguous.
    """
    native_table, table = table, validate_table(table)
    resolved, lags = resolve_fields(fields), _check_lags(lags)
    gradients, currents = _check_names("gradients", gradients, resolved), _check_names("currents", currents, resolved)
    latitudes, longitudes, method = read_positions(table, lat, lon, along)
    readers = {name: FieldReader(name, field, progress) for name, field in resolved.items()}
    days = np.zeros(len(table))
    if time is not None:
        days, time_description = read_fishing_days(table, time)
        _check_monthly_lags(days, lags)
        method += f", {time_description}"
    elif time_dependent_names := [name for name, reader in readers.items() if reader.is_time_dependent]:
        raise InputError(
            f"{time_dependent_names[0]} is time-dependent, so time is required. Give --time DATE, or YEAR,MONTH[,DAY]."
        )
    requested = {
        name: [
            DerivedColumn(name, Quantity(current, gradient), lag)
            for lag in (lags if reader.is_time_dependent else [0])
            for current in (["", "east", "north"] if name in currents else [""])
            for gradient in ([False, True] if name in gradients else [False])
        ]
        for name, reader in readers.items()
    }
    _check_output_columns(table, [column.name for columns in requested.values() for column in columns])
    added, metadata = {}, get_column_metadata(table)
    summary: dict[str, dict[str, Any]] = {}
    for name, reader in readers.items():
        region = None
        for column, (values, reasons) in sample_field(reader, requested[name], latitudes, longitudes, days).items():
            added[column.name], counts = values, np.bincount(reasons, minlength=len(MissingReason))
            if (has_value := np.isfinite(values)).any():
                region = region or find_extent(latitudes[has_value], longitudes[has_value].ravel())
                units = column.quantity.derive_units(reader.units) if reader.units or column.quantity.current else ""
                metadata[column.name] = ColumnMetadata(units, np.nanmin(values), np.nanmax(values), region)
            summary[column.name] = {"field": name, "units": column.quantity.derive_units(reader.units)}
            summary[column.name] |= {"matched": counts[MissingReason.NONE]}
            summary[column.name] |= {key: counts[reason] for reason, (key, _) in _MISSING_REASONS.items()}
    extended = pd.concat([table, pd.DataFrame(added, index=table.index, copy=False)], axis=1)
    extended.attrs = table.attrs
    set_column_metadata(extended, metadata)
    sources = {name: reader.describe() for name, reader in readers.items()}
    extended = convert_from_pandas(extended, native_table, list(table.columns))
    return Matched(extended, pd.DataFrame.from_dict(summary, orient="index"), method, sources)


def save_table(table: Table, path: PathLike) -> None:
    """Write a table as CSV, and the units of its matched columns to ``PATH.units.json``, where `read_table` finds them.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table, of shape (row_count, column_count)
        `Matched.table`, or a table derived from it. The index is not written.
    path : str or path-like
        The CSV file. An existing file is replaced.
    """
    table = validate_table(table)
    write_csv(table, path)
    save_column_metadata(table, path)


def _check_lags(lags: Iterable[int] | int) -> list[int]:
    """Validate `lags`, and return 0 followed by the distinct non-zero lags in ascending order."""
    items = list(lags) if isinstance(lags, Iterable) else [lags]
    if not all(isinstance(lag, Integral) and abs(int(lag)) <= MAX_LAG_DAYS for lag in items):
        raise InputError(
            f"lags must be whole numbers of days within ±{MAX_LAG_DAYS:,}, such as -10, -5, 5; not {lags!r}."
        )
    return [0, *sorted({int(lag) for lag in items} - {0})]


def _check_monthly_lags(days: np.ndarray, lags: list[int]) -> None:
    """Reject 30-day lags from month starts: 2009-03 is parsed as 1 March, and 30 days earlier is in January."""
    if any(lag and lag % 30 == 0 for lag in lags):
        dates = np.unique(days[np.isfinite(days)])
        if len(dates) > 2 and (dates == compute_month_bounds(dates)[:, 0]).all():
            raise InputError(
                "Every date is the first of a month, from which lags of 30 days skip some months and repeat others. "
                "Give --time YEAR,MONTH, or lags that end in mid-month: -15 for the month before, 45 for the next."
            )


def _check_names(option: str, names: Iterable[str], fields: Mapping[str, Any]) -> list[str]:
    if not isinstance(names, Iterable):
        raise InputError(f"{option} must be a list of field names, such as {list(fields)[:1]}; not {names!r}.")
    items = [names] if isinstance(names, str) else list(names)
    for name in items:
        if name not in fields:
            raise InputError(
                f"{option} names {name!r}, which is not one of the fields.{suggest_closest_match(name, fields)}"
            )
    return items


def _check_output_columns(table: pd.DataFrame, names: list[str]) -> None:
    if len(table) * len(names) > MAX_VALUES:
        raise InputError(
            f"{len(names):,} new columns of {len(table):,} rows are over the limit of {MAX_VALUES:,} values. "
            "Use fewer lags, or match the table in parts."
        )
    existing_names = {str(column).strip().casefold() for column in table.columns}
    for name in names:
        if name.strip().casefold() in existing_names:
            raise InputError(f"The table would have two columns named {name!r}. Give the field another name.")
        existing_names.add(name.strip().casefold())
