"""Validation of jobs, their grouping into trainings and packs, and the training of one pack."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from math import inf
from time import monotonic
from typing import NamedTuple

from xiphias._typing import Floats
from xiphias.architecture import Architecture, OutputName
from xiphias.engine.loader import load_kernel
from xiphias.engine.protocol import ENGINE_VERSION, Backend
from xiphias.losses import LOSSES
from xiphias.sweeps.jobs import Fold, Job, Run, TargetArrays, check_size_limits, validate_seed
from xiphias.sweeps.preparation import PreparedFold, predict_held_out_rows, prepare_fold, validate_target
from xiphias.sweeps.training import (
    Checkpoint,
    ResolvedSetting,
    TrainingState,
    advance_states,
    evaluate_state,
    resolve_setting,
)

CHECKPOINT_INTERVAL_SECONDS = 30.0
_MAX_RESULT_DELAY_SECONDS = 1.0  # of a short run that shares its training with a long one
_FIRST_STEP_SECONDS = 0.5  # the cost estimate may be far too low, so the first step measures the speed
_OVERHEAD_SECONDS_PER_RUN = 5e-5
_MAX_CACHED_PARAMETERS = 2000
PREFETCH_PACK_COUNT = 64

# The folds of a setting start from the same weights, and seeding a generator costs as much as a short training.
_initialize_small_network = lru_cache(4 * PREFETCH_PACK_COUNT)(Architecture.initialize_parameters)

type CompletedRuns = list[tuple[int, Run]]  # each run with the index of its job
type Lane = list[int]  # the indices of the jobs that share one training, by ascending epochs
type Checkpoints = list[tuple[int, Checkpoint]]  # each with the index of a job of its training


class Pack(NamedTuple):
    """Trainings that advance in one engine call: several online ones, one per SIMD lane, or a single other one.

    Attributes
    ----------
    lanes : list of list of int
        For each training, the indices into `Workload.jobs` of the runs that it yields. All have the same epochs.
    estimated_seconds : float
        Approximate remaining time on one thread.
    checkpoints : sequence of Checkpoint
        One per lane, all at the same epoch; empty for a cold start.
    """

    lanes: list[Lane]
    estimated_seconds: float
    checkpoints: Sequence[Checkpoint] = ()

    def get_completed_seconds(self, remainder: Pack | None) -> float:
        """Return the estimated seconds of the work that left `remainder` of this pack."""
        return self.estimated_seconds - (remainder.estimated_seconds if remainder else 0.0)


class PackResult(NamedTuple):
    """What one call of `Workload.train_pack` achieved. `remainder` is None if the pack is complete."""

    completed: CompletedRuns
    checkpoints: Checkpoints
    remainder: Pack | None


# Receives the results since the previous call, and the estimated seconds of all work done so far.
type ResultCallback = Callable[[Sequence[PackResult], float], object]


class Workload:
    """Validated jobs, ready to train. It can be pickled and sent to Dask workers.

    Construction raises `InputError` for an invalid target, setting or seed, so that the error precedes any training.

    Parameters
    ----------
    jobs : sequence of Job
        The networks to train.
    backend : Backend
        Only its kernel name is kept; each process loads that kernel itself.
    keeps_states : bool, default False
        Whether a complete pack returns its checkpoints too, so that a later workload can continue from them.
    """

    def __init__(self, jobs: Sequence[Job], backend: Backend, keeps_states: bool = False) -> None:
        check_size_limits(len(jobs))
        self.jobs, self.kernel, self.engine_version = jobs, backend.KERNEL, ENGINE_VERSION
        self.keeps_states, self.checkpoint_interval = keeps_states, CHECKPOINT_INTERVAL_SECONDS
        self._targets: dict[tuple[TargetArrays, OutputName, int, str], TargetArrays] = {}
        self._prepared_folds: dict[tuple[Fold, TargetArrays, OutputName, float | None], PreparedFold] = {}
        self._resolved_settings: list[ResolvedSetting] = []  # one per job
        self._training_ids: list[int] = []  # one per job; equal for settings that differ only in epochs
        resolved_by_key: dict[tuple[int, int, int], tuple[ResolvedSetting, int]] = {}
        training_ids: dict[Hashable, int] = {}
        for job in jobs:
            # By identity: the jobs of one setting nearly always share the object, and its hash is slow.
            key = id(job.setting), job.fold.X.shape[1], self.get_target(job).y.shape[1]
            if key not in resolved_by_key:
                resolved = resolve_setting(backend, job.setting, *key[1:])
                resolved_by_key[key] = resolved, training_ids.setdefault(resolved.training_key, len(training_ids))
            resolved, training_id = resolved_by_key[key]
            self._resolved_settings.append(resolved)
            self._training_ids.append(training_id)
        for seed in {job.seed for job in jobs}:
            validate_seed(seed)
        self.parameter_count = sum(resolved.architecture.parameter_count for resolved in self._resolved_settings)
        check_size_limits(len(jobs), self.parameter_count)

    def get_target(self, job: Job) -> TargetArrays:
        """Return the validated target of `job`, with y of shape (row_count, output_count)."""
        # Other losses accept the output's whole range, so they share one validated target.
        loss = job.setting.loss if LOSSES[job.setting.loss].requires_positive_target else "squared"
        key = job.target, job.setting.output, len(job.fold.X), loss
        if (target := self._targets.get(key)) is None:
            target = self._targets[key] = validate_target(*key)
        return target

    def get_prepared_fold(self, job: Job) -> PreparedFold:
        """Return the engine arrays and the scaling of `job`, which are computed on first use."""
        key = job.fold, job.target, job.setting.output, job.setting.validation
        if (prepared := self._prepared_folds.get(key)) is None:
            prepared = prepare_fold(load_kernel(self.kernel), job.fold, self.get_target(job), *key[2:])
            self._prepared_folds[key] = prepared
        return prepared

    def get_training_key(self, job_index: int) -> Hashable:
        """Return a value that is equal, across workloads too, for jobs that differ only in epochs."""
        fold, target, _, seed = self.jobs[job_index]
        return fold, target, self._resolved_settings[job_index].training_key, seed

    def build_packs(
        self, job_indices: Iterable[int], find_checkpoint: Callable[[int], Checkpoint | None] | None = None
    ) -> list[Pack]:
        """Group jobs into trainings, and trainings into packs.

        Parameters
        ----------
        job_indices : iterable of int
            Indices of the jobs to train.
        find_checkpoint : callable or None, default None
            Takes the index of a training's shortest job, and returns a checkpoint that is not past it, or None.

        Returns
        -------
        list of Pack
            In the order of their first jobs.
        """
        lanes: dict[Hashable, Lane] = {}
        for index in job_indices:
            fold, target, _, seed = self.jobs[index]
            lanes.setdefault((fold, target, self._training_ids[index], seed), []).append(index)
        groups: list[tuple[list[Lane], list[Checkpoint]]] = []
        open_groups: dict[Hashable, tuple[list[Lane], list[Checkpoint]]] = {}
        for lane in lanes.values():
            if len(lane) > 1:
                lane.sort(key=self._get_epochs)
            job, resolved = self.jobs[lane[0]], self._resolved_settings[lane[0]]
            checkpoint = find_checkpoint(lane[0]) if find_checkpoint else None
            if not resolved.pack_size:
                groups.append(([lane], [checkpoint] if checkpoint else []))
                continue
            schedule = checkpoint and checkpoint.epoch, *map(self._get_epochs, lane)
            group = open_groups.get(group_key := (job.fold, job.target, resolved.pack_key, schedule))
            if group is None or len(group[0]) == resolved.pack_size:
                groups.append(group := ([], []))
                open_groups[group_key] = group
            group[0].append(lane)
            group[1].extend([checkpoint] if checkpoint else [])
        return [self._create_pack(*group) for group in groups]

    def train_pack(self, pack: Pack, on_progress: Callable[[float], object], thread_count: int = 1) -> PackResult:
        """Train and evaluate the jobs of one pack, for at most about `checkpoint_interval` seconds.

        Parameters
        ----------
        pack : Pack
            An element of the result of `build_packs`, or the remainder of an earlier call. It is not modified.
        on_progress : callable
            Called periodically with the completed fraction of the pack. An exception from it aborts the training.
        thread_count : int, default 1
            Threads available to a run that trains alone.

        Returns
        -------
        PackResult
        """
        backend, lanes, start_time = load_kernel(self.kernel), pack.lanes, monotonic()
        fold = self.get_prepared_fold(self.jobs[lanes[0][0]])
        settings = [self._resolved_settings[lane[0]] for lane in lanes]
        states = [
            TrainingState.create_state(setting.options, self._initialize_parameters(lane[0]))
            for lane, setting in zip(lanes, settings, strict=True)
        ]
        for state, checkpoint in zip(states, pack.checkpoints, strict=False):
            state.restore_checkpoint(checkpoint)
        leader, first_epoch = states[0], states[0].epoch
        total_epochs = max(self._get_epochs(lanes[0][-1]) - first_epoch, 1)
        step = min(_FIRST_STEP_SECONDS, self.checkpoint_interval) * total_epochs / pack.estimated_seconds

        def poll(epoch_count: int) -> None:
            on_progress(min((leader.epoch - first_epoch + epoch_count) / total_epochs, 1.0))

        completed: CompletedRuns = []
        position = 0  # in each lane, of the next job to complete
        while position < len(lanes[0]):
            remaining_epochs = self._get_epochs(lanes[0][position]) - leader.epoch
            if remaining_epochs > 0 and any(state.stop_reason == "epochs" for state in states):
                if leader.epoch > first_epoch:
                    elapsed = monotonic() - start_time
                    time_left = min(self.checkpoint_interval, _MAX_RESULT_DELAY_SECONDS if completed else inf) - elapsed
                    step = time_left * (leader.epoch - first_epoch) / max(elapsed, 1e-6)
                    if step < 1:
                        break
                epoch_count = min(max(int(step), 1), remaining_epochs)
                advance_states(backend, fold, settings, states, epoch_count, poll, thread_count)
                continue
            for lane, setting, state in zip(lanes, settings, states, strict=True):
                poll(0)
                initialize = partial(self._initialize_parameters, lane[0])
                completed.append((lane[position], evaluate_state(backend, fold, setting, state, initialize, poll)))
            position += 1
        if position == len(lanes[0]) and not self.keeps_states:
            return PackResult(completed, [], None)
        checkpoints = [state.create_checkpoint() for state in states]
        remaining_lanes = [lane[position:] for lane in lanes]
        remainder = self._create_pack(remaining_lanes, checkpoints) if remaining_lanes[0] else None
        return PackResult(completed, list(zip((lane[0] for lane in lanes), checkpoints, strict=True)), remainder)

    def prefetch_parameters(self, packs: Iterable[Pack]) -> None:
        """Cache the initial weights of small runs that train alone: seeding is several times faster in one loop."""
        for index in (pack.lanes[0][0] for pack in packs if len(pack.lanes) == 1):
            job, architecture = self.jobs[index], self._resolved_settings[index].architecture
            if architecture.parameter_count <= _MAX_CACHED_PARAMETERS:
                _initialize_small_network(architecture, job.seed, job.setting.init_scale)

    def has_exploded(self, job_index: int, run: Run) -> bool:
        """Apply the divergence criterion to a run that format version 1 stored as "ok"."""
        setting, fold = self._resolved_settings[job_index], self.get_prepared_fold(self.jobs[job_index])
        state = TrainingState.create_state(setting.options, run.parameters)
        initialize = partial(self._initialize_parameters, job_index)
        return evaluate_state(load_kernel(self.kernel), fold, setting, state, initialize).status == "diverged"

    def predict_held_out_rows(self, job_index: int, run: Run) -> Floats | None:
        """Return the predictions of a job's run for its held-out rows; None if it diverged or has no such rows."""
        return predict_held_out_rows(load_kernel(self.kernel), self.get_prepared_fold(self.jobs[job_index]), run)

    def _get_epochs(self, job_index: int) -> int:
        return self.jobs[job_index].setting.epochs

    def _initialize_parameters(self, job_index: int) -> Floats:
        job, architecture = self.jobs[job_index], self._resolved_settings[job_index].architecture
        if architecture.parameter_count > _MAX_CACHED_PARAMETERS:
            return architecture.initialize_parameters(job.seed, job.setting.init_scale)
        return _initialize_small_network(architecture, job.seed, job.setting.init_scale).copy()

    def _create_pack(self, lanes: list[Lane], checkpoints: Sequence[Checkpoint]) -> Pack:
        last_index = lanes[0][-1]
        resolved, row_count = self._resolved_settings[last_index], self.jobs[last_index].fold.training_row_count
        lane_count = max(len(lanes), resolved.pack_size / 4)  # unused lanes of a vector cost time too
        epoch_count = resolved.options.epochs - (checkpoints[0].epoch if checkpoints else 0) + 1
        seconds = lane_count * resolved.seconds_per_row_epoch * row_count * epoch_count
        return Pack(lanes, _OVERHEAD_SECONDS_PER_RUN * len(lanes) * len(lanes[0]) + seconds, checkpoints or ())
