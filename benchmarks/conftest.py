"""The `compare_speed` fixture, which interleaves xiphias and its peers in one process, and the summary of speedups."""

import os
import platform
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

# Set before any peer is imported, because each sizes its thread pool on import.
AVAILABLE_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

SECONDS_PER_COMPARISON = 1.5
OWN_NAME_PREFIX = "xiphias"  # such an entry is shown, but is the reference only when there is no other


class Comparison(NamedTuple):
    case: str
    own_time: float
    peer_times: dict[str, float]
    target_speedup: float | None
    unit: str


COMPARISONS = defaultdict(list)


def pin_to_cores(core_count):
    if AVAILABLE_CORES:
        os.sched_setaffinity(0, sorted(AVAILABLE_CORES)[-core_count:])


pin_to_cores(1)


@pytest.fixture(scope="session")
def data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data directory is absent")
    return directory


def time_call(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.fixture
def compare_speed(benchmark):
    def run(workload, case, own_call, peers, target_speedup=None, *, core_count=1, row_count=None, rounds=None):
        """Time `own_call` and each of `peers`, a dict of calls by name, and record each one's minimum.

        With `row_count`, times are per row. A peer given as (call, fraction) does that fraction of the work.
        """
        calls = {name: peer if isinstance(peer, tuple) else (peer, 1) for name, peer in peers.items()}
        pin_to_cores(core_count)
        try:
            initial_seconds = {name: time_call(call) for name, (call, _) in calls.items()}
            min_seconds = {name: initial_seconds[name] / fraction for name, (_, fraction) in calls.items()}

            def time_peers():
                for name, (call, fraction) in calls.items():
                    min_seconds[name] = min(min_seconds[name], time_call(call) / fraction)

            rounds = rounds or min(
                max(int(SECONDS_PER_COMPARISON / (time_call(own_call) + sum(initial_seconds.values()))), 2), 30
            )
            benchmark.group = workload
            benchmark.pedantic(own_call, setup=time_peers, rounds=rounds)
        finally:
            pin_to_cores(1)
        if benchmark.stats:
            factor, unit = (1e9 / row_count, "ns per row") if row_count else (1e3, "ms")
            peer_times = {name: duration * factor for name, duration in min_seconds.items()}
            COMPARISONS[workload].append(
                Comparison(case, benchmark.stats.stats.min * factor, peer_times, target_speedup, unit)
            )
            benchmark.extra_info.update(COMPARISONS[workload][-1]._asdict())

    return run


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def find_fastest_peer(peer_times):
    return min(peer_times, key=lambda name: (name.startswith(OWN_NAME_PREFIX), peer_times[name]))


def format_comparison(result):
    line = f"  {result.case:<44} {format_number(result.own_time):>8} {result.unit}"
    if result.peer_times:
        fastest_name = find_fastest_peer(result.peer_times)
        ratio = result.peer_times[fastest_name] / result.own_time
        line += f"  {format_number(ratio):>6}x {fastest_name}"
        if result.target_speedup:
            line += f"  (target {result.target_speedup:g}: {'met' if ratio >= result.target_speedup else 'MISSED'})"
        line += "".join(
            f"  {format_number(duration / result.own_time)}x {name}"
            for name, duration in result.peer_times.items()
            if name != fastest_name
        )
    return line


def pytest_terminal_summary(terminalreporter):
    from benchmarks.peers.fann import LIBRARY
    from xiphias.engine import load_backend

    terminalreporter.section(f"speedup over the fastest peer: {load_backend().KERNEL} kernel, {platform.machine()}")
    for workload, results in COMPARISONS.items():
        terminalreporter.line(workload, bold=True)
        for result in results:
            terminalreporter.line(format_comparison(result))
    missing = [name for name in ("jax", "sklearn", "torch") if not find_spec(name)]
    missing += [] if LIBRARY else ["FANN (Debian's libfann-dev)"]
    if missing:
        terminalreporter.line(f"Not installed, so not timed: {', '.join(missing)}", red=True)
