"""The one grid that all inputs are placed on."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from dpm.core.errors import InputError
from dpm.sources.layers import LONLAT, MAX_SIDE, Layer, reading, usual_crs
from dpm.stack.area import Area, describe
from dpm.stack.grid import Grid
from dpm.stack.placement import (
    TOLERANCE,
    Bounds,
    beside,
    bounds_in,
    convert,
    covering,
    crop,
    grid_of,
    overlap,
)

MAX_PIXELS = 4 * 10**9
MAX_GROWTH = 200  # grid pixels for each pixel of the largest input


def common_grid(
    layers: Sequence[Layer],
    *,
    area: Area | None = None,
    crs: str | int | CRS | None = None,
    resolution: float | None = None,
) -> Grid:
    """The CRS, pixel size and alignment that most layers share, over all their extents."""
    footprints = [footprint_of(layer) for layer in layers]
    if area is not None:
        inside = [index for index, bounds in enumerate(footprints) if area.within(bounds)]
        if not inside:
            raise area.misses(_union([beside(bounds, footprints[0]) for bounds in footprints]))
        layers, footprints = [layers[i] for i in inside], [footprints[i] for i in inside]
    footprint = _joint_footprint(layers, footprints)
    lattice = _lattice([grid_of(layer.header) for layer in layers], parse_crs(crs), resolution)
    assert lattice.crs is not None

    def on_lattice(bounds: Bounds) -> Bounds:
        assert lattice.crs is not None
        if not np.isfinite(bounds).all():
            raise InputError(
                f"The data at {describe(footprint)} do not fit {lattice.crs}. Check --crs."
            )
        return beside(bounds, lattice.bounds) if lattice.crs.is_geographic else bounds

    extents = [on_lattice(bounds_in(grid_of(layer.header), lattice.crs)) for layer in layers]
    window = covering(lattice, _union(extents))
    if area is not None:
        shared = area.within(footprint) or footprint
        wanted = area.bounds if area.crs == lattice.crs else convert(shared, LONLAT, lattice.crs)
        cut = overlap(window, covering(lattice, on_lattice(wanted)))
        if cut is None:
            raise area.misses(footprint)
        window = cut
    grid = crop(lattice, window)
    _check_size(grid, layers, footprints)
    if lattice.crs.is_geographic and (shift := 360 * ((grid.bounds[0] + 180 + 1e-9) // 360)):
        return Grid(grid.shape, Affine.translation(-shift, 0) @ grid.transform, grid.crs)
    return grid


def footprint_of(layer: Layer) -> Bounds:
    with reading(layer.name):
        west, south, east, north = bounds = bounds_in(grid_of(layer.header))
        if not (-91 <= south <= north <= 91 and -720 < west <= east < 720):
            raise ValueError(f"its coordinates, {describe(bounds)}, are not on Earth")
    return bounds


def parse_crs(crs: str | int | CRS | None) -> CRS | None:
    if crs is None:
        return None
    try:
        parsed = usual_crs(CRS.from_user_input(int(crs) if str(crs).isdecimal() else crs))
    except (CRSError, ValueError, OverflowError):
        parsed = None
    if parsed is None:
        raise InputError(f"--crs {crs} is not a map's CRS. Write it as EPSG:32611.")
    return parsed


def _lattice(grids: list[Grid], crs: CRS | None, resolution: float | None) -> Grid:
    """A north-up grid whose pixels, continued in all directions, are the stack's."""
    grids = _most_common(grids, lambda grid: grid.crs)
    grids = _most_common(grids, lambda grid: tuple(f"{size:.5g}" for size in _pixel_size(grid)))
    grids.sort(key=lambda grid: bool(grid.transform.b))  # a rotated grid is a poor anchor
    first = ~grids[0].transform

    def phase(grid: Grid) -> Hashable:
        corner = np.array(first @ (grid.transform.c, grid.transform.f))
        return tuple(np.round(corner / TOLERANCE) % round(1 / TOLERANCE))

    anchor = _most_common(grids, phase)[0]
    crs = crs or anchor.crs
    assert crs is not None
    assert anchor.crs is not None
    west, south, east, north = bounds_in(anchor, crs)
    width, height = _pixel_size(anchor)
    if resolution is not None:
        if not 0 < resolution < (1 if crs.is_geographic else 1e5) or (
            crs.is_projected and resolution < 0.1
        ):
            unit = "degrees (0.001 is about 100 m)" if crs.is_geographic else crs.linear_units
            raise InputError(
                f"--resolution {resolution:g} is no pixel size in {crs}, whose unit is {unit}. "
                "Give it in that unit, or choose another CRS with --crs."
            )
        width = height = resolution
    elif crs.units_factor != anchor.crs.units_factor:
        side = np.sqrt((east - west) * (north - south) / (anchor.shape[0] * anchor.shape[1]))
        width = height = float(f"{side:.2g}")
    if crs != anchor.crs and np.isfinite([west, north]).all():
        west, north = round(west / width) * width, round(north / height) * height
    return Grid((1, 1), Affine(width, 0, west, 0, -height, north), crs)


