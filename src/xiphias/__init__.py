"""Small feed-forward networks, trained fast on a CPU, and studies of whether the ocean predicts a catch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xiphias._version import __version__ as __version__
from xiphias.errors import DivergenceError, InputError, TableWarning, XiphiasError
from xiphias.network import History, Network
from xiphias.optimizers import LBFGS, SCG, Adam, Backprop, Rprop

if TYPE_CHECKING:
    from xiphias.abundance import AbundanceIndex, estimate_index
    from xiphias.datasets.spatial_blocks import SpatialBlockKFold
    from xiphias.model import Model, train
    from xiphias.studies import Study, simulate, study
    from xiphias.sweeps import SweepResult, sweep
    from xiphias.tables import read_table

__all__ = [
    "LBFGS",
    "SCG",
    "AbundanceIndex",
    "Adam",
    "Backprop",
    "DivergenceError",
    "History",
    "InputError",
    "Model",
    "Network",
    "Rprop",
    "SpatialBlockKFold",
    "Study",
    "SweepResult",
    "TableWarning",
    "XiphiasError",
    "estimate_index",
    "read_table",
    "simulate",
    "study",
    "sweep",
    "train",
]

# The subpackage of each export that imports pandas. `__getattr__` loads it on first access.
_LAZY_EXPORTS = {
    "AbundanceIndex": "abundance",
    "estimate_index": "abundance",
    "SpatialBlockKFold": "datasets.spatial_blocks",
    "Model": "model",
    "train": "model",
    "Study": "studies",
    "simulate": "studies",
    "study": "studies",
    "SweepResult": "sweeps",
    "sweep": "sweeps",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'xiphias' has no attribute {name!r}")
    return getattr(import_module(f"xiphias.{_LAZY_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
