"""Inputs that break other tools, and bad input of every kind."""

import json
import logging
from datetime import date

import numpy as np
import pytest
from affine import Affine

from dpm.core.errors import InputError
from dpm.geo.geocode import geocode
from dpm.geo.grid import grid_of
from dpm.pipeline.build import build_stack
from dpm.stack.pairs import choose_pairs
from tests.sources import layouts
from tests.sources.scene import (
    DAYS,
    LONLAT,
    PAIRS,
    SHAPE,
    TRUTH,
    UTM,
    assert_scene,
    assert_values,
    clean,
    days_of,
    dpm,
    moved,
    stamp,
    write,
    write_text,
)


@pytest.fixture(autouse=True)
def _messages(caplog):
    caplog.set_level(logging.INFO, "dpm")


def test_pairs_of_different_size_are_aligned_by_coordinates(tmp_path):
    for pair, rows, shift in zip(PAIRS, (8, 7, 8), (0, 0, 2), strict=True):
        values = np.full((rows, 8), 0.3, "float32")
        values[3, 4 - shift] = 0.9
        layouts.hyp3(tmp_path, pair, values, place=moved(UTM, shift), water=None)
    coherence = build_stack(tmp_path)["coherence"].values
    assert coherence.shape == (3, 8, 10)
    assert np.argwhere(coherence > 0.5).tolist() == [[0, 3, 4], [1, 3, 4], [2, 3, 4]]


def test_the_odd_pair_in_radar_geometry_is_named(tmp_path):
    layouts.tops_stack(tmp_path)
    layouts.isce_raster(
        tmp_path / f"merged/interferograms/{stamp(PAIRS[0])}/fine.cor", TRUTH[0, :, :7]
    )
    with pytest.raises(InputError, match=rf"{stamp(PAIRS[0])}/fine.cor has 8 × 7"):
        build_stack(tmp_path)


@pytest.mark.parametrize("nodata", [0, None])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_a_strip_of_zeros_is_missing_and_never_blended_in(tmp_path, nodata, shift):
    values = np.full((3, *SHAPE), 0.8, "float32")
    clean(tmp_path, values=values)
    values[2, :, 4:6] = 0
    write(tmp_path / f"{stamp(PAIRS[2])}.tif", values[2], moved(UTM, shift), nodata=nodata)
    event = build_stack(tmp_path)["coherence"].values[2]
    assert np.isnan(event[:, 5]).all()
    assert np.isfinite(event).sum() == 64
    np.testing.assert_allclose(event[np.isfinite(event)], 0.8, atol=2e-5)


def test_an_empty_pair_is_reported_and_never_mapped(tmp_path, caplog):
    clean(tmp_path, values=TRUTH * np.float32([1, 0, 1])[:, None, None])
    write(tmp_path / f"{stamp((DAYS[0], DAYS[2]))}.tif", TRUTH[0])
    stack = build_stack(tmp_path)
    assert f"{stamp(PAIRS[1])} is empty" in caplog.text
    with pytest.raises(InputError, match=f"event pair {stamp(PAIRS[1])} has no valid pixel"):
        choose_pairs(stack, event="2019-06-30")
    chosen = choose_pairs(stack, event="2019-07-10")
    assert PAIRS[1] not in [days_of(stack)[index] for index in chosen.history + chosen.extra]


def test_a_duplicate_is_reported_and_a_neighbour_mosaicked(tmp_path):
    layouts.aria(tmp_path, PAIRS[0], TRUTH[0, :5], job="aaaa")
    duplicate = layouts.aria(tmp_path, PAIRS[0], TRUTH[2, :5], job="bbbb")
    layouts.aria(tmp_path, PAIRS[0], TRUTH[0, 4:], moved(LONLAT, rows=4), job="cccc")
    stack = build_stack(tmp_path)
    assert_scene(stack, LONLAT, TRUTH[:1], PAIRS[:1])
    duplicates = [
        name for name, why in json.loads(stack.attrs["left_out"]).items() if "duplicate" in why
    ]
    assert [name.partition(":")[0] for name in duplicates] == [str(duplicate)]


def test_lookups_across_180_degrees_give_a_small_grid(tmp_path):
    latitude, longitude = layouts.geolocation_arrays(
        {"transform": Affine(0.004, 0, 179.98, 0, -0.004, -16)}
    )
    layouts.tops_stack(tmp_path, (latitude, (longitude + 180) % 360 - 180))
    stack = build_stack(tmp_path, producer_masks=False)
    mapped, grid = geocode(stack["coherence"].data, stack)
    assert grid.boundingbox.bbox == pytest.approx((179.98, -16.032, 180.02, -16), abs=1e-4)
    np.testing.assert_allclose(mapped, np.where(TRUTH > 0, TRUTH, np.nan), atol=1e-5)


def test_frames_on_both_sides_of_180_degrees_are_neighbours(tmp_path):
    west = LONLAT | {"transform": Affine(0.001, 0, 179.995, 0, -0.001, -16)}
    east = LONLAT | {"transform": Affine(0.001, 0, -180, 0, -0.001, -16)}
    clean(tmp_path / "w", west, TRUTH[..., :5])
    clean(tmp_path / "e", east, TRUTH[..., 5:])
    assert_scene(build_stack(tmp_path), west)
    assert_values(build_stack(tmp_path, aoi="179.998,-17,-179.997,-15"), TRUTH[..., 3:8])


