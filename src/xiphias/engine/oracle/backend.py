"""Prediction, evaluation and the epoch loop of the NumPy backend. `protocol.Backend` documents the functions."""

from collections.abc import Sequence

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.architecture import Architecture
from xiphias.engine.oracle.equations import ACTIVATION_FUNCTIONS, Objective, run_forward_pass, split_row_blocks
from xiphias.engine.oracle.optimizers import run_epoch
from xiphias.engine.protocol import (
    MAX_LOSS,
    EarlyStoppingState,
    History,
    OptimizerState,
    Penalty,
    PollCallback,
    Scaling,
    StateIndex,
    StopReason,
    TrainingArrays,
    TrainingOptions,
)

KERNEL = "numpy"


@np.errstate(all="ignore")
def compute_moments(values: Floats, weight: Floats | None, rows: Indices | None) -> tuple[Floats, Floats]:
    selection = slice(None) if rows is None else rows
    weights = None if weight is None else weight[selection]
    means, stds = np.empty((2, values.shape[1]))
    for index, column in enumerate(values.T):
        means[index] = np.average(column[selection], weights=weights)
        stds[index] = np.sqrt(np.average((column[selection] - means[index]) ** 2, weights=weights))
    return means, stds


class Predictor:
    def __init__(self, architecture: Architecture, parameters: Floats, scaling: Scaling) -> None:
        self.architecture, self.parameters, self.scaling = architecture, parameters, scaling

    @np.errstate(all="ignore")
    def predict_into(self, X: Floats, offset: Floats | None, out: Floats) -> bool:
        scaling, is_finite = self.scaling, True
        for block in split_row_blocks(len(X), len(self.parameters)):
            inputs = (X[block] - scaling.input_mean) / scaling.input_scale
            z = run_forward_pass(self.architecture, self.parameters, inputs)[-1]
            values = ACTIVATION_FUNCTIONS[self.architecture.output](z if offset is None else z + offset[block, None])
            out[block] = values * scaling.target_scale + scaling.target_mean
            is_finite &= bool(np.isfinite(inputs).all() and np.isfinite(out[block]).all())
        return is_finite

    def predict_small_batch(self, X: object) -> None:
        return None


create_predictor = Predictor


@np.errstate(all="ignore")
def evaluate(
    architecture: Architecture,
    parameters: Floats,
    scaling: Scaling,
    data: TrainingArrays,
    penalty: Penalty | None = None,
    gradient: Floats | None = None,
    threads: int = 1,
    poll: PollCallback | None = None,
) -> tuple[float, float]:
    loss, rms, computed_gradient = Objective(architecture, scaling, data, penalty, lambda: poll and poll(0))(parameters)
    if gradient is not None:
        gradient[:] = computed_gradient
    return float(loss), float(rms)


@np.errstate(all="ignore")
def train(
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
    history: list[tuple[float, float, float]] = []
    objective = Objective(architecture, scaling, data, options.penalty, lambda: poll and poll(len(history)))
    validation_objective = Objective(architecture, scaling, validation, None, objective.poll) if validation else None
    current_parameters, best_loss, epochs_since_best = parameters.copy(), np.inf, 0
    if early_stopping is not None:
        current_parameters = early_stopping.latest_parameters
        best_loss, epochs_since_best = early_stopping.scalars
    stop_reason: StopReason = "epochs"
    while len(history) < options.epochs and stop_reason == "epochs":
        run_epoch(options.optimizer, objective, current_parameters, state)
        loss = state.scalars[StateIndex.LOSS]
        if not (abs(loss) < MAX_LOSS and np.linalg.norm(current_parameters) < MAX_LOSS):
            stop_reason = "diverged"
            break
        validation_loss = validation_objective(current_parameters)[0] if validation_objective else np.nan
        history.append((state.scalars[StateIndex.RMS], loss, validation_loss))
        epochs_since_best += 1
        if options.patience is None or validation_loss < best_loss:
            parameters[:], best_loss, epochs_since_best = current_parameters, validation_loss, 0
        if epochs_since_best == options.patience:
            stop_reason = "patience"
        elif state.scalars[StateIndex.CONVERGED]:
            stop_reason = "converged"
    if early_stopping is not None:
        early_stopping.scalars[:] = best_loss, epochs_since_best
    if (epochs_since_best and early_stopping is None) or stop_reason == "diverged":
        state.reset_state()
    rms, losses, validation_losses = np.reshape(history, (-1, 3)).T.copy()
    return History(rms, losses, validation_losses if validation_objective else None, stop_reason)


def get_pack_size(architecture: Architecture, options: TrainingOptions) -> int:
    return 0


def train_pack(
    architecture: Architecture,
    parameters: Floats,
    scaling: Scaling,
    data: TrainingArrays,
    run_options: Sequence[TrainingOptions],
    poll: PollCallback | None = None,
    velocities: Floats | None = None,
    first_epoch: int = 0,
) -> list[bool]:
    diverged = []
    for run, (run_parameters, options) in enumerate(zip(parameters, run_options, strict=True)):
        state = OptimizerState.create_state(options.optimizer, len(run_parameters))
        state.scalars[StateIndex.EPOCHS] = first_epoch
        if velocities is not None:
            state = state._replace(vectors=velocities[run : run + 1])
        history = train(architecture, run_parameters, scaling, data, options, state, poll=poll)
        diverged.append(history.stop_reason == "diverged")
    return diverged
