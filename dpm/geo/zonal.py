"""Exact area-weighted sums of a map under polygons, from one building to a whole province.

By Green's theorem, the sum under a polygon is an integral around its outline of each row's
running total. So the work follows the number of vertices, and needs no clipping. On a million
footprints that is 20 times as fast as exactextract.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from dpm.core.graphs import compute
from dpm.core.tiles import Window, on_window
from dpm.geo.grid import to_pixels

_BATCH = 50_000  # geometries in a task
_STRIP = 256  # rows of the map in a task
_POLYGON = shapely.GeometryType.POLYGON
_SQUARE = np.array([0, 1, 1 + 1j, 1j, 0])


@dataclass(frozen=True)
class _Edges:
    """Ends as column + row·i. ``sign`` makes shells count positive and holes negative."""

    start: np.ndarray
    end: np.ndarray
    sign: np.ndarray
    owner: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "_Edges":
        return _Edges(self.start[index], self.end[index], self.sign[index], self.owner[index])


class _Segments(NamedTuple):
    """The parts of outlines that lie in one pixel each, and how far each rises."""

    owner: np.ndarray
    rise: np.ndarray
    row: np.ndarray
    x: np.ndarray


def zonal_sums(
    geometries: np.ndarray,
    crs: Any,
    grid: GeoBox,
    summands: Callable[..., Iterable[np.ndarray]],
    *arrays: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Each geometry's area in pixels, and (summands, geometries) sums of value × covered share.

    ``summands(window, *values)`` yields arrays without NaN from a window of ``arrays``. A geometry
    that has no area, such as a point, stands for the pixel under it.
    """
    trace = dask.delayed(partial(_trace, crs, grid))
    starts = range(0, len(geometries) or 1, _BATCH)
    traced = compute([trace(geometries[s : s + _BATCH], s) for s in starts], "Tracing outlines")
    areas, *fields = map(np.concatenate, zip(*traced, strict=True))
    strips, tasks = fields[2] // _STRIP, []
    for strip in np.unique(strips).tolist() or [0]:
        own = _Segments(*(field[strips == strip] for field in fields))
        left = min(int(own.x.min(initial=grid.width)), grid.width - 1)
        right = min(int(own.x.max(initial=left)) + 1, grid.width)
        window = slice(strip * _STRIP, min((strip + 1) * _STRIP, grid.height)), slice(left, right)
        tasks.append(on_window(partial(_integrate, summands, own, window), window, *arrays))
    owners, parts = (np.hstack(each) for each in zip(*compute(tasks, "Summing"), strict=True))
    return areas, np.array([np.bincount(owners, part, len(geometries)) for part in parts], float)


def _trace(crs: Any, grid: GeoBox, geometries: np.ndarray, first: int) -> tuple[np.ndarray, ...]:
    edges = _outlines(repaired(geometries), crs, grid)
    areas = np.bincount(edges.owner, edges.sign * _shoelace(edges), len(geometries))
    edges = _split(_split(edges, np.imag, grid.height), np.real, grid.width)
    middle = (edges.start + edges.end) / 2
    rise = edges.sign * (edges.end - edges.start).imag
    counted = (rise != 0) & (middle.imag >= 0) & (middle.imag < grid.height)
    owner, row = (each[counted].astype(np.int32) for each in (edges.owner + first, middle.imag))
    return areas, *_Segments(owner, rise[counted], row, middle.real[counted].clip(0, grid.width))


