import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias import TableWarning
from xiphias.datasets.dataset import build_dataset
from xiphias.model import ensemble, inner_folds
from xiphias.model.candidates import build_candidates
from xiphias.model.evaluation import evaluate_folds
from xiphias.model.inner_folds import select_ensemble_members
from xiphias.model.selection import fit_nested_cv
from xiphias.sweeps import ExecutionOptions, Fold, Job, Setting, TargetArrays, run_jobs


def simulate_product(rows, fraction, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    return table.assign(y=fraction**0.5 * table.a * table.b + (1 - fraction) ** 0.5 * rng.normal(size=rows))


@pytest.mark.filterwarnings("ignore:Some inputs are far outside")
@pytest.mark.parametrize(("fraction", "min_explained"), [(0, -0.01), (0.12, 0.07)])
def test_train_learns_weak_product_and_does_not_overfit_noise(fraction, min_explained):
    tables, test_table = (
        [simulate_product(600, fraction, seed) for seed in range(3)],
        simulate_product(20_000, fraction, 9),
    )
    error = sum(np.square(xi.train(table, "y").predict(test_table) - test_table.y).mean() for table in tables)
    assert 1 - error / sum(np.square(table.y.mean() - test_table.y).mean() for table in tables) > min_explained


def test_fold_ensemble_is_independent_of_its_test_rows():
    table = simulate_product(200, 0.5, 0)
    changed = table.copy()
    changed.iloc[80:120] = 50 * simulate_product(40, 0, 1).to_numpy()
    datasets = [build_dataset(rows, "y", inputs="a,b,c") for rows in (table, changed)]
    fit, other = (fit_nested_cv(dataset, build_candidates(), 0, ExecutionOptions()) for dataset in datasets)
    same = [
        np.array_equal(a.networks[0].parameters, b.networks[0].parameters)
        for a, b in zip(fit.fold_ensembles, other.fold_ensembles, strict=True)
    ]
    assert same == [False, False, True, False, False]
    assert fit.fold_ensembles[2].rungs == other.fold_ensembles[2].rungs
    evaluation = evaluate_folds(datasets[0], fit)
    assert evaluation.rms == pytest.approx(np.sqrt(np.square(evaluation.predicted - table.y).mean()))
    baseline = np.repeat([table.y.drop(range(start, start + 40)).mean() for start in range(0, 200, 40)], 40)
    assert evaluation.baseline_rms == pytest.approx(np.sqrt(np.square(baseline - table.y).mean()))


@pytest.fixture(scope="module")
def wave():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(size=1400), "z": rng.normal(size=1400)})
    table["y"] = (np.sin(10 * np.pi * table.x) + table.z + 0.2 * rng.normal(size=1400)).clip(0)
    return table[:400], table[400:], xi.train(table[:400], "y", n_jobs=2)


def test_train_fits_fast_wave_and_keeps_target_nonnegative(wave):
    _, test_table, model = wave
    predicted = model.predict(test_table)
    assert np.square(predicted - test_table.y).mean() < 0.1 * test_table.y.var()
    assert predicted.min() == 0
    assert {network.sizes[0] for network in model.ensemble.networks} == {2 + 2 * 24}


def test_binned_model_is_independent_of_threads_and_survives_saving(wave, tmp_path):
    table, test_table, model = wave
    expected = model.predict(test_table)
    assert xi.train(table, "y", n_jobs=1).predict(test_table).equals(expected)
    model.save(tmp_path / "model")
    loaded = xi.Model.load(tmp_path / "model")
    assert loaded.predict(test_table).equals(expected) and loaded.ensemble.rungs == model.ensemble.rungs


def test_substitutions_equal_predictions_for_modified_rows(wave):
    table, _, model = wave
    encoder, columns = model.ensemble.encoder, {name: table[name].to_numpy() for name in "xz"}
    substitution = encoder.feature_slices["x"], encoder.encode("x", [0.15, 0.45])
    [means] = model.ensemble.predict_substitutions(encoder.transform(columns), [substitution])
    np.testing.assert_allclose(means, [model.predict(table.assign(x=x)).mean() for x in (0.15, 0.45)])


def test_unbinned_member_predicts_alike_beside_binned_ones(wave):
    table, candidates = wave[0], build_candidates()
    columns, rows = {name: table[name].to_numpy() for name in "xz"}, np.arange(len(table))
    data = ensemble.TrainingData(columns, table[["y"]].to_numpy() - 1, None, "linear", "squared")
    binned = next(candidate for candidate in candidates if candidate.is_binned)
    specs = [ensemble.EnsembleSpec(rows, members) for members in (candidates[:1], [candidates[0], binned])]
    alone, mixed = ensemble.EnsembleTrainer(data, 0, ExecutionOptions()).train(specs, "")
    np.testing.assert_allclose(
        mixed.select_members(slice(1)).predict_columns(columns), alone.predict_columns(columns), atol=1e-12
    )
    assert alone.predict_columns(columns).min() < 0
    restored = ensemble.remove_bin_weights(mixed.encoder, mixed.networks[0])
    np.testing.assert_array_equal(restored.parameters, alone.networks[0].parameters)


def test_rate_drops_equal_stages_with_a_third_of_the_rate():
    X = np.random.default_rng(0).normal(size=(40, 2))
    fold, target = Fold(X), TargetArrays(X[:, 0] * X[:, 1])

    def train(rate, epochs, rate_drops=()):
        setting = Setting(
            (3,), xi.Backprop(rate, batch_size=40, shuffle=False), epochs, output="linear", rate_drops=rate_drops
        )
        assert Setting.from_json(setting.to_json()) == setting
        return run_jobs([Job(fold, target, setting, 0)], ExecutionOptions())[0]

    network = train(0.9, 2).build_network()
    for rate, epochs in ((0.3, 3), (0.1, 1)):
        network.train(X, target.y, xi.Backprop(rate, batch_size=40, shuffle=False), epochs)
    np.testing.assert_allclose(train(0.9, 6, (2, 5)).parameters, network.parameters, rtol=1e-12)


