"""Small maps with known contents."""

import numpy as np
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.crs import CRS

from dpm.detect.classes import classify
from dpm.geo.grid import coords_of

WEST, NORTH, PIXEL = 500_000.0, 4_000_000.0, 40.0
UTM = "EPSG:32637"
TRANSFORM = Affine(PIXEL, 0, WEST, 0, -PIXEL, NORTH)


def make_map(score, undetectable=False, *, crs=UTM, transform=TRANSFORM, **attrs):
    score = np.asarray(score, np.float32)
    grid = GeoBox(score.shape, transform, CRS.from_user_input(crs) if crs else None)
    expected = np.where(np.isnan(score), np.nan, 0.7).astype(np.float32)
    layers = {
        "score": score,
        "z_score": score * 1.5,
        "expected": expected,
        "observed": np.clip(expected - score / 20, 0, 1),
        "classes": classify(score, np.broadcast_to(undetectable, score.shape)),
    }
    attrs = {"event": "2024-09-01", "event_pair": "20240826_20240907", "method": "gru"} | attrs
    return xr.Dataset({k: (("y", "x"), v) for k, v in layers.items()}, coords_of(grid), attrs)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def pixel_box(left, top, right, bottom):
    """A rectangle given in columns and rows of ``TRANSFORM``."""
    return shapely.box(
        WEST + PIXEL * left, NORTH - PIXEL * bottom, WEST + PIXEL * right, NORTH - PIXEL * top
    )
