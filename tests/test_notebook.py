"""The Python API with objects in memory, as a notebook uses it."""

import inspect
import itertools
import pickle
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dask
import dask.array as da
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import dpm
from dpm.core.errors import AmbiguousEventError, InputError
from dpm.simulate import Scene, simulate
from tests.commands import fails
from tests.products.maps import make_map, pixel_box
from tests.sources.scene import DAYS, TRUTH, UTM, assert_scene, assert_values, clean

EVENT = "2024-09-01"
# Columns 2 to 4 and rows 1 to 3 of the tiny scene.
BOX = gpd.GeoDataFrame(geometry=[shapely.box(392160, 3962080, 392400, 3962320)], crs=UTM["crs"])


@pytest.fixture(scope="module")
def rasters(tmp_path_factory):
    return clean(tmp_path_factory.mktemp("rasters"))


@pytest.fixture(scope="module")
def stack(rasters, tmp_path_factory):
    return dpm.build_stack(rasters, tmp_path_factory.mktemp("stack") / "stack.zarr")


def test_the_api_is_listed_before_it_is_loaded():
    program = "import sys, dpm; print(*dir(dpm), 'numpy' in sys.modules)"
    *names, loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"run", "build_stack", "train", "generate_map", "open_map", "vae"} <= set(names)
    assert loaded == "False"
    assert all(getattr(dpm, name) for name in names)
    assert "event" in inspect.signature(dpm.generate_map).parameters


def test_stacks_and_maps_are_dask_arrays_that_know_their_place(stack, tmp_path):
    dpm.generate_map(stack, output=tmp_path / "dpm.tif", event="2019-07-10", method="ccd")
    for layer in (stack["coherence"], *dpm.open_map(tmp_path / "dpm.tif").values()):
        assert isinstance(pickle.loads(pickle.dumps(layer)).data, da.Array)
        assert layer.rio.crs == layer.odc.crs == UTM["crs"]
        assert layer.rio.transform() == layer.odc.geobox.transform == UTM["transform"]


def test_a_pair_is_selected_by_its_label(stack):
    assert_values(stack.sel(pair="20190622_20190704"), TRUTH[1])


def test_a_slice_reports_its_own_figures(stack):
    part = TRUTH[1:, 1:4, 2:5]
    for info in map(dpm.stack_info, (stack, stack.compute())):
        assert [pair.valid_pixels for pair in info.pairs] == [80, 79, 80]
    for whole in (stack, stack.compute()):
        pairs = dpm.stack_info(whole.isel(pair=[1, 2], y=slice(1, 4), x=slice(2, 5))).pairs
        assert [pair.valid_pixels for pair in pairs] == [8, 9]
        medians = np.nanmedian(np.where(part > 0, part, np.nan), axis=(1, 2))
        np.testing.assert_allclose([pair.median_coherence for pair in pairs], medians, atol=1e-3)


@pytest.mark.parametrize("shape", [BOX, BOX.geometry, BOX.to_crs(4326).geometry[0]], ids=type)
def test_geometries_serve_as_an_area_and_as_a_mask(rasters, shape):
    inside = dpm.build_stack(rasters, aoi=shape).dropna("x", how="all").dropna("y", how="all")
    assert_values(inside, TRUTH[:, 1:4, 2:5])
    assert dpm.build_stack(rasters, mask=shape)["valid_pixels"].values.tolist() == [9, 8, 9]


def test_arrays_serve_as_a_mask_a_grid_and_dates(rasters, stack, tmp_path):
    high = stack["coherence"][0] > 0.5
    assert_values(dpm.build_stack(rasters, mask=high), TRUTH * high.values)
    np.save(tmp_path / "a.npy", TRUTH.transpose(1, 2, 0))
    assert_scene(dpm.build_stack(tmp_path / "a.npy", dates=pd.to_datetime(DAYS), like=high))


def test_a_stack_opened_by_xarray_is_an_input(stack):
    assert_scene(dpm.build_stack(xr.open_zarr(stack.encoding["source"])))


