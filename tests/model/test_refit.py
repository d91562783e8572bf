import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.model.refit import refit_model

pytestmark = pytest.mark.filterwarnings("ignore:'empty' has")

GRID = {"hidden": [0, 3], "epochs": 10, "decay": 0.01}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = {"depth": rng.normal(size=60), "gear": rng.choice(["net", "line", None], 60), "empty": np.nan}
    return pd.DataFrame(columns).assign(date=pd.date_range("2020", periods=60), area=pd.Categorical([1, 2, 3] * 20))


@pytest.mark.parametrize("labels", [None, ["low", "high"], [1, 2, 3]])
def test_saved_model_predicts_as_the_refit_network(table, tmp_path, labels):
    y = table.depth + (table.gear == "net")
    result = xi.sweep(table, pd.qcut(y, len(labels), labels=labels) if labels else y, GRID, seeds=[5, 2], cv=3)
    model = refit_model(result, "catch")
    model.save(tmp_path / "model")
    assert_allclose(xi.Model.load(tmp_path / "model").predict(table), result.refit_best().predict(table))
    runs = result.runs[(result.runs.setting == result.summary.setting[0]) & (result.runs.seed == 5)]
    assert_allclose([model.rms, model.baseline_rms], np.sqrt((runs[["test_rms", "baseline_rms"]] ** 2).mean()))
    assert_allclose(model.held_out[:20], result.network(runs.index[0]).predict(table[:20]))
    assert "selected on the rows of its held-out error" in repr(model)


def test_model_of_counts_predicts_rates(table):
    exposure = np.tile([10.0, 100.0], 30)
    counts = np.random.default_rng(0).poisson(0.5 * exposure)
    model = refit_model(xi.sweep(table, counts, GRID, cv=3, offset=np.log(exposure)))
    assert model.predict(table).mean() == pytest.approx(0.5, rel=0.1)
    assert model.rms < 0.5
    assert model.predict_interval(table, 0.5).mean().between(0.2, 0.8).all()


def test_sweep_that_has_no_model_is_rejected(table):
    for X, y, cv, message in [
        (table.depth, table.depth, 2, "this X is numeric"),
        (table, table[["depth"]].assign(other=2.0), 2, "needs one output"),
        (table, table.depth, None, "holds out no rows"),
    ]:
        with pytest.raises(xi.InputError, match=message):
            refit_model(xi.sweep(X, y, {"epochs": 1}, cv=cv))
