"""Grids are odc-geo's GeoBox, whose ``crs`` is None in radar geometry."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import odc.geo.xr  # noqa: F401  (gives every stack and map its .odc)
import rioxarray  # noqa: F401  (and its .rio)
import xarray as xr
from affine import Affine
from numpy.typing import ArrayLike
from odc.geo import CRS, BoundingBox
from odc.geo.geobox import GeoBox
from odc.geo.roi import roi_is_empty
from pyproj import Geod, Transformer

from dpm.core.errors import InputError
from dpm.core.tiles import Window
from dpm.geo.longitudes import Bounds, beside, unwrapped

LONLAT = CRS("EPSG:4326")
TOLERANCE = 0.01  # of a pixel: grids closer than this are the same grid

_EARTH = Geod(ellps="WGS84")


def grid_of(data: xr.Dataset | xr.DataArray) -> GeoBox:
    """The grid of an xarray object on ``y`` and ``x``, also after slicing."""
    shape, found = (data.sizes["y"], data.sizes["x"]), data.odc.uncached.geobox
    if not {"y", "x"} <= set(data.coords):
        return GeoBox(shape, Affine.identity(), None)
    x, y, crs = data["x"].values, data["y"].values, usual_crs(found.crs) if found else None
    # odc-geo steps by the first two centres, which float32 or a list of columns leads astray.
    if found and np.allclose(found.wld2pix(x[-1], y[-1]), np.add(shape[::-1], -0.5), 0, TOLERANCE):
        return GeoBox(shape, found.transform, crs)
    try:
        return GeoBox(shape, transform_from_centres(x, y, shape, crs), crs)
    except ValueError as error:
        raise InputError(f"The xarray object is not on a grid: {error}.") from error


def transform_from_centres(x: Any, y: Any, shape: tuple[int, ...], crs: CRS | None) -> Affine:
    """The transform of evenly spaced pixel centres, which may run either way."""
    if (y.shape, x.shape) != ((shape[-2],), (shape[-1],)):
        raise ValueError("its coordinates do not match its size")
    steps, edges = [], []
    for stored in (np.asarray(x), np.asarray(y)):
        centres = stored.astype(float)
        centres = np.unwrap(centres, period=360) if crs and crs.geographic else centres
        if len(centres) < 2 and crs:
            raise ValueError("one row or column does not show its pixel size")
        step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else 1
        rounding = 2 * np.spacing(np.abs(stored).max()) if stored.dtype.kind == "f" else 0
        drift = np.abs(centres - centres[0] - step * np.arange(len(centres))).max()
        if not drift <= 0.05 * abs(step) + rounding:
            raise ValueError("its coordinates are not evenly spaced")
        steps.append(float(step))
        edges.append(float(centres[0] - step / 2))
    return Affine(steps[0], 0, edges[0], 0, steps[1], edges[1])


def coords_of(grid: GeoBox) -> dict[str, Any]:
    """Pixel centres and the CRS, as stacks store them and as rioxarray and odc-geo read them."""
    attrs = {"GeoTransform": " ".join(str(float(term)) for term in grid.transform.to_gdal())}
    if crs := usual_crs(grid.crs):
        attrs["crs_wkt"] = attrs["spatial_ref"] = crs.wkt
    y, x = (axis.values for axis in grid.coordinates.values())
    return {"y": ("y", y), "x": ("x", x), "spatial_ref": ((), 0, attrs)}


def usual_crs(crs: Any) -> CRS | None:
    """One spelling for each CRS, so that equal grids compare equal. None if it is not a map's."""
    return _usual_crs(crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs)) if crs else None


@lru_cache
def _usual_crs(text: str) -> CRS | None:
    crs = CRS(f"EPSG:{text}" if text.isdecimal() else text)
    if not (crs.geographic or crs.projected):
        return None
    if crs.epsg:
        return CRS(crs.epsg)
    return LONLAT if crs.geographic and crs.inverse_flattening == LONLAT.inverse_flattening else crs


