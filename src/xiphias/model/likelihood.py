"""The target, loss parameter and penalty scale of a negative binomial, Tweedie or gamma training."""

from typing import Any, NamedTuple

import numpy as np

from xiphias._typing import BackendName, Floats
from xiphias.datasets.weights import count_effective_rows
from xiphias.families import Family, estimate_family
from xiphias.losses import LossName
from xiphias.metrics import subsample_rows
from xiphias.network import Network
from xiphias.optimizers import LBFGS
from xiphias.sweeps import TargetArrays

_PILOT_ROW_COUNT, _PILOT_HIDDEN_SIZE, _PILOT_ITERATIONS, _PILOT_DECAY = 1000, 8, 30, 3.0


class Likelihood(NamedTuple):
    target: TargetArrays  # its offset includes the mean rate, so a network starts near that
    loss_parameter: float | None
    penalty_scale: float  # from the summed log-likelihood to the mean loss


def prepare_likelihood(
    loss: LossName, X: Floats, rate: Floats, exposure: Floats, weight: Floats, mean_rate: float, backend: BackendName
) -> Likelihood:
    """Estimate the family from training rows alone, around the means of a small pilot network.

    `rate`, `exposure` and the sample `weight` have shape (row_count,).
    """
    name: Any = loss
    family, y, mean = Family.create_default(name), rate * exposure, mean_rate * exposure
    if not family.is_discrete:  # in units of the mean, the loss does not depend on the table's units
        y, mean = y / mean.mean(), mean / mean.mean()
    offset = np.log(mean)
    rows = subsample_rows(np.arange(len(y)), _PILOT_ROW_COUNT, np.random.default_rng(0))
    if y[rows].any():
        pilot = Network(
            (X.shape[1], _PILOT_HIDDEN_SIZE, 1), "tanh", "exp", loss, normalize=False, backend=backend, seed=0, n_jobs=1
        )
        # The penalty grows with the width, or a wide table's pilot would fit its noise.
        decay = max(_PILOT_DECAY, X.shape[1] / 2) / len(rows)
        pilot.train(X[rows], y[rows], LBFGS(), _PILOT_ITERATIONS, decay, offset=offset[rows], progress=False)
        family = estimate_family(name, y[rows], pilot.predict(X[rows], offset[rows]))
    # As for the squared error, the scale is the variance around the mean rate: here, Pearson's dispersion.
    dispersion = np.average(np.square(y - mean) / family.compute_variance(mean), weights=weight)
    target = TargetArrays(y, weight if np.ptp(weight) > 1e-9 * weight.max() else None, offset)
    return Likelihood(target, family.parameter, float(dispersion / count_effective_rows(weight)))
