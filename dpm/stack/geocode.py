"""Placing a stack on the Earth, and a radar-geometry map on a north-up grid."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.warp import transform
from xarray.backends import BackendArray
from xarray.core.indexing import IndexingSupport, LazilyIndexedArray, explicit_indexing_adapter

from dpm.core.errors import InputError
from dpm.sources.layers import LONLAT
from dpm.stack.chunks import CHUNK
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.placement import Bounds, beside, bounds_in, crop, overlap, relative, unwrapped, whole

NO_CLASS = 255
_TILE = 128  # radar pixels whose place on the map is indexed together
_MAX_GROWTH = 50  # map pixels for each radar pixel; more means that the lookups are wrong


def has_lookups(stack: xr.Dataset) -> bool:
    """Whether the stack is in radar geometry and knows where its pixels lie."""
    return Grid.of(stack).crs is None and {"latitude", "longitude"} <= set(stack.variables)


def footprint(stack: xr.Dataset) -> Bounds | None:
    """West, south, east and north in degrees, or None without georeferencing.

    West lies in [-180, 180), so across 180° east exceeds 180.
    """
    grid = Grid.of(stack)
    if grid.crs is not None:
        return joined([bounds_in(grid)])
    if not has_lookups(stack):
        return None
    extents = (extent_of(*_lookups(stack, window)) for window in windows(grid.shape, CHUNK))
    return joined([extent for extent in extents if extent])


def locate(stack: xr.Dataset, lon: float, lat: float) -> tuple[int, int]:
    """The row and column of the pixel at a point."""
    grid, bounds = Grid.of(stack), footprint(stack)
    if bounds is None:
        raise InputError("The stack has no georeferencing. Build it again with --like RASTER.")
    near = float(unwrapped(lon, (bounds[0] + bounds[2]) / 2))
    found = None
    if bounds[0] - 0.1 <= near <= bounds[2] + 0.1 and bounds[1] - 0.1 <= lat <= bounds[3] + 0.1:
        found = _nearest(stack, near, lat) if grid.crs is None else _under(grid, near, lat)
    if found is None:
        raise InputError(
            f"The point {lon:g},{lat:g} lies outside the stack, which covers "
            f"{','.join(f'{edge:.4f}' for edge in bounds)}. Give it as longitude,latitude."
        )
    return found


def geocode(map_dataset: xr.Dataset, stack: xr.Dataset) -> xr.Dataset:
    """A radar-geometry map on a north-up EPSG:4326 grid, by nearest neighbour.

    The result is lazy and reads the map by windows. Outside the footprint it is NaN, or 255
    in integer layers. A map that needs or allows no geocoding is returned as it is.
    """
    if not has_lookups(stack):
        return map_dataset
    lookup = _InverseLookup(stack)
    layers = {
        name: xr.Variable(
            ("y", "x"), LazilyIndexedArray(_Geocoded(layer.variable, lookup)), layer.attrs
        )
        for name, layer in map_dataset.data_vars.items()
        if layer.dims == ("y", "x")
    }
    return xr.Dataset(layers, lookup.grid.coords(), map_dataset.attrs)


def extent_of(longitude: np.ndarray, latitude: np.ndarray) -> Bounds | None:
    valid = ~np.isnan(longitude + latitude)
    if not valid.any():
        return None
    xs, ys = longitude[valid].astype(float), latitude[valid]
    xs = unwrapped(xs, xs[0])
    return float(xs.min()), float(ys.min()), float(xs.max()), float(ys.max())


def joined(extents: Sequence[Bounds]) -> Bounds | None:
    """The box around boxes of longitude and latitude, with west in [-180, 180)."""
    if not extents:
        return None
    boxes = np.array([beside(extent, extents[0]) for extent in extents])
    (west, south), (east, north) = (
        boxes[:, :2].min(axis=0).tolist(),
        boxes[:, 2:].max(axis=0).tolist(),
    )
    shift = 360 * ((west + 180) // 360)
    return west - shift, south, east - shift, north


def _lookups(stack: xr.Dataset, window: Window) -> tuple[np.ndarray, np.ndarray]:
    longitude, latitude = (
        stack[name].variable[window].values.astype(float) for name in ("longitude", "latitude")
    )
    return longitude, latitude


def _under(grid: Grid, lon: float, lat: float) -> tuple[int, int] | None:
    if grid.crs == LONLAT:
        x, y = float(unwrapped(lon, sum(grid.bounds[::2]) / 2)), lat
    else:
        (x,), (y,) = transform(LONLAT, grid.crs, [lon], [lat])
    column, row = ~grid.transform @ (x, y)
    return (
        (int(row), int(column))
        if 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1]
        else None
    )


def _nearest(stack: xr.Dataset, lon: float, lat: float) -> tuple[int, int] | None:
    lookup = _InverseLookup(stack)
    cell = _under(lookup.grid, lon, lat)
    if cell is None:
        return None
    # A cell of the map's size, centred on the point itself.
    t = lookup.grid.transform
    lon = float(unwrapped(lon, t.c))
    point = Grid((1, 1), Affine(t.a, 0, lon - t.a / 2, 0, t.e, lat - t.e / 2), LONLAT)
    window, nearest = _sources(lookup, point)
    if nearest[0, 0] < 0:
        return None
    row, column = divmod(int(nearest[0, 0]), window[1].stop - window[1].start)
    return window[0].start + row, window[1].start + column


class _InverseLookup:
    """The map grid that fits a radar stack, and which radar tiles lie where on it."""

    def __init__(self, stack: xr.Dataset) -> None:
        self.stack = stack[["longitude", "latitude"]]
        self.shape = stack.sizes["y"], stack.sizes["x"]
        tiles, extents, steps = [], [], []
        for window in windows(self.shape, _TILE):
            longitude, latitude = _lookups(
                stack, overlap(_grown(window), whole(self.shape)) or window
            )
            if extent := extent_of(longitude, latitude):
                tiles.append([edge for part in window for edge in (part.start, part.stop)])
                extents.append(extent)
                steps.append(_mean_steps(unwrapped(longitude, extent[0]), latitude))
        bounds = joined(extents)
        if bounds is None:
            raise InputError(
                "The stack's latitude and longitude are empty, so it cannot be geocoded."
            )
        self.tiles = np.array(tiles)
        self.extents = np.array([beside(extent, bounds) for extent in extents])
        self.grid = _fitting_grid(bounds, np.array(steps), self.shape)


def _grown(window: Window) -> Window:
    rows, columns = (slice(part.start - 1, part.stop + 1) for part in window)
    return rows, columns


def _mean_steps(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Degrees east and north from one row to the next, then from one column to the next."""
    steps = (np.diff(values, axis=axis) for axis in (0, 1) for values in (longitude, latitude))
    return np.array([np.nan if np.isnan(step).all() else np.nanmean(step) for step in steps])


