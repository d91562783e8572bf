"""The `xiphias sweep` command."""

from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import click

from xiphias.architecture import ACTIVATIONS
from xiphias.cli import options
from xiphias.errors import InputError, import_extra
from xiphias.files import check_output_file
from xiphias.losses import LOSSES
from xiphias.optimizers import OPTIMIZERS

_OPTIMIZER_CLASSES = {name.lower(): optimizer_class for name, optimizer_class in OPTIMIZERS.items()}
_OPTIMIZER_CHOICE = click.Choice(list(_OPTIMIZER_CLASSES), case_sensitive=False)
# A fixed key order makes the run order independent of the order of the options.
_GRID_KEYS = (
    *("hidden", "activation", "optimizer", "rate", "momentum", "batch_size"),
    *("epochs", "decay", "sparsity", "loss", "patience", "validation"),
)


@dataclass(frozen=True)
class Range:
    """A distribution from `low` to `high`: log-uniform, or uniform if `low` is 0."""

    low: float
    high: float

    def ppf(self, quantile: float) -> float:
        """Return the value at `quantile`, as a SciPy distribution does."""
        return self.low * (self.high / self.low) ** quantile if self.low else self.high * quantile


class ValueOrRangeType(click.ParamType):
    """A value of `value_type`, or a `Range` written LOW:HIGH."""

    def __init__(self, value_type: click.ParamType) -> None:
        self.value_type, self.name = value_type, value_type.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Parse `value` as a range if it has a colon."""
        if not isinstance(value, str) or ":" not in value:
            return self.value_type.convert(value, param, ctx)
        low, high = (click.FLOAT(bound, param, ctx) for bound in value.split(":", 1))
        if not 0 <= low < high < inf:
            self.fail(
                f"{value!r} is not a range LOW:HIGH with 0 <= LOW < HIGH. Write one such as 1e-6:0.1.", param, ctx
            )
        return Range(low, high)


_INTEGER, _REAL = ValueOrRangeType(click.INT), ValueOrRangeType(click.FLOAT)


def _create_grid_option(name: str, value_type: Any, help_text: str) -> Any:
    """Create a repeatable option whose values are one dimension of the grid."""
    return click.option(f"--{name}", type=value_type, multiple=True, help=help_text)


def _create_output_option(*names: str, metavar: str, help_text: str) -> Any:
    return click.option(*names, type=options.FILE_PATH, metavar=metavar, help=help_text)


@click.command("sweep", short_help="Train many networks, and compare settings by held-out error.")
@options.table_options
@options.dataset_options
@options.weight_option
@_create_grid_option(
    "hidden", ValueOrRangeType(options.HIDDEN_SIZES), "Hidden layer sizes: 8, or 16,8, or 0 for none. [default: 8]"
)
@_create_grid_option("activation", click.Choice(ACTIVATIONS), "Hidden activation. [default: sigmoid]")
@_create_grid_option("optimizer", _OPTIMIZER_CHOICE, "Training algorithm. [default: scg]")
@_create_grid_option("rate", _REAL, "Learning rate of backprop and adam. [default: 0.1 and 0.001]")
@_create_grid_option("momentum", _REAL, "Momentum of backprop. [default: 0]")
@_create_grid_option("batch-size", _INTEGER, "Batch size of backprop and adam. [default: 1 and 32]")
@_create_grid_option("epochs", _INTEGER, "Passes over the rows, or iterations. [default: 200]")
@_create_grid_option("decay", _REAL, "L2 penalty on the weights. [default: 0]")
@_create_grid_option("sparsity", _REAL, "Penalty that removes whole inputs. [default: 0]")
@_create_grid_option("patience", _INTEGER, "Stop after this many epochs without a lower validation loss.")
@_create_grid_option("validation", _REAL, "Fraction of the training rows that --patience stops on. [default: 0.2]")
@_create_grid_option("loss", click.Choice(LOSSES), "Training loss. [default: chosen for the target]")
@click.option(
    "--search",
    type=click.Choice(["auto", "grid", "random", "halving", "tpe"]),
    default="auto",
    help="Search strategy; tpe needs Optuna. [default: halving of the default space, random for a range, else grid]",
)
@click.option("--trial-count", type=int, metavar="N", help="Settings to draw. [default: 100]")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop the search after this time.")
@click.option(
    "--scoring",
    type=click.Choice(["rms", "log_loss", "auc", "accuracy", "deviance"]),
    default="rms",
    help="Held-out score that ranks the settings. [default: rms]",
)
@click.option("--seeds", type=click.IntRange(1), metavar="N", help="Seeds per setting. [default: 1]")
@options.seed_option
@click.option(
    "--store", type=options.FILE_PATH, metavar="FILE", help="Save runs and checkpoints, and resume from them."
)
@click.option("--scheduler", metavar="ADDRESS", help="Train on the Dask cluster with this scheduler.")
@options.jobs_option
@_create_output_option("-o", "--output", "runs_path", metavar="CSV", help_text="Write one row per network.")
@_create_output_option("--summary", "summary_path", metavar="CSV", help_text="Write one row per setting.")
@_create_output_option("--plot", "plot_path", metavar="PNG", help_text="Plot held-out error; also SVG or PDF.")
@_create_output_option("--plot-importance", "importance_path", metavar="PNG", help_text="Plot which options matter.")
@_create_output_option(
    "--plot-learning", "learning_path", metavar="PNG", help_text="Plot the best setting's learning curves."
)
@_create_output_option(
    "--model", "model_path", metavar="MODEL", help_text="Train the best setting on all rows, and save it for predict."
)
@click.option("--top", type=click.IntRange(1), default=20, metavar="N", help="Settings to show. [default: 20]")
@options.json_option
def command(
    table_path: Path,
    read_options: dict[str, Any],
    dataset_arguments: dict[str, Any],
    sample_weight: str | None,
    search: str,
    trial_count: int | None,
    timeout: float | None,
    scoring: str,
    seeds: int | None,
    seed: int,
    store: Path | None,
    scheduler: str | None,
    n_jobs: int,
    runs_path: Path | None,
    summary_path: Path | None,
    plot_path: Path | None,
    importance_path: Path | None,
    learning_path: Path | None,
    model_path: Path | None,
    top: int,
    as_json: bool,
    **grid_options: Any,
) -> None:
    """Train a network for each setting, seed and fold of TABLE, and rank the settings by held-out error.

    Repeat any option from --hidden to --loss to try several values, or give a number as a range LOW:HIGH to sample
    it. With none of them, a default space is searched; --seeds alone compares seeds of the default setting.

    \b
      xiphias sweep logbook.csv --target swordfish --effort hooks \\
        --hidden 0 --hidden 8 --hidden 16,8 --seeds 32 --store sweep.db
    """
    from xiphias.datasets.dataset import build_dataset
    from xiphias.sweeps import ExecutionOptions
    from xiphias.sweeps.cluster import connect_to_scheduler
    from xiphias.sweeps.dataset import sweep_dataset
    from xiphias.sweeps.strategies import SearchOptions
    from xiphias.tables.writing import check_csv_path

    csv_paths = [path for path in (runs_path, summary_path) if path]
    figure_paths = [path for path in (plot_path, importance_path, learning_path) if path]
    check_output_paths(table_path, [*filter(None, (store, model_path)), *csv_paths, *figure_paths])
    if model_path:
        check_output_file(model_path, [table_path], "a xiphias model")
    for path in csv_paths:
        check_csv_path(path)
    for path in figure_paths:
        from xiphias.figures.style import check_figure_path, save_figure

        check_figure_path(path)
    grid = _build_grid(grid_options)
    compares_seeds = seeds is not None and (search, trial_count, timeout) == ("auto", None, None)
    is_one_setting = all(isinstance(values, list) and len(set(values)) == 1 for values in grid.values())
    if importance_path and is_one_setting and (grid or compares_seeds):
        raise InputError("--plot-importance needs several settings. Repeat an option such as --hidden.")
    sampler = import_extra("optuna", "optuna").samplers.TPESampler(seed=seed % 2**32) if search == "tpe" else None
    search_options = SearchOptions(sampler or search, trial_count, timeout, seed, scoring)
    table = options.load_table(table_path, read_options)
    dataset = build_dataset(table, **dataset_arguments, sample_weight=sample_weight, seed=seed)
    if invalid_losses := set(grid_options["loss"]) - {"squared", dataset.target.loss}:
        valid_losses = " or ".join(sorted({"squared", dataset.target.loss}))
        raise InputError(
            f"--loss {min(invalid_losses)} is not valid for this target. Use {valid_losses}, or omit --loss."
        )
    with connect_to_scheduler(scheduler) as client:
        seed_range, execution = range(seed, seed + (seeds or 1)), ExecutionOptions(n_jobs, client, store)
        result = sweep_dataset(dataset, grid if grid or compares_seeds else None, seed_range, execution, search_options)
    if store:
        loaded_count = max((result.runs["status"] != "missing").sum() - result.trained, 0)
        options.print_status(f"Trained {result.trained:,} networks; {loaded_count:,} were loaded from {store}.")
    if as_json:
        options.print_json(dataset.to_dict() | result.to_dict())
    else:
        click.echo(result.describe(top))
    if runs_path:
        result.to_csv(runs_path)
    if summary_path:
        result.to_csv(summary_path, summary=True)
    if model_path:
        from xiphias.model.refit import refit_dataset_model

        refit_dataset_model(result, dataset).save(model_path)
        options.print_status(f"Saved the best setting, trained on all rows, to {model_path}.")
    if plot_path:
        save_figure(result.plot(top=top), plot_path)
    if learning_path:
        save_figure(result.plot_learning_curves(), learning_path)
    if importance_path:
        save_figure(result.plot_importance(), importance_path)


def check_output_paths(input_path: Path, paths: list[Path]) -> None:
    """Raise `InputError` if one of `paths` cannot be written, is `input_path`, or is listed twice."""
    for index, path in enumerate(paths):
        if path.resolve() in [earlier.resolve() for earlier in paths[:index]]:
            raise InputError(f"{path} is the path of two outputs. Pass a different path for each.")
        check_output_file(path, [input_path, *paths[:index]])


def _build_grid(grid_options: dict[str, Any]) -> dict[str, Any]:
    """Convert the values of the grid's options to a grid, with errors that name the options."""
    grid: dict[str, Any] = {key: list(grid_options[key]) for key in _GRID_KEYS if grid_options[key]}
    selected_names = grid.get("optimizer", ["scg"])
    for key, values in grid.items():
        option = f"--{key.replace('_', '-')}"
        supported_by = [name for name, optimizer_class in _OPTIMIZER_CLASSES.items() if hasattr(optimizer_class, key)]
        if supported_by and set(supported_by).isdisjoint(selected_names):
            raise InputError(
                f"{option} does not apply to {' or '.join(selected_names)}. "
                f"Add --optimizer {' or '.join(supported_by)}."
            )
        if any(isinstance(value, Range) for value in values):
            if len(values) > 1:
                raise InputError(f"{option} is given {len(values)} times, and a range must be its only value.")
            grid[key] = values[0]
    if "validation" in grid and "patience" not in grid:
        raise InputError("--validation applies only to early stopping. Add --patience 10, or remove it.")
    if "optimizer" in grid:
        grid["optimizer"] = [_OPTIMIZER_CLASSES[name]() for name in selected_names]
    return grid
