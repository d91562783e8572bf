"""Optimiser settings as immutable values. The engine implements their update rules."""

from dataclasses import dataclass
from typing import Any, ClassVar

from xiphias.errors import InputError, check_flag, check_integer, check_nonnegative_float

LBFGS_PAIRS = 10  # correction pairs that L-BFGS stores


@dataclass(frozen=True)
class Optimizer:
    """Base class of the optimisers. Its class attributes are the record that other modules read.

    Attributes
    ----------
    state_vector_count : int
        The number of vectors, each of shape (parameter_count,), in the optimiser's state.
    passes_per_epoch : float
        Estimated gradient evaluations per row and epoch. Sweeps use it to schedule runs.
    stored_keys : tuple of str
        The settings written to files and sweep stores, in order. They are part of the stored formats.
    """

    state_vector_count: ClassVar[int]
    passes_per_epoch: ClassVar[float] = 1.0
    stored_keys: ClassVar[tuple[str, ...]] = ()


class MiniBatchOptimizer(Optimizer):
    """Base class of the optimisers that take one step per batch of rows."""

    rate: float
    batch_size: int
    shuffle: bool

    def __post_init__(self) -> None:
        """Validate the settings, and convert them to built-in types."""
        object.__setattr__(self, "rate", check_nonnegative_float("rate", self.rate, positive=True))
        object.__setattr__(self, "batch_size", check_integer("batch_size", self.batch_size))
        object.__setattr__(self, "shuffle", check_flag("shuffle", self.shuffle))


@dataclass(frozen=True)
class Backprop(MiniBatchOptimizer):
    """Stochastic gradient descent with momentum.

    Parameters
    ----------
    rate : float, default 0.1
        Learning rate, above 0. It multiplies the gradient of a batch's mean loss.
    momentum : float, default 0.0
        The fraction of the previous step that is added to the next, in [0, 1).
    batch_size : int, default 1
        Rows per step. 1 is online backpropagation, the update rule of the original study.
    shuffle : bool, default True
        Whether to permute the rows in each epoch. The permutation depends only on the epoch and the row count.
    """

    rate: float = 0.1
    momentum: float = 0.0
    batch_size: int = 1
    shuffle: bool = True

    state_vector_count = 1  # velocity
    stored_keys = ("rate", "momentum", "batch_size", "shuffle")

    def __post_init__(self) -> None:
        """Validate the settings, and convert them to built-in types."""
        super().__post_init__()
        object.__setattr__(self, "momentum", check_nonnegative_float("momentum", self.momentum))
        if self.momentum >= 1:
            raise InputError(f"momentum must be under 1 for the velocity to decay, not {self.momentum}. Try 0.9.")


@dataclass(frozen=True)
class Adam(MiniBatchOptimizer):
    """Adam with bias correction (Kingma and Ba 2015): betas 0.9 and 0.999, epsilon 1e-8.

    Parameters
    ----------
    rate : float, default 0.001
        Learning rate, above 0.
    batch_size : int, default 32
        Rows per step.
    shuffle : bool, default True
        Whether to permute the rows in each epoch. The permutation depends only on the epoch and the row count.
    """

    rate: float = 0.001
    batch_size: int = 32
    shuffle: bool = True

    state_vector_count = 2  # first and second moments
    stored_keys = ("rate", "batch_size", "shuffle")


@dataclass(frozen=True)
class SCG(Optimizer):
    """Scaled conjugate gradient (Møller 1993): one full-batch iteration per epoch, with no settings."""

    state_vector_count = 2  # gradient and search direction
    passes_per_epoch = 2.0


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """Limited-memory BFGS with a Wolfe line search: one full-batch iteration per epoch, with no settings."""

    state_vector_count = 1 + 2 * LBFGS_PAIRS  # gradient and correction pairs
    passes_per_epoch = 1.2


@dataclass(frozen=True)
class Rprop(Optimizer):
    """Resilient backpropagation, iRprop− (Igel and Hüsken 2000): one full-batch step per epoch, with no settings."""

    state_vector_count = 3  # gradient, previous signs and step sizes


# The keys are part of the stored formats.
OPTIMIZERS: dict[str, type[Optimizer]] = {
    "Backprop": Backprop,
    "Adam": Adam,
    "SCG": SCG,
    "LBFGS": LBFGS,
    "Rprop": Rprop,
}


def check_optimizer(optimizer: object) -> Optimizer:
    """Return `optimizer` if it is an instance of a class in `OPTIMIZERS`; otherwise raise `InputError`."""
    if not (isinstance(optimizer, Optimizer) and isinstance(optimizer, tuple(OPTIMIZERS.values()))):
        raise InputError(f"optimizer must be a value such as xi.SCG() or xi.Backprop(rate=0.1), not {optimizer!r}.")
    return optimizer


def serialize_optimizer(optimizer: Optimizer) -> dict[str, Any]:
    """Return the JSON record of `optimizer`: its name and its `stored_keys`."""
    name = next(name for name, optimizer_class in OPTIMIZERS.items() if isinstance(optimizer, optimizer_class))
    return {"name": name} | {key: getattr(optimizer, key) for key in optimizer.stored_keys}


def deserialize_optimizer(record: dict[str, Any]) -> Optimizer:
    """Return the optimiser that `serialize_optimizer` wrote as `record`."""
    optimizer_class = OPTIMIZERS[record["name"]]
    return optimizer_class(**{key: record[key] for key in optimizer_class.stored_keys})
