"""Positions and times as tested inputs, through the columns that a dataset recognises."""

import numpy as np
import pandas as pd
import pytest

from xiphias.datasets.dataset import build_dataset
from xiphias.datasets.recognition import is_calendar_name
from xiphias.studies.significance.api import run_significance_test

ROW_COUNT = 250
INPUTS = ["sst", "lat", "year", "month"]


def run_test(compute_effect, inputs=INPUTS, seed=0):
    rng = np.random.default_rng(seed)
    dates = pd.Timestamp("2010") + pd.to_timedelta(np.sort(rng.integers(3650, size=ROW_COUNT)), "D")
    table = pd.DataFrame(rng.uniform(0, 10, (ROW_COUNT, 3)), columns=["lat", "lon", "sst"])
    table = table.assign(date=dates, year=dates.year, month=dates.month)
    table["y"] = compute_effect(table) + rng.normal(size=ROW_COUNT)
    return run_significance_test(build_dataset(table, "y", inputs=inputs), 99, seed)


@pytest.mark.parametrize("name", ["lat", "year", "month"])
@pytest.mark.parametrize("is_only_input", [True, False])
def test_effect_of_a_coordinate_is_found(name, is_only_input):
    def compute_effect(table):
        return 1.4 * np.sin(table.month * np.pi / 6) if name == "month" else table[name] / 3

    result = run_test(compute_effect, [name] if is_only_input else INPUTS)
    assert (result.signal, result.leading_feature.inputs) == (True, (name,))
    assert name in result.coordinate_only_inputs


def test_effect_of_another_input_is_not_attributed_to_coordinates():
    result = run_test(lambda table: (table.sst + table.lat) / 3)
    assert (result.signal, result.coordinate_only_inputs, result.leading_feature.inputs) == (True, (), ("sst",))


def test_unrelated_coordinates_rarely_give_a_signal():
    assert sum(run_test(lambda table: 0.0, seed=seed).signal for seed in range(12)) <= 2


def test_calendar_names_exclude_durations_and_sizes():
    names = ["Year", "day_of_year", "start_month", "soak_day", "mesh_mm", "year_built", "id"]
    assert [name for name in names if is_calendar_name(name)] == names[:3]
