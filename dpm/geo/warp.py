"""Reprojection: pixels are copied where two grids agree, and resampled where they do not."""

import math
from collections.abc import Callable
from functools import partial

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from odc.geo.geobox import GeoBox
from odc.geo.roi import roi_is_empty
from rasterio.enums import Resampling
from rasterio.warp import reproject

from dpm.core.tiles import Window, from_tasks, on_window, windows
from dpm.geo.grid import TOLERANCE, bounds_in, facing, window_under

_SOURCE_SIDE = 2048  # source pixels resampled at once, each way


def read_onto(
    read: Callable[[Window], np.ndarray],
    source: GeoBox,
    target: GeoBox,
    *,
    nodata: np.generic,
    resampling: tuple[Resampling, Resampling] = (Resampling.nearest, Resampling.nearest),
) -> np.ndarray:
    """The values that ``read`` gives for windows of ``source``, on ``target``.

    They have the type of ``nodata``, which marks missing pixels. Those never blend into their
    neighbours. The second ``resampling`` is for a source that is finer than the target.
    """
    if source == target:
        return read((slice(0, source.height), slice(0, source.width)))
    source, out = facing(source, target), np.full(target.shape.yx, nodata)
    if flips := axis_directions(source, target):
        upright = source.flipy() if flips[0] < 0 else source
        upright = upright.flipx() if flips[1] < 0 else upright
        shared = upright.overlap_roi(target, 0.5)
        if not roi_is_empty(shared):
            rows, columns = (
                slice(size - span.stop, size - span.start) if flip < 0 else span
                for span, size, flip in zip(shared, source.shape, flips, strict=True)
            )
            values = read((rows, columns))[:: flips[0], :: flips[1]]
            if values.shape == out.shape:
                return values
            out[target.overlap_roi(upright, 0.5)] = values
        return out
    ratio = fineness(source, target)
    for part in windows(out.shape, math.ceil(_SOURCE_SIDE / max(ratio, 1))):
        if under := window_under(source, target[part], margin=2 + math.ceil(ratio)):
            values, method = read(under), resampling[ratio > 1.25]
            if (values != nodata).any():
                out[part] = _warp(values, source[under], target[part], method, nodata)
    return out


def axis_directions(source: GeoBox, target: GeoBox) -> tuple[int, int] | None:
    """Which way the source's rows and columns run in the target, if their pixels agree."""
    if source.crs != target.crs:
        return None
    t = ~target.transform @ facing(source, target).transform
    flips = (1 if t.e > 0 else -1), (1 if t.a > 0 else -1)
    errors = (
        abs(t.c - round(t.c)) + abs(t.a - flips[1]) * source.width + abs(t.b) * source.height,
        abs(t.f - round(t.f)) + abs(t.e - flips[0]) * source.height + abs(t.d) * source.width,
    )
    return flips if max(errors) <= TOLERANCE else None


def fineness(source: GeoBox, target: GeoBox) -> float:
    """Source pixels to one target pixel, along a side."""
    west, south, east, north = bounds_in(source.center_pixel, target.crs)
    area = (east - west) * (north - south)
    return math.sqrt(abs(target.transform.determinant) / area) if 0 < area < math.inf else 1


def regrid(layers: da.Array, source: GeoBox, target: GeoBox, size: int) -> da.Array:
    """The nearest pixel of each float32 layer on ``target``, in tiles of ``size``.

    Interpolating would narrow the scores' distribution, and so spoil their calibration.
    """

    def task_for(tile: Window) -> Delayed:
        if under := window_under(source, target[tile], margin=1):
            return on_window(partial(_nearest, source[under], target[tile]), under, layers)
        return dask.delayed(np.full)((len(layers), *target[tile].shape), np.nan, np.float32)

    return from_tasks(task_for, (len(layers), *target.shape), size)


def take_pixels(layers: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Each layer's pixels by their flat index, and NaN for -1."""
    return np.stack([np.append(layer, np.float32(np.nan))[numbers] for layer in layers])


def _nearest(source: GeoBox, target: GeoBox, layers: np.ndarray) -> np.ndarray:
    numbers = np.arange(layers[0].size, dtype=np.int32).reshape(layers[0].shape)  # warped once
    return take_pixels(layers, read_onto(numbers.__getitem__, source, target, nodata=np.int32(-1)))


def _warp(
    values: np.ndarray, source: GeoBox, target: GeoBox, method: Resampling, nodata: np.generic
) -> np.ndarray:
    return reproject(
        # A border of missing pixels: GDAL treats sources one pixel wide, and edges, differently.
        np.pad(values, 1, constant_values=nodata),
        np.empty(target.shape.yx, values.dtype),
        src_transform=source.pad(1).transform,
        src_crs=str(source.crs),
        src_nodata=nodata.item(),
        dst_transform=target.transform,
        dst_crs=str(target.crs),
        dst_nodata=nodata.item(),
        resampling=method,
        XSCALE=1,  # or the kernel's width would depend on the window's shape
        YSCALE=1,
    )[0]
