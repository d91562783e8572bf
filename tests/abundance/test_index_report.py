"""The files of an index, through the command line."""

import json

import numpy as np
import pandas as pd
from click.testing import CliRunner
from numpy.testing import assert_allclose

from tests.abundance.test_index import simulate_tows
from xiphias.abundance.report import INDEX_LAYOUT
from xiphias.cli import main


def test_command_writes_csv_and_escaped_page_and_protects_edited_files(tmp_path):
    table_path, grid_path, directory = tmp_path / "tows.csv", tmp_path / "grid.csv", tmp_path / "index"
    rng = np.random.default_rng(1)
    table = simulate_tows().rename(columns={"depth": "<i>depth"})
    table.assign(lat=rng.uniform(50, 52, 400), lon=(rng.uniform(179, 181, 400) + 180) % 360 - 180).to_csv(table_path)
    pd.MultiIndex.from_product([[50.5, 51.5], [179.5, 180.5]], names=["lat", "lon"]).to_frame().to_csv(
        grid_path, index=False
    )
    arguments = ["index", str(table_path), "--target", "catch", "--inputs", "<i>depth", "--grid", str(grid_path)]
    arguments += ["--replicates", "20", "--json", "-o", str(directory)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert {path.name for path in directory.iterdir()} == set(INDEX_LAYOUT.file_names)
    assert (directory / "index.csv").read_bytes().startswith(b"year,estimate,lower,upper,cv,nominal\n2001,")
    estimates = pd.read_csv(directory / "index.csv").estimate
    assert_allclose(estimates, [row["estimate"] for row in json.loads(result.stdout)["index"]])
    assert_allclose(estimates, [1.6, 1.2, 0.8, 0.4], rtol=0.1)
    page = (directory / "index.html").read_text("utf-8")
    assert "&lt;i&gt;depth" in page and "<i>" not in page
    assert "cosine of their latitude" in page and "far outside" not in page

    (directory / "index.csv").write_text("edited")
    assert CliRunner().invoke(main, arguments).exit_code == 2
    assert (directory / "index.csv").read_text() == "edited"
