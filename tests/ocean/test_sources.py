import subprocess
import sys
from collections import Counter

import netCDF4
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from xiphias import InputError
from xiphias.ocean import sources


@pytest.fixture
def write_day(create_grid, tmp_path):
    """Return a function that writes a uniform field for one day of January 2020."""

    def write(name, day, value, lon=(30, 40), **attrs):
        field = create_grid(lambda lat, lon, step: value, lon=lon, times=[f"2020-01-{day:02}"], **attrs)
        field.to_netcdf(tmp_path / name)

    return write


def test_each_file_is_decoded_with_its_own_attributes(create_grid, match_values, tmp_path):
    for day, (scale, offset, fill) in enumerate([(0.01, 0, -32768), (0.5, 10, 2000), (0.001, 20, 20)], 1):
        field = create_grid(lambda lat, lon, step: np.where(lat > 15, np.nan, 20), times=[f"2020-01-0{day}"])
        packing = {"dtype": "int16", "scale_factor": scale, "add_offset": offset, "_FillValue": fill}
        field.to_netcdf(tmp_path / f"{day}.nc", encoding={"v": packing})
    dates = ["2020-01-01", "2020-01-02", "2020-01-03"]
    assert_allclose(match_values(f"{tmp_path}/*.nc:v", [15.5] * 3 + [18] * 3, date=dates * 2), [20] * 3 + [np.nan] * 3)


@pytest.mark.parametrize(
    ("dtype", "stored_value", "attrs", "expected"),
    [
        ("f4", 9.969209968386869e36, {}, np.nan),
        ("f4", -999.9, {"missing_value": -999.9}, np.nan),
        ("f4", np.inf, {}, np.nan),
        ("i2", 9000, {"valid_range": np.array([0, 4500], "i2")}, np.nan),
        ("i2", 2000, {"valid_range": np.array([-3, 45], "f4"), "scale_factor": 0.01}, 20),
        ("i1", 1, {"valid_min": np.int8(0), "valid_max": np.int8(-1)}, 1),
        ("i2", -500, {"valid_min": np.int16(0)}, np.nan),
        ("i2", 500, {"valid_max": np.int16(40)}, np.nan),
        ("f4", -999.9, {"valid_range": np.array([0, 40], "i4")}, np.nan),
        ("f4", -999, {"valid_range": np.array([0, 40], "f4"), "missing_value": np.nan}, np.nan),
        ("f4", 20, {"valid_range": np.array([270, 310], "f4"), "missing_value": np.nan}, 20),
        ("i2", 999, {"valid_range": np.array([-3, 45], "f4"), "scale_factor": 0.01}, 9.99),
        ("i1", -1, {"_Unsigned": "true", "missing_value": np.int16(255)}, np.nan),
        ("i1", -56, {"_Unsigned": "true"}, 200),
    ],
)
def test_missing_value_attributes_mask_values(
    create_grid, match_values, tmp_path, dtype, stored_value, attrs, expected
):
    create_grid(lambda lat, lon: 0).to_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        variable = file.createVariable("w", dtype, ("y", "x"))
        variable[:] = stored_value
        variable.setncatts(attrs)
    assert_allclose(match_values(f"{tmp_path}/a.nc:w"), expected)


def test_each_time_step_is_read_once_for_all_derived_columns(write_day, match_values, tmp_path, monkeypatch):
    for day in range(1, 9):
        write_day(f"{day}.nc", day, day)
    reads, opened, read, check = Counter(), Counter(), sources.GridVariable.read, sources.GridDataset.__init__
    monkeypatch.setattr(sources.GridVariable, "read", lambda self, *at: reads.update([self.name]) or read(self, *at))
    monkeypatch.setattr(sources.GridDataset, "__init__", lambda self, *at: opened.update(at[:1]) or check(self, *at))
    match_values(tmp_path / "*.nc", date=["2020-01-05", "2020-01-06"] * 9, lags=[-1, 1], gradients="v", currents="v")
    assert reads["v"] == 4
    assert list(opened.values()) == [2, 2, 2, 1, 1, 1, 1, 1]


def test_tiles_and_duplicates_are_merged_and_conflicting_files_raise(write_day, match_values, tmp_path):
    write_day("a.nc", 1, 5)
    write_day("again.nc", 1, 5)
    write_day("east.nc", 1, 6, lon=(50, 60))
    assert_allclose(match_values(tmp_path / "*.nc", lon=[35, 55], date="2020-01-01"), [5, 6])
    write_day("revised.nc", 1, 5.1)
    with pytest.raises(InputError, match=r"two different fields for 2020-01-01.*revised\.nc"):
        match_values(tmp_path / "*.nc", date="2020-01-01")


def test_files_with_different_units_raise(write_day, match_points, tmp_path):
    write_day("1.nc", 1, 290, units="K")
    write_day("2.nc", 2, 290, units="kelvin")
    assert "v (K)" in str(match_points(tmp_path / "*.nc", date="2020-01-02"))
    write_day("3.nc", 3, 17, units="degC")
    with pytest.raises(InputError, match=r"degC in .*3\.nc"):
        match_points(tmp_path / "*.nc", date="2020-01-02")


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_truncated_file_raises(create_grid, match_values, tmp_path, file_format):
    path = tmp_path / "a.nc"
    create_grid(lambda lat, lon: 1, lat=range(60)).to_netcdf(path, format=file_format)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"a\.nc as NetCDF"):
        match_values(path)


@pytest.mark.parametrize(
    ("spec", "message"),
    [("none*.nc:v", "No file matches"), ("", "is a directory"), ("a.nc:vv", "Did you mean 'v'"), ("a.nc", "are: v, w")],
)
def test_missing_file_or_variable_raises(create_grid, match_values, tmp_path, spec, message):
    field = create_grid(lambda lat, lon: 1)
    field.to_dataset().assign(w=field).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(InputError, match=message):
        match_values(f"{tmp_path}/{spec}")


def test_file_name_with_brackets_and_colon_is_literal(write_day, match_values, tmp_path):
    write_day("sst [1] 12:00.nc", 1, 5)
    assert_allclose(match_values(f"{tmp_path}/sst [1] 12:00.nc", date="2020-01-01"), 5)


@pytest.mark.parametrize("url", ["https://example.invalid/sst.nc:v", "[log]dap4://example.invalid:80/sst"])
def test_url_is_rejected_before_opening(match_values, monkeypatch, url):
    monkeypatch.setattr(netCDF4, "Dataset", lambda *_: pytest.fail("it was opened"))
    with pytest.raises(InputError, match="local files only"):
        match_values(url)


def test_missing_dependency_error_names_extra():
    script = "import sys; sys.modules['netCDF4'] = None; import xiphias.ocean"
    assert "'ocean' extra" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_empty_table_gets_new_column(create_grid, match_points):
    assert match_points(
        create_grid(lambda lat, lon, step: 1, times=["2020"]), [], [], pd.Series([], dtype=str)
    ).table.shape == (
        0,
        4,
    )
