"""The significance test on arrays. Rates are counted over a few seeded tables; benchmarks/ measures them finely."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from xiphias.errors import InputError
from xiphias.studies.significance.features import Columns, Feature
from xiphias.studies.significance.kernels import Dependence
from xiphias.studies.significance.whitened_test import run_whitened_test

ROW_COUNT = 300
TABLE_COUNT = 12


def run_test(target, X, dependence=None, **options):
    inputs = X if isinstance(X, Columns) else Columns({f"x{index}": column for index, column in enumerate(X.T)})
    return run_whitened_test(target, inputs, dependence or Dependence(row_order=np.arange(len(target))), **options)


def count_signals(simulate, table_count=TABLE_COUNT):
    return sum(simulate(np.random.default_rng(seed)).signal for seed in range(table_count))


def draw_table(seed=0, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(row_count, 3)), rng.normal(size=row_count)


def draw_trips(rng):
    trips = np.arange(ROW_COUNT) // 10
    return trips, rng.normal(size=(ROW_COUNT, 4))[trips] + 0.5 * rng.normal(size=(ROW_COUNT, 4))


def draw_fields(rng, coordinates):
    waves = np.cos(coordinates @ rng.normal(size=(coordinates.shape[1], 100)) + rng.uniform(0, 2 * np.pi, 100))
    return waves @ rng.normal(size=(100, 4)) / 7 + 0.2 * rng.normal(size=(len(coordinates), 4))


def simulate_revisited_stations(rng):
    positions = rng.uniform(0, 8, (60, 2))[rng.integers(60, size=ROW_COUNT)]
    fields = draw_fields(rng, positions)
    return run_test(fields[:, 3], fields[:, :3], Dependence(positions))


def simulate_drift_in_time(rng):
    days = rng.uniform(0, 900, ROW_COUNT)
    fields = draw_fields(rng, days[:, None] / 40)
    return run_test(fields[:, 3], fields[:, :3], Dependence(times=days))


def simulate_named_trips(rng):
    trips, values = draw_trips(rng)
    return run_test(values[:, 3], values[:, :3], Dependence(groups={"trip": trips}))


def simulate_drifting_trips_with_little_variation_within(rng):
    trips = np.arange(ROW_COUNT) // 10
    values = rng.normal(size=(30, 4)).cumsum(axis=0)[trips]
    target = values[:, 3] + 0.1 * values[:, 3].std() * rng.normal(size=ROW_COUNT)
    return run_test(target, values[:, :3], Dependence(groups={"trip": trips}, row_order=np.arange(ROW_COUNT)))


def simulate_unnamed_trips(rng):
    _, values = draw_trips(rng)
    return run_test(values[:, 3], values[:, :3])


def simulate_effort_that_follows_an_input(rng):
    X = rng.normal(size=(ROW_COUNT, 3))
    exposure = np.exp(X[:, 0] + 0.3 * rng.normal(size=ROW_COUNT))
    return run_test(rng.poisson(exposure), X, kind="rate", exposure=exposure)


def simulate_shared_base(rng):
    depth = rng.normal(size=ROW_COUNT)
    values = 2 * np.sin(2 * depth)[:, None] + 0.5 * rng.normal(size=(ROW_COUNT, 4))
    return run_test(values[:, 3], values[:, :3], base=Columns({"depth": depth}))


def simulate_rare_class_and_rare_levels(rng):
    inputs = Columns(categorical={"port": rng.integers(25, size=ROW_COUNT)})
    return run_test(rng.random(ROW_COUNT) < 0.04, inputs, kind="class")


@pytest.mark.parametrize(
    "simulate",
    [
        simulate_revisited_stations,
        simulate_drift_in_time,
        simulate_named_trips,
        simulate_drifting_trips_with_little_variation_within,
        simulate_unnamed_trips,
        simulate_effort_that_follows_an_input,
        simulate_shared_base,
        simulate_rare_class_and_rare_levels,
    ],
)
def test_unrelated_inputs_rarely_give_a_signal(simulate):
    """A test at the 5% level exceeds 4 in 24 with probability 0.006."""
    assert count_signals(simulate, 24) <= 4


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (lambda X: X[:, 1], Feature("linear", ("x1",))),
        (lambda X: np.sin(4 * X[:, 2]), Feature("curve", ("x2",))),
        (lambda X: X[:, 0] * X[:, 2], Feature("product", ("x0", "x2"))),
        (lambda X: X.prod(axis=1), Feature("triple product", ("x0", "x1", "x2"))),
    ],
)
def test_effect_is_found_and_attributed(effect, expected):
    _, X, noise = draw_table()
    result = run_test(effect(X) + noise, X)
    assert (result.signal, result.weakest, result.leading_feature) == (True, None, expected)


def test_effect_is_found_in_classes_rates_and_noiseless_values():
    rng, X, noise = draw_table()
    exposure = rng.lognormal(size=ROW_COUNT)
    assert run_test(np.digitize(X[:, 0] + noise, [-1, 1]), X, kind="class").signal
    assert run_test(rng.poisson(0.3 * exposure * np.exp(X[:, 0])), X, kind="rate", exposure=exposure).signal
    assert run_test(X[:, 0], X).signal


def test_effect_is_found_beyond_the_base():
    rng, X, noise = draw_table()
    gear = rng.integers(4, size=ROW_COUNT)
    depth = np.where(rng.random(ROW_COUNT) < 0.1, np.nan, X[:, 2])
    base = Columns({"depth": depth}, {"gear": gear})
    assert run_test(gear + X[:, 2] ** 2 + 0.6 * X[:, 0] + noise, X[:, :2], base=base).signal


@pytest.mark.parametrize("key", ["input", "correlated column", "target"])
def test_sorted_table_keeps_its_signal(key):
    rng, X, noise = draw_table()
    target = 0.5 * X[:, 0] + noise
    keys = {"input": X[:, 0], "correlated column": X[:, 0] + 0.2 * rng.normal(size=ROW_COUNT), "target": target}
    result = run_test(target, X, Dependence(row_order=keys[key].argsort().argsort()))
    assert result.signal
    assert (result.uses_row_order, result.sort_inputs) == ((False, ()) if key == "target" else (True, ("x0",)))


def test_table_sorted_by_a_categorical_input_keeps_its_signal():
    _, _, noise = draw_table()
    gear = np.repeat([2, 0, 1], 100)
    result = run_test(noise + 1.2 * (gear == 0), Columns(categorical={"gear": gear}))
    assert (result.signal, result.sort_inputs) == (True, ("gear",))


@pytest.mark.parametrize(("slope", "expected"), [(0.0, ("x0",)), (1.0, ())])
def test_missing_pattern_is_reported_only_without_an_effect_of_the_values(slope, expected):
    rng, X, noise = draw_table()
    is_missing = rng.random(ROW_COUNT) < 0.3
    target = 1.5 * is_missing + slope * X[:, 0] + noise
    X[is_missing, 0] = np.nan
    result = run_test(target, X)
    assert (result.signal, result.missing_only_inputs) == (True, expected)


@pytest.mark.parametrize("shuffles", [19, 50, 99, 2500])
def test_p_value_follows_from_the_null_skills(shuffles):
    _, X, noise = draw_table()
    result = run_test(noise, X, shuffles=shuffles)
    assert result.null_skills.shape == (shuffles,)
    assert result.p_value == (1 + (result.null_skills >= result.skill).sum()) / (1 + shuffles)
    assert run_test(noise + X[:, 0], X, shuffles=shuffles).p_value == 1 / (1 + shuffles)


def test_result_is_independent_of_thread_count_and_array_order():
    rng, X, noise = draw_table(row_count=700)
    dependence = Dependence(rng.random((700, 2)), row_order=np.arange(700))
    order = rng.permutation(700)
    with threadpool_limits(1):
        expected = run_test(noise, X, dependence)
    with threadpool_limits(2):
        actual = run_test(noise[order], X[order], dependence.select_rows(order))
    assert (actual.skill, actual.weakest, actual.components) == (expected.skill, expected.weakest, expected.components)
    np.testing.assert_array_equal(actual.null_skills, expected.null_skills)


@pytest.mark.parametrize(("missing_count", "expected"), [(40, (260, 40, True)), (290, (300, 0, False))])
def test_rows_without_a_position_are_counted(missing_count, expected):
    rng, X, noise = draw_table()
    positions = rng.random((ROW_COUNT, 2))
    positions[:missing_count] = np.nan
    result = run_test(noise, X, Dependence(positions))
    assert (result.row_count, result.unlocated_row_count, result.uses_positions) == expected


@pytest.mark.parametrize("group_count", [2, 3, 50])
def test_group_with_a_constant_target_is_one_observation(group_count):
    _, X, noise = draw_table()
    codes = np.arange(ROW_COUNT) % group_count
    result = run_test(noise[codes], X, Dependence(groups={"trip": codes}, row_order=np.arange(ROW_COUNT)))
    assert (result.row_count, result.repeated_row_count) == (group_count, ROW_COUNT - group_count)
    assert not result.signal


def test_components_report_the_group_variance():
    components = simulate_named_trips(np.random.default_rng(0)).components
    assert [(component.kind, component.group) for component in components] == [("group", "trip"), ("independent", None)]
    assert components[0].variance_fraction == pytest.approx(0.8, abs=0.1)


def test_constant_target_or_inputs_give_no_signal():
    _, X, noise = draw_table()
    for result in (run_test(np.zeros(ROW_COUNT), X, kind="rate"), run_test(noise, np.full_like(X, np.nan))):
        assert (result.signal, result.p_value, result.weakest) == (False, 1.0, np.inf)


def test_many_inputs_sample_the_products_and_keep_the_main_effects():
    rng, _, noise = draw_table()
    X = rng.normal(size=(ROW_COUNT, 80))
    result = run_test(noise + 0.6 * X[:, 79], X)
    assert result.leading_feature == Feature("linear", ("x79",))
    assert result.product_fraction == pytest.approx(800 / 3160)


def test_effect_of_size_weakest_is_found_about_four_times_in_five():
    _, X, noise = draw_table(1)
    weakest = run_test(noise, X).weakest

    def count_detections(size):
        effect = np.sqrt(size) * X[:, 0] * X[:, 1]
        return count_signals(lambda rng: run_test(effect + np.sqrt(1 - size) * rng.normal(size=ROW_COUNT), X))

    assert count_detections(weakest) >= 7
    assert count_detections(weakest / 4) <= 6


def test_input_determined_by_the_base_is_reported_as_confounded():
    _, X, noise = draw_table()
    assert run_test(noise, X, base=Columns({"depth": 3 * X[:, 1]})).confounded_inputs == ("x1",)


@pytest.mark.parametrize(
    ("row_count", "shuffles", "message"),
    [(29, 99, "at least 30 usable rows"), (30, 18, "shuffles=18"), (30, 99.5, "not an integer")],
)
def test_invalid_size_raises_input_error(row_count, shuffles, message):
    _, X, noise = draw_table(row_count=row_count)
    with pytest.raises(InputError, match=message):
        run_test(noise, X, shuffles=shuffles)
