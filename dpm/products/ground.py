"""Where a map's pixels lie on the Earth, and moving them to another grid."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import xarray as xr
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import Geod, Transformer
from rasterio.crs import CRS
from rasterio.enums import Resampling

from dpm.detect.classes import DamageClass
from dpm.sources.layers import LONLAT
from dpm.stack.grid import Grid, Window
from dpm.stack.placement import Placement, crop, unwrapped, warped, window_under

_EARTH = Geod(ellps="WGS84")


@lru_cache
def _transformer(source_wkt: str, target_wkt: str) -> Transformer:
    return Transformer.from_crs(source_wkt, target_wkt, always_xy=True)


def convert(x: ArrayLike, y: ArrayLike, source: CRS, target: CRS) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    if source != target:
        x, y = _transformer(source.to_wkt(), target.to_wkt()).transform(x, y)
    return np.asarray(x), np.asarray(y)


def to_lonlat(grid: Grid, column: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Longitude and latitude. Longitudes run on past 180° where the grid crosses it."""
    t, (rows, columns) = grid.transform, grid.shape
    middle, _ = convert(t.c + t.a * columns / 2, t.f + t.e * rows / 2, grid.crs, LONLAT)
    x, y = t.c + t.a * np.asarray(column), t.f + t.e * np.asarray(row)
    lon, lat = convert(x, y, grid.crs, LONLAT)
    return unwrapped(lon, float(unwrapped(middle))), lat


def to_pixels(grid: Grid, x: ArrayLike, y: ArrayLike, crs: CRS) -> tuple[np.ndarray, np.ndarray]:
    """Fractional column and row of points in ``crs``; infinite where they cannot be projected."""
    t = grid.transform
    x, y = convert(x, y, crs, grid.crs)
    if grid.crs is not None and grid.crs.is_geographic:
        x = unwrapped(x, t.c + t.a * grid.shape[1] / 2)
    return (x - t.c) / t.a, (y - t.f) / t.e


def pixel_metres(grid: Grid, column: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """True width and height on the ground of the pixels centred at these places."""
    column, row = np.asarray(column), np.asarray(row)
    width, height = (
        _EARTH.inv(*to_lonlat(grid, column - dx, row - dy), *to_lonlat(grid, column + dx, row + dy))
        for dx, dy in ((0.5, 0), (0, 0.5))
    )
    return np.asarray(width[2]), np.asarray(height[2])


def central_pixel_metres(grid: Grid) -> tuple[float, float]:
    width, height = pixel_metres(grid, grid.shape[1] / 2, grid.shape[0] / 2)
    return float(width), float(height)


def pixel_km2(grid: Grid, window: Window) -> np.ndarray:
    """Area of a pixel in each row of ``window``, as a column vector."""
    rows, columns = window
    centres = np.arange(rows.start, rows.stop) + 0.5
    width, height = pixel_metres(grid, (columns.start + columns.stop) / 2, centres)
    return (width * height / 1e6).reshape(-1, 1)


def lattice(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Columns and rows of points over the grid, edges included, to find its extent elsewhere."""
    columns, rows = np.meshgrid(
        np.linspace(0, grid.shape[1], 33), np.linspace(0, grid.shape[0], 33)
    )
    return columns.ravel(), rows.ravel()


def coarser(grid: Grid, level: int) -> Grid:
    """The grid after ``level`` halvings."""
    rows, columns = (math.ceil(size / 2**level) for size in grid.shape)
    return Grid((rows, columns), grid.transform @ Affine.scale(2**level), grid.crs)


def regrid(
    layers: Sequence[xr.DataArray | np.ndarray], source: Grid, target: Grid
) -> list[np.ndarray]:
    """The nearest pixel of each layer on ``target``, reading only the window under it.

    Interpolating would narrow the scores' spread and so spoil their calibration.
    """
    window = window_under(source, target, margin=1)
    if window is None:
        return [np.full(target.shape, _no_data(layer.dtype)) for layer in layers]
    part, arrays = crop(source, window), [np.asarray(layer[window]) for layer in layers]
    if len(arrays) == 1:
        return [warp(arrays[0], part, target)]
    size = arrays[0].size  # warp the pixels' numbers once; one past the last is no data
    numbers = warp(np.arange(size, dtype=float).reshape(part.shape), part, target)
    nearest = np.where(np.isnan(numbers), size, numbers).astype(np.intp)
    return [np.append(values, _no_data(values.dtype))[nearest] for values in arrays]


def warp(
    values: np.ndarray, source: Grid, target: Grid, method: Resampling = Resampling.nearest
) -> np.ndarray:
    """Classes if uint8, else floats with NaN for no data."""
    source = Placement(source, target).source  # on the target's side of 180°
    return warped(values, source, target, method, nodata=_no_data(values.dtype).item())


def _no_data(dtype: np.dtype) -> np.ndarray:
    return np.array(DamageClass.NO_DATA if dtype == np.uint8 else np.nan, dtype)
