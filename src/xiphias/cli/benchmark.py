"""xiphias benchmark: the Cython backend against the NumPy backend."""

import click

from xiphias.cli.options import json_option, print_json

ROW_FORMAT = "{:<17}{:>10}{:>8}{:>13}{:>13}{:>12}{:>16}"


def _parse_sizes(context: click.Context, parameter: click.Parameter, value: str) -> list[int]:
    sizes = [size.strip() for size in value.split(",")]
    if len(sizes) < 2 or not all(size.isdecimal() and int(size) for size in sizes):
        raise click.BadParameter(f"{value!r} must be two or more positive integers, inputs first. Write 10,8,1.")
    return list(map(int, sizes))


@click.command("benchmark")
@click.option(
    "--sizes",
    metavar="SIZES",
    default="10,8,1",
    show_default=True,
    callback=_parse_sizes,
    help="Layer sizes, from the inputs to the outputs.",
)
@click.option(
    "--rows",
    "row_count",
    metavar="N",
    type=click.IntRange(min=1),
    default=3000,
    show_default=True,
    help="Rows of generated data.",
)
@json_option
def command(sizes: list[int], row_count: int, as_json: bool) -> None:
    """Time the Cython backend against the NumPy backend.

    Both do the same work, and the exit status is 1 if their results differ by more than 1e-8.
    """
    from xiphias.benchmark import DIFFERENCE_TOLERANCE, SWEEP_SEED_COUNT, get_processor_name, run_benchmark
    from xiphias.engine import load_backend

    kernel, processor = load_backend("cython").KERNEL, get_processor_name()
    results = run_benchmark(sizes, row_count)
    if as_json:
        records = [
            {
                "workload": result.workload,
                "cython_seconds": result.cython_seconds,
                "numpy_seconds": result.numpy_seconds,
                "speedup": result.speedup,
                "max_abs_difference": result.max_abs_difference,
            }
            for result in results
        ]
        work = {result.workload: {"rows": result.row_count, "epochs": result.epoch_count} for result in results}
        metadata = {"kernel": kernel, "processor": processor, "sizes": sizes, "rows": row_count, "workloads": work}
        print_json(metadata | {"results": records})
    else:
        click.echo(f"kernel     {kernel}\nprocessor  {processor}")
        click.echo(
            f"network    {'-'.join(map(str, sizes))}, sigmoid, float64; the sweep has {SWEEP_SEED_COUNT} online runs\n"
        )
        click.echo(
            ROW_FORMAT.format("workload", "rows", "epochs", "Cython, ms", "NumPy, ms", "speedup", "max difference")
        )
        for result in results:
            counts = f"{result.row_count:,}", result.epoch_count
            times = f"{result.cython_seconds * 1e3:,.3f}", f"{result.numpy_seconds * 1e3:,.3f}"
            comparison = f"{result.speedup:,.1f}x", f"{result.max_abs_difference:.1e}"
            click.echo(ROW_FORMAT.format(result.workload, *counts, *times, *comparison))
    # The negated comparison also catches NaN.
    if mismatches := [result.workload for result in results if not result.max_abs_difference <= DIFFERENCE_TOLERANCE]:
        raise click.ClickException(
            f"The {kernel} kernel and NumPy differ by more than {DIFFERENCE_TOLERANCE:g} on {', '.join(mismatches)}, "
            "so those times do not compare equal work. Report this with the output of `xiphias info`."
        )
