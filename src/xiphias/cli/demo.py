"""xiphias demo: a whole study, on a simulated logbook."""

from pathlib import Path

import click

from xiphias.cli import options

SET_COUNT = 2000
NON_OCEAN_COLUMNS = ("trip", "date", "start_lat", "start_lon", "end_lat", "end_lon", "hooks", "swordfish")


@click.command("demo")
@click.option(
    "-o",
    "--output",
    type=options.FILE_PATH,
    default="xiphias-demo",
    show_default=True,
    metavar="DIR",
    help="The directory for the report.",
)
@options.seed_option
@options.jobs_option
def command(output: Path, seed: int, n_jobs: int) -> None:
    """Study a simulated logbook, and write a report.

    It asks whether the ocean predicts a good swordfish set, in a logbook where it does.
    """
    from xiphias.studies import simulate, study
    from xiphias.studies.report.directory import check_output_directory
    from xiphias.tables.source import SourceMetadata

    check_output_directory(output)
    options.print_status(f"Studying {SET_COUNT:,} simulated swordfish sets.")
    logbook = simulate(SET_COUNT, seed=seed)
    SourceMetadata(f"a simulated logbook (xiphias simulate --sets {SET_COUNT} --seed {seed})").write_metadata(logbook)
    ocean = [name for name in logbook if name not in NON_OCEAN_COLUMNS]
    result = study(logbook, target="swordfish", effort="hooks", inputs=ocean, group="trip", seed=seed, n_jobs=n_jobs)
    click.echo(result)
    click.echo(f"\nThe report is {result.save(output).resolve()}")
