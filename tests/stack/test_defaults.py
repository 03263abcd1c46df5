"""Inputs that would give a wrong stack without a word, were they taken at face value."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

from dpm.core.errors import InputError
from dpm.pipeline.build import build_stack

FIRST, SECOND, THIRD = "20240101_20240113", "20240113_20240125", "20240125_20240206"


def raster(path, value, dtype="float32", west=10):
    path.parent.mkdir(exist_ok=True)
    place = {"crs": 4326, "transform": Affine(0.001, 0, west, 0, -0.001, 50)}
    with rasterio.open(path, "w", "GTiff", 120, 120, 1, dtype=dtype, **place) as file:
        file.write(np.full((1, 120, 120), value, dtype))
    return path


def vectors(path, *shapes):
    gpd.GeoSeries(shapes, crs=4326).to_file(path)
    return path


@pytest.mark.parametrize("west", [10, 179.95])
def test_polygon_aoi_keeps_the_pixels_it_touches_and_no_others(tmp_path, west):
    corners = np.array([(0.0108, 49.9892), (0.1008, 49.9892), (0.0108, 49.8992)])
    corners[:, 0] = (corners[:, 0] + west + 180) % 360 - 180
    aoi, output = vectors(tmp_path / "a.gpkg", shapely.Polygon(corners)), tmp_path / "s.zarr"
    build_stack(raster(tmp_path / f"{FIRST}.tif", 0.5, west=west), output, aoi=aoi)
    stack = build_stack(raster(tmp_path / f"{SECOND}.tif", 0.5, west=west), output, append=True)
    rows, columns = np.indices((91, 91))
    for pair in stack["coherence"].values:
        np.testing.assert_array_equal(np.isfinite(pair), rows + columns <= 91)


def test_points_as_aoi_give_their_extent(tmp_path):
    aoi = vectors(tmp_path / "a.gpkg", shapely.Point(10.01, 49.99), shapely.Point(10.03, 49.98))
    stack = build_stack(raster(tmp_path / f"{FIRST}.tif", 0.5), aoi=aoi)
    assert stack["coherence"].count() == 10 * 20


def test_full_scale_255_settles_doubt_about_percentages(tmp_path):
    raster(tmp_path / f"{FIRST}.tif", 51, "uint8")
    with pytest.raises(InputError, match="full_scale=255"):
        build_stack(tmp_path)
    np.testing.assert_allclose(build_stack(tmp_path, full_scale=255)["coherence"], 0.2, atol=1e-4)


def test_percentages_are_not_appended_as_255ths(tmp_path):
    output = tmp_path / "s.zarr"
    build_stack(raster(tmp_path / f"{FIRST}.tif", 0.8), output)
    new = raster(tmp_path / f"{SECOND}.tif", 80, "uint8")
    with pytest.raises(InputError, match="may be percentages"):
        build_stack(new, output, append=True)
    stack = build_stack(new, output, append=True, full_scale=100)
    np.testing.assert_allclose(stack["coherence"], np.full((2, 120, 120), 0.8), atol=1e-4)


def test_full_scale_never_divides_what_already_runs_to_one(tmp_path):
    output = tmp_path / "s.zarr"
    build_stack(raster(tmp_path / f"{FIRST}.tif", 80, "uint8"), output, full_scale=100)
    new = raster(tmp_path / f"{SECOND}.tif", 0.8)
    with pytest.raises(InputError, match=f"{SECOND}.tif.*full_scale=1"):
        build_stack(new, output, append=True)
    stack = build_stack(new, output, append=True, full_scale=1)
    np.testing.assert_allclose(stack["coherence"], np.full((2, 120, 120), 0.8), atol=1e-4)


@pytest.mark.parametrize(
    ("trait", "other", "value"),
    [("polarisation", "b_VH.tif", "VV"), ("estimator", "filt_b.tif", "Filtered")],
)
def test_manifest_does_not_mix_what_file_names_tell_apart(tmp_path, trait, other, value):
    raster(tmp_path / "a_VV.tif", 0.8)
    raster(tmp_path / other, 0.4)
    rows = ["a_VV.tif,2024-01-01,2024-01-13", f"{other},2024-01-13,2024-01-25"]
    manifest = tmp_path / "pairs.csv"
    manifest.write_text("\n".join(["path,start,end", *rows]))
    with pytest.raises(InputError, match=f"differ in {trait}"):
        build_stack(manifest)
    manifest.write_text("\n".join([f"path,start,end,{trait}", *(f"{r},{value}" for r in rows)]))
    assert build_stack(manifest).sizes["pair"] == 2


def test_hyp3_products_of_different_looks_are_not_mixed(tmp_path):
    def product(folder, pair, spacing):
        name = f"S1_136231_IW2_{pair}_VV_INT{spacing}_8E81_corr.tif"
        return raster(tmp_path / folder / name, 0.5)

    product("in", FIRST, 80), product("in", SECOND, 40)
    output = tmp_path / "s.zarr"
    with pytest.raises(InputError, match=r"INT40.*INT80.*`exclude="):
        build_stack(tmp_path / "in", output)
    build_stack(tmp_path / "in", output, exclude="*_INT40_*")
    with pytest.raises(InputError, match=r"INT20.*INT80.*`exclude="):
        build_stack(product("new", THIRD, 20), output, append=True)
