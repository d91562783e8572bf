import numpy as np
import pytest
from numpy.testing import assert_allclose

from xiphias import InputError

KM = 6371 * np.pi / 180  # in a degree
G_OVER_2_OMEGA = 9.81 / (2 * 7.292115e-5)


@pytest.mark.parametrize("flip", [1, -1])
def test_gradient_of_plane_is_exact_at_coasts_and_edges(create_grid, match_points, flip):
    field = create_grid(
        lambda lat, lon: np.where((lat > 55) & (lon > 35), np.nan, 2 * lat + 3 * lon), range(50, 61)[::flip]
    )
    lat, lon = np.array([52, 55, 58, 50, 60]), [33, 37, 35, 40, 30]
    result = match_points(field.assign_attrs(units="K"), lat, lon, gradients=["v"])
    assert_allclose(result.table["v_gradient"], np.hypot(2, 3 / np.cos(np.radians(lat))) / KM)
    assert result.summary.loc["v_gradient", "units"] == "K per km"


def test_gradient_is_centred_across_longitude_wrap(create_grid, match_points):
    field = create_grid(lambda lat, lon: np.sin(np.radians(lon + 40)), [-1, 0, 1], range(360))
    lon = np.array([0, 1, 359, 100])
    centred = np.abs(np.cos(np.radians(lon + 40))) * np.sin(np.radians(1)) / KM
    assert_allclose(match_points(field, 0, lon, gradients=["v"]).table["v_gradient"], centred)


@pytest.mark.parametrize("points", [3, 3000], ids=["patches", "region"])
@pytest.mark.parametrize(("side", "units", "size"), [(1, "m", 1), (-1, "cm", 100)])
def test_currents_and_gradients_match_analytic_values(create_grid, match_points, points, side, units, size):
    field = create_grid(lambda lat, lon: size * (0.02 * lat + 0.03 * lon), side * np.arange(20, 40, 0.1), units=units)
    lat, lon = np.random.default_rng(0).uniform([[21], [31]], [[39], [39]], (2, points))
    table, angle = match_points(field, side * lat, lon, currents=["v"], gradients=["v"]).table, np.radians(side * lat)
    east = -G_OVER_2_OMEGA * 0.02 / (1000 * KM) / np.sin(angle)
    north = G_OVER_2_OMEGA * 0.03 / (1000 * KM) / (np.sin(angle) * np.cos(angle))
    assert_allclose(table["v_current_east"], east, rtol=1e-4)
    assert_allclose(table["v_current_north"], north, rtol=1e-4)
    assert_allclose(table["v_current_east_gradient"], np.abs(east / np.tan(angle)) / 6371, rtol=1e-3)
    assert_allclose(table["v_current_north_gradient"], np.abs(2 * north / np.tan(2 * angle)) / 6371, rtol=1e-3)


def test_currents_are_missing_within_five_degrees_of_equator(create_grid, match_points):
    result = match_points(create_grid(lambda lat, lon: lat, range(-10, 11)), [0, 4.9, -4.9, 5, -7], currents=["v"])
    assert result.table["v_current_east"].isna().tolist() == [True, True, True, False, False]
    assert result.summary["near_equator"].tolist() == [0, 3, 3]


def test_currents_require_length_units(create_grid, match_points):
    with pytest.raises(InputError, match="v is in kelvin"):
        match_points(create_grid(lambda lat, lon: lat, units="kelvin"), currents=["v"])
