"""Many online trainings in JAX: `vmap` over `scan`, at its fastest number of networks per batch."""

import timeit

import jax
import numpy as np

from benchmarks.peers import flatten_parameters
from benchmarks.peers.jax import compile_call, compute_loss

NETWORK_COUNTS = (4, 8, 16, 32, 64, 128, 256)


def prepare_batched_training(architecture, network_count, X, y, rate, epochs, axis=0):
    """Prepare the training of seeds 0 to `network_count` - 1, stacked along `axis`."""
    compute_gradient = jax.grad(lambda layers, row: compute_loss(architecture, layers, *row))

    def apply_update(layers, row):
        return jax.tree.map(lambda w, g: w - rate * g, layers, compute_gradient(layers, row)), None

    def run(layers, X, y):
        return jax.lax.fori_loop(0, epochs, lambda _, layers: jax.lax.scan(apply_update, layers, (X, y))[0], layers)

    def convert_result(trained):
        return np.array(
            [flatten_parameters(jax.tree.map(lambda a, k=k: np.take(np.asarray(a), k, axis), trained)) for k in seeds]
        )

    seeds = range(network_count)
    initial_layers = [architecture.split_parameters(architecture.initialize_parameters(seed)) for seed in seeds]
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays, axis), *initial_layers)
    return compile_call(jax.vmap(run, (axis, None, None), axis), stacked, X, y, convert_result=convert_result)


def find_fastest_batching(architecture, X, y, rate):
    """Return the (network_count, axis) with the lowest time per network on a short trial."""

    def time_per_network(batching):
        timed_call = prepare_batched_training(architecture, batching[0], X[:500], y[:500], rate, 1, batching[1])
        return min(timeit.repeat(timed_call.run, number=1, repeat=4)) / batching[0]

    return min(((network_count, axis) for network_count in NETWORK_COUNTS for axis in (0, -1)), key=time_per_network)
