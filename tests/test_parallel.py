import os
import subprocess
import sys

import joblib
import pytest

import xiphias as xi
from xiphias.parallel import resolve_thread_count

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity and cgroups")


def run_python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | variables
    ).stdout.strip()


PRINT_THREAD_COUNT = "from xiphias.parallel import resolve_thread_count; print(resolve_thread_count(-1))"


@pytest.mark.parametrize("core_count", ["1", "37"])
def test_default_thread_count_follows_python_cpu_count(core_count):
    assert run_python(PRINT_THREAD_COUNT, PYTHON_CPU_COUNT=core_count) == core_count


@requires_linux
def test_default_thread_count_follows_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin + PRINT_THREAD_COUNT, PYTHON_CPU_COUNT="default") == "1"


@requires_linux
@pytest.mark.parametrize(("n_jobs", "expected"), [(-1, 3), (-2, 2), (-9, 1), (None, 1), (16, 16)])
def test_negative_n_jobs_counts_from_cpu_quota(monkeypatch, n_jobs, expected):
    monkeypatch.delenv("PYTHON_CPU_COUNT", raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    assert resolve_thread_count(n_jobs) == expected


def test_small_calls_do_not_import_joblib():
    code = (
        "import sys, xiphias as xi; network = xi.Network([1, 1]); network.train([0, 1], [0, 1]); "
        "network.predict([0, 1]); network.rms([0, 1], [0, 1]); print('joblib' in sys.modules)"
    )
    assert run_python(code) == "False"


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_network_rejects_invalid_n_jobs(n_jobs):
    with pytest.raises(xi.InputError, match="n_jobs must be"):
        xi.Network([1, 1], n_jobs=n_jobs)
