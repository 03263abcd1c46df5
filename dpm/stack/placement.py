"""Reading a layer onto any grid: copied where the pixels agree, resampled where they do not."""

from collections.abc import Callable
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.warp import reproject, transform_bounds

from dpm.sources.layers import LONLAT, Header
from dpm.stack.grid import Grid, Window, windows

Bounds = tuple[float, float, float, float]

TOLERANCE = 0.01  # of a pixel: grids closer than this are the same grid
_SOURCE_SIDE = 2048  # source pixels resampled at once, each way


def grid_of(header: Header) -> Grid:
    """A layer's own grid, which may be south up or rotated."""
    return Grid(header.shape, header.transform if header.crs else Affine.identity(), header.crs)


def crop(grid: Grid, window: Window) -> Grid:
    rows, columns = window
    shape = rows.stop - rows.start, columns.stop - columns.start
    return Grid(shape, grid.transform @ Affine.translation(columns.start, rows.start), grid.crs)


def whole(shape: tuple[int, int]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def bounds_in(grid: Grid, crs: CRS | None = LONLAT) -> Bounds:
    """The grid's extent in ``crs``. Across 180°, east exceeds 180."""
    xs, ys = _corners(grid.transform, grid.shape)
    return convert((xs.min(), ys.min(), xs.max(), ys.max()), grid.crs, crs)


def _corners(transform: Affine, shape: tuple[int, int]) -> np.ndarray:
    """The x and the y of a raster's four corners."""
    return np.array([transform @ (x, y) for x in (0, shape[1]) for y in (0, shape[0])]).T


def convert(bounds: Bounds, source: CRS | None, target: CRS | None) -> Bounds:
    if source != target:
        bounds = transform_bounds(source, target, *bounds)
    west, south, east, north = map(float, bounds)
    return west, south, east + 360 * (east < west), north


def unwrapped(longitude: Any, near: float = 0) -> Any:
    """Longitudes moved by whole turns to within 180° of ``near``."""
    with np.errstate(invalid="ignore"):  # a point that cannot be projected is infinite
        return longitude + 360 * np.round((near - longitude) / 360)


def beside(bounds: Bounds, other: Bounds) -> Bounds:
    """Longitude and latitude ``bounds``, moved by whole turns to lie next to ``other``."""
    shift = 360.0 * round((other[0] + other[2] - bounds[0] - bounds[2]) / 720)
    return bounds[0] + shift, bounds[1], bounds[2] + shift, bounds[3]


def covering(grid: Grid, bounds: Bounds, margin: float = -TOLERANCE) -> Window:
    """The window, perhaps reaching outside the grid, that covers ``bounds`` and a margin."""
    west, south, east, north = bounds
    inverse = ~grid.transform
    columns, rows = np.array([inverse @ (x, y) for x in (west, east) for y in (south, north)]).T

    def span(edges: np.ndarray) -> slice:
        start = int(np.floor(edges.min() - margin))
        return slice(start, max(int(np.ceil(edges.max() + margin)), start + 1))

    return span(rows), span(columns)


def overlap(first: Window, second: Window) -> Window | None:
    rows, columns = (
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def relative(window: Window, origin: Window) -> Window:
    """``window`` counted from the corner of ``origin``."""
    rows, columns = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(window, origin, strict=True)
    )
    return rows, columns


def window_under(source: Grid, target: Grid, margin: float = 0) -> Window | None:
    """The pixels of ``source`` that ``target`` covers, if any."""
    bounds = bounds_in(target, source.crs)
    if not np.isfinite(bounds).all():
        return None
    if source.crs and source.crs.is_geographic:
        bounds = beside(bounds, bounds_in(source, source.crs))
    return overlap(covering(source, bounds, margin), whole(source.shape))


class Placement:
    """How a source grid falls on a target grid."""

    def __init__(self, source: Grid, target: Grid) -> None:
        if source.crs and source.crs.is_geographic and target.crs:
            own = bounds_in(source, source.crs)
            shift = beside(own, bounds_in(target))[0] - own[0]
            source = Grid(source.shape, Affine.translation(shift, 0) @ source.transform, source.crs)
        self.source, self.target = source, target
        self.copy = _copy_of(source, target)

    def read(
        self, read_source: Callable[[Window], np.ndarray], window: Window, *, smooth: bool
    ) -> np.ndarray | None:
        """``window`` of the target, or None if the source does not reach it.

        ``read_source`` gives uint16 codes in which 0 is missing, and missing pixels never
        blend into their neighbours. Without ``smooth`` the nearest code is taken.
        """
        if self.copy is None:
            return self._resampled(read_source, crop(self.target, window), smooth)
        extent, flips = self.copy
        shared = overlap(window, extent)
        if shared is None:
            return None
        rows, columns = (
            slice(size - part.stop, size - part.start) if flip < 0 else part
            for part, size, flip in zip(
                relative(shared, extent), self.source.shape, flips, strict=True
            )
        )
        codes = read_source((rows, columns))[:: flips[0], :: flips[1]]
        if shared == window:
            return codes
        padded = np.zeros(crop(self.target, window).shape, np.uint16)
        padded[relative(shared, window)] = codes
        return padded

    def _resampled(
        self, read_source: Callable[[Window], np.ndarray], target: Grid, smooth: bool
    ) -> np.ndarray | None:
        if window_under(self.source, target) is None:
            return None
        ratio = self._ratio()
        if not smooth:
            method = Resampling.nearest
        else:
            method = Resampling.average if ratio > 1.25 else Resampling.bilinear
        codes = np.zeros(target.shape, np.uint16)
        for part in windows(target.shape, max(1, int(_SOURCE_SIDE / max(ratio, 1)))):
            tile = crop(target, part)
            if under := window_under(self.source, tile, margin=2 + ratio):
                values = read_source(under)
                if values.any():
                    codes[part] = warped(values, crop(self.source, under), tile, method, nodata=0)
        return codes

    def _ratio(self) -> float:
        """Source pixels to one target pixel, along a side."""
        row, column = (size // 2 for size in self.source.shape)
        pixel = crop(self.source, (slice(row, row + 1), slice(column, column + 1)))
        west, south, east, north = bounds_in(pixel, self.target.crs)
        return float(
            np.sqrt(abs(self.target.transform.determinant) / ((east - west) * (north - south)))
        )


def _copy_of(source: Grid, target: Grid) -> tuple[Window, tuple[int, int]] | None:
    """Where the source lies in the target and which way its axes run, if their pixels agree."""
    if source.crs != target.crs:
        return None
    to_target = ~target.transform @ source.transform
    flips = (1 if to_target.e > 0 else -1), (1 if to_target.a > 0 else -1)
    exact = Affine(flips[1], 0, round(to_target.c), 0, flips[0], round(to_target.f))
    xs, ys = corners = _corners(exact, source.shape)
    if np.abs(_corners(to_target, source.shape) - corners).max() > TOLERANCE:
        return None
    return (slice(int(ys.min()), int(ys.max())), slice(int(xs.min()), int(xs.max()))), flips


def warped(
    values: np.ndarray, source: Grid, target: Grid, method: Resampling, *, nodata: float
) -> np.ndarray:
    """``values`` on ``target``. Both grids must be on the same side of 180°."""
    out = np.empty(target.shape, values.dtype)
    reproject(
        # A border of missing pixels: GDAL treats sources one pixel wide, and edges, differently.
        np.pad(values, 1, constant_values=nodata),
        out,
        src_transform=source.transform @ Affine.translation(-1, -1),
        src_crs=source.crs,
        src_nodata=nodata,
        dst_transform=target.transform,
        dst_crs=target.crs,
        dst_nodata=nodata,
        resampling=method,
        XSCALE=1,  # or the kernel's width would depend on the window's shape
        YSCALE=1,
    )
    return out
