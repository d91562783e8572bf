import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import xiphias as xi
from xiphias.sweeps.store import Store

SHORT_GRID = {"output": "linear", "epochs": 3}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs ?#%.db"


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_sweep_trains_only_missing_runs(data, grid, collect_run_bytes, store):
    grid["optimizer"].append(xi.Backprop(1e6))
    expected = xi.sweep(*data, grid, 2, cv=2)
    assert xi.sweep(*data, grid | {"hidden": [5], "decay": [0]}, [1], cv=2, store=store).trained == 10
    for missing_count in (70, 0):
        resumed = xi.sweep(*data, grid, 2, cv=2, store=store)
        assert resumed.trained == missing_count
        assert resumed.runs.equals(expected.runs)
        assert collect_run_bytes(resumed) == collect_run_bytes(expected)
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.parametrize("change", ["X", "y", "sample_weight", "cv", "normalize", "engine", "kernel"])
def test_stored_runs_are_not_reused_after_a_change(data, store, monkeypatch, change):
    X, y = data
    arguments = {"X": X, "y": y, "sample_weight": np.ones(45), "grid": SHORT_GRID, "cv": 2, "store": store}
    first = xi.sweep(**arguments)
    if change == "engine":
        monkeypatch.setattr("xiphias.sweeps.workload.ENGINE_VERSION", first.engine_version + 1)
    elif change == "kernel":
        if first.kernel == "numpy":
            pytest.skip("there is one kernel")
        arguments["backend"] = "numpy"
    elif change == "cv":
        arguments["cv"] = [(range(22, 45), range(21)), (range(21), range(22, 45))]
    elif change == "normalize":
        arguments["normalize"] = False
    else:
        arguments[change].flat[7] += 1e-9
    assert xi.sweep(**arguments).trained == 2


def test_load_restores_sweeps_without_their_data(data, store):
    first = xi.sweep(*data, SHORT_GRID | {"decay": [0, (0.1, 0.2)]}, cv=2, store=store)
    second = xi.sweep(*data, SHORT_GRID, cv=None, store=store)
    for result, loaded in ((first, xi.SweepResult.load(store, 0)), (second, xi.SweepResult.load(store))):
        assert loaded.runs.equals(result.runs)
        assert repr(loaded) == repr(result)
        assert np.array_equal(loaded.network(-1).predict(data[0]), result.network(-1).predict(data[0]))
    with pytest.raises(xi.InputError, match="sweep=2 is out of range"):
        xi.SweepResult.load(store, 2)


def test_load_reads_format_version_1(store):
    shutil.copy(Path(__file__).with_name("store_v1.db"), store)
    result = xi.SweepResult.load(store)
    X = np.arange(12.0).reshape(6, 2) ** 2
    assert list(result.runs.status) == ["ok", "ok", "diverged", "diverged"]
    assert result.network(0).rms(X[:3], [1, 4, 2]) == pytest.approx(result.runs.test_rms[0])


def write_invalid_store(kind, store, data):
    if kind in ("text", "byte"):
        store.write_text("x" if kind == "byte" else "trip,hooks\n1,800\n" * 50)
    elif kind == "database":
        execute_sql(store, "CREATE TABLE runs (unrelated)")
    else:
        xi.sweep(*data, SHORT_GRID, store=store)
        if kind == "truncated":
            store.write_bytes(store.read_bytes()[: store.stat().st_size // 2])
        else:
            execute_sql(store, "PRAGMA user_version=99" if kind == "newer" else "UPDATE runs SET parameters = x'00'")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        *[(kind, "not a xiphias store") for kind in ("text", "byte", "database")],
        ("newer", "newer format"),
        ("truncated", "corrupt or truncated"),
        ("weights", "corrupt or truncated"),
    ],
)
def test_invalid_store_is_rejected_and_left_unchanged(data, store, kind, message):
    write_invalid_store(kind, store, data)
    original_bytes = store.read_bytes()
    with pytest.raises(xi.InputError, match=message):
        xi.sweep(*data, SHORT_GRID, store=store)
    with pytest.raises(xi.InputError, match=message):
        xi.SweepResult.load(store)
    assert store.read_bytes() == original_bytes


def test_load_rejects_a_sweep_with_too_few_run_keys(data, store):
    xi.sweep(*data, SHORT_GRID, store=store)
    execute_sql(store, "UPDATE sweeps SET runs = substr(runs, 17)")
    with pytest.raises(xi.InputError, match=r"corrupt or truncated"):
        xi.SweepResult.load(store)


def test_invalid_store_path_raises_input_error(data, tmp_path):
    with pytest.raises(xi.InputError, match="does not exist"):
        xi.sweep(*data, SHORT_GRID, store=tmp_path / "missing" / "store")
    with pytest.raises(xi.InputError, match="not a xiphias store"):
        xi.sweep(*data, SHORT_GRID, store=tmp_path)
    with pytest.raises(xi.InputError, match="no such file"):
        xi.SweepResult.load(tmp_path / "store")
    assert not any(tmp_path.iterdir())


