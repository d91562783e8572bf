import numpy as np
import pandas as pd
import pytest

import xiphias as xi

pytestmark = pytest.mark.filterwarnings("error::xiphias.TableWarning")
ROW = {"depth": "30 m", "soak": "4:30", "area": "07", "sst": 15.0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    depth, soak, sst = rng.integers(10, 80, 120), rng.integers(2, 9, 120), rng.integers(10, 25, 120)
    table = pd.DataFrame({"depth": [f"{value} m" for value in depth], "soak": pd.to_timedelta(soak, "h"), "sst": sst})
    table["area"] = np.resize(["007", "07", "7", "012", "-9"], 120)
    table["y"] = depth / 5 + soak + sst + np.resize([0, 3, 6, 9, 12], 120) + rng.normal(size=120)
    table.loc[:5, "sst"] = -1
    trained = xi.train(table, "y", inputs=list(ROW), sentinels={"sst": [-1], "area": []}, hidden=0, n_jobs=1)
    assert not table.attrs
    trained.save(path := tmp_path_factory.mktemp("model") / "model.npz")
    return xi.Model.load(path)


def predict_row(model, **cells):
    return model.predict(pd.DataFrame([ROW | cells])).item()


@pytest.mark.parametrize(
    "cells",
    [{"depth": "3000 cm"}, {"depth": "30 mètres"}, {"depth": 30}, {"soak": "270 min"}, {"soak": pd.Timedelta("4.5h")}],
)
def test_units_in_cells_are_converted(model, cells):
    pytest.importorskip("pint")
    assert predict_row(model, **cells) == pytest.approx(predict_row(model))


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"depth": "30 kg"}, "in kg, but was trained in m"), ({"sst": "59 °F"}, "trained without a unit")],
)
def test_unconvertible_units_are_rejected(model, cells, message):
    pytest.importorskip("pint")
    with pytest.raises(xi.InputError, match=message):
        predict_row(model, **cells)


def test_number_that_matches_several_codes_is_rejected(model):
    with pytest.raises(xi.InputError, match=r"any of \['007', '07', '7'\].*categories='area'"):
        predict_row(model, area=7)
    assert predict_row(model, area=12) == predict_row(model, area="012")
    assert predict_row(model, area="007") < predict_row(model, area="07") < predict_row(model, area="7")


def test_declared_sentinel_is_missing(model):
    with pytest.warns(xi.TableWarning, match="-1 is a sentinel"):
        assert predict_row(model, sst=-1) == predict_row(model, sst=np.nan)


def test_training_label_takes_precedence_over_text_sentinel(model):
    assert predict_row(model, area="-9") > predict_row(model, area="012")
