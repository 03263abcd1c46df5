"""train, generate-map and run, through the command line."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from rio_cogeo import cog_validate

import dpm
from dpm.core.errors import InputError
from dpm.simulate import Scene, write_scene
from tests.commands import fails, succeeds

EVENT = "2024-09-01"
PARITY = Path(__file__).parents[1] / "forecast" / "paper_parity"
QUICK = ("--pixels", 2000)


@pytest.fixture(scope="module")
def rasters(tmp_path_factory):
    scene = Scene(size=(70, 90), pairs=9, pairs_after=1, seed=1)
    return write_scene(scene, tmp_path_factory.mktemp("scene"))


@pytest.fixture(scope="module")
def out(rasters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "out"
    succeeds("run", rasters, "--event", EVENT, "-o", folder, *QUICK)
    return folder


def mapping(out, *arguments):
    return ("generate-map", out / "stack.zarr", "--model", out / "model.safetensors", *arguments)


def test_run_writes_every_product_and_nothing_else(out):
    assert {path.name for path in out.iterdir()} == {
        *("stack.zarr", "model.safetensors", "dpm.kmz", "report.html"),
        *("dpm.tif", "dpm.qml", "dpm_classes.tif", "dpm_classes.qml"),
    }


def test_the_map_is_a_cog_on_the_inputs_grid(out, rasters):
    event_file = sorted(rasters.iterdir())[-2]
    with rasterio.open(out / "dpm.tif") as result, rasterio.open(event_file) as source:
        assert result.descriptions == ("score", "z_score", "expected", "observed")
        assert (result.crs, result.transform) == (source.crs, source.transform)
        np.testing.assert_allclose(
            result.read(4), source.read(1, masked=True).filled(np.nan), atol=2e-5
        )
        tags = result.tags()
    assert (tags["event"], tags["event_pair"]) == (EVENT, event_file.stem)
    assert (tags["method"], tags["model"]) == ("gru", "model.safetensors")
    assert len(tags["history_pairs"].split(",")) == 7
    assert tags["command"].startswith("dpm run ")
    assert cog_validate(out / "dpm.tif")[0]


def test_the_steps_one_by_one_give_the_same_model_and_map(out, rasters, tmp_path):
    succeeds("build-stack", rasters, "-o", tmp_path / "stack.zarr")
    model = tmp_path / "model.safetensors"
    succeeds("train", tmp_path / "stack.zarr", "--event", EVENT, "-o", model, *QUICK)
    result = succeeds(*mapping(tmp_path, "--event", EVENT, "-o", tmp_path / "a.tif"))
    assert "Event pair: 20240827_20240908" in result.stderr
    assert model.read_bytes() == (out / "model.safetensors").read_bytes()
    assert dpm.open_map(tmp_path / "a.tif").equals(dpm.open_map(out / "dpm.tif"))


def test_training_never_sees_the_event_pair_or_later(out):
    stack = dpm.open_stack(out / "stack.zarr").load()
    stack["coherence"].values[-2:] = 0.1
    model = dpm.train(stack, event=EVENT, pixels=QUICK[1])
    np.testing.assert_equal(model.weights, dpm.load_model(out / "model.safetensors").weights)


def test_a_model_that_saw_the_event_is_refused_here_but_not_elsewhere(out):
    stack = dpm.open_stack(out / "stack.zarr")
    model = dpm.train(stack, pixels=500)
    with pytest.raises(InputError, match="reaches the event pair"):
        dpm.generate_map(stack, model, event=EVENT)
    elsewhere = stack.assign_coords(x=stack["x"] + 50_000)
    assert dpm.generate_map(elsewhere, model, event=EVENT)["score"].count() > 5000


@pytest.mark.parametrize("layers", [1, 2])
def test_the_authors_checkpoints_give_their_z(tmp_path, layers):
    stack, series = tmp_path / "s.zarr", tmp_path / "series.zarr"
    succeeds("build-stack", PARITY / "coherence.npy", "--dates", PARITY / "dates.txt", "-o", stack)
    succeeds(
        *("generate-map", stack, "--model", PARITY / f"layers{layers}.pth"),
        *("--event", "2022-02-20", "-o", tmp_path / "dpm.tif", "--series", series),
    )
    expected, result = (
        np.load(PARITY / f"layers{layers}_expected.npz"),
        dpm.open_map(tmp_path / "dpm.tif"),
    )
    z, score = result["z_score"].values.ravel(), result["score"].values.ravel()
    np.testing.assert_allclose(z, expected["z"][..., -1].ravel(), atol=0.01)
    np.testing.assert_array_equal(np.argsort(score, stable=True), np.argsort(z, stable=True))
    for name in ("mean", "std", "z"):
        saved = xr.open_zarr(series)[name].transpose("y", "x", "pair")
        np.testing.assert_allclose(saved, expected[name], atol=0.01)


def test_a_pixels_series_ends_in_the_maps_values(out):
    result = dpm.open_map(out / "dpm.tif")
    row, column = np.unravel_index(np.nanargmax(result["score"].values), result["score"].shape)
    pixel = result.isel(y=row, x=column)
    (lon,), (lat,) = rasterio.warp.transform(32636, 4326, [float(pixel["x"])], [float(pixel["y"])])
    series = dpm.pixel_series(
        out / "stack.zarr", out / "model.safetensors", lon=lon, lat=lat, event=EVENT
    )
    assert series["is_event"].values.tolist() == [False] * 7 + [True]
    for name in ("z_score", "expected", "observed"):
        assert float(series[name][-1]) == pytest.approx(float(pixel[name]), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--event", "2030-01-01"), "No pair spans"),
        (("--event", "2024-08-27"), "--pair 20240815_20240827"),
        (("--event", "2024-07-01"), "needs 3 or more"),
        (("--event", "soon"), "Cannot read the event time"),
        ((), "--event"),
        (("--event", EVENT, "--aoi", "0,0,1,1"), "outside"),
        (("--event", EVENT, "--device", "cuda:99"), "no cuda:99 device"),
        (("--event", EVENT, "--model", "nowhere.safetensors"), "nowhere.safetensors"),
        (("--event", EVENT, "--epochs", "0"), "epochs"),
        (("--event", EVENT, "--method", "ccd", "--preset", "paper"), "--preset is for training"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing(rasters, tmp_path, arguments, message):
    assert message in fails("run", rasters, "-o", tmp_path / "out", *arguments)
    assert not list(tmp_path.iterdir())


def test_ccd_is_suggested_only_when_it_has_an_earlier_pair(rasters, tmp_path):
    first, second = (path.stem for path in sorted(rasters.iterdir())[:2])
    assert "--method ccd" not in fails("run", rasters, "--pair", first, "-o", tmp_path / "out")
    assert "--method ccd" in fails("run", rasters, "--pair", second, "-o", tmp_path / "out")


def test_nothing_is_replaced_unasked_or_by_a_failed_run(out, rasters, tmp_path):
    folder = shutil.copytree(out, tmp_path / "out")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert "--overwrite" in fails("run", rasters, "--event", EVENT, "-o", folder)
    assert "--overwrite" in fails(*mapping(folder, "--event", EVENT, "-o", folder / "dpm.tif"))
    fails("run", rasters, "--event", "2030-01-01", "-o", folder, "--overwrite")
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_no_output_can_replace_the_stack(out, tmp_path):
    stack = shutil.copytree(out, tmp_path / "out") / "stack.zarr"
    common = ("--event", EVENT, "--overwrite")
    fails(*mapping(stack.parent, *common, "-o", tmp_path / "a.tif", "--series", stack))
    fails("train", stack, *common, "-o", stack, "--pixels", 100)
    assert dpm.open_stack(stack).equals(dpm.open_stack(out / "stack.zarr"))


def test_a_cpu_map_loads_no_torch_and_opens_no_cluster(out, tmp_path):
    program = (
        "import sys; from dpm.cli import main; main(standalone_mode=False); print(*sys.modules)"
    )
    arguments = mapping(out, "--event", EVENT, "-o", tmp_path / "a.tif", "--device", "cpu")
    loaded = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert not {"torch", "distributed", "matplotlib"} & set(loaded.split())


def test_help_loads_no_heavy_library():
    program = "import sys, dpm.cli as c; c.main(['-h'], standalone_mode=False); print(*sys.modules)"
    assert (
        "numpy" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()
    )
