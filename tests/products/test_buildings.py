import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from dpm.core.errors import InputError
from dpm.products.buildings import score_buildings, summarise_zones
from tests.products.maps import NORTH, PIXEL, UTM, WEST, make_map, noise, pixel_box

MAP = make_map(
    [[1, 5, 0], [3, 2, 1], [np.nan, 4, 0.5]],
    undetectable=np.array(1) == [[0, 0, 0], [0, 0, 1], [0, 1, 1]],
)
NONE = np.nan


def in_pixels(geometry):
    return shapely.transform(geometry, lambda xy: xy * (PIXEL, -PIXEL) + (WEST, NORTH))


def frame(*geometries, crs=UTM):
    return gpd.GeoDataFrame(geometry=list(geometries), crs=crs)


BOWTIE = in_pixels(shapely.Polygon([(0.5, 0), (2, 0.75), (2, 0), (0.5, 0.375)]))
# name: footprint, score, class, coverage, rank
CASES = {
    "inside one pixel": (pixel_box(1.2, 0.2, 1.6, 0.6), 5, 3, 1, 1),
    "straddles two": (pixel_box(0.75, 0.2, 1.75, 0.4), 0.25 * 1 + 0.75 * 5, 3, 1, 3),
    "straddles four": (pixel_box(0.5, 0.5, 1.5, 1.5), (1 + 5 + 3 + 2) / 4, 1, 1, 7),
    # Triangles of 3/32 and 3/8 pixel that meet on the border between scores 1 and 5.
    "invalid": (BOWTIE, 0.2 * 1 + 0.8 * 5, 3, 1, 2),
    "with a hole": (
        pixel_box(0, 0, 2, 1) - pixel_box(1.25, 0.25, 1.75, 0.75),
        4.75 / 1.75,
        1,
        1,
        8,
    ),
    "two parts": (pixel_box(0, 0, 0.5, 0.5) | pixel_box(1.5, 1.5, 2, 2), 1.5, 0, 1, 9),
    "half on no data": (pixel_box(0.2, 1.5, 0.4, 2.5), 3, 1, 0.5, 6),
    "partly off the map": (pixel_box(-0.75, 0.2, 0.25, 0.4), 1, 0, 0.25, 10),
    "a point": (in_pixels(shapely.Point(0.1, 1.9)), 3, 1, 1, 5),
    "flagged on undetectable ground": (pixel_box(1.4, 2.4, 1.6, 2.6), 4, 3, 1, 4),
    "cannot tell": (pixel_box(2.2, 1.2, 2.4, 1.4), 1, 254, 1, NONE),
    "on no data": (pixel_box(0, 2, 1, 3), NONE, 255, 0, NONE),
    "off the map": (pixel_box(3, 0, 4, 1), NONE, 255, 0, NONE),
    "empty": (shapely.Polygon(), NONE, 255, 0, NONE),
    "missing": (None, NONE, 255, 0, NONE),
}
COLUMNS = ["dpm_score", "dpm_class", "dpm_coverage", "dpm_rank"]


def test_scores_equal_hand_computed_values():
    footprints = frame(*(case[0] for case in CASES.values())).assign(name=list(CASES))
    footprints.index = [7] * len(CASES)
    scored = score_buildings(MAP, footprints)
    expected = [case[1:] for case in CASES.values()]
    np.testing.assert_allclose(scored[COLUMNS].astype(float), expected, atol=1e-6)
    pd.testing.assert_frame_equal(scored.drop(columns=COLUMNS), footprints)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32636"])
def test_footprints_may_be_in_any_crs(crs):
    scored = score_buildings(MAP, frame(CASES["straddles two"][0], BOWTIE).to_crs(crs))
    np.testing.assert_allclose(scored.dpm_score, [4, 4.2], atol=1e-4)
    assert scored.crs == crs


def test_the_far_side_of_the_world_is_off_the_map():
    far = [shapely.box(lon, 0, lon + 0.001, 0.001) for lon in (-141, -51, 129)]
    assert score_buildings(MAP, frame(*far, crs=4326)).dpm_class.tolist() == [255] * 3


def test_a_map_across_180_degrees():
    dataset = make_map([[1, 5]], crs="EPSG:4326", transform=Affine(0.01, 0, 179.99, 0, -0.01, 0))
    scored = score_buildings(
        dataset, frame(shapely.box(-179.998, -0.005, -179.997, -0.004), crs=4326)
    )
    zones = summarise_zones(dataset, scored, frame(shapely.box(-180, -1, -179, 1), crs=4326))
    assert (scored.dpm_score[0], zones.dpm_very_likely[0]) == (5, 1)
    assert zones.dpm_km2_very_likely[0] == pytest.approx(1.1132 * 1.1057, rel=1e-3)


corner = st.tuples(st.floats(-3, 9, width=16), st.floats(506, 518, width=32))
TALL = make_map(noise((515, 6)))


@given(st.lists(corner, min_size=3, max_size=9, unique=True))
def test_any_outline_matches_clipping_pixel_by_pixel(corners):
    outline = shapely.make_valid(shapely.Polygon(corners), method="structure")
    rows, columns = np.mgrid[505:515, :6]
    cover = shapely.area(
        shapely.intersection(outline, shapely.box(columns, rows, columns + 1, rows + 1))
    )
    if cover.sum() > 1e-3:
        scored = score_buildings(TALL, frame(in_pixels(outline))).iloc[0]
        mean = np.average(TALL.score[505:], weights=cover)
        expected = (mean, cover.sum() / outline.area)
        assert (scored.dpm_score, scored.dpm_coverage) == pytest.approx(expected, abs=1e-4)


def test_zone_totals_include_what_was_not_assessed():
    footprints = frame(*(case[0] for case in CASES.values()), pixel_box(1.5, 0.2, 2.5, 0.4))
    zones = frame(pixel_box(-1, 0, 2, 3), pixel_box(2, 0, 5, 3), pixel_box(90, 0, 91, 1), None)
    totals = summarise_zones(MAP, score_buildings(MAP, footprints), zones)
    assert totals.dpm_buildings.sum() == len(footprints) - 2  # the one on the border counts once
    assert totals.dpm_very_likely.tolist() == [4, 0, 0, 0]
    assert totals.dpm_not_assessed.tolist() == [1, 2, 0, 0]
    pixels = totals[["dpm_km2", "dpm_km2_very_likely", "dpm_km2_cannot_tell", "dpm_km2_no_data"]]
    expected = [[9, 2, 0, 4], [9, 0, 2, 6], [1, 0, 0, 1], [0, 0, 0, 0]]
    np.testing.assert_allclose(pixels / 0.0016, expected, atol=0.01)
    np.testing.assert_allclose(totals.dpm_share_not_assessed, [4 / 9, 8 / 9, 1, NONE], atol=1e-3)


def test_a_zone_as_large_as_the_world():
    world = frame(shapely.box(-180, -90, 180, 90), crs=4326)
    totals = summarise_zones(MAP, score_buildings(MAP, frame(BOWTIE)), world).iloc[0]
    assert (totals.dpm_buildings, totals.dpm_km2_very_likely) == (
        1,
        pytest.approx(0.0032, rel=0.01),
    )


def test_a_map_without_a_crs_is_refused():
    with pytest.raises(InputError, match="no coordinate system"):
        score_buildings(make_map([[1]], crs=None), frame(BOWTIE))
