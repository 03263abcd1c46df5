"""Appending pairs to a stack."""

import logging
from datetime import date

import numpy as np
import pytest
import xarray as xr

from dpm.core.errors import InputError
from dpm.pipeline.build import build_stack
from dpm.stack.store import open_stack
from tests.sources import layouts
from tests.sources.scene import PAIRS, TRUTH, UTM, assert_scene, clean, moved, stamp, without, write


def all_but(folder, index):
    return clean(
        folder, values=np.delete(TRUTH, index, 0), pairs=PAIRS[:index] + PAIRS[index + 1 :]
    )


@pytest.mark.parametrize("late", range(3))
def test_an_append_gives_the_same_stack_as_one_build(tmp_path, late, caplog):
    caplog.set_level(logging.INFO, "dpm")
    options = {
        "mask": write(tmp_path / "m.tif", layouts.LAND[::-1]),
        "aoi": (-118.1925, 35, -117, 36),
    }
    whole = build_stack(clean(tmp_path / "all"), **options)
    assert whole.sizes["x"] < 10
    folder, path = all_but(tmp_path / "in", late), tmp_path / "stack.zarr"
    build_stack(folder, path, **options)
    chunks = {chunk.stat().st_ino for chunk in path.glob("coherence/[0-9]*")}
    for file in (*folder.iterdir(), options["mask"]):
        file.write_text("no longer readable")
    write(folder / f"{stamp(PAIRS[late])}.tif", TRUTH[late])
    xr.testing.assert_equal(build_stack(folder, path, append=True), whole)
    xr.testing.assert_allclose(xr.open_zarr(path).drop_vars("keep"), whole)
    assert chunks < {chunk.stat().st_ino for chunk in path.glob("coherence/[0-9]*")}
    assert "2 files, its pair is already in the stack" in caplog.text
    xr.testing.assert_equal(build_stack(folder, path, append=True, **options), whole)
    assert "No new pair" in caplog.text


def test_a_reader_notices_that_pairs_moved_under_it(tmp_path):
    files, path = sorted(clean(tmp_path / "in").iterdir()), tmp_path / "s.zarr"
    opened = build_stack(files[1], path)
    build_stack(files[2], path, append=True)
    assert_scene(opened, UTM, TRUTH[1:2], PAIRS[1:2])
    build_stack(files[0], path, append=True)
    with pytest.raises(InputError, match="Open it again"):
        opened.load()


def test_a_repaired_file_replaces_an_empty_pair(tmp_path):
    build_stack(
        clean(tmp_path / "in", values=TRUTH * np.float32([1, 1, 0])[:, None, None]),
        tmp_path / "s.zarr",
    )
    assert_scene(build_stack(clean(tmp_path / "in"), tmp_path / "s.zarr", append=True))


def test_an_append_keeps_to_the_stacks_track(tmp_path):
    folder, path = tmp_path / "in", tmp_path / "s.zarr"
    layouts.hyp3(folder, PAIRS[0], TRUTH[0])
    other = layouts.hyp3(folder, (date(2019, 6, 11), date(2019, 6, 23)), TRUTH[0], track=71)
    build_stack(folder, path, track=64)
    with pytest.raises(InputError, match="No input has track 64"):
        build_stack(other, path, append=True)
    assert build_stack(folder, path, append=True).sizes["pair"] == 1
    layouts.hyp3(folder, PAIRS[1], TRUTH[1])
    assert_scene(build_stack(folder, path, append=True), UTM, without(0)[:2], PAIRS[:2])


def test_an_append_at_another_time_of_day_is_another_track(tmp_path):
    first = write(tmp_path / "20190610T0600_20190622T0600.tif", TRUTH[0])
    build_stack(first, tmp_path / "s.zarr")
    with pytest.raises(InputError, match="No input has track 06:00"):
        build_stack(
            first.rename(tmp_path / "20190623T1800_20190705T1800.tif"),
            tmp_path / "s.zarr",
            append=True,
        )


def test_appends_that_cannot_match_are_refused(tmp_path):
    path = tmp_path / "s.zarr"
    build_stack(all_but(tmp_path / "in", 2), path)
    with pytest.raises(InputError, match="`resolution=40` differs"):
        build_stack(clean(tmp_path / "in"), path, append=True, resolution=40)
    with pytest.raises(InputError, match="outside"):
        build_stack(clean(tmp_path / "far", moved(UTM, 500)), path, append=True)
    assert_scene(open_stack(path), UTM, TRUTH[:2], PAIRS[:2])


def test_radar_pairs_are_appended_only_in_the_same_geometry(tmp_path):
    layouts.tops_stack(tmp_path / "a")
    layouts.tops_stack(tmp_path / "b", [plane + 0.01 for plane in layouts.geolocation_arrays()])
    build_stack(tmp_path / "a", tmp_path / "s.zarr", exclude=stamp(PAIRS[2]))
    with pytest.raises(InputError, match="different radar geometries"):
        build_stack(tmp_path / "b", tmp_path / "s.zarr", append=True)
    xr.testing.assert_equal(
        build_stack(tmp_path / "a", tmp_path / "s.zarr", append=True), build_stack(tmp_path / "a")
    )
