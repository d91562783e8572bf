"""One epoch of each optimiser. A full-batch iteration returns False if no step can lower the loss further."""

from collections.abc import Callable

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.engine.oracle.equations import Objective, add_penalty
from xiphias.engine.protocol import OptimizerState, StateIndex
from xiphias.optimizers import LBFGS, LBFGS_PAIRS, SCG, Adam, Backprop, MiniBatchOptimizer, Optimizer, Rprop

EPSILON = np.finfo(np.float64).eps

type Evaluation = tuple[float, float, Floats]  # the loss, the RMS and the gradient at a point


def accept_step(point: Floats, evaluation: Evaluation, parameters: Floats, state: OptimizerState) -> None:
    parameters[:] = point
    state.scalars[StateIndex.LOSS], state.scalars[StateIndex.RMS], state.vectors[0] = evaluation


def run_rprop_iteration(objective: Objective, parameters: Floats, state: OptimizerState) -> bool:
    gradient, previous_signs, step_sizes = state.vectors
    if gradient @ gradient == 0:
        return False
    if state.scalars[StateIndex.EPOCHS] == 0:
        step_sizes[:] = 0.1
    agreement = np.sign(gradient) * previous_signs
    step_sizes[:] = np.clip(step_sizes * np.select([agreement > 0, agreement < 0], [1.2, 0.5], 1.0), 1e-6, 50.0)
    previous_signs[:] = np.where(agreement < 0, 0.0, np.sign(gradient))
    point = parameters - previous_signs * step_sizes
    accept_step(point, objective(point), parameters, state)
    return True


def run_scg_iteration(objective: Objective, parameters: Floats, state: OptimizerState) -> bool:
    gradient, direction = state.vectors
    loss, epochs = state.scalars[StateIndex.LOSS], state.scalars[StateIndex.EPOCHS]
    scalars = state.scalars[StateIndex.SPECIFIC : StateIndex.SPECIFIC + 4]
    # Møller's λ, λ̄ and δ; λ̄ > 0 only after a rejected step.
    damping, applied_damping, curvature, is_conjugate = scalars if epochs else (1e-6, 0.0, 0.0, 0.0)
    if not is_conjugate:
        direction[:] = -gradient
    squared_norm = direction @ direction
    if not applied_damping:
        probe_step = 1e-4 / np.sqrt(squared_norm)
        curvature = direction @ (objective(parameters + probe_step * direction)[2] - gradient) / probe_step
    curvature += (damping - applied_damping) * squared_norm
    if curvature <= 0:
        damping, curvature = 2 * (damping - curvature / squared_norm), damping * squared_norm - curvature
    descent = -direction @ gradient
    predicted_decrease = descent * descent / (2 * curvature)
    if not predicted_decrease > EPSILON * abs(loss):
        scalars[:] = damping, 0.0, 0.0, 0.0
        return bool(is_conjugate)
    point = parameters + descent / curvature * direction
    evaluation = objective(point)
    # The lower bound handles a non-finite loss, and stops one outlying trial from inflating the damping.
    gain_ratio = np.fmax((loss - evaluation[0]) / predicted_decrease, -1e4)
    applied_damping = 0.0 if gain_ratio >= 0 else damping
    if gain_ratio >= 0:
        is_conjugate = float((epochs + 1) % len(parameters) != 0)
        direction[:] = (evaluation[2] @ evaluation[2] - evaluation[2] @ gradient) / descent * direction - evaluation[2]
        accept_step(point, evaluation, parameters, state)
    if gain_ratio >= 0.75:
        damping = max(damping / 4, 1e-15)
    elif gain_ratio < 0.25:
        damping += curvature * (1 - gain_ratio) / squared_norm
    scalars[:] = damping, applied_damping, curvature, is_conjugate
    return True


def run_lbfgs_iteration(objective: Objective, parameters: Floats, state: OptimizerState) -> bool:
    gradient, steps, gradient_changes = state.vectors[0], state.vectors[1::2], state.vectors[2::2]
    scalars = state.scalars[StateIndex.SPECIFIC :]  # pair count, initial scale, then each pair's rho
    pair_count = int(scalars[0])
    newest_first = [(pair_count - 1 - age) % LBFGS_PAIRS for age in range(min(pair_count, LBFGS_PAIRS))]
    direction, alphas = -gradient, {}
    for pair in newest_first:
        alphas[pair] = scalars[2 + pair] * (steps[pair] @ direction)
        direction -= alphas[pair] * gradient_changes[pair]
    direction *= scalars[1] if pair_count else 1 / np.sqrt(gradient @ gradient)
    for pair in reversed(newest_first):
        direction += (alphas[pair] - scalars[2 + pair] * (gradient_changes[pair] @ direction)) * steps[pair]

    accepted = _run_line_search(objective, parameters, direction, state.scalars[StateIndex.LOSS], gradient @ direction)
    if accepted is None:
        scalars[0] = 0
        return pair_count > 0
    point, evaluation = accepted
    step, gradient_change = point - parameters, evaluation[2] - gradient
    curvature, squared_norm = step @ gradient_change, gradient_change @ gradient_change
    if curvature > EPSILON * squared_norm > 0:
        pair = pair_count % LBFGS_PAIRS
        steps[pair], gradient_changes[pair] = step, gradient_change
        scalars[0], scalars[1], scalars[2 + pair] = pair_count + 1, curvature / squared_norm, 1 / curvature
    accept_step(point, evaluation, parameters, state)
    return True


