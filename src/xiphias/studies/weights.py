"""Input importance computed from a network's weights."""

from functools import reduce

import numpy as np

from xiphias._typing import Floats
from xiphias.errors import InputError
from xiphias.network import Network


def olden(network: Network) -> Floats:
    """Compute Olden's signed importance: the product of the weight matrices.

    Parameters
    ----------
    network : Network
        A network of any depth.

    Returns
    -------
    ndarray of shape (input_count,) or (output_count, input_count)
        Per standard deviation of each input, if the network normalises them.
    """
    product = reduce(np.matmul, network.weights[::-1])
    return np.array(product[0] if len(product) == 1 else product)


def garson(network: Network) -> Floats:
    """Compute Garson's importance: each input's fraction of a hidden neuron's absolute weights, averaged.

    Parameters
    ----------
    network : Network
        A network with exactly one hidden layer.

    Returns
    -------
    ndarray of shape (input_count,)
        Fractions that sum to 1, or zeros if every weight is zero.
    """
    if reason := diagnose_garson_support(network):
        raise InputError(reason)
    magnitudes = np.abs(network.weights[0])
    nonzero = magnitudes[magnitudes.any(axis=1)]
    return (nonzero / nonzero.sum(axis=1, keepdims=True)).mean(axis=0) if len(nonzero) else np.zeros(network.sizes[0])


def diagnose_garson_support(network: Network) -> str | None:
    """Return why `garson` does not apply to `network`, or None if it does."""
    layer_count = len(network.sizes) - 2
    if layer_count == 1:
        return None
    return (
        f"Garson's measure needs exactly one hidden layer, and this network has {layer_count or 'none'}. Use Olden's."
    )
