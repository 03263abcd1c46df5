"""One grid, with areas and masks, checked against fields whose value is known everywhere."""

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer

from dpm.core.errors import InputError
from dpm.geo.grid import grid_of
from dpm.pipeline.build import build_stack
from tests.sources import layouts
from tests.sources.scene import (
    LONLAT,
    PAIRS,
    SHAPE,
    TRUTH,
    UTM,
    assert_scene,
    assert_values,
    centres,
    clean,
    moved,
    stamp,
    without,
    write,
)


def ramp(place, shape):
    """Coherence as a plane over the scene's own UTM coordinates."""
    columns, rows = np.meshgrid(np.arange(shape[1]) + 0.5, np.arange(shape[0]) + 0.5)
    to_utm = Transformer.from_crs(place["crs"], UTM["crs"], always_xy=True)
    x, y = to_utm.transform(*(place["transform"] @ (columns, rows)))
    return (0.5 + (x - 392000) / 4e5 + (y - 3962400) / 3e5).astype("float32")


def assert_ramp(stack, pair, min_pixels):
    from scipy.ndimage import binary_erosion

    grid, found = grid_of(stack), stack["coherence"].values[pair]
    inner = binary_erosion(np.isfinite(found), iterations=2)
    expected = ramp({"crs": grid.crs.to_wkt(), "transform": grid.transform}, grid.shape)
    assert np.isfinite(found).sum() >= min_pixels
    np.testing.assert_allclose(found[inner], expected[inner], atol=7e-5)  # a third of a pixel


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(-9, 9), st.integers(-9, 9), st.booleans()), min_size=3, max_size=3
    )
)
def test_whole_pixel_shifts_are_copied_onto_the_union(tmp_path_factory, shifts):
    folder = tmp_path_factory.mktemp("shifts")
    left, top = np.min(shifts, axis=0)[:2]
    expected = np.zeros((3, *(np.ptp(shifts, axis=0)[1::-1] + SHAPE)))
    for index, (columns, rows, south_up) in enumerate(shifts):
        place, values = moved(UTM, columns, rows), TRUTH[index]
        expected[index, rows - top :, columns - left :][: SHAPE[0], : SHAPE[1]] = values
        if south_up:
            place["transform"] @= Affine(1, 0, 0, 0, -1, SHAPE[0])
        write(folder / f"{stamp(PAIRS[index])}.tif", values[::-1] if south_up else values, place)
    assert_scene(build_stack(folder), moved(UTM, left, top), expected)


@settings(max_examples=25)
@given(
    st.floats(-3, 3), st.floats(-3, 3), st.sampled_from([0.25, 0.5, 1, 2]), st.sampled_from([0, 20])
)
def test_the_odd_grid_is_resampled_onto_the_common_one(
    tmp_path_factory, columns, rows, scale, angle
):
    folder = clean(tmp_path_factory.mktemp("odd"), values=[ramp(UTM, (16, 16))] * 3)
    place, side = moved(UTM, columns, rows, scale), int(16 / scale)
    place["transform"] @= Affine.rotation(angle)
    write(folder / f"{stamp(PAIRS[0])}.tif", ramp(place, (side, side)), place)
    stack = build_stack(folder)
    transform = grid_of(stack).transform
    assert (transform.a, transform.c % 80, transform.f % 80) == (80, 0, 0)
    assert_ramp(stack, 0, 225)
    assert_ramp(stack, 1, 256)


def test_another_utm_zone_leaves_no_seam_between_chunks(tmp_path):
    clean(tmp_path, values=[ramp(UTM, (600, 600))] * 3)
    x, y = Transformer.from_crs(32611, 32610).transform(392000, 3962400)
    place = {"crs": "EPSG:32610", "transform": Affine(80, 0, x, 0, -80, y)}
    write(tmp_path / f"{stamp(PAIRS[0])}.tif", ramp(place, (600, 600)), place)
    stack = build_stack(tmp_path)
    assert grid_of(stack).crs == UTM["crs"]
    assert_ramp(stack, 0, 355_000)


@pytest.mark.parametrize(
    ("options", "size"),
    [({"crs": 4326}, 0.00081), ({"crs": "EPSG:32610"}, 80), ({"resolution": 160}, 160)],
)
def test_crs_and_resolution_override(tmp_path, options, size):
    stack = build_stack(clean(tmp_path, values=[ramp(UTM, (40, 40))] * 3), **options)
    assert grid_of(stack).transform.a == pytest.approx(size)
    assert_ramp(stack, 0, 400)


