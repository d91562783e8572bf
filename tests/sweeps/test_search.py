import time

import numpy as np
import pytest
from scipy import stats

import xiphias as xi
from xiphias.sweeps.workload import Workload

SPACE = {"hidden": [(), (4,)], "decay": stats.loguniform(1e-4, 10), "epochs": 32}
ONLINE_SPACE = SPACE | {"optimizer": [xi.Backprop(), xi.LBFGS()], "rate": stats.loguniform(1e-3, 1e3)}


@pytest.fixture(params=["random", "halving", "optuna"])
def search(request):
    if request.param == "optuna":
        return pytest.importorskip("optuna").samplers.TPESampler(seed=0)
    return request.param


def test_search_is_independent_of_threads_and_of_a_resume(data, collect_run_bytes, search, tmp_path, monkeypatch):
    arguments = {"grid": ONLINE_SPACE, "seeds": 2, "cv": 2, "search": search, "trial_count": 20}
    expected, train_pack, packs = xi.sweep(*data, **arguments, n_jobs=1), Workload.train_pack, []

    def fail_after_some_packs(workload, pack, *arguments):
        packs.append(pack)
        if len(packs) > 22:
            raise MemoryError
        return train_pack(workload, pack, *arguments)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Workload, "train_pack", fail_after_some_packs)
        xi.sweep(*data, **arguments, n_jobs=1, store=tmp_path / "store")
    resumed = xi.sweep(*data, **arguments, n_jobs=3, store=tmp_path / "store")
    assert 0 < resumed.trained < len(expected.runs)
    for result in (resumed, xi.SweepResult.load(tmp_path / "store", 0)):
        assert result.summary.equals(expected.summary)
        assert collect_run_bytes(result) == collect_run_bytes(expected)


def test_random_search_samples_each_kind_of_dimension(data):
    space = {"optimizer": xi.Adam(batch_size=8), "rate": stats.loguniform(1e-3, 1e-1), "epochs": stats.randint(1, 4)}
    space |= {"hidden": stats.loguniform(2, 9), "sparsity": stats.Uniform(a=0.1, b=0.2)}
    settings = xi.sweep(*data, space, cv=2, trial_count=40).settings
    assert len(settings) == 40
    assert {setting.epochs for setting in settings} == {1, 2, 3}
    assert {setting.hidden for setting in settings} <= {(size,) for size in range(2, 10)}
    assert all(setting.optimizer.batch_size == 8 and 0.1 < setting.sparsity < 0.2 for setting in settings)
    assert np.median([np.log10(setting.optimizer.rate) for setting in settings]) == pytest.approx(-2, abs=0.4)
    assert xi.sweep(*data, space, cv=2, trial_count=5).settings == settings[:5]
    assert xi.sweep(*data, space, cv=2, trial_count=5, search_seed=1).settings != settings[:5]


@pytest.mark.parametrize("epochs", [[1, 2, 3], stats.randint(1, 4)])
def test_search_ends_when_a_discrete_space_is_exhausted(data, epochs):
    result = xi.sweep(*data, [{"epochs": epochs}, {"hidden": 0, "epochs": 1}], cv=2, search="random", trial_count=50)
    assert len(result.settings) == 4


def test_halving_continues_its_survivors_to_the_runs_of_a_grid(data, collect_run_bytes, epoch_counts):
    grid = {"optimizer": xi.Adam(0.1), "decay": list(np.geomspace(1e-4, 10, 54)), "epochs": 160}
    result = xi.sweep(*data, grid, seeds=2, cv=3, search="halving")
    rounds = result.summary.groupby("round").agg({"setting": "size", "epochs": "max", "runs": "max"})
    assert rounds.to_numpy().tolist() == [[54, 10, 1], [27, 20, 2], [9, 40, 3], [3, 160, 6]]
    assert sum(epoch_counts) == result.runs.groupby(["decay", "seed", "fold"]).epochs.max().sum()
    exhaustive = xi.sweep(*data, grid | {"epochs": [10, 20, 40, 160]}, seeds=2, cv=3)
    assert collect_run_bytes(result).items() < collect_run_bytes(exhaustive).items()
    assert result.best_setting.epochs == 160
    assert result.summary.test_rms[0] < 1.1 * exhaustive.summary.query("epochs == 160").test_rms.min()


