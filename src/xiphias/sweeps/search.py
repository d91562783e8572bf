"""The search loop, which trains and scores the batches that any strategy proposes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf, isnan, nan
from statistics import fmean
from time import monotonic

import numpy as np

from xiphias.engine import load_backend
from xiphias.engine.protocol import ENGINE_VERSION
from xiphias.sweeps.data import SweepData
from xiphias.sweeps.execution import Executor
from xiphias.sweeps.jobs import ExecutionOptions, Job, Run, check_size_limits
from xiphias.sweeps.scoring import Scorer
from xiphias.sweeps.setting import Setting
from xiphias.sweeps.spec import SweepSpec
from xiphias.sweeps.store import Store, StoredSweep
from xiphias.sweeps.strategies import Batch, Cost, Strategy
from xiphias.sweeps.workload import Workload

_GRACE_SECONDS = 5.0  # past the timeout, for the first setting to finish


@dataclass(slots=True)
class _TrialRecord:
    """The runs of one setting so far, by seed and then fold."""

    round_index: int | None = None
    runs: list[Run | None] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)  # empty without a store


class SearchLoop:
    """One search over one `SweepData`.

    Parameters
    ----------
    data : SweepData
        Inputs, target and folds.
    seeds : list of int
        Seeds of each setting.
    scorer : Scorer or None
        None ranks by RMS error.
    execution : ExecutionOptions
        Threads or cluster, store, backend and progress bar.
    timeout : float or None
        Seconds after which the unfinished settings are dropped.
    notes : list of str
        Lines for the header of the summary.
    """

    def __init__(
        self,
        data: SweepData,
        seeds: list[int],
        scorer: Scorer | None,
        execution: ExecutionOptions,
        timeout: float | None,
        notes: list[str],
    ) -> None:
        self._data, self._scorer, self._execution, self._notes = data, scorer, execution, list(notes)
        self._seeds, self._backend = seeds, load_backend(execution.backend)
        self._start_time, self._timeout = monotonic(), timeout or inf
        self._records: dict[Setting, _TrialRecord] = {}
        self._sweep_key: bytes | None = None
        self._completed_fraction, self._run_count, self._parameter_count = 0.0, 0, 0

    def run_strategy(self, strategy: Strategy) -> tuple[StoredSweep, int]:
        """Run `strategy` until it ends or times out. Return the sweep, and the number of runs that were trained."""
        batch = next(strategy)
        workload, slots = self._plan_batch(batch)  # before the store is created, so that an error leaves no file
        with Executor(self._execution) as executor:
            with suppress(StopIteration):
                while is_complete := self._run_batch(executor, batch, workload, slots):
                    batch = strategy.send([self._compute_cost(setting) for setting in batch.settings])
                    if not (is_complete := monotonic() - self._start_time < self._timeout):
                        break
                    workload, slots = self._plan_batch(batch)
            if not is_complete:
                self._notes.append(f"The search stopped at its timeout of {self._timeout:g} s.")
                complete = {setting: record for setting, record in self._records.items() if all(record.runs)}
                self._records = complete or self._records
            if self._scorer and self._scorer.first_error:
                self._notes.append(f"scoring failed on some runs, first with {self._scorer.first_error}")
            if executor.store:
                self._save_sweep(executor.store)
        return self._build_sweep(), executor.trained_count

    def _plan_batch(self, batch: Batch) -> tuple[Workload, list[tuple[_TrialRecord, int]]]:
        """Return the jobs that `batch` adds, and the record and the index in it of each."""
        folds, jobs, slots = self._data.folds, [], []
        self._notes += [batch.note] if batch.note else []
        for setting in batch.settings:
            record, target = self._records.setdefault(setting, _TrialRecord()), self._data.get_target(setting.output)
            record.round_index = batch.round_index
            for index in range(len(record.runs), batch.run_count):
                jobs.append(Job(folds[index % len(folds)], target, setting, self._seeds[index // len(folds)]))
                slots.append((record, index))
                record.runs.append(None)
                record.scores.append(nan)
        workload = Workload(jobs, self._backend, batch.keeps_states)
        self._run_count += len(jobs)
        self._parameter_count += workload.parameter_count
        check_size_limits(self._run_count, self._parameter_count)
        return workload, slots

    def _run_batch(
        self, executor: Executor, batch: Batch, workload: Workload, slots: list[tuple[_TrialRecord, int]]
    ) -> bool:
        """Train and score a planned batch. Return False if the timeout cut it short."""

        def record_keys(store: Store, keys: list[bytes]) -> None:
            for (record, _), key in zip(slots, keys, strict=True):
                record.keys.append(key)
            self._save_sweep(store)

        def should_stop(runs: Sequence[Run | None]) -> bool:
            has_result = self._run_count > len(runs) or all(runs[: batch.run_count])
            return monotonic() - self._start_time > self._timeout + (0 if has_result else _GRACE_SECONDS)

        def get_progress(fraction: float) -> float:
            elapsed_fraction = (monotonic() - self._start_time) / self._timeout
            return max(self._completed_fraction + fraction * batch.work_fraction, elapsed_fraction)

        on_start = partial(record_keys, executor.store) if executor.store else None
        runs = executor.run_workload(workload, on_start, should_stop if self._timeout < inf else None, get_progress)
        self._completed_fraction += batch.work_fraction
        for job_index, ((record, index), run) in enumerate(zip(slots, runs, strict=True)):
            record.runs[index] = run
            if self._scorer:
                record.scores[index] = self._scorer.score_run(workload, job_index, run)
            elif run:
                record.scores[index] = run.test_rms
        return all(runs)

    def _compute_cost(self, setting: Setting) -> Cost:
        record = self._records[setting]
        errors = [run.test_rms for run in record.runs if run and run.status == "ok"]
        if len(errors) < len(record.runs):
            return Cost(inf, inf, inf)
        sign = -1 if self._scorer and self._scorer.greater_is_better else 1
        scores = [sign * score for score in record.scores if not isnan(score)]
        return Cost(len(errors) - len(scores), fmean(scores or [inf]), fmean(errors))

    def _save_sweep(self, store: Store) -> None:
        spec, _, scores = self._build_sweep()
        keys = [key for record in self._records.values() for key in record.keys]
        self._sweep_key = store.save_sweep(spec, keys, scores, self._sweep_key)

    def _build_sweep(self) -> StoredSweep:
        data, scorer, records = self._data, self._scorer, self._records.values()
        run_counts = [len(record.runs) for record in records]
        spec = SweepSpec(
            *(list(self._records), self._seeds, len(data.folds), data.folds[0].test is not None),
            *(self._backend.KERNEL, ENGINE_VERSION, self._notes, data.input_names),
            run_counts=run_counts if min(run_counts) < len(self._seeds) * len(data.folds) else None,
            rounds=[record.round_index for record in records if record.round_index is not None] or None,
            scoring=scorer.name if scorer else None,
            greater_is_better=bool(scorer and scorer.greater_is_better),
            classes=data.target.classes,
            encoders=[encoder.to_json() for encoder in data.encoders if encoder and not data.from_dataset] or None,
            date_inputs=list(data.date_inputs) or None,
            has_offset=data.offset is not None,
        )
        scores = np.array([score for record in records for score in record.scores]) if scorer else None
        return StoredSweep(spec, [run for record in records for run in record.runs], scores)
