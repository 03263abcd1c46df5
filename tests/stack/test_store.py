import json
import pickle
import warnings

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from dpm.core.errors import InputError, OutputExistsError
from dpm.pipeline.build import build_stack
from dpm.stack.store import open_stack
from tests.sources.scene import TRUTH, UTM, assert_scene, clean

VALUES = np.random.default_rng(1).uniform(0.01, 1, (3, 600, 1100)).astype("float32")
VALUES[1, :512, 512:1024] = VALUES[2, ::7, ::5] = np.nan


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    build_stack(clean(folder / "in", values=VALUES), folder / "stack.zarr")
    return folder / "stack.zarr"


@pytest.fixture
def small(tmp_path):
    build_stack(clean(tmp_path / "in"), tmp_path / "stack.zarr")
    return tmp_path / "stack.zarr"


@pytest.mark.parametrize("consolidated", [None, False])
def test_plain_xarray_and_rioxarray_read_it(path, consolidated):
    with warnings.catch_warnings(action="error"):
        stack = xr.open_zarr(path, consolidated=consolidated).load()
    assert_scene(stack, UTM, VALUES)
    assert stack.rio.crs == stack["coherence"].rio.crs == UTM["crs"]
    assert stack.rio.transform() == UTM["transform"]
    assert not (path / "coherence/1.0.1").exists()


def test_pairs_are_measured(path):
    stack = open_stack(path)
    assert stack["valid_pixels"].values.tolist() == np.isfinite(VALUES).sum(axis=(1, 2)).tolist()
    np.testing.assert_allclose(
        stack["median_coherence"], np.nanmedian(VALUES, axis=(1, 2)), atol=0.001
    )


def indexers(size):
    index = st.integers(-size, size - 1)
    slices = st.slices(size).filter(lambda part: range(size)[part])
    return index | slices | st.lists(index, min_size=1, max_size=4)


@given(st.tuples(*map(indexers, VALUES.shape)))
def test_any_window_reads_as_numpy_would(path, key):
    lazy = pickle.loads(pickle.dumps(open_stack(path)["coherence"].variable))
    found = lazy[key].values
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, xr.Variable(lazy.dims, VALUES)[key].values, atol=1e-5)


@pytest.mark.parametrize("damage", ["missing", "wrong size"])
def test_a_damaged_chunk_is_an_error(small, damage):
    chunk = small / "coherence/1.0.0"
    if damage == "missing":
        chunk.unlink()
    else:
        chunk.write_bytes(chunk.read_bytes()[:-2])
    with pytest.raises(InputError, match=rf"stack\.zarr is damaged.*{damage}"):
        open_stack(small)["coherence"][1, 0].load()


def test_a_newer_format_is_refused(small):
    index = json.loads((small / ".zmetadata").read_text())
    index["metadata"][".zattrs"]["dpm_stack_version"] = 2
    (small / ".zmetadata").write_text(json.dumps(index))
    with pytest.raises(InputError, match="Upgrade dpm"):
        open_stack(small)


def test_an_unfinished_stack_does_not_open(small):
    (small / ".zmetadata").unlink()
    with pytest.raises(InputError, match="not a finished stack"):
        open_stack(small)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_stack_edited_with_xarray_opens(small, tmp_path, zarr_format):
    edited = xr.open_zarr(small).drop_encoding().isel(pair=[2, 1, 0], y=slice(None, None, -1))
    edited.fillna(0).to_zarr(tmp_path / "edited.zarr", zarr_format=zarr_format)
    assert_scene(open_stack(tmp_path / "edited.zarr"))


def test_objects_are_checked(small):
    stack = open_stack(small)
    assert_scene(open_stack(stack["coherence"].transpose("x", "pair", "y")), values=TRUTH)
    with pytest.raises(InputError, match="no datetime coordinate end"):
        open_stack(stack.drop_vars("end"))
    with pytest.raises(InputError, match="from 0 to 1"):
        open_stack(stack * 255).load()


def test_nothing_is_replaced_unasked(small, tmp_path):
    with pytest.raises(OutputExistsError):
        build_stack(tmp_path / "in", small)
    with pytest.raises(OutputExistsError):
        build_stack(tmp_path / "in", tmp_path / "in", overwrite=True)
    assert_scene(
        build_stack(clean(tmp_path / "in", values=TRUTH / 2), small, overwrite=True),
        values=TRUTH / 2,
    )
