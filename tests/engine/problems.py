"""Seeded random networks and data, for the engine's property tests."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from xiphias.architecture import ACTIVATIONS, OUTPUTS, Architecture
from xiphias.engine.loader import list_available_kernels, load_kernel
from xiphias.engine.protocol import OptimizerState, Penalty, Scaling, TrainingArrays, TrainingOptions
from xiphias.losses import LOSSES

KERNELS = [kernel for kernel in list_available_kernels() if kernel != "numpy"]
ORACLE = load_kernel("numpy")
OUTPUT_LOSS_PAIRS = [
    (output, name) for name, loss in LOSSES.items() for output in OUTPUTS if loss.supports_output(output)
]


class Problem(NamedTuple):
    architecture: Architecture
    parameters: np.ndarray
    scaling: Scaling
    data: TrainingArrays
    penalty: Penalty

    def _repr_pretty_(self, printer, cycle):
        printer.text(f"{self.architecture} on {len(self.data.X)} rows, {self.penalty}")

    def run_training(self, backend, optimizer, epochs, patience=None, **options):
        parameters, state = self.parameters.copy(), OptimizerState.create_state(optimizer, len(self.parameters))
        training_options = TrainingOptions(optimizer, epochs, self.penalty, patience)
        history = backend.train(
            self.architecture, parameters, self.scaling, self.data, training_options, state, **options
        )
        return parameters, state, history


def create_problem(architecture, row_count, seed=0, weighted=False, subsampled=False, decay=False, sparsity=False):
    rng = np.random.default_rng(seed)
    input_count, output_count, output = (
        architecture.input_count,
        architecture.output_count,
        OUTPUTS[architecture.output],
    )
    y = rng.uniform(size=(row_count, output_count))
    if output.is_multiclass:
        y /= y.sum(axis=1, keepdims=True)
    data = TrainingArrays(
        rng.normal(3, 2, (row_count, input_count)),
        y,
        rng.uniform(0.1, 3, row_count) if weighted else None,
        rng.normal(0, 0.3, row_count) if weighted and output.accepts_offset else None,
        rng.integers(0, row_count, row_count // 2 + 1).astype(np.intp) if subsampled else None,
    )
    scaling = Scaling(
        rng.normal(3, 0.2, input_count), rng.uniform(2, 3, input_count), np.zeros(output_count), np.ones(output_count)
    )
    if output.scales_target:
        scaling = scaling._replace(
            target_mean=rng.uniform(size=output_count), target_scale=rng.uniform(1, 2, output_count)
        )
    parameters = 0.5 * architecture.initialize_parameters(seed) + rng.normal(0, 0.02, architecture.parameter_count)
    penalty = Penalty(tuple(rng.uniform(0, 0.1, architecture.depth) * decay), 0.01 * sparsity)
    return Problem(architecture, parameters, scaling, data, penalty)


@st.composite
def generate_problems(draw, max_layer_size=70, max_row_count=300, sparsity=True):
    # A seeded generator distributes the sizes more uniformly than Hypothesis does.
    seed = draw(st.integers(0, 2**32))
    rng = np.random.default_rng(seed)
    output, loss = OUTPUT_LOSS_PAIRS[rng.integers(len(OUTPUT_LOSS_PAIRS))]
    sizes = [
        int(rng.integers(1, rng.choice([min(10, max_layer_size), max_layer_size]) + 1))
        for _ in range(rng.integers(1, 5))
    ]
    sizes.append(int(rng.choice([1, 1, 2, 3, min(11, max_layer_size)])) + OUTPUTS[output].is_multiclass)
    activation, has_bias = str(rng.choice(list(ACTIVATIONS))), rng.uniform() < 0.8
    loss_parameter = rng.uniform(1.1, 1.9) if LOSSES[loss].parameter else None
    architecture = Architecture(sizes, activation, output, loss, has_bias, loss_parameter)
    flags = rng.uniform(size=4) < [0.5, 0.5, 0.5, 0.3 * sparsity]
    return create_problem(architecture, int(rng.integers(1, max_row_count + 1)), seed, *flags)
