"""The target grid, on which all inputs are placed."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from affine import Affine
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from dpm.core.errors import InputError
from dpm.geo.grid import LONLAT, TOLERANCE, bounds_in, convert_bounds, covering, window_under
from dpm.geo.layers import MAX_SIDE, Layer, reading
from dpm.geo.longitudes import Bounds, beside, describe, intersection, turns_from_usual, union
from dpm.stack.settings import StackSettings

MAX_PIXELS = 4 * 10**9
MAX_GROWTH = 200  # grid pixels for each pixel of the largest input


def target_grid(layers: Sequence[Layer], settings: StackSettings) -> GeoBox:
    """The CRS, pixel size and alignment that most layers share, over all their extents."""
    footprints, area = [footprint_of(layer) for layer in layers], settings.aoi
    if area is not None:
        inside = [i for i, bounds in enumerate(footprints) if intersection(area.lonlat, bounds)]
        if not inside:
            raise area.misses(union(footprints))
        layers, footprints = [layers[i] for i in inside], [footprints[i] for i in inside]
    footprint = _joint_footprint(layers, footprints)
    anchor = _anchor([layer.grid for layer in layers], settings.crs, settings.resolution)
    crs = anchor.crs

    def covering_all(boxes: Sequence[Bounds]) -> GeoBox:
        if not np.isfinite(boxes).all():
            raise InputError(f"The data at {describe(footprint)} do not fit {crs}. Check `crs`.")
        boxes = [beside(box, bounds_in(anchor, crs)) if crs.geographic else box for box in boxes]
        return covering(anchor, union(boxes, degrees=False))

    grid = covering_all([bounds_in(layer.grid, crs) for layer in layers])
    if area is not None:
        shared = intersection(area.lonlat, footprint) or footprint
        wanted = area.bounds if area.crs == crs else convert_bounds(shared, LONLAT, crs)
        if (window := window_under(grid, covering_all([wanted]))) is None:
            raise area.misses(footprint)
        grid = grid[window]
    _check_size(grid, layers, footprints)
    return Affine.translation(turns_from_usual(grid.affine.c), 0) @ grid if crs.geographic else grid


def footprint_of(layer: Layer) -> Bounds:
    with reading(layer.name):
        west, south, east, north = bounds = bounds_in(layer.grid)
        if not (-91 <= south <= north <= 91 and -720 < west <= east < 720):
            raise ValueError(f"its coordinates, {describe(bounds)}, are not on Earth")
    return bounds


def _anchor(grids: list[GeoBox], crs: CRS | None, resolution: float | None) -> GeoBox:
    """One north-up pixel that, repeated in all directions, gives the stack's."""
    grids = _most_common(grids, lambda grid: str(grid.crs))
    grids = _most_common(grids, lambda grid: tuple(f"{size:.5g}" for size in _pixel_size(grid)))
    grids.sort(key=lambda grid: not grid.axis_aligned)  # a rotated grid is a poor anchor
    first = ~grids[0].transform

    def phase(grid: GeoBox) -> Hashable:
        corner = np.array(first @ (grid.transform.c, grid.transform.f))
        return tuple(np.round(corner / TOLERANCE) % round(1 / TOLERANCE))

    usual = _most_common(grids, phase)[0]
    crs = crs or usual.crs
    (west, south, east, north), (width, height) = bounds_in(usual, crs), _pixel_size(usual)
    if resolution is not None:
        if not (0 < resolution < 1 if crs.geographic else 0.1 <= resolution < 1e5):
            unit = "degrees (0.001 is about 100 m)" if crs.geographic else crs.units[0]
            raise InputError(
                f"`resolution={resolution:g}` is no pixel size in {crs}, whose unit is {unit}. "
                "Give it in that unit, or choose another CRS with `crs`."
            )
        width = height = resolution
    elif len({each.proj.axis_info[0].unit_conversion_factor for each in (crs, usual.crs)}) > 1:
        side = np.sqrt((east - west) * (north - south) / (usual.height * usual.width))
        width = height = float(f"{side:.2g}")
    if crs != usual.crs and np.isfinite([west, north]).all():
        west, north = round(west / width) * width, round(north / height) * height
    return GeoBox((1, 1), Affine(width, 0, west, 0, -height, north), crs)


def _most_common(grids: list[GeoBox], key: Callable[[GeoBox], Hashable]) -> list[GeoBox]:
    keys = [key(grid) for grid in grids]
    winner = Counter(keys).most_common(1)[0][0]
    return [grid for grid, own in zip(grids, keys, strict=True) if own == winner]


def _pixel_size(grid: GeoBox) -> tuple[float, float]:
    return abs(grid.resolution.x), abs(grid.resolution.y)


def _joint_footprint(layers: Sequence[Layer], footprints: list[Bounds]) -> Bounds:
    """The union of the footprints, unless one lies far from those around the typical one."""
    typical = sorted(footprints, key=lambda bounds: (bounds[1], bounds[0]))[len(footprints) // 2]
    boxes = np.array([beside(bounds, typical) for bounds in footprints])
    reach = 3 * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    joint, joined = typical, -1
    while True:
        gaps = np.maximum(boxes[:, :2] - joint[2:], joint[:2] - boxes[:, 2:]).max(axis=1)
        near = gaps <= np.maximum(reach, 0.05)
        joint = union(boxes[near], degrees=False)
        if near.all():
            return joint
        if near.sum() == joined:
            stray = int(np.argmin(near))
            raise InputError(
                f"{layers[stray].name} covers {describe(footprints[stray])}, far from the other "
                f"inputs at {describe(joint)}. Leave it out with `exclude`, or choose one "
                "place with `aoi`."
            )
        joined = near.sum()


def _check_size(grid: GeoBox, layers: Sequence[Layer], footprints: list[Bounds]) -> None:
    largest = max(layer.header.shape[0] * layer.header.shape[1] for layer in layers)
    too_many = grid.height * grid.width > min(MAX_PIXELS, max(MAX_GROWTH * largest, 10**7))
    too_wide = max(grid.shape) > MAX_SIDE or (grid.crs == LONLAT and grid.boundingbox.span_x > 180)
    if too_many or too_wide:
        widest = int(np.argmax([east - west for west, _, east, _ in footprints]))
        raise InputError(
            f"The grid would have {grid.height:,} × {grid.width:,} pixels, far more ground or "
            f"detail than a radar scene holds. The widest input is {layers[widest].name}, covering "
            f"{describe(footprints[widest])}. Check it and `resolution`, or cut it with `aoi`."
        )
