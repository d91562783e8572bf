"""Two backends behind one protocol: the compiled kernels, and the NumPy oracle."""

from xiphias.engine.loader import list_available_kernels, load_backend

__all__ = ["list_available_kernels", "load_backend"]
