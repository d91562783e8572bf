import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.cli import main

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore::xiphias.TableWarning")

TESTS = Path(__file__).parents[1]
INPUTS = ["sst", "depth, m", "gear", "bait", "day", "prediction"]
TASKS = {
    "value": {"target": "weight"},
    "above": {"target": "weight", "threshold": 4},
    "good": {"target": "catch", "effort": "hooks"},
    "rate": {"target": "catch", "effort": "hooks", "task": "rate"},
    "cyclic": {"target": "weight", "family": "tweedie", "cyclic": {"sst": 30}},
    "two classes": {"target": "quality"},
    "three classes": {"target": "size"},
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sst": rng.uniform(18, 28, 120), "depth, m": rng.lognormal(4, 1.2, 120)})
    table["gear"], table["bait"] = rng.choice(["Net", "long line", "007", None], 120), rng.choice(["é", "b"], 120)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.uniform(0, 300, 120), "D")
    table["prediction"], table["hooks"] = rng.random(120) < 0.5, rng.integers(500, 900, 120)
    signal = table.sst - 22 + 3 * (table.gear == "Net") + table.gear.isna() + 2 * (table.bait == "é")
    table["weight"] = (signal + rng.normal(size=120)).clip(0)
    table["catch"] = rng.poisson(table.hooks / 200 * np.exp(signal / 5))
    table["quality"] = np.where(table.weight > 3, "good", "poor")
    table["size"] = np.array(["small", "medium", "large"])[np.digitize(table.weight, [1, 5])]
    table.loc[:5, "sst"], table.loc[6:9, "sst"] = np.nan, -1
    return table


@pytest.fixture(scope="module")
def new_rows(table):
    unusual = {
        "sst": [-999, 9999, -1, 1e6, -40, 28.5, np.nan],
        "depth, m": [np.nan, -9, 1e9, 0, -999, 99, 5],
        "gear": ["NET", "Long Line", "7", "trap", None, "-999", "net"],
        "bait": ["É", None, "squid", "b", "B", "é", ""],
        "day": pd.to_datetime(["1999-01-01", "2050-01-01", None, *["2020-06-01"] * 4]),
    }
    return pd.concat([table, table[:7].assign(**unusual)])


def run_graph(path, table):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, columns = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]), {}
    for entry in session.get_inputs():
        column = table[entry.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        is_text = entry.type == "tensor(string)"
        columns[entry.name] = column.to_numpy(object, na_value="") if is_text else column.to_numpy(float)
    return session.run(None, columns)[0]


@pytest.mark.parametrize("task", TASKS)
def test_onnxruntime_reproduces_predictions(table, new_rows, task, tmp_path):
    model = xi.train(table, **TASKS[task], inputs=INPUTS, sentinels={"sst": [-1]}, hidden=3, cv=3, n_jobs=1)
    model.to_onnx(path := tmp_path / "model.onnx")
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert [entry.name for entry in (*graph.graph.input, *graph.graph.output)] == [*INPUTS, "prediction_"]
    metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert (metadata["classes"], metadata["date_inputs"]) == (list(model.target.classes), ["day"])
    assert model.rms < 0.9 * model.baseline_rms  # a constant model would hide an encoding error
    for rows in (new_rows, new_rows[-1:]):
        assert_allclose(run_graph(path, rows), model.predict(rows).to_numpy(), rtol=1e-9, atol=1e-12, strict=True)


def test_graph_has_bins_and_is_nonnegative(tmp_path):
    x = np.random.default_rng(0).uniform(0, 1, 600)
    table = pd.DataFrame({"x": np.append(x[5:], [np.nan] * 5), "y": np.append(np.sin(30 * x[5:]).clip(0), [0.5] * 5)})
    model = xi.train(table, "y", inputs="x", cv=3, n_jobs=1)
    model.to_onnx(tmp_path / "model.onnx")
    rows = pd.DataFrame({"x": np.append(np.linspace(-1, 2, 300), np.nan)})
    assert any(member.is_binned for member in model.ensemble.rungs) and model.predict(rows).min() == 0
    assert_allclose(run_graph(tmp_path / "model.onnx", rows), model.predict(rows), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["model/version_1.model", "formats/golden/rate.model"])
def test_command_exports_version_1_model(name, tmp_path):
    result = CliRunner().invoke(main, ["export", str(TESTS / name), "-o", str(tmp_path / "model.onnx")])
    assert result.exit_code == 0, result.output
    model, rng = xi.Model.load(TESTS / name), np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice([*labels, "new", None], 50) for name, labels in model.categories.items()})
    for column, (low, high) in model.ranges.items():
        rows[column] = np.append(rng.uniform(2 * low - high, 2 * high - low, 49), np.nan)
    assert_allclose(run_graph(tmp_path / "model.onnx", rows), model.predict(rows), rtol=1e-9)


def test_command_exports_network(tmp_path):
    path = TESTS / "network/network_v1.npz"
    assert CliRunner().invoke(main, ["export", str(path), "-o", str(tmp_path / "actual.onnx")]).exit_code == 0
    xi.Network.load(path).to_onnx(tmp_path / "expected.onnx")
    assert (tmp_path / "actual.onnx").read_bytes() == (tmp_path / "expected.onnx").read_bytes()


def test_command_rejects_bad_paths_and_overwrites_nothing(tmp_path):
    model_path, text_path = tmp_path / "a.model", tmp_path / "notes.txt"
    model_path.write_bytes(content := (TESTS / "model/version_1.model").read_bytes())
    text_path.write_text("notes")
    for source, output in [
        (model_path, model_path),
        (model_path, text_path),
        (text_path, tmp_path / "a.onnx"),
        (tmp_path / "absent", tmp_path / "a.onnx"),
    ]:
        assert CliRunner().invoke(main, ["export", str(source), "-o", str(output)]).exit_code == 2
    assert (model_path.read_bytes(), text_path.read_text(), len(list(tmp_path.iterdir()))) == (content, "notes", 2)
