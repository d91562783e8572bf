import json
from dataclasses import fields, replace

import numpy as np
import pytest

import xiphias as xi
from xiphias.optimizers import OPTIMIZERS
from xiphias.sweeps import ExecutionOptions, Fold, Job, Setting, TargetArrays, run_jobs
from xiphias.sweeps.preparation import split_validation_rows

SETTING = Setting((2,), epochs=2, output="linear")


def test_fold_is_not_scaled_by_default(data):
    X, y = data
    [run] = run_jobs([Job(Fold(X, np.arange(30), np.arange(30, 45)), TargetArrays(y), SETTING, 3)], ExecutionOptions())
    network = xi.Network([3, 2, 1], output="linear", normalize=False, seed=3)
    network.train(X[:30], y[:30], epochs=2)
    np.testing.assert_allclose(run.build_network().predict(X), network.predict(X))
    assert run.test_loss == pytest.approx(network.loss_and_gradient(X[30:], y[30:])[0])


def test_error_in_one_thread_cancels_the_others(data):
    X, y = data
    long_job = Job(Fold(X), TargetArrays(y), Setting((64,), xi.Adam(), 10**8, output="linear"), 0)
    zero_weight_job = Job(Fold(X, np.arange(5)), TargetArrays(y, weight=np.arange(45) >= 5), SETTING, 0)
    with pytest.raises(xi.InputError, match="sample_weight is 0 for all 5 training rows"):
        run_jobs([long_job, zero_weight_job], ExecutionOptions(n_jobs=2))


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_early_stopping_on_given_rows_matches_network_train(data, backend):
    X, y = data
    fold = Fold(X, np.arange(20), np.arange(35, 45), True, True, validation=np.arange(20, 35))
    job = Job(fold, TargetArrays(y), Setting((9,), xi.Adam(0.1, 4), 500, output="linear", patience=5), 1)
    [run] = run_jobs([job], ExecutionOptions(backend=backend), predict=True)
    network = xi.Network([3, 9, 1], output="linear", seed=1, backend=backend)
    history = network.train(X[:20], y[:20], xi.Adam(0.1, 4), 500, validation=(X[20:35], y[20:35]), patience=5)
    assert run.epoch_count == len(history.loss) < 500
    assert run.best_epoch == history.validation_loss.argmin() + 1
    assert run.fit_seconds > 0
    np.testing.assert_allclose(run.predictions[:, 0], network.predict(X[35:]))


def test_predictions_include_the_offset(data):
    X, y = data
    target, fold = (
        TargetArrays(np.abs(y), offset=np.linspace(0, 1, 45)),
        Fold(X, np.arange(30), np.arange(30, 45), True),
    )
    [run] = run_jobs([Job(fold, target, Setting(output="exp", loss="poisson"), 0)], ExecutionOptions(), predict=True)
    assert np.sqrt(np.mean((run.predictions[:, 0] - target.y[30:]) ** 2)) == pytest.approx(run.test_rms)


def test_validation_split_keeps_groups_whole_and_avoids_held_out_rows():
    groups = np.random.default_rng(0).integers(60, size=1000)
    fold = Fold(np.zeros(1000), np.flatnonzero(groups < 50), np.flatnonzero(groups >= 50), groups=groups)
    train, validation = split_validation_rows(fold, 0.2)
    assert sorted([*train, *validation]) == list(fold.train)
    assert set(groups[train]).isdisjoint(groups[validation])
    assert len(validation) / len(fold.train) == pytest.approx(0.2, abs=0.02)


def test_validation_split_spans_sorted_rows():
    _, validation = split_validation_rows(Fold(np.zeros(100)), 0.2)
    assert np.bincount(validation // 20).tolist() == [4] * 5


def test_validation_rows_must_not_be_trained_on_or_scored(data):
    for validation, message in (([3], "train and validation"), ([40], "test and validation")):
        with pytest.raises(xi.InputError, match=message):
            Fold(data[0], np.arange(20), np.arange(35, 45), validation=validation)


ONLINE_SETTING = Setting((2,), xi.Backprop(0.01), 3, output="exp", loss="tweedie")
OTHER_VALUES = {
    "hidden": (3,),
    "optimizer": xi.Adam(0.01, 1),
    "epochs": 4,
    "decay": 0.1,
    "sparsity": 0.1,
    "activation": "tanh",
    "output": "linear",
    "loss": "poisson",
    "bias": False,
    "init_scale": 0.1,
    "patience": 1,
    "validation": 0.4,
    "rate_drops": (1,),
    "loss_parameter": 1.2,
}
OTHER_OPTIMIZER_VALUES = {"rate": 0.02, "momentum": 0.5, "batch_size": 2, "shuffle": False}


def test_settings_that_differ_in_any_field_share_no_training_pack_or_stored_run(data, tmp_path):
    assert OTHER_VALUES.keys() == {field.name for field in fields(Setting)}
    base = ONLINE_SETTING
    plain = replace(base, loss="squared", loss_parameter=None)
    prerequisites = {"output": plain, "loss": plain, "validation": replace(base, patience=1)}
    settings = [base, plain]
    settings += [replace(prerequisites.get(name, base), **{name: value}) for name, value in OTHER_VALUES.items()]
    settings += [
        replace(base, optimizer=replace(optimizer, **{field.name: OTHER_OPTIMIZER_VALUES[field.name]}))
        for optimizer in (optimizer_class() for optimizer_class in OPTIMIZERS.values())
        for field in fields(optimizer)
    ]
    fold, target = Fold(data[0], scale_inputs=True), TargetArrays(np.abs(data[1]) / 10)
    jobs = [Job(fold, target, setting, 0) for setting in settings]
    stored, unstored = ExecutionOptions(1, store=tmp_path / "store"), ExecutionOptions(1)
    expected = [run_jobs([job], unstored)[0].parameters.tobytes() for job in jobs]
    assert len(set(expected)) == len(jobs)
    for _ in ("trained", "loaded"):
        assert [run.parameters.tobytes() for run in run_jobs(jobs, stored)] == expected
    assert [Setting.from_json(json.loads(json.dumps(setting.to_json()))) for setting in settings] == settings
