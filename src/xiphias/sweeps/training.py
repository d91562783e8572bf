"""The resumable state of a training, its advance by some epochs, and its evaluation as a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import isfinite, nan
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

from xiphias._typing import Floats
from xiphias.architecture import Architecture
from xiphias.engine.protocol import (
    Backend,
    EarlyStoppingState,
    OptimizerState,
    PollCallback,
    StateIndex,
    StopReason,
    TrainingOptions,
)
from xiphias.network.divergence import has_diverged
from xiphias.optimizers import LBFGS, SCG, MiniBatchOptimizer
from xiphias.sweeps.jobs import Run
from xiphias.sweeps.preparation import PreparedFold
from xiphias.sweeps.setting import Setting

# Order-of-magnitude costs. They affect only scheduling and the progress bar.
_SECONDS_PER_OPERATION = 1e-10
_OPERATIONS_PER_NEURON = 10

_RATE_DROP_DIVISOR = 3


class ResolvedSetting(NamedTuple):
    """A setting applied to an input count and an output count."""

    architecture: Architecture
    options: TrainingOptions
    pack_size: int  # 0 if the run cannot share a pack
    pack_key: tuple[object, ...]  # equal for runs that can share a pack, given equal epochs
    training_key: tuple[object, ...]  # equal for settings that differ only in epochs
    seconds_per_row_epoch: float
    rate_drops: tuple[int, ...]
    is_monotonic: bool  # whether the optimiser never raises the loss, and tracks the metrics of its parameters


def resolve_setting(backend: Backend, setting: Setting, input_count: int, output_count: int) -> ResolvedSetting:
    """Build the architecture and options of `setting`, and estimate its cost."""
    architecture = setting.build_architecture(input_count, output_count)
    options = setting.build_training_options(architecture)
    optimizer, pack_size = options.optimizer, 0 if setting.rate_drops else backend.get_pack_size(architecture, options)
    batching = (optimizer.batch_size, optimizer.shuffle) if isinstance(optimizer, MiniBatchOptimizer) else None
    pack_key = architecture, type(optimizer), batching, options.penalty.sparsity, pack_size
    training_key = (*(setting.get_values() | {"epochs": None}).values(), setting.rate_drops)
    passes_per_epoch = optimizer.passes_per_epoch
    if batching and not pack_size:
        passes_per_epoch += 6 / batching[0]  # small batches leave SIMD lanes empty, and each costs an update
    operation_count = architecture.parameter_count + _OPERATIONS_PER_NEURON * sum(architecture.sizes[1:])
    seconds = _SECONDS_PER_OPERATION * operation_count * passes_per_epoch
    is_monotonic = isinstance(optimizer, SCG | LBFGS)
    return ResolvedSetting(
        architecture, options, pack_size, pack_key, training_key, seconds, setting.rate_drops, is_monotonic
    )


class Checkpoint(NamedTuple):
    """An immutable snapshot of a `TrainingState`, with its arrays concatenated in `values`."""

    epoch: int
    stop_reason: StopReason
    fit_seconds: float
    values: Floats


@dataclass(eq=False, slots=True)
class TrainingState:
    """Everything needed to continue one training, bitwise as if it had never paused."""

    parameters: Floats
    optimizer_state: OptimizerState
    early_stopping: EarlyStoppingState | None
    epoch: int = 0
    stop_reason: StopReason = "epochs"  # any other value is final
    fit_seconds: float = 0.0

    @classmethod
    def create_state(cls, options: TrainingOptions, parameters: Floats) -> Self:
        """Return the state before the first epoch. It takes ownership of `parameters`."""
        early_stopping = None if options.patience is None else EarlyStoppingState.create_state(parameters)
        return cls(parameters, OptimizerState.create_state(options.optimizer, len(parameters)), early_stopping)

    def create_checkpoint(self) -> Checkpoint:
        """Return a snapshot that shares no memory with this state."""
        return Checkpoint(self.epoch, self.stop_reason, self.fit_seconds, np.concatenate(self._list_arrays()))

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Overwrite this state with a snapshot of the same training."""
        self.epoch, self.stop_reason, self.fit_seconds, values = checkpoint
        for array in self._list_arrays():
            array[:], values = values[: len(array)], values[len(array) :]

    def _list_arrays(self) -> list[Floats]:
        # The order is part of the store's format.
        scalars, vectors = self.optimizer_state
        return [self.parameters, scalars, vectors.reshape(-1), *(self.early_stopping or ())]


