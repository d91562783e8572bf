"""The null model: the target's transformation, and everything but the tested inputs that may explain it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from xiphias._typing import Floats
from xiphias.studies.significance.covariance import CovarianceModel
from xiphias.studies.significance.features import (
    MAX_LEVELS,
    Columns,
    FeatureSet,
    center_known_values,
    compute_normal_scores,
    compute_ranks,
    encode_levels,
    select_leading_columns,
    standardize_columns,
)
from xiphias.studies.significance.kernels import (
    ComponentKind,
    Dependence,
    Factor,
    Kernel,
    build_group_level_kernels,
    build_kernels,
)
from xiphias.studies.significance.regions import build_region_kernels
from xiphias.studies.significance.row_order import build_segment_kernels

type TargetKind = Literal["rate", "value", "class"]

MAX_CLASSES = 8
EFFECT_COUNT = 3
RATE_OFFSET = 0.1  # of the mean rate, added before the logarithm
# Whatever a smoother misses of the base's effect on both target and inputs looks like a signal, so it undersmooths.
BASE_INFLATION = 10.0
MAX_SORTED_LAG = 0.075  # of the file's length: longer row lags are confounded with a sort key


@dataclass(frozen=True)
class VarianceComponent:
    """One term of the fitted dependence. It is fitted on the tested rows, so it is not held out.

    Attributes
    ----------
    kind : str
        What the term depends on. "segment" is a run of rows between jumps of the inputs, "region" is an area
        between such jumps, and "independent" is the noise of single rows.
    variance_fraction : float
        Its fraction of the transformed target's variance, after the linear effects of base columns and effort.
    spatial_range, range_days, range_rows : float or None
        Its ranges. `spatial_range` is in the unit of the positions.
    group : str or None
        The name of its group column.
    """

    kind: ComponentKind | Literal["independent"]
    variance_fraction: float
    spatial_range: float | None = None
    range_days: float | None = None
    range_rows: float | None = None
    group: str | None = None


def transform_target(values: Floats, kind: TargetKind) -> Floats:
    """Return standardised columns with light tails, of shape (row_count, output_count). `values` must vary."""
    if kind == "class":
        return standardize_columns(encode_levels(values.astype(np.intp), MAX_CLASSES))
    if kind == "rate":
        limited = np.minimum(values, np.quantile(values[values > 0], 0.99))
        if np.ptp(limited) > 0:
            return standardize_columns(np.log(limited / limited.mean() + RATE_OFFSET)[:, None])
    return standardize_columns(compute_normal_scores(values)[:, None])


def build_null_model(
    targets: Floats, dependence: Dependence, inputs: Columns, sort_inputs: Columns, base: Columns, exposure: Floats
) -> CovarianceModel:
    """Collect the kernels, noise terms and fixed effects. `exposure` has shape (row_count,) and may be constant."""
    kernels = build_kernels(dependence)
    kernels += build_segment_kernels(inputs.drop_columns(sort_inputs.names), dependence)
    kernels += build_region_kernels(inputs, dependence)
    kernels += build_group_level_kernels(kernels, dependence, targets)
    if sort_inputs.names and dependence.row_order is not None:
        max_lag = max(MAX_SORTED_LAG * np.ptp(dependence.row_order), 10)
        kernels = [kernel for kernel in kernels if (kernel.range_rows or 0) <= max_lag]
        kernels = [replace(k, is_adjusted=True) if k.kind in {"row order", "segment"} else k for k in kernels]
    fixed_effects, base_kernels = _build_base_terms(base)
    kernels += base_kernels
    noise_shapes = [np.ones(len(exposure))]
    if np.ptp(exposure) > 0:
        # Both the mean and the variance of a transformed rate depend on the effort, which may follow an input.
        fixed_effects.append(np.log(exposure))
        kernels.append(Kernel("effort", (Factor("linear", _build_bump_basis(exposure)),)))
        relative = (np.median(exposure) / exposure).clip(1e-2, 1e2)
        noise_shapes += [shape / shape.mean() for shape in (np.sqrt(relative), relative)]
    design = np.column_stack([np.ones(len(exposure)), *map(standardize_columns, fixed_effects)])
    return CovarianceModel(kernels, np.array(noise_shapes), design)


def collect_input_effects(feature_set: FeatureSet, targets: Floats, sort_inputs: Columns) -> Floats:
    """Return columns that span any effect of `sort_inputs`, and the main effects that best match `targets`."""
    bases = [_build_bump_basis(values) for values in sort_inputs.numeric.values()]
    bases += [encode_levels(codes, MAX_LEVELS) for codes in sort_inputs.categorical.values()]
    is_main = np.array([len(feature.inputs) == 1 for feature in feature_set.features])
    candidates = feature_set.values[:, is_main]
    indices = select_leading_columns(candidates, targets, EFFECT_COUNT)
    return np.hstack([*bases, candidates[:, indices]])


def collect_base_basis(model: CovarianceModel) -> Floats:
    """Return columns that span the intercept, the fixed effects and the additive effects of the base columns."""
    bases = [model.design]
    for factor in (kernel.factors[0] for kernel in model.kernels if kernel.kind == "base"):
        if factor.function == "linear":
            bases.append(factor.coordinates)
        elif factor.function == "equality":
            bases.append(encode_levels(factor.coordinates[:, 0], MAX_LEVELS))
    return np.hstack(bases)


def describe_components(kernels: Sequence[Kernel], variances: Floats) -> tuple[VarianceComponent, ...]:
    """Return a component for each kernel, then one for all the independent terms."""
    fractions = (variances / variances.sum()).tolist()
    correlated = [
        VarianceComponent(term.kind, fraction, term.spatial_range, term.range_days, term.range_rows, term.group)
        for term, fraction in zip(kernels, fractions, strict=False)
    ]
    return (*correlated, VarianceComponent("independent", sum(fractions[len(kernels) :])))


def _build_bump_basis(values: Floats) -> Floats:
    """Return a basis for smooth functions of one column: Gaussian bumps on its normal scores, with unit row norm."""
    bumps = np.exp(-(((compute_normal_scores(values)[:, None] - np.linspace(-3, 3, 13)) / 0.6) ** 2))
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _build_base_terms(base: Columns) -> tuple[list[Floats], list[Kernel]]:
    """Return the fixed effects, each of shape (row_count,), and the kernels that model a function of `base`."""
    fixed_effects, coordinates, bases, factors = [], [], [], []
    for values in base.numeric.values():
        is_known = ~np.isnan(values)
        distinct = np.unique(values[is_known])
        if not is_known.all():
            fixed_effects.append(1.0 * is_known)
            coordinates.append(2.0 * is_known)
        if len(distinct) < 2:
            continue
        fixed_effects += [compute_normal_scores(values), center_known_values(values, is_known)]
        coordinates.append(standardize_columns(center_known_values(compute_ranks(values), is_known)))
        bases.append(_build_bump_basis(values))
        if len(distinct) <= MAX_LEVELS:  # a year or a month need not act smoothly
            bases.append(0.5 * (values[:, None] == distinct))
    for codes in base.categorical.values():
        factors.append(Factor("equality", codes[:, None]))
        coordinates += list(encode_levels(codes, MAX_LEVELS).T)
    if bases:
        factors.append(Factor("linear", np.hstack(bases) / np.sqrt(len(bases))))
    if coordinates:
        joint = np.column_stack(coordinates)
        factors += [Factor("gaussian", joint, length * len(base.names) ** 0.5) for length in (0.3, 0.8)]
    return fixed_effects, [Kernel("base", (factor,), inflation=BASE_INFLATION) for factor in factors]
