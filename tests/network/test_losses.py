"""The likelihood losses of an exp output: their values, their parameter and their target domain."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mean_tweedie_deviance

import xiphias as xi

RNG = np.random.default_rng(0)
X, OFFSET = RNG.normal(size=(4000, 2)), RNG.normal(0, 0.5, 4000)
MEAN = np.exp(1.0 + X @ [0.7, -0.4] + OFFSET)
COUNTS, WEIGHTS = RNG.negative_binomial(2.5, 2.5 / (2.5 + MEAN)), RNG.gamma(2.0, MEAN / 2.0)
CASES = [
    ("negative_binomial", 2.5, COUNTS, lambda y, mean: -stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + mean)).mean()),
    ("tweedie", 1.3, COUNTS, lambda y, mean: mean_tweedie_deviance(y, mean, power=1.3) / 2),
    ("gamma", None, WEIGHTS, lambda y, mean: -stats.expon.logpdf(y, scale=mean).mean()),
]


@pytest.mark.parametrize(("loss", "parameter", "y", "compute_reference"), CASES, ids=[case[0] for case in CASES])
def test_loss_matches_reference_up_to_a_constant_and_recovers_the_mean(loss, parameter, y, compute_reference):
    network = xi.Network([2, 1], output="exp", loss=loss, loss_parameter=parameter, normalize=False, seed=0)
    differences = []
    for _ in range(2):
        reference = compute_reference(y, network.predict(X, OFFSET))
        differences.append(network.loss_and_gradient(X, y, OFFSET)[0] - reference)
        network.train(X, y, xi.LBFGS(), offset=OFFSET)
    assert_allclose(*differences, atol=1e-10)
    assert_allclose(network.parameters, [0.7, -0.4, 1.0], atol=0.04)


@pytest.mark.parametrize("loss", ["negative_binomial", "tweedie", "gamma"])
@pytest.mark.parametrize("logit", [-1000.0, -40.0, 40.0, 1000.0])
def test_loss_matches_oracle_at_extreme_logits(loss, logit):
    results = []
    for backend in ("cython", "numpy"):
        network = xi.Network([2, 1], output="exp", loss=loss, backend=backend, seed=0)
        results.append(np.hstack(network.loss_and_gradient(X[:9], WEIGHTS[:9], offset=logit)))
    assert np.isfinite(results).all()
    assert_allclose(*results, rtol=1e-11)


def test_loss_parameter_survives_save_and_load(tmp_path):
    xi.Network([2, 1], output="exp", loss="tweedie", loss_parameter=1.25).save(tmp_path / "network.npz")
    assert "loss='tweedie', loss_parameter=1.25" in repr(xi.Network.load(tmp_path / "network.npz"))


@pytest.mark.parametrize(
    ("loss", "parameter"),
    [
        ("tweedie", 1),
        ("tweedie", 2.0),
        ("tweedie", "1.5"),
        ("negative_binomial", 0),
        ("negative_binomial", np.nan),
        ("poisson", 1.5),
    ],
)
def test_network_rejects_invalid_loss_parameter(loss, parameter):
    with pytest.raises(xi.InputError, match="loss_parameter"):
        xi.Network([2, 1], output="exp", loss=loss, loss_parameter=parameter)


def test_gamma_loss_rejects_zero_target_by_row():
    with pytest.raises(xi.InputError, match=r"y contains 0 at row 2.*tweedie"):
        xi.Network([2, 1], output="exp", loss="gamma").train(X[:3], [1.0, 2.0, 0.0])


def test_sweep_varies_and_stores_loss_parameter(tmp_path):
    grid = {"hidden": [()], "output": ["exp"], "loss": ["tweedie"], "loss_parameter": [1.2, 1.8], "epochs": [20]}
    first, resumed = (xi.sweep(X[:200], COUNTS[:200], grid, seeds=1, store=tmp_path / "runs.db") for _ in range(2))
    assert sorted(resumed.summary["loss_parameter"]) == [1.2, 1.8]
    assert resumed.summary["test_rms"].tolist() == first.summary["test_rms"].tolist()
    assert first.summary["test_rms"].nunique() == 2
    with pytest.raises(xi.InputError, match="requires targets above 0"):
        xi.sweep(X[:200], COUNTS[:200], {"output": ["exp"], "loss": ["poisson", "gamma"]})