def test_halving_handles_one_epoch_and_few_candidates(data):
    result = xi.sweep(*data, {"decay": list(np.geomspace(1e-4, 10, 30)), "epochs": 1}, cv=3, search="halving")
    assert (len(result.settings), result.summary.runs[0]) == (30, 3)
    assert len(xi.sweep(*data, {"hidden": [0, 2], "epochs": 9}, cv=3, search="halving").runs) == 6


def test_optuna_sampler_concentrates_on_the_better_score(data):
    sampler = pytest.importorskip("optuna").samplers.TPESampler(seed=0)
    space = {"hidden": 0, "decay": stats.loguniform(1e-2, 1e2), "epochs": 10}
    result = xi.sweep(*data, space, cv=2, search=sampler, trial_count=40, scoring=lambda y, p: -np.abs(y - p).mean())
    assert np.median([setting.decay for setting in result.settings[16:]]) < 0.1


def test_timeout_cancels_long_runs_and_keeps_the_finished_settings(data):
    grid = [{"epochs": 2}, {"optimizer": xi.Adam(), "epochs": 10**9}]
    result = xi.sweep(*data, grid, cv=2, timeout=0.01)
    assert [setting.epochs for setting in result.settings] == [2]
    assert "stopped at its timeout" in repr(result)


def test_timeout_ends_an_unlimited_search(data, search):
    start_time = time.monotonic()
    result = xi.sweep(*data, SPACE, cv=2, search=search, timeout=0.2)
    assert result.refit_best().predict(data[0]).shape == (45,)
    assert search == "halving" or time.monotonic() - start_time >= 0.2


def test_timeout_without_a_finished_setting_has_no_best(data, monkeypatch):
    monkeypatch.setattr("xiphias.sweeps.search._GRACE_SECONDS", 0)
    result = xi.sweep(*data, {"optimizer": xi.Adam(), "epochs": 10**9}, timeout=0.01)
    with pytest.raises(xi.InputError, match="raise its timeout"):
        result.refit_best()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"search": "halfing"}, "Did you mean 'halving'"),
        ({"search": object()}, "or an Optuna sampler"),
        ({"search": "grid"}, "cannot enumerate"),
        ({"search": "grid", "grid": {"epochs": [1, 2]}, "trial_count": 1}, "less than the 2 settings"),
        ({"search": "halving", "cv": None}, "holds out no rows"),
        ({"trial_count": 0}, "trial_count must be"),
        ({"trial_count": 10**6}, "the limit is"),
        ({"timeout": -1}, "timeout must be"),
        ({"grid": {"decay": stats.norm()}}, "not negative"),
        ({"grid": {"decay": stats.loguniform}}, "cannot be sampled"),
        ({"grid": {"decay": [stats.uniform()]}}, "inside a list"),
        ({"grid": {"activation": stats.uniform()}}, "is not a number"),
        ({"grid": {"optimizer": xi.Backprop(), "momentum": stats.uniform(0, 1.01)}}, "momentum must be under 1"),
        ({"grid": SPACE | {"activation": ["tanh"] * 99 + ["rleu"]}, "trial_count": 1}, "Did you mean 'relu'"),
        ({"grid": SPACE | {"output": ["linear"] * 99 + ["sigmoid"]}, "trial_count": 1}, "outside the range"),
        ({"grid": {"validation": 0.1}}, "only to early stopping"),
        ({"grid": {"patience": 3, "validation": 20}}, "must be a fraction"),
        ({"grid": {"patience": [None, 3]}, "groups": np.arange(45) // 23, "cv": 2}, "at least 2 groups"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"scoring": "auc"}, "needs a target of classes"),
        ({"scoring": "log_loss"}, "needs a sigmoid or softmax"),
        ({"scoring": "deviance", "cv": None}, "holds none out"),
        ({"scoring": lambda estimator, X, y: 0.0}, "not a scorer that takes an estimator"),
        ({"scoring": lambda y, p: y - p}, "returns one number"),
        ({"scoring": lambda y, p: 0.0, "sample_weight": np.ones(45)}, "y_pred, sample_weight"),
        ({"greater_is_better": True}, "applies to a function"),
        ({"task": "regression"}, "task must be one of"),
    ],
)
def test_invalid_search_is_rejected_before_training(data, monkeypatch, tmp_path, arguments, message):
    monkeypatch.delattr(Workload, "train_pack")
    with pytest.raises(xi.InputError, match=message):
        xi.sweep(*data, **{"grid": SPACE, "store": tmp_path / "store"} | arguments)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("scoring", ["auc", "accuracy"])
