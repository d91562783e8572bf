import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xiphias as xi
from xiphias import TableWarning

pytestmark = pytest.mark.filterwarnings("error::xiphias.TableWarning")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sst": rng.uniform(18, 28, 150), "lon": rng.uniform(-4, 12, 150)})
    table["gear"] = rng.choice(["Net", "line", "007"], 150)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(150), "D")
    table["y"] = table.sst + table.gear.map({"Net": 10, "line": 0, "007": 5}) + rng.normal(size=150)
    table.loc[:19, "lon"] = -9
    return table


@pytest.fixture(scope="module")
def model(table):
    return xi.train(table, "y", inputs=["sst", "lon", "gear", "day"], hidden=4, seed=np.int64(0))


@pytest.fixture
def new_rows(table):
    return table[20:26].copy()


def test_predict_selects_inputs_by_name_and_keeps_index(model, new_rows):
    reordered = (
        new_rows[["day", "gear", "lon", "sst"]]
        .rename(columns={"sst": " SST"})
        .assign(extra="?")
        .set_axis([5, 5, 1, 0, 9, 2])
    )
    predicted = model.predict(reordered.assign(gear=reordered.gear.str.upper(), day=reordered.day.astype(str)))
    assert list(predicted.index) == [5, 5, 1, 0, 9, 2]
    np.testing.assert_array_equal(predicted, model.predict(new_rows))
    assert model.predict(new_rows[:0]).empty
    with pytest.raises(xi.InputError, match="needs the input 'sst'"):
        model.predict(new_rows.drop(columns="sst"))


def test_predict_reads_declared_sentinel_as_missing(table, new_rows):
    model = xi.train(
        table.assign(sst=table.sst.mask(table.index < 9, 0)), "y", inputs="sst", sentinels={"sst": 0}, hidden=0
    )
    with pytest.warns(TableWarning, match="0 is a sentinel"):
        assert model.predict(new_rows.assign(sst=0.0)).equals(model.predict(new_rows.assign(sst=np.nan)))


def test_predict_recognizes_label_read_as_number(model, new_rows):
    assert model.predict(new_rows.assign(gear=7)).equals(model.predict(new_rows.assign(gear="007")))


def test_predict_warns_and_averages_on_unknown_category(model, new_rows):
    with pytest.warns(TableWarning, match="'gear' holds 'trap' in 6 row"):
        predicted = model.predict(new_rows.assign(gear="trap"))
    np.testing.assert_allclose(predicted, new_rows.sst + 5, atol=1.5)
    assert model.outside_range(new_rows.assign(gear="trap")).gear.all()


@pytest.mark.parametrize(("name", "code"), [("lon", -9), ("lon", 9999)])
def test_predict_masks_sentinel_in_single_row(model, new_rows, name, code):
    with pytest.warns(TableWarning, match="read as a missing value"):
        predicted = model.predict(new_rows[:1].assign(**{name: code}))
    assert predicted.equals(model.predict(new_rows[:1].assign(**{name: np.nan})))


def test_outside_range_flags_distant_and_missing_values(model, new_rows):
    flags = model.outside_range(new_rows.assign(sst=[23, 28.3, 35, 5, np.nan, -999]))
    assert list(flags.sst) == [False, False, True, True, True, True]
    assert not flags.drop(columns="sst").any(axis=None)


def test_predict_clips_distant_values_and_warns(model, new_rows):
    low, high = model.ranges["sst"]
    margin = 0.1 * (high - low)
    rows = new_rows.iloc[[0] * 3]
    with pytest.warns(TableWarning, match=r"clipped.*'sst' in 2 row"):
        predicted = model.predict(rows.assign(sst=[-40, high + margin / 2, 295.15]))
    expected = model.predict(rows.assign(sst=[low - margin, high + margin / 2, high + margin]))
    np.testing.assert_array_equal(predicted, expected)
    assert predicted.is_monotonic_increasing and predicted.is_unique


def test_model_with_positions_reports_region_and_spatial_rms(model, table):
    assert (model.spatial_rms, model.spatial_baseline_rms, model.sampled_region) == (None, None, None)
    located = table.assign(lat=np.linspace(-5, 5, 150), lon=np.tile(np.r_[170:180, -180:-160], 5))
    model = xi.train(located, "y", inputs=["sst", "gear"], hidden=0)
    assert model.sampled_region == (-5, 5, 170, 199)
    assert model.spatial_rms < model.spatial_baseline_rms
    assert f"(spatial blocks): {model.spatial_rms:.4g}, against" in str(model)


def test_predict_returns_column_per_class(table, new_rows):
    classes = table.drop(columns="day").assign(lon=0.0)
    predicted = xi.train(classes, "gear", inputs=["sst", "y"], hidden=0).predict(new_rows)
    assert list(predicted.idxmax(axis=1)) == list(new_rows.gear)
    np.testing.assert_allclose(predicted.sum(axis=1), 1)


def test_model_round_trips_through_save_pickle_and_deepcopy(model, new_rows, tmp_path):
    model.save(tmp_path / "model")
    for restored in xi.Model.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert restored.predict(new_rows).equals(model.predict(new_rows))
        assert (str(restored), restored.ranges, restored.target) == (str(model), model.ranges, model.target)
        assert json.dumps(restored.to_dict()) == json.dumps(model.to_dict())
    assert "Held-out RMS" in str(model)


def test_load_rejects_truncated_file_and_network_file(model, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(xi.InputError, match="corrupt or truncated"):
        xi.Model.load(path)
    path.unlink()
    model.ensemble.networks[0].save(path)
    with pytest.raises(xi.InputError, match="contains a xiphias network"):
        xi.Model.load(path)


def test_load_reads_format_version_1():
    model = xi.Model.load(Path(__file__).with_name("version_1.model"))
    predicted = model.predict(pd.DataFrame({"sst": [20.0, np.nan], "gear": ["net", "line"]}))
    np.testing.assert_allclose(predicted, [24.699617121, 22.5530051661], rtol=1e-9)
