"""Detection of a training whose loss has exploded but is still below the engine's limit of `MAX_LOSS`."""

import math
from collections.abc import Callable

import numpy as np

from xiphias._typing import Floats
from xiphias.architecture import OUTPUTS, Architecture
from xiphias.engine.protocol import Backend, History, Penalty, Scaling, TrainingArrays, TrainingOptions
from xiphias.errors import DivergenceError
from xiphias.optimizers import LBFGS, SCG, MiniBatchOptimizer

MAX_LOSS_RATIO = 1000.0  # to the loss of an untrained network; about 32 times its RMS


def has_diverged(
    backend: Backend,
    architecture: Architecture,
    scaling: Scaling,
    data: TrainingArrays,
    penalty: Penalty,
    final_loss: float,
    get_initial_parameters: Callable[[], Floats],
) -> bool:
    """Return whether training raised the loss, to more than `MAX_LOSS_RATIO` times that of an untrained network.

    `final_loss` is the penalised loss of the trained parameters on `data`, the training rows. The reference is an
    untrained network, not the start of the call: noise can multiply the loss of a converged network, and a loop of
    one-epoch calls can explode by a small factor in each.
    """
    if _is_loss_ordinary(backend, architecture, scaling, data, final_loss):
        return False
    untrained_loss, initial_loss = (
        backend.evaluate(architecture, parameters, scaling, data, penalty)[0]
        for parameters in (architecture.initialize_parameters(0, None), get_initial_parameters())
    )
    return not (final_loss <= MAX_LOSS_RATIO * abs(untrained_loss) or final_loss <= initial_loss)


def has_training_diverged(
    backend: Backend,
    architecture: Architecture,
    scaling: Scaling,
    data: TrainingArrays,
    options: TrainingOptions,
    history: History,
    initial_parameters: Floats,
    parameters: Floats,
) -> bool:
    """Apply `has_diverged` to one `Backend.train` call, with no further pass over the rows in the usual case."""
    if history.stop_reason == "diverged":
        return True
    if isinstance(options.optimizer, (SCG, LBFGS)) or not len(history.loss):  # these never raise the loss
        return False
    # The history precedes the last updates, so it is used only if the parameter norm has not doubled.
    is_norm_stable = np.vdot(parameters, parameters) <= 4 * np.vdot(initial_parameters, initial_parameters)
    if is_norm_stable and _is_loss_ordinary(backend, architecture, scaling, data, history.loss[-1]):
        return False
    final_loss = backend.evaluate(architecture, parameters, scaling, data, options.penalty)[0]
    return has_diverged(backend, architecture, scaling, data, options.penalty, final_loss, lambda: initial_parameters)


def _is_loss_ordinary(
    backend: Backend, architecture: Architecture, scaling: Scaling, data: TrainingArrays, loss: float
) -> bool:
    """Return whether `loss` is within `MAX_LOSS_RATIO` of the order of magnitude of a constant prediction's loss."""
    is_standardized = any(scale != 1 for scale in scaling.target_scale.tolist())
    if is_standardized or OUTPUTS[architecture.output].target_range[1] < math.inf:
        return loss <= MAX_LOSS_RATIO
    means, stds = map(np.ndarray.tolist, backend.compute_moments(data.y, data.weight, data.row_indices))
    if architecture.loss == "poisson":
        return loss <= MAX_LOSS_RATIO * sum(mean * (1 + abs(math.log(mean))) for mean in means if mean > 0)
    if architecture.loss != "squared":  # these grow slowly with the target's units, or not at all
        return loss <= MAX_LOSS_RATIO
    norm = math.hypot(*(mean - centre for mean, centre in zip(means, scaling.target_mean.tolist(), strict=True)), *stds)
    return loss <= MAX_LOSS_RATIO * norm * norm / 2


def build_divergence_error(options: TrainingOptions, history: History, is_normalized: bool) -> DivergenceError:
    """Build the error for a diverged training, with a remedy that suits the optimiser."""
    epoch = len(history.loss) + (history.stop_reason == "diverged")
    remedy = "Try a smaller init_scale, a larger decay, or another optimizer"
    if isinstance(options.optimizer, MiniBatchOptimizer):
        remedy = f"Try a lower rate, such as {options.optimizer.rate / 10:g}"
    return DivergenceError(
        f"Training diverged by epoch {epoch} of {options.optimizer}: the loss or the weights grew out of range. "
        f"{remedy}{'' if is_normalized else ', or normalize=True'}. The network is unchanged."
    )
