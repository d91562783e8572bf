import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.cli import main
from xiphias.ocean import describe_map, map_model, plot_map


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"depth": random.uniform(50, 300, 90), "year": np.repeat([2018, 2019, 2020], 30)})
    table["seabed"] = random.choice(["mud", "rock"], 90)
    table["catch"] = table.depth / 30 + table.year - 2018 + (table.seabed == "rock") + random.normal(size=90)
    return xi.train(table, "catch", inputs=["depth", "year", "seabed"], hidden=0, n_jobs=1)


@pytest.fixture
def grid():
    """A rounded 1/12-degree grid across the antimeridian, without one corner, in random order."""
    row, column = np.indices((10, 12)).reshape(2, -1)
    lon = (179.5 + column / 12 + 180) % 360 - 180
    table = pd.DataFrame({"Latitude": (50 + row / 12).round(3), "Longitude": lon.round(3), "depth": 60 + 25.0 * column})
    return table.assign(year=2019, seabed=np.where(row > 4, "mud", "rock"))[row + column > 2].sample(
        frac=1, random_state=0
    )


def test_regular_table_gives_grid_of_row_predictions(model, grid):
    mapped = map_model(model, table=grid)
    assert mapped["prediction"].shape == (10, 12)
    nodes = mapped.sel(
        latitude=xr.DataArray(grid.Latitude), longitude=xr.DataArray(grid.Longitude % 360), method="nearest"
    )
    with pytest.warns(xi.TableWarning, match="clipped"):
        assert_allclose(nodes["prediction"], model.predict(grid))
    assert nodes["outside_range"].values.tolist() == (grid.depth > model.ranges["depth"][1]).tolist()
    assert "114 with a value, 6 on land" in describe_map(mapped)


def test_projected_table_keeps_one_node_per_row_and_is_drawn_without_holes(model, grid):
    grid = grid.assign(
        Latitude=grid.Latitude + 0.2 * (grid.Longitude % 360 - 180) + np.linspace(0, 1e-3, 114), depth=100.0
    )
    mapped = map_model(model, grid, lat="latitude", lon="longitude")
    assert_allclose(mapped["prediction"], model.predict(grid))
    pixels = plot_map(mapped).collections[0].get_array()
    height, width = pixels.shape
    assert not pixels.mask[height // 3 : -height // 3, width // 3 : -width // 3].any()
    assert pixels.mask[0, 0]


def test_value_selects_one_copy_of_repeated_grid_or_sets_constant(model, grid):
    repeated = pd.concat([grid, grid.assign(year=2020, depth=grid.depth + 5)])
    with pytest.raises(xi.InputError, match="repeats an earlier one"):
        map_model(model, table=repeated)
    expected = map_model(model, table=grid.assign(depth=grid.depth + 5), values={"year": 2020})
    xr.testing.assert_allclose(map_model(model, table=repeated, values={"year": "2020"}), expected)
    with pytest.raises(xi.InputError, match="No row of table has year = 2021"):
        map_model(model, table=repeated, values={"year": 2021})


def test_missing_covariate_has_no_value_and_new_category_is_flagged(model, grid):
    grid = grid.assign(depth=[np.nan, -9999] + [100] * 112, seabed=["mud"] * 113 + ["sand"])
    with pytest.warns(xi.TableWarning, match="sand"):
        mapped = map_model(model, table=grid)
    assert (mapped["prediction"].count(), mapped["outside_range"].sum()) == (112, 1)


@pytest.mark.parametrize(
    ("dropped", "options", "message"),
    [
        ("depth", {}, "needs 'depth'"),
        ("Latitude", {}, "--lat COL"),
        ([], {"fields": {"depth": "depth.nc"}}, "not both"),
        ([], {"region": (0, 10, 0, 10)}, "0 row"),
    ],
)
def test_invalid_table_arguments_raise(model, grid, dropped, options, message):
    with pytest.raises(xi.InputError, match=message):
        map_model(model, table=grid.drop(columns=dropped), **options)


def test_command_maps_table(model, grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    grid.to_csv("grid.csv", sep=";", decimal=",", index=False)
    command = "map model --table grid.csv --lat Latitude --lon Longitude -o map.png --netcdf"
    assert "would be overwritten" in CliRunner().invoke(main, f"{command} grid.csv").stderr
    assert CliRunner().invoke(main, f"{command} map.nc").exit_code == 0
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    xr.testing.assert_allclose(xr.load_dataset("map.nc"), map_model(model, table=grid))
