"""Version 1 of each stored format, read and written through the public API alone.

Release 0.1.0 (commit 45dc752) wrote golden/ by running this module as a script. Never regenerate those files: a test
that fails here means that users' stored data no longer opens, or that their stored runs are trained again.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xiphias as xi
from xiphias.ocean import match

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"
OPTIMIZERS = {
    "backprop": xi.Backprop(rate=0.25, momentum=0.5, batch_size=4, shuffle=False),
    "adam": xi.Adam(rate=0.125, batch_size=8, shuffle=False),
    "scg": xi.SCG(),
    "lbfgs": xi.LBFGS(),
    "rprop": xi.Rprop(),
}
GRID = [
    {"hidden": [(2,)], "optimizer": list(OPTIMIZERS.values()), "epochs": [3]},
    {
        "hidden": [(2,)],
        "epochs": [2],
        "decay": [(0.5, 0.25)],
        "sparsity": [0.125],
        "activation": ["tanh"],
        "output": ["linear"],
        "bias": [False],
        "init_scale": [0.75],
    },
]
# Multiples of a power of two, so that the bytes hashed into fingerprints and run keys are equal on every platform.
ROW_INDEX = np.arange(120)
X = pd.DataFrame({"sst": ROW_INDEX * 7 % 16 / 4, "depth": ROW_INDEX * 5 % 23 / 8})
Y = (X["sst"] / 8 + X["depth"] / 16 + ROW_INDEX * 3 % 7 / 32).to_numpy()
TABLE = X.assign(
    depth=X["depth"].mask(ROW_INDEX % 17 == 3),
    bait=np.where(ROW_INDEX * 11 % 13 < 6, "squid", "mackerel"),
    hooks=800 + ROW_INDEX * 13 % 5 * 100,
    catch=(Y * 32).astype(int),
)
NEW_ROWS = pd.DataFrame({"sst": [1.0, 50.0, 3.0], "depth": [2.0, 1.0, np.nan], "bait": ["squid", "mackerel", "squid"]})
TRAINING_OPTIONS = {"target": "catch", "effort": "hooks", "hidden": (2,), "n_jobs": 1}


def train_network(optimizer):
    network = xi.Network((2, 3, 1), activation="tanh", output="linear", backend="numpy", seed=0)
    network.train(X, Y, optimizer, epochs=3)
    return network


def run_sweep(store_path):
    return xi.sweep(X, Y, GRID, seeds=[3], cv=2, store=store_path, backend="numpy", n_jobs=1)


def run_study():
    return xi.study(TABLE, shuffles=19, **TRAINING_OPTIONS)


def read_logbook(directory):
    path = directory / "logbook.csv"
    path.write_text("Logbook\ndate;sst;catch\n;°C;kg\n25/01/2020;1,5;3\n26/01/2020;2,5;4\nTotal;;7\n", encoding="utf-8")
    return xi.read_table(path)


def match_depth():
    """One row is matched, 2 have no position, 3 are outside the grid and 4 are on land."""
    values = np.ones((4, 4))
    values[2:, 2:] = np.nan
    field = xr.DataArray(values, {"lat": np.arange(10.0, 14), "lon": np.arange(20.0, 24)}, attrs={"units": "m"})
    positions = np.repeat([[10.5, 20.5], [np.nan, np.nan], [40, 50], [12.9, 22.9]], [1, 2, 3, 4], axis=0)
    return match(pd.DataFrame(positions, columns=["lat", "lon"]), {"depth": field}, lat="lat", lon="lon")


def read_csv_headers(directory):
    return {path.name: list(pd.read_csv(path).columns) for path in sorted(directory.rglob("*.csv"))}


def write_golden_files(scratch_directory):
    for name, optimizer in OPTIMIZERS.items():
        train_network(optimizer).save(GOLDEN_DIRECTORY / f"network_{name}.npz")
    study = run_study()
    study.save(scratch_directory / "report")
    study.model.save(GOLDEN_DIRECTORY / "rate.model")
    shutil.copy(scratch_directory / "report" / "study.json", GOLDEN_DIRECTORY)
    sweep = run_sweep(GOLDEN_DIRECTORY / "sweep.db")
    expected = {
        "network_predictions": {name: train_network(o).predict(X[:3]).tolist() for name, o in OPTIMIZERS.items()},
        "model_predictions": study.model.predict(NEW_ROWS).tolist(),
        "model_outside_range": study.model.outside_range(NEW_ROWS).to_dict("list"),
        "report_headers": read_csv_headers(scratch_directory / "report"),
        "sweep": sweep.to_dict(),
        "sweep_runs": json.loads(sweep.runs.to_json(orient="records", double_precision=15)),
        "table_attrs": read_logbook(scratch_directory).attrs,
        "matched": match_depth().to_dict(),
    }
    (GOLDEN_DIRECTORY / "expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")


def read_json(path):
    return json.loads(path.read_bytes())


def read_archive(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def query_store(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def get_key_paths(value, prefix=""):
    """The set of key paths in a JSON value, ignoring list indices."""
    if isinstance(value, dict):
        return {path for key in value for path in {f"{prefix}/{key}", *get_key_paths(value[key], f"{prefix}/{key}")}}
    return {path for item in value for path in get_key_paths(item, prefix)} if isinstance(value, list) else set()


def assert_archives_equal(actual_path, expected_path):
    np.testing.assert_equal(read_archive(actual_path), read_archive(expected_path))


def assert_records_close(actual, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected), rtol=1e-6)


@pytest.fixture(scope="module")
def expected():
    return read_json(GOLDEN_DIRECTORY / "expected.json")


@pytest.fixture(scope="module")
def study():
    return run_study()


@pytest.fixture
def golden_store(tmp_path):
    return shutil.copy(GOLDEN_DIRECTORY / "sweep.db", tmp_path / "golden.db")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_network_file_loads_and_round_trips(name, expected, tmp_path):
    network = xi.Network.load(GOLDEN_DIRECTORY / f"network_{name}.npz")
    np.testing.assert_allclose(network.predict(X[:3]), expected["network_predictions"][name], rtol=1e-9)
    network.save(tmp_path / "network.npz")
    assert_archives_equal(tmp_path / "network.npz", GOLDEN_DIRECTORY / f"network_{name}.npz")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_new_network_file_matches_golden(name, tmp_path):
    train_network(OPTIMIZERS[name]).save(tmp_path / "network.npz")
    header, arrays = read_archive(tmp_path / "network.npz")
    expected_header, expected_arrays = read_archive(GOLDEN_DIRECTORY / f"network_{name}.npz")
    # The fingerprint hashes the trained parameters, whose last bits depend on the processor.
    assert len(header.pop("fingerprint")) == len(expected_header.pop("fingerprint"))
    assert header == expected_header
    assert arrays.keys() == expected_arrays.keys()
    for key, array in arrays.items():
        np.testing.assert_allclose(array, expected_arrays[key], rtol=1e-5, atol=1e-8, err_msg=key, strict=True)


@pytest.mark.parametrize("name", ["rate.model", "rate_version_2.model"])
def test_model_file_loads_and_is_saved_as_version_2(name, expected, tmp_path):
    model = xi.Model.load(GOLDEN_DIRECTORY / name)
    with pytest.warns(xi.TableWarning, match="clipped"):
        predicted = model.predict(NEW_ROWS)
    # Row 1 is far outside the training range, where inputs are clipped.
    np.testing.assert_allclose(predicted[[0, 2]], expected["model_predictions"][::2], rtol=1e-9)
    assert model.outside_range(NEW_ROWS).to_dict("list") == expected["model_outside_range"]
    assert model.to_dict() == read_archive(GOLDEN_DIRECTORY / name)[0]["facts"]
    assert (model.units, model.sampled_region) == ({}, None)
    model.save(tmp_path / "rate.model")
    assert_archives_equal(tmp_path / "rate.model", GOLDEN_DIRECTORY / "rate_version_2.model")


@pytest.mark.parametrize(
    ("optional_keys", "units", "region"),
    [({}, {}, None), ({"units": "cm", "region": [1, 2, 170, 190]}, {"sst": "cm"}, (1, 2, 170, 190))],
)
def test_model_file_reads_optional_range_keys(optional_keys, units, region, tmp_path):
    header, arrays = read_archive(GOLDEN_DIRECTORY / "rate_version_2.model")
    for record in header["ranges"]:
        del record["units"], record["region"]
        record |= optional_keys if record["name"] == "sst" else {}
    np.savez(tmp_path / "model.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    model = xi.Model.load(tmp_path / "model.npz")
    assert (model.units, model.sampled_region) == (units, region)


def test_new_model_file_matches_golden(study, tmp_path):
    study.model.save(tmp_path / "rate.model")
    header, arrays = read_archive(tmp_path / "rate.model")
    expected_header, expected_arrays = read_archive(GOLDEN_DIRECTORY / "rate_version_2.model")
    assert get_key_paths(header) >= get_key_paths(expected_header)
    assert {key.split("/")[1] for key in arrays} == {key.split("/")[1] for key in expected_arrays}
    for key in ("format", "version", "target"):
        assert header[key] == expected_header[key]
    for key in ("inputs", "ranges"):
        assert_records_close(pd.json_normalize(header[key]), pd.json_normalize(expected_header[key]))


def test_store_loads(golden_store, expected):
    runs = xi.SweepResult.load(golden_store).runs
    assert runs.pop("epochs_run").isna().all()
    assert_records_close(json.loads(runs.to_json(orient="records", double_precision=15)), expected["sweep_runs"])


def test_store_resumes_without_retraining(golden_store):
    result = run_sweep(golden_store)
    assert result.trained == 0
    assert result.runs["status"].tolist() == ["ok"] * 12


def test_new_store_matches_golden(golden_store, expected, tmp_path):
    summary = run_sweep(tmp_path / "new.db").to_dict()
    run_sweep(golden_store)  # migrates the copy, and records no second sweep unless the notes are reworded
    for query in (
        "PRAGMA user_version",
        "SELECT name FROM pragma_table_info('runs')",
        "SELECT name FROM pragma_table_info('sweeps')",
        "SELECT key, setting, seed FROM runs ORDER BY key",
        "SELECT DISTINCT json_remove(layout, '$.notes'), json_type(layout, '$.notes'), runs FROM sweeps",
    ):
        assert query_store(tmp_path / "new.db", query) == query_store(golden_store, query), query
    assert_records_close(summary["summary"], expected["sweep"]["summary"])
    assert summary | {"summary": None} == expected["sweep"] | {"summary": None}


def test_report_replaces_golden_report_with_same_keys(study, expected, tmp_path):
    shutil.copy(GOLDEN_DIRECTORY / "study.json", tmp_path)
    study.save(tmp_path)
    record, expected_record = read_json(tmp_path / "study.json"), read_json(GOLDEN_DIRECTORY / "study.json")
    assert get_key_paths(record) >= get_key_paths(expected_record)
    assert study.to_dict().keys() >= expected_record.keys() - {"format", "version", "files"}
    for key in ("format", "version", "rows", "target", "task", "inputs", "folds"):
        assert record[key] == expected_record[key]
    assert record["settings"].items() >= expected_record["settings"].items()
    headers = read_csv_headers(tmp_path)
    for name, columns in (expected["report_headers"] | {"rotations.csv": ["target", "skill"]}).items():
        assert headers[name][: len(columns)] == columns


def test_new_table_attrs_extend_golden(expected, tmp_path):
    actual, golden = (json.loads(attrs["xiphias"]) for attrs in (read_logbook(tmp_path).attrs, expected["table_attrs"]))
    assert golden.items() <= actual.items()


def test_table_attrs_locate_rows_in_error_messages(expected):
    table = pd.DataFrame({"lat": [10.5, 200.0], "lon": [20.5, 20.5]})
    table.attrs = expected["table_attrs"]
    with pytest.raises(xi.InputError, match=r"row 5 of logbook\.csv"):
        match(table, {"depth": xr.DataArray(np.ones((2, 2)), {"lat": [10, 11], "lon": [20, 21]})}, lat="lat", lon="lon")


def test_matched_summary_matches_golden(expected):
    matched = match_depth()
    assert get_key_paths(matched.to_dict()) == get_key_paths(expected["matched"])
    pd.testing.assert_frame_equal(matched.summary, pd.DataFrame.from_dict(expected["matched"]["columns"], "index"))


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        write_golden_files(Path(scratch))