@lru_cache
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def convert_bounds(bounds: Bounds, source: CRS | None, target: CRS | None) -> Bounds:
    if source != target:
        bounds = _transformer(str(source), str(target)).transform_bounds(*bounds)
    west, south, east, north = map(float, bounds)
    return west, south, east + 360 * (east < west), north


def bounds_in(grid: GeoBox, crs: CRS | None = LONLAT) -> Bounds:
    xs, ys = grid.pix2wld(np.array([0, 0, 1, 1]) * grid.width, np.array([0, 1, 0, 1]) * grid.height)
    return convert_bounds((xs.min(), ys.min(), xs.max(), ys.max()), grid.crs, crs)


def facing(grid: GeoBox, other: GeoBox) -> GeoBox:
    """``grid``, if it is in degrees, moved to the same side of 180° as ``other``."""
    if not (grid.crs and grid.crs.geographic and other.crs):
        return grid
    own = bounds_in(grid, grid.crs)
    return Affine.translation(beside(own, bounds_in(other))[0] - own[0], 0) @ grid


def covering(grid: GeoBox, bounds: Bounds) -> GeoBox:
    """The pixels of ``grid``, continued beyond its edges, that cover ``bounds``."""
    inset = -TOLERANCE * math.sqrt(abs(grid.transform.determinant))
    return grid.enclosing(BoundingBox(*bounds, grid.crs).buffered(inset))


def window_under(source: GeoBox, target: GeoBox, margin: int = 0) -> Window | None:
    """The pixels of ``source`` that ``target`` covers, and a margin, if there are any."""
    bounds = bounds_in(target, source.crs)
    if not np.isfinite(bounds).all():
        return None
    if source.crs and source.crs.geographic:
        bounds = beside(bounds, bounds_in(source, source.crs))
    window = source.overlap_roi(covering(source, bounds).pad(margin), TOLERANCE)
    return None if roi_is_empty(window) else window


def convert(xy: Sequence[ArrayLike], source: Any, target: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points in another CRS; infinite where they cannot be projected."""
    x, y = np.broadcast_arrays(*(np.asarray(axis, float) for axis in xy))
    if source != target:
        x, y = _transformer(str(source), str(target)).transform(x, y)
    return np.asarray(x), np.asarray(y)


def to_lonlat(grid: GeoBox, column: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Longitude and latitude. Longitudes run on past 180° where the grid crosses it."""
    middle, _ = convert(grid.pix2wld(grid.width / 2, grid.height / 2), grid.crs, LONLAT)
    lon, lat = convert(grid.pix2wld(np.asarray(column), np.asarray(row)), grid.crs, LONLAT)
    return unwrapped(lon, float(unwrapped(middle))), lat


def to_pixels(grid: GeoBox, x: ArrayLike, y: ArrayLike, crs: Any = LONLAT) -> np.ndarray:
    """Fractional columns and rows of points in ``crs``; not finite if they cannot be projected."""
    x, y = convert((x, y), crs, grid.crs)
    if grid.crs and grid.crs.geographic:
        x = unwrapped(x, grid.pix2wld(grid.width / 2, grid.height / 2)[0])
    with np.errstate(invalid="ignore"):
        return np.array(grid.wld2pix(x, y))


def pixel_metres(grid: GeoBox, row: ArrayLike | None = None) -> tuple[Any, Any]:
    """True width and height on the ground of the central pixel, or of those at these rows."""
    column, row = grid.width / 2, np.asarray(grid.height / 2 if row is None else row)
    width, height = (
        _EARTH.inv(*to_lonlat(grid, column - dx, row - dy), *to_lonlat(grid, column + dx, row + dy))
        for dx, dy in ((0.5, 0), (0, 0.5))
    )
    return width[2], height[2]


def pixel_areas(grid: GeoBox) -> np.ndarray:
    """Each row's area of a pixel as a column vector: in km², or 1 without a CRS."""
    if grid.crs is None:
        return np.ones((grid.height, 1))
    return np.reshape(math.prod(pixel_metres(grid, np.arange(grid.height) + 0.5)) / 1e6, (-1, 1))
