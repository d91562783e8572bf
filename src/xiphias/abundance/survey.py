"""The rows that an index is estimated from: catch, effort, period, inputs and resampling groups."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xiphias._typing import Floats, Indices
from xiphias.abundance.imputation import impute_unrecorded_periods
from xiphias.datasets.columns import Column, ColumnReader, Sentinels, take_rows
from xiphias.datasets.cyclic import DAYS_PER_YEAR, resolve_cyclic
from xiphias.datasets.dataset import Dataset, add_family, build_dataset
from xiphias.datasets.encoding import TableEncoder
from xiphias.datasets.locations import Positions
from xiphias.datasets.recognition import split_name
from xiphias.datasets.roles import ColumnNames
from xiphias.errors import InputError
from xiphias.families import FamilyName, select_family
from xiphias.tables import convert_to_dates, find_column, find_columns

MAX_PERIODS = 1000
POSITION = "position"

_PLACEHOLDER = "(alternate periods)"
_STATION_WORDS = {"station", "stn", "site"}


@dataclass(frozen=True, eq=False)
class Survey:
    """Validated rows. Every array has one element per usable row."""

    dataset: Dataset
    row_labels: pd.Index  # in the table
    y: Floats  # the catch
    offset: Floats  # the logarithm of effort, or zeros
    periods: pd.Index  # sorted, and named after the column
    period_codes: Indices
    dropped_periods: list[object]  # those whose rows were all left out
    columns: dict[str, Column]  # the inputs and the position's coordinates, not yet encoded
    terms: dict[str, list[str]]  # the columns of each input, and of the position
    imputed_periods: dict[str, Indices]  # by term, the codes of the periods that mostly lack it
    cyclic: dict[str, float]
    group: str | None
    group_codes: Indices  # without a group, each row's index
    family: FamilyName
    rows_left_out: dict[str, int]

    @property
    def has_catch(self) -> np.ndarray:
        """Whether each period has a catch above 0."""
        return self.sum_by_period(self.y) > 0

    def sum_by_period(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sum one value per row within each period; by default count the rows."""
        return np.bincount(self.period_codes, values, len(self.periods))

    def count_groups(self) -> tuple[Indices, Floats]:
        """Return each period's number of groups, and Kish's effective number given their unequal sizes."""
        cells, sizes = np.unique(self.group_codes * len(self.periods) + self.period_codes, return_counts=True)
        period_codes = cells % len(self.periods)
        return np.bincount(period_codes), self.sum_by_period() ** 2 / np.bincount(period_codes, sizes**2.0)

    def fit_encoder(self, rows: Indices) -> TableEncoder:
        """Fit the encoders of the inputs on `rows`."""
        return TableEncoder.fit(self.columns, rows).add_cycles(self.columns, rows, self.cyclic)


def read_survey(
    table: pd.DataFrame,
    target: str,
    period: str,
    *,
    effort: str | None,
    inputs: ColumnNames | None,
    family: FamilyName,
    cyclic: object,
    sentinels: Sentinels | None,
    **options: Any,
) -> Survey:
    """Validate `table`. `options` are further arguments of `build_dataset`."""
    period = find_column(table, period)
    input_names = (
        [] if inputs is None else find_columns(table, inputs.split(",") if isinstance(inputs, str) else inputs)
    )
    if period in (find_column(table, target), *input_names):
        raise InputError(
            f"period={period!r} is also the target or in inputs. Its effect is the index, so remove it from there."
        )
    period_values = _read_periods(table, period, sentinels)
    has_period = ~pd.isna(period_values)
    table, period_values = table[has_period], period_values[has_period]
    _check_period_count(period, len(pd.unique(period_values)), len(table))
    task: Any = "value" if effort is None else "rate"
    if not input_names:  # a dataset needs an input; it is removed below
        table = table.assign(**{_PLACEHOLDER: pd.factorize(period_values)[0] % 2 + 0.5})
    dataset = build_dataset(
        table,
        target,
        effort=effort,
        inputs=input_names or [_PLACEHOLDER],
        task=task,
        time=False,
        sentinels=sentinels,
        require_valid_roles=True,
        **options,
    )
    y, periods = dataset.y[:, 0], pd.Categorical(take_rows(period_values, dataset.row_indices))
    _check_period_count(period, len(periods.categories), len(y))
    columns = {name: column for name, column in dataset.columns.items() if name != _PLACEHOLDER}
    terms = {str(name): [name] for name in columns}
    if dataset.positions is not None:
        coordinates = project_positions(dataset.positions, dataset.positions)
        for name in sum(dataset.roles.positions, ()):
            columns.pop(name, None)
            terms.pop(str(name), None)
        columns, terms = columns | coordinates, terms | {POSITION + "*" * (POSITION in terms): list(coordinates)}
    period_codes = periods.codes.astype(np.intp)
    columns, imputed_periods = impute_unrecorded_periods(columns, terms, period_codes, dataset.positions)
    # A date would carry the trend that the index measures, so only its season is an input.
    cycles = {name: DAYS_PER_YEAR for name in dataset.date_inputs if name in columns}
    group, group_codes = _select_groups(dataset, period_codes)
    missing_count = int((~has_period).sum())
    return Survey(
        dataset=dataset,
        row_labels=table.index[dataset.row_indices],
        y=y,
        offset=np.zeros(len(y)) if dataset.offset is None else dataset.offset,
        periods=pd.Index(periods.categories, name=period),
        period_codes=period_codes,
        dropped_periods=[
            label for label in pd.Categorical(period_values).categories if label not in periods.categories
        ],
        columns=columns,
        terms=terms,
        imputed_periods=imputed_periods,
        cyclic=cycles | resolve_cyclic(cyclic, table, columns),
        group=group,
        group_codes=group_codes,
        family=_select_log_link_family(family, dataset, table),
        rows_left_out=({f"no {period} recorded": missing_count} if missing_count else {}) | dataset.rows_left_out,
    )


