"""xiphias predict: add a saved model's predictions to a table."""

import warnings
from pathlib import Path
from typing import Any

import click

from xiphias.cli import options


@click.command("predict")
@click.argument("model_path", metavar="MODEL", type=options.FILE_PATH)
@click.option("-o", "--output", type=options.FILE_PATH, help="The CSV file to write. [default: standard output]")
@click.option("--level", type=float, help="Add a prediction interval with this coverage, such as 0.9.")
@options.table_options
def command(
    model_path: Path, table_path: Path, read_options: dict[str, Any], output: Path | None, level: float | None
) -> None:
    """Add a saved model's predictions to a table.

    Rows, columns and cells are copied unchanged. The column outside_range flags the rows that are outside the
    model's training range; their numeric inputs are clipped, so that predictions stay bounded.
    """
    from xiphias.errors import TableWarning
    from xiphias.files import check_output_path
    from xiphias.model import Model
    from xiphias.model.prediction import ExtrapolationWarning
    from xiphias.tables import format_row_location, write_with_added_columns

    if output:
        check_output_path(output, [model_path, table_path])
    model = Model.load(model_path)
    # A label such as 007 must stay text, even if every cell of its column now looks numeric.
    table = options.load_table(table_path, read_options | {"categories": list(model.categories)})
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # reported below
        predicted, outside_range = model.predict(table), model.outside_range(table)
    added = predicted.to_frame("prediction") if predicted.ndim == 1 else predicted.add_prefix("probability_")
    if level is not None:
        with warnings.catch_warnings(action="ignore", category=TableWarning):  # predict gave the same warnings
            added[["lower", "upper"]] = model.predict_interval(table, level)
    added["outside_range"] = flagged = outside_range.any(axis=1)
    added_names = write_with_added_columns(table_path, table, added, output, **read_options)

    options.print_status(f"Predicted: {model.target.description}\nRows: all {len(table):,}")
    options.print_status(f"Inputs: {', '.join(map(str, model.inputs))}")
    if flagged.any():
        causes = ", ".join(f"{name} in {count:,}" for name, count in outside_range.sum().items() if count)
        options.print_status(
            f"Outside the training range: {flagged.sum():,} of the rows ({causes}), the first being "
            f"{format_row_location(table, int(flagged.argmax()))}. Their predictions are less reliable, "
            "and numeric inputs were clipped to a tenth of the range beyond it."
        )
    options.print_status(f"Added the columns {', '.join(added_names)}" + (f" in {output}." if output else "."))
