import subprocess
import sys

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine
from hypothesis import assume, given
from hypothesis import strategies as st
from rio_cogeo import cog_validate

from dpm.core.errors import InputError, OutputExistsError
from dpm.products.geotiff import BANDS, map_paths, open_map, write_map
from tests.products.maps import TRANSFORM, UTM, make_map, noise


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    score = noise((1101, 2100))
    score[:100, :300] = np.nan
    score[700:702, 1500:1502] = 7
    undetectable = np.zeros(score.shape, bool)
    undetectable[900:] = True
    dataset = make_map(score, undetectable, command='dpm run "<a> & ü"')
    path = tmp_path_factory.mktemp("map") / "dpm.v1.tif"
    write_map(dataset, path)
    return dataset, path


def test_sidecars_follow_the_name(written):
    names = ["dpm.v1.tif", "dpm.v1.qml", "dpm.v1_classes.tif", "dpm.v1_classes.qml"]
    assert [path.name for path in map_paths(written[1])] == names
    assert {path.name for path in written[1].parent.iterdir()} == set(names)


def test_a_map_reads_back_unchanged(written):
    xr.testing.assert_identical(open_map(written[1]).load(), written[0])


@given(rows=st.slices(40), column=st.integers(-5, 5) | st.slices(40))
def test_any_window_reads_as_it_would_in_memory(written, rows, column):
    window = {"y": rows, "x": column}
    assume(written[0].classes[window].size)
    np.testing.assert_array_equal(open_map(written[1]).classes[window], written[0].classes[window])


def test_both_rasters_are_cloud_optimised(written):
    for path in map_paths(written[1])[::2]:
        assert cog_validate(path, strict=True) == (True, [], [])


def test_bands_nodata_and_grid(written):
    with rasterio.open(written[1]) as raster:
        assert (raster.descriptions, set(raster.dtypes)) == (BANDS, {"float32"})
        assert (raster.crs, raster.transform) == (UTM, TRANSFORM)
        assert np.isnan(raster.nodata)
    with rasterio.open(map_paths(written[1])[2]) as raster:
        assert (raster.nodata, raster.colormap(1)[3]) == (255, (220, 0, 0, 255))


@pytest.mark.parametrize("level", [1, 2, 3])
def test_overviews_keep_a_small_spot_but_not_the_noise(written, level):
    with rasterio.open(map_paths(written[1])[2], overview_level=level - 1) as raster:
        classes = raster.read(1)
    assert classes[700 >> level, 1500 >> level] == 3
    assert np.isin(classes, (1, 2, 3)).mean() < 0.011
    assert (classes[904 >> level :] == 254).mean() > 0.98
    assert classes[0, 0] == 255


def test_overviews_do_not_depend_on_gdals_environment(written, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_DISABLE_READDIR_ON_OPEN", "EMPTY_DIR")
    write_map(written[0], tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a_classes.tif", overview_level=2) as raster:
        assert raster.read(1)[700 >> 3, 1500 >> 3] == 3


def test_a_map_without_a_crs(tmp_path):
    dataset = make_map(noise((3, 1025)), crs=None, transform=Affine.identity())
    write_map(dataset, tmp_path / "a.tif")
    xr.testing.assert_identical(open_map(tmp_path / "a.tif").load(), dataset)


def test_no_file_of_a_map_is_replaced_unasked(tmp_path):
    (tmp_path / "a_classes.qml").write_text("mine")
    with pytest.raises(OutputExistsError, match=r"a_classes\.qml"):
        write_map(make_map([[1]]), tmp_path / "a.tif")
    assert len(list(tmp_path.iterdir())) == 1


def test_statistics_of_a_replaced_map_go_with_it(tmp_path):
    path = tmp_path / "a.tif"
    write_map(make_map([[1, 2]]), path)
    with rasterio.open(path) as raster:
        raster.stats()
    assert (tmp_path / "a.tif.aux.xml").exists()
    write_map(make_map([[1, 9]]), path, overwrite=True)
    with rasterio.open(path) as raster:
        assert raster.stats()[0].max == 9


FILL_THE_DISK = """
import resource, sys
from dpm.core.errors import OutputError
from dpm.products.geotiff import write_map
from tests.products.maps import make_map, noise
dataset = make_map(noise((1024, 1024)))
dataset["expected"][:], dataset["z_score"][:] = noise((1024, 1024), 1), noise((1024, 1024), 2)
for megabytes in (0.001, 5, 16.7, 17):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(megabytes * 1e6), -1))
    try:
        write_map(dataset, sys.argv[1], overwrite=True)
    except OutputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_full_disk_leaves_the_earlier_map_whole(tmp_path, pytestconfig):
    write_map(make_map([[1]]), tmp_path / "a.tif")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = [sys.executable, "-c", FILL_THE_DISK, tmp_path / "a.tif"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.stdout.count("Check free space") == 4, done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_cannot_tell_is_never_lost_with_the_class_file(tmp_path):
    write_map(make_map([[0, 4]], undetectable=True), tmp_path / "a.tif")
    (tmp_path / "a_classes.tif").unlink()
    with pytest.raises(InputError, match=r"a_classes\.tif is missing"):
        open_map(tmp_path / "a.tif")


def test_another_maps_class_file_is_refused(tmp_path):
    write_map(make_map([[0, 4]]), tmp_path / "a.tif")
    write_map(make_map([[0, 4]], method="ccd"), tmp_path / "b.tif")
    (tmp_path / "b_classes.tif").replace(tmp_path / "a_classes.tif")
    with pytest.raises(InputError, match="another map"):
        open_map(tmp_path / "a.tif")


def test_a_one_band_raster_serves_as_scores(tmp_path):
    profile = {"crs": UTM, "transform": TRANSFORM, "dtype": "int16", "nodata": -9999}
    with rasterio.open(tmp_path / "a.tif", "w", width=3, height=1, count=1, **profile) as raster:
        raster.write(np.array([[[0, 3, -9999]]]))
    assert open_map(tmp_path / "a.tif").classes.values.tolist() == [[0, 1, 255]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("none.tif", "does not exist"),
        ("dpm.v1.qml", "not a readable"),
        ("dpm.v1_classes.tif", "holds classes"),
    ],
)
def test_what_is_not_a_map_is_named(written, name, message):
    with pytest.raises(InputError, match=message):
        open_map(written[1].with_name(name))


def test_a_truncated_map_is_an_error(written, tmp_path):
    (tmp_path / "cut.tif").write_bytes(written[1].read_bytes()[:10_000_000])
    with pytest.raises(InputError, match="cut short"):
        open_map(tmp_path / "cut.tif", need_classes=False).load()
