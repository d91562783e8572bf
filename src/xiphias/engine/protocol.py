"""The backend interface and its value types. Callers validate values; the compiled backend rechecks shapes."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.architecture import Architecture
from xiphias.optimizers import LBFGS_PAIRS, Optimizer

ENGINE_VERSION = 1  # increment with any change to the bits of a training result

MAX_LOSS = 1e100  # a loss or a parameter norm above this counts as divergence
MAX_LOG_RATE = 300.0  # caps the logit of the exp output, so that the output's square is finite
SPARSITY_FLOOR = 0.01  # added under the sparsity penalty's square root, to keep it differentiable at zero

# Called every few hundredths of a second with the completed epoch count. Its exceptions propagate and stop the work.
type PollCallback = Callable[[int], object]
type StopReason = Literal["epochs", "converged", "patience", "diverged"]


class Scaling(NamedTuple):
    """Standardisation: the network receives (X - input_mean) / input_scale, and its targets are scaled likewise."""

    input_mean: Floats
    input_scale: Floats
    target_mean: Floats
    target_scale: Floats

    @classmethod
    def create_identity(cls, architecture: Architecture) -> Scaling:
        """Return the scaling that leaves inputs and targets unchanged."""
        input_count, output_count = architecture.input_count, architecture.output_count
        return cls(np.zeros(input_count), np.ones(input_count), np.zeros(output_count), np.ones(output_count))


class TrainingArrays(NamedTuple):
    """C-contiguous float64 arrays in the user's units. The engine never modifies them.

    `row_indices` holds the rows to use, in order, so that folds can share the arrays. None selects all rows.
    """

    X: Floats  # (row_count, input_count)
    y: Floats  # (row_count, output_count)
    weight: Floats | None = None  # (row_count,)
    offset: Floats | None = None  # (row_count,)
    row_indices: Indices | None = None


class Penalty(NamedTuple):
    """Coefficients of weight decay and of the group sparsity penalty on inputs."""

    decay: tuple[float, ...]  # one per layer
    sparsity: float = 0.0


class TrainingOptions(NamedTuple):
    """The validated options of one training call. `patience` is in epochs; None disables early stopping."""

    optimizer: Optimizer
    epochs: int
    penalty: Penalty
    patience: int | None = None


class StateIndex:
    """Indices into `OptimizerState.scalars`. The meaning of those from SPECIFIC on depends on the optimiser."""

    EPOCHS, LOSS, RMS, CONVERGED, SPECIFIC = range(5)


class OptimizerState(NamedTuple):
    """An optimiser's state, with the same layout on both backends, updated in place. All zeros is a cold start."""

    scalars: Floats
    vectors: Floats  # (state_vector_count, parameter_count)

    @classmethod
    def create_state(cls, optimizer: Optimizer, parameter_count: int) -> OptimizerState:
        """Return the cold-start state of `optimizer`."""
        return cls(
            np.zeros(StateIndex.SPECIFIC + 2 + LBFGS_PAIRS),
            np.zeros((optimizer.state_vector_count, parameter_count)),
        )

    def reset_state(self) -> None:
        """Return to a cold start, in place."""
        self.scalars[:] = 0.0
        self.vectors[:] = 0.0


class EarlyStoppingState(NamedTuple):
    """What early stopping needs to continue in a later training call, updated in place."""

    scalars: Floats  # the lowest validation loss, and the number of epochs since then
    latest_parameters: Floats  # of the last epoch; the `parameters` of the call hold those of the best

    @classmethod
    def create_state(cls, parameters: Floats) -> EarlyStoppingState:
        """Return the state before the first epoch, with a copy of the initial `parameters`."""
        return cls(np.array([np.inf, 0.0]), parameters.copy())


class History(NamedTuple):
    """The metrics of each epoch of one training call.

    Attributes
    ----------
    rms : ndarray of shape (epoch_count,)
        Root mean squared error on the training rows, not held out, in the target's units.
    loss : ndarray of shape (epoch_count,)
        Mean loss on the training rows, not held out, including penalties.
    validation_loss : ndarray of shape (epoch_count,) or None
        Mean loss on the validation rows, without penalties. None if there are no validation rows.
    stop_reason : {"epochs", "converged", "patience", "diverged"}
        The criterion that ended training.
    """

    rms: Floats
    loss: Floats
    validation_loss: Floats | None
    stop_reason: StopReason


class Predictor(Protocol):
    """Predicts from a live view of the parameter array that it was created with. Thread-safe."""

    def predict_into(self, X: Floats, offset: Floats | None, out: Floats) -> bool:
        """Write predictions to `out`, and return whether X and `out` are finite. X may have any strides."""

    def predict_small_batch(self, X: object) -> Floats | None:
        """Return predictions shaped as by `Network.predict` if X is a small, finite float64 array; otherwise None."""


class Backend(Protocol):
    """The attributes of a backend module: a kernel build, or the oracle."""

    KERNEL: str  # "avx512", "avx2", "sse2", "neon", "scalar" or "numpy"

    def compute_moments(self, values: Floats, weight: Floats | None, rows: Indices | None) -> tuple[Floats, Floats]:
        """Return each column's weighted mean and standard deviation."""

    def create_predictor(self, architecture: Architecture, parameters: Floats, scaling: Scaling) -> Predictor:
        """Return a predictor that reads `parameters` without copying them."""

    def evaluate(
        self,
        architecture: Architecture,
        parameters: Floats,
        scaling: Scaling,
        data: TrainingArrays,
        penalty: Penalty | None = None,
        gradient: Floats | None = None,
        threads: int = 1,
        poll: PollCallback | None = None,
    ) -> tuple[float, float]:
        """Return the penalised mean loss per row and the RMS. Write the gradient to `gradient` if it is given."""

    def train(
        self,
        architecture: Architecture,
        parameters: Floats,
        scaling: Scaling,
        data: TrainingArrays,
        options: TrainingOptions,
        state: OptimizerState,
        validation: TrainingArrays | None = None,
        poll: PollCallback | None = None,
        threads: int = 1,
        early_stopping: EarlyStoppingState | None = None,
    ) -> History:
        """Train `parameters` in place.

        After divergence or an exception they are those of the last valid epoch, and with early stopping those of the
        best epoch. `state` is reset if it no longer matches them; after an exception, discard it. With
        `early_stopping`, training starts from its latest parameters and `state` keeps matching those, so that
        several calls are bitwise equal to one.
        """

    def get_pack_size(self, architecture: Architecture, options: TrainingOptions) -> int:
        """Return the maximum number of such runs per `train_pack` call, or 0 if they must use `train`."""

    def train_pack(
        self,
        architecture: Architecture,
        parameters: Floats,
        scaling: Scaling,
        data: TrainingArrays,
        run_options: Sequence[TrainingOptions],
        poll: PollCallback | None = None,
        velocities: Floats | None = None,
        first_epoch: int = 0,
    ) -> list[bool]:
        """Train one network per row of `parameters`, online. Return which of them diverged.

        `velocities` has the shape of `parameters` and is updated in place; None is a cold start. With it and
        `first_epoch`, the number of epochs already run, several calls are bitwise equal to one.

        `run_options` may differ only in rate, momentum and decay. A run's result is bitwise independent of the other
        runs, provided that every run with a nonzero `get_pack_size` uses this function, even alone.
        """
