import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.cli import main
from xiphias.ocean import map_grid, map_model, match, plot_map
from xiphias.ocean.plotting import LAND_COLOUR

DAY = "2020-01-08"
WHOLE_REGION = (10, 30, 170, 190)
INPUTS = ["sla", "sla_gradient_5d_before", "sla_current_east", "flag", "hooks", "lon"]
MAP_OPTIONS = {"values": {"Flag": "jpn", "hooks": "1000"}, "lon": "lon"}
MATCH_OPTIONS = {"lat": "lat", "lon": "lon", "time": "date", "lags": [-5], "gradients": ["sla"], "currents": ["sla"]}


@pytest.fixture(scope="module")
def sla():
    """Across the antimeridian and stored north to south, with land in the north-west."""
    lat, lon, step = np.arange(30, 9.9, -1)[:, None], np.arange(170, 191.0), np.arange(10)[:, None, None]
    values = np.where((lat > 25) & (lon < 175), np.nan, 0.05 * lat + 0.1 * np.sin(lon / 2 + lat / 3 + step))
    coords = {"time": pd.date_range("2020-01-01", periods=10), "lat": lat[:, 0], "lon": lon}
    return xr.DataArray(values, coords, name="sla", attrs={"units": "m"})


@pytest.fixture(scope="module")
def logbook(sla):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"lat": random.uniform(10, 22, 150), "lon": random.uniform(-10, 10, 150)})
    table = table.assign(lon=table.lon % 360 - 180, date=pd.Timestamp(DAY), hooks=random.uniform(500, 1500, 150))
    table = match(table.assign(flag=random.choice(["JPN", "ESP"], 150)), {"sla": sla}, **MATCH_OPTIONS).table
    return table.assign(catch=10 * table.sla + random.normal(size=150))


@pytest.fixture(scope="module")
def model(logbook):
    return xi.train(logbook, target="catch", inputs=INPUTS, hidden=0, n_jobs=1)


def test_map_equals_match_and_predict_at_every_node(model, sla, logbook):
    mapped = map_model(model, {"sla": sla}, DAY, **MAP_OPTIONS)
    nodes = mapped.to_dataframe().reset_index()
    sets = pd.DataFrame({"lat": nodes.latitude, "lon": (nodes.longitude + 180) % 360 - 180, "date": DAY})
    sets = match(sets.assign(flag="JPN", hooks=1000), {"sla": sla}, **MATCH_OPTIONS).table.dropna()
    assert len(sets) == nodes.prediction.count() == 21 * 21 - 5 * 5
    assert_allclose(nodes.prediction[sets.index], model.predict(sets))
    numbers = [name for name in INPUTS if name != "flag"]
    outside = ((sets[numbers] < logbook[numbers].min()) | (sets[numbers] > logbook[numbers].max())).any(axis=1)
    assert 0.2 < outside.mean() < 0.8
    assert nodes.outside_range[sets.index].tolist() == outside.tolist()


def test_plot_has_north_at_top(model, sla):
    ax = plot_map(map_model(model, {"sla": sla}, DAY, **MAP_OPTIONS, region=WHOLE_REGION))
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    corners = ax.transAxes.transform([(0.1, 0.9), (0.1, 0.1), (0.9, 0.9)]).astype(int)
    assert [np.allclose(pixels[y, x], to_rgb(LAND_COLOUR), atol=0.01) for x, y in corners] == [True, False, False]


@pytest.mark.parametrize(
    ("height", "attrs"),
    [
        (lambda lat: 12.1 - lat, {"long_name": "Elevation"}),
        (lambda lat: 500 * (12.1 - lat), {"units": "m"}),
        (lambda lat: 500 * (lat - 12.1), {"units": "m", "positive": "down"}),
        (lambda lat: (lat - 12.1).clip(0), {"long_name": "Bathymetry"}),
    ],
)
def test_elevation_masks_land_across_longitude_wrap(model, sla, create_grid, height, attrs):
    elevation = create_grid(lambda lat, lon: height(lat), np.arange(0, 40, 0.5), np.arange(-180, 180, 0.5), **attrs)
    mapped = map_model(model, {"sla": sla, "z": elevation}, DAY, **MAP_OPTIONS, region=(11, 14, 175, -178))
    assert_allclose(mapped.longitude, np.arange(175, 182.1, 0.5))
    assert mapped.prediction.notnull().all("longitude").values.tolist() == [False] * 3 + [True] * 4


def test_mean_dynamic_topography_does_not_mask_land(model, sla, create_grid):
    level = create_grid(
        lambda lat, lon: 12.1 - lat, lon=range(175, 186), long_name="Mean dynamic topography", units="m"
    )
    assert map_model(model, {"sla": sla, "mdt": level}, DAY, **MAP_OPTIONS).prediction.notnull().all()


def test_grid_above_node_limit_is_subsampled(model, sla, monkeypatch):
    monkeypatch.setattr(map_grid, "MAX_NODES", 150)
    assert map_model(model, {"sla": sla}, DAY, **MAP_OPTIONS, region=WHOLE_REGION).prediction.shape == (11, 11)
    monkeypatch.setattr(map_grid, "MAX_NODES", 400)
    assert_allclose(map_model(model, {"sla": sla}, DAY, **MAP_OPTIONS).latitude, range(10, 23))


