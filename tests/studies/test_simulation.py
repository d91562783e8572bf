import numpy as np
import pandas as pd
import pytest

import xiphias as xi


def test_simulation_has_documented_rate_trips_and_line_lengths():
    table = xi.simulate(1500)
    assert len(table) == 1500
    assert not table.isna().any().any()
    assert 1000 * table.swordfish.sum() / table.hooks.sum() == pytest.approx(8, rel=0.05)
    assert table.groupby("trip").size().max() <= 13
    assert (table.groupby("trip").date.diff().dropna() == pd.Timedelta(days=1)).all()
    kilometres = 111.2 * np.hypot(
        table.end_lat - table.start_lat, (table.end_lon - table.start_lon) * np.cos(np.radians(table.start_lat))
    )
    assert kilometres.between(25, 75).all()


def test_simulation_is_reproducible_and_strength_changes_only_catch():
    table, null = xi.simulate(300, seed=3), xi.simulate(300, strength=0, seed=3)
    assert table.equals(xi.simulate(300, seed=3))
    assert not table.sst.equals(xi.simulate(300, seed=4).sst)
    assert table.drop(columns="swordfish").equals(null.drop(columns="swordfish"))


@pytest.mark.parametrize(("strength", "minimum", "maximum"), [(0, 0.95, 1.05), (1, 1.3, 1.8)])
def test_the_catch_peaks_in_mild_water_unless_the_strength_is_zero(strength, minimum, maximum):
    table = xi.simulate(5000, strength)
    rate, mild = table.swordfish / table.hooks, table.sst.between(24, 26)
    assert minimum < rate[mild].mean() / rate[~mild].mean() < maximum


@pytest.mark.parametrize(
    "arguments", [{"sets": 0}, {"sets": 10**9}, {"strength": -1}, {"strength": np.nan}, {"seed": -1}]
)
def test_simulation_names_invalid_argument(arguments):
    with pytest.raises(xi.InputError, match=next(iter(arguments))):
        xi.simulate(**arguments)
