"""Backend selection: by default, the widest kernel build that this processor supports."""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import cast

from xiphias.engine import kernels
from xiphias.engine.protocol import Backend
from xiphias.errors import InputError, XiphiasError, check_choice

BACKENDS = ("auto", "cython", "numpy")
_ORACLE_MODULE = "xiphias.engine.oracle"


class KernelLoadError(XiphiasError, ImportError):
    """Compiled kernels are installed, but this interpreter cannot load them."""


def list_available_kernels() -> list[str]:
    """Return the valid values of XIPHIAS_KERNEL on this machine, fastest first."""
    return [*_find_compiled_modules(), "numpy"]


@cache
def load_kernel(kernel: str) -> Backend:
    """Import the backend named `kernel`, one of `list_available_kernels()`."""
    if kernel == "numpy":
        return cast(Backend, import_module(_ORACLE_MODULE))
    return cast(Backend, _import_extension(_find_compiled_modules()[kernel]))


def load_backend(backend: str = "auto") -> Backend:
    """Select and import a backend.

    Parameters
    ----------
    backend : {"auto", "cython", "numpy"}, default "auto"
        "cython" is the build that XIPHIAS_KERNEL names, or else the widest that the processor supports. "auto" is
        the same, but it also accepts XIPHIAS_KERNEL=numpy, and uses NumPy with a warning in a pure-Python install.

    Returns
    -------
    Backend
        The module that implements the backend.

    Raises
    ------
    KernelLoadError
        If the selected build is installed and fails to load. A slower one is never substituted.
    """
    check_choice("backend", backend, BACKENDS)
    requested_kernel = os.environ.get("XIPHIAS_KERNEL")
    if backend == "numpy" or (backend == "auto" and requested_kernel == "numpy"):
        return load_kernel("numpy")
    available_kernels = list_available_kernels()
    if requested_kernel:
        check_choice("On this machine, XIPHIAS_KERNEL", requested_kernel, available_kernels)
    if available_kernels == ["numpy"]:
        if backend == "cython":
            raise InputError(
                "backend='cython' cannot be used: this installation of xiphias has no compiled kernels. "
                "Reinstall it without XIPHIAS_PURE_PYTHON."
            )
        warnings.warn(
            "This installation of xiphias has no compiled kernels, so it trains with NumPy, up to hundreds of times "
            "slower. Reinstall it without XIPHIAS_PURE_PYTHON, or set XIPHIAS_KERNEL=numpy to silence this warning.",
            RuntimeWarning,
            stacklevel=1,
        )
    return load_kernel(requested_kernel if requested_kernel and requested_kernel != "numpy" else available_kernels[0])


@cache
def _find_compiled_modules() -> dict[str, str]:
    """Map each installed build that this processor supports to its module name, widest first."""
    installed_modules = {path.name.partition(".")[0] for path in _list_extension_files()}
    if not installed_modules:
        return {}
    baseline = _import_extension("_baseline")
    wider_modules = {name: f"_{name}" for name in baseline.list_wider_kernels() if f"_{name}" in installed_modules}
    return wider_modules | {baseline.KERNEL: "_baseline"}


def _list_extension_files() -> list[Path]:
    # Not find_spec, which treats a file built for another interpreter as absent.
    return sorted(path for path in Path(kernels.__file__).parent.iterdir() if path.suffix in (".so", ".pyd"))


def _import_extension(module_name: str) -> ModuleType:
    try:
        return import_module(f"{kernels.__name__}.{module_name}")
    except Exception as error:  # a stale build can raise any exception from its module initialisation
        file_names = ", ".join(path.name for path in _list_extension_files())
        raise KernelLoadError(
            f"The compiled kernel {module_name} failed to load: {error}. The installed files are {file_names}, and "
            f"this interpreter imports the suffixes {', '.join(EXTENSION_SUFFIXES)}. Reinstall xiphias with this "
            "interpreter, or set XIPHIAS_KERNEL=numpy to train with NumPy, up to hundreds of times slower."
        ) from error
