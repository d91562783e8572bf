"""The `xiphias runs` command."""

from pathlib import Path

import click

from xiphias.cli import options


@click.command("runs", short_help="List the sweeps in a store, and export their runs.")
@click.argument("store", type=options.FILE_PATH)
@click.option("--sweep", "index", type=int, metavar="N", help="Show and export sweep N of the list. [default: latest]")
@click.option("-o", "--output", "runs_path", type=options.FILE_PATH, metavar="CSV", help="Write one row per network.")
@click.option("--summary", "summary_path", type=options.FILE_PATH, metavar="CSV", help="Write one row per setting.")
@click.option("--top", type=click.IntRange(1), default=20, metavar="N", help="Settings to show. [default: 20]")
@options.json_option
def command(
    store: Path, index: int | None, runs_path: Path | None, summary_path: Path | None, top: int, as_json: bool
) -> None:
    """List the sweeps in STORE, and show the best settings of one.

    STORE is only read, so this works while a sweep is running, and needs none of its data.
    """
    from xiphias.cli.sweep import check_output_paths
    from xiphias.sweeps import SweepResult
    from xiphias.sweeps.listing import list_sweeps
    from xiphias.tables.writing import check_csv_path, write_csv

    csv_paths = [path for path in (runs_path, summary_path) if path]
    check_output_paths(store, csv_paths)
    for path in csv_paths:
        check_csv_path(path)
    result, sweeps = SweepResult.load(store, -1 if index is None else index), list_sweeps(store)
    index = range(len(sweeps))[-1 if index is None else index]
    if as_json:
        options.print_json({"sweeps": sweeps.to_dict("records"), "sweep": index} | result.to_dict())
    else:
        listing = sweeps.rename(columns={"best_test_score": "best held-out score"})
        text = listing.to_string(index=False, na_rep="-", float_format="{:.4g}".format)
        click.echo(f"{text}\n\nSweep {index}:\n{result.describe(top)}")
    if runs_path:
        write_csv(result.runs.join(result.fit_seconds), runs_path)
    if summary_path:
        result.to_csv(summary_path, summary=True)
