"""A single feed-forward network, trained and evaluated on arrays."""

from xiphias.engine.protocol import History
from xiphias.network.network import Network

__all__ = ["History", "Network"]
