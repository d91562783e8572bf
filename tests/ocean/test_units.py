import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.cli import main
from xiphias.ocean import Field, map_model, match, save_table
from xiphias.tables.unit_conversion import convert_units

LATITUDES, LONGITUDES = np.arange(10.0, 21), np.arange(30.0, 41)
SIGNAL = np.sin(LATITUDES[:, None] / 3) + np.cos(LONGITUDES / 2)


def create_field(units, scale=1.0, offset=0.0):
    return xr.DataArray(
        SIGNAL * scale + offset, {"lat": LATITUDES, "lon": LONGITUDES}, name="v", attrs={"units": units}
    )


def create_logbook():
    random = np.random.default_rng(0)
    lat, lon = random.uniform([[10], [30]], [[20], [40]], (2, 80))
    return pd.DataFrame({"lat": lat, "lon": lon, "catch": 5 * np.sin(lat / 3) + random.normal(size=80)})


def match_field(field, **options):
    return match(create_logbook(), {"v": field}, lat="lat", lon="lon", **options).table


def train_model(table, inputs=("v",)):
    return xi.train(table, "catch", inputs=list(inputs), hidden=0, n_jobs=1)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("METERS", "cm", 20_000),
        ("m s**-1", "meter second-1", 200),
        ("cm.s-1", "m/s", 2),
        ("mg m^-3", "ug/L", 200),
        ("milligram m-3", "kg m-3", 2e-4),
        ("mmol.m-3", "umol/l", 200),
        ("degK", "degrees_Celsius", -73.15),
        ("Deg C", "°C", 200),
        ("degree_C per km", "kelvin per km", 200),
        ("mg m-3 per km", "g m-3 per km", 0.2),
        ("PSU", "1e-3", 200),
        ("0.001", "1", 200),
        ("%", "1", 2),
        ("log10(mg m-3)", "log10(mg m-3)", 200),
        ("log10(mg m-3)", "mg m-3", None),
        ("umol/kg", "mmol m-3", None),
        ("9**9**9**9", "m", None),
    ],
)
def test_convert_units_reads_producers_spellings(source, target, expected):
    converted = convert_units(np.array([200.0]), source, target, 200)
    assert converted is None if expected is None else converted == pytest.approx([expected])


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (("cm", 20), ("m", 0.2)),
        (("degC", 1, 20), ("kelvin", 1, 293.15)),
        (("K", 1, 293.15), ("Celsius", 1, 20)),
        (("degC",), ("K",)),
        (("K",), ("degC",)),
    ],
    ids=["length", "to_celsius", "to_kelvin", "anomaly_to_celsius", "anomaly_to_kelvin"],
)
def test_map_and_predict_convert_to_training_units(trained, given, tmp_path):
    trained, given = create_field(*trained), create_field(*given)
    table = match_field(trained, gradients=["v"])
    train_model(table.dropna().assign(extra=1)[:70], ["v", "v_gradient"]).save(tmp_path / "model")
    model = xi.Model.load(tmp_path / "model")
    assert model.units == {"v": trained.units, "v_gradient": f"{trained.units} per km"}
    mapped = map_model(model, {"v": given})
    xr.testing.assert_allclose(mapped, map_model(model, {"v": trained}))
    assert mapped["input_v"].units == trained.units
    assert_allclose(model.predict(match_field(given, gradients=["v"])), model.predict(table))


def test_incompatible_units_raise_unless_relabelled():
    model = train_model(match_field(create_field("m")))
    with pytest.raises(xi.InputError, match="trained in units of m, but is given in kg"):
        map_model(model, {"v": create_field("kg")})
    relabelled = map_model(model, {"v": Field(create_field("kg", 100), units="cm")})
    xr.testing.assert_allclose(relabelled, map_model(model, {"v": create_field("m")}))


@pytest.mark.parametrize(
    ("matched", "transform", "given"),
    [(("K", 1, 293.15), lambda v: v - 273.15, ("degC", 1, 20)), (("cm", 20), lambda v: v / 100, ("m", 0.2))],
)
def test_column_converted_after_match_loses_its_units(matched, transform, given):
    table = match_field(create_field(*matched))
    model = train_model(table.assign(v=transform(table["v"])))
    assert model.units == {}
    assert_allclose(map_model(model, {"v": create_field(*given)})["input_v"], create_field(*given))
    with pytest.raises(xi.InputError, match="records no units"):
        map_model(model, {"v": create_field(*matched)})


