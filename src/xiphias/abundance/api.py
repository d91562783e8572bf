"""`estimate_index`: from a table of catches to a standardised index of abundance."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from xiphias._typing import Floats
from xiphias.abundance.bootstrap import (
    build_index_table,
    estimate_leverage_factor,
    estimate_log_variance,
    find_zero_catch_limit,
    fit_members,
)
from xiphias.abundance.diagnostics import compute_influence, compute_residuals, list_warnings
from xiphias.abundance.fitting import HIDDEN_SIZE, IndexModel, encode_inputs
from xiphias.abundance.grid import Grid, read_grid
from xiphias.abundance.result import AbundanceIndex
from xiphias.abundance.selection import FOLD_COUNT, Selection, build_sample, select_model
from xiphias.abundance.survey import Survey, read_survey
from xiphias.datasets.columns import Sentinels, validate_table
from xiphias.datasets.missing_targets import MissingTarget
from xiphias.datasets.roles import ColumnNames, OptionalRole
from xiphias.errors import InputError, TableWarning, check_integer, check_level
from xiphias.families import FamilyName
from xiphias.parallel import create_progress_bar, resolve_thread_count, run_parallel_loop
from xiphias.tables.frames import Table
from xiphias.tables.source import SourceMetadata

MIN_REPLICATES, MAX_REPLICATES = 20, 100_000


def estimate_index(
    table: Table,
    target: str = "catch",
    period: str = "year",
    effort: str | None = None,
    inputs: ColumnNames | None = None,
    *,
    lat: OptionalRole = None,
    lon: OptionalRole = None,
    coordinates: OptionalRole = None,
    group: str | Literal[False] | None = None,
    family: FamilyName = "auto",
    cyclic: Mapping[str, float] | None = None,
    missing_target: MissingTarget = "auto",
    sentinels: Sentinels | None = None,
    grid: Table | None = None,
    area: str | None = None,
    level: float = 0.95,
    replicates: int = 100,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> AbundanceIndex:
    """Estimate a standardised index of abundance, with confidence intervals.

    The model is ``log(mean catch) = log(effort) + period effect + f(position, inputs)``. The period effects carry no
    penalty, and f is a network with linear terms beside it.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table
        One row per set or tow, including those that caught nothing.
    target : str, default "catch"
        Column of the catch: a count, a weight or a density.
    period : str, default "year"
        Column whose distinct values are the periods of the index.
    effort : str, optional
        Column of the effort, such as hooks or hours. By default every row has the same effort.
    inputs : str or iterable of str, optional
        Columns whose effects are removed, such as depth, month and gear. A date enters as its season. By default
        the position is the only input.
    lat, lon : str, pair of str or False, optional
        Columns of the position in degrees, or of a line's two ends. By default they are recognised; False uses none.
    coordinates : iterable of str, optional
        Columns of projected coordinates, instead of `lat` and `lon`.
    group : str or False, optional
        Column of the trip or station, whose rows are resampled and held out together. By default it is recognised;
        False takes the rows as independent.
    family : {"auto", "poisson", "negative_binomial", "tweedie", "gamma"}, default "auto"
        Distribution of the catch. "auto" is negative binomial for whole numbers, and otherwise Tweedie if there are
        zeros and gamma if not.
    cyclic : mapping of str to float, optional
        Length of the cycle of each input that repeats, in its own units, as in ``{"month": 12}``.
    missing_target : {"auto", "zero", "drop"}, default "auto"
        How to read an empty target cell, as in `train`.
    sentinels : mapping of str to sequence of float, optional
        The numbers that mean a missing value in each column, as in `train`. By default they are detected.
    grid : DataFrame, optional
        One row per cell of the stock's area, or per cell and period. The index is then the area-weighted sum of the
        predictions. An input that the grid lacks is held at its median or commonest value.
    area : str, optional
        Column of `grid` with the cells' areas, in any unit. By default a column named "area"; without one, the
        cosine of the latitude for a grid in degrees, and otherwise equal areas.
    level : float, default 0.95
        Coverage of the intervals, between 0 and 1.
    replicates : int, default 100
        Number of bootstrap refits, from 20 to 100,000.
    seed : int, default 0
        Seed of the folds, the initial weights and the bootstrap.
    n_jobs : int or None, default -1
        Thread count; -1 is every core. It does not affect the result.
    progress : bool, optional
        Whether to show progress bars. By default they appear after 1 s, on a terminal or in a notebook.

    Returns
    -------
    AbundanceIndex

    Raises
    ------
    InputError
        If an argument or a cell is invalid.

    Warns
    -----
    TableWarning
        If a period has no usable row, no catch or a single group, lacks an input, or is confounded with one; or if an
        input seems to be derived from the catch.
    """
    level, seed = check_level(level), check_integer("seed", seed, minimum=0)
    replicates = check_integer("replicates", replicates, MIN_REPLICATES, MAX_REPLICATES)
    run_tasks = partial(_run_tasks, resolve_thread_count(n_jobs), progress)
    if area is not None and grid is None:
        raise InputError(f"area={area!r} names a column of grid, and grid is not set. Pass grid, or omit area.")
    table = validate_table(table)
    options: dict[str, Any] = {"group": group, "lat": lat, "lon": lon, "coordinates": coordinates}
    options |= {"missing_target": missing_target, "sentinels": sentinels}
    options |= {"effort": effort, "inputs": inputs, "family": family, "cyclic": cyclic}
    # An input that is derived from the catch flattens the index, so screening's warnings must be in the result too.
    with warnings.catch_warnings(record=True, action="always", category=TableWarning) as screening_warnings:
        survey = read_survey(table, target, period, **options)
    rows = np.arange(len(survey.y))
    encoder = survey.fit_encoder(rows)
    cells = None if grid is None else read_grid(grid, area, survey, encoder)
    sample, X = build_sample(survey, encoder, rows), encode_inputs(encoder, survey.columns, rows)
    with threadpool_limits(1, user_api="blas"):  # the tasks are the unit of parallelism
        selection = select_model(survey, sample, cells is not None, seed, run_tasks)
        members = fit_members(sample, selection, seed, run_tasks)
        variance = estimate_log_variance(survey, sample, members, selection.family, cells, replicates, seed, run_tasks)
        variance *= estimate_leverage_factor(survey, sample, members, selection)
        index_table = build_index_table(survey, members, cells, variance, level)
        for code in np.flatnonzero(~survey.has_catch).tolist():
            mean = _predict_at_mean_index(survey, X, members, code)
            index_table.loc[survey.periods[code], "upper"] = find_zero_catch_limit(mean, selection.family, level)
        influence = compute_influence(survey, encoder, X, members, seed)
        messages = [*(str(warning.message) for warning in screening_warnings), *list_warnings(survey)]
    for message in messages:
        warnings.warn(message, TableWarning, stacklevel=2)
    return AbundanceIndex(
        table=index_table,
        samples=_summarize_samples(survey),
        influence=influence,
        residuals=compute_residuals(survey, selection, seed),
        target=str(survey.dataset.target.name),
        source=SourceMetadata.read_metadata(table).name,
        family=selection.family,
        level=level,
        deviance_explained=float(selection.deviance_explained),
        description=_describe_fit(survey, selection, cells, replicates, seed),
        warnings=messages,
    )


def _run_tasks(
    thread_count: int, progress: bool | None, task: Callable[[int], Any], count: int, label: str
) -> list[Any]:
    results: list[Any] = [None] * count
    with create_progress_bar(count, "fit", progress, label) as bar:

        def run_task(index: int, _: int) -> None:
            results[index] = task(index)
            bar.update()

        run_parallel_loop(run_task, count, thread_count)
    return results


def _predict_at_mean_index(survey: Survey, X: Floats, members: list[IndexModel], period_code: int) -> Floats:
    """Return the expected catches of one period's rows, averaged over the abundance of all periods."""
    rows = np.flatnonzero(survey.period_codes == period_code)
    rates = [
        np.exp(member.predict_log_rate(X[rows], np.full(len(rows), code)))
        for member in members
        for code in np.flatnonzero(survey.has_catch)
    ]
    return np.exp(survey.offset[rows]) * np.mean(rates, axis=0) * survey.has_catch.mean()


