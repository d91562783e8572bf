import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import xiphias as xi
from xiphias.cli import main
from xiphias.datasets.dataset import build_dataset
from xiphias.metrics import compute_auc

OPTIONS = {"hidden": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def table():
    """The target follows `a` in the rows of weight 50, and `b`, twice as strongly, in the rows of weight 1."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=240), "b": rng.normal(size=240), "w": rng.choice([1.0, 50.0], 240)})
    return table.assign(y=np.where(table.w > 1, table.a, 2 * table.b + 3) + rng.normal(0, 0.3, 240))


@pytest.fixture(scope="module")
def model(table):
    return xi.train(table, "y", sample_weight="w", **OPTIONS)


@pytest.fixture(scope="module")
def study(table):
    return xi.study(table, "y", inputs=["a", "b"], sample_weight=table.w.to_numpy(), shuffles=19, **OPTIONS)


def test_model_approximates_weighted_least_squares(table, model):
    X, root = np.column_stack([table.a, table.b, np.ones(240)]), np.sqrt(table.w.to_numpy())
    coefficients = np.linalg.lstsq(X * root[:, None], table.y * root)[0]
    assert model.inputs == ["a", "b"]
    assert_allclose(model.predict(table), X @ coefficients, atol=0.1)
    assert "weighted by w" in repr(model)


@pytest.mark.parametrize("container", ["list", "pandas", "polars", "pyarrow"])
def test_array_of_any_scale_equals_column(table, container):
    weights = (table.w * 2.0**-300).tolist()
    if container != "list":
        library = pytest.importorskip(container)
        weights = library.chunked_array([weights]) if container == "pyarrow" else library.Series(weights)
    expected = build_dataset(table, "y", sample_weight="w").weights
    assert_array_equal(build_dataset(table.drop(columns="w"), "y", sample_weight=weights).weights, expected)


def test_zero_weight_leaves_row_out_and_counts_it(table, model):
    padded = pd.concat([table, table[:30].assign(w=0, y=1e6, a=1e3), table[:2].assign(w=np.nan, y=np.nan)])
    trained = xi.train(padded, "y", sample_weight="w", **OPTIONS)
    assert trained.to_dict()["rows_left_out"] == {"no y recorded": 2, "zero weight": 30}
    assert trained.predict(table).equals(model.predict(table))


def test_weights_follow_rows_that_are_reordered(table):
    dataset = build_dataset(table.assign(t=-np.arange(240)), "y", time="t", sample_weight=np.arange(1, 241))
    assert_allclose(dataset.weights, np.arange(240, 0, -1) / 240)


def test_default_threshold_is_weighted_mean(table):
    threshold = build_dataset(table, "y", task="good", sample_weight="w").target.threshold
    assert threshold == pytest.approx(np.average(table.y, weights=table.w))


def test_rate_is_weighted_by_weight_times_effort(table):
    rng = np.random.default_rng(1)
    hooks = rng.choice([200, 2000], 240)
    logbook = table.assign(hooks=hooks, y=rng.poisson(hooks / 1000 * (10 + 10 * (hooks > 200) + 30 * (table.w == 1))))
    model = xi.train(logbook, "y", effort="hooks", family="poisson", inputs=["a"], sample_weight="w", **OPTIONS)
    expected = 1000 * (logbook.w @ logbook.y) / (logbook.w @ logbook.hooks)
    assert model.predict(logbook).mean() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("seed", [10, 23])
def test_unequal_weights_do_not_make_noise_look_predictable(seed):
    rng = np.random.default_rng(seed)
    noise = pd.DataFrame(rng.normal(size=(2400, 5)), columns=list("abcdy"))
    model = xi.train(noise[:400], "y", sample_weight=rng.lognormal(0, 1.2, 400), n_jobs=1)
    assert model.predict(noise[:400]).std() < 0.02


def test_held_out_errors_are_weighted(table, study):
    held_out, folds = study.held_out.sort_index(), np.arange(240) // 48
    means = np.array([np.average(table.y[folds != fold], weights=table.w[folds != fold]) for fold in range(5)])
    assert study.rms**2 == pytest.approx(np.average((held_out.predicted - table.y) ** 2, weights=table.w))
    assert study.baseline_rms**2 == pytest.approx(np.average((means[folds] - table.y) ** 2, weights=table.w))


def test_explanations_are_weighted(table, study):
    rows = table[["a", "b"]].assign(b=study.responses["b"].index[12])
    assert study.responses["b"].iloc[12] == pytest.approx(
        np.average(study.model.predict(rows), weights=table.w), abs=0.02
    )
    assert study.learning.held_out_rms.iloc[-1] == pytest.approx(study.rms, rel=0.1)
    # Permuting `a` adds twice its explained variance to the weighted mean squared error.
    expected = np.sqrt(study.rms**2 + 2 * (study.baseline_rms**2 - study.rms**2)) - study.rms
    assert study.importance.importance["a"] == pytest.approx(expected, rel=0.2)


def test_auc_is_weighted_and_counts_ties_as_half(table):
    observed, predicted = (table.y > 1).to_numpy(float), table.b.round().to_numpy()
    expected = roc_auc_score(observed, predicted, sample_weight=table.w)
    assert compute_auc(observed, predicted, [np.arange(240)], table.w.to_numpy()) == pytest.approx(expected)


def test_significance_test_is_unweighted_and_says_so(table, study, tmp_path):
    unweighted = xi.study(table, "y", inputs=["a", "b"], shuffles=19, **OPTIONS)
    assert_array_equal([study.skill, *study.null_skills], [unweighted.skill, *unweighted.null_skills])
    assert "significance test is unweighted" in study.save(tmp_path / "report").read_text("utf-8")
    assert json.loads(json.dumps(study.to_dict()))["settings"]["sample_weight"] == "(an array)"


@pytest.mark.parametrize(("value", "text"), [(-1, "is -1"), (np.nan, "is missing"), (np.inf, "'inf'"), ("x", "'x'")])
def test_invalid_weight_names_row(table, value, text):
    weights = [*table.w[:7], value, *table.w[8:]]
    for sample_weight in (weights, "w"):
        with pytest.raises(xi.InputError, match=rf"{text} in .*\b7\b"):
            build_dataset(table.assign(w=weights), "y", sample_weight=sample_weight)


def test_misaligned_or_unusable_weights_are_rejected(table):
    for sample_weight, message in [
        (table.w[1:], r"shape \(239,\), and table has 240 rows"),
        (table.w[::-1], "different indexes"),
        (np.zeros(240), "240 have zero weight"),
        ("y", "cannot also be in sample_weight"),
        ("weight", "no column 'weight'"),
    ]:
        with pytest.raises(xi.InputError, match=message):
            build_dataset(table, "y", sample_weight=sample_weight)


@pytest.mark.parametrize("command", ["train", "study"])
def test_command_takes_weight_column(table, model, command, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    options = ["--target", "y", "--sample-weight", "w", "--hidden", "0", "--jobs", "1", "--json"]
    result = CliRunner().invoke(main, [command, str(tmp_path / "table.csv"), *options])
    assert json.loads(result.stdout)["rms"] == pytest.approx(model.rms, rel=1e-3)
