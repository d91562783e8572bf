"""The state of a `Network`: its attributes, and saving, loading and pickling it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from xiphias._typing import BackendName, Floats, PathLike
from xiphias.architecture import Architecture
from xiphias.engine import load_backend
from xiphias.engine.protocol import Scaling
from xiphias.network.labels import is_default_labels
from xiphias.network.parameters import ParameterViews, assign_in_place
from xiphias.network.serialization import FORMAT_VERSION, NetworkState, Record
from xiphias.network.validation import check_finite
from xiphias.parallel import check_n_jobs


class BaseNetwork:
    """Holds a `NetworkState` and a predictor for it. `Network` adds construction, training and prediction."""

    def _initialize(self, state: NetworkState, backend: BackendName, n_jobs: int | None) -> Self:
        check_n_jobs(n_jobs)
        self.n_jobs, self._backend_name, self._backend = n_jobs, backend, load_backend(backend)
        self._set_state(state)
        return self

    def _set_state(self, state: NetworkState) -> None:
        self._state = state
        self._predictor = self._backend.create_predictor(state.architecture, state.parameters, self.scaling)

    @property
    def architecture(self) -> Architecture:
        """The layer sizes, activation, output, loss and bias, as one immutable value."""
        return self._state.architecture

    @property
    def sizes(self) -> tuple[int, ...]:
        """The input count, the hidden layer sizes and the output count."""
        return self.architecture.sizes

    @property
    def scaling(self) -> Scaling:
        """The means and scales of the inputs and the target, in their units; 0 and 1 until `train` fits them."""
        return self._state.scaling or Scaling.create_identity(self.architecture)

    @property
    def columns(self) -> list[str] | None:
        """The input names of the table passed to `train`, or None."""
        columns = self._state.columns
        return list(columns) if columns and not is_default_labels(columns) else None

    @property
    def kernel(self) -> str:
        """The kernel build in use: "avx512", "avx2", "sse2", "neon", "scalar" or "numpy"."""
        return self._backend.KERNEL

    @property
    def parameters(self) -> Floats:
        """A writable vector of shape (parameter_count,): for each layer, its weights and then its biases."""
        return self._state.parameters

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        assign_in_place("Network.parameters", self.parameters, values)

    @property
    def weights(self) -> ParameterViews:
        """For each layer, a writable view into `parameters` of shape (neuron_count, fan_in)."""
        return ParameterViews(weights for weights, _ in self.architecture.split_parameters(self.parameters))

    @property
    def biases(self) -> ParameterViews:
        """For each layer, a writable view into `parameters` of shape (neuron_count,); empty with ``bias=False``."""
        return ParameterViews(biases for _, biases in self.architecture.split_parameters(self.parameters))

    def save(self, path: PathLike) -> None:
        """Atomically write the parameters, the scaling and the optimiser state to one file.

        Parameters
        ----------
        path : str or path-like
            Output file, in .npz format whatever its suffix. It replaces only an earlier network file.
        """
        from xiphias.files import write_archive

        check_finite("Network.parameters", self.parameters)
        write_archive(path, "network", FORMAT_VERSION, *self.to_record())

    @classmethod
    def load(cls, path: PathLike, backend: BackendName = "auto", n_jobs: int | None = -1) -> Self:
        """Read a network written by `save`. Loading never executes code from the file.

        Parameters
        ----------
        path : str or path-like
            The network file.
        backend : {"auto", "cython", "numpy"}, default "auto"
            As for the constructor.
        n_jobs : int or None, default -1
            As for the constructor.

        Returns
        -------
        Network
            The network, ready to predict or to resume training.
        """
        from xiphias.files import read_archive

        state = read_archive(path, "network", FORMAT_VERSION, NetworkState.from_record)
        return cls.__new__(cls)._initialize(state, backend, n_jobs)

    def to_onnx(self, path: PathLike) -> None:
        """Export the network and its scaling as an ONNX graph. Requires the "onnx" extra.

        Parameters
        ----------
        path : str or path-like
            Output file. It replaces only an earlier ONNX file.
        """
        from xiphias.network.onnx import export_onnx

        export_onnx(self.architecture, self.parameters, self.scaling, path)

    def to_record(self) -> Record:
        """Serialise the network for embedding in another file.

        Returns
        -------
        header : dict
            The JSON header of the network file, without "format" and "version".
        arrays : dict of str to ndarray
            Its arrays, which share memory with the network.
        """
        return self._state.to_record()

    @classmethod
    def from_record(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Deserialise the result of `to_record`.

        Parameters
        ----------
        header : dict
            The JSON header.
        arrays : dict of str to ndarray
            The arrays, which are copied.

        Returns
        -------
        Network
            A network with the default `backend` and `n_jobs`.
        """
        return cls.__new__(cls)._initialize(NetworkState.from_record(header, arrays), "auto", -1)

    @classmethod
    def from_parts(
        cls,
        architecture: Architecture,
        parameters: Floats,
        scaling: Scaling,
        backend: BackendName = "auto",
        columns: Sequence[str] = (),
        has_offset: bool = False,
    ) -> Self:
        """Build a network from parameters trained elsewhere, such as in a sweep.

        Parameters
        ----------
        architecture : Architecture
            Layer sizes, activation, output, loss and bias.
        parameters : ndarray of shape (parameter_count,)
            Weights and biases, which are copied.
        scaling : Scaling
            The means and scales used in training.
        backend : {"auto", "cython", "numpy"}, default "auto"
            As for the constructor.
        columns : sequence of str, default ()
            Input names, if known.
        has_offset : bool, default False
            Whether training used an offset, which `rms` and `loss_and_gradient` then require.

        Returns
        -------
        Network
            A network without optimiser state.
        """
        state = NetworkState(
            architecture,
            np.array(parameters, np.float64),
            scaling,
            columns=tuple(columns) or None,
            has_offset=has_offset,
        )
        return cls.__new__(cls)._initialize(state, backend, -1)

    def __getstate__(self) -> tuple[Record, BackendName, int | None]:
        """Return the record, backend name and `n_jobs`; the compiled predictor cannot be pickled."""
        return self.to_record(), self._backend_name, self.n_jobs

    def __setstate__(self, state: tuple[Record, BackendName, int | None]) -> None:
        """Restore the result of `__getstate__`."""
        record, backend, n_jobs = state
        self._initialize(NetworkState.from_record(*record), backend, n_jobs)
