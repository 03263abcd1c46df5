"""Known damage on a map's grid: 1 damaged, 0 undamaged, NaN unknown."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rasterio.enums import Resampling

from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.products import ground
from dpm.products.cog import GDAL_ERRORS, open_raster, read_bands
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.masks import PolygonMask
from dpm.stack.placement import crop, window_under

if TYPE_CHECKING:
    import geopandas as gpd

    from dpm.detect.labels import Labels

_SOURCE_SIDE = 2048


class RasterTruth:
    """A raster of 0 and one other value. Any damage in a finer raster marks the map's pixel."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid, self.seen = path, grid, set[float]()
        try:
            with open_raster(path) as raster:
                self.source = Grid(raster.shape, raster.transform, raster.crs or None)
                self.nodata, bands = raster.nodata, raster.count
        except GDAL_ERRORS as error:
            raise InputError(f"Cannot read {path} ({error}). Check --truth.") from error
        if bands != 1:
            raise InputError(f"{path} has {bands} bands. Give one that is 1 where damaged.")
        if self.nodata == 0:
            log.info("%s marks 0 as nodata. It is read as undamaged.", path)
            self.nodata = None
        self.aligned, self.fineness = self.source == grid, 1.0
        if self.source.crs and grid.crs:
            sizes = [math.prod(ground.central_pixel_metres(g)) for g in (grid, self.source)]
            self.fineness = max(1, math.sqrt(sizes[0] / sizes[1]))
        elif self.source.shape == grid.shape:
            self.aligned = True
        else:
            raise InputError(
                f"{path} has {self.source.shape} pixels and the map has {grid.shape}. "
                "Where either has no coordinate system, they must be the same size."
            )

    def on(self, window: Window) -> np.ndarray:
        if self.aligned:
            return self._read(window)
        target = crop(self.grid, window)
        truth = np.full(target.shape, np.nan, np.float32)
        for part in windows(target.shape, math.ceil(_SOURCE_SIDE / self.fineness)):
            if under := window_under(self.source, tile := crop(target, part), margin=1):
                method = Resampling.max if self.fineness > 1.5 else Resampling.nearest
                truth[part] = ground.warp(self._read(under), crop(self.source, under), tile, method)
        return truth

    def _read(self, window: Window) -> np.ndarray:
        values = read_bands(self.path, [1], window)[0]
        known = ~np.isnan(values) & (values != self.nodata)
        self.seen |= set(np.unique(values[known & (values != 0)])[:5].tolist())
        if len(self.seen) > 1 or min(self.seen, default=1) < 0:
            raise InputError(
                f"{self.path} holds {', '.join(f'{v:g}' for v in sorted(self.seen))}, and it is "
                "unclear which mean damage. Use 1 for damaged, 0 for undamaged, else nodata."
            )
        return np.where(known, values != 0, np.float32(np.nan))


class LabelTruth:
    """Damage from ``min_grade`` up. Places with a lesser grade or none are left out.

    Undamaged ground is the assessed area, or the whole map if ``all_assessed``, together with
    the places graded intact.
    """

    def __init__(self, labels: "Labels", grid: Grid, min_grade: int, *, all_assessed: bool) -> None:
        from dpm.detect.labels import Grade

        places, grades = labels.places, labels.grades
        damaged, intact = grades >= min_grade, grades == Grade.INTACT
        self.grid, self.background = grid, 0 if all_assessed else np.nan
        self.coats = [  # later ones cover earlier ones
            (_Shapes(labels.assessed, grid), 0),
            (_Shapes(labels.skipped, grid), np.nan),
            (_Shapes(places[intact], grid, points=True), 0),
            (_Shapes(places[~damaged & ~intact], grid, points=True), np.nan),
            (_Shapes(places[damaged], grid, points=True), 1),
        ]

    def on(self, window: Window) -> np.ndarray:
        truth = np.full(crop(self.grid, window).shape, self.background, np.float32)
        for shapes, value in self.coats:
            truth[shapes.on(window)] = value
        return truth


class _Shapes:
    """Pixels centred inside polygons. With ``points``, each shape marks one pixel at least."""

    def __init__(self, shapes: "gpd.GeoSeries", grid: Grid, *, points: bool = False) -> None:
        parts = shapes.make_valid().explode().explode()
        polygons = parts[parts.geom_type == "Polygon"]
        self.grid, self.polygons = grid, PolygonMask("", polygons) if len(polygons) else None
        spots = parts[: len(parts) * points].representative_point().get_coordinates()
        self.columns, self.rows = np.floor(ground.to_pixels(grid, spots.x, spots.y, ground.LONLAT))

    def on(self, window: Window) -> np.ndarray:
        shape = crop(self.grid, window).shape
        marked = self.polygons.on(self.grid, window) if self.polygons else np.zeros(shape, bool)
        rows, columns = self.rows - window[0].start, self.columns - window[1].start
        inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        marked[rows[inside].astype(int), columns[inside].astype(int)] = True
        return marked
