import numpy as np
import pytest

import xiphias as xi
from xiphias.datasets.sentinels import detect_sentinels

RNG = np.random.default_rng(0)
LOGBOOK = xi.simulate(400)


@pytest.mark.parametrize(
    ("values", "sentinel", "count"),
    [
        (LOGBOOK.sst, -999, 1),
        (LOGBOOK.sst, -9, 1),
        (LOGBOOK.sst, 99.9, 2),
        (LOGBOOK.depth, 9999, 1),
        (LOGBOOK.depth, -9, 1),
        (LOGBOOK.sla, -9, 1),
        (LOGBOOK.sla, 9.96921e36, 1),
        (LOGBOOK.swordfish, 999, 1),
        (RNG.uniform(-4, 12, 400), -9, 40),
        (RNG.uniform(-20, 12, 400).round(2), -9, 40),
        (-LOGBOOK.depth, -999, 30),
    ],
)
def test_implausible_sentinel_is_detected(values, sentinel, count):
    assert detect_sentinels(np.r_[values, [sentinel] * count]) == {sentinel: count}


@pytest.mark.parametrize(
    "values",
    [
        np.r_[LOGBOOK.hooks, 999],
        np.r_[LOGBOOK.depth, 999, 999],
        np.arange(1.0, 10_000),
        np.arange(-9.0, 10).repeat(20),
        np.r_[RNG.normal(0, 3, 400).round(), -9],
        np.r_[RNG.lognormal(2, 0.9, 400).round().clip(0, 75), 99],
        np.r_[RNG.uniform(-30, 10, 400).round(), -9],
    ],
)
def test_plausible_measurement_is_not_a_sentinel(values):
    assert detect_sentinels(values) == {}
