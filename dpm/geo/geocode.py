"""Placing data on the Earth, and radar geometry on a north-up grid by its geolocation arrays."""

import math
from functools import partial

import dask
import dask.array as da
import numpy as np
import xarray as xr
from affine import Affine
from dask.delayed import Delayed
from odc.geo.geobox import GeoBox
from odc.geo.roi import roi_pad

from dpm.core.errors import InputError
from dpm.core.graphs import compute
from dpm.core.tiles import TILE, Window, from_tasks, on_tiles, on_window, windows
from dpm.geo.grid import LONLAT, bounds_in, grid_of, to_pixels
from dpm.geo.longitudes import (
    Bounds,
    beside,
    describe,
    extent_of,
    union,
    unwrapped,
    usual_bounds,
)
from dpm.geo.warp import take_pixels

_PATCH = 128  # radar pixels whose place on the map is indexed together
_MAX_GROWTH = 50  # map pixels for each radar pixel; more means that the geolocation is wrong


def is_geolocated(data: xr.Dataset) -> bool:
    """Whether it is in radar geometry and knows where its pixels lie."""
    return {"latitude", "longitude"} <= set(data.variables) and grid_of(data).crs is None


def footprint(data: xr.Dataset) -> Bounds | None:
    """West, south, east and north in degrees, west in [-180, 180); None without georeferencing."""
    if is_geolocated(data):
        return Geocoder(data).bounds
    return usual_bounds(bounds_in(grid)) if (grid := grid_of(data)).crs else None


def locate(data: xr.Dataset, lon: float, lat: float) -> tuple[int, int]:
    """The row and column of the pixel at a point."""
    geocoder = Geocoder(data) if is_geolocated(data) else None
    grid = geocoder.fitting_grid() if geocoder else grid_of(data)
    if grid.crs is None:
        raise InputError("The stack has no georeferencing. Build it again with `like`.")
    column, row = to_pixels(grid, lon, lat)
    if geocoder:
        cell = grid.translate_pix(column - 0.5, row - 0.5).crop((1, 1))  # centred on the point
        numbers = da.indices(geocoder.shape, "f4", TILE)
        row, column = compute([geocoder.task(numbers, cell)], "Locating")[0].ravel()
    if not (0 <= row < data.sizes["y"] and 0 <= column < data.sizes["x"]):
        raise InputError(
            f"The point {lon:g},{lat:g} lies outside the stack, which covers "
            f"{describe(bounds_in(grid))}. Give it as longitude,latitude."
        )
    return int(row), int(column)


def geocode(layers: da.Array, data: xr.Dataset) -> tuple[da.Array, GeoBox]:
    """Float32 (layers, y, x) on a north-up grid in degrees, by nearest neighbour, and that grid.

    Layers whose ``data`` need or allow no geocoding are returned as they are.
    """
    if not is_geolocated(data):
        return layers, grid_of(data)
    geocoder = Geocoder(data)
    grid = geocoder.fitting_grid()
    shape = (len(layers), *grid.shape)
    return from_tasks(lambda tile: geocoder.task(layers, grid[tile]), shape, TILE), grid


class Geocoder:
    """Knows which patches of radar pixels lie where."""

    def __init__(self, data: xr.Dataset) -> None:
        self.arrays = [data[name].transpose("y", "x").data for name in ("longitude", "latitude")]
        self.shape = data.sizes["y"], data.sizes["x"]
        tiles = compute(on_tiles(_index_patches, TILE, *self.arrays), "Reading the geolocation")
        if not any(tiles):
            raise InputError("The latitude and longitude are empty, so nothing can be geocoded.")
        patches = (patch for tile in tiles for patch in tile)
        self.edges, extents, self.steps = map(np.array, zip(*patches, strict=True))
        self.bounds = usual_bounds(union(extents))
        self.extents = np.array([beside(extent, self.bounds) for extent in extents])

    def fitting_grid(self) -> GeoBox:
        """Cells shaped like the radar pixels and no larger, so that few of those are lost."""
        west, south, east, north = self.bounds
        steps = self.steps[~np.isnan(self.steps).any(axis=1)]
        ux, uy, vx, vy = np.median(steps, axis=0) if len(steps) else np.zeros(4)
        size, area = np.maximum(np.abs([ux, uy]), np.abs([vx, vy])), abs(ux * vy - uy * vx)
        spans = np.array([east - west, north - south])
        if not area > 0 or spans.prod() / area > _MAX_GROWTH * max(math.prod(self.shape), 10**4):
            raise InputError(
                f"The latitude and longitude span {describe(self.bounds)}, which cannot be one "
                f"scene of {self.shape[0]} × {self.shape[1]} pixels. Check the geolocation files."
            )
        size *= np.minimum(1, np.sqrt(area / size.prod()))
        gaps = np.maximum(np.round(spans / size), 1)
        width, height = (spans / gaps).tolist()
        placed = Affine(width, 0, west - width / 2, 0, -height, north + height / 2)
        return GeoBox((int(gaps[1]) + 1, int(gaps[0]) + 1), placed, LONLAT)

    def task(self, layers: da.Array, target: GeoBox) -> Delayed:
        """The layers on a small part of the map's grid."""
        box = bounds_in(target.pad(2))
        near = (self.extents[:, :2] <= box[2:]) & (self.extents[:, 2:] >= box[:2])
        edges = self.edges[near.all(axis=1)]
        if not len(edges):
            return dask.delayed(np.full)((len(layers), *target.shape), np.nan, np.float32)
        (top, left), (bottom, right) = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
        rows, columns = roi_pad(np.s_[top:bottom, left:right], 1, self.shape)
        return on_window(partial(_resample, target), (rows, columns), layers, *self.arrays)


def _index_patches(tile: Window, longitude: np.ndarray, latitude: np.ndarray) -> list[tuple]:
    """Each patch's edges, its extent, and its degrees east and north per row and per column."""
    found, corner = [], np.tile([tile[0].start, tile[1].start], 2)
    for rows, columns in windows(longitude.shape, _PATCH):
        x, y = (values[rows, columns].astype(float) for values in (longitude, latitude))
        if extent := extent_of(x, y):
            steps = [np.diff(v, axis=axis) for axis in (0, 1) for v in (unwrapped(x, extent[0]), y)]
            means = [np.nan if np.isnan(step).all() else np.nanmean(step) for step in steps]
            edges = corner + np.array([rows.start, columns.start, rows.stop, columns.stop])
            found.append((edges, extent, means))
    return found


def _resample(
    target: GeoBox, layers: np.ndarray, longitude: np.ndarray, latitude: np.ndarray
) -> np.ndarray:
    from dpm.geo.nearest import nearest_pixels

    t, ring = target.transform, partial(np.pad, pad_width=1, constant_values=np.nan)
    x, y = map(ring, to_pixels(target, longitude, latitude) - 0.5)
    aspect = float(t.a * np.cos(np.radians(t.f)) / -t.e)
    numbers = nearest_pixels(x, y, *target.shape, aspect)
    return take_pixels(np.stack([ring(layer) for layer in layers]), numbers)
