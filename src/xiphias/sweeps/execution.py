"""Execution of jobs: load the stored runs, train the others on threads or Dask, and save each as it completes."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from math import nan
from typing import Any, Self, cast

from xiphias.engine import load_backend
from xiphias.parallel import create_progress_bar, resolve_thread_count
from xiphias.sweeps.cluster import check_client, train_on_cluster
from xiphias.sweeps.jobs import ExecutionOptions, Job, Run
from xiphias.sweeps.records import RunKeys
from xiphias.sweeps.store import Store
from xiphias.sweeps.training import Checkpoint
from xiphias.sweeps.workload import PREFETCH_PACK_COUNT, Checkpoints, Pack, PackResult, ResultCallback, Workload

# The bar measures estimated seconds: the longest packs train first, so a run count would overstate the time left.
_BAR_FORMAT = "{l_bar}{bar}| {elapsed} elapsed, {remaining} remaining{postfix}"
_FLUSH_INTERVAL_SECONDS = 0.1
_MAX_KEPT_BYTES = 2**30  # of states between workloads; a training whose state was dropped starts again
_MIN_STORED_STATE_SECONDS = 1.0  # a shorter training is repeated after a kill, rather than its final state stored


def run_jobs(
    jobs: Iterable[Job], execution: ExecutionOptions, label: str | None = None, *, predict: bool = False
) -> list[Run]:
    """Train one network per job.

    A run is bitwise reproducible: it depends only on its job, the kernel and the engine version.

    Parameters
    ----------
    jobs : iterable of Job
        The networks to train.
    execution : ExecutionOptions
        Threads or cluster, store, backend and progress bar.
    label : str or None, default None
        Label of the progress bar.
    predict : bool, default False
        Whether to fill `Run.predictions`.

    Returns
    -------
    list of Run
        In the order of `jobs`.
    """
    workload = Workload(list(jobs), load_backend(execution.backend))
    with Executor(execution, label) as executor:
        runs = cast(list[Run], executor.run_workload(workload))
    if predict:
        runs = [run._replace(predictions=workload.predict_held_out_rows(index, run)) for index, run in enumerate(runs)]
    return runs


class _StopRequestedError(Exception):
    """Raised in a result callback to cancel the remaining packs."""


class Executor:
    """A context manager that runs successive workloads with one store and one progress bar.

    A workload continues from the states that the previous one kept.

    Parameters
    ----------
    execution : ExecutionOptions
        Threads or cluster, store and progress bar.
    label : str or None, default None
        Label of the progress bar.

    Attributes
    ----------
    store : Store or None
        The open store.
    trained_count : int
        Number of runs that were trained, not loaded from the store.
    """

    def __init__(self, execution: ExecutionOptions, label: str | None = None) -> None:
        self._execution, self._label, self._thread_count = execution, label, resolve_thread_count(execution.n_jobs)
        if execution.client is not None:
            check_client(execution.client)
        self._stack, self.trained_count, self._run_count = ExitStack(), 0, 0
        self._bar: Any = None
        self._kept_states: dict[Hashable, Checkpoint] = {}
        self._stored_state_keys: set[bytes] = set()  # the checkpoints that this executor read or wrote
        self.store = None if execution.store is None else self._stack.enter_context(closing(Store(execution.store)))

    def __enter__(self) -> Self:
        """Return the executor."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close the progress bar and the store."""
        self._stack.close()

    def run_workload(
        self,
        workload: Workload,
        on_start: Callable[[list[bytes]], object] | None = None,
        should_stop: Callable[[Sequence[Run | None]], bool] | None = None,
        get_progress: Callable[[float], float] = float,
    ) -> list[Run | None]:
        """Load or train every run of a workload.

        Parameters
        ----------
        workload : Workload
            Validated jobs.
        on_start : callable or None, default None
            With a store, called with the run keys before anything trains.
        should_stop : callable or None, default None
            Polled with the runs so far; True cancels the others. With it, jobs train in order, not longest first.
        get_progress : callable, default float
            Converts the completed fraction of this workload to that of the progress bar.

        Returns
        -------
        list of Run or None
            In the order of `workload.jobs`; None only where `should_stop` cancelled the run.
        """
        store, keys = self.store, RunKeys(workload)
        runs: list[Run | None] = [None] * len(workload.jobs)
        if store:
            runs = store.load_runs(keys.run_keys, skip_damaged=True)
            self._mark_exploded_runs(store, keys, runs)
            if on_start:
                on_start(keys.run_keys)
        packs = self._build_packs(keys, [index for index, run in enumerate(runs) if run is None])
        total_seconds = sum(pack.estimated_seconds for pack in packs)
        loaded_count, kept_bytes = sum(run is not None for run in runs), 0
        self._run_count += len(runs)
        completed_count = self._run_count - len(runs) + loaded_count

        def record_results(results: Sequence[PackResult], completed_seconds: float) -> None:
            nonlocal completed_count, kept_bytes
            if store and results:
                self._save_results(store, keys, results)
            for completed, checkpoints, remainder in results:
                for index, run in completed:
                    runs[index] = run
                completed_count += len(completed)
                self.trained_count += len(completed)
                for index, checkpoint in [] if remainder else checkpoints:
                    if (kept_bytes := kept_bytes + checkpoint.values.nbytes) <= _MAX_KEPT_BYTES:
                        self._kept_states[workload.get_training_key(index)] = checkpoint
            self._update_bar(get_progress(completed_seconds / total_seconds), completed_count)
            if should_stop and should_stop(runs):
                raise _StopRequestedError

        if should_stop is None:  # so that threads finish at about the same time
            packs.sort(key=lambda pack: -pack.estimated_seconds)
        with suppress(_StopRequestedError):
            if packs and self._execution.client is None:
                _train_on_threads(workload, packs, self._thread_count, record_results)
            elif packs:
                train_on_cluster(workload, packs, self._execution.client, record_results)
        return runs

    def _build_packs(self, keys: RunKeys, job_indices: list[int]) -> list[Pack]:
        """Pack the jobs from their latest checkpoints, and discard the kept states that none of them continues."""
        workload, store, kept_states = keys.workload, self.store, self._kept_states
        stored_keys = store.list_checkpoint_keys() if store and job_indices else set()
        obsolete_keys, self._stored_state_keys, self._kept_states = self._stored_state_keys, set(), {}

        def find_checkpoint(index: int) -> Checkpoint | None:
            candidates, epochs = (
                [kept_states.get(workload.get_training_key(index))],
                workload.jobs[index].setting.epochs,
            )
            key = keys.compute_training_key(index) if stored_keys else b""
            if store and key in stored_keys and (stored := store.load_checkpoint(key)) and stored.epoch <= epochs:
                self._stored_state_keys.add(key)
                candidates.append(stored)
            usable = [checkpoint for checkpoint in candidates if checkpoint and checkpoint.epoch <= epochs]
            return max(usable, key=lambda checkpoint: checkpoint.epoch, default=None)

        packs = workload.build_packs(job_indices, find_checkpoint if kept_states or stored_keys else None)
        if store and (obsolete_keys := obsolete_keys - self._stored_state_keys):
            store.save_results(keys, [], [], obsolete_keys)
        return packs

    def _save_results(self, store: Store, keys: RunKeys, results: Sequence[PackResult]) -> None:
        completed = [pair for result in results for pair in result.completed]
        checkpoints: Checkpoints = [
            (index, checkpoint)
            for result in results
            for index, checkpoint in result.checkpoints
            if result.remainder or checkpoint.fit_seconds >= _MIN_STORED_STATE_SECONDS
        ]
        self._stored_state_keys.update(keys.compute_training_key(index) for index, _ in checkpoints)
        obsolete_keys: set[bytes] = set()
        if self._stored_state_keys:
            finished = (index for result in results if not result.checkpoints for index, _ in result.completed)
            obsolete_keys = self._stored_state_keys.intersection(map(keys.compute_training_key, finished))
        store.save_results(keys, completed, checkpoints, obsolete_keys)
        self._stored_state_keys -= obsolete_keys

    def _mark_exploded_runs(self, store: Store, keys: RunKeys, runs: list[Run | None]) -> None:
        """Correct the status of runs from format version 1, which counted any loss under 1e100 as "ok"."""
        exploded = [
            (index, run._replace(status="diverged", train_rms=nan, test_rms=nan, test_loss=nan))
            for index, run in enumerate(runs)
            if run and run.status == "ok" and run.epoch_count is None and keys.workload.has_exploded(index, run)
        ]
        for index, run in exploded:
            runs[index] = run
        if exploded and not store.is_read_only:
            store.save_results(keys, exploded)

    def _update_bar(self, fraction: float, completed_count: int) -> None:
        if self._bar is None:
            self._bar = self._stack.enter_context(create_progress_bar(100, "%", self._execution.progress, self._label))
            self._bar.bar_format, self._bar.miniters, self._bar.smoothing = _BAR_FORMAT, 0, 0
            self._bar.mininterval = 0  # the flush interval already limits the refresh rate
        self._bar.set_postfix_str(f"{completed_count:,} of {self._run_count:,} networks", refresh=False)
        self._bar.update(min(100 * fraction, 99.99) - self._bar.n)


