import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from xiphias import InputError
from xiphias.ocean import Field, interpolation, sources


def compute_saddle(lat, lon):
    return 3 + 2 * lat - lon + 0.1 * lat * lon


@pytest.mark.parametrize(
    "arrange",
    [
        lambda array: array,
        lambda array: array.isel(y=slice(None, None, -1)),
        lambda array: array.isel(x=slice(None, None, -1)),
        lambda array: array.transpose(),
        lambda array: array.expand_dims(zlev=[0.0]),
        lambda array: array.isel(y=[0, 1, 4, 5, 10]),
    ],
    ids=["plain", "north to south", "east to west", "longitude first", "an axis of length 1", "uneven"],
)
def test_bilinear_field_is_exact_in_every_layout(create_grid, match_values, store_field, arrange):
    lat, lon = np.random.default_rng(0).uniform([[10], [30]], [[20], [40]], (2, 20))
    assert_allclose(
        match_values(store_field(arrange(create_grid(compute_saddle))), lat, lon), compute_saddle(lat, lon), rtol=1e-12
    )


@pytest.mark.parametrize("points", [5, 2000])
def test_interpolation_matches_xarray_on_noise(create_grid, match_values, points):
    random = np.random.default_rng(1)
    field = create_grid(lambda lat, lon: random.normal(size=(11, 11)))
    lat, lon = random.uniform([[10], [30]], [[20], [40]], (2, points))
    assert_allclose(match_values(field, lat, lon), field.interp(y=xr.DataArray(lat), x=xr.DataArray(lon)), atol=1e-12)


@pytest.mark.parametrize(("first", "seam"), [(0.5, [0, 360, -360]), (-179.5, [180, -180])])
def test_global_grid_interpolates_across_longitude_wrap(create_grid, match_values, store_field, first, seam):
    field = store_field(create_grid(lambda lat, lon: lon - first, lon=first + np.arange(360)))
    assert_allclose(match_values(field, lon=seam), 359 / 2)
    assert_allclose(
        match_values(field, lon=[seam[0] + 0.25, seam[0] - 0.25, seam[0] + 10]), [359 / 4, 359 * 3 / 4, 9.5]
    )


@pytest.mark.parametrize("nodes", [[170, 180, 190], [170, -180, -170], [-180, -170, 170]])
def test_regional_grid_across_antimeridian_is_not_periodic(create_grid, match_values, store_field, nodes):
    field = store_field(create_grid(lambda lat, lon: lon % 360, lon=nodes))
    assert_allclose(match_values(field, lon=[175, -175, 185, 0, 169, -169]), [175, 185, 185, np.nan, np.nan, np.nan])


def test_outside_positions_are_counted_and_edges_are_inside(create_grid, match_points):
    result = match_points(
        create_grid(compute_saddle), [9.9, 20.1, 15, 15, 10, 20, np.nan], [35, 35, 29.9, 40.1, 30, 40, 35]
    )
    assert_allclose(result.table["v"], [*[np.nan] * 4, compute_saddle(10, 30), compute_saddle(20, 40), np.nan])
    assert result.summary.loc["v", ["matched", "outside_area", "no_position"]].tolist() == [2, 4, 1]
    assert "4 outside the grid's area" in str(result)


def test_missing_corners_are_ignored_unless_all_are_missing(create_grid, match_points, store_field):
    field = create_grid(lambda lat, lon: np.where((lat >= 15) & (lon >= 35), np.nan, 20.0))
    result = match_points(store_field(field), [14.9, 17.5], [34.9, 37.5])
    assert_allclose(result.table["v"], [20, np.nan])
    assert result.summary.loc["v", "land_or_no_data"] == 1


def test_multiple_levels_require_level_and_report_selection(create_grid, match_points, store_field):
    depths = xr.DataArray([0.494, 10, 20, 47.37, 100], dims="depth", attrs={"units": "m"})
    field = store_field((create_grid(lambda lat, lon: 0) + depths).assign_coords(depth=depths).rename("v"))
    for level in (None, 70):
        with pytest.raises(InputError, match=r"5 levels of depth.*47\.37.*--level v="):
            match_points(Field(field, level=level))
    result = match_points(Field(field, level=47))
    assert result.table["v"][0] == pytest.approx(47.37)
    assert "depth 47.37 m" in str(result)


def test_unrecognised_coordinates_require_axes(create_grid, match_values, store_field):
    field = store_field(create_grid(compute_saddle).drop_attrs())
    with pytest.raises(InputError, match="--axes v="):
        match_values(field)
    assert_allclose(match_values(Field(field, axes=("y", "x"))), compute_saddle(15, 35))


def test_projected_or_degenerate_grid_raises(create_grid, match_values):
    field = create_grid(compute_saddle)
    field.y.attrs, field.x.attrs = {"axis": "Y", "units": "km"}, {"axis": "X", "units": "km"}
    with pytest.raises(InputError, match="projected"):
        match_values(field)
    curved = field.assign_coords(nav_lat=field * 0, nav_lon=field * 0)
    with pytest.raises(InputError, match="not valid latitudes"):
        match_values(Field(curved, axes=("nav_lat", "nav_lon")))


def test_reads_are_limited_to_required_window(create_grid, match_values, monkeypatch):
    sizes, read = [], sources.GridVariable.read

    def read_and_record(array, index=...):
        block = read(array, index)
        sizes.extend([block.size] * (array.name == "v"))
        return block

    monkeypatch.setattr(sources.GridVariable, "read", read_and_record)
    field = create_grid(compute_saddle, range(-80, 81), range(360))
    match_values(field, [10.5, 11.5], [-1.5, 1.5])
    assert sum(sizes) == 3 * 4
    monkeypatch.setattr(interpolation, "MAX_WINDOW_CELLS", 100)
    lat, lon = np.random.default_rng(2).uniform([[-80], [0]], [[80], [359]], (2, 50))
    assert_allclose(match_values(field, lat, lon), compute_saddle(lat, lon))
    assert max(sizes) <= 2 * 101


def test_west_positive_longitudes_are_negated_unless_signed(create_grid, match_values, store_field):
    field = create_grid(lambda lat, lon: lon)
    field.x.attrs = {"units": "degrees_west"}
    assert_allclose(match_values(store_field(field), lon=[-32.5, 32.5]), [32.5, np.nan])
    with pytest.raises(InputError, match="degrees_west but has negative values"):
        match_values(field.assign_coords(x=("x", -field.x.values, field.x.attrs)))


def test_level_refers_to_depth_rather_than_level_number(create_grid, match_values):
    depths = xr.DataArray([0.0, 2, 10], {"k": [1, 2, 3]}, attrs={"units": "m"})
    field = (create_grid(lambda lat, lon: 0) + depths).assign_coords(depth=depths)
    assert_allclose(match_values(Field(field, level=2)), 2)
    with pytest.raises(InputError, match="3 levels of depth"):
        match_values(Field(field, level=3))