def test_multiclass_map_has_one_layer_per_class(logbook, sla):
    table = logbook.assign(kind=pd.qcut(logbook.catch, 3, labels=["few", "$ome", "many"]))
    mapped = map_model(xi.train(table, target="kind", inputs=["sla"], hidden=0, n_jobs=1), {"sla": sla}, DAY)
    assert mapped.prediction.idxmax("class").sel(latitude=[10, 25], longitude=180).values.tolist() == ["few", "many"]
    assert len(plot_map(mapped).child_axes[0].get_xticklabels()) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"date": "2020-01-03"}, "needs sla on 2019-12-29"),
        ({"date": None}, "--date"),
        ({"date": "soon"}, "as a date"),
        ({"values": {"hooks": 1}}, "needs 'flag'"),
        ({"values": {"hooks": 1, "flag": "JAP"}}, "never saw 'JAP'"),
        ({"values": {"hooks": "many", "flag": "JPN"}}, "needs a number"),
        ({"values": {"hook": 1}}, "Did you mean 'hooks'"),
        ({"region": (40, 50, 0, 10)}, "no area in common"),
        ({"region": (20, 10, 0, 10)}, "SOUTH,NORTH"),
        ({"region": (12, 20, 185, 175)}, "western edge first"),
        ({"region": (27, 30, 170, 173)}, "no sea"),
    ],
)
def test_invalid_map_arguments_raise(model, sla, change, message):
    with pytest.raises(xi.InputError, match=message):
        map_model(model, {"sla": sla}, **{"date": DAY, **MAP_OPTIONS, **change})


def test_command_writes_figure_and_netcdf_and_protects_inputs(model, sla, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.xi")
    sla.to_netcdf("sla.nc")
    command = (
        f"map model.xi --field sla=sla.nc:sla --date {DAY} --set flag=JPN --set hooks=1000 --lon lon -o a.png --netcdf"
    )
    result = CliRunner().invoke(main, f"{command} sla.nc")
    assert (result.exit_code, "would be overwritten" in result.stderr) == (2, True)
    assert "25 on land" in CliRunner().invoke(main, f"{command} a.nc").stdout
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    xr.testing.assert_allclose(xr.load_dataset("a.nc"), map_model(model, {"sla": sla}, DAY, **MAP_OPTIONS))


def test_distance_to_coast_does_not_mask_land(model, sla, create_grid):
    distance = create_grid(
        lambda lat, lon: 1e5 * (lat - 12.1), lon=range(175, 186), long_name="Distance to coast", units="m"
    )
    assert (
        map_model(model, {"sla": sla, "far": distance}, DAY, **MAP_OPTIONS).prediction.sel(latitude=20).notnull().all()
    )


def test_region_with_only_positive_elevation_raises(model, sla, create_grid):
    elevation = create_grid(lambda lat, lon: 300, lon=range(175, 186), long_name="Elevation", units="m")
    with pytest.raises(xi.InputError, match="no sea"):
        map_model(model, {"sla": sla, "z": elevation}, DAY, **MAP_OPTIONS)


def test_tiled_field_maps_like_untiled_field(model, sla, tmp_path):
    sla.sel(lon=slice(170, 180)).to_netcdf(tmp_path / "west.nc")
    east = sla.sel(lon=slice(181, 190))
    east.assign_coords(lon=east.lon - 360).to_netcdf(tmp_path / "east.nc")
    tiled, untiled = (map_model(model, {"sla": field}, DAY, **MAP_OPTIONS) for field in (tmp_path / "*.nc", sla))
    xr.testing.assert_allclose(tiled.input_sla, untiled.input_sla)


def test_default_plot_shows_sampled_region_across_longitude_wrap(create_grid):
    sst = create_grid(lambda lat, lon: 28 - 0.3 * np.abs(lat), range(-60, 61), range(-180, 180), units="degC")
    lat, lon = np.random.default_rng(0).uniform([[10], [170]], [[20], [195]], (2, 100))
    table = match(pd.DataFrame({"lat": lat, "lon": lon}), {"sst": sst}, lat="lat", lon="lon").table
    model = xi.train(table.assign(catch=table.sst + np.sin(lon)), "catch", inputs=["sst"], hidden=0, n_jobs=1)
    mapped = map_model(model, {"sst": sst})
    assert mapped.prediction.shape == sst.shape
    ax = plot_map(mapped)
    assert_allclose([*ax.get_ylim(), *ax.get_xlim()], [10, 20, 170, 195], atol=2.5)
    supported = mapped.prediction.where(~mapped.outside_range)
    assert_allclose(ax.collections[0].get_clim(), [supported.min(), supported.max()])
    assert_allclose(plot_map(mapped.sel(latitude=slice(-40, -20))).get_ylim(), [-40.5, -19.5])


def test_map_reads_climatology_and_class_grid(create_grid):
    months = xr.DataArray(np.arange(1.0, 13), {"month": range(1, 13)})
    seabed = create_grid(lambda lat, lon: np.where(lon > 35, 3, 1), flag_values=[1, 3])
    fields = {"sst": create_grid(lambda lat, lon: 0) + months, "seabed": seabed}
    table = pd.DataFrame({"sst": np.tile(months, 4), "seabed": np.tile(["1", "3", "3"], 16)})
    table["catch"] = table.sst + 10 * (table.seabed == "3") + np.sin(table.index)
    model = xi.train(table, "catch", inputs=["sst", "seabed"], hidden=0, n_jobs=1)
    mapped = map_model(model, fields, "2031-04-02").sel(latitude=15, longitude=[30, 40])
    assert_allclose(mapped.prediction, model.predict(pd.DataFrame({"sst": 4, "seabed": ["1", "3"]})))
