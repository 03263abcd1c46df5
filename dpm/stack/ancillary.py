"""The layers beside the coherence: the mask, and the geolocation arrays of radar geometry."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from dpm.core.errors import InputError
from dpm.core.graphs import load
from dpm.core.tiles import TILE, Window, from_windows
from dpm.geo.area import Area
from dpm.geo.geocode import Geocoder
from dpm.geo.layers import OpenFiles
from dpm.geo.longitudes import unwrapped
from dpm.geo.masks import Mask
from dpm.sources.records import Geolocation, Pair, ProducerMask
from dpm.stack.mosaic import gdal_settings, usable

_STRIP = (TILE, 8 * TILE)  # wide, so that a striped file is decoded few times


def ancillary_layers(
    grid: GeoBox, pairs: Sequence[Pair], shared: Sequence[ProducerMask], masks: Sequence[Mask]
) -> dict[str, da.Array]:
    """``keep``, and ``latitude`` and ``longitude``, if any. ``shared`` masks cover every pair."""
    geolocation = next((pair.geolocation for pair in pairs if pair.geolocation), None)
    layers = {}
    if grid.crs is None and geolocation:
        layers = dict(zip(Geolocation._fields, read_geolocation(geolocation, grid), strict=True))
    if shared or masks:
        whole = grid if grid.crs else pairs[0].layer.grid
        on_grid = [mask.placed(whole) for mask in masks if not (layers and mask.crs)]
        keep = from_windows(partial(_keep, grid, shared, on_grid), grid.shape, bool, _STRIP)
        for mask in (mask for mask in masks if layers and mask.crs):
            points = layers["longitude"], layers["latitude"]
            keep &= da.map_blocks(partial(_keep_points, mask), *points, meta=keep._meta)
        layers["keep"] = keep.astype(np.uint8)
    return layers


def _keep(
    grid: GeoBox, shared: Sequence[ProducerMask], masks: Sequence[Mask], window: Window
) -> np.ndarray:
    with gdal_settings(), OpenFiles() as files:
        parts = [usable(mask, files, grid[window]) for mask in shared]
        parts += [mask.on(grid[window]) for mask in masks]
    return np.all([np.ones(grid[window].shape.yx, bool), *parts], axis=0)


def _keep_points(mask: Mask, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    if (keep := ~np.isnan(latitude)).any():
        keep[keep.copy()] = mask.at(longitude[keep].astype(float), latitude[keep].astype(float))
    return keep


def read_geolocation(geolocation: Geolocation, grid: GeoBox) -> da.Array:
    """Latitude and longitude under a radar grid, NaN where the producer left zeros or nonsense."""
    source = geolocation.latitude.grid

    def read(window: Window) -> np.ndarray:
        under = source.overlap_roi(grid[window])
        latitude, longitude = (layer.read_floats(under) for layer in geolocation)
        valid = (latitude * longitude != 0) & (np.abs(latitude) <= 90) & (np.abs(longitude) <= 540)
        return np.where(valid, [latitude, unwrapped(longitude)], np.nan).astype(np.float32)

    return from_windows(read, (2, *grid.shape), np.float32, _STRIP)


def radar_grid(pairs: Sequence[Pair], area: Area | None) -> GeoBox:
    """The grid of pairs without a CRS, cut to the rows and columns that ``area`` touches."""
    placed = [pair for pair in pairs if pair.geolocation] or pairs
    check_radar_shape(pairs, Counter(p.layer.header.shape for p in placed).most_common(1)[0][0])
    first, geolocation = pairs[0].layer, placed[0].geolocation
    for pair in pairs:
        if not pair.layer.header.transform.almost_equals(first.header.transform):
            raise InputError(
                f"{pair.layer.name} and {first.name} have different coordinates and no CRS. "
                "Name a raster in their CRS with `like`, so that they can be aligned."
            )
    if geolocation is None:
        if area is None:
            return first.grid
        raise InputError(
            f"`aoi` cannot be placed, since {first.name} has neither a CRS nor latitude and "
            "longitude. Georeference it with `like`, or drop `aoi`."
        )
    arrays = read_geolocation(geolocation, first.grid)
    others = {pair.geolocation for pair in placed} - {geolocation}
    check_geometry(others, first.grid, arrays, geolocation.latitude.name)
    return first.grid if area is None else first.grid[_window_in(area, *arrays)]


def check_radar_shape(pairs: Sequence[Pair], shape: tuple[int, ...]) -> None:
    for pair in pairs:
        if (own := pair.layer.header.shape) != shape:
            raise InputError(
                f"{pair.layer.name} has {own[0]} × {own[1]} pixels where the other pairs have "
                f"{shape[0]} × {shape[1]}. Without a CRS it cannot be aligned: process it again "
                "with the same bursts, or leave it out with `exclude`."
            )


def check_geometry(
    others: set[Geolocation | None], grid: GeoBox, known: da.Array, name: str
) -> None:
    """Refuse radar pixels that do not show the ground of the ``known`` latitude and longitude."""
    for other in filter(None, others):
        difference = (read_geolocation(other, grid) - known)[:, grid.height // 2]
        if (np.abs(load("Comparing geometries", difference)[0]) > 1e-4).any():
            raise InputError(
                f"{other.latitude.name} and {name} describe different radar geometries, which "
                "cannot be stacked pixel by pixel. Use geocoded coherence, or pairs coregistered "
                "to one reference."
            )


def _window_in(area: Area, latitude: da.Array, longitude: da.Array) -> Window:
    west, south, east, north = area.lonlat
    x = unwrapped(longitude, (west + east) / 2)
    inside = (x >= west) & (x <= east) & (latitude >= south) & (latitude <= north)
    rows, columns = map(np.flatnonzero, load("Finding the area", inside.any(1), inside.any(0)))
    if not rows.size:
        arrays = {"latitude": (("y", "x"), latitude), "longitude": (("y", "x"), longitude)}
        raise area.misses(Geocoder(xr.Dataset(arrays)).bounds)
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
