"""The forward pass, losses, gradients and penalties, in plain NumPy."""

from collections.abc import Callable, Iterator

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.architecture import Architecture
from xiphias.engine.protocol import MAX_LOG_RATE, SPARSITY_FLOOR, Penalty, Scaling, TrainingArrays


def compute_sigmoid(z: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -z))


def compute_log_softmax(z: Floats) -> Floats:
    shifted = z - z.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


ACTIVATION_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "sigmoid": compute_sigmoid,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0.0),
    "linear": lambda z: z,
    "softmax": lambda z: np.exp(compute_log_softmax(z)),
    "exp": lambda z: np.exp(np.minimum(z, MAX_LOG_RATE)),
}

# Each activation's derivative, as a function of its output.
DERIVATIVES = {
    "sigmoid": lambda value: value * (1.0 - value),
    "tanh": lambda value: 1.0 - value**2,
    "relu": lambda value: value > 0.0,
    "linear": lambda value: 1.0,
    "exp": lambda value: value,
}


def run_forward_pass(architecture: Architecture, parameters: Floats, X: Floats) -> list[Floats]:
    """Return the inputs, each hidden layer's activations, and the logits."""
    values = [X]
    for layer, (weights, biases) in enumerate(architecture.split_parameters(parameters), start=1):
        z = values[-1] @ weights.T + (biases if architecture.bias else 0.0)
        values.append(ACTIVATION_FUNCTIONS[architecture.activation](z) if layer < architecture.depth else z)
    return values


def compute_squared_loss(output: str, z: Floats, out: Floats, y: Floats, parameter: float) -> tuple[Floats, Floats]:
    error = out - y
    if output == "softmax":
        return error**2 / 2, out * (error - (out * error).sum(axis=1, keepdims=True))
    return error**2 / 2, error * DERIVATIVES[output](out)


def compute_cross_entropy(output: str, z: Floats, out: Floats, y: Floats, parameter: float) -> tuple[Floats, Floats]:
    if output == "softmax":
        return -y * compute_log_softmax(z), out - y
    return y * np.logaddexp(0.0, -z) + (1.0 - y) * np.logaddexp(0.0, z), out - y


def compute_poisson_loss(output: str, z: Floats, out: Floats, y: Floats, parameter: float) -> tuple[Floats, Floats]:
    return out - y * np.minimum(z, MAX_LOG_RATE), out - y


def compute_negative_binomial_loss(output: str, z: Floats, out: Floats, y: Floats, k: float) -> tuple[Floats, Floats]:
    return (y + k) * np.log1p(out / k) - y * np.minimum(z, MAX_LOG_RATE), (out - y) / (1.0 + out / k)


def compute_tweedie_loss(output: str, z: Floats, out: Floats, y: Floats, p: float) -> tuple[Floats, Floats]:
    mean_over_variance = np.exp((1.0 - p) * np.clip(z, -MAX_LOG_RATE, MAX_LOG_RATE))
    return mean_over_variance * (out / (2.0 - p) + y / (p - 1.0)), (out - y) * mean_over_variance


def compute_gamma_loss(output: str, z: Floats, out: Floats, y: Floats, parameter: float) -> tuple[Floats, Floats]:
    z = np.clip(z, -MAX_LOG_RATE, MAX_LOG_RATE)
    return y * np.exp(-z) + z, (out - y) * np.exp(-z)


# Each returns the loss terms and their gradient with respect to the logits `z`, whose activations are `out`.
LOSS_FUNCTIONS: dict[str, Callable[..., tuple[Floats, Floats]]] = {
    "squared": compute_squared_loss,
    "cross_entropy": compute_cross_entropy,
    "poisson": compute_poisson_loss,
    "negative_binomial": compute_negative_binomial_loss,
    "tweedie": compute_tweedie_loss,
    "gamma": compute_gamma_loss,
}