@pytest.mark.parametrize(
    ("folder", "identity", "expected"),
    [
        ("2019364_2020011", 10, (date(2019, 12, 31), date(2020, 1, 12))),
        ("2020000_2020012", 10, (date(2020, 1, 1), date(2020, 1, 13))),
        ("2007185_2007231", 5, (date(2007, 7, 4), date(2007, 8, 19))),
    ],
)
def test_gmtsar_day_numbers_follow_the_sensor(tmp_path, folder, identity, expected):
    layouts.gmtsar(tmp_path / folder, TRUTH[0])
    write_text(tmp_path / folder / "image.PRM", f"SC_identity = {identity}\n")
    assert days_of(build_stack(tmp_path)) == [expected]


def test_gmtsar_asks_when_the_sensor_is_unknown(tmp_path):
    layouts.gmtsar(tmp_path / "2019364_2020011", TRUTH[0])
    with pytest.raises(InputError, match="first_day"):
        build_stack(tmp_path)
    assert days_of(build_stack(tmp_path, first_day=1)) == [(date(2019, 12, 30), date(2020, 1, 11))]


def test_longitudes_360_degrees_too_low_are_normalised(tmp_path):
    layouts.gmtsar(
        tmp_path / "2020000_2020012",
        TRUTH[0],
        {"transform": Affine(0.001, 0, -280.72, 0, -0.001, 30)},
    )
    stack = build_stack(tmp_path, aoi=(79.282, 29, 79.286, 31))
    assert grid_of(stack).boundingbox.bbox == pytest.approx((79.282, 29.992, 79.286, 30))
    assert_values(stack, TRUTH[:1, :, 2:6])


def test_values_above_one_are_clipped_and_counted(tmp_path, caplog):
    values = np.full((3, *SHAPE), 0.5, "float32")
    values[0, 3, 3] = 1.2
    layouts.alos_stack(tmp_path, values)
    assert_values(build_stack(tmp_path, producer_masks=False), np.minimum(values, 1))
    assert "Clipped 1 value above 1" in caplog.text


def test_snap_dates_come_from_band_names(tmp_path):
    pair = date(2019, 7, 4), date(2019, 7, 16)
    layouts.snap(tmp_path / "04072019_16072019/x", pair, TRUTH[0])
    assert days_of(build_stack(tmp_path)) == [pair]
    next(tmp_path.rglob("coh*.img")).rename(tmp_path / "04072019_16072019/x.data/coh_VV.img")
    with pytest.raises(InputError, match=r"coh_VV\.img does not hold two dates"):
        build_stack(tmp_path)


def test_the_extremes_of_coherence_survive(tmp_path):
    values = TRUTH.copy()
    values[:, 0, :2] = 1, 1e-7
    coherence = build_stack(clean(tmp_path, values=values))["coherence"].values
    assert (coherence[:, 0, 0] == 1).all()
    assert (coherence[:, 0, 1] > 0).all()


@pytest.mark.parametrize(
    ("fill", "tag"),
    [(-9999, None), (-1, -1), (np.nan, None), (np.inf, None), (-3.4028235e38, -3.4028235e38)],
)
def test_fill_values_are_missing(tmp_path, fill, tag):
    values = np.where(TRUTH > 0.5, TRUTH, fill).astype("float32")
    assert_values(build_stack(clean(tmp_path, values=values, nodata=tag)), TRUTH * (TRUTH > 0.5))


@pytest.mark.parametrize(
    "values",
    [
        TRUTH[1] * 6 - 3,
        TRUTH[1] * 8000,
        (TRUTH[1] * 1000).astype("int16"),
        TRUTH[1].astype("complex64"),
    ],
)
def test_values_that_are_not_coherence_are_refused(tmp_path, values):
    bad = write(clean(tmp_path / "in") / f"{stamp(PAIRS[1])}.tif", values)
    result = dpm("build-stack", tmp_path / "in", "-o", tmp_path / "out/stack.zarr")
    assert result.exit_code == 1
    assert str(bad) in result.stderr
    assert not (tmp_path / "out").exists()


def test_scaled_integers_need_their_full_scale(tmp_path):
    coded = np.round(TRUTH * 10000).astype("uint16")
    assert_values(build_stack(clean(tmp_path, values=coded), full_scale=10000), coded / 10000)


def test_bytes_that_may_be_percentages_or_a_mask_are_refused(tmp_path):
    percent = np.tile(np.round(TRUTH * 100).astype("uint8"), (8, 8))
    with pytest.raises(InputError, match="full_scale=100"):
        build_stack(clean(tmp_path, values=percent))
    assert_values(build_stack(tmp_path, full_scale=100), percent / 100)
    with pytest.raises(InputError, match="a mask rather than coherence"):
        build_stack(write(tmp_path / "20200101_20200113.tif", layouts.LAND))


