"""xiphias match: add ocean fields to a logbook."""

from pathlib import Path
from typing import Any

import click

from xiphias.cli.field_options import CommaSeparatedList, add_field_options, find_field_paths
from xiphias.cli.options import (
    COLUMN_NAMES,
    FILE_PATH,
    json_option,
    load_table,
    print_json,
    print_status,
    table_options,
)


@click.command("match")
@click.option(
    "--lat", type=COLUMN_NAMES, required=True, metavar="COL[,COL]", help="Latitude, or a line's start and end."
)
@click.option(
    "--lon", type=COLUMN_NAMES, required=True, metavar="COL[,COL]", help="Longitude, or a line's start and end."
)
@click.option("--time", type=COLUMN_NAMES, metavar="COL[,COL,COL]", help="The date, or year, month and optional day.")
@add_field_options(required=True)
@click.option(
    "--lags", type=CommaSeparatedList(int, "-10,-5,5"), default=[], help="Also sample these days before and after."
)
@click.option("--along", default="middle", metavar="PART", help="Of a line: middle (the default), start, end or mean.")
@click.option("--gradients", type=COLUMN_NAMES, multiple=True, help="Add the gradient per km of these fields.")
@click.option(
    "--currents", type=COLUMN_NAMES, multiple=True, help="Add geostrophic currents from these sea level fields."
)
@click.option("-o", "--output", type=FILE_PATH, required=True, help="The CSV file to write.")
@json_option
@table_options
def command(table_path: Path, read_options: dict[str, Any], output: Path, as_json: bool, **settings: Any) -> None:
    """Add ocean fields from NetCDF grids to a logbook.

    Each field becomes a column, and every row is kept, in order. New columns are named
    NAME[_current_east|_current_north][_gradient][_5d_before|_5d_after]. Their units are written to
    OUTPUT.units.json, which carries them into a model: keep it beside the table.
    """
    from xiphias.files import check_output_path
    from xiphias.ocean import match
    from xiphias.tables import write_with_added_columns
    from xiphias.tables.column_metadata import save_column_metadata

    check_output_path(output, [table_path, *find_field_paths(settings["fields"])])
    for option in ("gradients", "currents"):
        settings[option] = [name for names in settings[option] for name in names]
    table = load_table(table_path, read_options)
    matched = match(table, **settings)
    write_with_added_columns(table_path, table, matched.added, output, **read_options)
    save_column_metadata(matched.table, output)
    if as_json:
        print_json(matched.to_dict())
    else:
        click.echo(matched)
    print_status(f"Wrote {output}.")
