"""Assignable views into a network's parameter vector."""

from typing import Any

from numpy.typing import ArrayLike

from xiphias._typing import Floats
from xiphias.errors import InputError
from xiphias.network.validation import check_finite, convert_to_numeric


class ParameterViews(tuple[Floats, ...]):
    """Per-layer views into `Network.parameters` that support item assignment.

    With a plain tuple, ``network.weights[0] *= 2`` would modify the weights and then raise `TypeError`.
    """

    def __setitem__(self, layer_index: int, values: ArrayLike) -> None:
        """Copy `values` into the view of one layer."""
        assign_in_place(f"Layer {layer_index}", self[layer_index], values)


def assign_in_place(name: str, view: Floats, values: Any) -> None:
    """Copy finite `values` of the same shape into `view`."""
    array = convert_to_numeric(name, values)
    if array.shape != view.shape:
        raise InputError(f"{name} must be assigned values of shape {view.shape}, not {array.shape}.")
    check_finite(name, array)
    view[:] = array
