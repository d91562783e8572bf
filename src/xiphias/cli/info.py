"""xiphias info: the version, kernel and platform of this installation."""

import click

from xiphias.cli.options import json_option, print_json


@click.command("info")
@json_option
def command(as_json: bool) -> None:
    """Show the version, and the kernel selected for this processor."""
    import platform

    import numpy as np

    from xiphias._version import __version__
    from xiphias.engine import load_backend
    from xiphias.parallel import resolve_thread_count

    metadata = {
        "version": __version__,
        "kernel": load_backend("auto").KERNEL,
        "cores": resolve_thread_count(-1),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": f"{platform.system()} {platform.machine()}",
    }
    if as_json:
        print_json(metadata)
    else:
        click.echo("\n".join(f"{name:<9} {value}" for name, value in metadata.items()))
