"""One record per loss. The equations are in engine/kernels/losses.pxi and engine/oracle/equations.py."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

from xiphias.errors import InputError

type LossName = Literal["squared", "cross_entropy", "poisson", "negative_binomial", "tweedie", "gamma"]


class LossParameter(NamedTuple):
    """The scalar that a loss's equations take. `minimum` and `maximum` are exclusive."""

    description: str
    default: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class Loss:
    """The properties of a loss function.

    Attributes
    ----------
    outputs : tuple of str or None, default None
        The output activations that the loss is defined for. None allows all.
    requirement : str, default ""
        Why `outputs` is restricted, as a verb phrase for error messages.
    is_classification : bool, default False
        Whether the targets are class probabilities.
    parameter : LossParameter or None, default None
        The meaning, default and range of `loss_parameter`. None if the loss takes none.
    requires_positive_target : bool, default False
        Whether a target of 0 is outside the loss's domain.
    """

    outputs: tuple[str, ...] | None = None
    requirement: str = ""
    is_classification: bool = False
    parameter: LossParameter | None = None
    requires_positive_target: bool = False

    def supports_output(self, output: str) -> bool:
        """Return whether the loss is defined for the output activation named `output`."""
        return self.outputs is None or output in self.outputs


LOSSES: dict[str, Loss] = {
    "squared": Loss(),
    "cross_entropy": Loss(("sigmoid", "softmax"), "compares probabilities", is_classification=True),
    "poisson": Loss(("exp",), "needs a positive rate"),
    "negative_binomial": Loss(
        ("exp",), "needs a positive rate", parameter=LossParameter("the size k", 1.0, 1e-12, 1e12)
    ),
    "tweedie": Loss(("exp",), "needs a positive rate", parameter=LossParameter("the power p", 1.5, 1.0, 2.0)),
    "gamma": Loss(("exp",), "needs a positive rate", requires_positive_target=True),
}


def validate_loss_parameter(loss: str, value: object) -> float | None:
    """Return `value` as a float, or the loss's default if it is None. Return None if the loss takes no parameter."""
    parameter = LOSSES[loss].parameter
    if value is None:
        return parameter.default if parameter else None
    if parameter is None:
        names = " or ".join(repr(name) for name, record in LOSSES.items() if record.parameter)
        raise InputError(f"loss={loss!r} takes no parameter, but loss_parameter={value!r}. Omit it, or use {names}.")
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not parameter.minimum < float(value) < parameter.maximum
    ):
        raise InputError(
            f"loss_parameter is {parameter.description} of loss={loss!r}, and must be above {parameter.minimum:g} and "
            f"below {parameter.maximum:g}, not {value!r:.60}. Try {parameter.default:g}."
        )
    return float(value)