def polygon_file(path, place, crs, rows=(2, 6), columns=(3, 8)):
    (west, north), (east, south) = (
        place["transform"] @ corner for corner in zip(columns, rows, strict=True)
    )
    shapes = geopandas.GeoSeries([shapely.box(west, south, east, north)], crs=place["crs"])
    shapes.to_crs(crs).to_file(path)
    return path


@pytest.mark.parametrize("name", ["área.geojson", "a.gpkg", "a.shp", "a.kml", None])
def test_aoi_cuts_the_grid(tmp_path, name):
    aoi = (
        polygon_file(tmp_path / name, LONLAT, 4326)
        if name
        else "-117.597, 35.794, -117.592, 35.798"
    )
    assert_scene(
        build_stack(clean(tmp_path / "in", LONLAT), aoi=aoi),
        moved(LONLAT, 3, 2),
        TRUTH[:, 2:6, 3:8],
    )


def test_aoi_never_grows_the_grid(tmp_path):
    assert_scene(build_stack(clean(tmp_path), aoi=(-180, -90, 180, 90)))


def test_aoi_in_the_grids_own_crs_is_exact(tmp_path):
    stack = build_stack(clean(tmp_path / "in"), aoi=polygon_file(tmp_path / "a.gpkg", UTM, 32611))
    assert_scene(stack, moved(UTM, 3, 2), TRUTH[:, 2:6, 3:8])


INSIDE = np.zeros(SHAPE, "uint8")
INSIDE[2:6, 3:8] = 1
MASKS = {
    "polygon": lambda path, place: polygon_file(path / "m.geojson", place, 4326),
    "projected polygon": lambda path, place: polygon_file(path / "m.gpkg", place, 3857),
    "raster": lambda path, place: write(path / "m.tif", INSIDE * 7, place),
    "nodata": lambda path, place: write(path / "m.tif", 255 - INSIDE, place, nodata=255),
    "small fine raster": lambda path, place: write(
        path / "m.tif", np.ones((8, 10)), moved(place, 3, 2, 0.5)
    ),
}


@pytest.mark.parametrize("kind", MASKS)
def test_masks(tmp_path, kind):
    stack = build_stack(clean(tmp_path / "in"), mask=MASKS[kind](tmp_path, UTM))
    assert_scene(stack, UTM, TRUTH * INSIDE)


@pytest.mark.parametrize("kind", MASKS)
def test_masks_and_aoi_reach_radar_geometry_through_its_lookups(tmp_path, kind):
    layouts.tops_stack(tmp_path / "in")
    stack = build_stack(
        tmp_path / "in", mask=MASKS[kind](tmp_path, LONLAT), aoi=(-117.595, 35, -117, 35.799)
    )
    assert_values(stack, (TRUTH * INSIDE)[:, 1:, 5:])
    np.testing.assert_allclose(stack["longitude"][0], centres(LONLAT)[0][5:], atol=1e-5)


def test_polygon_aoi_reaches_radar_geometry(tmp_path):
    layouts.tops_stack(tmp_path / "in")
    parts = [
        geopandas.read_file(polygon_file(tmp_path / f"{n}.gpkg", LONLAT, 4326, span, span))
        for n, span in enumerate([(2, 4), (4, 6)])
    ]
    parts[0].union(parts[1]).to_file(tmp_path / "area.gpkg")
    stack = build_stack(tmp_path / "in", aoi=tmp_path / "area.gpkg")
    assert_values(stack, TRUTH[:, 2:6, 2:6] * np.kron(np.eye(2), np.ones((2, 2))))


def test_a_mask_that_keeps_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"No pixel .* left by the mask .*m\.tif"):
        build_stack(clean(tmp_path / "in"), mask=write(tmp_path / "m.tif", INSIDE, moved(UTM, 50)))


def test_each_frame_is_masked_by_its_own_water_mask(tmp_path):
    layouts.hyp3(tmp_path, PAIRS[0], TRUTH[0], job="AAAA")
    layouts.hyp3(tmp_path, PAIRS[0], TRUTH[1], place=moved(UTM, 10), water=layouts.LAND[::-1])
    assert_values(build_stack(tmp_path), [np.hstack([without(0)[0], without(-1)[1]])])
