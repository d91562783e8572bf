"""xiphias study: do the inputs predict the target?"""

from pathlib import Path
from typing import Any

import click

from xiphias.cli import options


@click.command("study")
@options.table_options
@options.model_options
@options.weight_option
@click.option("--base", type=options.COLUMN_NAMES, help="Ask whether the other inputs add anything to these columns.")
@click.option("--shuffles", type=int, default=99, show_default=True, help="Resolution of the p-value; 19 at least.")
@click.option(
    "--hidden", type=options.HIDDEN_SIZES, help="The model's hidden layers: 8, or 16,8, or 0. [default: chosen]"
)
@click.option("-o", "--output", type=options.FILE_PATH, metavar="DIR", help="The directory for the report.")
@click.option("--store", type=options.FILE_PATH, metavar="FILE", help="Keep trainings here, to resume a stopped study.")
@click.option("--scheduler", metavar="ADDRESS", help="Train on the Dask cluster with this scheduler.")
@options.seed_option
@options.jobs_option
@options.json_option
def command(
    table_path: Path,
    read_options: dict[str, Any],
    dataset_arguments: dict[str, Any],
    output: Path | None,
    store: Path | None,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Test whether the inputs predict the target, and write a report.

    Prints the verdict with its p-value, the held-out errors, and which inputs matter.
    """
    from xiphias.files import check_output_path
    from xiphias.studies import study
    from xiphias.studies.report.directory import check_output_directory
    from xiphias.sweeps.cluster import connect_to_scheduler

    if store:
        check_output_path(store, [table_path])
    if output:
        check_output_directory(output, [table_path, *([store] if store else [])])
    table = options.load_table(table_path, read_options)
    with connect_to_scheduler(scheduler) as client:
        result = study(table, **dataset_arguments, **settings, store=store, client=client)
    if as_json:
        options.print_json(result.to_dict())
    else:
        click.echo(result)
    if output:
        options.print_status(f"The report is {result.save(output)}")
