"""Models of a table: encoded columns, an ensemble of networks, and the selection of their hyperparameters."""

from xiphias.model.api import train
from xiphias.model.model import Model

__all__ = ["Model", "train"]