def project_positions(positions: Positions, reference: Positions) -> dict[str, Column]:
    """Return the coordinates as inputs. Longitudes are continuous over the area of `reference`."""
    values = positions.values.copy()
    if positions.is_geographic and reference.is_located.any():
        longitudes = reference.to_map_coordinates()[0]
        values[:, 1] = (values[:, 1] - (np.nanmin(longitudes) + np.nanmax(longitudes)) / 2 + 180) % 360
    return {f"{POSITION}[{axis}]": coordinate for axis, coordinate in enumerate(values.T)}


def find_period_codes(table: pd.DataFrame, name: str, periods: pd.Index) -> Indices:
    """Return the index in `periods` of each row's period, or -1 if it is not among them."""
    return periods.astype(object).get_indexer(pd.Index(_read_periods(table, name)).astype(object))


def _read_periods(table: pd.DataFrame, name: str, sentinels: Sentinels | None = None) -> Any:
    reader = ColumnReader(table, sentinels)
    if reader.infer_kind(name) == "date":
        return convert_to_dates(table, name)
    column = reader.read_column(name)
    if isinstance(column, pd.Categorical):
        return _convert_integer_labels(_sort_labels(column, table[name]))
    is_whole = (column[~np.isnan(column)] % 1 == 0).all() and not (np.abs(column) > 2**53).any()
    categorical = pd.Categorical(column)
    return categorical.rename_categories(categorical.categories.astype(np.int64)) if is_whole else categorical


def _sort_labels(labels: pd.Categorical, cells: pd.Series) -> pd.Categorical:
    """Order the categories as `cells` does if it is an ordered categorical, and otherwise with "Q9" before "Q10"."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        ranks = pd.Series(cells.cat.codes.to_numpy()).groupby(np.asarray(labels, object)).min()
        return labels.set_categories(ranks.sort_values().index)

    def split_numbers(label: str) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", label))]

    return labels.reorder_categories(sorted(labels.categories, key=split_numbers))


def _convert_integer_labels(labels: pd.Categorical) -> pd.Categorical:
    """Convert categories that are ascending integers, so that a categorical year gives the index of a numeric one."""
    if not all(re.fullmatch(r"0|[1-9][0-9]{0,14}", label) for label in labels.categories):
        return labels
    integers = labels.categories.astype(np.int64)
    return labels.rename_categories(integers) if integers.is_monotonic_increasing else labels


def _check_period_count(name: str, period_count: int, row_count: int) -> None:
    if not 2 <= period_count <= min(MAX_PERIODS, row_count / 2):
        raise InputError(
            f"period={name!r} has {period_count:,} distinct value(s) in {row_count:,} usable rows. An index needs 2 to "
            f"{MAX_PERIODS:,} periods, with at least 2 rows each on average. Name a column of years, or derive one."
        )


def _select_groups(dataset: Dataset, period_codes: Indices) -> tuple[str | None, Indices]:
    """Return the named group, or else a recognised trip or station that varies within most periods."""
    candidates = {} if dataset.groups is None else {str(dataset.roles.group): dataset.groups}
    candidates |= {name: codes for name, codes in dataset.clusters.items() if _STATION_WORDS & {*split_name(name)}}
    for name, codes in candidates.items():
        codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
        if pd.Series(codes).groupby(period_codes).nunique().median() >= 2:
            return name, codes
        if dataset.groups is not None and "group" not in dataset.roles.recognized:
            raise InputError(
                f"group={name!r} has only one value in most periods, so its variation cannot be told from theirs. "
                "Name a smaller unit, such as the trip or the station."
            )
    return None, np.arange(len(dataset))


def _select_log_link_family(family: FamilyName, dataset: Dataset, table: pd.DataFrame) -> FamilyName:
    if family == "gaussian":
        raise InputError(
            "family='gaussian' cannot give an index, whose effects multiply. Use 'auto', or 'gamma' for a positive "
            "target."
        )
    if family == "auto":  # for a negative value, the Tweedie family raises the error
        y = dataset.y[:, 0]
        family = "tweedie" if y.min() < 0 else select_family(family, y, dataset.target.name, str)
    add_family(dataset, family, table)
    return family
