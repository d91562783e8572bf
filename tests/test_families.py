"""Selection, estimation, deviance and distribution function of each family."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mean_tweedie_deviance

from xiphias import InputError
from xiphias.families import Family, estimate_family, select_family

MEAN = np.random.default_rng(0).lognormal(1, 0.8, 4000)
FAMILIES = [
    Family("poisson"),
    Family("negative_binomial", 1.7),
    Family("tweedie", 1.6, 4.0),
    Family("tweedie", 1.2, 1.5),
    Family("gamma", None, 0.6),
]


def draw_values(family, mean=MEAN):
    rng, dispersion, k = np.random.default_rng(1), family.dispersion, family.parameter
    if family.name == "tweedie":
        term_counts = rng.poisson(mean ** (2 - k) / (dispersion * (2 - k)))
        return rng.gamma(term_counts * (2 - k) / (k - 1), dispersion * (k - 1) * mean ** (k - 1))
    if family.name == "gamma":
        return rng.gamma(1 / dispersion, dispersion * mean)
    return (rng.poisson(mean) if k is None else rng.negative_binomial(k, k / (k + mean))).astype(float)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_estimate_recovers_parameter_and_dispersion(family):
    estimate = estimate_family(family.name, draw_values(family), MEAN)
    assert (estimate.parameter or 0) == pytest.approx(family.parameter or 0, rel=0.1 if family.is_discrete else 0.02)
    assert estimate.dispersion == pytest.approx(family.dispersion, rel=0.1)


@pytest.mark.parametrize("family", [*FAMILIES, Family("tweedie", 1.5, 0.002)], ids=str)
def test_randomized_cdf_is_uniform(family):
    below, at = family.compute_cdf(draw_values(family), MEAN)
    probabilities = below + np.random.default_rng(2).random(len(MEAN)) * (at - below)
    assert stats.kstest(probabilities, "uniform").pvalue > 0.01


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_deviance_and_its_derivatives_match_references(family):
    y, step, k = draw_values(family), 1e-4, family.parameter
    lower, middle, upper = (family.compute_deviance(y, MEAN * np.exp(shift)) / 2 for shift in (-step, 0, step))
    gradient, curvature = family.compute_derivatives(y, MEAN)
    assert_allclose(gradient, (upper - lower) / (2 * step), atol=1e-5)
    assert_allclose(curvature, (upper - 2 * middle + lower) / step**2, atol=1e-4)
    if family.name == "negative_binomial":
        expected = 2 * (stats.nbinom.logpmf(y, k, k / (k + y)) - stats.nbinom.logpmf(y, k, k / (k + MEAN))).mean()
    else:
        expected = mean_tweedie_deviance(y, MEAN, power=k or {"poisson": 1, "gamma": 2}[family.name])
    assert 2 * middle.mean() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0, 3], "negative_binomial"), ([0, 2.5], "tweedie"), ([1, 2.5], "gamma"), ([-1, 2], "gaussian")],
)
def test_auto_follows_the_target(values, expected):
    assert select_family("auto", np.array(values, float), "catch", str) == expected


@pytest.mark.parametrize(
    ("family", "value"), [("poisson", 0.5), ("negative_binomial", -1), ("tweedie", -1), ("gamma", 0)]
)
def test_value_outside_domain_is_reported_by_row(family, value):
    with pytest.raises(InputError, match=f"'catch' is {value} in row 1, and family='{family}'"):
        select_family(family, np.array([2.0, value]), "catch", "row {}".format)
