"""One adapter module per peer library.

Each has NAME, TIMED_ON_SUBSET, `supports_architecture`, and `prepare_prediction`, `prepare_gradient` and
`prepare_training`, which take a xiphias Network and return a TimedCall.
Set-up, compilation and the conversion of results are not timed.
"""

import timeit
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np


class TimedCall(NamedTuple):
    run: Callable
    convert_result: Callable = np.asarray  # converts the result of `run` to xiphias's layout


def flatten_parameters(layers):
    """Concatenate (weights of shape (neurons, inputs), biases) pairs into xiphias's parameter vector."""
    return np.concatenate([np.asarray(part).ravel() for layer in layers for part in layer])


def select_fastest(timed_calls):
    """Return the fastest of several equivalent implementations."""
    return min(timed_calls, key=lambda timed_call: min(timeit.repeat(timed_call.run, number=1, repeat=4)))


def import_installed_peers():
    names = ["fann", *(name for name in ("jax", "sklearn", "torch") if find_spec(name))]
    return [import_module(f"benchmarks.peers.{name}") for name in names]