def test_sweep_raises_input_error_on_store_lock_timeout(data, store, monkeypatch):
    xi.sweep(*data, SHORT_GRID, store=store)
    monkeypatch.setattr("xiphias.sweeps.database.LOCK_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(store)) as other_connection:
        other_connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(xi.InputError, match="locked for 0 s by another connection"):
            xi.sweep(*data, SHORT_GRID, store=store)


@pytest.fixture
def old_store(store):
    return Path(shutil.copyfile(Path(__file__).with_name("store_v1.db"), store))


def read_version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_load_leaves_a_read_only_version_1_store_unchanged(old_store):
    original_bytes = old_store.read_bytes()
    old_store.chmod(0o444)
    assert len(xi.SweepResult.load(old_store).runs) == 4
    assert old_store.read_bytes() == original_bytes


def test_migration_keeps_every_run_and_is_atomic(data, old_store, collect_run_bytes, monkeypatch):
    expected, original_bytes = collect_run_bytes(xi.SweepResult.load(old_store)), old_store.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(
            "xiphias.sweeps.database.compute_checksum", lambda *_: 1 / 0
        )  # fails after the schema has changed
        with pytest.raises(xi.InputError):
            xi.sweep(*data, SHORT_GRID, store=old_store)
    assert old_store.read_bytes() == original_bytes
    xi.sweep(*data, SHORT_GRID, store=old_store)
    assert read_version(old_store) == 2
    assert collect_run_bytes(xi.SweepResult.load(old_store, 0)) == expected


def test_exploded_run_of_version_1_becomes_diverged(data, store, monkeypatch):
    grid = {"hidden": [()], "output": "linear", "optimizer": xi.Backprop(3, batch_size=80), "epochs": 30}
    with monkeypatch.context() as patch:
        patch.setattr("xiphias.sweeps.training.has_diverged", lambda *_: False)
        assert set(xi.sweep(*data, grid, store=store).runs.status) == {"ok"}
    for column in ("epoch_count", "best_epoch", "fit_seconds", "checksum"):
        execute_sql(store, f"ALTER TABLE runs DROP COLUMN {column}")
    for statement in ("ALTER TABLE sweeps DROP scores", "ALTER TABLE sweeps DROP checksum", "DROP TABLE checkpoints"):
        execute_sql(store, statement)
    execute_sql(store, "PRAGMA user_version=1")
    result = xi.sweep(*data, grid, store=store)
    assert (result.trained, set(result.runs.status)) == (0, {"diverged"})
    assert set(xi.SweepResult.load(store).runs.status) == {"diverged"}


def test_flipped_bit_never_gives_a_wrong_network_or_score(data, store):
    def load_contents():
        with closing(Store(store, create=False)) as open_store:
            spec, runs, scores = open_store.load_sweep(open_store.find_sweep_key(-1))
        return (
            spec,
            scores.tobytes(),
            [(run[:7], np.concatenate([*run.scaling, run.parameters]).tobytes()) for run in runs],
        )

    xi.sweep(*data, SHORT_GRID | {"hidden": 1}, cv=2, store=store)
    xi.sweep(*data, SHORT_GRID, cv=3, store=store, scoring="deviance")
    expected, original_bytes, error_count = load_contents(), store.read_bytes(), 0
    rng = np.random.default_rng(0)
    for position in rng.choice(np.flatnonzero(np.frombuffer(original_bytes, np.uint8)), 200, replace=False):
        damaged_bytes = bytearray(original_bytes)
        damaged_bytes[position] ^= 1 << int(rng.integers(8))
        store.write_bytes(damaged_bytes)
        try:
            assert load_contents() == expected
        except xi.InputError:
            error_count += 1
    assert error_count > 50


def test_damaged_run_trains_again(data, store, collect_run_bytes, caplog):
    expected = xi.sweep(*data, SHORT_GRID, store=store)
    execute_sql(store, "UPDATE runs SET test_rms = 0.5 WHERE rowid = 2")
    with pytest.raises(xi.InputError, match="1 damaged run"):
        xi.SweepResult.load(store)
    assert xi.sweep(*data, SHORT_GRID, store=store).trained == 1
    assert "checksum is wrong" in caplog.text
    assert collect_run_bytes(xi.SweepResult.load(store)) == collect_run_bytes(expected)


@pytest.mark.parametrize("url", ["sqlite:///sweep.db", Path("sqlite:///sweep.db")])
def test_store_given_as_a_url_is_explained(data, url):
    with pytest.raises(xi.InputError, match=r"is the URL .* must be the file path"):
        xi.sweep(*data, SHORT_GRID, store=url)
