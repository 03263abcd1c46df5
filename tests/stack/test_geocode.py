import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy.spatial import KDTree
from shapely import Polygon, contains_xy

from dpm.core.errors import InputError
from dpm.geo.geocode import footprint, geocode, locate
from dpm.geo.grid import grid_of
from dpm.pipeline.build import build_stack
from dpm.products.geotiff import as_map
from tests.sources.scene import LONLAT, TRUTH, clean

SHAPE = (150, 560)


def swath(west, hills):
    """A tilted swath whose slopes stretch and squeeze the pixels, as geolocation and outline."""

    def place(row, column):
        across = column + hills * np.sin(column / 9) * np.sin(row / 14)
        return west + 3e-4 * across - 1.2e-4 * row, 40 + 5e-4 * row + 5e-5 * across

    rows, columns = np.indices(SHAPE)
    ring = [
        (0, slice(None)),
        (slice(None), -1),
        (-1, slice(None, None, -1)),
        (slice(None, None, -1), 0),
    ]
    longitude, latitude = place(rows, columns)
    outline = Polygon(np.concatenate([np.c_[longitude[side], latitude[side]] for side in ring]))
    planes = {"longitude": (longitude + 180) % 360 - 180, "latitude": latitude}
    stack = xr.Dataset(coords={name: (("y", "x"), v) for name, v in planes.items()})
    stack = stack.assign_coords(y=rows[:, 0] + 0.5, x=columns[0] + 0.5)
    return stack, longitude, latitude, outline


@pytest.mark.parametrize(("west", "hills"), [(30, 0), (179.95, 0), (30, 8)])
def test_each_cell_takes_its_nearest_pixel_and_only_inside_the_swath(west, hills):
    stack, longitude, latitude, outline = swath(west, hills)
    number = np.arange(longitude.size, dtype="float32").reshape(SHAPE)
    layers = da.from_array(np.stack([number] * 4 + [np.ones_like(number)]), (-1, 100, 200))
    mapped = as_map(*geocode(layers, stack), {"a": "b"})
    score, (x, y) = mapped["score"].values, np.meshgrid(mapped["x"], mapped["y"])
    assert (grid_of(mapped).crs, mapped.attrs) == ("EPSG:4326", {"a": "b"})
    assert longitude.size < score.size < 4 * longitude.size
    found = np.isfinite(score)
    assert found[contains_xy(outline, x, y)].all()
    assert not found[~contains_xy(outline.buffer(5e-4), x, y)].any()
    np.testing.assert_array_equal(mapped["classes"], np.where(found, 1, 255))
    np.testing.assert_array_equal(mapped["score"][7:90:3, 500:530], score[7:90:3, 500:530])
    squeeze = np.cos(np.radians(40))
    pixels, cells = (
        np.c_[longitude.ravel() * squeeze, latitude.ravel()],
        np.c_[x[found] * squeeze, y[found]],
    )
    distance = np.hypot(*(pixels[score[found].astype(int)] - cells).T)
    assert (distance < KDTree(pixels).query(cells)[0] + 2e-5).mean() > 0.99


def test_locate_and_footprint_in_radar_geometry():
    stack, longitude, latitude, outline = swath(179.95, 3)
    assert footprint(stack) == pytest.approx(outline.bounds)
    assert locate(stack, longitude[40, 500] - 360, latitude[40, 500]) == (40, 500)
    with pytest.raises(InputError, match="outside the stack"):
        locate(stack, outline.bounds[0], outline.bounds[1])


def test_locate_and_footprint_on_a_map_grid(tmp_path):
    stack = build_stack(clean(tmp_path, LONLAT))
    assert footprint(stack) == pytest.approx((-117.6, 35.792, -117.59, 35.8))
    assert locate(stack, -117.5965, 35.7975) == (2, 3)
    projected = build_stack(tmp_path, crs=32611, resolution=10)
    assert projected["coherence"].values[0][locate(projected, -117.5965, 35.7975)] == pytest.approx(
        TRUTH[0, 2, 3], abs=0.05
    )
    with pytest.raises(InputError, match="longitude,latitude"):
        locate(stack, 35.7975, -117.5965)


def test_a_wild_lookup_is_refused_before_any_allocation():
    stack = swath(30, 0)[0]
    stack["latitude"].values[70, 70] = -60
    with pytest.raises(InputError, match="cannot be one scene"):
        geocode(da.zeros((1, *SHAPE)), stack)
