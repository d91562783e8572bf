import json

import pandas as pd
import pytest
from click.testing import CliRunner

import xiphias as xi
from xiphias.cli import main

STUDY_OPTIONS = [
    "--target",
    "swordfish",
    "--effort",
    "hooks",
    "--inputs",
    "sst,depth",
    "--group",
    "trip",
    "--hidden",
    "4",
]


def run_command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def logbook(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "logbook.csv"
    assert run_command("simulate", "--sets", 400, "--strength", 3, "-o", path).exit_code == 0
    return path


def test_simulate_writes_the_simulated_logbook(logbook):
    pd.testing.assert_frame_equal(xi.read_table(logbook), xi.simulate(400, 3), check_dtype=False)


def test_study_prints_one_object_and_writes_the_report(logbook, tmp_path):
    result = run_command("study", logbook, *STUDY_OPTIONS, "--shuffles", 19, "--json", "-o", tmp_path / "report")
    printed = json.loads(result.stdout)
    assert (printed["rows"], printed["signal"], printed["p_value"]) == (400, True, 0.05)
    assert printed["rms"] < printed["baseline_rms"]
    assert printed["kernel"] == xi.Network([1, 1]).kernel
    assert "There is a signal" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")


def test_study_rejects_too_few_shuffles(logbook):
    result = run_command("study", logbook, *STUDY_OPTIONS, "--shuffles", 10)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Use 19 to 9999" in result.stderr


def test_study_rejects_input_table_as_store(logbook):
    result = run_command("study", logbook, *STUDY_OPTIONS, "--store", logbook)
    assert result.exit_code == 2
    assert "is an input" in result.stderr
