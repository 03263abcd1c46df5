"""The (y, x) arrays beside the coherence: the mask, and the lookups of radar geometry."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from affine import Affine

from dpm.core.errors import InputError
from dpm.core.scheduler import run_tasks
from dpm.sources.layers import OpenFiles, reading
from dpm.sources.records import Lookup, Pair, ProducerMask
from dpm.stack.area import Area
from dpm.stack.catalogue import PLANES
from dpm.stack.chunks import (
    CHUNK,
    ChunkedArray,
    Location,
    chunk_key,
    chunk_of,
    chunk_shape,
    write_chunk,
)
from dpm.stack.filling import gdal_settings, usable
from dpm.stack.geocode import extent_of, joined
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.masks import PolygonMask, RasterMask
from dpm.stack.placement import Bounds, crop, unwrapped


@dataclass(frozen=True)
class Planes:
    """What the arrays are made from. ``shared`` are the producer masks of every pair."""

    grid: Grid
    lookup: Lookup | None
    shared: tuple[ProducerMask, ...]
    masks: tuple[RasterMask | PolygonMask, ...]

    @property
    def names(self) -> tuple[str, ...]:
        masked = ("keep",) if self.shared or self.masks else ()
        return masked + (Lookup._fields if self.lookup else ())

    def write(self, location: Location) -> int | None:
        """Store the arrays, and count the pixels kept if there is a mask."""
        if not self.names:
            return None
        bands: dict[int, list[Window]] = {}
        for window in windows(self.grid.shape, CHUNK):
            bands.setdefault(window[0].start, []).append(window)
        with gdal_settings():
            kept = run_tasks(partial(self._write_band, location), bands.values(), "Placing masks")
        return sum(kept) if "keep" in self.names else None

    def _write_band(self, location: Location, band: list[Window]) -> int:
        kept = 0
        with gdal_settings(), OpenFiles() as files:
            for window in band:
                arrays = {}
                if self.lookup:
                    lookups = _read_lookup(self.lookup, files, _in_source(self.grid, window))
                    arrays = dict(zip(Lookup._fields, lookups, strict=True))
                if "keep" in self.names:
                    arrays["keep"] = self._keep(files, window, arrays).astype(np.uint8)
                    kept += int(np.count_nonzero(arrays["keep"]))
                for name, values in arrays.items():
                    write_chunk(
                        location,
                        chunk_key(name, *chunk_of(window)),
                        values,
                        chunk_shape(self.grid.shape),
                    )
        return kept

    def _keep(self, files: OpenFiles, window: Window, lookups: dict[str, np.ndarray]) -> np.ndarray:
        keep = np.ones(crop(self.grid, window).shape, bool)
        for producer_mask in self.shared:
            keep &= usable(producer_mask, self.grid, files, window)
        for mask in self.masks:
            if not self.lookup:
                keep &= mask.on(self.grid, window)
            elif not mask.is_georeferenced:
                source = Grid(self.lookup.latitude.header.shape, Affine.identity(), None)
                keep &= mask.on(source, _in_source(self.grid, window))
            elif (keep := keep & ~np.isnan(lookups["latitude"])).any():
                latitude, longitude = (lookups[name][keep].astype(float) for name in Lookup._fields)
                keep[keep.copy()] = mask.at(unwrapped(longitude, longitude[0]), latitude)
        return keep


def radar_grid(pairs: Sequence[Pair], area: Area | None) -> tuple[Grid, Lookup | None]:
    """The grid of pairs without a CRS, cut to the rows and columns that ``area`` touches."""
    lookups = list(dict.fromkeys(pair.lookup for pair in pairs if pair.lookup))
    placed = [pair for pair in pairs if pair.lookup] or pairs
    shape = Counter(pair.layer.header.shape for pair in placed).most_common(1)[0][0]
    check_radar_shape(pairs, shape)
    for pair in pairs:
        if not pair.layer.header.transform.almost_equals(pairs[0].layer.header.transform):
            raise InputError(
                f"{pair.layer.name} and {pairs[0].layer.name} have different coordinates and no "
                "CRS. Name a raster in their CRS with --like, so that they can be aligned."
            )
    grid, lookup = Grid(shape, Affine.identity(), None), next(iter(lookups), None)
    for other in lookups[1:]:
        with OpenFiles() as files:
            _compare(
                other,
                grid,
                _read_lookup(lookups[0], files, _middle_row(grid)),
                lookups[0].latitude.name,
            )
    if area is None:
        return grid, lookup
    if lookup is None:
        raise InputError(
            f"--aoi cannot be placed, since {pairs[0].layer.name} has neither a CRS nor latitude "
            "and longitude lookups. Georeference it with --like, or drop --aoi."
        )
    return crop(grid, _window_in(area, lookup)), lookup


def check_radar_shape(pairs: Sequence[Pair], shape: tuple[int, ...]) -> None:
    for pair in pairs:
        if pair.layer.header.shape != shape:
            raise InputError(
                "{} has {} × {} pixels where the other pairs have {} × {}. ".format(
                    pair.layer.name, *pair.layer.header.shape, *shape
                )
                + "Without a CRS it cannot be aligned: process it again with the same bursts, "
                "or leave it out with --exclude."
            )


def check_stored_geometry(lookup: Lookup, location: Location, grid: Grid) -> None:
    """Refuse new radar pixels that do not show the same ground as a stack's."""
    stored = [
        ChunkedArray(location, name, grid.shape, PLANES[name]).read(_middle_row(grid))
        for name in Lookup._fields
    ]
    _compare(lookup, grid, stored, location.name)


