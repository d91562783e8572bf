"""The thread count, a parallel loop, and the progress bar of long tasks."""

import os
import sys
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from xiphias.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


def check_n_jobs(n_jobs: object) -> None:
    """Raise `InputError` unless `n_jobs` is None or a non-zero integer."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(
            f"n_jobs must be a non-zero integer, not {n_jobs!r}. Pass a thread count, or -1 for all cores."
        )


def resolve_thread_count(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a thread count as joblib does: -1 is every usable core, -2 all but one, None is 1."""
    check_n_jobs(n_jobs)
    if n_jobs is None:
        return 1
    return int(n_jobs) if n_jobs > 0 else max(1, _count_usable_cores() + 1 + int(n_jobs))


def _count_usable_cores() -> int:
    """Return `PYTHON_CPU_COUNT` if it is set, and otherwise the lower of the CPU affinity and the cgroup CPU quota."""
    core_count = os.process_cpu_count() or 1
    if core_count == 1 or sys.platform != "linux" or os.environ.get("PYTHON_CPU_COUNT", "").isdigit():
        return core_count
    import joblib

    return min(core_count, int(joblib.cpu_count()))


def create_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Create a pool of `thread_count - 1` workers; the calling thread is the remaining one."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_count - 1, "xiphias")


def run_parallel_loop(
    task: Callable[[int, int], object], task_count: int, thread_count: int, pool: ThreadPoolExecutor | None = None
) -> None:
    """Call `task(task_index, thread_index)` for each index in `range(task_count)`.

    The caller is thread 0. An exception cancels the pending tasks and propagates. Without `pool`, a temporary one
    is created.
    """
    thread_count = min(thread_count, task_count)
    if thread_count > 1 and pool is None:
        with create_thread_pool(thread_count) as temporary_pool:
            return run_parallel_loop(task, task_count, thread_count, temporary_pool)
    pending_indices = list(range(task_count))[::-1]

    def run_worker(thread_index: int) -> None:
        try:
            while True:
                try:
                    task_index = pending_indices.pop()
                except IndexError:
                    return
                task(task_index, thread_index)
        finally:
            pending_indices.clear()

    futures = [pool.submit(run_worker, thread_index) for thread_index in range(1, thread_count)] if pool else []
    run_worker(0)
    for future in futures:
        future.result()


def create_progress_bar(total: float, unit: str, show: bool | None = None, label: str | None = None) -> Any:
    """Create a tqdm bar on standard error. With `show=None` it appears after 1 s, on a terminal or in a notebook."""
    from tqdm import tqdm

    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        unit=unit,
        desc=label,
        leave=False,
        disable=not (is_interactive if show is None else show),
        delay=0 if show else 1,
    )