def compute_loss_gradient(architecture: Architecture, z: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the outputs, the loss terms and their gradient with respect to `z`, each shaped like `z`."""
    out = ACTIVATION_FUNCTIONS[architecture.output](z)
    return out, *LOSS_FUNCTIONS[architecture.loss](architecture.output, z, out, y, architecture.loss_parameter)


def run_backward_pass(architecture: Architecture, parameters: Floats, values: list[Floats], delta: Floats) -> Floats:
    """Return the gradient summed over the rows, given `delta`, the gradient with respect to the logits."""
    gradient = np.empty_like(parameters)
    layers = zip(
        architecture.split_parameters(parameters), architecture.split_parameters(gradient), values, strict=False
    )
    for (weights, _), (weight_gradient, bias_gradient), inputs in reversed(list(layers)):
        weight_gradient[:] = delta.T @ inputs
        if architecture.bias:
            bias_gradient[:] = delta.sum(axis=0)
        if inputs is not values[0]:
            delta = (delta @ weights) * DERIVATIVES[architecture.activation](inputs)
    return gradient


def add_penalty(architecture: Architecture, parameters: Floats, penalty: Penalty, gradient: Floats) -> float:
    """Return the penalty, and add its gradient to `gradient`."""
    layers, layer_gradients = architecture.split_parameters(parameters), architecture.split_parameters(gradient)
    total = 0.0
    for (weights, _), (weight_gradient, _), decay in zip(layers, layer_gradients, penalty.decay, strict=True):
        if decay:
            total += decay / 2 * (weights**2).sum()
            weight_gradient += decay * weights
    if penalty.sparsity:
        input_norms = np.sqrt((layers[0][0] ** 2).sum(axis=0) + SPARSITY_FLOOR)
        total += penalty.sparsity * input_norms.sum()
        layer_gradients[0][0][:] += penalty.sparsity * layers[0][0] / input_norms
    return total


def split_row_blocks(row_count: int, row_cost: int) -> Iterator[slice]:
    """Return row slices small enough to bound memory use and the latency of KeyboardInterrupt."""
    block_size = min(max(2**27 // row_cost, 1), 4096)
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))


class Objective:
    """The penalised mean loss on a set of rows, as a function of the parameters."""

    def __init__(
        self,
        architecture: Architecture,
        scaling: Scaling,
        data: TrainingArrays,
        penalty: Penalty | None,
        poll: Callable[[], object] = lambda: None,
    ) -> None:
        self.architecture, self.scaling, self.data, self.poll = architecture, scaling, data, poll
        self.penalty = penalty or Penalty((0.0,) * architecture.depth)
        self.rows = np.arange(len(data.X)) if data.row_indices is None else data.row_indices
        self.mean_weight = 1.0 if data.weight is None else data.weight[self.rows].mean()

    def evaluate_batch(self, parameters: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """Return the summed loss and squared error of `rows`, and the gradient of their mean loss."""
        data, scaling = self.data, self.scaling
        sums, gradient = np.zeros(2), np.zeros_like(parameters)
        for block in split_row_blocks(len(rows), len(parameters)):
            self.poll()
            block_rows = rows[block]
            y = (data.y[block_rows] - scaling.target_mean) / scaling.target_scale
            weight = 1.0 if data.weight is None else data.weight[block_rows, None] / self.mean_weight
            values = run_forward_pass(
                self.architecture, parameters, (data.X[block_rows] - scaling.input_mean) / scaling.input_scale
            )
            logits = values[-1] if data.offset is None else values[-1] + data.offset[block_rows, None]
            out, losses, delta = compute_loss_gradient(self.architecture, logits, y)
            sums += (weight * losses).sum(), (weight * ((out - y) * scaling.target_scale) ** 2).sum()
            gradient += run_backward_pass(self.architecture, parameters, values, weight * delta)
        return sums, gradient / len(rows)

    def compute_metrics(self, parameters: Floats, sums: Floats, gradient: Floats) -> tuple[float, float]:
        """Return the penalised loss and the RMS from sums over all rows. Add the penalty's gradient to `gradient`."""
        loss, squared_error = sums / len(self.rows)
        penalty = add_penalty(self.architecture, parameters, self.penalty, gradient)
        return loss + penalty, np.sqrt(squared_error / self.architecture.output_count)

    def __call__(self, parameters: Floats) -> tuple[float, float, Floats]:
        """Return the penalised loss, the RMS and the gradient."""
        sums, gradient = self.evaluate_batch(parameters, self.rows)
        return *self.compute_metrics(parameters, sums, gradient), gradient