def _compare(lookup: Lookup, grid: Grid, expected: Sequence[np.ndarray], name: str) -> None:
    with OpenFiles() as files:
        found = _read_lookup(lookup, files, _in_source(grid, _middle_row(grid)))
    if (np.abs(np.subtract(found, expected)) > 1e-4).any():
        raise InputError(
            f"{lookup.latitude.name} and {name} describe different radar geometries, which cannot "
            "be stacked pixel by pixel. Use geocoded coherence, or pairs coregistered to one "
            "reference."
        )


def _middle_row(grid: Grid) -> Window:
    return slice(grid.shape[0] // 2, grid.shape[0] // 2 + 1), slice(0, grid.shape[1])


def _in_source(grid: Grid, window: Window) -> Window:
    rows, columns = (
        slice(part.start + round(offset), part.stop + round(offset))
        for part, offset in zip(window, (grid.transform.f, grid.transform.c), strict=True)
    )
    return rows, columns


def _read_lookup(lookup: Lookup, files: OpenFiles, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude, NaN where the producer left zeros or nonsense."""
    values = []
    for layer in lookup:
        with reading(layer.name):
            values.append(layer.read(files, window).astype(float))
    latitude, longitude = values
    valid = (
        (latitude != 0) & (longitude != 0) & (np.abs(latitude) <= 90) & (np.abs(longitude) <= 540)
    )
    latitude, longitude = (np.where(valid, part, np.nan) for part in values)
    return latitude.astype(np.float32), unwrapped(longitude).astype(np.float32)


def _window_in(area: Area, lookup: Lookup) -> Window:
    shape, (west, south, east, north) = lookup.latitude.header.shape, area.lonlat
    rows, columns = np.zeros(shape[0], bool), np.zeros(shape[1], bool)
    extents: list[Bounds] = []
    with gdal_settings(), OpenFiles() as files:
        for window in windows(shape, CHUNK):
            latitude, longitude = _read_lookup(lookup, files, window)
            x = unwrapped(longitude, (west + east) / 2)
            inside = (x >= west) & (x <= east) & (latitude >= south) & (latitude <= north)
            rows[window[0]] |= inside.any(axis=1)
            columns[window[1]] |= inside.any(axis=0)
            extents += filter(None, [extent_of(longitude, latitude)])
    if not rows.any():
        raise area.misses(joined(extents) or (0, 0, 0, 0))
    top, left = rows.argmax(), columns.argmax()
    return slice(int(top), len(rows) - int(rows[::-1].argmax())), slice(
        int(left), len(columns) - int(columns[::-1].argmax())
    )
