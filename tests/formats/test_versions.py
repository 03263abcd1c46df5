"""Files that a release wrote keep opening. They are simulated, and are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import dpm
from dpm.geo.grid import grid_of

VERSIONS = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*")))


@VERSIONS
@pytest.mark.parametrize("opener", [dpm.open_stack, xr.open_zarr])
def test_a_stack_opens_whole(folder, opener):
    stack, expected = opener(folder / "stack.zarr"), np.load(folder / "expected.npz")
    np.testing.assert_allclose(stack["coherence"], expected["coherence"], atol=1e-6)
    assert stack["end"].values[-1] == np.datetime64("2024-09-08")
    assert grid_of(stack).crs == "EPSG:32636"
    assert grid_of(stack).boundingbox.bbox == (400_000, 4_299_360, 400_800, 4_300_000)


@VERSIONS
@pytest.mark.parametrize("method", ["gru", "vae"])
def test_a_model_forecasts_as_it_did(folder, method):
    model = folder / f"{method}.safetensors"
    result = dpm.generate_map(folder / "stack.zarr", model, event="2024-09-01", method=method)
    expected = np.load(folder / "expected.npz")[method]
    np.testing.assert_allclose(result["expected"], expected, atol=1e-3)


@VERSIONS
@pytest.mark.parametrize("shift", [60, -60], ids=["later", "earlier"])
def test_a_stack_can_be_appended_to(folder, tmp_path, shift):
    old = dpm.open_stack(folder / "stack.zarr").load()
    dates = {key: old[key] + np.timedelta64(shift, "D") for key in ("start", "end")}
    new = (old[["coherence"]] / 2).assign_coords(dates).drop_vars("pair")
    path = shutil.copytree(folder / "stack.zarr", tmp_path / "stack.zarr")
    dpm.build_stack(new, path, append=True)
    parts = [old["coherence"], new["coherence"]][:: np.sign(shift)]
    for stack in (dpm.open_stack(path), xr.open_zarr(path)):
        np.testing.assert_allclose(stack["coherence"], np.concatenate(parts), atol=1e-5)
        assert (np.diff(stack["end"]) == np.timedelta64(12, "D")).all()


@VERSIONS
def test_a_map_opens_whole(folder):
    result = dpm.open_map(folder / "dpm.tif")
    assert list(result) == ["score", "z_score", "expected", "observed", "classes"]
    assert (result.attrs["event_pair"], grid_of(result).crs) == ("20240827_20240908", "EPSG:32636")
    expected = np.load(folder / "expected.npz")
    np.testing.assert_allclose(result["expected"], expected["gru"], atol=1e-3)
    np.testing.assert_allclose(result["observed"], expected["coherence"][-1], atol=1e-6)
    np.testing.assert_array_equal(result["classes"] == 3, result["score"] > 3.72)
