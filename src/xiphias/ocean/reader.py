"""A field's files, opened one at a time, with the days that their time steps cover."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple, get_args

import numpy as np

from xiphias.errors import InputError, check_choice
from xiphias.ocean.calendars import CYCLE_DAYS, convert_to_cycle_days, format_cycle_day, format_day
from xiphias.ocean.field import Field, Interpolation
from xiphias.ocean.interpolation import GridCache, VariableReader
from xiphias.ocean.periods import PeriodResolver, StepCoverage
from xiphias.ocean.sources import open_file, wrap_xarray
from xiphias.ocean.time_axis import TimeCoordinate, read_time_coordinate
from xiphias.parallel import create_progress_bar
from xiphias.tables.unit_conversion import are_equal_units

_PREVIEW_FILE_COUNT = 3
_DATE_OR_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d{6,}|\d\d:\d\d(:\d\d)?|\d+ ?(Z|UTC|h)\b")


class TimeSteps(NamedTuple):
    """The time steps of one open dataset."""

    variable: VariableReader
    coverage: StepCoverage

    def identify_product(self) -> str:
        """Return a key that is equal for the files of one product."""
        title, version, identifier = map(self.variable.source.get_attribute, ("title", "product_version", "id"))
        return "|".join([_DATE_OR_TIME.sub("", title), version, re.sub(r"\d", "", identifier)])


class FieldReader:
    """A multi-file field. Its metadata come from the first files, and each pass opens every file once."""

    def __init__(self, name: str, field: Field, progress: bool | None = None) -> None:
        if field.interpolation is not None:
            check_choice(f"interpolation of {name}", field.interpolation, get_args(Interpolation.__value__))
        self._periods = PeriodResolver(name, field.period)
        self.name, self.field, self.paths, self._progress = name, field, field.find_paths(), progress
        self._grid_cache: GridCache = {}
        self._first_day, self._last_day, self._max_step_days = np.inf, -np.inf, 0.0
        with closing(self._open_variables()) as variables:
            for file_index, variable in enumerate(islice(variables, _PREVIEW_FILE_COUNT)):
                coordinate = self._read_time_coordinate(variable)
                if file_index == 0:
                    self.units, self.level = variable.units, variable.axes.level
                    self.variable_name, self.attrs = variable.axes.values.name, variable.axes.values.attrs
                    self.interpolation = field.interpolation or variable.decoder.infer_interpolation()
                    self.is_time_dependent = coordinate is not None
                    self.is_climatology = coordinate is not None and coordinate.is_climatology
                self._periods.resolve(coordinate, variable.source.label)
        self._periods.update_assumptions(has_all_files=False)

    def iterate_time_steps(self) -> Iterator[TimeSteps]:
        """Yield the time steps of each file while it is open."""
        self._first_day, self._last_day, self._max_step_days = np.inf, -np.inf, 0.0
        with create_progress_bar(len(self.paths) or 1, "file", self._progress, self.name) as progress_bar:
            for variable in self._open_variables():
                coordinate = self._read_time_coordinate(variable)
                self._check_consistency(variable, coordinate)
                coverage = self._periods.resolve(coordinate, variable.source.label)
                if len(days := coverage.days[np.isfinite(coverage.days[:, 0])]):
                    self._first_day = min(self._first_day, days.min())
                    self._last_day = max(self._last_day, days.max() - 1)
                    lengths = days[:, 1] - days[:, 0]
                    step_days = 1 if lengths.mean() < 1.1 else lengths.max()  # a model day may serve two real days
                    self._max_step_days = max(self._max_step_days, step_days)
                yield TimeSteps(variable, coverage)
                progress_bar.update()

    def update_inferred_period(self) -> bool:
        """Infer the periods from all time steps of the last pass. Returns True if the pass must be repeated."""
        return self._periods.update_assumptions()

    def convert_days(self, days: np.ndarray) -> np.ndarray:
        """Convert days since 1970-01-01 to the scale of this field's `StepCoverage`."""
        if not self.is_time_dependent:
            return np.zeros(days.shape)
        return convert_to_cycle_days(days) if self.is_climatology else days

    def find_ranges(self, coverage: StepCoverage, sorted_days: np.ndarray) -> np.ndarray:
        """Return the index ranges of `sorted_days` that each step covers, with shape (step_count, range_count, 2)."""
        shifts = np.array([[0], [CYCLE_DAYS]] if self.is_climatology else [[0]])
        return np.searchsorted(sorted_days, coverage.days[:, None, :] - shifts)

    def format_day(self, day: float) -> str:
        """Format a day on the scale of this field's `StepCoverage`."""
        return format_cycle_day(day) if self.is_climatology else format_day(day)

    def describe(self) -> str:
        """Summarise the last pass in one line."""
        parts = [f"{len(self.paths):,} file{'s' * (len(self.paths) > 1)}" if self.paths else "in memory", self.level]
        if not self.is_time_dependent:
            parts.append("the same on every day")
        elif step := self._max_step_days:
            period = "daily" if step == 1 else "monthly" if 28 <= step <= 31 else f"{step:g} days a step"
            parts += ["climatology" * self.is_climatology, period]
            parts.append(f"{self.format_day(self._first_day)} to {self.format_day(self._last_day)}")
        parts.append({"nearest": "nearest class", "circular": "interpolated on the circle"}.get(self.interpolation, ""))
        return ", ".join(filter(None, parts))

    def _open_variables(self) -> Generator[VariableReader]:
        if self.field.in_memory:
            yield VariableReader(wrap_xarray(self.field.source), self.field, self.name, self._grid_cache)
        for path in self.paths:
            with open_file(path) as source:
                yield VariableReader(source, self.field, self.name, self._grid_cache)

    def _read_time_coordinate(self, variable: VariableReader) -> TimeCoordinate | None:
        return read_time_coordinate(variable.source, variable.axes, self.field, self.name, len(self.paths))

    def _check_consistency(self, variable: VariableReader, coordinate: TimeCoordinate | None) -> None:
        label = variable.source.label
        if variable.units != self.units and not are_equal_units(variable.units, self.units):
            raise InputError(
                f"{self.name} is in {self.units or 'no stated units'} in {self.paths[0]}, but in "
                f"{variable.units or 'no stated units'} in {label}. Use files with the same units."
            )
        if (coordinate is not None) != self.is_time_dependent:
            difference = "have dates"
        elif coordinate is not None and coordinate.is_climatology != self.is_climatology:
            difference = "are climatologies"
        else:
            return
        raise InputError(
            f"Only some files of {self.name} {difference}: compare {self.paths[0]} with {label}. Narrow the pattern."
        )
