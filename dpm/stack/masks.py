"""``--mask``: the non-zero pixels of a raster, or the inside of a vector file's polygons."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.features import geometry_mask
from rasterio.warp import transform

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError
from dpm.sources.layers import LONLAT, Layer, OpenFiles, raster_bands, reading
from dpm.sources.rasters import SUFFIXES
from dpm.stack.grid import Grid, Window
from dpm.stack.placement import Placement, bounds_in, crop, grid_of, unwrapped, whole
from dpm.stack.vectors import read_vectors


def open_mask(path: PathLike) -> "RasterMask | PolygonMask":
    """A picklable mask whose ``on(grid, window)`` is True where pixels are kept."""
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise InputError(f"The mask {path} does not exist. Check --mask.")
    try:
        return RasterMask(raster_bands(path)[0])
    except InputError as error:
        if path.suffix.lower() in SUFFIXES:
            raise InputError(
                f"Cannot read the mask {path}: {error.__cause__}. Check --mask."
            ) from error
    polygons = polygons_of(read_vectors(path).geometry)
    if polygons.empty:
        raise InputError(f"The mask {path} holds no polygons. Give polygons or a raster.")
    return PolygonMask(str(path), polygons)


def polygons_of(shapes: Any) -> Any:
    """The single, valid polygons of a GeoSeries, also from within collections."""
    parts = shapes.make_valid().explode().explode()
    return parts[parts.geom_type == "Polygon"]


@dataclass(frozen=True)
class RasterMask:
    """Keeps pixels that are neither zero nor nodata. Ground outside the raster is not kept."""

    layer: Layer

    @property
    def is_georeferenced(self) -> bool:
        return self.layer.header.crs is not None

    def on(self, grid: Grid, window: Window | None = None) -> np.ndarray:
        window, source = window or whole(grid.shape), grid_of(self.layer.header)
        if source.crs is None or grid.crs is None:
            if source.shape != grid.shape:
                raise InputError(
                    f"The mask {self.layer.name} has {source.shape} pixels and the data have "
                    f"{grid.shape}. Where either has no CRS, they must be the same size."
                )
            return self._read(window) > 0
        codes = Placement(source, grid).read(self._read, window, smooth=False)
        return np.zeros(crop(grid, window).shape, bool) if codes is None else codes > 0

    def at(self, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        """Whether each of a compact set of points is kept."""
        source = grid_of(self.layer.header)
        if source.crs == LONLAT:
            points: Any = unwrapped(longitude, sum(bounds_in(source)[::2]) / 2), latitude
        else:
            points = tuple(map(np.array, transform(LONLAT, source.crs, longitude, latitude)))
        columns, rows = np.floor(~source.transform @ points)
        inside = (
            (rows >= 0) & (rows < source.shape[0]) & (columns >= 0) & (columns < source.shape[1])
        )
        if inside.any():
            rows, columns = rows[inside].astype(int), columns[inside].astype(int)
            codes = self._read(
                (slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1))
            )
            inside[inside.copy()] = codes[rows - rows.min(), columns - columns.min()] > 0
        return inside

    def _read(self, window: Window) -> np.ndarray:
        with reading(self.layer.name), OpenFiles() as files:
            values = self.layer.read(files, window)
        kept = (values != 0) & ~np.isnan(values) & (values != self.layer.header.nodata)
        return kept.astype(np.uint16)


class PolygonMask:
    """Keeps pixels whose centres lie inside a polygon, or with ``touched`` any part of them."""

    is_georeferenced = True

    def __init__(self, name: str, polygons: Any, *, touched: bool = False) -> None:
        self.name, self.polygons, self.touched = name, polygons, touched
        self._trees: dict[str, Any] = {}

    def on(self, grid: Grid, window: Window | None = None) -> np.ndarray:
        import shapely

        if grid.crs is None:
            raise InputError(
                f"The mask {self.name} cannot be placed, since the data have no CRS. "
                "Give a raster mask of the same size instead."
            )
        part, tree = crop(grid, window or whole(grid.shape)), self._tree(grid)
        west, south, east, north = part.bounds
        pad = abs(part.transform.a)
        box = west - pad, south - pad, east + pad, north + pad
        # Clipped first, so that a long coastline is not drawn whole for every window.
        shapes = shapely.clip_by_rect(tree.geometries[tree.query(shapely.box(*box))], *box)
        shapes = shapes[~shapely.is_empty(shapes)]
        if not len(shapes):
            return np.zeros(part.shape, bool)
        return geometry_mask(shapes, part.shape, part.transform, self.touched, invert=True)

    def at(self, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        """Whether each of a compact set of points is kept."""
        import shapely

        centre = float(np.round(longitude[0]))
        tree = self._tree(
            Grid((1, 1), Affine.translation(centre, float(latitude[0].round())), LONLAT)
        )
        box = shapely.box(longitude.min(), latitude.min(), longitude.max(), latitude.max())
        return shapely.contains_xy(
            shapely.union_all(tree.geometries[tree.query(box)]), longitude, latitude
        )

    def _tree(self, grid: Grid) -> Any:
        """An index of the polygons near ``grid``, in its CRS."""
        import shapely

        assert grid.crs is not None
        west, south, east, north = np.round(bounds_in(grid))
        key = f"{grid.crs} {west} {south} {east} {north}"
        if key not in self._trees:
            polygons = self.polygons
            if grid.crs.is_geographic or polygons.crs != grid.crs:
                polygons = _near(polygons, (west - 2, south - 2, east + 2, north + 2))
                polygons = polygons.to_crs(grid.crs) if grid.crs.is_projected else polygons
            self._trees[key] = shapely.STRtree(polygons.values)
        return self._trees[key]


def _near(polygons: Any, box: tuple[float, float, float, float]) -> Any:
    """Polygons in longitude and latitude, cut to ``box``, which may reach past 180°.

    Far ground would not survive a local projection, and long edges bend in one.
    """
    import pandas as pd

    if polygons.crs.is_projected:
        polygons = polygons.segmentize(2000).to_crs(4326)
        centre = (box[0] + box[2]) / 2

        def unwrap(points: np.ndarray) -> np.ndarray:
            points[:, 0] = unwrapped(points[:, 0], centre)
            return points

        polygons = polygons.transform(unwrap).make_valid()
    else:
        polygons = polygons.to_crs(4326)
        west, _, east, _ = polygons.total_bounds
        shifts = [s for s in (-360, 0, 360) if s == 0 or (west + s < box[2] and east + s > box[0])]
        polygons = pd.concat([polygons.translate(shift) if shift else polygons for shift in shifts])
    cut = polygons.clip_by_rect(*box)
    return cut[~cut.is_empty].segmentize(0.02)