def _run_line_search(
    objective: Objective, start: Floats, direction: Floats, loss: float, slope: float
) -> tuple[Floats, Evaluation] | None:
    """Return a point that meets the Wolfe conditions or, after 20 attempts, the Armijo condition alone."""
    step, low, low_loss, low_slope, high = 1.0, 0.0, loss, slope, np.inf
    for attempt in range(50):
        if not -step * slope > EPSILON * abs(loss):
            break
        point = start + step * direction
        evaluation = objective(point)
        if not evaluation[0] < loss + 1e-4 * step * slope:
            high, width = step, step - low
            interpolated_fraction = -low_slope * width / (2 * (evaluation[0] - low_loss - low_slope * width))
            step = low + width * min(np.fmax(interpolated_fraction, 0.1), 0.5)
        elif evaluation[2] @ direction < 0.9 * slope and attempt < 20:
            low, low_loss, low_slope = step, evaluation[0], float(evaluation[2] @ direction)
            step = min(4 * step, (step + high) / 2)
        else:
            return point, evaluation
    return None


def shuffle_indices(row_count: int, epoch: int) -> Indices:
    """Return a Fisher-Yates permutation from SplitMix64 at (epoch, position): unseeded, so packed runs share it."""
    positions = np.arange(row_count, dtype=np.uint64)
    bits = (np.uint64(epoch << 32) + positions + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    order = [0] * row_count
    for position, swap_index in enumerate(((bits >> 32) * (positions + 1) >> 32).tolist()):
        order[position] = order[swap_index]
        order[swap_index] = position
    return np.array(order, dtype=np.intp)


def run_minibatch_epoch(
    optimizer: MiniBatchOptimizer, objective: Objective, parameters: Floats, state: OptimizerState
) -> None:
    rows, scalars = objective.rows, state.scalars
    if optimizer.shuffle:
        rows = rows[shuffle_indices(len(rows), int(scalars[StateIndex.EPOCHS]))]
    epoch_sums = np.zeros(2)
    for start in range(0, len(rows), optimizer.batch_size):
        sums, gradient = objective.evaluate_batch(parameters, rows[start : start + optimizer.batch_size])
        epoch_sums += sums
        add_penalty(objective.architecture, parameters, objective.penalty, gradient)
        parameters += MINIBATCH_STEPS[type(optimizer)](optimizer, gradient, state)
    scalars[StateIndex.LOSS], scalars[StateIndex.RMS] = objective.compute_metrics(
        parameters, epoch_sums, np.zeros_like(parameters)
    )


def compute_backprop_step(optimizer: Backprop, gradient: Floats, state: OptimizerState) -> Floats:
    velocity = state.vectors[0]
    velocity[:] = optimizer.momentum * velocity - optimizer.rate * gradient
    return velocity


def compute_adam_step(optimizer: Adam, gradient: Floats, state: OptimizerState) -> Floats:
    first_moment, second_moment = state.vectors
    first_moment[:] = 0.9 * first_moment + 0.1 * gradient
    second_moment[:] = 0.999 * second_moment + 0.001 * gradient**2
    # The bias corrections are the moving averages of a constant 1.
    corrections = state.scalars[StateIndex.SPECIFIC : StateIndex.SPECIFIC + 2]
    corrections[:] = 0.9 * corrections[0] + 0.1, 0.999 * corrections[1] + 0.001
    return -optimizer.rate * (first_moment / corrections[0]) / (np.sqrt(second_moment / corrections[1]) + 1e-8)


MINIBATCH_STEPS: dict[type[Optimizer], Callable[..., Floats]] = {
    Backprop: compute_backprop_step,
    Adam: compute_adam_step,
}
FULL_BATCH_ITERATIONS: dict[type[Optimizer], Callable[[Objective, Floats, OptimizerState], bool]] = {
    Rprop: run_rprop_iteration,
    SCG: run_scg_iteration,
    LBFGS: run_lbfgs_iteration,
}


def run_epoch(optimizer: Optimizer, objective: Objective, parameters: Floats, state: OptimizerState) -> None:
    """Update `parameters` and `state` in place by one epoch."""
    if isinstance(optimizer, MiniBatchOptimizer):
        run_minibatch_epoch(optimizer, objective, parameters, state)
    elif not state.scalars[StateIndex.CONVERGED]:
        if state.scalars[StateIndex.EPOCHS] == 0:
            accept_step(parameters, objective(parameters), parameters, state)
        run_iteration = FULL_BATCH_ITERATIONS[type(optimizer)]
        state.scalars[StateIndex.CONVERGED] = not run_iteration(objective, parameters, state)
    state.scalars[StateIndex.EPOCHS] += 1