def _summarize_samples(survey: Survey) -> pd.DataFrame:
    row_counts, positive_counts = survey.sum_by_period(), survey.sum_by_period(survey.y > 0.0).astype(np.intp)
    columns = {"rows": row_counts, "rows_with_catch": positive_counts, "groups": survey.count_groups()[0]}
    return pd.DataFrame(columns, survey.periods)


def _describe_fit(survey: Survey, selection: Selection, grid: Grid | None, replicates: int, seed: int) -> list[str]:
    dataset, candidate = survey.dataset, selection.candidate
    reasons = "; ".join(f"{count:,} with {reason}" for reason, count in survey.rows_left_out.items())
    position = f"{', '.join(map(str, sum(dataset.roles.positions, ())))}"
    inputs = [
        f"{term} ({position})" if len(names) > 1 else f"{term} (cyclic)" if names[0] in survey.cyclic else term
        for term, names in survey.terms.items()
    ]
    terms = "linear terms" if inputs else "no other term"
    if candidate.decay is not None:
        terms += f" and {HIDDEN_SIZE} tanh neurons with decay {candidate.decay:g}, selected on {FOLD_COUNT} folds"
    group_count = survey.group_codes.max() + 1
    units = f"{group_count:,} groups of {survey.group}" if survey.group else "the rows, taken as independent"
    lines = [
        f"Target: {dataset.target.description}, by {survey.periods.name}",
        f"Rows: {len(survey.y):,}" + (f" (left out: {reasons})" if reasons else ""),
        f"Inputs: {', '.join(inputs) or 'none'}",
        *(f"Left out: {name} ({reason})" for name, reason in dataset.inputs_left_out.items()),
        f"Family: {selection.family}",
        f"Model: unpenalised period effects, with {terms}",
        f"Intervals: {replicates:,} bootstrap refits over {units}; seed {seed}",
    ]
    if grid is not None:
        finding = "changes between periods" if candidate.has_interaction else "shows no change between periods"
        lines.append(f"Grid: {len(grid.rows_by_period[0]):,} cells; the distribution of the catch {finding}")
    return lines + [f"Note: {note}" for note in (*dataset.notes, *(grid.notes if grid else ()))]
