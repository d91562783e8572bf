"""Distributions of a catch around its mean: selection, variance, deviance, estimation and distribution function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import scipy  # its submodules load on first use, which prediction never needs

from xiphias._typing import Floats
from xiphias.errors import InputError, check_choice
from xiphias.losses import LOSSES, LossName

type FamilyName = Literal["auto", "gaussian", "poisson", "negative_binomial", "tweedie", "gamma"]

FAMILY_NAMES: tuple[FamilyName, ...] = get_args(FamilyName.__value__)

_POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0}
_SIZE_BOUNDS = (1e-3, 1e6)
_POWER_BOUNDS = (1.05, 1.95)  # the Tweedie density is multimodal near 1, and has no zeros at 2
_MAX_ESTIMATION_ROW_COUNT = 4000


@dataclass(frozen=True)
class Family:
    """A distribution with variance ``dispersion * V(mean)``.

    Attributes
    ----------
    name : {"gaussian", "poisson", "negative_binomial", "tweedie", "gamma"}
        V is 1, μ, μ + μ²/k, μ^p and μ² respectively.
    parameter : float or None
        The size k or the power p.
    dispersion : float
        The factor φ. For counts it is Pearson's statistic, and is not part of the distribution.
    """

    name: FamilyName
    parameter: float | None = None
    dispersion: float = 1.0

    @classmethod
    def create_default(cls, name: FamilyName) -> Family:
        """Return the family with the default parameter of its loss."""
        parameter = LOSSES[cls(name).loss].parameter
        return cls(name, parameter.default if parameter else None)

    @property
    def loss(self) -> LossName:
        """The loss that is this family's negative log-likelihood."""
        loss: Any = "squared" if self.name == "gaussian" else self.name
        return loss

    @property
    def is_discrete(self) -> bool:
        """Whether the values are counts."""
        return self.name in ("poisson", "negative_binomial")

    @property
    def _shape(self) -> float:
        return _POWERS[self.name] if self.parameter is None else self.parameter

    def __str__(self) -> str:
        if self.name == "negative_binomial":
            return f"negative binomial (size {self.parameter:.3g})"
        power = f"power {self.parameter:.2f}, " if self.parameter else ""
        return f"{'gamma' if self.name == 'gamma' else self.name.title()} ({power}dispersion {self.dispersion:.3g})"

    def compute_variance(self, mean: Floats) -> Floats:
        """Return V(mean), without the dispersion."""
        return mean + mean**2 / self._shape if self.name == "negative_binomial" else mean**self._shape

    def compute_derivatives(self, y: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """Return the first and second derivatives of half the deviance with respect to log(mean)."""
        excess_power = mean / (mean + self._shape) if self.name == "negative_binomial" else self._shape - 1
        factor = mean / self.compute_variance(mean)
        return factor * (mean - y), factor * (mean + excess_power * (y - mean))

    def compute_deviance(self, y: Floats, mean: Floats) -> Floats:
        """Return each row's deviance, without the dispersion. It is 0 where `mean` equals `y`."""
        k = p = self._shape
        match self.name:
            case "gaussian":
                return (y - mean) ** 2
            case "poisson":
                return 2 * scipy.special.kl_div(y, mean)
            case "negative_binomial":
                return 2 * (scipy.special.rel_entr(y, mean) - (y + k) * np.log1p((y - mean) / (mean + k)))
            case "gamma":
                return 2 * (y / mean - 1 - np.log(y / mean))
        return 2 * (y ** (2 - p) / ((1 - p) * (2 - p)) + mean ** (1 - p) * (y / (p - 1) + mean / (2 - p)))

    def compute_cdf(self, y: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """Return P(Y < y) and P(Y <= y) for each row."""
        k = p = self._shape
        if self.is_discrete:
            counts = np.array([np.maximum(y - 1, 0), y])
            if self.name == "poisson":
                below, at = scipy.special.pdtr(counts, mean)
            else:
                below, at = scipy.special.betainc(k, counts + 1, k / (k + mean))
        elif self.name == "gaussian":
            return (scipy.special.ndtr((y - mean) / self.dispersion**0.5),) * 2
        elif self.name == "gamma":
            below = at = scipy.special.gammainc(1 / self.dispersion, y / (self.dispersion * mean))
        else:
            below = at = _compute_tweedie_cdf(y, mean, p, self.dispersion)
        return np.where(y > 0, below, 0.0), at


def select_family(family: FamilyName, y: Floats, target: str, locate_row: Callable[[int], str]) -> FamilyName:
    """Resolve "auto" from the values of `y`, or check that they are in the domain of the named family.

    `target` is the column's name, and `locate_row` formats the location of an element of `y`.
    """
    check_choice("family", family, FAMILY_NAMES)
    is_negative, is_fraction, is_zero = y < 0, y % 1 != 0, y == 0
    if family == "auto":
        if is_negative.any():
            return "gaussian"
        return "negative_binomial" if not is_fraction.any() else "tweedie" if is_zero.any() else "gamma"
    for is_invalid, applies, domain, remedy in (
        (is_negative, family != "gaussian", "no negative value", "leave it empty if it is unknown"),
        (is_fraction, Family(family).is_discrete, "whole numbers", "use family='tweedie'"),
        (is_zero, family == "gamma", "values above 0", "use family='tweedie', which allows zeros"),
    ):
        if applies and is_invalid.any():
            index = int(is_invalid.argmax())
            raise InputError(
                f"target={target!r} is {y[index]:g} in {locate_row(index)}, and family={family!r} requires {domain}. "
                f"Correct the cell, or {remedy}."
            )
    return family


def estimate_family(name: FamilyName, y: Floats, mean: Floats, parameter: float | None = None) -> Family:
    """Estimate the dispersion, and `parameter` unless it is given, from `y` and its fitted `mean`."""
    if name in ("tweedie", "negative_binomial"):
        rows = np.random.default_rng(0).permutation(len(y))[:_MAX_ESTIMATION_ROW_COUNT]
        if name == "tweedie":
            return _estimate_tweedie(y[rows], mean[rows], parameter)
        parameter = parameter or _estimate_size(y[rows], mean[rows])
    family = Family(name, parameter)
    if name == "gamma":  # Thom's approximation to maximum likelihood, which one large ratio does not dominate
        deviance = family.compute_deviance(y, mean).mean()
        dispersion = 2 * deviance / (1 + np.sqrt(1 + 2 * deviance / 3))
    else:
        dispersion = np.mean((y - mean) ** 2 / family.compute_variance(mean))
    return Family(name, parameter, max(float(dispersion), 1e-12))


def _estimate_size(y: Floats, mean: Floats) -> float:
    def compute_loss(log_size: float) -> float:
        k = np.exp(log_size)
        return np.sum(scipy.special.betaln(k, y + 1) + np.log(k + y) + k * np.log1p(mean / k) + y * np.log1p(k / mean))

    return float(
        np.exp(scipy.optimize.minimize_scalar(compute_loss, bounds=np.log(_SIZE_BOUNDS), options={"xatol": 1e-3}).x)
    )


def _estimate_tweedie(y: Floats, mean: Floats, fixed_power: float | None) -> Family:
    # In units of the mean, the two parameters are nearly orthogonal, and the result does not depend on the units.
    unit = float(mean.mean())
    y, mean = y / unit, mean / unit
    start = np.log(max(Family("tweedie", 1.5).compute_deviance(y, mean).mean(), 1e-6))
    power, log_dispersion = scipy.optimize.minimize(
        lambda point: -_compute_tweedie_log_density(y, mean, point[0], np.exp(point[1])).mean(),
        [fixed_power or 1.5, start],
        method="L-BFGS-B",
        bounds=[(fixed_power, fixed_power) if fixed_power else _POWER_BOUNDS, (start - 4, start + 4)],
        options={"ftol": 1e-6, "eps": 1e-5},
    ).x.tolist()
    return Family("tweedie", power, float(np.exp(log_dispersion)) * unit ** (2 - power))


def _decompose_tweedie(mean: Floats, power: float, dispersion: float) -> tuple[Floats, float, Floats]:
    """A Tweedie value is a Poisson sum of gamma terms. Return the expected term count, and their shape and scale."""
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    return rate, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def _list_term_counts(center: Floats, step: Floats, radius: int) -> Floats:
    """Return positive term counts around `center`, of shape (2 * radius + 1, row_count)."""
    return np.maximum(np.round(center) - radius * step, 1.0) + np.arange(2 * radius + 1)[:, None] * step


def _compute_tweedie_log_density(y: Floats, mean: Floats, power: float, dispersion: float) -> Floats:
    rate, shape, scale = _decompose_tweedie(mean, power, dispersion)
    log_density, is_positive = -rate, y > 0
    y, rate, scale = y[is_positive], rate[is_positive], scale[is_positive]
    # The terms form a smooth peak, so a wide one is summed with a stride.
    peak = y ** (2 - power) / (dispersion * (2 - power))
    step = np.maximum(np.floor(np.sqrt(peak * (power - 1)) / 1.2), 1.0)
    counts = _list_term_counts(peak, step, 13)
    terms = counts * (np.log(rate) + shape * np.log(y / scale))
    terms -= scipy.special.gammaln(counts + 1) + scipy.special.gammaln(counts * shape)
    log_density[is_positive] += scipy.special.logsumexp(terms, axis=0) + np.log(step / y) - y / scale
    return log_density


def _compute_tweedie_cdf(y: Floats, mean: Floats, power: float, dispersion: float) -> Floats:
    rate, shape, scale = _decompose_tweedie(mean, power, dispersion)
    cdf, is_positive = np.exp(-rate), y > 0
    y, rate, scale = y[is_positive], rate[is_positive], scale[is_positive]
    step = np.ceil(np.sqrt(rate) / 6)
    counts = _list_term_counts(rate, step, 32)
    probabilities = step * np.exp(counts * np.log(rate) - rate - scipy.special.gammaln(counts + 1))
    cdf[is_positive] += (probabilities * scipy.special.gammainc(counts * shape, y / scale)).sum(axis=0)
    return np.minimum(cdf, 1.0)