def test_a_stack_names_its_own_pair_and_area(rasters, stack):
    assert dpm.stack_info(stack, pair=stack["pair"][-1]).pairs[-1].role == "event"
    area = stack.odc.geobox[1:4, 2:5].extent.buffer(-1)
    assert_values(dpm.build_stack(rasters, aoi=area), TRUTH[:, 1:4, 2:5])


def test_objects_of_the_wrong_kind_are_refused_by_keyword(rasters):
    with pytest.raises(InputError, match=r"the ndarray given as `mask`.*DataArray"):
        dpm.build_stack(rasters, mask=np.ones(TRUTH.shape[1:]))
    with pytest.raises(InputError, match=r"no score\(y, x\)"):
        dpm.open_map(xr.DataArray(np.zeros((4, 3, 3)), dims=("band", "y", "x")))


@pytest.fixture
def saved_map(tmp_path):
    result = make_map([[5, 0, 0, 0], [0, 0, 0, 4]], np.arange(4) == 1, dpm_version="0.1.0")
    dpm.write_map(result, tmp_path / "dpm.tif")
    return dpm.open_map(tmp_path / "dpm.tif")


EDITS = {
    "where": lambda result: result.where(result.x < result.x[2]),
    "clip": lambda result: result.rio.clip([pixel_box(0, 0, 2, 2)], drop=False),
    "scores": lambda result: result.assign(score=result.score.where(result.x < result.x[2])),
}


@pytest.mark.parametrize("edit", EDITS)
def test_ground_removed_from_a_map_is_no_data(saved_map, tmp_path, edit):
    for given in (saved_map, saved_map.compute()):
        dpm.write_map(EDITS[edit](given), tmp_path / "cut.tif", overwrite=True)
        classes = dpm.open_map(tmp_path / "cut.tif")["classes"].values
        assert classes.tolist() == [[3, 254, 255, 255], [0, 254, 255, 255]]


def test_averaged_classes_are_refused(saved_map, tmp_path):
    with pytest.raises(InputError, match="is no class"):
        dpm.write_map(saved_map.coarsen(x=2).mean(), tmp_path / "coarse.tif")


def test_scores_parted_from_their_classes_cannot_pass_for_no_change(saved_map):
    score = saved_map["score"]
    for parted in (score, score.where(score < 5), saved_map[["score"]]):
        with pytest.raises(InputError, match="without their classes"):
            dpm.rank_buildings(parted, BOX)
    assert dpm.open_map(score.rename("mine"))["classes"].max() == 3
    assert dpm.evaluate_map(saved_map["score"], saved_map["score"] > 1).pr_auc == 1


def test_a_map_reprojected_by_odc_geo_opens(saved_map):
    assert dpm.open_map(saved_map.odc.reproject(4326))["classes"].max() == 255


def test_a_named_index_is_saved(saved_map, tmp_path):
    shapes = gpd.GeoSeries([pixel_box(0, 0, 2, 1)], crs=saved_map.rio.crs)
    named = gpd.GeoDataFrame({"name": ["Mill"]}, geometry=shapes).set_index("name")
    dpm.rank_buildings(saved_map, named, tmp_path / "b.gpkg", zones=named)
    for layer in ("buildings", "zones"):
        assert gpd.read_file(tmp_path / "b.gpkg", layer=layer)["name"].tolist() == ["Mill"]


def test_a_tilde_is_the_home_folder_for_every_path(rasters, town_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    dpm.run(rasters, "~/out", event="2019-07-10", method="ccd")
    dpm.generate_map("~/out/stack.zarr", None, "~/out/b.tif", event="2019-07-10", method="ccd")
    dpm.rank_buildings("~/out/b.tif", BOX, "~/out/b.csv")
    town_model.save("~/out/m.safetensors")
    assert dpm.load_model("~/out/m.safetensors").architecture == town_model.architecture
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"stack.zarr", "dpm.tif", "b.tif", "b.csv", "m.safetensors"} <= written
    assert not any((tmp_path / "here").iterdir())


