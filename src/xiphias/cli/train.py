"""xiphias train: a model from a table."""

from pathlib import Path
from typing import Any

import click

from xiphias.cli import options


@click.command("train")
@options.model_options
@options.weight_option
@click.option(
    "--hidden", type=options.HIDDEN_SIZES, help="Hidden layers, such as 8 or 16,8; 0 for none. [default: chosen]"
)
@click.option("-o", "--output", type=options.FILE_PATH, metavar="MODEL", help="The file to save the model in.")
@options.seed_option
@options.jobs_option
@options.json_option
@options.table_options
def command(
    table_path: Path,
    read_options: dict[str, Any],
    dataset_arguments: dict[str, Any],
    sample_weight: str | None,
    hidden: tuple[int, ...] | None,
    output: Path | None,
    seed: int,
    n_jobs: int,
    as_json: bool,
) -> None:
    """Train a model on a table, and report its held-out error.

    The error of a constant on the same folds stands beside it. To learn whether the gain is more than chance, use
    `xiphias study`.
    """
    from xiphias.files import check_output_file
    from xiphias.model import train

    if output:
        check_output_file(output, [table_path], "a xiphias model")
    table = options.load_table(table_path, read_options)
    model = train(table, **dataset_arguments, sample_weight=sample_weight, hidden=hidden, seed=seed, n_jobs=n_jobs)
    if output:
        model.save(output)
    if as_json:
        options.print_json(model.to_dict())
    else:
        click.echo(str(model))
    if output:
        options.print_status(f"Saved the model to {output}.")