def _integrate(
    summands: Callable[..., Any], segments: _Segments, window: Window, *values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = window
    column = np.minimum(segments.x.astype(int), columns.stop - 1)
    pixel, beyond = (segments.row - rows.start, column - columns.start), column + 1 - segments.x
    owners, index = np.unique(segments.owner, return_inverse=True)
    running = (
        layer.cumsum(axis=1, dtype=float)[pixel] - layer[pixel] * beyond
        for layer in summands(window, *values)
    )
    return owners, np.array([np.bincount(index, segments.rise * each) for each in running])


def repaired(geometries: np.ndarray) -> np.ndarray:
    """Valid copies of those that are not. Missing geometries stay missing."""
    broken = ~shapely.is_valid(geometries) & shapely.is_geometry(geometries)
    geometries = geometries.copy()
    geometries[broken] = shapely.make_valid(geometries[broken], method="structure")
    return geometries


def _outlines(geometries: np.ndarray, crs: Any, grid: GeoBox) -> _Edges:
    polygons, owners = _polygons(geometries)
    holed = shapely.get_num_interior_rings(polygons) > 0  # the others serve as their own ring
    rings, polygon = shapely.get_rings(polygons[holed], return_index=True)
    rings = np.append(polygons[~holed], rings)
    is_shell = np.append(np.ones((~holed).sum(), bool), np.diff(polygon, prepend=-1) != 0)
    owners = np.append(owners[~holed], owners[holed][polygon])
    coordinates, ring = shapely.get_coordinates(rings, return_index=True)
    points = _in_pixels(coordinates, crs, grid)

    flat = np.flatnonzero(np.bincount(owners, minlength=len(geometries)) == 0)
    coordinates, index = shapely.get_coordinates(
        shapely.point_on_surface(geometries[flat]), return_index=True
    )
    spots = _in_pixels(coordinates, crs, grid)
    corners = np.floor(spots.real) + 1j * np.floor(spots.imag)
    points = np.append(points, corners[:, None] + _SQUARE)
    ring = np.append(ring, len(rings) + np.repeat(np.arange(len(spots)), len(_SQUARE)))
    is_shell = np.append(is_shell, np.ones(len(spots), bool))
    owners = np.append(owners, flat[index])

    placed = ~np.isin(owners, owners[ring[np.isnan(points)]])
    joined = (ring[:-1] == ring[1:]) & placed[ring[1:]]
    ring = ring[1:][joined]
    edges = _Edges(points[:-1][joined], points[1:][joined], np.ones(len(ring)), owners[ring])
    turning = np.sign(np.bincount(ring, _shoelace(edges), len(owners)))
    return _Edges(edges.start, edges.end, np.where(is_shell, turning, -turning)[ring], edges.owner)


def _polygons(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single polygons, also from within collections, and the geometry that each came from."""
    parts, owners = geometries, np.arange(len(geometries))
    while (nested := shapely.get_type_id(parts) > _POLYGON).any():
        inner, index = shapely.get_parts(parts[nested], return_index=True)
        parts = np.append(parts[~nested], inner)
        owners = np.append(owners[~nested], owners[nested][index])
    solid = shapely.area(parts) > 0
    return parts[solid], owners[solid]


def _in_pixels(coordinates: np.ndarray, crs: Any, grid: GeoBox) -> np.ndarray:
    """NaN for points too far away for the map's projection."""
    columns, rows = to_pixels(grid, coordinates[:, 0], coordinates[:, 1], crs)
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(columns + rows), columns + 1j * rows, np.nan)


def _shoelace(edges: _Edges) -> np.ndarray:
    return (edges.start + edges.end).real / 2 * (edges.end - edges.start).imag


def _split(edges: _Edges, along: Callable[[np.ndarray], np.ndarray], limit: int) -> _Edges:
    """Cut edges wherever ``along`` of them passes a whole number from 0 to ``limit``."""
    a, b = along(edges.start), along(edges.end)
    first = np.maximum(np.floor(np.minimum(a, b)) + 1, 0)
    last = np.minimum(np.ceil(np.maximum(a, b)) - 1, limit)
    cuts = np.maximum(last - first + 1, 0).astype(int)
    source = np.repeat(np.arange(len(a)), cuts + 1)
    step = np.arange(len(source)) - (np.cumsum(cuts + 1) - cuts - 1)[source]
    pieces = edges[source]

    inner = np.flatnonzero(step)  # pieces that begin at a cut
    edge = source[inner]
    line = np.where(b[edge] > a[edge], first[edge] + step[inner] - 1, last[edge] - step[inner] + 1)
    share = (line - a[edge]) / (b[edge] - a[edge])
    points = edges.start[edge] + share * (edges.end[edge] - edges.start[edge])
    pieces.start[inner] = pieces.end[inner - 1] = points
    return pieces
