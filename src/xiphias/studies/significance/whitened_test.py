"""The significance test: do the inputs predict the target, beyond what dependence between rows explains?"""

from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from xiphias._typing import Floats, Indices
from xiphias.errors import InputError
from xiphias.studies.significance.coordinates import COORDINATE_WEIGHT, CoordinateInputs
from xiphias.studies.significance.features import Columns, Feature
from xiphias.studies.significance.fitting import Sample, fit_coordinate_test, fit_score_test
from xiphias.studies.significance.kernels import Dependence
from xiphias.studies.significance.null_model import (
    TargetKind,
    VarianceComponent,
    collect_base_basis,
    describe_components,
)
from xiphias.studies.significance.power import find_confounded_inputs, find_minimum_detectable_effect
from xiphias.studies.significance.row_order import drop_target_order, find_sort_inputs
from xiphias.studies.significance.row_selection import MIN_ROWS, select_test_rows
from xiphias.studies.significance.scoring import SHARPNESS, ScoreTest, combine_statistics

SIGNIFICANCE_LEVEL = 0.05
MIN_SHUFFLES, MAX_SHUFFLES = 19, 9999
MIN_FLIPS = 2000
_VALUE_EFFECT_LEVEL = 0.01


@dataclass(frozen=True)
class SignificanceResult:
    """The outcome of `run_whitened_test`.

    Attributes
    ----------
    signal : bool
        Whether `p_value` is at most 0.05.
    p_value : float
        `(1 + count(null_skills >= skill)) / (1 + shuffles)`.
    skill : float
        A weighted soft maximum of the features' absolute z-scores. It is no fraction of variance.
    null_skills : ndarray of shape (shuffles,)
        Evenly spaced order statistics of `skill` under the null hypothesis.
    weakest : float or None
        Without a signal, the minimum detectable effect as a fraction of variance, or infinity.
    components : tuple of VarianceComponent
        The fitted dependence.
    leading_feature : Feature or None
        The feature with the most evidence. None if the target or every input is constant.
    missing_only_inputs : tuple of str
        Inputs whose pattern of missing values is a signal, while their values show none.
    coordinate_only_inputs : tuple of str
        The inputs that are positions or times, if the signal is theirs and no input shows one beyond the dependence.
    confounded_inputs : tuple of str
        Inputs that the dependence or the base all but determines, so that the test cannot see their effect.
    row_count : int
        Rows tested.
    unlocated_row_count : int
        Rows left out for lack of a position or a time.
    repeated_row_count : int
        Rows left out because the target is constant within their groups, of which one row each is tested.
    is_subset : bool
        Whether the rows tested are a random subset of the usable rows.
    uses_positions, uses_times, uses_row_order : bool
        Which dependence the test allowed for.
    sort_inputs : tuple of str
        Inputs by which the table is sorted. If any, slow change down the rows counts as their effect.
    product_fraction : float
        The fraction of the products of two inputs that were scored.
    """

    signal: bool
    p_value: float
    skill: float
    null_skills: Floats = field(repr=False)
    weakest: float | None
    row_count: int
    unlocated_row_count: int
    repeated_row_count: int
    is_subset: bool
    uses_positions: bool
    uses_times: bool
    uses_row_order: bool
    sort_inputs: tuple[str, ...]
    components: tuple[VarianceComponent, ...] = field(default=(), repr=False)
    leading_feature: Feature | None = None
    missing_only_inputs: tuple[str, ...] = ()
    coordinate_only_inputs: tuple[str, ...] = ()
    confounded_inputs: tuple[str, ...] = ()
    product_fraction: float = 1.0


def validate_test_size(row_count: int, shuffles: int) -> None:
    """Raise InputError unless `row_count` and `shuffles` allow a test."""
    if isinstance(shuffles, bool) or not isinstance(shuffles, int | np.integer):
        raise InputError(f"shuffles={shuffles!r} is not an integer. Use one from {MIN_SHUFFLES} to {MAX_SHUFFLES}.")
    if not MIN_SHUFFLES <= shuffles <= MAX_SHUFFLES:
        raise InputError(
            f"shuffles={shuffles} is out of range: with fewer than {MIN_SHUFFLES} the p-value cannot reach "
            f"{SIGNIFICANCE_LEVEL}. Use {MIN_SHUFFLES} to {MAX_SHUFFLES}."
        )
    if row_count < MIN_ROWS:
        raise InputError(f"A study needs at least {MIN_ROWS} usable rows, and this table has {row_count}. Add rows.")


