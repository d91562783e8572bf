import numpy as np
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose

from tests.ocean.products import UNIX_DAYS, split_steps, write_files
from xiphias import InputError
from xiphias.ocean import Field, curvilinear

KM_PER_DEGREE = np.radians(6371)


def compute_smooth(lat, lon):
    """Return a field that is smooth on the whole sphere, and whose gradient is known."""
    return np.cos(np.radians(lat)) * np.sin(np.radians(lon))


def create_dataset(lat, lon, formula=compute_smooth, names=("nav_lat", "nav_lon")):
    coords = {name: (("y", "x"), array) for name, array in zip(names, (lat, lon), strict=True)}
    return xr.Dataset({"v": (("y", "x"), formula(lat, lon))}, coords)


def locate_coastal(row, column):
    """Return positions on a curved, stretched and sheared grid, from fractional indices."""
    radius, angle = 6 + 0.02 * row + 0.002 * row**2, 0.06 * column + 0.01 * row
    return 30 + radius * np.sin(angle), 176 + radius * np.cos(angle)


def create_tripolar(pivot, halo):
    """Return a global grid that is regular up to 60°N and bipolar beyond, folded through nodes (T) or cells (F)."""
    column_count, cap_count = 120, 15
    lon = 72 + 3 * (np.arange(column_count) + (0.5 if pivot == "F" else 0))
    lat, lon = np.meshgrid(np.arange(-78, 60, 3.0), lon, indexing="ij")
    last = cap_count - 0.5 if pivot == "F" else cap_count
    rows = np.arange(int(last) + 1 + halo)[:, None]
    # In the stereographic plane, the rows flatten from the circle at 60°N to the diameter between the two poles.
    angle, radius = np.radians(lon[0] - 72), np.tan(np.radians(15))
    plane = radius * (np.cos(angle) + 1j * np.sin(angle) * (1 - rows / last))
    lat = np.r_[lat, 90 - 2 * np.degrees(np.arctan(np.abs(plane)))]
    lon = (np.r_[lon, 72 + np.degrees(np.angle(plane))] + 180) % 360 - 180
    columns = np.arange(-halo, column_count + halo) % column_count
    return lat[:, columns], lon[:, columns]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_plane_and_gradient_are_exact_on_distorted_grid(match_points, store_field, is_transposed):
    field = create_dataset(*locate_coastal(*np.indices((30, 40))), lambda lat, lon: 2 * lat + lon)
    field["nav_lon"] = (field["nav_lon"] + 180) % 360 - 180
    field["v"] = field["v"].T if is_transposed else field["v"]
    lat, lon = locate_coastal(*np.random.default_rng(0).uniform([[0.5], [0]], [[28.5], [39]], (2, 300)))
    table = match_points(store_field(field), lat, lon, gradients=["v"]).table
    assert_allclose(table["v"], 2 * lat + lon, rtol=1e-9)
    assert_allclose(table["v_gradient"], np.hypot(2, 1 / np.cos(np.radians(lat))) / KM_PER_DEGREE, rtol=0.01)


def test_currents_on_rotated_grid_are_eastward_and_northward(match_points):
    field = create_dataset(*locate_coastal(*np.indices((30, 40))), lambda lat, lon: 0.02 * lat)
    lat, lon = locate_coastal(np.array([5.5, 20.2]), np.array([8.3, 30.1]))
    table = match_points(field, lat, lon, currents=["v"]).table
    expected = -9.81 / (2 * 7.292115e-5 * np.sin(np.radians(lat))) * 0.02 / (1000 * KM_PER_DEGREE)
    assert_allclose(table["v_current_east"], expected, rtol=2e-3)
    assert_allclose(table["v_current_north"], 0, atol=1e-4)


def test_positions_beside_cells_and_in_concavity_are_outside(match_points):
    field = create_dataset(*locate_coastal(*np.indices((30, 40))))
    lat, lon = locate_coastal(np.array([-0.3, 29.1, 10, 10, 0, 29]), np.array([20, 20, -0.1, 39.1, 0, 39]))
    result = match_points(field, [*lat, 32, -32], [*lon, 177, -3])
    assert result.table["v"].notna().tolist() == [False] * 4 + [True] * 2 + [False] * 2
    assert result.summary.loc["v", "outside_area"] == 6