def _most_common(grids: list[Grid], key: Callable[[Grid], Hashable]) -> list[Grid]:
    keys = [key(grid) for grid in grids]
    winner = Counter(keys).most_common(1)[0][0]
    return [grid for grid, own in zip(grids, keys, strict=True) if own == winner]


def _pixel_size(grid: Grid) -> tuple[float, float]:
    t = grid.transform
    return float(np.hypot(t.a, t.d)), float(np.hypot(t.b, t.e))


def _union(boxes: Sequence[Bounds]) -> Bounds:
    (west, south), (east, north) = (
        np.min(boxes, axis=0)[:2].tolist(),
        np.max(boxes, axis=0)[2:].tolist(),
    )
    return west, south, east, north


def _joint_footprint(layers: Sequence[Layer], footprints: list[Bounds]) -> Bounds:
    """The union of the footprints, unless one lies far from those around the typical one."""
    typical = sorted(footprints, key=lambda bounds: (bounds[1], bounds[0]))[len(footprints) // 2]
    boxes = np.array([beside(bounds, typical) for bounds in footprints])
    reach = 3 * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    union, joined = typical, -1
    while True:
        gaps = np.maximum(boxes[:, :2] - union[2:], union[:2] - boxes[:, 2:]).max(axis=1)
        near = gaps <= np.maximum(reach, 0.05)
        union = _union(boxes[near].tolist())
        if near.all():
            return union
        if near.sum() == joined:
            stray = int(np.argmin(near))
            raise InputError(
                f"{layers[stray].name} covers {describe(footprints[stray])}, far from the other "
                f"inputs at {describe(union)}. Leave it out with --exclude, or choose one "
                "place with --aoi."
            )
        joined = near.sum()


def _check_size(grid: Grid, layers: Sequence[Layer], footprints: list[Bounds]) -> None:
    pixels = grid.shape[0] * grid.shape[1]
    largest = max(layer.header.shape[0] * layer.header.shape[1] for layer in layers)
    too_many = (
        pixels > min(MAX_PIXELS, max(MAX_GROWTH * largest, 10**7)) or max(grid.shape) > MAX_SIDE
    )
    widest = int(np.argmax([east - west for west, _, east, _ in footprints]))
    if too_many or (grid.crs == LONLAT and grid.bounds[2] - grid.bounds[0] > 180):
        raise InputError(
            f"The grid would have {grid.shape[0]:,} × {grid.shape[1]:,} pixels, far more ground or "
            f"detail than a radar scene holds. The widest input is {layers[widest].name}, covering "
            f"{describe(footprints[widest])}. Check it and --resolution, or cut the grid with "
            "--aoi."
        )
