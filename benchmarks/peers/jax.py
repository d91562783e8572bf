"""JAX in 64-bit mode, fully jitted, with its data already on the device. The fastest of several layouts is timed."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

import xiphias as xi
from benchmarks.peers import TimedCall, flatten_parameters, select_fastest

jax.config.update("jax_enable_x64", True)

NAME = "JAX"
TIMED_ON_SUBSET = False
FUNCTIONS = {"sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu, "linear": lambda z: z, "exp": jnp.exp}


def supports_architecture(architecture):
    return True


def convert_layers(net):
    return [(jnp.asarray(w), jnp.asarray(b)) for w, b in zip(net.weights, net.biases, strict=True)]


def compute_logits(architecture, layers, X, axis=-1):
    """`axis` is the input axis: -1 for one row or (rows, inputs), 0 for (inputs, rows)."""
    for index, (weights, biases) in enumerate(layers):
        X = FUNCTIONS[architecture.activation](X) if index else X
        X = weights @ X + biases[:, None] if axis == 0 else X @ weights.T + biases
    return X


def compute_outputs(architecture, layers, X, axis=-1):
    z = compute_logits(architecture, layers, X, axis)
    return jax.nn.softmax(z, axis) if architecture.output == "softmax" else FUNCTIONS[architecture.output](z)


def compute_loss(architecture, layers, X, y, axis=-1):
    if architecture.loss == "squared":
        return ((compute_outputs(architecture, layers, X, axis) - y) ** 2).sum(axis).mean() / 2
    z = compute_logits(architecture, layers, X, axis)
    if architecture.output == "softmax":
        return -(y * jax.nn.log_softmax(z, axis)).sum(axis).mean()
    return ((jnp.exp(z) if architecture.loss == "poisson" else jax.nn.softplus(z)) - y * z).sum(axis).mean()


def compile_call(function, *arguments, convert_result=np.asarray):
    function, arguments = jax.jit(function), jax.device_put(arguments)
    return TimedCall(lambda: jax.block_until_ready(function(*arguments)), convert_result)


def prepare_prediction(net, X):
    architecture, layers = net.architecture, convert_layers(net)
    variants = [
        compile_call(lambda layers, X: compute_outputs(architecture, layers, X), layers, X),
        compile_call(lambda layers, X: compute_outputs(architecture, layers, X.T, 0).T, layers, X),
    ]
    if len(X) % 1000 == 0:  # in blocks that stay in cache
        blocks = X.reshape(-1, 1000, X.shape[1])
        variants.append(
            compile_call(
                lambda layers, X: jax.lax.map(lambda x: compute_outputs(architecture, layers, x), X), layers, blocks
            )
        )
    return select_fastest(variants)


def prepare_gradient(net, X, y):
    def prepare_variant(X, y, axis):
        compute_gradient = jax.grad(lambda layers, X, y: compute_loss(net.architecture, layers, X, y, axis))
        return compile_call(compute_gradient, convert_layers(net), X, y, convert_result=flatten_parameters)

    return select_fastest([prepare_variant(X, y, -1), prepare_variant(X.T.copy(), y.T.copy(), 0)])


def prepare_training(net, X, y, optimizer, epochs):
    def prepare_variant(X, y, axis, unroll=1):
        compute_gradient = jax.grad(lambda layers, batch: compute_loss(net.architecture, layers, *batch, axis))

        def apply_update(state, batch):
            layers, first_moments, second_moments, beta_powers = state
            g = compute_gradient(layers, batch)
            if isinstance(optimizer, xi.Backprop):
                return (jax.tree.map(lambda w, g: w - optimizer.rate * g, layers, g), None, None, None), None
            first_moments = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first_moments, g)
            second_moments = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second_moments, g)
            beta_powers = beta_powers * jnp.array([0.9, 0.999])
            rate, variance_correction = optimizer.rate / (1 - beta_powers[0]), 1 / (1 - beta_powers[1])
            layers = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v * variance_correction) + 1e-8),
                layers,
                first_moments,
                second_moments,
            )
            return (layers, first_moments, second_moments, beta_powers), None

        def run(layers, X, y):
            zeros = jax.tree.map(jnp.zeros_like, layers)
            state = (layers, zeros, zeros, jnp.ones(2)) if isinstance(optimizer, xi.Adam) else (layers, *[None] * 3)
            return jax.lax.fori_loop(
                0, epochs, lambda _, s: jax.lax.scan(apply_update, s, (X, y), unroll=unroll)[0], state
            )[0]

        return compile_call(run, convert_layers(net), X, y, convert_result=flatten_parameters)

    if optimizer.batch_size == 1:
        return select_fastest([prepare_variant(X, y, -1), prepare_variant(X, y, -1, unroll=4)])
    X, y = (array.reshape(-1, optimizer.batch_size, array.shape[1]) for array in (X, y))
    return select_fastest(
        [prepare_variant(X, y, -1), prepare_variant(X.swapaxes(1, 2).copy(), y.swapaxes(1, 2).copy(), 0)]
    )


def prepare_lbfgs(net, X, y):
    """SciPy's L-BFGS-B over a compiled loss and gradient. Returns a function from an iteration count to a TimedCall."""
    initial_parameters, unravel = ravel_pytree(convert_layers(net))
    compute_loss_and_gradient = jax.jit(
        jax.value_and_grad(lambda point, X, y: compute_loss(net.architecture, unravel(point), X, y, 0))
    )
    data, initial_parameters = jax.device_put((X.T.copy(), y.T.copy())), np.asarray(initial_parameters)

    def prepare_call(iterations):
        options = {"maxiter": iterations}
        return TimedCall(
            lambda: (
                minimize(compute_loss_and_gradient, initial_parameters, data, "L-BFGS-B", jac=True, options=options).x
            )
        )

    return prepare_call
