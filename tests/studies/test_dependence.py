"""The verdict and the errors of a whole study under dependence between rows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import xiphias as xi
from xiphias.datasets.dataset import build_dataset
from xiphias.studies.significance.api import run_significance_test


def draw_field(points, length, rng):
    return np.cos(points @ rng.normal(size=(2, 100)) / length + rng.uniform(0, 7, 100)).sum(axis=1) / np.sqrt(50)


def simulate_survey(seed, length=1.5, station_count=80, visit_count=4):
    """Stations across the 180th meridian are visited yearly. The inputs are unrelated to the catch."""
    rng = np.random.default_rng(seed)
    points = np.tile(rng.uniform(-5, 5, (station_count, 2)), (visit_count, 1))
    table = pd.DataFrame({name: draw_field(points, length, rng) for name in ("a", "b", "catch")})
    table["catch"] += 0.4 * rng.normal(size=len(table))
    years = 2000 + np.repeat(np.arange(visit_count), station_count)
    return table.assign(Latitude=points[:, 0], Longitude=points[:, 1] % 360 - 180, year=years)


def count_signals(tables, **options):
    datasets = (build_dataset(table, "catch", inputs="a,b", **options) for table in tables)
    return sum(run_significance_test(dataset, 19, 0).signal for dataset in datasets)


def test_smooth_fields_give_a_signal_only_when_positions_are_ignored():
    tables = [simulate_survey(seed) for seed in range(8)]
    assert count_signals(tables) <= 1
    assert count_signals(tables, lat=False) >= 6


def test_shuffled_trips_give_a_signal_only_when_groups_are_ignored():
    def simulate_trips(rng):
        trips = rng.permutation(np.repeat(np.arange(25), 10))
        values = rng.normal(size=(25, 3))[trips] + 0.4 * rng.normal(size=(250, 3))
        return pd.DataFrame(values, columns=["a", "b", "catch"]).assign(trip=trips)

    tables = [simulate_trips(np.random.default_rng(seed)) for seed in range(8)]
    assert count_signals(tables) <= 1
    assert count_signals(tables, group=False) >= 5


def test_fields_that_identify_a_station_predict_its_next_visit_but_no_new_area():
    study = xi.study(simulate_survey(0, 0.2, 30, 12), "catch", inputs="a,b", shuffles=19)
    assert study.rms < 0.8 * study.baseline_rms
    assert study.spatial_rms > 0.95 * study.spatial_baseline_rms
    errors = study.held_out["spatial_predicted"] - study.held_out["observed"]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(study.spatial_rms)
    assert study.dependence.index[0] == "position" and study.dependence["variance_share"].sum() == pytest.approx(1)
    assert "position (Latitude, Longitude), time (year)" in study.verdict[0]


def test_verdict_says_when_only_missing_values_predict_the_target():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["a", "b", "catch"])
    study = xi.study(table.assign(a=table.a.mask(table.catch + table.b.to_numpy()[::-1] > 1)), "catch", hidden=0)
    assert study.missing_only_inputs == ("a",) and "whether a is recorded" in study.headline
    assert study.spatial_rms is None and "spatial dependence was not ruled out" in study.verdict[1]


def test_bands_cover_a_linear_effect_and_folds_need_not_test_every_row():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["a", "b", "catch"])
    table["catch"] += table.a
    study = xi.study(table, "catch", hidden=0, shuffles=19)
    curve, margin = study.responses["a"], study.response_margins["a"]
    assert ((curve - curve.index).abs() < margin).all() and margin.max() < 0.6
    study = xi.study(table, "catch", hidden=0, shuffles=19, cv=TimeSeriesSplit(3))
    assert study.held_out.index.tolist() == list(range(100, 400)) and len(study.predicted) == 300
    assert json.loads(json.dumps(study.to_dict()))["settings"]["cv"] == "3 given by cv"


def test_verdict_says_when_only_position_predicts_the_target():
    table = simulate_survey(0, visit_count=2).drop(columns="year")
    study = xi.study(table.assign(catch=table.catch + table.Latitude), "catch", hidden=0)
    assert "in position or time alone" in study.headline and "Latitude" in study.coordinate_only_inputs
    assert any(sentence.startswith("No other input shows a relation") for sentence in study.verdict)
