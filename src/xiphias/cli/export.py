"""xiphias export: a saved model or network as an ONNX graph."""

from pathlib import Path

import click

from xiphias.cli import options


@click.command("export")
@click.argument("model_path", metavar="MODEL", type=options.FILE_PATH)
@click.option("-o", "--output", type=options.FILE_PATH, required=True, help="The ONNX file to write.")
def command(model_path: Path, output: Path) -> None:
    """Export a saved model or network to ONNX.

    The graph includes the scaling and the encoding of the columns, so it runs without xiphias.
    """
    from xiphias.files import check_output_file, has_kind
    from xiphias.model import Model
    from xiphias.network import Network

    check_output_file(output, [model_path], "an ONNX graph")
    model = Network.load(model_path) if has_kind(model_path, "a xiphias network") else Model.load(model_path)
    model.to_onnx(output)
    options.print_status(f"Saved the graph to {output}.")
