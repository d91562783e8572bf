"""Score statistics on whitened data, and their null distribution by sign flips."""

from collections.abc import Sequence

import numpy as np

from xiphias._typing import Floats, Indices
from xiphias.studies.significance.features import FeatureSet
from xiphias.studies.significance.kernels import Floats32

INFLUENCE_LIMIT = 1.25  # in root mean squares of the innovations
SHARPNESS = 0.45  # the log Bayes factor of a score z is about SHARPNESS * z**2
POOLED_WEIGHT = 0.1
# Cluster variance ratios up to the threshold are sampling noise. Cluster borders hide a part of larger ones.
INFLATION_THRESHOLD, INFLATION_SLOPE = 1.1, 1.5
MIN_DOMINANT_SCORE = 5.0
_FLIPS_PER_BATCH = 500


def limit_influence(innovations: Floats) -> Floats32:
    """Scale each column to unit mean square and soft-clip it. The function is odd, so symmetry is preserved."""
    scale = np.sqrt(np.mean(innovations**2, axis=0)).clip(1e-12)
    return np.tanh(innovations / (INFLUENCE_LIMIT * scale)).astype(np.float32)


class ScoreTest:
    """Whitened features, against which any innovations can be scored.

    Parameters
    ----------
    feature_set : FeatureSet
    whitened : ndarray of shape (row_count, feature_count)
        The whitened values of `feature_set`.
    innovations : ndarray of shape (row_count, output_count)
        The whitened target.
    clusterings : sequence of sequence of ndarray
        Partitions of the rows into clusters of neighbours.
    flip_count : int
        Number of sign flips in the null distribution.
    rng : numpy.random.Generator

    Attributes
    ----------
    evidence : ndarray of shape (1 + flip_count, feature_count + pool_count)
        The log Bayes factor of each feature and each pool: first for the target, then for each sign flip.
    weights : ndarray of shape (feature_count + pool_count,)
        Their prior weights.
    pools : list of ndarray
        Indices of features that are also scored together, which detects many small effects.
    """

    def __init__(
        self,
        feature_set: FeatureSet,
        whitened: Floats,
        innovations: Floats,
        clusterings: Sequence[Sequence[Indices]],
        flip_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.features, self.innovations = feature_set.features, innovations
        self.whitened = whitened.astype(np.float32)
        self._squares = self.whitened**2
        self._inflation = self._estimate_inflation(feature_set, clusterings)
        self.pools = _find_pools(feature_set)
        pool_weights = np.full(len(self.pools), POOLED_WEIGHT / max(len(self.pools), 1))
        weights = np.concatenate([feature_set.weights, pool_weights])
        self.weights = weights / weights.sum()
        null_evidence, null_sums = self._score_flips(flip_count, rng)
        self._pool_mean, self._pool_deviation = null_sums.mean(axis=0), null_sums.std(axis=0).clip(1e-6)
        null_evidence = np.hstack([null_evidence, self._compute_pool_evidence(null_sums)])
        self.evidence = np.vstack([self.compute_evidence(innovations[:, None]), null_evidence])

    def compute_evidence(self, innovations: Floats) -> Floats:
        """Score innovations of shape (row_count, target_count, output_count); return a row of evidence per target."""
        row_count, target_count, output_count = innovations.shape
        limited = limit_influence(innovations.reshape(row_count, -1)).T
        # The robust variance allows for unequal noise. It is too small where a feature lies on a few rows that hold
        # no rare outcome, and there the homoscedastic variance is the larger.
        homoscedastic = np.outer(np.mean(limited**2, axis=1), self._squares.sum(axis=0))
        variances = np.maximum(limited**2 @ self._squares, homoscedastic).clip(1e-30)
        squared_scores = (limited @ self.whitened) ** 2 / (variances * self._inflation)
        evidence, sums = self._reduce_outputs(squared_scores.reshape(target_count, output_count, -1))
        return np.hstack([evidence, self._compute_pool_evidence(sums)])

    def compute_statistics(self, evidence: Floats, selection: Sequence[int] | slice = slice(None)) -> Floats:
        """Return, for each row of `evidence`, a weighted soft maximum of the absolute scores in `selection`."""
        weights = self.weights[selection] / self.weights[selection].sum()
        selected = evidence[:, selection]
        largest = selected.max(axis=1)
        log_mean = largest + np.log(np.exp((selected - largest[:, None]).clip(-50)) @ weights)
        return np.sqrt(log_mean.clip(0) / SHARPNESS)

    def _estimate_inflation(self, feature_set: FeatureSet, clusterings: Sequence[Sequence[Indices]]) -> Floats:
        """Return a factor on each score's variance, for dependence between neighbours that whitening left.

        The ratio of the cluster-robust to the row-wise variance is noisy for one feature, so it is averaged over
        the features of one input, and over the interactions.
        """
        limited = limit_influence(self._remove_dominant_effect()).T
        is_interaction = np.array([len(feature.inputs) > 1 for feature in self.features])
        ratios = np.zeros(len(self.features))
        for clusters in clusterings:
            sums = np.array([limited[:, rows] @ self.whitened[rows] for rows in clusters])
            variances = np.array([limited[:, rows] ** 2 @ self._squares[rows] for rows in clusters])
            fractions = variances / variances.sum(axis=0).clip(1e-30)
            scatter = ((sums - fractions * sums.sum(axis=0)) ** 2).sum(axis=0)  # centred, so a real effect drops out
            feature_ratios = (scatter / (variances * (1 - fractions)).sum(axis=0).clip(1e-30)).mean(axis=0)
            for mask in (is_interaction, ~is_interaction):
                if mask.any():
                    ratios[mask] = ratios[mask].clip(
                        np.average(feature_ratios[mask], weights=feature_set.weights[mask])
                    )
        return 1 + INFLATION_SLOPE * (ratios - INFLATION_THRESHOLD).clip(0)

    def _remove_dominant_effect(self) -> Floats:
        """Return the innovations without an effect so strong that it would itself scatter the other features' sums."""
        directions = self.whitened / np.sqrt(self._squares.sum(axis=0)).clip(1e-15)
        projections = self.innovations.T @ directions
        scores = np.abs(projections) / np.sqrt(np.mean(self.innovations**2, axis=0)).clip(1e-12)[:, None]
        index = scores.max(axis=0).argmax()
        if scores[:, index].max() < MIN_DOMINANT_SCORE:
            return self.innovations
        return self.innovations - np.outer(directions[:, index], projections[:, index])

    def _score_flips(self, flip_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        limited = limit_influence(self.innovations).T
        variances = (limited**2 @ self._squares).clip(1e-30)
        batches = []
        for start in range(0, flip_count, _FLIPS_PER_BATCH):
            signs = draw_signs(min(_FLIPS_PER_BATCH, flip_count - start), limited.shape[1], rng)
            scores = np.stack([(signs * column) @ self.whitened for column in limited], axis=1)
            batches.append(self._reduce_outputs(scores**2 / variances))
        evidence, sums = zip(*batches, strict=True)
        return np.vstack(evidence), np.vstack(sums)

    def _reduce_outputs(self, squared_scores: Floats) -> tuple[Floats, Floats]:
        """Return each feature's evidence over the outputs, and the cube root of each pool's sum of squared scores."""
        output_count = squared_scores.shape[1]
        if output_count == 1:
            evidence = SHARPNESS * squared_scores[:, 0]
        else:
            evidence = np.asarray(np.logaddexp.reduce(SHARPNESS * squared_scores, axis=1)) - float(np.log(output_count))
        sums = np.empty((len(squared_scores), len(self.pools)), np.float32)
        for index, pool in enumerate(self.pools):
            sums[:, index] = squared_scores[:, :, pool].sum(axis=(1, 2))
        return evidence, np.cbrt(sums)  # nearly normal (Wilson and Hilferty, 1931)

    def _compute_pool_evidence(self, sums: Floats) -> Floats:
        return SHARPNESS * ((sums - self._pool_mean) / self._pool_deviation).clip(0) ** 2


def combine_statistics(first: Floats, second: Floats, second_weight: float) -> Floats:
    """Return the weighted soft maximum of two tests' statistics, on the scale of `compute_statistics`."""
    terms = np.log(1 - second_weight) + SHARPNESS * first**2, np.log(second_weight) + SHARPNESS * second**2
    return np.sqrt(np.logaddexp(*terms).clip(0) / SHARPNESS)


def draw_signs(flip_count: int, row_count: int, rng: np.random.Generator) -> Floats32:
    """Draw independent signs of shape (flip_count, row_count)."""
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-flip_count * row_count // 8)), np.uint8))
    return (1 - 2 * bits[: flip_count * row_count].astype(np.float32)).reshape(flip_count, row_count)


def _find_pools(feature_set: FeatureSet) -> list[list[int]]:
    """Pool the linear features, the linear features with the optima, and the levels of each categorical input."""
    pools: dict[tuple[str, ...], list[int]] = {}
    for index, feature in enumerate(feature_set.features):
        if feature.kind == "category":
            pools.setdefault(("category", *feature.inputs), []).append(index)
        if feature.kind == "linear":
            pools.setdefault(("linear",), []).append(index)
        if feature.kind in {"linear", "optimum"}:
            pools.setdefault(("optimum",), []).append(index)
    return [pool for pool in pools.values() if len(pool) > 2]
