import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

from xiphias.cli import main

COMMAND = "match log.csv --lat lat --lon lon --time date --field sst=day*.nc:t"


@pytest.fixture(autouse=True)
def write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day in (20, 25):
        coords = {"time": [pd.Timestamp(2020, 1, day)], "depth": [0, 50], "lat": [-13, -12], "lon": [50, 51]}
        field = xr.DataArray(np.full((1, 2, 2, 2), day + 0.5), coords, name="t", attrs={"units": "degC"})
        field.to_netcdf(f"day{day}.nc")
    rows = ["set;date;lat;lon;kg", "007;25/01/2020;12°30'S;50°30'E;1,5", "008;25/01/2020;12°30'N;50°30'E;2,0"]
    (tmp_path / "log.csv").write_text("\n".join(rows), "utf-8")


def test_match_preserves_french_csv_cells_and_adds_columns(tmp_path):
    result = CliRunner().invoke(main, f"{COMMAND} --level sst=0 --lags -5 -o out.csv")
    assert "sst (degC): 1 rows with a value, 1 without: 1 outside the grid's area" in result.stdout
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == [
        "set;date;lat;lon;kg;sst;sst_5d_before",
        "007;25/01/2020;12°30'S;50°30'E;1,5;25,5;20,5",
        "008;25/01/2020;12°30'N;50°30'E;2,0;;",
    ]


def test_json_output_reports_units():
    result = CliRunner().invoke(main, f"{COMMAND} --level sst=0 --gradients sst -o out.csv --json")
    assert json.loads(result.stdout)["columns"]["sst_gradient"]["units"] == "degC per km"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o out.csv", "2 levels of depth"),
        ("-o day20.nc", "would be overwritten"),
        ("-o log.csv", "would be overwritten"),
        ("--level sts=0 -o out.csv", "Did you mean 'sst'"),
        ("--field day20.nc -o out.csv", "NAME=FILES:VARIABLE"),
        ("--field sst=day20.nc -o out.csv", "given twice"),
        ("--lags 1.5 -o out.csv", "-10,-5,5"),
        ("--period sst=weekly -o out.csv", "8d-start"),
    ],
)
def test_invalid_input_exits_with_status_2_without_output(tmp_path, arguments, message):
    result = CliRunner().invoke(main, f"{COMMAND} {arguments}")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out.csv").exists()
