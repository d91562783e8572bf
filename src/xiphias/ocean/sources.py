"""A common interface to NetCDF files and xarray objects.

Files are read with netCDF4 directly, because building an xarray Dataset costs more than reading one time step.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from xiphias.errors import InputError

MAX_CACHE_BYTES = 512 * 2**20
_REFERENCE_ATTRIBUTES = ("bounds", "climatology", "coordinates")


class GridVariable:
    """A lazily read variable of an xarray object."""

    on_disk = False

    def __init__(self, name: str, variable: Any) -> None:
        self.name, self._variable = name, variable

    @cached_property
    def dims(self) -> tuple[str, ...]:
        return tuple(map(str, self._variable.dims))

    @cached_property
    def attrs(self) -> Mapping[str, Any]:
        # xarray's decoding moves these attributes to `encoding`.
        encoded = {key: value for key, value in self.encoding.items() if key in _REFERENCE_ATTRIBUTES}
        return encoded | self._variable.attrs

    @property
    def encoding(self) -> Mapping[str, Any]:
        """How the values were stored before xarray decoded them. Arithmetic on a variable clears it."""
        return {} if self.on_disk else self._variable.encoding

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._variable.shape

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self._variable.dtype)

    def get_attribute(self, attribute: str) -> str:
        """Return an attribute as a string, which is empty if the attribute is absent."""
        return str(self.attrs.get(attribute, "")).strip()

    def get_numbers(self, attribute: str) -> list:
        """Return an attribute as a list of NumPy scalars, which is empty if it is absent or not numeric."""
        value = self.attrs.get(attribute)
        if isinstance(value, str):
            try:
                return [np.float64(item) for item in value.replace(",", " ").split()]
            except ValueError:
                return []
        return [] if value is None else list(np.atleast_1d(value))

    def read(self, index: Any = ...) -> np.ndarray:
        """Read the stored values at `index`, without decoding."""
        return np.asarray(self._variable[index])

    def configure_chunk_cache(self, dim: str) -> None:
        """Size the chunk cache for consecutive reads along `dim`."""


class _FileVariable(GridVariable):
    """A lazily read variable of a NetCDF file."""

    on_disk = True

    @cached_property
    def dims(self) -> tuple[str, ...]:
        return self._variable.dimensions

    @cached_property
    def attrs(self) -> Mapping[str, Any]:
        return self._variable.__dict__

    def configure_chunk_cache(self, dim: str) -> None:
        # A chunk that spans several time steps must stay cached, or it is decompressed once per step.
        chunks = self._variable.chunking()
        if isinstance(chunks, list):
            chunk_counts = (
                -(-size // chunk)
                for name, size, chunk in zip(self.dims, self.shape, chunks, strict=True)
                if name != dim
            )
            count = math.prod(chunk_counts)
            size = count * math.prod(chunks) * self.dtype.itemsize
            self._variable.set_var_chunk_cache(min(size, MAX_CACHE_BYTES), min(10 * count, 10**6) + 1)


class GridDataset:
    """The variables of a file or an xarray object. `main_variable_name` is set for a DataArray."""

    def __init__(
        self, label: str, variables: Mapping[str, GridVariable], owner: Any, main_variable_name: str | None = None
    ) -> None:
        self.label, self.variables, self.main_variable_name, self._owner = label, variables, main_variable_name, owner

    def get_attribute(self, attribute: str) -> str:
        """Return a global attribute as a string, which is empty if the attribute is absent."""
        if isinstance(self._owner, netCDF4.Dataset):
            return str(getattr(self._owner, attribute, "")).strip()
        return str(self._owner.attrs.get(attribute, "")).strip()


def wrap_xarray(data: Any) -> GridDataset:
    """Wrap an xarray Dataset or DataArray."""
    if hasattr(data, "data_vars"):
        return GridDataset(
            "the Dataset",
            {str(name): GridVariable(str(name), variable) for name, variable in data.variables.items()},
            data,
        )
    main_variable_name = "values" if data.name is None else str(data.name)
    variables = {**data.coords.variables, main_variable_name: data.variable}
    return GridDataset(
        "the DataArray",
        {str(name): GridVariable(str(name), variable) for name, variable in variables.items()},
        data,
        main_variable_name,
    )


@contextmanager
def open_file(path: Path) -> Iterator[GridDataset]:
    """Open a NetCDF file, translating the library's errors to InputError."""
    try:
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            if file.data_model.startswith("NETCDF3"):
                _check_file_size(path, file)
            yield GridDataset(
                str(path), {name: _FileVariable(name, variable) for name, variable in file.variables.items()}, file
            )
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot read {path} as NetCDF: {getattr(error, 'strerror', None) or error}. "
            "If it is another kind of file, narrow the pattern; if it is damaged, download it again."
        ) from error


def _check_file_size(path: Path, file: Any) -> None:
    # The library reads zeros past the end of a classic file, with no error.
    if path.stat().st_size < sum(
        math.prod(variable.shape) * variable.dtype.itemsize for variable in file.variables.values()
    ):
        raise OSError("the file is truncated")
