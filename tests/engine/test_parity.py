"""Parity of every kernel build with the oracle, for every registered activation, loss and optimiser."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xiphias as xi
from tests.engine.problems import KERNELS, ORACLE, OUTPUT_LOSS_PAIRS, create_problem, generate_problems
from xiphias.architecture import ACTIVATIONS, OUTPUTS, Architecture
from xiphias.engine.loader import load_kernel
from xiphias.engine.protocol import Penalty, TrainingOptions
from xiphias.optimizers import OPTIMIZERS, MiniBatchOptimizer

pytestmark = pytest.mark.parametrize("kernel", [load_kernel(kernel) for kernel in KERNELS], ids=KERNELS)

# One instance of every registered optimiser, at a learning rate that is stable on the generated problems.
DEFAULT_OPTIMIZERS = [
    optimizer_class(rate=0.01) if issubclass(optimizer_class, MiniBatchOptimizer) else optimizer_class()
    for optimizer_class in OPTIMIZERS.values()
]
FULL_BATCH_OPTIMIZERS = [optimizer for optimizer in DEFAULT_OPTIMIZERS if not isinstance(optimizer, MiniBatchOptimizer)]


def evaluate_with_gradient(backend, problem, **options):
    gradient = np.empty_like(problem.parameters)
    return *backend.evaluate(*problem, gradient, **options), gradient


@settings(max_examples=200)
@given(generate_problems())
def test_loss_and_gradient_match_oracle(kernel, problem):
    loss, rms, gradient = evaluate_with_gradient(kernel, problem)
    expected_loss, expected_rms, expected_gradient = evaluate_with_gradient(ORACLE, problem)
    assert_allclose([loss, rms], [expected_loss, expected_rms], rtol=1e-12)
    assert_allclose(gradient, expected_gradient, rtol=1e-11, atol=1e-13)
    assert kernel.evaluate(*problem) == (loss, rms)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("output", "loss"), OUTPUT_LOSS_PAIRS)
def test_every_activation_and_loss_matches_oracle_on_tile_online_and_pack_kernels(kernel, activation, output, loss):
    sizes = [4, 5, 3, 1 + OUTPUTS[output].is_multiclass]
    problem = create_problem(Architecture(sizes, activation, output, loss), 20, weighted=True)
    for actual, expected in zip(
        evaluate_with_gradient(kernel, problem), evaluate_with_gradient(ORACLE, problem), strict=True
    ):
        assert_allclose(actual, expected, rtol=1e-11, atol=1e-13)
    optimizer, packed = xi.Backprop(0.01), problem.parameters[None].copy()
    run_options = [TrainingOptions(optimizer, 2, problem.penalty)]
    kernel.train_pack(problem.architecture, packed, problem.scaling, problem.data, run_options)
    expected = problem.run_training(ORACLE, optimizer, 2)[0]
    assert_allclose(problem.run_training(kernel, optimizer, 2)[0], expected, rtol=1e-10, atol=1e-12)
    assert_allclose(packed[0], expected, rtol=1e-10, atol=1e-12)


@settings(max_examples=100)
@given(
    generate_problems(max_layer_size=130),
    st.sampled_from([np.asarray, np.asfortranarray, lambda X: np.repeat(X, 2, 1)[::-1, ::2]]),
)
def test_predictions_match_oracle_for_any_strides(kernel, problem, layout):
    X, offset = layout(problem.data.X), problem.data.offset
    actual, expected = np.empty((2, *problem.data.y.shape))
    assert kernel.create_predictor(*problem[:3]).predict_into(X, offset, actual)
    assert ORACLE.create_predictor(*problem[:3]).predict_into(X, offset, expected)
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)
    if offset is None:
        assert_allclose(
            kernel.create_predictor(*problem[:3]).predict_small_batch(X[-1:]).ravel(),
            expected[-1],
            rtol=1e-12,
            atol=1e-14,
        )


@given(generate_problems())
def test_moments_match_oracle(kernel, problem):
    arguments = problem.data.X, problem.data.weight, problem.data.row_indices
    assert_allclose(kernel.compute_moments(*arguments), ORACLE.compute_moments(*arguments), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "optimizer",
    [
        *DEFAULT_OPTIMIZERS,
        xi.Backprop(0.005, momentum=0.5, shuffle=False),
        xi.Backprop(0.02, momentum=0.9, batch_size=7),
        xi.Adam(0.003, batch_size=20),
        xi.Adam(0.003, batch_size=1000, shuffle=False),
    ],
    ids=str,
)
@given(problem=generate_problems(max_row_count=60))
def test_training_matches_oracle(kernel, optimizer, problem):
    (actual, state, history), (expected, expected_state, expected_history) = (
        problem.run_training(backend, optimizer, 3, validation=problem.data._replace(row_indices=None))
        for backend in (kernel, ORACLE)
    )
    assert history.stop_reason == expected_history.stop_reason
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)
    assert_allclose(history[:3], expected_history[:3], rtol=1e-6, atol=1e-9)
    if optimizer != xi.Backprop(0.01):  # the online kernel stores no velocity without momentum
        assert_allclose(state.vectors, expected_state.vectors, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("optimizer", [*FULL_BATCH_OPTIMIZERS, xi.Adam(0.01, batch_size=150)], ids=str)
def test_training_matches_oracle_after_restarts_and_pair_buffer_wraparound(kernel, optimizer):
    problem = create_problem(Architecture([3, 3, 1], "tanh"), 400, decay=True)
    problem = problem._replace(penalty=Penalty((1e-4, 1e-4)))
    assert_allclose(
        problem.run_training(kernel, optimizer, 25)[0], problem.run_training(ORACLE, optimizer, 25)[0], atol=1e-6
    )


@pytest.mark.parametrize("input_count", [200, 1100])
def test_training_matches_oracle_when_a_batch_spans_several_tiles(kernel, input_count):
    problem, optimizer = (
        create_problem(Architecture([input_count, 2, 1], "tanh"), 333, weighted=True),
        xi.Adam(batch_size=150),
    )
    assert_allclose(
        problem.run_training(kernel, optimizer, 2)[0], problem.run_training(ORACLE, optimizer, 2)[0], atol=1e-9
    )


@given(generate_problems(max_layer_size=14, max_row_count=30, sparsity=False), st.integers(1, 35))
def test_packed_runs_match_oracle_and_are_bitwise_independent(kernel, problem, run_count):
    architecture, initial_parameters, scaling, data, penalty = problem
    no_penalty = Penalty((0.0,) * architecture.depth)
    run_options = [
        TrainingOptions(xi.Backprop(0.002 * (1 + run % 4), 0.3 * (run % 3)), 2, penalty if run % 2 else no_penalty)
        for run in range(run_count)
    ]
    initial_parameter_rows = initial_parameters * np.linspace(0.5, 1, run_count)[:, None]
    packed = initial_parameter_rows.copy()
    assert not any(kernel.train_pack(architecture, packed, scaling, data, run_options))
    for run in {0, run_count // 2, run_count - 1}:
        single, expected = initial_parameter_rows[[run]], initial_parameter_rows[[run]]
        kernel.train_pack(architecture, single, scaling, data, [run_options[run]])
        ORACLE.train_pack(architecture, expected, scaling, data, [run_options[run]])
        assert_array_equal(packed[run], single[0])
        assert_allclose(single, expected, rtol=1e-10, atol=1e-12)


def test_diverged_run_does_not_affect_its_pack(kernel):
    architecture, initial_parameters, scaling, data, penalty = create_problem(
        Architecture([3, 4, 1], "relu", "linear"), 200
    )
    run_options = [TrainingOptions(xi.Backprop(rate), 3, penalty) for rate in (0.01, 1e6, 0.01)]
    packed, single = np.tile(initial_parameters, (3, 1)), initial_parameters[None].copy()
    assert kernel.train_pack(architecture, packed, scaling, data, run_options) == [False, True, False]
    kernel.train_pack(architecture, single, scaling, data, run_options[:1])
    assert_array_equal(packed, [single[0], initial_parameters, single[0]])


def test_training_is_bitwise_equal_for_any_thread_count(kernel):
    problem = create_problem(Architecture([21, 37, 2], "tanh"), 110_003, weighted=True, decay=True)
    serial, parallel = (problem.run_training(kernel, xi.LBFGS(), 2, threads=threads)[0] for threads in (1, 3))
    assert_array_equal(serial, parallel)
    assert_allclose(
        evaluate_with_gradient(kernel, problem, threads=2)[2], evaluate_with_gradient(ORACLE, problem)[2], atol=1e-13
    )


@pytest.mark.parametrize(
    ("output", "exact"), [("sigmoid", lambda z: 1 / (1 + np.exp(-z))), ("tanh", np.tanh), ("exp", np.exp)]
)
def test_activations_have_full_float64_accuracy(kernel, output, exact):
    z = np.geomspace(1e-12, 299, 20_000)
    z = np.concatenate([z, -z])[:, None]
    architecture = Architecture([1, 1], output=output, bias=False)
    actual = np.empty_like(z)
    kernel.create_predictor(architecture, np.ones(1), xi.Network([1, 1]).scaling).predict_into(z, None, actual)
    assert_allclose(actual, exact(z.astype(np.longdouble)).astype(float), rtol=1e-15)


@pytest.mark.parametrize(("output", "loss"), OUTPUT_LOSS_PAIRS)
def test_loss_and_gradient_are_finite_for_extreme_logits(kernel, output, loss):
    problem = create_problem(Architecture([1, 2], output=output, loss=loss, bias=False), 9)
    problem = problem._replace(parameters=np.array([1000.0, -1000.0]))
    for actual, expected in zip(
        evaluate_with_gradient(kernel, problem), evaluate_with_gradient(ORACLE, problem), strict=True
    ):
        assert np.isfinite(actual).all()
        assert_allclose(actual, expected, rtol=1e-11, atol=1e-13)


def test_evaluate_rejects_mismatched_shapes(kernel):
    architecture, parameters, scaling, data, _ = create_problem(Architecture([3, 2, 1]), 10)
    for invalid_fields in (
        {"y": data.y[:5]},
        {"X": data.X[:, :2].copy()},
        {"weight": np.ones(3)},
        {"row_indices": np.array([10])},
    ):
        with pytest.raises((ValueError, IndexError)):
            kernel.evaluate(architecture, parameters, scaling, data._replace(**invalid_fields))
    with pytest.raises(ValueError, match="vector of 11"):
        kernel.evaluate(architecture, parameters[1:], scaling, data)
