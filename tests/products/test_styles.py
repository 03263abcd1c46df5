"""Every layer, opened in real QGIS with nothing but its file name."""

import geopandas as gpd
import numpy as np
import pytest

from dpm.products.building_files import write_buildings
from dpm.products.buildings import score_buildings, summarise_zones
from dpm.products.geotiff import write_map
from tests.products.maps import UTM, make_map, noise, pixel_box
from tests.products.viewers import draw_in_qgis

NAME = "<b>\"name\" & '=1+1'"
YELLOW, ORANGE, RED = (255, 221, 0, 255), (255, 136, 0, 255), (220, 0, 0, 255)
SOURCES = (
    "dpm.tif",
    "dpm_classes.tif",
    "b.gpkg|layername=buildings",
    "b.gpkg|layername=zones",
    "c.geojson",
    "points.gpkg|layername=buildings",
)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qgis")
    score = np.tile([2.3, 2.3301, 3.0901, 3.7201, 0, np.nan], (6, 1))
    dataset = make_map(score, undetectable=np.arange(6) == 4)
    write_map(dataset, folder / "dpm.tif")
    footprints = gpd.GeoDataFrame(geometry=[pixel_box(n, 0, n + 1, 6) for n in range(6)], crs=UTM)
    buildings = score_buildings(dataset, footprints)
    zones = gpd.GeoDataFrame({NAME: ["Old town"]}, geometry=[pixel_box(0, 0, 6, 6)], crs=UTM)
    write_buildings(buildings, folder / "b.gpkg", zones=summarise_zones(dataset, buildings, zones))
    write_buildings(buildings, folder / "c.geojson")
    write_buildings(
        buildings.set_geometry(buildings.centroid.skew(ys=45, origin=(0, 0))),
        folder / "points.gpkg",
    )
    return dict(zip(SOURCES, draw_in_qgis([folder / s for s in SOURCES], folder), strict=True))


def stripes(layer):
    return [tuple(map(int, layer["picture"][128, round(256 * (n + 0.5) / 6)])) for n in range(6)]


def test_scores_are_clear_then_yellow_to_red(drawn):
    colours = stripes(drawn["dpm.tif"])
    assert (drawn["dpm.tif"]["renderer"], drawn["dpm.tif"]["crs"]) == ("singlebandpseudocolor", UTM)
    assert [colour[3] for colour in colours] == [0, 255, 255, 255, 0, 0]
    np.testing.assert_allclose(colours[1:4], [YELLOW, ORANGE, RED], atol=2)


def test_classes_show_cannot_tell_as_grey(drawn):
    clear, *flagged, grey, missing = stripes(drawn["dpm_classes.tif"])
    assert flagged == [YELLOW, ORANGE, RED]
    np.testing.assert_allclose(grey, (128, 128, 128, 170), atol=2)
    assert clear[3] == missing[3] == 0


@pytest.mark.parametrize("source", ["b.gpkg|layername=buildings", "c.geojson"])
def test_buildings_take_their_class_colour(drawn, source):
    assert stripes(drawn[source])[1:5] == [YELLOW, ORANGE, RED, (128, 128, 128, 255)]


def test_points_are_drawn_too(drawn):
    assert (drawn["points.gpkg|layername=buildings"]["picture"] == RED).all(axis=2).any()


def test_zones_are_named_outlines_whatever_their_column_is_called(drawn):
    zones = drawn["b.gpkg|layername=zones"]
    assert zones["label"] == NAME
    opacity = zones["picture"][..., 3]
    assert (opacity[128, 0] > 0, opacity[60, 60], opacity[118:138, 90:166].max()) == (True, 0, 255)


def test_zoomed_out_every_small_spot_shows_and_noise_stays_sparse(tmp_path):
    score, spots = noise((1900, 1900)), np.arange(100, 1900, 211)
    score[np.ix_(spots, spots)] = 6.5
    write_map(make_map(score), tmp_path / "a.tif")
    for layer in draw_in_qgis([tmp_path / "a.tif", tmp_path / "a_classes.tif"], tmp_path):
        drawn = layer["picture"][..., 3] == 255
        red, places = drawn & (layer["picture"][..., 1] == 0), spots * 256 // 1900
        assert all(red[r - 2 : r + 3, c - 2 : c + 3].any() for r in places for c in places)
        assert drawn.mean() < 0.015
