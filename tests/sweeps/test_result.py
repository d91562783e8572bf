from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import xiphias as xi

GRID = {"hidden": 0, "decay": [100.0, 0.01, 1.0], "epochs": 20}
WEIGHT = np.linspace(0.5, 2, 45)


def compute_argmax_accuracy(y, probabilities, sample_weight):
    return metrics.accuracy_score(y, probabilities.argmax(axis=1), sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("scoring", "class_count", "reference"),
    [
        ("auc", 2, metrics.roc_auc_score),
        ("auc", 3, partial(metrics.roc_auc_score, multi_class="ovr")),
        ("log_loss", 2, metrics.log_loss),
        ("log_loss", 3, metrics.log_loss),
        ("accuracy", 2, lambda y, p, **weights: metrics.accuracy_score(y, p > 0.5, **weights)),
        ("accuracy", 3, compute_argmax_accuracy),
        ("deviance", 2, lambda *arguments, **weights: 2 * metrics.log_loss(*arguments, **weights)),
        ("deviance", None, metrics.mean_poisson_deviance),
        (metrics.mean_absolute_error, None, metrics.mean_absolute_error),
        (metrics.r2_score, None, metrics.r2_score),
    ],
)
def test_scores_match_scikit_learn_and_rank_the_settings(data, tmp_path, scoring, class_count, reference):
    X, y = data
    y = y.argsort().argsort() * class_count // 45 if class_count else np.maximum(y, 0).round()
    offset = None if class_count else np.linspace(0, 0.1, 45)
    arguments = {"sample_weight": WEIGHT, "offset": offset, "scoring": scoring, "store": tmp_path / "store"}
    result = xi.sweep(X, y, GRID, cv=[(range(25), range(25, 45))], **arguments)
    predictions = [result.network(row).predict(X, offset)[25:] for row in range(3)]
    expected = [reference(y[25:], predicted, sample_weight=WEIGHT[25:]) for predicted in predictions]
    np.testing.assert_allclose(result.runs.test_score, expected)
    select_best = max if scoring in ("auc", "accuracy", metrics.r2_score) else min
    assert result.summary.test_score[0] == pytest.approx(select_best(expected))
    assert result.summary[["test_rms", "baseline_rms"]].notna().all(axis=None)
    assert xi.SweepResult.load(tmp_path / "store").summary.equals(result.summary)


def test_failing_scorer_loses_no_other_run(data):
    def compute_error(y, predicted):
        if predicted.std() < 0.3:
            raise ZeroDivisionError("constant")
        return np.abs(y - predicted).mean()

    result = xi.sweep(*data, GRID, cv=3, scoring=compute_error)
    assert (result.summary.decay.tolist(), result.summary.unscored.tolist()) == ([0.01, 1, 100], [0, 0, 3])
    assert result.runs.test_rms.equals(xi.sweep(*data, GRID, cv=3).runs.test_rms)
    assert "ZeroDivisionError: constant" in repr(result)
    assert result.plot().get_xlabel() == "Held-out compute_error"


def test_greater_is_better_overrides_the_inferred_direction(data):
    result = xi.sweep(*data, GRID, scoring=metrics.mean_absolute_error, greater_is_better=True)
    assert result.best_setting.decay == 100


def test_refit_equals_a_network_trained_on_all_rows(data):
    result = xi.sweep(*data, GRID | {"hidden": 3}, seeds=[4, 5], sample_weight=WEIGHT)
    result.summary["setting"] = 0
    network = xi.Network([3, 3, 1], output="linear", seed=4)
    network.train(*data, epochs=20, decay=0.01, sample_weight=WEIGHT)
    np.testing.assert_allclose(result.refit_best().parameters, network.parameters, rtol=1e-6)


def test_refit_after_early_stopping_uses_the_median_best_epoch(data):
    result = xi.sweep(*data, {"optimizer": xi.Adam(0.1), "epochs": 999, "patience": 5}, cv=3)
    network = xi.Network([3, 8, 1], output="linear", seed=0)
    network.train(*data, xi.Adam(0.1), int(result.runs.best_epoch.median()))
    np.testing.assert_allclose(result.refit_best().parameters, network.parameters, rtol=1e-6)


def test_refit_explains_why_it_has_no_setting_or_data(data, tmp_path):
    with pytest.raises(xi.DivergenceError, match="Every setting"):
        xi.sweep(*data, {"optimizer": xi.Backprop(1e6)}).refit_best()
    with pytest.raises(xi.InputError, match="training error cannot select"):
        xi.sweep(*data, GRID, cv=None, store=tmp_path / "store").refit_best()
    with pytest.raises(xi.InputError, match="needs the data"):
        xi.SweepResult.load(tmp_path / "store").refit_best()


def test_learning_curves_end_at_the_scores_of_the_setting(data):
    result = xi.sweep(*data, GRID | {"hidden": 3, "epochs": 60})
    curves, best = result.compute_learning_curves(), result.summary.iloc[0]
    assert (curves.index[0], curves.index[-1]) == (1, 60)
    np.testing.assert_allclose(curves.iloc[-1], [best.train_rms, best.test_rms, best.baseline_rms])
    np.testing.assert_array_equal(result.plot_learning_curves().lines[1].get_ydata(), curves.test_rms)
    assert (result.fit_seconds > 0).sum() == len(result.runs)


def test_importance_finds_the_hyperparameter_that_matters(data):
    space = {"hidden": 0, "decay": stats.loguniform(0.1, 100), "sparsity": stats.uniform(0, 1e-6), "epochs": 9}
    result = xi.sweep(*data, space, cv=2, trial_count=60)
    assert result.importance["decay"] > 0.9 > 0.15 > result.importance["sparsity"]
    assert [label.get_text() for label in result.plot_importance().get_yticklabels()] == ["decay", "sparsity"]
