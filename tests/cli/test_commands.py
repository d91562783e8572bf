import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import xiphias as xi
from xiphias.cli import COMMANDS, main

TRAIN_OPTIONS = ["--target", "Catch", "--inputs", "SST,square", "--hidden", "0", "--jobs", "1"]


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("commands"), np.random.default_rng(0)
    sst = rng.uniform(15, 25, 150).round(2)
    table = pd.DataFrame({"sst": sst, "square": rng.choice(["007", "44E9", "39F7"], 150)})
    table["catch"] = (2 * sst + rng.normal(0, 2, 150)).round(1)
    table.to_csv(directory / "log.csv", index=False)
    table.to_csv(directory / "french.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    assert run_command("train", directory / "log.csv", *TRAIN_OPTIONS, "-o", directory / "model").exit_code == 0
    return directory


def test_help_lists_every_command_and_loads_nothing_heavy():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "xiphias", "--help"], capture_output=True, text=True
    )
    assert all(f"  {name} " in process.stdout for name in COMMANDS)
    assert "pandas" not in process.stderr and "matplotlib" not in process.stderr


def test_info_names_the_kernel():
    assert json.loads(run_command("info", "--json").stdout)["kernel"] in {
        "avx512",
        "avx2",
        "sse2",
        "neon",
        "scalar",
        "numpy",
    }


def test_train_result_is_independent_of_csv_dialect(directory):
    clean, french = (
        json.loads(run_command("train", directory / n, *TRAIN_OPTIONS, "--json").stdout)
        for n in ("log.csv", "french.csv")
    )
    assert clean == french
    assert clean["rows"] == 150 and clean["rms"] < clean["baseline_rms"] / 2 and "kernel" in clean


def test_predict_copies_cells_and_flags_rows_outside_range(directory):
    lines = ["id;Square;sst;note", "001;007;18,50;=1+1", "", "002;44E9;60;a, b", "NA;NA;NA;NA", "Total;;78,5;"]
    (directory / "new.csv").write_text("\n".join(lines))
    result = run_command("predict", directory / "model", directory / "new.csv", "-o", directory / "out.csv")
    rows = list(csv.reader((directory / "out.csv").read_text().splitlines(), delimiter=";"))
    assert [";".join(row[:4]) for row in rows] == [line.replace("=", "'=") for line in lines if line]
    assert [row[5] for row in rows] == ["outside_range", "False", "True", "True", ""]
    expected = xi.Model.load(directory / "model").predict(pd.DataFrame({"sst": [18.5], "square": ["007"]}))[0]
    assert float(rows[1][4].replace(",", ".")) == pytest.approx(expected)
    assert "row 4 of new.csv" in result.stderr and "Inputs: sst, square" in result.stderr and not result.stdout


def test_predict_reports_a_new_category_and_overwrites_no_column(directory):
    (directory / "again.csv").write_text("sst,square,prediction\n20,Z9,old\n")
    result = run_command("predict", directory / "model", directory / "again.csv")
    assert result.stdout.startswith("sst,square,prediction,prediction (2),outside_range\n20,Z9,old,")
    assert "Warning: 'square' holds 'Z9'" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv --target catch", "Cannot read"),
        ("train log.csv --target cath", "Did you mean 'catch'"),
        ("train log.csv --target catch --hidden x", "layer sizes"),
        ("train log.csv --target catch -o log.csv", "is an input"),
        ("predict model log.csv -o model", "is an input"),
        ("predict log.csv model", "not a xiphias model"),
        ("predict model only_sst.csv", "'square'"),
        ("predict model names.csv", "no rows of data"),
        ("predict model log.csv -o out.xlsx", "written as CSV"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(directory, monkeypatch, arguments, message):
    monkeypatch.chdir(directory)
    (directory / "only_sst.csv").write_text("sst\n20\n")
    (directory / "names.csv").write_text("sst,square\n")
    before = {path: path.read_bytes() for path in directory.iterdir()}
    result = run_command(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("Error:")) == (2, "", 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in directory.iterdir()} == before
