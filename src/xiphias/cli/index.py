"""xiphias index: a standardised index of abundance."""

from pathlib import Path
from typing import Any

import click

from xiphias.cli import options


@click.command("index")
@options.table_options
@options.select_dataset_options(
    *("target", "effort", "inputs", "group", "lat", "lon", "coordinates", "no_group", "no_positions"),
    *("family", "cyclic", "missing_target", "sentinels"),
    target="Column of the catch: a count, a weight or a density.",
    effort="Effort column, such as hooks or hours.",
    inputs="Columns whose effects are removed, beside the position. [default: none]",
    group="Column of the trip or station, resampled as a whole. [default: recognised]",
)
@click.option("--period", default="year", show_default=True, metavar="COL", help="Column of the index's periods.")
@click.option(
    "--grid", "grid_path", type=options.FILE_PATH, metavar="FILE", help="Table of cells to sum the index over."
)
@click.option("--area", metavar="COL", help="The grid's column of cell areas. [default: area, if it has one]")
@click.option("--level", type=float, default=0.95, show_default=True, help="Coverage of the intervals.")
@click.option("--replicates", type=int, default=100, show_default=True, help="Number of bootstrap refits.")
@click.option("-o", "--output", type=options.FILE_PATH, metavar="DIR", help="The directory for index.csv and the page.")
@options.seed_option
@options.jobs_option
@options.json_option
def command(
    table_path: Path,
    read_options: dict[str, Any],
    dataset_arguments: dict[str, Any],
    grid_path: Path | None,
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Estimate a standardised index of abundance, with intervals.

    Prints the index of each period, without the effects of position and of the inputs, beside the nominal index.
    """
    from xiphias.abundance import estimate_index
    from xiphias.studies.report.directory import check_output_directory

    if output:
        from xiphias.abundance.report import INDEX_LAYOUT

        check_output_directory(output, [table_path, *([grid_path] if grid_path else [])], INDEX_LAYOUT)
    table = options.load_table(table_path, read_options)
    grid = options.load_table(grid_path, {}) if grid_path else None
    index = estimate_index(table, **dataset_arguments, **settings, grid=grid)
    if as_json:
        options.print_json(index.to_dict())
    else:
        click.echo(index)
    if output:
        options.print_status(f"The report is {index.save(output)}")
