"""xiphias simulate: write an artificial logbook."""

from pathlib import Path

import click


@click.command("simulate")
@click.option("--sets", type=int, default=2000, show_default=True, help="The number of rows, one per set.")
@click.option(
    "--strength",
    type=float,
    default=1.0,
    show_default=True,
    help="The strength of the ocean's effect on the catch; 0 is none.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same logbook.")
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The CSV file to write.")
def command(sets: int, strength: float, seed: int, output: Path) -> None:
    """Write an artificial swordfish logbook.

    It holds trips, dates, positions, hooks, the catch and the state of the ocean.
    """
    from xiphias.files import check_output_path
    from xiphias.studies import simulate
    from xiphias.tables.writing import write_csv

    check_output_path(output)
    write_csv(simulate(sets, strength, seed), output)
    click.echo(f"Wrote {sets:,} simulated sets to {output}.", err=True)