@pytest.mark.parametrize("halo", [0, 1])
@pytest.mark.parametrize("pivot", ["T", "F"])
def test_tripolar_grid_covers_wrap_around_fold_and_pole(match_points, pivot, halo):
    random = np.random.default_rng(0)
    lat = np.r_[random.uniform(-77, 90, 3000), 90, np.linspace(66, 89.9, 50), np.linspace(-70, 50, 50)]
    lon = np.r_[random.uniform(-180, 180, 3000), 0, np.full(50, 72.1), np.full(50, 71.9)]
    table = match_points(create_dataset(*create_tripolar(pivot, halo)), lat, lon, gradients=["v"]).table
    # The grid's own poles lie on land in a model.
    is_sea = (np.abs(lat - 60) > 4) | (np.abs((lon - 72 + 90) % 180 - 90) > 10)
    assert_allclose(table["v"][is_sea], compute_smooth(lat, lon)[is_sea], atol=3e-3)
    expected = np.sqrt(1 - compute_smooth(lat, lon) ** 2) / 6371
    assert_allclose(table["v_gradient"][is_sea], expected[is_sea], atol=0.04 / 6371)


@pytest.mark.parametrize("placeholder", [0, -1, nan, 1e20])
def test_nodes_without_coordinates_form_no_cells(match_values, placeholder):
    lat, lon = np.meshgrid(np.arange(-10.0, 11), np.arange(-10.0, 11), indexing="ij")
    field = create_dataset(lat, lon + 0.1 * lat * (lat > 0), lambda lat, lon: 2 * lat + lon)
    for name in ("nav_lat", "nav_lon", "v"):
        field[name].values[14:18, 14:18] = field[name].values[3, 17] = placeholder
    lat, lon = np.random.default_rng(0).uniform(-5, 2.5, (2, 200))
    assert_allclose(match_values(field, lat, lon), 2 * lat + lon, atol=1e-9)
    assert_allclose(match_values(field, [5.5, -7], [6, 7]), nan)


def test_croco_land_is_masked_and_grid_is_built_once(match_values, tmp_path, monkeypatch):
    lat, lon = locate_coastal(*np.indices((30, 40)))
    is_sea = np.indices(lat.shape)[1] < 20
    field = xr.Dataset(
        {
            "v": (("time", "s_rho", "eta_rho", "xi_rho"), is_sea * np.arange(8.0).reshape(4, 2, 1, 1)),
            "mask_rho": (("eta_rho", "xi_rho"), is_sea.astype(float)),
            "lat_rho": (("eta_rho", "xi_rho"), lat, {"units": "degree_north"}),
            "lon_rho": (("eta_rho", "xi_rho"), lon, {"units": "degree_east"}),
        },
        {
            "time": ("time", np.arange(4.0), {"units": UNIX_DAYS}),
            "s_rho": [-0.75, -0.25],
            "xi_rho": ("xi_rho", np.arange(40.0), {"axis": "X", "standard_name": "x_grid_index"}),
        },
    )
    builds, build = [], curvilinear.CurvilinearGrid.__init__
    monkeypatch.setattr(curvilinear.CurvilinearGrid, "__init__", lambda *args: builds.append(1) or build(*args))
    lat, lon = locate_coastal(10.5, np.array([10, 19.6, 25]))
    source = Field(write_files(tmp_path, split_steps(field)), level=0)
    assert_allclose(match_values(source, lat, lon, ["1970-01-01", "1970-01-04", "1970-01-02"]), [1, 7, nan])
    assert len(builds) == 1


def test_auxiliary_coordinates_take_precedence_over_nominal_axes(match_values, store_field):
    field = create_dataset(*locate_coastal(*np.indices((30, 40))), lambda lat, lon: lat, ("geolat", "geolon"))
    field = field.assign_coords(
        y=("y", range(30), {"units": "degrees_north"}), x=("x", range(40), {"units": "degrees_east"})
    )
    lat, lon = locate_coastal(10.5, 10.5)
    assert_allclose(match_values(store_field(field), lat, lon), lat)


def test_unstructured_mesh_raises(match_values):
    field = xr.Dataset(
        {"v": (("time", "node"), [[1.0, 2, 3]])}, {"lat": ("node", [1, 2, 3]), "lon": ("node", [4, 6, 5])}
    )
    with pytest.raises(InputError, match="not on a grid"):
        match_values(Field(field, "v"))
