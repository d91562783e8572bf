"""`Network`, the public wrapper around the engine: construction, training, prediction and evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xiphias._typing import BackendName, Floats
from xiphias.architecture import ActivationName, Architecture, OutputName
from xiphias.engine.protocol import History, Penalty, Scaling, TrainingArrays
from xiphias.errors import InputError, check_flag
from xiphias.losses import LossName
from xiphias.network.base import BaseNetwork
from xiphias.network.divergence import build_divergence_error, has_training_diverged
from xiphias.network.labels import Labels, match_columns
from xiphias.network.prediction import predict_in_batches
from xiphias.network.serialization import NetworkState
from xiphias.network.training import (
    EpochProgress,
    WarmStartTracker,
    fit_scaling,
    select_thread_count,
    validate_training_options,
)
from xiphias.network.validation import check_finite, validate_penalty, validate_training_arrays, validate_validation_set
from xiphias.optimizers import Optimizer


class Network(BaseNetwork):
    """A fully connected feed-forward network, in float64.

    Parameters
    ----------
    sizes : sequence of int
        The input count, the size of each hidden layer (if any) and the output count, such as ``[10, 8, 1]``.
    activation : {"sigmoid", "tanh", "relu", "linear"}, default "sigmoid"
        Activation function of the hidden layers.
    output : {"sigmoid", "tanh", "linear", "softmax", "exp"}, default "sigmoid"
        Activation function of the output layer. Targets must lie in its range.
    loss : {"squared", "cross_entropy", "poisson", "negative_binomial", "tweedie", "gamma"}, default "squared"
        Training loss. "cross_entropy" requires a sigmoid or softmax output, and the last four an exp output.
    bias : bool, default True
        Whether neurons have biases.
    normalize : bool, default True
        Whether to standardise the inputs, and the target of a linear output. The first call of `train` fits the
        means and scales, and later calls reuse them.
    init_scale : float, optional
        Standard deviation of the normally distributed initial weights. By default it is 1/√fan-in, times 2 in
        sigmoid and √2 in relu hidden layers. Biases start at zero.
    backend : {"auto", "cython", "numpy"}, default "auto"
        "auto" selects the fastest compiled kernel that the CPU supports, and NumPy if none is installed.
    seed : int, optional
        Seed of the initial weights. By default they differ on every call.
    n_jobs : int or None, default -1
        Thread count for large full-batch training and prediction: -1 is every core, None is 1. Results are
        bitwise identical for any value.
    loss_parameter : float, optional
        For "negative_binomial", the size k in the variance μ + μ²/k, by default 1. For "tweedie", the power p in the
        variance φ μ^p, between 1 and 2, by default 1.5. The other losses take none.

    Examples
    --------
    >>> import xiphias as xi
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> network = xi.Network([2, 5, 1], seed=1)
    >>> history = network.train(X, y, xi.LBFGS())
    >>> network.predict(X).round()
    array([0., 1., 1., 0.])
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: ActivationName = "sigmoid",
        output: OutputName = "sigmoid",
        loss: LossName = "squared",
        bias: bool = True,
        normalize: bool = True,
        init_scale: float | None = None,
        backend: BackendName = "auto",
        seed: int | None = None,
        n_jobs: int | None = -1,
        loss_parameter: float | None = None,
    ) -> None:
        normalize = check_flag("normalize", normalize)
        architecture = Architecture(sizes, activation, output, loss, bias, loss_parameter)  # type: ignore[arg-type]
        scaling = None if normalize else Scaling.create_identity(architecture)
        parameters = architecture.initialize_parameters(seed, init_scale)
        self._initialize(NetworkState(architecture, parameters, scaling), backend, n_jobs)

    def train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        optimizer: Optimizer | None = None,
        epochs: int = 200,
        decay: float | Sequence[float] = 0.0,
        sparsity: float = 0.0,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        validation: tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike] | None = None,
        patience: int | None = None,
        progress: bool | None = None,
    ) -> History:
        """Train the network in place, starting from its current parameters.

        The optimiser state carries over from the previous call unless the data, penalties, optimiser or parameters
        have changed. `KeyboardInterrupt` leaves the parameters of the last complete epoch, or with `patience` the
        best so far.

        Parameters
        ----------
        X : array-like of shape (row_count, input_count)
            Finite inputs. Column names, if any, must be those of earlier calls, in the same order.
        y : array-like of shape (row_count,) or (row_count, output_count)
            Targets in the range of the output. A softmax output takes class indices or rows of probabilities.
        optimizer : Backprop, Adam, SCG, LBFGS or Rprop, optional
            By default ``SCG()``.
        epochs : int, default 200
            Maximum number of passes over the rows, or of iterations for a full-batch optimiser.
        decay : float or sequence of float, default 0.0
            L2 penalty, which adds ``decay / 2 * sum(weights**2)`` to the mean loss. One value, or one per layer.
        sparsity : float, default 0.0
            Group-lasso penalty on each input's outgoing weights.
        sample_weight : array-like of shape (row_count,), optional
            Non-negative row weights for the loss, the RMS and the scaling. By default all are equal.
        offset : array-like of shape (row_count,), optional
            Natural logarithm of the exposure (effort), added to the pre-activation of an exp output.
        validation : tuple or mapping, optional
            Rows evaluated after each epoch and not trained on: ``(X, y)``, or a mapping with the keys "X", "y" and
            optionally "offset" and "sample_weight".
        patience : int, optional
            Stop after this many epochs without a lower validation loss, and restore the best parameters.
            Requires `validation`. By default there is no early stopping.
        progress : bool, optional
            Whether to show a progress bar. By default it appears after 1 s, on a terminal or in a notebook.

        Returns
        -------
        History
            The RMS and losses of each epoch, and the reason for stopping.

        Raises
        ------
        InputError
            If an argument is invalid.
        DivergenceError
            If the loss rises to over 1,000 times that of an untrained network, or it or a weight exceeds 1e100.
            The network is left unchanged.
        """
        previous_state = self._state
        architecture, parameters = previous_state.architecture, previous_state.parameters
        options = validate_training_options(
            architecture, optimizer, epochs, decay, sparsity, patience, validation is not None
        )
        columns, target_columns = self._match_columns(X, y)
        data = validate_training_arrays(architecture, X, y, sample_weight, offset)
        validation_data = (
            None if validation is None else validate_validation_set(architecture, validation, columns, target_columns)
        )
        if validation_data and (validation_data.offset is None) != (data.offset is None):
            raise InputError(
                "offset must be given for both the training and the validation rows, or for neither. "
                "Pass offset=... together with validation={'X': ..., 'y': ..., 'offset': ...}."
            )
        check_finite("Network.parameters", parameters)
        scaling = previous_state.scaling or fit_scaling(self._backend, architecture, data)
        tracker = WarmStartTracker(data, options)
        optimizer_state = tracker.restore_state(previous_state.checkpoint, parameters)
        initial_parameters, thread_count = (
            parameters.copy(),
            select_thread_count(self.n_jobs, architecture, data, validation_data),
        )
        has_offset = data.offset is not None and bool(data.offset.any())

        self._set_state(NetworkState(architecture, parameters, scaling, None, columns, target_columns, has_offset))
        with EpochProgress(options.epochs, progress) as poll:
            history = self._backend.train(
                architecture, parameters, scaling, data, options, optimizer_state, validation_data, poll, thread_count
            )
        if has_training_diverged(
            self._backend, architecture, scaling, data, options, history, initial_parameters, parameters
        ):
            parameters[:] = initial_parameters
            self._set_state(previous_state)
            raise build_divergence_error(options, history, is_normalized=bool(scaling.input_mean.any()))
        self._state = self._state._replace(checkpoint=tracker.create_checkpoint(optimizer_state, parameters))
        return history

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """Compute the outputs for each row. Several threads may call this concurrently.

        Parameters
        ----------
        X : array-like of shape (row_count, input_count)
            Finite inputs. A 1-D array is a single row, or a column if the network has one input.
        offset : array-like of shape (row_count,), optional
            Natural logarithm of the exposure, for an exp output. By default 0.

        Returns
        -------
        ndarray of shape (row_count,) for one output, otherwise (row_count, output_count)
            Predictions in the target's units.
        """
        if offset is None and (predictions := self._predictor.predict_small_batch(X)) is not None:
            return predictions
        if self._state.columns:
            match_columns("X", X, self._state.columns, self.architecture.input_count)
        return predict_in_batches(self._predictor, self.architecture, X, offset, self.n_jobs)

    def rms(
        self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the root mean square error of the predictions.

        Parameters
        ----------
        X : array-like of shape (row_count, input_count)
            Finite inputs.
        y : array-like of shape (row_count,) or (row_count, output_count)
            Targets, as for `train`.
        offset : array-like of shape (row_count,), optional
            Natural logarithm of the exposure, for an exp output. Required if `train` was last given one.
        sample_weight : array-like of shape (row_count,), optional
            Non-negative row weights. By default all are equal.

        Returns
        -------
        float
            The error in the target's units. It is a held-out error only if the rows were not used in training.
        """
        return self._evaluate(self._validate_arrays(X, y, sample_weight, offset))[1]

    def loss_and_gradient(
        self,
        X: ArrayLike,
        y: ArrayLike,
        offset: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        decay: float | Sequence[float] = 0.0,
        sparsity: float = 0.0,
    ) -> tuple[float, Floats]:
        """Compute the objective that `train` minimises, and its gradient.

        Parameters
        ----------
        X : array-like of shape (row_count, input_count)
            Finite inputs.
        y : array-like of shape (row_count,) or (row_count, output_count)
            Targets, as for `train`.
        offset : array-like of shape (row_count,), optional
            Natural logarithm of the exposure, for an exp output. Required if `train` was last given one.
        sample_weight : array-like of shape (row_count,), optional
            Non-negative row weights. By default all are equal.
        decay : float or sequence of float, default 0.0
            L2 penalty: one value, or one per layer.
        sparsity : float, default 0.0
            Group-lasso penalty on each input's outgoing weights.

        Returns
        -------
        loss : float
            Mean loss per row plus the penalties, in scaled units.
        gradient : ndarray of shape (parameter_count,)
            Gradient of `loss`, in the layout of `parameters`.
        """
        data = self._validate_arrays(X, y, sample_weight, offset)
        gradient = np.empty_like(self.parameters)
        return self._evaluate(data, validate_penalty(self.architecture, decay, sparsity), gradient)[0], gradient

    def _match_columns(self, X: Any, y: Any) -> tuple[Labels | None, Labels | None]:
        state, sizes = self._state, self._state.architecture.sizes
        columns = match_columns("X", X, state.columns, sizes[0])
        return columns, match_columns("y", y, state.target_columns, sizes[-1]) if sizes[-1] > 1 else None

    def _validate_arrays(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> TrainingArrays:
        if offset is None and self._state.has_offset:
            raise InputError(
                "offset is required, because the network was trained with one: without it, rates would be compared "
                "with counts. Pass offset=np.log(effort), or offset=0 if y is per unit of effort."
            )
        self._match_columns(X, y)
        return validate_training_arrays(self.architecture, X, y, sample_weight, offset)

    def _evaluate(
        self, data: TrainingArrays, penalty: Penalty | None = None, gradient: Floats | None = None
    ) -> tuple[float, float]:
        """Return the loss and the RMS, and fill `gradient` if it is given."""
        check_finite("Network.parameters", self.parameters)
        thread_count = select_thread_count(self.n_jobs, self.architecture, data)
        loss, rms = self._backend.evaluate(
            self.architecture, self.parameters, self.scaling, data, penalty, gradient, thread_count
        )
        if not np.isfinite((loss, rms)).all():
            raise InputError(
                f"The error on X and y overflows float64 (loss {loss:g}, RMS {rms:g}). "
                "Check their units, and Network.parameters."
            )
        return loss, rms

    def __repr__(self) -> str:
        """Return the constructor call for this architecture."""
        architecture = self.architecture
        options = f"activation={architecture.activation!r}, output={architecture.output!r}, loss={architecture.loss!r}"
        if architecture.loss_parameter is not None:
            options += f", loss_parameter={architecture.loss_parameter!r}"
        return f"Network({list(architecture.sizes)}, {options}{'' if architecture.bias else ', bias=False'})"
