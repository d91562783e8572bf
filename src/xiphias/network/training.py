"""The steps of one `Network.train` call: options, scaling, warm start and progress bar."""

from typing import Any

import numpy as np

from xiphias._typing import Floats
from xiphias.architecture import OUTPUTS, Architecture
from xiphias.engine.protocol import Backend, OptimizerState, PollCallback, Scaling, TrainingArrays, TrainingOptions
from xiphias.errors import InputError, check_integer
from xiphias.network.prediction import estimate_row_cost
from xiphias.network.serialization import OptimizerCheckpoint
from xiphias.network.validation import hash_arrays, validate_penalty
from xiphias.optimizers import SCG, check_optimizer
from xiphias.parallel import create_progress_bar, resolve_thread_count

_MAX_EPOCHS = 2**31 - 1
_MIN_PARALLEL_MULTIPLY_ADDS = 2**23  # the kernels do not split a smaller pass over the rows


def validate_training_options(
    architecture: Architecture,
    optimizer: Any,
    epochs: Any,
    decay: Any,
    sparsity: Any,
    patience: Any,
    has_validation: bool,
) -> TrainingOptions:
    """Validate the arguments of `Network.train` that are not arrays."""
    if patience is not None and not has_validation:
        raise InputError(f"patience={patience!r} requires validation rows. Pass validation=(X, y), or omit patience.")
    return TrainingOptions(
        SCG() if optimizer is None else check_optimizer(optimizer),
        check_integer("epochs", epochs, minimum=0, maximum=_MAX_EPOCHS),
        validate_penalty(architecture, decay, sparsity),
        None if patience is None else check_integer("patience", patience, maximum=_MAX_EPOCHS),
    )


def select_thread_count(
    n_jobs: int | None, architecture: Architecture, data: TrainingArrays, validation: TrainingArrays | None = None
) -> int:
    """Return the thread count for passes over the rows. Small passes use one, and skip the query of the CPU limits."""
    row_count = max(len(data.X), len(validation.X) if validation else 0)
    is_large = row_count * estimate_row_cost(architecture) >= _MIN_PARALLEL_MULTIPLY_ADDS
    return resolve_thread_count(n_jobs) if is_large else 1


def fit_scaling(backend: Backend, architecture: Architecture, data: TrainingArrays) -> Scaling:
    """Compute the weighted mean and standard deviation of each input, and of the target if the output scales it."""
    input_scaling = _compute_mean_and_scale(backend, "X", data.X, data)
    if OUTPUTS[architecture.output].scales_target:
        return Scaling(*input_scaling, *_compute_mean_and_scale(backend, "y", data.y, data))
    return Scaling(*input_scaling, np.zeros(architecture.output_count), np.ones(architecture.output_count))


def _compute_mean_and_scale(backend: Backend, name: str, values: Floats, data: TrainingArrays) -> tuple[Floats, Floats]:
    mean, std = backend.compute_moments(values, data.weight, data.row_indices)
    if not np.isfinite(std).all():
        column_index = np.isfinite(std).argmin()
        raise InputError(f"Column {column_index} of {name} is too large: its variance overflows float64. Rescale it.")
    # Rounding error gives a constant column a tiny standard deviation; dividing by it would amplify any new value.
    magnitude = np.abs(mean)
    return mean, np.where(std <= 1e-12 * magnitude, np.maximum(magnitude, 1.0), std)


class WarmStartTracker:
    """Carries the optimiser state between `train` calls with the same optimiser, data, penalties and parameters."""

    def __init__(self, data: TrainingArrays, options: TrainingOptions) -> None:
        self._optimizer = options.optimizer
        self._objective_hash = hash_arrays(*data, np.array([*options.penalty.decay, options.penalty.sparsity]))

    def restore_state(self, checkpoint: OptimizerCheckpoint | None, parameters: Floats) -> OptimizerState:
        """Return a copy of the checkpoint's state if it applies to this call, and otherwise an initial state."""
        if (
            checkpoint
            and checkpoint.optimizer == self._optimizer
            and checkpoint.fingerprint == self._compute_fingerprint(parameters)
        ):
            return OptimizerState(*(array.copy() for array in checkpoint.state))
        return OptimizerState.create_state(self._optimizer, len(parameters))

    def create_checkpoint(self, state: OptimizerState, parameters: Floats) -> OptimizerCheckpoint:
        """Return the checkpoint that lets the next call resume from `state` and `parameters`."""
        return OptimizerCheckpoint(self._optimizer, self._compute_fingerprint(parameters), state)

    def _compute_fingerprint(self, parameters: Floats) -> str:
        return self._objective_hash + hash_arrays(parameters)


class EpochProgress:
    """A context that yields the callback of a progress bar. The bar is lazy, so short calls do not import tqdm."""

    def __init__(self, epoch_count: int, show: bool | None) -> None:
        self._epoch_count, self._show = epoch_count, show
        self._bar: Any = None

    def __enter__(self) -> PollCallback:
        if self._show:
            self._update_bar(0)
        return self._update_bar

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _update_bar(self, completed_epochs: int) -> None:
        if self._bar is None:
            self._bar = create_progress_bar(self._epoch_count, "epoch", self._show)
        self._bar.update(completed_epochs - self._bar.n)
