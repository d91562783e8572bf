import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose

from tests.ocean.products import create_steps
from xiphias import InputError
from xiphias.ocean import Field, match

CLASS_ATTRS = {"flag_values": np.array([1, 2, 3], "i1"), "flag_meanings": "sand mud rock"}


def create_row(values, **attrs):
    """Return a Dataset in which v equals `values` at the longitudes 0, 1, 2..."""
    coords = {"lat": [10.0, 20], "lon": np.arange(len(values), dtype=float)}
    return xr.Dataset({"v": (("lat", "lon"), np.array([values, values]), attrs)}, coords)


@pytest.mark.parametrize(
    ("stored", "attrs", "expected"),
    [
        (
            np.array([0, 125, -6, -5, -2], "i1"),
            {"_Unsigned": "true", "valid_range": np.array([0, -6], "i1"), "scale_factor": 0.004},
            [0, 0.5, 1, nan, nan],
        ),
        (np.array([0, -6, -5], "i1"), {"_Unsigned": "true", "valid_max": np.int16(250)}, [0, 250, nan]),
        (
            np.array([50, 251, 253, 254], "u1"),
            {"scale_factor": 0.01, "flag_values": np.array([251, 253, 254], "u1")},
            [0.5, nan, nan, nan],
        ),
        (
            np.array([-301, -300, 4500, 4501], "i2"),
            {
                "valid_range": np.array([-300, 4500], "i2"),
                "scale_factor": np.float32(0.01),
                "add_offset": np.float32(273.15),
            },
            [nan, 270.15, 318.15, nan],
        ),
        (
            np.array([0, 100, 101], "i2"),
            {"valid_range": np.array([0, 100], "i2"), "scale_factor": -2.0},
            [0, -200, nan],
        ),
        (
            np.array([100, 2000, 9000], "i2"),
            {"valid_range": np.array([-3, 45], "f4"), "scale_factor": 0.01},
            [1, 20, nan],
        ),
        (
            np.array([0.001, 100, 101, -1], "f4"),
            {"valid_min": np.float32(0.001), "valid_max": np.float32(100)},
            [0.001, 100, nan, nan],
        ),
    ],
    ids=["unsigned", "unsigned_wide_limit", "flag_codes", "ghrsst", "negative_scale", "unpacked_range", "float"],
)
def test_file_and_open_dataset_have_same_missing_values(match_values, tmp_path, stored, attrs, expected):
    path = tmp_path / "a.nc"
    create_row(stored, **attrs).to_netcdf(path)
    for source in (path, xr.load_dataset(path), xr.load_dataset(path)["v"], xr.load_dataset(path, decode_cf=False)):
        assert_allclose(match_values(source, lon=range(len(stored))), expected, rtol=1e-6)


def test_stale_valid_range_does_not_mask_transformed_values(match_values, store_field):
    logarithms = np.linspace(-1, 2, 100)
    field = store_field(create_row(logarithms, valid_min=0.001, valid_max=100.0))
    assert_allclose(match_values(field, lon=range(100)), logarithms)


def test_stale_valid_range_does_not_mask_values_changed_in_place(match_values, tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32768}
    field = create_row([290.0, 295], valid_range=np.array([-300, 4500], "i2"))
    field.to_netcdf(tmp_path / "a.nc", encoding={"v": packing})
    field = xr.load_dataset(tmp_path / "a.nc")
    field["v"].values -= 273.15
    assert_allclose(match_values(field, lon=[0, 1]), [16.85, 21.85])


def test_shifted_longitudes_ignore_their_valid_range(match_values, store_field):
    field = create_row([1.0, 2]).assign_coords(lon=("lon", [200.0, 201], {"valid_range": [-180.0, 180]}))
    assert_allclose(match_values(store_field(field), lon=-159.5), 1.5)


@pytest.mark.parametrize(
    "attrs",
    [
        CLASS_ATTRS,
        CLASS_ATTRS | {"units": "dimensionless"},
        {"flag_masks": [1, 2]},
        {"standard_name": "area_type"},
        {"long_name": "Seabed class"},
    ],
)
def test_class_grid_gives_nearest_class(match_points, store_field, attrs):
    result = match_points(store_field(create_row(np.array([1, 3, 2], "i1"), **attrs)), lon=[0.4, 0.6, 1.9])
    assert result.table["v"].tolist() == [1, 3, 2]
    assert "nearest class" in str(result)


def test_interpolation_option_overrides_detection(match_values):
    assert_allclose(match_values(Field(create_row([1, 3]), interpolation="nearest"), lon=0.6), 3)
    assert_allclose(match_values(Field(create_row([1, 3], **CLASS_ATTRS), interpolation="linear"), lon=0.5), 2)
    with pytest.raises(InputError, match="interpolation of v must be one of"):
        match_values(Field(create_row([1, 3]), interpolation="cubic"))


def test_line_takes_most_frequent_class_and_day_takes_noon_class(match_values):
    line = pd.DataFrame({"lat0": [15], "lat1": [15], "lon0": [0], "lon1": [3]})
    fields = {"v": create_row([1, 3, 3, 2], **CLASS_ATTRS)}
    assert match(line, fields, lat=("lat0", "lat1"), lon=("lon0", "lon1"), along="mean").table["v"][0] == 3
    steps = create_steps([1, 1, 3, 2], np.arange(4) / 4)
    steps["v"].attrs = CLASS_ATTRS
    assert match_values(steps, date="1970-01-01") == 3


@pytest.mark.parametrize(
    ("attrs", "turn"),
    [
        ({"standard_name": "sea_surface_wave_from_direction", "units": "degree"}, 360),
        ({"long_name": "Mean wave direction", "units": "Degree true"}, 360),
        ({"standard_name": "direction_of_sea_water_velocity", "units": "radian"}, 2 * np.pi),
    ],
)
def test_directions_are_averaged_on_circle(match_values, attrs, turn):
    directions = np.array([340, 10, 190]) / 360 * turn
    assert_allclose(match_values(create_row(directions, **attrs), lon=[0, 0.5, 1.5]) / turn * 360, [340, 355, nan])
    steps = create_steps(directions[:2], [0, 0.5])
    steps["v"].attrs = attrs
    assert_allclose(match_values(steps, date="1970-01-01") / turn * 360, 355)
    with pytest.raises(InputError, match="directions, which have no gradient"):
        match_values(steps, date="1970-01-01", gradients=["v"])


def test_directional_spread_is_linear(match_values):
    field = create_row([10.0, 90], standard_name="sea_surface_wave_directional_spread", units="degree")
    assert_allclose(match_values(field, lon=0.25), 30)


@pytest.mark.parametrize(
    ("first", "second", "attrs", "expected"),
    [
        (2, 9.96921e36, {}, 2),
        (2, -1e34, {}, 2),
        (3, 15, {"long_name": "Seascape classes", "units": "None"}, 3),
        (0.2, 0.6, {"long_name": "share of the smallest size class", "units": "1"}, 0.3),
        (359.5, 3.5, {"long_name": "seabed aspect", "units": "degrees"}, 0.5),
    ],
)
def test_float_fill_values_classes_and_aspect(create_grid, store_field, match_values, first, second, attrs, expected):
    field = create_grid(lambda lat, lon: np.where(lon <= 35, first, second), **attrs).astype("f4")
    assert_allclose(match_values(store_field(field), lon=35.25), expected, atol=1e-3)
