"""xiphias map: a map of a model's predictions."""

from pathlib import Path
from typing import Any

import click

from xiphias.cli.field_options import CommaSeparatedList, add_field_options, create_mapping_option, find_field_paths
from xiphias.cli.options import FILE_PATH, load_table, print_status, reading_options


@click.command("map")
@click.argument("model_path", metavar="MODEL", type=FILE_PATH)
@add_field_options(required=False)
@click.option(
    "--table", "table_path", type=FILE_PATH, help="A prediction grid of positions and inputs, instead of fields."
)
@click.option("--date", metavar="DAY", help="The day to map, such as 2019-03-25.")
@create_mapping_option(
    "--set", "values", "NAME=VALUE", "A constant input, or the rows of --table to map. May be repeated."
)
@click.option("--lat", metavar="NAME", help="The input that takes each node's latitude, or its column in --table.")
@click.option("--lon", metavar="NAME", help="The input that takes each node's longitude, or its column in --table.")
@click.option("--region", type=CommaSeparatedList(float, "S,N,W,E"), help="In degrees. [default: the sampled region]")
@create_mapping_option(
    "--training-units", "training_units", "NAME=UNITS", "A field's or input's units in training, if not recorded."
)
@click.option("-o", "--output", type=FILE_PATH, required=True, help="The figure to write: .png, .svg or .pdf.")
@click.option("--netcdf", type=FILE_PATH, help="Also write the prediction and the inputs to this NetCDF file.")
@reading_options
def command(
    model_path: Path,
    table_path: Path | None,
    read_options: dict[str, Any],
    output: Path,
    netcdf: Path | None,
    **settings: Any,
) -> None:
    """Map a model's predictions over ocean fields on one day, or over a prediction grid.

    Name the fields as you did for `xiphias match`. Lags, gradients and currents follow from the model's inputs.
    """
    from xiphias.figures.style import check_figure_path, save_figure
    from xiphias.files import check_output_path
    from xiphias.model import Model
    from xiphias.ocean import describe_map, map_model, plot_map, save_netcdf

    outputs = [output, *([netcdf] if netcdf else [])]
    if netcdf and netcdf.resolve() == output.resolve():
        raise click.UsageError("-o and --netcdf name the same file. Give each its own.")
    check_figure_path(output)
    for path in outputs:
        check_output_path(path, [model_path, *filter(None, [table_path]), *find_field_paths(settings["fields"])])
    model = Model.load(model_path)
    if table_path:
        settings["table"] = load_table(table_path, read_options)
    mapped = map_model(model, **settings)
    save_figure(plot_map(mapped), output)
    if netcdf:
        save_netcdf(mapped, netcdf)
    click.echo(describe_map(mapped))
    print_status(f"Wrote {' and '.join(map(str, outputs))}.")
