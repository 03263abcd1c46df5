"""A tiny scene with known coherence, and the means to write and compare it."""

from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import rasterio
from affine import Affine
from click.testing import CliRunner
from odc.geo.geobox import GeoBox

from dpm.cli import main
from dpm.geo.grid import grid_of

SHAPE = (8, 10)
UTM = {"crs": "EPSG:32611", "transform": Affine(80, 0, 392000, 0, -80, 3962400)}
LONLAT = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, -117.6, 0, -0.001, 35.8)}
RADAR = {"crs": None, "transform": Affine.identity()}
DAYS = [date(2019, 6, 10) + timedelta(12 * n) for n in range(4)]
PAIRS = list(pairwise(DAYS))
# Multiples of 1/255, which every producer's encoding can hold.
TRUTH = (np.random.default_rng(0).integers(20, 250, (3, *SHAPE)) / 255).astype("float32")
TRUTH[1, 2, 3] = 0


def stamp(pair, form="%Y%m%d", link="_"):
    return link.join(f"{day:{form}}" for day in pair)


def write(path, values, place=UTM, driver="GTiff", tags=None, **profile):
    bands = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    size = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", driver=driver, **size, **place, **profile) as file:
        file.write(bands)
        file.update_tags(**(tags or {}))
    return path


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def clean(folder, place=UTM, values=TRUTH, pairs=PAIRS, **profile):
    """Plain dated GeoTIFFs."""
    for pair, layer in zip(pairs, values, strict=True):
        write(folder / f"{stamp(pair)}.tif", layer, place, **profile)
    return folder


def moved(place, columns=0, rows=0, scale=1):
    transform = place["transform"] @ Affine.translation(columns, rows) @ Affine.scale(scale)
    return place | {"transform": transform}


def centres(place, shape=SHAPE):
    y, x = GeoBox(shape, place["transform"], None).coordinates.values()
    return x.values, y.values


def days_of(stack):
    starts, ends = (stack[key].values.astype("M8[D]").tolist() for key in ("start", "end"))
    return list(zip(starts, ends, strict=True))


def assert_values(stack, values):
    expected = np.where(np.asarray(values) > 0, values, np.nan)
    np.testing.assert_allclose(stack["coherence"].values, expected, atol=1e-5)


def assert_scene(stack, place=UTM, values=TRUTH, pairs=PAIRS):
    grid = grid_of(stack)
    assert days_of(stack) == list(pairs)
    assert grid.crs == place["crs"]
    assert grid.transform.almost_equals(place["transform"], 1e-4 * place["transform"].a)
    assert_values(stack, values)


def without(rows, columns=slice(None), values=TRUTH):
    values = values.copy()
    values[:, rows, columns] = 0
    return values


def dpm(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