def test_study_explains_binned_model_in_terms_of_its_inputs():
    table = simulate_product(300, 0, 0)[["a", "b", "y"]].eval(
        "y = 0.2 * y - 2 * (a > 0.3) + (b > -0.5)", engine="python"
    )
    study = xi.study(table, "y", shuffles=19)
    assert any(member.is_binned for member in study.model.ensemble.rungs)
    assert study.network_inputs == ("a", "b") and study.network.sizes[0] == 2
    assert study.importance.olden["a"] < 0 < study.importance.olden["b"]
    assert study.importance.garson.sum() == pytest.approx(1)
    assert study.responses["a"].iloc[0] - study.responses["a"].iloc[-1] == pytest.approx(2, abs=0.2)
    assert study.learning.held_out_rms.iloc[-1] < 0.4 * study.target_sd < study.learning.held_out_rms.iloc[0]


def test_rate_is_per_thousand_units_and_weighted_by_effort():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(-1, 1, 300), "hooks": rng.integers(200, 3000, 300)})
    rate = 300 * np.exp(np.sin(2 * table.x))
    table["fish"] = rng.poisson(rate * table.hooks / 1000)
    table.loc[:4, ["hooks", "fish"]] = [1, 3]
    model = xi.train(table, "fish", effort="hooks", task="rate", inputs="x")
    np.testing.assert_allclose(model.predict(table[["x"]]), rate, rtol=0.1)


def test_train_fits_noiseless_function_and_warns_of_leakage():
    table = simulate_product(400, 1, 0)[["a", "b"]].clip(-2, 2).eval("y = 1e6 + 1e4 * (sin(a) + a * b)")
    with pytest.warns(TableWarning, match="nearly zero"):
        model = xi.train(table, "y")
    assert model.rms < 0.03 * model.baseline_rms


def test_soft_clipping_applies_to_outlier_but_not_to_informative_tail():
    table = np.exp(simulate_product(300, 0, 0)[["a", "b"]]).eval("y = a - 2 * b + 0.5 * sin(1000 * a)")
    model = xi.train(table, "y", inputs="a,b", hidden=0)
    assert not model.ensemble.encoder.uses_soft_clipping and model.rms < 0.2 * model.baseline_rms
    table.loc[7, "b"] = 5e4
    assert xi.train(table, "y", inputs="a,b", hidden=0).ensemble.encoder.uses_soft_clipping


@pytest.mark.parametrize(("hidden", "sizes"), [(0, (6, 1)), ((), (6, 1)), (3, (6, 3, 1)), ([4, 2], (6, 4, 2, 1))])
def test_hidden_sets_every_network(hidden, sizes):
    assert {
        network.sizes for network in xi.train(simulate_product(40, 0.5, 0), "y", hidden=hidden).ensemble.networks
    } == {sizes}


def test_result_depends_on_seed_but_not_on_threads_batches_or_store(tmp_path, monkeypatch):
    table = simulate_product(60, 0.8, 0)

    def train_and_predict(**options):
        return xi.train(table, "y", hidden=4, **options).predict(table)

    expected = train_and_predict(n_jobs=1)
    assert not train_and_predict(seed=1).equals(expected)
    monkeypatch.setattr(ensemble, "_TRAINING_BATCH_VALUE_COUNT", 1000)
    for _ in range(2):
        assert train_and_predict(n_jobs=2, store=tmp_path / "runs.db").equals(expected)


def test_large_table_is_subsampled_only_for_selection(monkeypatch):
    monkeypatch.setattr(inner_folds, "MAX_SELECTION_ROW_COUNT", 200)
    model = xi.train(simulate_product(500, 0.8, 0), "y", inputs="a,b")
    assert model.rows == 500 and model.rms < 0.6 * model.baseline_rms


def test_selection_combines_candidates_whose_residuals_cancel():
    noise = np.random.default_rng(0).normal(size=50)
    assert select_ensemble_members(np.stack([noise, -noise, 5 * noise]), 4) == [0, 0, 1, 1]


def test_selection_returns_baseline_when_gain_is_not_significant():
    noise, prediction = np.random.default_rng(0).normal(size=(2, 600))
    prediction -= noise * (prediction @ noise) / (noise @ noise)
    spurious, real = (noise - 0.1 * (prediction + fraction * noise) for fraction in (0.08, 0.3))
    assert spurious @ spurious < noise @ noise
    assert select_ensemble_members(np.stack([spurious, noise]), 2) == [1, 1]
    assert select_ensemble_members(np.stack([real, noise]), 2) == [0, 0]


def test_train_handles_minimal_table_with_class_in_one_fold():
    table = simulate_product(10, 0, 0).assign(y=list("ababcababa"), trip=list("xxxyyyzzzz"))
    np.testing.assert_allclose(xi.train(table, "y", group="trip").predict(table).sum(axis=1), 1)


def test_train_beats_baseline_on_halibut_survey(data):
    table = xi.read_table(data / "iphc_longline_bc/sets_1995_on.csv")
    model = xi.train(table, "n_pacific_halibut", effort="hooks_retrieved", inputs="longitude,latitude,depth_m,temp_c")
    assert model.rows == 4837 and model.rms < 0.93 * model.baseline_rms
