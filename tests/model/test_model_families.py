"""A model's family, cyclic inputs, scores, out-of-fold predictions and prediction intervals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.metrics import log_loss

import xiphias as xi
from xiphias.cli import main
from xiphias.datasets.dataset import build_dataset
from xiphias.model.intervals import Calibration

OPTIONS = {"inputs": ["hour"], "hidden": 0, "cv": 3, "n_jobs": 1}


def simulate_sets(row_count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"hour": rng.uniform(0, 24, row_count), "hooks": rng.uniform(500, 2000, row_count)})
    table["truth"] = 10 * np.exp(1.2 * np.cos(table.hour * np.pi / 12))
    table["catch"] = rng.negative_binomial(3, 3 / (3 + table.truth * table.hooks / 1000))
    return table.set_axis(table.index[::-1] * 2)


@pytest.fixture(scope="module")
def table():
    table = simulate_sets(1500)
    return table.assign(catch=table.catch.mask(table.index == 10))


@pytest.fixture(scope="module")
def model(table):
    return xi.train(table, "catch", effort="hooks", task="rate", cyclic={"hour": 24}, **OPTIONS)


def test_rate_model_recovers_cyclic_mean_and_overdispersion(model, table):
    assert model.family.name == "negative_binomial"
    assert model.family.parameter == pytest.approx(3, rel=0.25)
    assert_allclose(model.predict(table), table.truth, rtol=0.12)
    assert_allclose(model.predict(table.assign(hour=table.hour - 48)), model.predict(table))


def test_intervals_cover_new_rows_at_low_and_high_means(model):
    new_rows = simulate_sets(6000, seed=1)
    interval, rate = model.predict_interval(new_rows, 0.8), 1000 * new_rows.catch / new_rows.hooks
    for rows in (new_rows.truth < 6, new_rows.truth > 20):
        assert_allclose([(rate < interval.lower)[rows].mean(), (rate > interval.upper)[rows].mean()], 0.1, atol=0.04)


def test_additive_intervals_follow_the_spread_and_refuse_an_unsupported_level():
    predicted = np.linspace(1, 5, 10_000)
    calibration = Calibration.create_calibration(predicted, np.random.default_rng(0).normal(predicted, predicted))
    points = np.array([2.0, 4.0])
    limits = calibration.compute_limits(points, 0.9, is_multiplicative=False)
    assert_allclose(np.array(limits) / points - 1, [[-1.645] * 2, [1.645] * 2], rtol=0.1)
    with pytest.raises(xi.InputError, match="needs 19,999 held-out rows"):
        calibration.compute_limits(points, 0.9999, is_multiplicative=False)


def test_held_out_is_on_the_table_index_and_gives_the_rms(model, table):
    assert model.held_out.index.equals(table.index)
    assert model.held_out.index[model.held_out.isna()].tolist() == [10]
    assert np.sqrt(np.mean((model.held_out - 1000 * table.catch / table.hooks) ** 2)) == pytest.approx(model.rms)
    y, exposure = table.catch, table.hooks / 1000
    deviance, baseline = (
        model.family.compute_deviance(y, exposure * rate).sum() for rate in (model.held_out, y.sum() / exposure.sum())
    )
    assert model.scores["deviance_explained"] == pytest.approx(1 - deviance / baseline, abs=0.01)


def test_classifier_has_log_loss_and_auc_but_no_interval(table):
    table = table[:300].assign(good=lambda table: table.catch > 10)
    model = xi.train(table, "good", cyclic={"hour": 24}, **OPTIONS)
    assert model.scores["log_loss"] == pytest.approx(log_loss(table.good, model.held_out))
    assert model.scores["auc"] > 0.8
    with pytest.raises(xi.InputError, match="needs a numeric task"):
        model.predict_interval(table)


def test_file_keeps_family_cycle_scores_and_intervals(model, table, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = xi.Model.load(tmp_path / "model.npz")
    assert (loaded.family, loaded.scores, loaded.target) == (model.family, model.scores, model.target)
    shifted = table.assign(hour=table.hour + 24)
    assert_frame_equal(loaded.predict_interval(shifted), model.predict_interval(table))
    with pytest.raises(xi.InputError, match="held_out is not stored"):
        _ = loaded.held_out


def test_older_file_says_what_it_lacks(model, table):
    older = xi.Model.load(Path(__file__).parents[1] / "formats/golden/rate.model")
    with pytest.raises(xi.InputError, match="earlier release saved it"):
        _ = older.scores
    with pytest.raises(xi.InputError, match="earlier release saved it"):
        xi.Model(model._state._replace(calibration=None)).predict_interval(table)


@pytest.mark.parametrize(
    ("expression", "effort", "expected"),
    [
        ("catch + 0.5", "hooks", "gamma"),
        ("catch * 0.3", "hooks", "tweedie"),
        ("catch + 0.5", None, "gaussian"),
        ("(catch > 5) * catch**2 / 7", None, "tweedie"),
    ],
)
def test_auto_family_follows_target_and_effort(table, expression, effort, expected):
    arguments = {"effort": effort, "task": "rate" if effort else "auto", "inputs": "hour", "family": "auto"}
    assert build_dataset(table.assign(y=table.eval(expression)), "y", **arguments).target.family == expected


def test_command_takes_family_and_cyclic_and_locates_invalid_row(tmp_path):
    table = simulate_sets(200)
    arguments = ["train", str(tmp_path / "sets.csv"), "--target", "catch", "--effort", "hooks", "--inputs", "hour"]
    arguments += ["--family", "gamma", "--cyclic", "hour=24", "--hidden", "0", "--cv", "3", "--json"]
    table.assign(catch=table.catch + 0.5).to_csv(tmp_path / "sets.csv", index=False)
    result = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
    assert (result["task"], result["family"]["name"]) == ("rate", "gamma")
    assert result["scores"]["deviance_explained"] > 0.4
    table.assign(catch=(table.catch + 0.5) * (np.arange(200) != 3)).to_csv(tmp_path / "sets.csv", index=False)
    assert "is 0 in row 5 of sets.csv" in CliRunner().invoke(main, arguments).stderr


@pytest.mark.parametrize(
    ("training_hours", "expected"),
    [([22, 23, 0, 1, 2], [False, False, False, True, True]), ([0, 6, 12, 18], [False] * 5)],
)
def test_outside_range_flags_the_unsampled_part_of_a_cycle(training_hours, expected, tmp_path, recwarn):
    sets = simulate_sets(100).assign(hour=np.resize(training_hours, 100))
    xi.train(sets, "catch", cyclic={"hour": 24}, **OPTIONS).save(tmp_path / "model")
    loaded, new = xi.Model.load(tmp_path / "model"), pd.DataFrame({"hour": [23.5, 47.5, -0.5, 12, 21]})
    assert loaded.cyclic == {"hour": 24}
    assert loaded.outside_range(new).hour.tolist() == expected
    assert np.ptp(loaded.predict(new)[:3]) == 0
    assert sum("part of its cycle" in str(warning.message) for warning in recwarn) == any(expected)


def test_dispersion_omits_a_fold_that_was_trained_without_a_catch():
    sets = simulate_sets(120).assign(catch=[1, 2, 4] + [0] * 117)
    assert xi.train(sets, "catch", effort="hooks", task="rate", **OPTIONS).family.dispersion < 10


def test_predict_command_adds_an_interval(model, table, tmp_path):
    model.save(model_path := str(tmp_path / "model"))
    table[:20].to_csv(table_path := str(tmp_path / "new.csv"), index=False)
    output = tmp_path / "predicted.csv"
    assert CliRunner().invoke(main, ["predict", model_path, table_path, "--level=0.8", f"-o{output}"]).exit_code == 0
    assert_allclose(pd.read_csv(output)[["lower", "upper"]], model.predict_interval(table[:20], 0.8), rtol=1e-5)
