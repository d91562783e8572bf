"""Sweeps in subprocesses: SIGKILL, SIGINT, a full disk and concurrent use of one store."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pytest

import xiphias as xi

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

GRID = {"hidden": [40], "output": ["linear"], "epochs": [2]}
PRELUDE = f"""
import itertools, os, signal, sys, threading, numpy as np, xiphias as xi
from xiphias.sweeps.store import Store
from xiphias.sweeps.workload import Workload
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y = np.load("data.npz").values()
def sweep(grid={GRID}, seeds=10, n_jobs=1):
    xi.sweep(X, y, grid, seeds, store="store", n_jobs=n_jobs)
"""


@pytest.fixture
def start_process(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", *data)
    processes = []

    def start_script(script):
        processes.append(subprocess.Popen([sys.executable, "-c", PRELUDE + script], stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start_script
    for process in processes:
        process.kill()
        process.wait()
        process.stderr.close()


@pytest.fixture
def check_resume(data, collect_run_bytes):
    def check(missing_count):
        resumed, expected = xi.sweep(*data, GRID, 10, store="store"), xi.sweep(*data, GRID, 10)
        assert resumed.trained == missing_count
        assert resumed.runs.equals(expected.runs)
        assert collect_run_bytes(resumed) == collect_run_bytes(expected)
        with closing(sqlite3.connect("store")) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    return check


def wait_until(process, condition):
    for _ in range(600):
        if process.poll() is not None:
            pytest.fail(process.stderr.read())
        with suppress(xi.InputError, sqlite3.OperationalError):
            if condition():
                return
        time.sleep(0.1)
    pytest.fail("timed out waiting for the store")


def wait_for_runs(process, count):
    wait_until(process, lambda: (xi.SweepResult.load("store").runs.status == "ok").sum() == count)


def list_checkpoint_epochs():
    with closing(sqlite3.connect("file:store?mode=rw", uri=True)) as connection:
        return [epoch for (epoch,) in connection.execute("SELECT epoch FROM checkpoints")]


def test_sweep_resumes_after_sigkill_during_training(start_process, check_resume):
    process = start_process("""
call_counter, train = itertools.count(), Workload.train_pack
Workload.train_pack = lambda *arguments: train(*arguments) if next(call_counter) < 20 else threading.Event().wait()
sweep()""")
    wait_for_runs(process, 20)
    process.kill()
    process.wait()
    partial = xi.SweepResult.load("store")
    assert "30 runs not trained yet" in repr(partial)
    with pytest.raises(xi.InputError, match="not trained yet"):
        partial.network(partial.runs.query("status == 'missing'").index[0])
    check_resume(30)


def test_sweep_resumes_after_sigkill_during_a_write(start_process, data, check_resume, tmp_path):
    xi.sweep(*data, GRID, 2, store="store")
    original_bytes = (tmp_path / "store").read_bytes()
    process = start_process("""
xi.sweeps.execution._FLUSH_INTERVAL_SECONDS = None
insert_counter, save = itertools.count(), Store.save_results
def kill_during_insert(statement):
    if statement.startswith("INSERT") and next(insert_counter) == 35:
        os.kill(os.getpid(), signal.SIGKILL)
def save_with_kill_hook(store, *arguments):
    store._database.connection.execute("PRAGMA cache_size=1")  # so that uncommitted pages are written to the file
    store._database.connection.set_trace_callback(kill_during_insert)
    save(store, *arguments)
Store.save_results = save_with_kill_hook
sweep()""")
    assert process.wait() == -signal.SIGKILL
    assert (tmp_path / "store-journal").exists()
    assert (tmp_path / "store").stat().st_size > len(original_bytes)
    check_resume(40)


def test_sigint_cancels_a_long_run_and_saves_completed_runs(start_process, check_resume):
    process = start_process(f"sweep([{GRID}, dict({GRID}, optimizer=xi.Adam(), epochs=10**8)], seeds=1, n_jobs=6)")
    wait_for_runs(process, 5)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    check_resume(45)


def test_sweep_resumes_after_a_full_disk(start_process, data, check_resume):
    xi.sweep(*data, GRID, 2, store="store")
    process = start_process("""
import resource
xi.sweeps.execution._FLUSH_INTERVAL_SECONDS = None
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("store") + 10_000,) * 2)
sweep()""")
    assert "the disk may be full" in process.communicate()[1].splitlines()[-1]
    check_resume(40)


def test_two_processes_share_a_new_store(start_process, check_resume):
    script = """
import time
open(f"{os.getpid()}.ready", "w").close()
while sum(name.endswith(".ready") for name in os.listdir()) < 2:
    time.sleep(0.001)
sweep()"""
    processes = [start_process(script), start_process(script)]
    assert [process.wait() for process in processes] == [0, 0]
    check_resume(0)


def test_run_in_progress_resumes_bitwise_after_sigkill(start_process, data, collect_run_bytes, epoch_counts):
    grid = {"optimizer": [xi.Backprop(0.01, 0.5), xi.Adam(0.01, 4)], "patience": [None, 900], "epochs": 1000}
    process = start_process(f"""
import xiphias.sweeps.workload
from xiphias import Adam, Backprop
xiphias.sweeps.workload.CHECKPOINT_INTERVAL_SECONDS = 0.0
train = Workload.train_pack
def train_until_epoch_300(workload, pack, *arguments):
    if pack.checkpoints and pack.checkpoints[0].epoch == 300:
        threading.Event().wait()
    return train(workload, pack, *arguments)
Workload.train_pack = train_until_epoch_300
xi.sweep(X, y, {grid}, cv=2, store="store", n_jobs=8)""")
    wait_until(process, lambda: list_checkpoint_epochs() == [300] * 8)
    process.send_signal(signal.SIGKILL)
    process.wait()
    resumed = xi.sweep(*data, grid, cv=2, store="store")
    assert sum(epoch_counts) == 8 * 700
    assert list_checkpoint_epochs() == []
    expected = xi.sweep(*data, grid, cv=2)
    assert resumed.runs.equals(expected.runs)
    assert collect_run_bytes(resumed) == collect_run_bytes(expected)