@pytest.mark.parametrize("name", ["v", "v_5d_before", "v_gradient"])
@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    "pair",
    [(("cm", 20), ("m", 0.2)), (("degC", 4, 20), ("K", 4, 293.15)), (("%", 20, 50), ("1", 0.2, 0.5))],
    ids=["length", "temperature", "fraction"],
)
def test_map_rejects_other_units_after_csv_lost_them(pair, is_reversed, name, tmp_path):
    trained, given = (
        create_field(*arguments).expand_dims(time=pd.date_range("2020-01-01", periods=6))
        for arguments in (pair[::-1] if is_reversed else pair)
    )
    logbook = create_logbook().assign(date="2020-01-06")
    matched = match(logbook, {"v": trained}, lat="lat", lon="lon", time="date", lags=-5, gradients=["v"])
    matched.table.to_csv(tmp_path / "matched.csv", index=False)
    model = train_model(pd.read_csv(tmp_path / "matched.csv"), [name])
    expected = map_model(model, {"v": trained}, "2020-01-06")["prediction"]
    if name != "v_gradient" or pair[0][0] != "degC":
        with pytest.raises(xi.InputError, match="--training-units NAME=UNITS"):
            map_model(model, {"v": given}, "2020-01-06")
    training_units = {"v": trained.units}
    assert_allclose(map_model(model, {"v": given}, "2020-01-06", training_units=training_units)["prediction"], expected)


@pytest.mark.parametrize(
    ("low", "high", "given"),
    [
        (-5000, -10, ("m", 10, -30)),  # the shelf alone
        (-50, -10, ("m", 1250, -2510)),  # a basin, for a coastal model
        (0.05, 30, ("mg m-3", 0.02, 0.1)),  # oligotrophic water
        (26, 29, ("degC", 8, 14)),
        (-0.3, 0.3, ("m", 0.01, 0.05)),
    ],
)
def test_map_accepts_other_range_in_same_unknown_units(low, high, given):
    model = train_model(create_logbook().assign(v=np.linspace(low, high, 80)))
    assert_allclose(map_model(model, {"v": create_field(*given)})["input_v"], create_field(*given))


def test_map_rejects_elevation_for_depth():
    model, elevation = train_model(match_field(create_field("m", 100, 300))), create_field("m", -100, -300)
    for source in ({"v": elevation}, elevation.to_dataframe().reset_index()):
        with pytest.raises(xi.InputError, match="a depth and the other an elevation"):
            map_model(model, source)
        assert map_model(model, source, training_units={"v": "m"})["outside_range"].all()


def test_table_map_converts_cell_units_and_rejects_unlabelled_scale():
    model = train_model(match_field(create_field("m", 0.2)))
    grid = create_field("m", 0.2).to_dataframe().reset_index()
    expected = map_model(model, table=grid)["prediction"]
    labelled = grid.assign(v=[f"{100 * value:.9f} cm" for value in grid["v"]])
    assert_allclose(map_model(model, table=labelled)["prediction"], expected, atol=1e-6)
    with pytest.raises(xi.InputError, match="if converted from cm to m"):
        map_model(model, table=grid.assign(v=100 * grid["v"]))
    confirmed = map_model(model, table=grid.assign(v=100 * grid["v"]), training_units={"v": "m"})
    assert confirmed["outside_range"].mean() > 0.9


@pytest.mark.parametrize(("module", "constructor"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_match_and_map_accept_other_table_libraries(module, constructor):
    create_table = getattr(pytest.importorskip(module), constructor)
    field, grid = create_field("cm", 20), create_field("cm", 20).to_dataframe().reset_index()
    model = train_model(match(create_table(create_logbook().to_dict("list")), {"v": field}, lat="lat", lon="lon").table)
    expected = map_model(train_model(match_field(field)), {"v": field})["prediction"]
    assert_allclose(map_model(model, table=create_table(grid.to_dict("list")))["prediction"], expected)
    with pytest.raises(xi.InputError, match="if converted from m to cm"):
        map_model(model, {"v": create_field("m", 0.2)})


def test_predict_does_not_convert_column_twice():
    model, table = train_model(match_field(create_field("m", 0.2))), match_field(create_field("cm", 20))
    with pytest.raises(xi.InputError, match="may since have been converted"):
        model.predict(table.assign(v=table["v"] / 100))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_units_survive_saved_table(tmp_path, suffix):
    table, path = match_field(create_field("cm")), tmp_path / f"matched.{suffix}"
    save_table(table, path) if suffix == "csv" else table.to_parquet(path)
    assert train_model(xi.read_table(path)).units == {"v": "cm"}


def test_units_survive_repeated_match_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_logbook().to_csv("0.csv", index=False)
    for index, units in enumerate(["cm", "K"]):
        create_field(units, index + 1).to_netcdf("field.nc")
        command = f"match {index}.csv --lat lat --lon lon --field v{index}=field.nc -o {index + 1}.csv"
        assert CliRunner().invoke(main, command).exit_code == 0
    assert CliRunner().invoke(main, "train 2.csv --target catch --inputs v0,v1 --hidden 0 -o model").exit_code == 0
    assert xi.Model.load("model").units == {"v0": "cm", "v1": "K"}
    (tmp_path / "2.csv.units.json").write_text("{")
    with pytest.raises(xi.InputError, match=r"column units in 2\.csv\.units\.json"):
        xi.read_table("2.csv")
