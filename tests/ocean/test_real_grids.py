import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from xiphias import read_table
from xiphias.ocean import match

GRIDS = [
    ("grid_bathymetry_etopo20/*.cdf", "ROSE"),
    ("grid_chlorophyll/*.nc", "chlor_a"),
    ("grid_duacs_altimetry/dt_blacksea*", "sla"),
    ("grid_duacs_altimetry/dt_med*", "adt"),
    ("grid_duacs_altimetry/nrt_global*", "adt"),
    ("grid_sst_blacksea/*.nc", "analysed_sst"),
    ("grid_sst_ostia_monthly/*.nc", "surface_temperature"),
]


@pytest.mark.parametrize(("pattern", "variable"), GRIDS)
def test_real_grid_matches_xarray_interpolation(data, match_values, pattern, variable):
    with xr.open_dataset(next(data.glob(pattern)), decode_timedelta=False) as file:
        field = file[variable].load()
    *time, y, x = field.dims
    random = np.random.default_rng(0)
    lat, lon = (random.uniform(*np.sort(field[axis])[[0, -2]], 300) for axis in (y, x))
    step = {name: field.sizes[name] * 2 // 3 for name in time}
    expected = field.isel(step).astype(float).interp({y: xr.DataArray(lat), x: xr.DataArray(lon)}).values
    date, at_sea = str(field.isel(step).time.values)[:10] if time else None, np.isfinite(expected)
    assert at_sea.sum() > 50
    for source in (f"{data / pattern}:{variable}", field):
        actual = match_values(source, lat, (lon + 180) % 360 - 180, date)
        assert_allclose(actual[at_sea], expected[at_sea], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("pattern", ["dt_blacksea*", "nrt_global*"])
def test_currents_match_published_currents(data, match_points, pattern):
    path = next(data.glob(f"grid_duacs_altimetry/{pattern}"))
    with xr.open_dataset(path) as file:
        nodes = file[["ugos", "vgos"]].to_dataframe().dropna().reset_index().sample(2000, random_state=0)
    table = match_points(f"{path}:adt", nodes.latitude, nodes.longitude, nodes.time, currents=["v"]).table
    off_equator = (nodes.latitude.abs() > 5).to_numpy()
    for computed, published in ((table.v_current_east, nodes.ugos), (table.v_current_north, nodes.vgos)):
        assert np.corrcoef(published[off_equator], computed[off_equator])[0, 1] > 0.98
        assert 0.9 < np.polyfit(published[off_equator], computed[off_equator], 1)[0] < 1.02


def test_pattern_may_match_different_grids(data, match_points):
    dates = ["2005-05-01", "2016-07-07", "2019-02-23", "2016-07-07"]
    result = match_points(f"{data}/grid_duacs_altimetry/*.nc:adt", [35, 43, 0, 0], [18, 34, -140, -140], dates)
    assert result.summary.loc["v", ["matched", "outside_area"]].tolist() == [3, 1]


def test_swordfish_rows_overlapping_ostia_match_documented_count(data):
    table = read_table(next(data.glob("swordfish_iattc/*.csv")))
    fields = {"sst": data / "grid_sst_ostia_monthly/ostia_monthly.nc"}
    assert match(table, fields, lat="LatC5", lon="LonC5", time=("Year", "Month")).table.sst.count() == 1256