def _fitting_grid(bounds: Bounds, steps: np.ndarray, shape: tuple[int, int]) -> Grid:
    """Cells shaped like the radar pixels and no larger, so that few of those are lost."""
    west, south, east, north = bounds
    steps = steps[~np.isnan(steps).any(axis=1)]
    ux, uy, vx, vy = np.median(steps, axis=0) if len(steps) else np.zeros(4)
    size, area = np.maximum(np.abs([ux, uy]), np.abs([vx, vy])), abs(ux * vy - uy * vx)
    spans = np.array([east - west, north - south])
    if not area > 0 or spans.prod() / area > _MAX_GROWTH * max(shape[0] * shape[1], 10**4):
        raise InputError(
            "The stack's latitude and longitude span "
            f"{west:.3f},{south:.3f},{east:.3f},{north:.3f}, "
            f"which cannot be one scene of {shape[0]} × {shape[1]} pixels. Check the lookup files."
        )
    size *= min(1, np.sqrt(area / size.prod()))
    gaps = np.maximum(np.round(spans / size), 1)
    width, height = (spans / gaps).tolist()
    placed = Affine(width, 0, west - width / 2, 0, -height, north + height / 2)
    return Grid((int(gaps[1]) + 1, int(gaps[0]) + 1), placed, LONLAT)


@lru_cache(maxsize=32)  # the layers of one window are read one after another
def _sources(lookup: _InverseLookup, part: Grid) -> tuple[Window, np.ndarray]:
    """A radar window, perhaps past the edge, and the flat index in it of each cell's pixel."""
    from dpm.stack.nearest import nearest_pixels

    t, boxes = part.transform, lookup.extents
    west, south, east, north = np.add(part.bounds, 2 * np.array([-t.a, t.e, t.a, -t.e]))
    tiles = lookup.tiles[
        (boxes[:, 0] <= east)
        & (boxes[:, 2] >= west)
        & (boxes[:, 1] <= north)
        & (boxes[:, 3] >= south)
    ]
    if not len(tiles):
        return whole((0, 0)), np.full(part.shape, -1, np.int32)
    (top, _, left, _), (_, bottom, _, right) = (
        tiles.min(axis=0).tolist(),
        tiles.max(axis=0).tolist(),
    )
    window = _grown((slice(top, bottom), slice(left, right)))
    longitude, latitude = (
        _padded(lookup.stack[name].variable, window, np.nan).astype(float)
        for name in ("longitude", "latitude")
    )
    x, y = (unwrapped(longitude, t.c) - t.c) / t.a - 0.5, (latitude - t.f) / t.e - 0.5
    aspect = float(t.a * np.cos(np.radians(t.f)) / -t.e)
    return window, nearest_pixels(x, y, *part.shape, aspect)


def _padded(variable: xr.Variable, window: Window, fill: float) -> np.ndarray:
    values = np.full([part.stop - part.start for part in window], fill, variable.dtype)
    if inside := overlap(window, whole((variable.shape[0], variable.shape[1]))):
        values[relative(inside, window)] = variable[inside].values
    return values


class _Geocoded(BackendArray):
    def __init__(self, layer: xr.Variable, lookup: _InverseLookup) -> None:
        self.layer, self.lookup = layer, lookup
        self.shape, self.dtype = lookup.grid.shape, layer.dtype
        self.fill = np.nan if layer.dtype.kind == "f" else NO_CLASS

    def __getitem__(self, key: Any) -> np.ndarray:
        return explicit_indexing_adapter(key, self.shape, IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        rows, columns = map(np.atleast_1d, picked)
        out = np.empty((len(rows), len(columns)), self.dtype)
        for top, left in product(np.unique(rows // CHUNK), np.unique(columns // CHUNK)):
            down, across = (
                np.flatnonzero(rows // CHUNK == top),
                np.flatnonzero(columns // CHUNK == left),
            )
            block = slice(top * CHUNK, (top + 1) * CHUNK), slice(left * CHUNK, (left + 1) * CHUNK)
            window, nearest = _sources(
                self.lookup, crop(self.lookup.grid, overlap(block, whole(self.shape)) or block)
            )
            # Index -1, outside the footprint, picks the fill value at the end.
            values = np.append(_padded(self.layer, window, self.fill), self.dtype.type(self.fill))
            wanted = nearest[rows[down] % CHUNK][:, columns[across] % CHUNK]
            out[down[0] : down[-1] + 1, across[0] : across[-1] + 1] = values[wanted]
        return out.reshape([len(axis) for axis in picked if axis.ndim])
