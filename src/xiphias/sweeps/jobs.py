"""A job describes one network to train: a fold, a target, a setting and a seed. A run is its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Literal, NamedTuple

import numpy as np

from xiphias._typing import BackendName, Floats, Indices, PathLike
from xiphias.architecture import Architecture
from xiphias.cross_validation import validate_row_indices
from xiphias.engine.protocol import Scaling
from xiphias.errors import DivergenceError, InputError, check_integer
from xiphias.network import Network
from xiphias.network.validation import check_finite, convert_to_numeric
from xiphias.sweeps.setting import Setting

MAX_RUNS = 2_000_000
MAX_TOTAL_PARAMETERS = 500_000_000  # 4 GB of float64
MAX_SEED = 2**63 - 1  # SQLite's largest integer


@dataclass(eq=False)
class Fold:
    """Inputs, split into training rows and held-out rows.

    Parameters
    ----------
    X : array-like of shape (row_count, input_count) or (row_count,)
        Finite inputs. Several folds may share one array.
    train : array-like of int, or None, default None
        Indices of the training rows. None selects all rows.
    test : array-like of int, or None, default None
        Indices of the held-out rows, disjoint from `train`. None holds out no rows.
    scale_inputs : bool, default False
        Whether to standardise the inputs with the training rows' mean and standard deviation.
    scale_target : bool, default False
        Whether to standardise the target likewise. It applies only to a linear output.
    validation : array-like of int, or None, default None
        Indices of the rows that a setting with `patience` stops on, disjoint from `train` and `test`. With None, such
        a setting splits them from the training rows.
    groups : ndarray of int of shape (row_count,), or None, default None
        Group code of each row. A split of the training rows keeps each group whole.
    """

    X: Floats
    train: Indices | None = None
    test: Indices | None = None
    scale_inputs: bool = False
    scale_target: bool = False
    validation: Indices | None = None
    groups: Indices | None = None

    def __post_init__(self) -> None:
        """Validate the fields, and convert them to canonical types."""
        self.X = validate_inputs(self.X)
        if self.train is not None:
            self.train = validate_row_indices("training", self.train, len(self.X))
        if self.test is not None:
            self.test = validate_row_indices("held-out", self.test, len(self.X))
            self._check_disjoint("train", self.train, "test", self.test)
        if self.validation is not None:
            self.validation = validate_row_indices("validation", self.validation, len(self.X))
            self._check_disjoint("train", self.train, "validation", self.validation)
            if self.test is not None:
                self._check_disjoint("test", self.test, "validation", self.validation)
        if self.groups is not None and np.shape(self.groups) != (len(self.X),):
            raise InputError(
                f"groups has shape {np.shape(self.groups)}, and X has {len(self.X):,} rows. Pass one code per row."
            )

    def _check_disjoint(self, first_name: str, first: Indices | None, second_name: str, second: Indices) -> None:
        is_in_first = np.zeros(len(self.X), bool)
        is_in_first[slice(None) if first is None else first] = True
        if (overlap := is_in_first[second]).any():
            raise InputError(
                f"Row {second[overlap.argmax()]} is in both {first_name} and {second_name} of a fold of cv, which "
                "must be disjoint. Remove it from one of them."
            )

    @property
    def training_row_count(self) -> int:
        """Number of training rows."""
        return len(self.X if self.train is None else self.train)


@dataclass(eq=False)
class TargetArrays:
    """Target values for every row of a fold's X, training and held-out alike.

    Parameters
    ----------
    y : array-like of shape (row_count,) or (row_count, output_count)
        Target values.
    weight : array-like of shape (row_count,), or None, default None
        Non-negative sample weights. None weights all rows equally.
    offset : array-like of shape (row_count,), or None, default None
        Logarithm of the exposure, for an "exp" output.
    """

    y: Floats
    weight: Floats | None = None
    offset: Floats | None = None


class Job(NamedTuple):
    """One network to train.

    Jobs that hold the same `fold` and `target` objects share their preprocessing, and may train in one pack.
    If they also differ only in `epochs`, they share one training.

    Parameters
    ----------
    fold : Fold
        Inputs and row split.
    target : TargetArrays
        The target.
    setting : Setting
        Hyperparameters.
    seed : int
        Seed of the initial weights, from 0 to `MAX_SEED`.
    """

    fold: Fold
    target: TargetArrays
    setting: Setting
    seed: int


@dataclass(frozen=True)
class ExecutionOptions:
    """Where jobs run and where their runs are stored. Only `backend` can change a result.

    Parameters
    ----------
    n_jobs : int or None, default -1
        Number of threads. -1 is one per core, -2 all cores but one, and None is one thread.
    client : distributed.Client or None, default None
        Dask client whose workers train in place of local threads.
    store : path-like or None, default None
        SQLite file that saves completed runs and supplies them to later calls.
    backend : {"auto", "cython", "numpy"}, default "auto"
        Training backend, as in `Network`.
    progress : bool or None, default None
        Whether to show a progress bar. None shows it on a terminal or in a notebook.
    """

    n_jobs: int | None = -1
    client: Any = None
    store: PathLike | None = None
    backend: BackendName = "auto"
    progress: bool | None = None


class Run(NamedTuple):
    """The trained parameters and scores of one job.

    RMS errors are in the units of y. The network's scores are NaN if it diverged, and its held-out scores are NaN
    if the fold has no held-out rows.

    Attributes
    ----------
    status : {"ok", "diverged"}
        Outcome of the training.
    train_rms : float
        RMS error on the training rows; not held out.
    test_rms : float
        RMS error on the held-out rows.
    test_loss : float
        Mean loss on the held-out rows, without penalties.
    baseline_rms : float
        RMS error of the training rows' mean on the held-out rows, or on the training rows if none are held out.
    kernel : str
        Name of the kernel build that trained the network.
    architecture : Architecture
        Layer sizes, activations and loss.
    scaling : Scaling
        Standardisation fitted on the training rows.
    parameters : ndarray of shape (parameter_count,)
        Trained weights and biases, in the order of `Network.parameters`.
    epoch_count : int or None
        Epochs run: fewer than the setting's after convergence or early stopping. None if the run diverged, or was
        stored in format version 1.
    best_epoch : int or None
        The epoch that produced `parameters`: under `epoch_count` only with early stopping. None likewise.
    fit_seconds : float
        Wall-clock training time from the first epoch, divided among the runs of a pack. It is the only field that is
        not reproducible. NaN if the run was stored in format version 1.
    predictions : ndarray of shape (held_out_row_count, output_count), or None
        Predictions for `Fold.test`, offset included, if `run_jobs` was asked for them and the run did not diverge.
    """

    status: Literal["ok", "diverged"]
    train_rms: float
    test_rms: float
    test_loss: float
    baseline_rms: float
    kernel: str
    architecture: Architecture
    scaling: Scaling
    parameters: Floats
    epoch_count: int | None = None
    best_epoch: int | None = None
    fit_seconds: float = nan
    predictions: Floats | None = None

    def build_network(self, input_names: Sequence[str] = (), has_offset: bool = False) -> Network:
        """Build the trained network, on the kind of backend that trained it.

        Parameters
        ----------
        input_names : sequence of str, default ()
            Column names that a DataFrame passed to `predict` must have. Empty disables the check.
        has_offset : bool, default False
            Whether the run was trained with an offset, which the network then requires for its errors.

        Returns
        -------
        Network

        Raises
        ------
        DivergenceError
            If the run diverged.
        """
        if self.status != "ok":
            raise DivergenceError(
                f"This run has status {self.status!r}, and only a run with status 'ok' has a network. "
                "Lower the optimiser's rate, or raise decay."
            )
        backend: BackendName = "numpy" if self.kernel == "numpy" else "auto"
        return Network.from_parts(
            self.architecture, self.parameters, self.scaling, backend, input_names, has_offset=has_offset
        )


def validate_inputs(X: Any) -> Floats:
    """Convert inputs to a finite, C-contiguous float64 matrix.

    Parameters
    ----------
    X : array-like of shape (row_count, input_count) or (row_count,)
        Inputs. A vector is one input.

    Returns
    -------
    ndarray of shape (row_count, input_count)
    """
    inputs = convert_to_numeric("X", X)
    if inputs.ndim not in (1, 2) or not inputs.size:
        raise InputError(
            f"X has shape {inputs.shape}, but must be a non-empty vector or matrix. "
            "Pass at least one row, with one column per input."
        )
    inputs = np.require(inputs[:, None] if inputs.ndim == 1 else inputs, np.float64, ["C", "A"])
    check_finite("X", inputs, X)
    return inputs


def validate_seed(seed: object) -> int:
    """Check that a seed fits in the store.

    Parameters
    ----------
    seed : int
        Must be from 0 to `MAX_SEED`.

    Returns
    -------
    int
    """
    return check_integer("Each value of seeds", seed, minimum=0, maximum=MAX_SEED)


def check_size_limits(run_count: int, parameter_count: int = 0) -> None:
    """Raise `InputError` if the runs exceed `MAX_RUNS` or `MAX_TOTAL_PARAMETERS`.

    Parameters
    ----------
    run_count : int
        Number of networks to train.
    parameter_count : int, default 0
        Their total number of parameters, if known.
    """
    remedy = "Use fewer settings, seeds or folds, or split the sweep."
    if run_count > MAX_RUNS:
        raise InputError(f"grid, seeds and cv give {run_count:,} runs, and the limit is {MAX_RUNS:,}. {remedy}")
    if parameter_count > MAX_TOTAL_PARAMETERS:
        raise InputError(
            f"The {run_count:,} networks have {parameter_count:,} parameters in total, and the limit is "
            f"{MAX_TOTAL_PARAMETERS:,}. {remedy}"
        )