def test_halving_ranks_by_rms_where_the_first_fold_has_one_class(scoring):
    X = np.random.default_rng(0).normal(size=(240, 2))
    X[:80] = np.abs(X[:80]) * [1, -1]
    grid = {"decay": [*np.geomspace(100, 3, 7), 1e-5], "activation": "tanh", "loss": "cross_entropy", "epochs": 400}
    result = xi.sweep(X, X[:, 0] * X[:, 1] > 0, grid, cv=3, search="halving", scoring=scoring)
    promoted, first_round = (result.summary[result.summary["round"] == index] for index in (1, 0))
    assert set(promoted.decay) == set(first_round.decay[: len(promoted)])
    assert result.best_setting.decay == 1e-5 or scoring == "accuracy"


def test_halving_trains_the_best_survivor_first(data):
    result = xi.sweep(*data, {"decay": list(np.geomspace(10, 1e-2, 12)), "epochs": 32}, cv=3, search="halving")
    first_round, second_round = (result.summary[result.summary["round"] == index] for index in (0, 1))
    assert list(second_round.sort_values("setting").decay) == list(first_round.decay[:6])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("reduce", [np.mean, np.sum, np.std])
def test_direction_is_inferred_for_a_metric_that_ignores_the_row_order(data, sign, reduce):
    grid = {"decay": [1e-3, 10], "epochs": 9}
    result = xi.sweep(*data, grid, cv=2, scoring=lambda y, p: sign * abs(reduce(p) - reduce(y)))
    assert result.summary.test_score.abs().is_monotonic_increasing


def test_set_of_values_has_a_reproducible_order(data):
    grid = {"activation": {"tanh", "sigmoid", "relu"}, "epochs": 1, "patience": 1, "validation": np.float32(0.25)}
    assert [setting.activation for setting in xi.sweep(*data, grid, cv=2).settings] == ["relu", "sigmoid", "tanh"]


def test_sampler_with_its_own_search_space_is_rejected(data):
    sampler = pytest.importorskip("optuna").samplers.GridSampler({"decay": [0.1]})
    with pytest.raises(xi.InputError, match="GridSampler cannot sample grid"):
        xi.sweep(*data, SPACE, search=sampler)


def test_spatial_blocks_take_positions_as_groups(data):
    positions, splitter = np.random.default_rng(0).uniform(30, 40, (45, 2)), xi.SpatialBlockKFold(3)
    expected = xi.sweep(*data, {"epochs": 2}, cv=list(splitter.split(data[0], groups=positions)))
    assert xi.sweep(*data, {"epochs": 2}, cv=splitter, groups=positions).runs.equals(expected.runs)


def test_interrupted_sweep_ranks_a_trained_setting_before_an_untrained_one(data, tmp_path, monkeypatch):
    train_pack = Workload.train_pack

    def fail_after_first_pack(workload, pack, *arguments):
        if pack.lanes != [[0]]:
            raise MemoryError
        return train_pack(workload, pack, *arguments)

    monkeypatch.setattr(Workload, "train_pack", fail_after_first_pack)
    with pytest.raises(MemoryError):
        xi.sweep(*data, {"hidden": [9, 1]}, cv=2, n_jobs=1, scoring="deviance", store=tmp_path / "store")
    result = xi.SweepResult.load(tmp_path / "store")
    assert result.summary.missing.tolist() == [1, 2]
    assert "no stored deviance yet" in repr(result)
