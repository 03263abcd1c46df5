"""Files that a release wrote keep opening. They are simulated, and are never regenerated."""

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
