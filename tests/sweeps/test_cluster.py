import os
import signal
import socket

import pytest

import xiphias as xi
from xiphias.engine import load_backend
from xiphias.sweeps import ExecutionOptions, Fold, Job, Setting, TargetArrays, run_jobs
from xiphias.sweeps.cluster import connect_to_scheduler
from xiphias.sweeps.execution import Executor
from xiphias.sweeps.workload import Workload

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        connect_to_scheduler(cluster.scheduler_address) as client,
    ):
        yield client


def test_cluster_runs_are_bitwise_equal_to_local_runs_and_share_the_store(
    data, grid, collect_run_bytes, client, tmp_path
):
    local = xi.sweep(*data, grid, 2, cv=2)
    xi.sweep(*data, grid, 1, cv=2, store=tmp_path / "store")
    remote = xi.sweep(*data, grid, 2, cv=2, store=tmp_path / "store", client=client)
    assert remote.trained == 32
    assert remote.runs.equals(local.runs)
    assert (
        collect_run_bytes(remote)
        == collect_run_bytes(local)
        == collect_run_bytes(xi.SweepResult.load(tmp_path / "store"))
    )


def test_each_worker_receives_the_data_once(data, client, tmp_path):
    class UnpickleLoggingTarget(TargetArrays):
        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / str(os.getpid())).open("a") as log_file:
                log_file.write("x")

    fold, target, setting = Fold(data[0]), UnpickleLoggingTarget(data[1]), Setting(epochs=2, output="linear")
    run_jobs([Job(fold, target, setting, seed) for seed in range(40)], ExecutionOptions(client=client))
    log_paths = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
    assert {path.read_text() for path in log_paths if path.exists()} == {"x"}


def test_unavailable_kernel_on_worker_raises_input_error(data, client):
    workload = Workload([Job(Fold(data[0]), TargetArrays(data[1]), Setting(output="linear"), 0)], load_backend())
    workload.kernel = "unavailable"
    with pytest.raises(xi.InputError, match="Set XIPHIAS_KERNEL="):
        Executor(ExecutionOptions(client=client)).run_workload(workload)


def test_runs_are_unchanged_when_a_worker_is_killed(data, client, tmp_path):
    X, y = data
    caller_pid, kill_marker = os.getpid(), tmp_path / "kill_marker"

    class WorkerKillingSeed(int):
        def __int__(self):
            if os.getpid() != caller_pid and not kill_marker.exists():
                kill_marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return self.real

    # No other test has this architecture, so no worker has cached its initial weights and each seed is read.
    fold, target, setting = Fold(X), TargetArrays(y), Setting((7,), epochs=3, output="linear")
    jobs = [Job(fold, target, setting, WorkerKillingSeed(seed) if seed == 20 else seed) for seed in range(40)]
    remote = run_jobs(jobs, ExecutionOptions(client=client))
    assert kill_marker.exists()
    assert [run.parameters.tobytes() for run in remote] == [
        run.parameters.tobytes() for run in run_jobs(jobs, ExecutionOptions())
    ]


def test_connect_raises_input_error_without_a_scheduler(monkeypatch):
    monkeypatch.setattr("xiphias.sweeps.cluster.CONNECT_TIMEOUT_SECONDS", 0.1)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        with (
            pytest.raises(xi.InputError, match="Cannot reach"),
            connect_to_scheduler(f"127.0.0.1:{unused_socket.getsockname()[1]}"),
        ):
            pass


def test_halving_and_checkpoints_on_the_cluster_change_no_bit(data, collect_run_bytes, client, monkeypatch, tmp_path):
    grid = {"optimizer": [xi.Backprop(0.01, 0.5), xi.LBFGS()], "decay": [0, 0.1, 1], "epochs": 4}
    local = xi.sweep(*data, grid, cv=2, search="halving")
    monkeypatch.setattr("xiphias.sweeps.workload.CHECKPOINT_INTERVAL_SECONDS", 0.0)
    remote = xi.sweep(*data, grid, cv=2, search="halving", client=client, store=tmp_path / "store")
    assert collect_run_bytes(remote) == collect_run_bytes(local)
