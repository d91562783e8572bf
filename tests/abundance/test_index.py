"""The estimates, intervals, warnings and input checks of `estimate_index`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import xiphias as xi
from benchmarks.abundance_fleets import simulate_fleet
from xiphias.abundance.grid import read_grid
from xiphias.abundance.survey import read_survey

pytestmark = pytest.mark.filterwarnings("error")


def estimate(table, **options):
    return xi.estimate_index(table, **{"replicates": 20, "n_jobs": 1, **options})


def simulate_tows(row_count=400, seed=0):
    """Return four years of tows, in which the true index is proportional to 4, 3, 2, 1."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"year": 2001 + np.arange(row_count) % 4, "depth": rng.uniform(50, 250, row_count)})
    return table.assign(catch=rng.poisson(4 * (2005 - table.year) * table.depth / 150))


def test_index_follows_a_stock_that_a_moving_fleet_hides():
    table, truth = simulate_fleet(0, year_count=6, trips_per_year=50, sets_per_trip=4, trip_sd=0.15)
    index = estimate(table, effort="hooks", inputs=["sst", "month"], cyclic={"month": 12})
    result = index.table
    assert list(result.columns) == ["estimate", "lower", "upper", "cv", "nominal"]
    assert_allclose(result[["estimate", "nominal"]].mean(), 1)
    assert_allclose(result.estimate, truth, rtol=0.15)
    assert result.nominal.iloc[-1] / result.nominal.iloc[0] > 0.5
    assert index.influence["position"].iloc[-1] / index.influence["position"].iloc[0] > 1.5
    assert index.family.name == "negative_binomial"
    assert index.residuals.residual.std() == pytest.approx(1, abs=0.1)
    assert (index.residuals.observed == table.catch).all()


def test_pcod_index_matches_a_tweedie_gam(data):
    index = estimate(xi.read_table(data / "pcod/pcod.csv"), target="density", inputs="depth")
    reference, result = [0.931, 1.618, 1.559, 0.370, 0.871, 1.306, 1.185, 1.401, 0.610], index.table.estimate
    assert np.corrcoef(np.log(result), np.log(reference))[0, 1] > 0.95
    assert 3.3 < result.max() / result.min() < 5.8


@pytest.mark.parametrize("group", ["trip", "station"])
def test_cv_allows_for_recognized_groups(group):
    rng, codes = np.random.default_rng(0), np.arange(2400) // 20
    catch = rng.poisson(30 * rng.gamma(4, 1 / 4, 120)[codes])
    table = pd.DataFrame({"year": 2001 + codes % 4, group: codes, "catch": catch})
    # Each year has 30 groups with a cv of 0.5, and scaling to mean 1 removes a quarter of the variance.
    expected = 0.5 / 30**0.5 * 0.75**0.5
    assert estimate(table, replicates=100).table.cv.mean() == pytest.approx(expected, rel=0.2)
    assert estimate(table, group=False).table.cv.mean() < expected / 3


def test_index_does_not_depend_on_threads_or_units():
    table = simulate_tows().eval("catch = catch * 0.37")
    expected = estimate(table, inputs="depth").table
    assert_frame_equal(estimate(table, inputs="depth", n_jobs=3).table, expected, check_exact=True)
    assert_allclose(estimate(table.eval("catch = catch * 1.001e-7"), inputs="depth").table, expected, atol=2e-3)


def test_date_input_does_not_absorb_the_trend():
    table = simulate_tows()
    table["date"] = pd.to_datetime(table.year.astype(str), format="%Y") + pd.to_timedelta(table.index * 7 % 365, "D")
    assert_allclose(estimate(table, inputs=["depth", "date"]).table.estimate, [1.6, 1.2, 0.8, 0.4], rtol=0.1)


def test_period_without_catch_has_index_zero_and_an_upper_limit():
    table = simulate_tows()
    table.loc[table.year == 2003, "catch"] = 0
    with pytest.warns(xi.TableWarning, match="no catch in year 2003"):
        result = estimate(table, inputs="depth", family="poisson").table
    assert_allclose(result.estimate, np.array([4, 3, 0, 1]) / 2, rtol=0.1)
    assert result.upper[2003] == pytest.approx(-np.log(0.025) / (table.catch.sum() / 4), rel=0.15)


def test_period_with_one_group_gets_a_wider_interval():
    table = simulate_tows().eval("trip = (index // 20 * 4 + year - 2000) * (year != 2002)")
    with pytest.warns(xi.TableWarning, match="only one trip in year 2002"):
        cv = estimate(table).table.cv
    assert cv[2002] > 3 * cv.drop(2002).max()


def test_gear_change_is_reported_as_confounded():
    table = simulate_tows().assign(gear=lambda table: np.where(table.year < 2003, "old", "new"))
    with pytest.warns(xi.TableWarning, match=r"'gear' is confounded with year.*(2001, 2002|2003, 2004)"):
        assert len(estimate(table, inputs=["gear", "depth"]).warnings) == 1


def test_input_that_a_period_lacks_does_not_bias_its_index():
    table = simulate_tows(1600)
    table["catch"] *= np.where(abs(table.depth - 150) < 40, 3, 1)  # the median depth is the best habitat
    table.loc[table.year == 2001, "depth"] = np.nan
    with pytest.warns(xi.TableWarning, match="'depth' is missing in most rows of year 2001"):
        assert_allclose(estimate(table, inputs="depth").table.estimate, [1.6, 1.2, 0.8, 0.4], rtol=0.1)