def test_objects_serve_as_truth_footprints_and_zones():
    result = make_map([[5, 5, 0, 0], [0, 0, 0, 4]])
    truth = result["score"] > 4.5
    assert dpm.evaluate_map(result, truth).pr_auc == 1
    assert dpm.evaluate_map(result["score"], truth, mask=result["score"] > 1).pixels == 3
    shapes = gpd.GeoSeries([pixel_box(0, 0, 2, 1), pixel_box(0, 1, 2, 2)], crs=result.rio.crs)
    labels = gpd.GeoDataFrame({"damage_gra": ["Destroyed", "No visible damage"]}, geometry=shapes)
    assert (dpm.evaluate_map(result, labels).damaged, dpm.evaluate_map(result, labels).pixels) == (
        2,
        4,
    )
    town = shapes.to_crs(4326).union_all().envelope
    buildings, zones = dpm.rank_buildings(result, labels, zones=town)
    assert buildings["dpm_score"].tolist() == [5, 0]
    assert zones[["dpm_buildings", "dpm_very_likely"]].values.tolist() == [[2, 1]]


@pytest.mark.parametrize("method", ["gru", "history", "ccd", "vae"])
@pytest.mark.parametrize("chunks", [(1, 300, 40), (-1, 200, 200)])
def test_a_map_computes_each_of_a_users_chunks_at_most_twice(town_model, method, chunks):
    scene = simulate(Scene(size=(600, 70), pairs=6, seed=2))
    counts = Counter()

    def counted(block, block_id):
        counts[block_id] += 1
        return block

    lazy = da.from_array(scene["coherence"].values, chunks).map_blocks(counted, meta=np.float32([]))
    given = scene.assign(coherence=scene["coherence"].copy(data=lazy))
    model = {"gru": town_model, "vae": Path(__file__).parent / "formats/v1/vae.safetensors"}
    options = {"model": model.get(method), "event": EVENT, "method": method}
    xr.testing.assert_identical(
        dpm.generate_map(given, **options), dpm.generate_map(scene, **options)
    )
    assert len(counts) == lazy.npartitions
    assert max(counts.values()) <= 2


def test_a_users_dask_callbacks_see_the_work(stack):
    finished = itertools.count()
    with dask.callbacks.Callback(posttask=lambda *_: next(finished)):
        dpm.generate_map(stack, event="2019-07-10", method="ccd")
    assert next(finished) > 5


@pytest.mark.parametrize("day", [pd.Timestamp("2019-07-04"), np.datetime64("2019-07-04T00:00")])
def test_midnight_means_the_day(stack, day):
    timed = stack.assign_coords(
        {key: stack[key] + np.timedelta64(6, "h") for key in ("start", "end")}
    ).drop_vars(["start_has_time", "end_has_time"])
    with pytest.raises(AmbiguousEventError):
        dpm.stack_info(timed, event=day)


def test_a_day_in_another_time_zone_is_refused_with_advice_that_works(stack):
    with pytest.raises(InputError, match="straddles two") as error:
        dpm.stack_info(stack, event=pd.Timestamp("2019-07-10", tz="Asia/Tokyo"))
    advised = re.search(r"`event='(.*)'`", str(error.value))[1]
    assert str(dpm.stack_info(stack, event=advised).event) == "2019-07-09T15:00:00"


def test_messages_name_keywords_in_python_and_flags_in_a_shell(stack):
    with pytest.raises(InputError, match="`pair='20190622_20190704'`") as error:
        dpm.stack_info(stack, event="2019-07-04")
    assert "--" not in str(error.value)
    message = fails("info", stack.encoding["source"], "--event", "2019-07-04")
    assert "--pair 20190622_20190704" in message
    assert "`" not in message


def test_no_message_below_the_command_line_names_a_flag():
    for path in Path(dpm.__file__).parent.rglob("*.py"):
        if path.parent.name != "cli":
            assert not re.search(r"[ \"'](--[a-z]{2,}|-[no]\b\.)", path.read_text()), path


def test_a_repeated_option_is_refused(stack):
    events = ("--event", "2019-06-15", "--event", "2019-07-10")
    assert "--event is given 2 times" in fails("info", stack.encoding["source"], *events)