def _train_on_threads(workload: Workload, packs: Sequence[Pack], thread_count: int, on_results: ResultCallback) -> None:
    """Train packs on a thread pool.

    The calling thread only flushes results, so it handles `KeyboardInterrupt` immediately, and a slow disk does not
    block training.
    """
    worker_count = min(thread_count, len(packs))
    pending_packs = deque(packs)
    unflushed: list[PackResult] = []
    completed_seconds = [0.0] * worker_count
    cancelled = False

    def run_worker(worker_index: int) -> None:
        def update_progress(fraction: float) -> None:
            if cancelled:
                raise CancelledError
            completed_seconds[worker_index] = previous_seconds + fraction * pack.estimated_seconds

        remainder = None
        while not cancelled:
            if (start := len(packs) - len(pending_packs)) % PREFETCH_PACK_COUNT == 0:
                workload.prefetch_parameters(packs[start : start + PREFETCH_PACK_COUNT])
            try:
                pack = remainder or pending_packs.popleft()
            except IndexError:
                return
            previous_seconds = completed_seconds[worker_index]
            unflushed.append(result := workload.train_pack(pack, update_progress, thread_count // worker_count))
            remainder = result.remainder
            completed_seconds[worker_index] = previous_seconds + pack.get_completed_seconds(remainder)

    def flush_results() -> None:
        # Results are removed only after on_results returns, so a KeyboardInterrupt inside it loses none.
        snapshot = unflushed[:]
        on_results(snapshot, sum(completed_seconds))
        del unflushed[: len(snapshot)]

    with ThreadPoolExecutor(worker_count, "xiphias") as pool:
        try:
            running = {pool.submit(run_worker, worker_index) for worker_index in range(worker_count)}
            while running:
                done, running = wait(running, _FLUSH_INTERVAL_SECONDS, FIRST_EXCEPTION)
                flush_results()
                for future in done:
                    future.result()
        except KeyboardInterrupt:
            cancelled = True
            flush_results()
            raise
        finally:
            cancelled = True
