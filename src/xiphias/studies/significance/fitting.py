"""From the tested rows to score statistics: fit a null model, whiten with it, and score the features."""

from dataclasses import dataclass, replace

import numpy as np

from xiphias._typing import Floats
from xiphias.studies.significance.coordinates import MAX_COORDINATE_ROWS, CoordinateInputs, select_local_kernels
from xiphias.studies.significance.covariance import CovarianceModel, factorize_covariance, fit_variances, whiten_columns
from xiphias.studies.significance.features import Columns, Feature, FeatureSet, build_features
from xiphias.studies.significance.kernels import Dependence
from xiphias.studies.significance.null_model import (
    TargetKind,
    build_null_model,
    collect_input_effects,
    transform_target,
)
from xiphias.studies.significance.row_selection import build_clusterings, select_blocks
from xiphias.studies.significance.scoring import ScoreTest


@dataclass(frozen=True)
class Sample:
    """The tested rows, in random order. `values` and `exposure` have shape (row_count,)."""

    values: Floats
    kind: TargetKind
    exposure: Floats
    inputs: Columns
    sort_inputs: Columns
    base: Columns
    dependence: Dependence


@dataclass(frozen=True)
class FittedTest:
    """A fitted null model and its scores. `statistics` holds the target's statistic, then that of each sign flip."""

    model: CovarianceModel
    variances: Floats
    targets: Floats
    feature_set: FeatureSet
    test: ScoreTest
    statistics: Floats

    @property
    def leading_feature(self) -> Feature:
        """The feature that contributes most to the target's statistic."""
        contributions = self.test.evidence[0] + np.log(self.test.weights)
        return self.test.features[int(contributions[: len(self.test.features)].argmax())]


def fit_score_test(
    sample: Sample, flip_count: int, rng: np.random.Generator, coordinate_inputs: CoordinateInputs | None = None
) -> FittedTest | None:
    """Score the inputs of `sample`, or return None if they or the target are constant.

    With `coordinate_inputs`, the null model keeps only the dependence that they cannot express.
    """
    block_rng, feature_rng, flip_rng = rng.spawn(3)
    values, dependence = sample.values, sample.dependence
    feature_set = build_features(sample.inputs, feature_rng)
    if feature_set is None or np.ptp(values) <= 1e-12 * np.abs(values).max():
        return None
    targets = transform_target(values, sample.kind)
    model = build_null_model(targets, dependence, sample.inputs, sample.sort_inputs, sample.base, sample.exposure)
    if coordinate_inputs is not None:
        model = replace(model, kernels=select_local_kernels(model.kernels, dependence, coordinate_inputs))
    effects = collect_input_effects(feature_set, targets, sample.sort_inputs)
    variances = fit_variances(model, targets, select_blocks(dependence, len(values), block_rng), effects)
    factor = factorize_covariance(model, variances)
    whitened, innovations = whiten_columns(factor, feature_set.values), whiten_columns(factor, targets)
    if coordinate_inputs is not None and coordinate_inputs.spatial:
        dependence = replace(dependence, positions=None)
    clusterings = build_clusterings(dependence, len(values))
    test = ScoreTest(feature_set, whitened, innovations, clusterings, flip_count, flip_rng)
    return FittedTest(model, variances, targets, feature_set, test, test.compute_statistics(test.evidence))


def fit_coordinate_test(
    sample: Sample, coordinate_inputs: CoordinateInputs, flip_count: int, rng: np.random.Generator
) -> FittedTest | None:
    """Score `coordinate_inputs` on at most MAX_COORDINATE_ROWS rows, or return None if there are none."""
    rows = np.arange(min(len(sample.values), MAX_COORDINATE_ROWS))
    subset = Sample(
        sample.values[rows],
        sample.kind,
        sample.exposure[rows],
        sample.inputs.select_columns(coordinate_inputs.names).select_rows(rows),
        sample.sort_inputs.select_columns(coordinate_inputs.names).select_rows(rows),
        sample.base.select_rows(rows),
        sample.dependence.select_rows(rows),
    )
    return fit_score_test(subset, flip_count, rng, coordinate_inputs)
