"""The sweep over a dataset."""

from collections.abc import Iterable

from xiphias.datasets.dataset import Dataset
from xiphias.sweeps.api import run_sweep
from xiphias.sweeps.data import SweepData
from xiphias.sweeps.jobs import ExecutionOptions
from xiphias.sweeps.result import SweepResult
from xiphias.sweeps.search_space import Grid, parse_grid
from xiphias.sweeps.strategies import SearchOptions
from xiphias.sweeps.targets import SweepTarget


def sweep_dataset(
    dataset: Dataset,
    grid: Grid,
    seeds: int | Iterable[int],
    execution: ExecutionOptions,
    options: SearchOptions | None = None,
) -> SweepResult:
    """Sweep with an encoder fitted on each fold's training rows, and by default the task's output and loss."""
    notes = list(dataset.describe())
    if dataset.offset is not None:
        notes.append("Each RMS is that of a row's catch, predicted from its rate and its effort.")
    target = SweepTarget(dataset.y, dataset.target.output, dataset.target.loss)
    data = SweepData(
        dataset.columns,
        target,
        dataset.folds,
        notes,
        dataset.weights,
        dataset.offset,
        dataset.groups,
        from_dataset=True,
    )
    return run_sweep(data, None if grid is None else parse_grid(grid), seeds, options or SearchOptions(), execution)
