"""Options, parameter types and output helpers shared by the commands."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

type Command = Callable[..., Any]


class ColumnNamesType(click.ParamType):
    """A comma-separated list of column names."""

    name = "A,B"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[str]:
        """Split `value` at commas, dropping empty names."""
        names = [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value
        if not names:
            self.fail(f"{value!r} contains no column name. Write one or more, such as sst,depth.", param, ctx)
        return names


class HiddenSizesType(click.ParamType):
    """Comma-separated hidden layer sizes, or 0 for no hidden layer."""

    name = "SIZES"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, ...]:
        """Parse `value` as positive layer sizes."""
        if not isinstance(value, str):
            return tuple(value)
        sizes = [size.strip() for size in value.split(",")]
        if sizes == ["0"]:
            return ()
        if not all(size.isdecimal() and int(size) for size in sizes):
            self.fail(f"{value!r} is not a list of layer sizes. Write 8, or 16,8, or 0 for none.", param, ctx)
        return tuple(map(int, sizes))


COLUMN_NAMES = ColumnNamesType()
HIDDEN_SIZES = HiddenSizesType()
FILE_PATH = click.Path(path_type=Path, readable=False)  # the reader reports more specific errors than click


def _group_options(group_name: str, **options: dict[str, Any]) -> Callable[[Command], Command]:
    """Create a decorator that adds `options` to a command and passes their values as the dict `group_name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call_with_group(**arguments: Any) -> Any:
            values = {name: arguments.pop(name) for name in options}
            return command(**arguments, **{group_name: values})

        decorated: Command = call_with_group
        for name, settings in reversed(options.items()):
            decorated = click.option(f"--{name.replace('_', '-')}", **settings)(decorated)
        return decorated

    return decorate


reading_options = _group_options(
    "read_options",
    sheet={"metavar": "NAME", "help": "Workbook sheet, by name or one-based number."},
    separator={"metavar": "CHAR", "help": "Field separator: ',', ';', tab, space... [default: detected]"},
    decimal={"metavar": "CHAR", "help": "Decimal separator, '.' or ','. [default: detected]"},
    date_order={"metavar": "dmy|mdy|ymd", "help": "Order in dates such as 04/03/19. [default: detected]"},
    first_year={"type": int, "metavar": "YEAR", "help": "Earliest year that a two-digit year may denote."},
    encoding={"metavar": "NAME", "help": "Text encoding, if not UTF-8, UTF-16 or Windows-1252."},
    header_row={"type": int, "metavar": "N", "help": "Row number of the column names. [default: detected]"},
    skip_rows={"multiple": True, "type": int, "metavar": "N", "help": "Row number to drop. May be repeated."},
    keep_rows={"multiple": True, "type": int, "metavar": "N", "help": "Row number to keep as data. May be repeated."},
    gaps={"multiple": True, "metavar": "CODE", "help": "Missing-value marker, such as -9. May be repeated."},
    categories={
        "type": COLUMN_NAMES,
        "help": "Columns to read as categorical, even if they parse as numbers or dates.",
    },
)


def _parse_sentinels(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict | None:
    try:
        pairs = [text.rsplit("=", 1) for text in texts]
        return {name: [float(value) for value in values.split(",") if value] for name, values in pairs} or None
    except ValueError:
        raise click.BadParameter("Write COL=X,Y with numbers, such as depth=-1,999, or COL= for none.") from None


def _parse_cyclic(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict | None:
    try:
        return {name: float(length) for name, length in (text.rsplit("=", 1) for text in texts)} or None
    except ValueError:
        raise click.BadParameter("Write COL=LENGTH with a number, such as month=12.") from None


_DATASET_OPTIONS: dict[str, dict[str, Any]] = {
    "target": {"required": True, "metavar": "COL", "help": "Column to predict, such as the catch."},
    "effort": {"metavar": "COL", "help": "Effort column, such as hooks. Catch rates are per 1000 units of effort."},
    "inputs": {"type": COLUMN_NAMES, "help": "Input columns. [default: all that pass screening]"},
    "group": {"metavar": "COL", "help": "Grouping column. Each group is held out as a whole. [default: a trip column]"},
    "time": {"metavar": "COL[,COL]", "help": "Date column, or year,month[,day] columns. [default: recognised]"},
    "lat": {"metavar": "COL[,COL]", "help": "Latitude column, or those of a line's two ends. [default: recognised]"},
    "lon": {"metavar": "COL[,COL]", "help": "Longitude column, or those of a line's two ends. [default: recognised]"},
    "coordinates": {"metavar": "X,Y", "help": "Columns of projected coordinates, instead of --lat and --lon."},
    "no_group": {"is_flag": True, "help": "Recognise no trip or other grouping column."},
    "no_time": {"is_flag": True, "help": "Recognise no time column."},
    "no_positions": {"is_flag": True, "help": "Recognise no position columns."},
    "cv": {"type": int, "default": 5, "metavar": "N", "help": "Number of contiguous folds. [default: 5]"},
    "spatial_cv": {"is_flag": True, "help": "Make those folds of spatial blocks instead."},
    "threshold": {"type": float, "metavar": "X", "help": "Predict whether the target, or its rate, exceeds X."},
    "task": {"default": "auto", "metavar": "TASK", "help": "auto, good, rate (the catch rate itself), class or value."},
    "missing_target": {"metavar": "zero|drop", "help": "Read an empty target cell as zero, or leave its row out."},
    "sentinels": {
        "multiple": True,
        "metavar": "COL=[X,Y]",
        "callback": _parse_sentinels,
        "help": "Exactly the numbers that mean a missing value in COL. Repeatable. [default: detected]",
    },
    "family": {
        "default": "auto",
        "metavar": "NAME",
        "help": "Distribution of the target: auto, gaussian, poisson, negative_binomial, tweedie or gamma.",
    },
    "cyclic": {
        "multiple": True,
        "metavar": "COL=LENGTH",
        "callback": _parse_cyclic,
        "help": "An input that repeats, and the length of its cycle, such as month=12. Repeatable.",
    },
}

seed_option = click.option("--seed", type=int, default=0, show_default=True, help="Seed for reproducible results.")
weight_option = click.option(
    "--sample-weight", metavar="COL", help="Column of relative weights. Zero leaves a row out."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
jobs_option = click.option("--jobs", "n_jobs", type=int, default=-1, help="Thread count. [default: one per core]")


def select_dataset_options(*names: str, **help_texts: str) -> Callable[[Command], Command]:
    """Create a decorator that adds options on the roles of columns, as `dataset_arguments` under their Python names.

    `help_texts` replace the help of some of the options `names`.
    """
    selected = {name: _DATASET_OPTIONS[name] for name in names}
    selected |= {name: selected[name] | {"help": text} for name, text in help_texts.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call_with_python_arguments(dataset_arguments: dict[str, Any], **arguments: Any) -> Any:
            _convert_dataset_arguments(dataset_arguments, arguments["seed"])
            return command(dataset_arguments=dataset_arguments, **arguments)

        return _group_options("dataset_arguments", **selected)(call_with_python_arguments)

    return decorate


def _convert_dataset_arguments(arguments: dict[str, Any], seed: int) -> None:
    for flag, parameter in (("no_group", "group"), ("no_time", "time"), ("no_positions", "lat")):
        if arguments.pop(flag, False):
            if arguments[parameter] is not None:
                raise click.UsageError(f"--{flag.replace('_', '-')} and --{parameter} conflict. Give one of them.")
            arguments[parameter] = False
    for parameter in ("missing_target", "sentinels"):
        if arguments[parameter] is None:
            del arguments[parameter]
    if arguments.pop("spatial_cv", False):
        from xiphias.datasets.spatial_blocks import SpatialBlockKFold

        arguments["cv"] = SpatialBlockKFold(arguments["cv"], seed=seed)


model_options = select_dataset_options(*_DATASET_OPTIONS)
dataset_options = select_dataset_options(*(name for name in _DATASET_OPTIONS if name not in ("family", "cyclic")))


def table_options(command: Command) -> Command:
    """Add the TABLE argument, passed as `table_path`, and the `read_table` options, passed as `read_options`."""
    return click.argument("table_path", metavar="TABLE", type=FILE_PATH)(reading_options(command))


def load_table(path: Path, read_options: dict[str, Any]) -> pd.DataFrame:
    """Read `path` with the `read_table` options in `read_options`, and print a summary to standard error."""
    from xiphias.tables import describe_source, read_table

    table = read_table(path, **read_options)
    print_status(describe_source(table))
    return table


def print_status(message: str) -> None:
    """Print `message` to standard error."""
    click.echo(message, err=True)


def print_json(result: dict[str, Any]) -> None:
    """Print `result` as strict JSON, with null for non-finite numbers."""
    lenient_json = json.dumps(result, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    click.echo(json.dumps(json.loads(lenient_json, parse_constant=lambda _: None)))
