"""Masks: the non-zero pixels of a raster, or the inside of polygons."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask

from dpm.core.errors import InputError
from dpm.core.tiles import Window
from dpm.geo.arrays import open_layers
from dpm.geo.grid import LONLAT, bounds_in, convert, to_pixels
from dpm.geo.layers import RASTER_SUFFIXES, Layer
from dpm.geo.longitudes import Bounds, unwrapped
from dpm.geo.warp import read_onto

if TYPE_CHECKING:
    from dpm.geo.vectors import VectorLike

MaskLike: TypeAlias = "VectorLike | xr.DataArray"


def is_raster(source: MaskLike) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in RASTER_SUFFIXES
    return isinstance(source, xr.DataArray)


def open_mask(source: MaskLike) -> "Mask":
    """A mask. After ``placed(grid)``, ``on(tile)`` is True where a part of that grid is kept."""
    if isinstance(source, str | os.PathLike | xr.DataArray):
        try:
            return RasterMask(open_layers(source, "mask")[0])
        except InputError:
            if is_raster(source):
                raise
    from dpm.geo.vectors import polygons_of, read_shapes, vector_name

    name, polygons = vector_name(source, "mask"), polygons_of(read_shapes(source, "mask"))
    if polygons.empty:
        raise InputError(f"There are no polygons in {name}. Give `mask` polygons or a raster.")
    return PolygonMask(name, polygons)


@dataclass(frozen=True)
class RasterMask:
    """Keeps pixels that are neither zero nor nodata. Ground outside the raster is not kept."""

    layer: Layer

    @property
    def name(self) -> str:
        return self.layer.name

    @property
    def crs(self) -> Any:
        return self.layer.header.crs

    def placed(self, grid: GeoBox) -> "RasterMask":
        return RasterMask(self.layer.comparable_with(grid))

    def on(self, tile: GeoBox) -> np.ndarray:
        return read_onto(self._read, self.layer.grid, tile, nodata=np.uint8(0)) > 0

    def at(self, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        """Whether each of a compact set of points is kept."""
        grid = self.layer.grid
        columns, rows = np.floor(to_pixels(grid, longitude, latitude))
        inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
        if inside.any():
            rows, columns = rows[inside].astype(int), columns[inside].astype(int)
            window = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
            inside[inside.copy()] = self._read(window)[rows - rows.min(), columns - columns.min()]
        return inside

    def _read(self, window: Window) -> np.ndarray:
        return (np.abs(self.layer.read_floats(window)) > 0).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class PolygonMask:
    """Keeps pixels whose centres lie inside a polygon, or with ``touched`` any part of them."""

    name: str
    polygons: Any
    touched: bool = False

    @property
    def crs(self) -> Any:
        return self.polygons.crs

    def placed(self, grid: GeoBox) -> "PolygonMask":
        if grid.crs is None:
            raise InputError(
                f"The polygons of {self.name} cannot be placed, since the data have no CRS. "
                "Give a raster mask of the same size instead."
            )
        if grid.crs.projected and grid.crs == self.crs:
            return self
        west, south, east, north = bounds_in(grid)
        near = _cut_in_degrees(self.polygons, (west - 2, south - 2, east + 2, north + 2))
        return replace(self, polygons=near.to_crs(grid.crs.proj) if grid.crs.projected else near)

    def on(self, tile: GeoBox) -> np.ndarray:
        shapes = self._within(bounds_in(tile.pad(1), tile.crs))
        if not len(shapes):
            return np.zeros(tile.shape.yx, bool)
        return geometry_mask(shapes, tile.shape.yx, tile.transform, self.touched, invert=True)

    def at(self, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        """Whether each of a compact set of points is kept."""
        x, y = convert((longitude, latitude), LONLAT, self.crs)
        if self.crs.is_geographic:
            x = unwrapped(x, self.polygons.total_bounds[::2].mean())
        near = self.polygons.sindex.query(shapely.box(x.min(), y.min(), x.max(), y.max()))
        return shapely.contains_xy(shapely.union_all(self.polygons.values[near]), x, y)

    def _within(self, box: Bounds) -> np.ndarray:
        """Clipped, so that a long coastline is not drawn whole for every tile."""
        near = self.polygons.to_numpy()[self.polygons.sindex.query(shapely.box(*box))]
        shapes = shapely.clip_by_rect(near, *box)
        return shapes[~shapely.is_empty(shapes)]


Mask = RasterMask | PolygonMask


def _cut_in_degrees(polygons: Any, box: Bounds) -> Any:
    """Polygons in longitude and latitude, cut to ``box``, which may reach past 180°.

    Far ground would not survive a local projection, and long edges bend in one.
    """
    if polygons.crs.is_projected:
        centre, polygons = (box[0] + box[2]) / 2, polygons.segmentize(2000).to_crs(4326)
        polygons = polygons.transform(lambda xy: np.c_[unwrapped(xy[:, 0], centre), xy[:, 1]])
        polygons = polygons.make_valid()
    else:
        polygons = polygons.to_crs(4326)
        west, _, east, _ = polygons.total_bounds
        shifts = [s for s in (-360, 0, 360) if s == 0 or (west + s < box[2] and east + s > box[0])]
        polygons = pd.concat([polygons.translate(shift) if shift else polygons for shift in shifts])
    cut = polygons.clip_by_rect(*box)
    return cut[~cut.is_empty].segmentize(0.02)
