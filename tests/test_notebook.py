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
