import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import xiphias as xi


def simulate_noise(rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 5)), columns=["a", "b", "c", "d", "y"])


@pytest.fixture(scope="module")
def product():
    table = simulate_noise(400).eval("y = a * b + 0.8 * y")
    return table, xi.study(table, "y", shuffles=19)


def test_strong_signal_gets_minimum_p_value(product):
    _, study = product
    assert study.signal is True
    assert (study.p_value, study.weakest, study.auc) == (0.05, None, None)
    assert study.rms < 0.8 * min(study.linear_rms, study.baseline_rms)
    assert study.rms == pytest.approx(np.sqrt(np.mean((study.predicted - study.observed) ** 2)))
    assert "There is a signal" in str(study)


def test_inputs_with_an_effect_rank_first(product):
    importance = product[1].importance
    assert set(importance.index[:2]) == {"a", "b"}
    assert importance.importance.iloc[1] > 10 * abs(importance.importance.iloc[2])
    assert importance.leads.iloc[:2].sum() == pytest.approx(1)
    assert importance.garson.sum() == pytest.approx(1)
    assert (importance.spread > 0).all()


def test_learning_curve_starts_at_target_sd_and_falls(product):
    study = product[1]
    assert study.learning.held_out_rms.iloc[0] > 0.95 * study.target_sd
    assert study.learning.train_rms.iloc[-1] < study.learning.held_out_rms.iloc[-1] < 0.8 * study.target_sd


def test_settings_reproduce_study_with_any_threads_and_store(product, tmp_path):
    table, study = product
    record = json.loads(json.dumps(study.to_dict(), allow_nan=False))
    for n_jobs in (1, 2):
        assert xi.study(table, **record["settings"], n_jobs=n_jobs, store=tmp_path / "runs.db").to_dict() == record


def test_study_without_signal_reports_minimum_detectable_effect():
    study = xi.study(simulate_noise(300), "y", shuffles=19)
    assert not study.signal
    assert 0.03 < study.weakest < 0.5
    assert "this ranking describes the model" in str(study)
    with_base = xi.Study(replace(study._results, data=replace(study._results.data, base=("a",))))
    assert "% of the variance that the base columns leave" in " ".join(with_base.verdict)
    assert "that step is not held out" in " ".join(with_base.method)
    assert f"{100 * study.weakest:.2g}% of the target's variance" in " ".join(study.verdict)


def test_table_sorted_by_an_input_keeps_its_signal():
    study = xi.study(simulate_noise(120).eval("y = a + y").sort_values("a"), "y", shuffles=19, hidden=0)
    assert study.signal
    assert "The table is sorted by a" in " ".join(study.verdict)


def test_study_rejects_too_few_rows():
    with pytest.raises(xi.InputError, match="at least 30 usable rows, and this table has 8"):
        xi.study(simulate_noise(8), "y")


def test_verdict_warns_of_too_few_positive_cases():
    study = xi.study(simulate_noise(90).assign(y=np.arange(90) % 40 == 20), "y", shuffles=19, hidden=0)
    assert "only 2 of the 90 rows tested" in study.verdict[-1]


@pytest.mark.parametrize(("spread", "ending"), [(0.01, "a."), (0.2, "a, though its lead over b is within its spread.")])
def test_verdict_reports_tied_importance(product, spread, ending):
    importance = pd.DataFrame({"importance": [1.0, 0.9, 0.1], "spread": spread}, index=["a", "b", "c"])
    results = product[1]._results
    study = xi.Study(replace(results, explanation=replace(results.explanation, importance=importance)))
    assert f"The input that matters most is {ending}" in study.verdict


def test_shared_trend_gives_no_signal():
    study = xi.study(simulate_noise(200).add(np.linspace(0, 6, 200), axis=0), "y", shuffles=19, hidden=0)
    assert not study.signal
    assert "merely share" in " ".join(study.verdict)


def test_response_curves_are_in_the_inputs_own_units():
    table = simulate_noise(300)
    table = table.assign(depth=3000 + 500 * table.a, gear=np.where(table.b > 0, "deep", "shallow"))
    table["y"] = 0.004 * table.depth + 2 * (table.gear == "deep") + 0.3 * table.y
    study = xi.study(table, "y", inputs=["depth", "gear", "c"], shuffles=19, hidden=0)
    depth, gear = study.responses["depth"], study.responses["gear"]
    assert np.polyfit(depth.index, depth, 1)[0] == pytest.approx(0.004, rel=0.1)
    assert gear["deep"] - gear["shallow"] == pytest.approx(2, rel=0.1)
    assert list(study.importance.index) == ["depth", "gear", "c"]
    assert study.importance.olden["depth"] > 0
    assert study.importance.garson.isna().all()
    assert "one hidden layer" in study.garson_note


@pytest.mark.parametrize(
    ("create_target", "arguments", "has_auc"),
    [
        (lambda t: np.random.default_rng(1).poisson(8 * 1.6**t.a), {"effort": "hooks"}, True),
        (lambda t: np.random.default_rng(1).poisson(8 * 1.6**t.a), {"effort": "hooks", "task": "rate"}, False),
        (lambda t: t.a + 0.5 * t.y, {"threshold": 0.5}, True),
        (lambda t: pd.cut(t.a + 0.5 * t.y, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]).astype(str), {}, True),
    ],
    ids=["good", "rate", "above", "three classes"],
)
def test_every_task(create_target, arguments, has_auc):
    table = simulate_noise(150).assign(y=create_target, hooks=np.tile([900, 1100], 75))
    study = xi.study(table, "y", inputs=["b", "a"], shuffles=19, hidden=4, **arguments)
    assert study.signal
    assert study.rms < 0.9 * study.baseline_rms
    assert study.auc > 0.8 if has_auc else study.auc is None
    assert study.importance.index[0] == "a"
    assert np.isfinite(study.responses["a"].to_numpy()).all()


def test_base_columns_get_their_own_error():
    table = simulate_noise(200).eval("y = a + b + 0.5 * y")
    study = xi.study(table, "y", inputs=["b", "c"], base=["a"], shuffles=19, hidden=0)
    assert study.signal
    assert study.rms < 0.6 * study.base_rms < 0.6 * study.baseline_rms
    assert "The added input that matters most is b." in study.verdict
    with pytest.raises(xi.InputError, match="nothing is left to test"):
        xi.study(table, "y", inputs=["a"], base=["a"])


def test_a_table_sorted_by_the_target_is_taken_as_independent_rows():
    study = xi.study(simulate_noise(80).eval("y = a + 0.3 * y").sort_values("y"), "y", hidden=0)
    assert study.signal
    assert "takes its rows as independent" in " ".join(study.verdict)
    assert study.p_value == 0.01


def test_dask_cluster_gives_the_same_study():
    distributed = pytest.importorskip("distributed")
    table, arguments = simulate_noise(60), {"shuffles": 19, "hidden": 0, "base": ["a"]}
    cluster = distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        study = xi.study(table, "y", client=client, **arguments)
    assert study.to_dict() == xi.study(table, "y", **arguments).to_dict()