def advance_states(
    backend: Backend,
    fold: PreparedFold,
    settings: Sequence[ResolvedSetting],
    states: Sequence[TrainingState],
    epoch_count: int,
    poll: PollCallback,
    thread_count: int,
) -> None:
    """Train the lanes of one pack in place, for up to `epoch_count` more epochs."""
    architecture, start_time = settings[0].architecture, perf_counter()
    if settings[0].pack_size:
        options = [setting.options._replace(epochs=epoch_count) for setting in settings]
        parameters = np.array([state.parameters for state in states])
        velocities = np.array([state.optimizer_state.vectors[0] for state in states])
        diverged = backend.train_pack(
            architecture, parameters, fold.scaling, fold.train, options, poll, velocities, states[0].epoch
        )
        for lane, state in enumerate(states):
            state.parameters[:], state.optimizer_state.vectors[0] = parameters[lane], velocities[lane]
            state.epoch += epoch_count
            if diverged[lane]:
                state.stop_reason = "diverged"
    else:
        _advance_single_state(backend, fold, settings[0], states[0], epoch_count, poll, thread_count)
    seconds = (perf_counter() - start_time) / len(states)
    for state in states:
        state.fit_seconds += seconds


def _advance_single_state(
    backend: Backend,
    fold: PreparedFold,
    setting: ResolvedSetting,
    state: TrainingState,
    epoch_count: int,
    poll: PollCallback,
    thread_count: int,
) -> None:
    """Train a run that has no pack, in one engine call per learning rate."""
    first, last = state.epoch, state.epoch + epoch_count
    for start, stop in pairwise([first, *(drop for drop in setting.rate_drops if first < drop < last), last]):
        options = setting.options._replace(epochs=stop - start)
        if drop_count := sum(drop <= start for drop in setting.rate_drops):
            optimizer: Any = options.optimizer
            options = options._replace(
                optimizer=replace(optimizer, rate=optimizer.rate / _RATE_DROP_DIVISOR**drop_count)
            )
        history = backend.train(
            *(setting.architecture, state.parameters, fold.scaling, fold.train, options, state.optimizer_state),
            *(
                fold.validation,
                lambda count, done=start - first: poll(done + count),
                thread_count,
                state.early_stopping,
            ),
        )
        state.stop_reason = history.stop_reason
        state.epoch += len(history.loss) + (history.stop_reason == "diverged")
        if state.stop_reason != "epochs":
            return


def evaluate_state(
    backend: Backend,
    fold: PreparedFold,
    setting: ResolvedSetting,
    state: TrainingState,
    get_initial_parameters: Callable[[], Floats],
    poll: PollCallback | None = None,
) -> Run:
    """Score the current parameters. An exploded loss or a non-finite score also marks the run as diverged."""
    architecture, penalty, parameters = setting.architecture, setting.options.penalty, state.parameters.copy()
    constants = fold.baseline_rms, backend.KERNEL, architecture, fold.scaling, parameters
    if state.stop_reason != "diverged":
        if setting.is_monotonic and state.epoch and not state.early_stopping:  # saves a pass over the training rows
            scalars = state.optimizer_state.scalars
            train_loss, train_rms = scalars.item(StateIndex.LOSS), scalars.item(StateIndex.RMS)
        else:
            train_loss, train_rms = backend.evaluate(
                architecture, parameters, fold.scaling, fold.train, penalty, poll=poll
            )
        test_rms = test_loss = nan
        if fold.test:
            test_loss, test_rms = backend.evaluate(architecture, parameters, fold.scaling, fold.test, poll=poll)
        if isfinite(train_rms + (test_rms + test_loss if fold.test else 0)) and (
            setting.is_monotonic
            or not has_diverged(
                backend, architecture, fold.scaling, fold.train, penalty, train_loss, get_initial_parameters
            )
        ):
            best_epoch = state.epoch - (int(state.early_stopping.scalars[1]) if state.early_stopping else 0)
            return Run("ok", train_rms, test_rms, test_loss, *constants, state.epoch, best_epoch, state.fit_seconds)
    return Run("diverged", nan, nan, nan, *constants, fit_seconds=state.fit_seconds)
