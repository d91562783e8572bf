"""The partial dependence of years and categories keeps well-supported effects, and gains no noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xiphias as xi
from xiphias.datasets.dataset import build_dataset
from xiphias.studies.level_effects import restore_level_effects


@pytest.mark.parametrize("task", ["rate", "good"])
def test_study_shows_a_collapse_in_one_year(task):
    rng, years = np.random.default_rng(0), np.repeat(np.arange(2001, 2007), 60)
    table = pd.DataFrame({"year": years, "hooks": rng.integers(900, 1100, 360), "sst": rng.normal(size=360)})
    table["catch"] = rng.poisson(np.where(years == 2003, 4, 20) * table.hooks / 1000)
    study = xi.study(table, "catch", effort="hooks", task=task, hidden=0, shuffles=19, cv=3, n_jobs=1)
    curve = study.responses["year"]
    assert curve[2003] / curve.drop(2003).mean() == pytest.approx(0.2 if task == "rate" else 0, abs=0.06)


def test_trip_effects_are_not_taken_for_category_effects():
    rng, trips, curve = np.random.default_rng(0), np.arange(800) // 20, np.zeros(4)
    table = pd.DataFrame({"trip": trips, "gear": np.array(list("abcd"))[trips % 4]})
    table["y"] = rng.normal(size=40)[trips] + rng.normal(size=800)
    curves = []
    for effect in (0, 5):
        dataset = build_dataset(table.eval(f"y = y + {effect} * (gear == 'a')"), "y", family="auto")
        curves.append(restore_level_effects(dataset, "gear", list("abcd"), np.zeros(800), curve)[0])
    assert_array_equal(curves[0], curve)
    assert_allclose(curves[1][0] - curves[1][1:].mean(), 5, atol=0.8)
