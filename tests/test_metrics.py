import numpy as np
import pytest

from xiphias.metrics import compute_auc


@pytest.mark.parametrize("classes", [2, 3])
def test_auc_agrees_with_scikit_learn(classes):
    metrics = pytest.importorskip("sklearn.metrics")
    rng = np.random.default_rng(0)
    observed = np.eye(classes)[rng.integers(classes, size=200)]
    predicted = (observed + rng.normal(size=observed.shape)).round(1)  # with ties
    if classes == 2:
        observed, predicted = observed[:, 1], predicted[:, 1]
    assert compute_auc(observed, predicted, [np.arange(200)]) == pytest.approx(
        metrics.roc_auc_score(observed, predicted)
    )


def test_auc_is_one_half_for_constant_per_fold():
    observed, fold_rows = np.array([1.0, 1, 1, 0, 0, 0, 0, 1]), [np.arange(4), np.arange(4, 8)]
    assert compute_auc(observed, np.repeat([0.25, 0.75], 4), fold_rows) == 0.5


def test_auc_is_none_when_no_fold_has_both_outcomes():
    assert compute_auc(np.array([1.0, 1, 0, 0]), np.arange(4.0), [np.arange(2), np.arange(2, 4)]) is None
