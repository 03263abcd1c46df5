"""A stack in radar geometry, from ISCE2's files to a geocoded map."""

import numpy as np
import pytest
import rasterio

from dpm.simulate import Scene, simulate
from tests.commands import succeeds
from tests.sources.layouts import isce_raster
from tests.sources.scene import days_of, stamp

SHAPE = (60, 80)
DAMAGE = np.s_[10:20, 50:64]
INSIDE, MIRRORED = np.s_[12:18, 52:62], np.s_[12:18, 18:28]


def geolocation_arrays():
    """A descending pass: rows run south-south-west and columns west, in oblong pixels."""
    rows, columns = np.indices(SHAPE)
    return 35.8 - 0.0008 * rows + 0.0001 * columns, -117.6 - 0.0002 * rows - 0.0006 * columns


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("radar")
    scene = simulate(Scene(size=SHAPE, pairs=10, landscape="city", damage=0, seed=2))
    coherence = np.nan_to_num(scene["coherence"].values)
    coherence[:, *DAMAGE] = np.random.default_rng(0).uniform(0.8, 0.9, coherence[:, *DAMAGE].shape)
    coherence[-1, *DAMAGE] = 0.15
    for pair, values in zip(days_of(scene), coherence, strict=True):
        path = folder / "merged/interferograms" / stamp(pair) / "fine.cor"
        isce_raster(path, np.full(SHAPE, 8000, "float32"), values)
    for name, values in zip(("lat", "lon"), geolocation_arrays(), strict=True):
        isce_raster(folder / f"merged/geom_reference/{name}.rdr", values)
    event = scene.attrs["event"]
    succeeds("run", folder / "merged", "--event", event, "-o", folder / "out", "--pixels", 2000)
    return folder / "out"


def under(path, window, band=1):
    """A raster's values on the ground of a window of radar pixels."""
    latitude, longitude = (plane[window].ravel() for plane in geolocation_arrays())
    with rasterio.open(path) as raster:
        assert raster.crs == "EPSG:4326"
        return np.concatenate(list(raster.sample(zip(longitude, latitude, strict=True), band)))


def test_damage_is_mapped_where_the_lookups_put_it(out):
    assert (under(out / "dpm_classes.tif", INSIDE) == 3).all()
    np.testing.assert_allclose(under(out / "dpm.tif", INSIDE, band=4), 0.15, atol=1e-4)
    assert not np.isin(under(out / "dpm_classes.tif", MIRRORED), (2, 3)).any()
    assert (out / "dpm.kmz").exists()


def test_plot_finds_the_radar_pixel_of_a_place(out, tmp_path):
    latitude, longitude = (plane[15, 57] for plane in geolocation_arrays())
    model, place = out / "model.safetensors", f"{longitude},{latitude}"
    with rasterio.open(out / "dpm.tif") as result:
        event = result.tags()["event"]
    arguments = ("--model", model, "--at", place, "--event", event, "-o", tmp_path / "pixel.png")
    assert "0.15" in succeeds("plot", out / "stack.zarr", *arguments).stdout
