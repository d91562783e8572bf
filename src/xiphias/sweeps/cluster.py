"""Training of packs on a Dask cluster."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from time import sleep
from typing import Any
from warnings import catch_warnings, filterwarnings

from xiphias.engine import list_available_kernels
from xiphias.engine.protocol import ENGINE_VERSION
from xiphias.errors import InputError, XiphiasError, import_extra
from xiphias.sweeps.workload import Pack, PackResult, ResultCallback, Workload

CONNECT_TIMEOUT_SECONDS = 10
_MIN_TASK_SECONDS = 0.2  # shorter packs are batched, since Dask's overhead is about a millisecond per task
_MAX_PENDING_TASKS = 2000
_POLL_INTERVAL_SECONDS = 0.05
_RESUME_HINT = "With a store, completed runs are saved, and the same call trains the rest."


@contextmanager
def connect_to_scheduler(address: str | None) -> Iterator[Any]:
    """Connect to a Dask scheduler for the duration of a `with` block.

    Parameters
    ----------
    address : str or None
        The scheduler's address, such as "tcp://HOST:8786".

    Yields
    ------
    distributed.Client or None
        None if `address` is None.
    """
    if address is None:
        yield None
        return
    if not address.strip():  # Dask would start a local cluster instead
        raise InputError(f"--scheduler is {address!r}, but must not be empty. Pass an address such as tcp://HOST:8786.")
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Start one with `dask scheduler`, and pass the address that it prints to --scheduler."
        ) from error
    with client:
        yield client


def check_client(client: Any) -> None:
    """Raise `InputError` unless `client` is a running Dask client.

    Parameters
    ----------
    client : object
        The user's `client` argument.
    """
    if not isinstance(client, import_extra("distributed", "dask").Client):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r:.60}. Pass Client(address).")
    if client.status != "running":
        raise InputError(f"client has status {client.status!r}, but must be 'running'. Connect a new Client.")


def train_on_cluster(workload: Workload, packs: Sequence[Pack], client: Any, on_results: ResultCallback) -> None:
    """Train packs on Dask workers, and return when all are complete.

    Parameters
    ----------
    workload : Workload
        Validated jobs; sent to each worker once.
    packs : sequence of Pack
        The packs to train, highest priority first.
    client : distributed.Client
        A running client.
    on_results : callable
        Called periodically on this thread with the new results and the estimated seconds of work done.
    """
    distributed = import_extra("distributed", "dask")
    thread_count = max(sum(client.nthreads().values()), 1)
    total_seconds = sum(pack.estimated_seconds for pack in packs)
    tasks = deque(enumerate(_batch_packs(packs, min(_MIN_TASK_SECONDS, total_seconds / (4 * thread_count)))))
    # The scheduler can recompute a task's result, so the workload survives the loss of every worker and can wait for
    # the first to join. Data sent with `client.scatter` can do neither.
    with catch_warnings():
        filterwarnings("ignore", "Sending large graph")
        workload_future = client.submit(_return_workload, workload, pure=False)
    pending: dict[Any, tuple[int, list[Pack]]] = {}  # the rank and the packs of each future
    completed_seconds = 0.0

    def flush_results() -> None:
        nonlocal completed_seconds
        done = [future for future in pending if future.status == "finished"]
        results = []
        for future, task_results in zip(done, client.gather(done) if done else [], strict=True):
            rank, task = pending.pop(future)
            for pack, result in zip(task, task_results, strict=True):
                results.append(result)
                completed_seconds += pack.get_completed_seconds(result.remainder)
                if result.remainder:  # a long training returns at each checkpoint, and continues as a new task
                    tasks.appendleft((rank, [result.remainder]))
        on_results(results, completed_seconds)

    try:
        while True:
            while tasks and len(pending) < max(_MAX_PENDING_TASKS, 4 * thread_count):
                rank, task = tasks.popleft()
                future = client.submit(_train_on_worker, workload_future, task, pure=False, priority=-rank)
                pending[future] = rank, task
            if not pending:
                return
            sleep(_POLL_INTERVAL_SECONDS)
            flush_results()
            for future in pending:
                if future.status in ("error", "cancelled"):
                    future.result()
    except distributed.KilledWorker as error:
        raise XiphiasError(
            f"Dask workers died repeatedly on one task. Check their memory limits and logs. {_RESUME_HINT}"
        ) from error
    except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
        raise XiphiasError(
            f"The connection to the Dask cluster was lost, or the cluster cancelled the tasks. {_RESUME_HINT}"
        ) from error
    finally:
        for future in (*pending, workload_future):
            future.release()


def _batch_packs(packs: Iterable[Pack], min_seconds: float) -> Iterator[list[Pack]]:
    batch, batch_seconds = [], 0.0
    for pack in packs:
        batch.append(pack)
        batch_seconds += pack.estimated_seconds
        if batch_seconds >= min_seconds:
            yield batch
            batch, batch_seconds = [], 0.0
    if batch:
        yield batch


def _return_workload(workload: Workload) -> Workload:
    return workload


def _train_on_worker(workload: Workload, packs: list[Pack]) -> list[PackResult]:
    """Train packs with the caller's kernel and engine version, which bitwise reproducibility requires."""
    if workload.engine_version != ENGINE_VERSION:
        raise InputError(
            f"A Dask worker has engine version {ENGINE_VERSION}, but must have the caller's, "
            f"{workload.engine_version}. Install the same version of xiphias on every machine."
        )
    if workload.kernel not in list_available_kernels():
        raise InputError(
            f"A Dask worker cannot run the {workload.kernel} kernel, and all runs must use the same kernel. "
            f"Set XIPHIAS_KERNEL={list_available_kernels()[0]} on the calling machine."
        )
    worker = import_extra("distributed", "dask").get_worker()
    task_state = worker.state.tasks.get(worker.get_current_task())

    def raise_if_cancelled(_fraction: float) -> None:
        if task_state is not None and task_state.state == "cancelled":
            raise CancelledError

    return [workload.train_pack(pack, raise_if_cancelled) for pack in packs]