DAMAGEABLE = {
    "*.tif": lambda folder: clean(folder, compress="deflate"),
    "*.zip": lambda folder: [layouts.hyp3(folder, pair, TRUTH[0]) for pair in PAIRS],
    "*.nc": lambda folder: [layouts.aria(folder, pair, TRUTH[0]) for pair in PAIRS],
    "NISAR*": lambda folder: [layouts.nisar(folder, pair, TRUTH[0]) for pair in PAIRS],
    "coh*.img": lambda folder: [layouts.snap(folder / stamp(p), p, TRUTH[0]) for p in PAIRS],
    "fine.cor": layouts.tops_stack,
    "ifgramStack.h5": layouts.mintpy,
}


@pytest.mark.parametrize("share", [0, 0.5, 0.9])
@pytest.mark.parametrize("pattern", DAMAGEABLE)
def test_a_truncated_file_is_named_and_nothing_is_written(tmp_path, pattern, share):
    DAMAGEABLE[pattern](tmp_path / "in")
    damaged = max((tmp_path / "in").rglob(pattern))
    damaged.write_bytes(damaged.read_bytes()[: int(share * damaged.stat().st_size)])
    with pytest.raises(InputError) as raised:
        build_stack(tmp_path / "in", tmp_path / "stack.zarr")
    assert str(damaged) in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_exclude_leaves_a_file_out_and_says_so(tmp_path):
    bad = write_text(clean(tmp_path) / "20200101_20200113.tif", "<html>Not found</html>")
    stack = build_stack(tmp_path, exclude="20200101*")
    assert_scene(stack)
    assert json.loads(stack.attrs["left_out"]) == {str(bad): "excluded by `exclude`"}


def test_a_file_from_another_continent_is_refused(tmp_path):
    write(clean(tmp_path) / "20200101_20200113.tif", TRUTH[0], UTM | {"crs": "EPSG:32737"})
    with pytest.raises(InputError, match=r"20200101_20200113\.tif covers .* far from"):
        build_stack(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aoi": "10,10,11,11"}, "lies outside the data"),
        ({"aoi": "35,-118,36,-117"}, "WEST,SOUTH,EAST,NORTH"),
        ({"aoi": "area.gpkg"}, "neither a file nor four numbers"),
        ({"resolution": 0.001}, "no pixel size"),
        ({"resolution": 0.1}, "far more ground or detail"),
        ({"crs": "EPSG:4326", "resolution": 30}, "degrees"),
        ({"crs": "nonsense"}, "`crs="),
        ({"mask": "nowhere.tif"}, "does not exist"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        build_stack(clean(tmp_path), **options)


def test_a_folder_without_coherence_says_what_it_holds(tmp_path):
    write(tmp_path / "openEO_2018-01-28Z.tif", TRUTH[0])
    with pytest.raises(InputError, match=r"(?s)No coherence found.*no two dates.*openEO"):
        build_stack(tmp_path)


def test_globs_and_repeated_inputs(tmp_path):
    clean(tmp_path / "a [1]")
    assert_scene(build_stack([tmp_path / "**/*.tif", tmp_path / "a [1]"]))


def test_tracks_are_never_mixed(tmp_path):
    for pair, values in zip(PAIRS, TRUTH, strict=True):
        layouts.hyp3(tmp_path, pair, values, water=None)
    layouts.hyp3(tmp_path, (date(2019, 6, 11), date(2019, 6, 23)), TRUTH[0], track=71)
    with pytest.raises(InputError, match=r"(?s)track='64'` `direction='ascending'`: 3.*='71"):
        build_stack(tmp_path)
    assert_scene(build_stack(tmp_path, track="064"))
    assert_scene(build_stack(tmp_path, direction="ascending"))
    with pytest.raises(InputError, match="No input has track 5"):
        build_stack(tmp_path, track=5)


def test_times_of_day_tell_unnamed_tracks_apart(tmp_path):
    for clock, values in (("T055900", TRUTH), ("T172200", TRUTH / 2)):
        for pair, layer in zip(PAIRS, values, strict=True):
            write(tmp_path / f"coh_{stamp(pair, '%Y%m%d' + clock)}.tif", layer)
    with pytest.raises(InputError, match=r"(?s)track='05:59'.*track='17:22'"):
        build_stack(tmp_path)
    assert_scene(build_stack(tmp_path, track="05:59"))


def test_polarisations_are_never_mixed(tmp_path):
    layouts.snap(tmp_path / "x", PAIRS[0], TRUTH[0], ("VV", "VH"))
    with pytest.raises(InputError, match=r"(?s)polarisation='VH'.*polarisation='VV'"):
        build_stack(tmp_path)
    assert build_stack(tmp_path, polarisation="vh").attrs["polarisation"] == "VH"


def test_filtered_and_unfiltered_are_never_mixed(tmp_path):
    for index, pair in enumerate(PAIRS):
        layouts.aria(tmp_path, pair, TRUTH[index], unfiltered=index > 0)
    with pytest.raises(InputError, match=r"(?s)estimator='filtered'`: 3.*='unfiltered'`: 2"):
        build_stack(tmp_path)
