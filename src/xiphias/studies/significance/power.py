"""The minimum detectable effect: the weakest relation, simulated on the user's own inputs, that the test finds."""

from bisect import bisect_left

import numpy as np

from xiphias._typing import Floats
from xiphias.studies.significance.features import FeatureSet
from xiphias.studies.significance.scoring import ScoreTest, draw_signs

# Fractions of the variance, each about 1.25 times the last: 0.01% to 80%.
EFFECT_SIZES = tuple(float(f"{size:.2g}") for size in np.geomspace(0.0001, 0.8, 41))
SIMULATION_COUNT = 60
# A refitted covariance would absorb a part of the effect, so 80% power needs more in the simulation.
SIMULATED_POWER = 0.9
MIN_EFFECTIVE_ROWS = 30


def find_minimum_detectable_effect(
    test: ScoreTest,
    feature_set: FeatureSet,
    targets: Floats,
    base_basis: Floats,
    critical_skill: float,
    rng: np.random.Generator,
) -> float:
    """Return the least fraction of variance at which a simulated effect is found four times in five.

    Whitening is linear, so a simulated target's innovations are a whitened feature plus the real innovations with
    their signs flipped. No factorisation is repeated.

    Parameters
    ----------
    test : ScoreTest
    feature_set : FeatureSet
        The features of `test`. An effect is a product of two inputs, or the only input.
    targets : ndarray of shape (row_count, output_count)
        The transformed target.
    base_basis : ndarray of shape (row_count, column_count)
        Variances are those of the residuals on these columns, which include the intercept.
    critical_skill : float
        The statistic above which the test reports a signal.
    rng : numpy.random.Generator

    Returns
    -------
    float
        One of EFFECT_SIZES, or infinity if none is detected.
    """
    row_count, output_count = targets.shape
    indices = rng.choice(_select_effect_features(feature_set), SIMULATION_COUNT)
    columns = np.hstack([feature_set.values[:, indices], targets])
    residuals = columns - base_basis @ np.linalg.lstsq(base_basis, columns, rcond=1e-6)[0]
    feature_deviations = residuals[:, :SIMULATION_COUNT].std(axis=0).clip(0.1)
    directions = rng.standard_normal((SIMULATION_COUNT, output_count))
    directions *= np.sqrt(residuals[:, SIMULATION_COUNT:].var(axis=0).sum() / (directions**2).sum(axis=1))[:, None]
    effects = (test.whitened[:, indices] / feature_deviations)[:, :, None] * directions
    noise = draw_signs(SIMULATION_COUNT, row_count, rng).T[:, :, None] * test.innovations[:, None]

    def is_detected(size: float) -> bool:
        evidence = test.compute_evidence(np.sqrt(size) * effects + np.sqrt(1 - size) * noise)
        return bool(np.mean(test.compute_statistics(evidence) > critical_skill) >= SIMULATED_POWER)

    index = bisect_left(EFFECT_SIZES, True, key=is_detected)
    return EFFECT_SIZES[index] if index < len(EFFECT_SIZES) else np.inf


def find_confounded_inputs(test: ScoreTest) -> tuple[str, ...]:
    """Return the inputs whose main effect has less information than MIN_EFFECTIVE_ROWS independent rows give."""
    threshold = min(MIN_EFFECTIVE_ROWS, len(test.whitened) / 4)
    information: dict[str, float] = {}
    for feature, column in zip(test.features, test.whitened.T, strict=True):
        if feature.kind in {"linear", "category"}:
            (name,) = feature.inputs
            information[name] = max(information.get(name, 0.0), float(column @ column))
    return tuple(name for name, value in information.items() if value < threshold)


def _select_effect_features(feature_set: FeatureSet) -> list[int]:
    for kinds in ({"product"}, {"linear", "category"}):
        if indices := [index for index, feature in enumerate(feature_set.features) if feature.kind in kinds]:
            return indices
    return list(range(len(feature_set.features)))
