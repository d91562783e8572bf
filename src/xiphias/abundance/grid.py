"""A prediction grid: the cells over which an index is summed, with their areas and inputs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.abundance.fitting import encode_inputs
from xiphias.abundance.survey import Survey, find_period_codes, project_positions
from xiphias.datasets.columns import Column, ColumnReader, read_numbers, validate_table
from xiphias.datasets.encoding import TableEncoder
from xiphias.datasets.locations import Positions, read_locations
from xiphias.datasets.recognition import PositionColumns, recognize_positions
from xiphias.errors import InputError
from xiphias.model.prediction import compute_training_ranges, validate_prediction_inputs
from xiphias.tables import find_column, format_row_location
from xiphias.tables.frames import Table, normalize_name


@dataclass(frozen=True, eq=False)
class Grid:
    """Encoded cells. `rows_by_period` holds the indices of each period's cells."""

    X: Floats
    area: Floats
    rows_by_period: list[Indices]
    notes: list[str]


def read_grid(table: Table, area: str | None, survey: Survey, encoder: TableEncoder) -> Grid:
    """Validate the argument `grid`, and encode it as the survey's rows were."""
    try:
        return _read_grid(validate_table(table), area, survey, encoder)
    except InputError as error:
        raise InputError(f"In grid: {error}") from error


def _read_grid(table: pd.DataFrame, area: str | None, survey: Survey, encoder: TableEncoder) -> Grid:
    if not len(table):
        raise InputError("The table has no rows. Pass one row per cell.")
    dataset = survey.dataset
    inputs = [name for name in survey.columns if name in dataset.columns]
    given = {name: encoder.encoders[name] for name in inputs if _has_column(table, name)}
    if not given and dataset.positions is None:
        raise InputError(f"No column is one of the inputs, {inputs}. Add those that describe a cell.")
    ranges = compute_training_ranges(replace(dataset, cyclic=survey.cyclic))
    parsed = validate_prediction_inputs(table, TableEncoder(given), ranges)
    columns, notes = parsed.columns, parsed.notes
    notes += [
        f"{count:,} grid cells have {name!r} far outside the range of the data; it was clipped to near that range."
        for name, count in parsed.clipped_counts.items()
    ]
    if fixed := [name for name in inputs if name not in given]:
        columns |= {name: _repeat_typical_value(survey, name, len(table)) for name in fixed}
        notes.append(f"The grid has no {', '.join(map(str, fixed))}: each is held at its median or commonest value.")
    positions = None
    if dataset.positions is not None:
        positions = _read_positions(table, dataset.roles.positions, dataset.positions.is_geographic)
        is_outside = np.zeros(len(table), bool)
        for name, values in project_positions(positions, dataset.positions).items():
            low, high = np.nanmin(survey.columns[name]), np.nanmax(survey.columns[name])
            columns[name] = np.clip(values, low, high)
            is_outside |= np.abs(columns[name] - values) > 0.1 * (high - low)
        if is_outside.mean() > 0.5:
            raise InputError("Most cells are far outside the area of the data. Check their coordinates and units.")
        if is_outside.any():
            notes.append(
                f"{is_outside.sum():,} grid cells are far outside the area of the data, and take its edge's values."
            )
    areas, description = _read_areas(table, area, survey, positions)
    X = encode_inputs(encoder, columns, np.arange(len(table)))
    return Grid(X, areas, _split_periods(table, survey), [description, *notes])


def _has_column(table: pd.DataFrame, name: object) -> bool:
    return normalize_name(name) in map(normalize_name, table.columns)


def _repeat_typical_value(survey: Survey, name: str, count: int) -> Column:
    column = survey.columns[name]
    if isinstance(column, pd.Categorical):
        return column[np.full(count, np.flatnonzero(column == column.value_counts().idxmax())[0])]
    if name in survey.cyclic:  # the median of November to February would be in June
        points = np.exp(2j * np.pi * column / survey.cyclic[name])
        return np.full(count, column[np.nanargmin(np.abs(points - np.nanmean(points)))])
    return np.full(count, np.nanmedian(column))


def _read_positions(table: pd.DataFrame, names: PositionColumns, is_geographic: bool) -> Positions:
    reader, expected = ColumnReader(table), sum(names, ())
    if all(_has_column(table, name) for name in expected):
        names = PositionColumns(*(tuple(find_column(table, name) for name in role) for role in names))
    else:
        names = recognize_positions(reader, list(table.columns), ())
    if not any(names) or bool(names.lat) != is_geographic:
        raise InputError(
            f"The position columns {list(expected)} are absent. Add them, or name in lat and lon or in coordinates "
            "columns that both tables have."
        )
    positions = read_locations(reader, names)
    if not positions.is_located.all():
        location = format_row_location(table, int(positions.is_located.argmin()))
        raise InputError(f"There is no position in {location}. Complete the row, or remove it.")
    return positions


def _read_areas(
    table: pd.DataFrame, name: str | None, survey: Survey, positions: Positions | None
) -> tuple[Floats, str]:
    if name is None and _has_column(table, "area") and "area" not in map(normalize_name, survey.columns):
        name = "area"
    if name is None:
        # Cells that are evenly spaced in degrees shrink towards the poles. Those of a projected grid share no latitude.
        if positions and positions.is_geographic:
            latitudes = positions.values[:, 0]
            if len(np.unique(latitudes)) <= len(np.unique(positions.values, axis=0)) / 2:
                return np.cos(np.radians(latitudes)), "Grid cells are weighted by the cosine of their latitude."
        return np.ones(len(table)), "Grid cells have equal weights."
    name = find_column(table, name)
    areas = read_numbers(table, name)
    if (is_invalid := ~(areas > 0)).any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"area={name!r} is {areas[index]:g} in {format_row_location(table, index)}, and must be above 0. "
            "Correct the cell, or remove the row."
        )
    return areas, f"Grid cells are weighted by {name!r}."


def _split_periods(table: pd.DataFrame, survey: Survey) -> list[Indices]:
    periods = survey.periods
    if not _has_column(table, periods.name):
        return [np.arange(len(table))] * len(periods)
    codes = find_period_codes(table, find_column(table, periods.name), periods)
    rows_by_period = [np.flatnonzero(codes == code) for code in range(len(periods))]
    counts = np.array([len(rows) for rows in rows_by_period])
    if not counts.min() or np.ptp(counts):
        raise InputError(
            f"There are {counts.min():,} cells for {periods.name}={periods[counts.argmin()]}, and up to "
            f"{counts.max():,} for others. Give every period the same cells, or remove the column {periods.name!r}."
        )
    return rows_by_period