def run_whitened_test(
    target: Floats | Indices,
    inputs: Columns,
    dependence: Dependence,
    *,
    kind: TargetKind = "value",
    exposure: Floats | None = None,
    base: Columns | None = None,
    coordinate_inputs: CoordinateInputs = CoordinateInputs(),  # noqa: B008 - it is immutable
    shuffles: int = 99,
    seed: int = 0,
) -> SignificanceResult:
    """Test whether `inputs` predict `target`, by a score test on covariance-whitened data.

    Parameters
    ----------
    target : ndarray of shape (row_count,)
        Finite values: non-negative catches for "rate", numbers for "value", integer codes from 0 for "class".
    inputs : Columns
        The inputs to test, without the base columns.
    dependence : Dependence
        Positions, times, groups and file order.
    kind : {"rate", "value", "class"}, default "value"
    exposure : ndarray of shape (row_count,), optional
        Positive effort. The test is then of `target / exposure`, adjusted for any effect of the effort itself.
    base : Columns, optional
        Columns whose effect belongs to the null hypothesis.
    coordinate_inputs : CoordinateInputs, default empty
        Those of `inputs` that are positions or times. Their lasting patterns count as a signal.
    shuffles : int, default 99
        Length of `null_skills`, from 19 to 9,999.
    seed : int, default 0

    Returns
    -------
    SignificanceResult
    """
    validate_test_size(len(target), shuffles)
    row_rng, fit_rng, coordinate_rng, power_rng = np.random.default_rng(seed).spawn(4)
    raw_values = np.asarray(target, dtype=float)
    exposure = np.ones(len(target)) if exposure is None else exposure
    values = raw_values if kind == "class" else raw_values / exposure
    selection = select_test_rows(dependence, values, row_rng)
    rows = selection.row_indices
    values, inputs, base = values[rows], inputs.select_rows(rows), (base or Columns()).select_rows(rows)
    dependence = drop_target_order(selection.dependence, raw_values[rows], values, is_nominal=kind == "class")
    sort_inputs = find_sort_inputs(inputs, dependence)
    result = SignificanceResult(
        signal=False,
        p_value=1.0,
        skill=0.0,
        null_skills=np.zeros(shuffles),
        weakest=np.inf,
        row_count=len(rows),
        unlocated_row_count=selection.unlocated_row_count,
        repeated_row_count=selection.repeated_row_count,
        is_subset=selection.is_subset,
        uses_positions=dependence.positions is not None,
        uses_times=dependence.times is not None,
        uses_row_order=dependence.row_order is not None,
        sort_inputs=sort_inputs.names,
    )
    sample = Sample(values, kind, exposure[rows], inputs, sort_inputs, base, dependence)
    stride = -(-MIN_FLIPS // (shuffles + 1))
    flip_count = stride * (shuffles + 1) - 1

    # Threaded BLAS sums in an order that depends on the thread count.
    with threadpool_limits(1, user_api="blas"):
        fit = fit_score_test(sample, flip_count, fit_rng)
        if fit is None:
            return result
        statistics, leading_feature = fit.statistics, fit.leading_feature
        coordinate_fit = fit_coordinate_test(sample, coordinate_inputs, flip_count, coordinate_rng)
        if coordinate_fit is not None:
            statistics = combine_statistics(statistics, coordinate_fit.statistics, COORDINATE_WEIGHT)
        # Every stride-th order statistic gives the p-value of all the flips, rounded up to the grid of `shuffles`.
        skill, null_skills = float(statistics[0]), np.sort(statistics[1:])[stride - 1 :: stride]
        p_value = compute_p_value(skill, null_skills)
        signal = p_value <= SIGNIFICANCE_LEVEL
        critical_skill = float(null_skills[-int(SIGNIFICANCE_LEVEL * (shuffles + 1) + 1e-9)])
        confounded_inputs = find_confounded_inputs(fit.test)
        coordinate_only_inputs: tuple[str, ...] = ()
        if coordinate_fit is not None:
            critical_skill = float(np.sqrt(critical_skill**2 - np.log(1 - COORDINATE_WEIGHT) / SHARPNESS))
            unconfounded = set(coordinate_inputs.names) - set(find_confounded_inputs(coordinate_fit.test))
            confounded_inputs = tuple(name for name in confounded_inputs if name not in unconfounded)
            if signal and compute_p_value(fit.statistics[0], fit.statistics[1:]) > SIGNIFICANCE_LEVEL:
                coordinate_only_inputs, leading_feature = coordinate_inputs.names, coordinate_fit.leading_feature
        weakest = None
        if not signal:
            basis = collect_base_basis(fit.model)
            weakest = find_minimum_detectable_effect(
                fit.test, fit.feature_set, fit.targets, basis, critical_skill, power_rng
            )
        return replace(
            result,
            signal=signal,
            p_value=p_value,
            skill=skill,
            null_skills=null_skills,
            weakest=weakest,
            components=describe_components(fit.model.kernels, fit.variances),
            leading_feature=leading_feature,
            missing_only_inputs=_find_missing_only_inputs(fit.test, critical_skill) if signal else (),
            coordinate_only_inputs=coordinate_only_inputs,
            confounded_inputs=confounded_inputs,
            product_fraction=fit.feature_set.product_fraction,
        )


def compute_p_value(statistic: float, null_statistics: Floats) -> float:
    """Return the Monte Carlo p-value of `statistic`, which counts as one draw from the null distribution."""
    return (1 + int((null_statistics >= statistic).sum())) / (1 + len(null_statistics))


def _find_missing_only_inputs(test: ScoreTest, critical_skill: float) -> tuple[str, ...]:
    names = []
    for index, indicator in enumerate(test.features):
        if indicator.kind != "missing":
            continue
        # The indicator must be a signal with the evidence of every other feature removed.
        alone = np.zeros_like(test.evidence[:1])
        alone[0, index] = test.evidence[0, index]
        if test.compute_statistics(alone)[0] <= critical_skill:
            continue
        (name,) = indicator.inputs
        others = [
            other
            for other, feature in enumerate(test.features)
            if other != index and name in feature.inputs and (len(feature.inputs) == 1 or feature.kind == "product")
        ]
        if others:
            statistics = test.compute_statistics(test.evidence, others)
            if compute_p_value(statistics[0], statistics[1:]) <= _VALUE_EFFECT_LEVEL:
                continue
        names.append(name)
    return tuple(names)
