import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import xiphias as xi
from xiphias.cli import main
from xiphias.datasets.dataset import build_dataset
from xiphias.sweeps import ExecutionOptions
from xiphias.sweeps.dataset import sweep_dataset

COLUMN_ROLES = {"target": "swordfish", "effort": "hooks", "inputs": ["sst", "depth"]}


@pytest.fixture
def invoke_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xi.simulate(sets=150).to_csv("log.csv", index=False)
    command = "sweep log.csv --target swordfish --inputs sst,depth --epochs 3 "
    return lambda options: CliRunner().invoke(main, (command + options).split())


def test_command_writes_outputs_and_resumes_from_the_store(invoke_sweep):
    grid = "--effort hooks --hidden 0 --hidden 4,2 --optimizer scg --optimizer Adam --rate 0.1 --rate 0.01 --store s.db"
    first = invoke_sweep(f"{grid} -o runs.csv --summary summary.csv --plot plot.svg")
    assert first.exit_code == 0, first.output
    assert "30 networks: 6 settings x 1 seed x 5 folds" in first.stdout
    assert "Inputs: sst, depth" in first.stdout
    runs = pd.read_csv("runs.csv")
    assert list(runs.optimizer.unique()) == [repr(xi.SCG()), repr(xi.Adam(0.1)), repr(xi.Adam(0.01))]
    assert pd.read_csv("summary.csv").test_rms[0] == pytest.approx(runs.groupby("setting").test_rms.mean().min())
    assert "Held-out RMS" in Path("plot.svg").read_text()
    larger = json.loads(invoke_sweep(f"{grid} --seeds 2 --json").stdout)
    assert (larger["rows"], larger["runs"], larger["trained"], len(larger["summary"])) == (150, 60, 30, 6)


@pytest.mark.parametrize(("options", "output"), [("", "linear"), ("--effort hooks --task rate", "exp")])
def test_output_activation_matches_the_task(invoke_sweep, options, output):
    summary = json.loads(invoke_sweep(f"{options} --epochs 40 --json").stdout)["summary"]
    [setting] = [row for row in summary if row["epochs"] == 40]
    assert setting["output"] == output
    assert 0.5 < setting["train_rms"] / setting["baseline_rms"] < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--store log.csv", "is an input"),
        ("--store s.db -o s.db", "two outputs"),
        ("--store s.db --plot plot.txt", ".png"),
        ("--rate 0.1", "--optimizer backprop or adam"),
        ("--decay -1", "decay must be"),
        ("--store s.db -o runs.xlsx", "written as CSV"),
        ("--store s.db --summary .", "is a directory"),
        ("--loss poisson", "--loss poisson is not valid for this target. Use squared,"),
        ("--store s.db --plot-importance plot.png", "needs several settings"),
        ("--decay 1:0", "LOW:HIGH"),
        ("--decay 0:1 --decay 2", "must be its only value"),
        ("--decay 0:1 --search grid --store s.db", "cannot enumerate"),
        ("--validation 0.1", "Add --patience"),
        ("--scoring auc --store s.db", "needs a target of classes"),
        ("--seeds 100000000", "the limit is"),
    ],
)
def test_invalid_options_are_rejected_without_writing_files(invoke_sweep, tmp_path, options, message):
    result = invoke_sweep(options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_encoder_is_not_fitted_on_held_out_rows():
    table = xi.simulate(sets=150)
    dataset = build_dataset(table, **COLUMN_ROLES)
    table.loc[dataset.row_indices[dataset.folds[0][1]], "sst"] += 2
    before, after = (
        sweep_dataset(variant, {"epochs": 3}, 1, ExecutionOptions())
        for variant in (dataset, build_dataset(table, **COLUMN_ROLES))
    )
    assert np.array_equal(before.network(0).parameters, after.network(0).parameters)
    assert not np.array_equal(before.network(1).parameters, after.network(1).parameters)


@pytest.mark.parametrize("search", ["random", "halving", "tpe"])
def test_search_samples_ranges_and_plots(invoke_sweep, search):
    if search == "tpe":
        pytest.importorskip("optuna")
    space = "--effort hooks --optimizer adam --rate 0.001:0.1 --hidden 2:6 --patience 2 --trial-count 9 --scoring auc"
    result = invoke_sweep(f"{space} --search {search} --json --plot-importance i.svg --plot-learning l.svg")
    summary = json.loads(result.stdout)["summary"]
    assert len({row["optimizer"] for row in summary}) == 9
    assert summary[0]["test_score"] > 0.5
    assert "rate" in Path("i.svg").read_text()
    assert "held-out rows" in Path("l.svg").read_text()


@pytest.mark.usefixtures("invoke_sweep")
@pytest.mark.parametrize(("options", "text"), [("--trial-count 4", "halving of 4"), ("--seeds 2", "1 setting x 2")])
def test_command_without_a_grid_searches_unless_it_compares_seeds(options, text):
    assert text in CliRunner().invoke(main, f"sweep log.csv --target swordfish --inputs sst {options}".split()).stdout


def test_runs_lists_and_exports_the_sweeps_of_a_store(invoke_sweep):
    invoke_sweep("--store s.db -o first.csv")
    invoke_sweep("--store s.db --hidden 2 --hidden 3")
    original_bytes = Path("s.db").read_bytes()
    listing = json.loads(CliRunner().invoke(main, ["runs", "s.db", "--json"]).stdout)
    assert ([sweep["runs"] for sweep in listing["sweeps"]], listing["sweep"]) == ([5, 10], 1)
    result = CliRunner().invoke(main, ["runs", "s.db", "--sweep", "0", "-o", "runs.csv"])
    assert "Sweep 0:\n5 networks" in result.stdout
    exported = pd.read_csv("runs.csv")
    assert (exported.pop("fit_seconds") > 0).all()
    pd.testing.assert_frame_equal(exported, pd.read_csv("first.csv"))
    for arguments in (["s.db", "-o", "s.db"], ["s.db", "--sweep", "2"], ["log.csv"], ["absent.db"]):
        assert CliRunner().invoke(main, ["runs", *arguments]).exit_code == 2
    assert Path("s.db").read_bytes() == original_bytes


@pytest.mark.parametrize("options", ["", "--effort hooks", "--effort hooks --task rate --sample-weight hooks"])
def test_saved_model_predicts_in_the_units_of_train(invoke_sweep, options):
    result = invoke_sweep(f"{options} --epochs 30 --hidden 0 --model best.model")
    assert result.exit_code == 0, result.output
    assert CliRunner().invoke(main, ["predict", "best.model", "log.csv", "-o", "predicted.csv"]).exit_code == 0
    arguments = COLUMN_ROLES | {"effort": "hooks" if options else None, "hidden": 0}
    arguments |= {"task": "rate", "sample_weight": "hooks"} if "rate" in options else {}
    table, model = xi.read_table("log.csv"), xi.Model.load("best.model")
    expected = xi.train(table, **arguments)
    assert pd.read_csv("predicted.csv").prediction.mean() == pytest.approx(expected.predict(table).mean(), rel=0.1)
    assert model.baseline_rms == pytest.approx(expected.baseline_rms)
    assert model.rms == pytest.approx(expected.rms, rel=0.15)
    assert "expect slightly more error on new rows" in repr(model)


def test_model_option_does_not_overwrite_another_file(invoke_sweep):
    Path("notes.txt").write_text("notes")
    assert invoke_sweep("--store s.db --model notes.txt").exit_code == 2
    assert Path("notes.txt").read_text() == "notes"
    assert not Path("s.db").exists()