def test_text_periods_are_sorted_and_rows_without_one_are_left_out():
    table = simulate_tows().iloc[::-1]
    index = estimate(table.assign(season=("S" + table.year.astype(str)).where(table.index > 2)), period="season")
    assert list(index.table.index) == ["S2001", "S2002", "S2003", "S2004"]
    assert_allclose(index.table.estimate, index.table.nominal, rtol=1e-3)
    assert "3 with no season recorded" in str(index)


def test_numbered_periods_without_inputs_give_no_warning():
    table = simulate_tows()
    assert len(estimate(table.assign(year=table.index // 10)).table) == 40


def test_grid_weights_a_shifting_stock_by_area():
    rng, rows = np.random.default_rng(0), np.arange(800)
    table = pd.DataFrame({"year": 2001 + rows % 2, "zone": np.where(rows // 2 % 2, "north", "south")})
    table["catch"] = rng.poisson(np.where((table.year == 2001) == (table.zone == "north"), 20, 5))
    grid = pd.DataFrame({"zone": ["north", "south"], "area": [9.0, 1.0]})
    assert_allclose(estimate(table, inputs="zone").table.estimate, 1, rtol=0.1)
    assert_allclose(estimate(table, inputs="zone", grid=grid).table.estimate, [185 / 125, 65 / 125], rtol=0.05)


def test_grid_by_period_uses_the_inputs_of_each_period():
    grid = pd.DataFrame({"Year": [2004, 2003, 2002, 2001], "depth": [240.0, 120.0, 80.0, 60.0]})
    assert_allclose(estimate(simulate_tows(1600), inputs="depth", grid=grid).table.estimate, 1, rtol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["year"]}, "period='year' is also"),
        ({"period": "depth"}, "period='depth' has 400 distinct"),
        ({"group": "year"}, "group='year' has only one value in most periods"),
        ({"family": "gamma"}, r"'catch' is 0 in row 5\b"),
        ({"family": "gaussian"}, "cannot give an index"),
        ({"level": 95}, "level must be a fraction"),
        ({"cyclic": {"depth": 12}}, "not a usable input"),
        ({"area": "km2"}, "grid is not set"),
        ({"inputs": "depth", "grid": pd.DataFrame({"sst": [1.0]})}, "In grid: No column"),
        ({"inputs": "depth", "grid": pd.DataFrame({"depth": [99.0], "area": [np.nan]})}, "area='area' is nan"),
        ({"inputs": "depth", "grid": pd.DataFrame({"depth": [99.0], "year": [2001]})}, "0 cells for year=2002"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    table = simulate_tows().eval("catch = (catch + 1) * (index != 5)")
    with pytest.raises(xi.InputError, match=message):
        estimate(table, **options)


@pytest.mark.parametrize(
    ("labels", "is_ordered"), [(["Y8", "Y9", "Y10", "Y11"], False), (["Jan", "Feb", "Mar", "Apr"], True)]
)
def test_text_periods_are_in_chronological_order(labels, is_ordered):
    table = simulate_tows(120)
    periods = pd.Series(pd.Categorical.from_codes(table.year - 2001, [*labels, "unused"], ordered=True))
    result = estimate(table.assign(year=periods if is_ordered else periods.astype(str))).table
    assert list(result.index) == labels
    assert_allclose(result.estimate, estimate(table).table.estimate)


def test_declared_sentinel_is_not_a_period():
    table = simulate_tows(120)
    index = estimate(table.assign(year=table.year.mask(table.index < 5, 0)), sentinels={"year": [0]})
    assert list(index.table.index) == [2001, 2002, 2003, 2004]
    assert "5 with no year recorded" in str(index)


def test_period_without_usable_rows_raises_a_warning():
    table = simulate_tows(120)
    with pytest.warns(xi.TableWarning, match="Every row of year 2002 was left out"):
        index = estimate(table.assign(hooks=np.where(table.year == 2002, np.nan, 900)), effort="hooks")
    assert list(index.table.index) == [2001, 2003, 2004]


def test_input_that_identifies_every_period_is_reported_as_such():
    table = simulate_tows(120)
    with pytest.warns(xi.TableWarning, match="tells 4 sets of periods from each other"):
        estimate(table.assign(vessel=table.year.map("vessel {}".format)), inputs="vessel")


def test_grid_encodes_cyclic_inputs_by_phase():
    table = simulate_tows(120).assign(month=np.resize([11, 12, 12, 12, 1, 1, 1, 1, 2, 11], 120))
    options = {"effort": None, "inputs": ["depth", "month"], "family": "auto", "sentinels": None}
    survey = read_survey(table, "catch", "year", cyclic={"month": 12}, **options)
    encoder, cells = survey.fit_encoder(np.arange(120)), pd.DataFrame({"depth": [100.0]})
    expected = read_grid(cells.assign(month=12), None, survey, encoder).X
    for grid in (cells.assign(month=24), cells):
        assert_allclose(read_grid(grid, None, survey, encoder).X, expected)


def test_categorical_year_gives_the_index_of_a_numeric_one():
    table = simulate_tows(120)
    assert_frame_equal(estimate(table.astype({"year": "category"})).table, estimate(table).table)


def test_input_derived_from_the_catch_is_among_the_warnings():
    table = simulate_tows(120)
    with pytest.warns(xi.TableWarning, match="'kg'") as recorded:
        index = estimate(table.assign(kg=2.5 * table.catch), inputs="kg")
    assert index.warnings == [str(warning.message) for warning in recorded]
