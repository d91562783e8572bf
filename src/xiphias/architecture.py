"""Layer sizes, the layout of the flat parameter vector, and one record per activation."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from xiphias._typing import Floats
from xiphias.errors import InputError, check_choice, check_flag, check_integer, check_nonnegative_float
from xiphias.losses import LOSSES, validate_loss_parameter

MAX_PARAMETERS = 20_000_000
MAX_LAYERS = 1000

type ActivationName = Literal["sigmoid", "tanh", "relu", "linear"]
type OutputName = Literal["sigmoid", "tanh", "linear", "softmax", "exp"]


@dataclass(frozen=True)
class Activation:
    """The properties of a hidden layer's activation.

    Attributes
    ----------
    onnx_operator : str or None
        The equivalent ONNX operator. None for the identity.
    init_gain : float, default 1.0
        Initial weights have standard deviation ``init_gain / sqrt(input_count)``.
    """

    onnx_operator: str | None
    init_gain: float = 1.0


@dataclass(frozen=True)
class Output:
    """The properties of the output layer's activation.

    Attributes
    ----------
    onnx_operator : str or None
        The equivalent ONNX operator. None for the identity.
    target_range : tuple of float, default (-inf, inf)
        Inclusive bounds on the targets.
    scales_target : bool, default False
        Whether normalisation standardises the targets.
    accepts_offset : bool, default False
        Whether the logit is a log rate: an offset is added to it, and the sum is capped at `MAX_LOG_RATE`.
    is_multiclass : bool, default False
        Whether the outputs are class probabilities that sum to 1.
    """

    onnx_operator: str | None
    target_range: tuple[float, float] = (-np.inf, np.inf)
    scales_target: bool = False
    accepts_offset: bool = False
    is_multiclass: bool = False


ACTIVATIONS: dict[str, Activation] = {
    "sigmoid": Activation("Sigmoid", init_gain=2.0),
    "tanh": Activation("Tanh"),
    "relu": Activation("Relu", init_gain=2.0**0.5),
    "linear": Activation(None),
}
OUTPUTS: dict[str, Output] = {
    "sigmoid": Output("Sigmoid", (0.0, 1.0)),
    "tanh": Output("Tanh", (-1.0, 1.0)),
    "linear": Output(None, scales_target=True),
    "softmax": Output("Softmax", (0.0, 1.0), is_multiclass=True),
    "exp": Output("Exp", (0.0, np.inf), accepts_offset=True),
}


@dataclass(frozen=True)
class Architecture:
    """The validated structure of a network, without its parameters.

    Parameters
    ----------
    sizes : tuple of int
        The input count, each hidden layer's size, and the output count.
    activation : str, default "sigmoid"
        The hidden layers' activation: a key of `ACTIVATIONS`.
    output : str, default "sigmoid"
        The output layer's activation: a key of `OUTPUTS`.
    loss : str, default "squared"
        A key of `LOSSES`.
    bias : bool, default True
        Whether each neuron has a bias.
    loss_parameter : float or None, default None
        The scalar of the loss's equations. None becomes the loss's default, if it takes one.
    """

    sizes: tuple[int, ...]
    activation: str = "sigmoid"
    output: OutputName = "sigmoid"
    loss: str = "squared"
    bias: bool = True
    loss_parameter: float | None = None

    def __post_init__(self) -> None:
        """Validate the fields, and convert them to built-in types."""
        sizes = tuple(self.sizes) if isinstance(self.sizes, Iterable) else ()
        if not 2 <= len(sizes) <= MAX_LAYERS:
            raise InputError(
                f"sizes must list 2 to {MAX_LAYERS} layer sizes (inputs, hidden layers, outputs), "
                f"such as [10, 8, 1], not {self.sizes!r:.60}."
            )
        object.__setattr__(self, "sizes", tuple(check_integer("Each element of sizes", size) for size in sizes))
        object.__setattr__(self, "bias", check_flag("bias", self.bias))
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("output", self.output, OUTPUTS)
        check_choice("loss", self.loss, LOSSES)
        object.__setattr__(self, "loss_parameter", validate_loss_parameter(self.loss, self.loss_parameter))
        loss = LOSSES[self.loss]
        if not loss.supports_output(self.output):
            raise InputError(
                f"loss={self.loss!r} {loss.requirement}, so it cannot follow output={self.output!r}. "
                f"Use output={' or '.join(map(repr, loss.outputs or ()))}."
            )
        if OUTPUTS[self.output].is_multiclass and self.output_count < 2:
            raise InputError(
                f"output={self.output!r} needs at least 2 outputs, but sizes ends in 1, so the prediction is always 1. "
                "Use one output per class, or output='sigmoid'."
            )
        if self.parameter_count > MAX_PARAMETERS:
            raise InputError(
                f"sizes={list(self.sizes)!r:.60} gives {self.parameter_count:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}. Use smaller layers."
            )

    @property
    def input_count(self) -> int:
        """The number of inputs."""
        return self.sizes[0]

    @property
    def output_count(self) -> int:
        """The number of outputs."""
        return self.sizes[-1]

    @property
    def depth(self) -> int:
        """The number of weight layers."""
        return len(self.sizes) - 1

    @cached_property
    def parameter_count(self) -> int:
        """The length of the flat parameter vector."""
        return sum(neuron_count * (input_count + self.bias) for input_count, neuron_count in pairwise(self.sizes))

    def split_parameters(self, parameters: Floats) -> list[tuple[Floats, Floats]]:
        """Return views of each layer's weights, (neuron_count, input_count), and biases, empty without `bias`."""
        views, start = [], 0
        for input_count, neuron_count in pairwise(self.sizes):
            bias_start = start + neuron_count * input_count
            end = bias_start + neuron_count * self.bias
            views.append((parameters[start:bias_start].reshape(neuron_count, input_count), parameters[bias_start:end]))
            start = end
        return views

    def initialize_parameters(self, seed: int | None, init_scale: float | None = None) -> Floats:
        """Return normal weights, with standard deviation `init_scale` if it is given, and zero biases."""
        if seed is not None:
            seed = check_integer("seed", seed, minimum=0)
        if init_scale is not None:
            init_scale = check_nonnegative_float("init_scale", init_scale)
        parameters = np.random.default_rng(seed).standard_normal(self.parameter_count)
        for layer, (weights, biases) in enumerate(self.split_parameters(parameters), start=1):
            gain = ACTIVATIONS[self.activation].init_gain if layer < self.depth else 1.0
            weights *= gain / weights.shape[1] ** 0.5 if init_scale is None else init_scale
            biases[:] = 0.0
        return parameters


def parse_hidden_sizes(hidden: object) -> tuple[int, ...]:
    """Return the hidden layer sizes that `hidden` specifies: 8 is one layer, (16, 8) two, and 0 none."""
    sizes = tuple(hidden) if isinstance(hidden, Iterable) and not isinstance(hidden, str) else (hidden,)
    return () if sizes == (0,) else tuple(check_integer("Each size in hidden", size) for size in sizes)
