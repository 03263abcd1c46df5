"""The classes as a Google Earth overlay, tiled so that a full frame stays quick to open."""

import io
import math
from collections.abc import Iterator
from functools import partial
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.roi import scaled_down_roi
from PIL import Image, ImageDraw, ImageFont
from rasterio.features import shapes, sieve
from rasterio.transform import from_bounds

from dpm.core.atomic import PathLike, atomic_output
from dpm.core.graphs import compute, load
from dpm.core.tiles import Window, on_tiles, on_window, windows
from dpm.detect.classes import DamageClass
from dpm.geo.grid import LONLAT, bounds_in, pixel_metres, to_lonlat, window_under
from dpm.geo.longitudes import unwrapped, usual_bounds
from dpm.geo.warp import read_onto
from dpm.products.geotiff import WINDOW, MapLike, georeferenced_grid, open_map
from dpm.products.markup import render
from dpm.products.overviews import halvings_to_fit, pyramid
from dpm.products.palette import CLASS_COLOURS, FLAGGED, colour_table, legend_label
from dpm.products.wording import CAVEAT, printable

OVERLAY = 2048  # every graphics card takes a texture of this size
_SHOWN_FROM = OVERLAY * 3 // 8  # screen pixels across a tile when it takes over from its parent
_FACTS = {"event": "Event", "event_pair": "Radar pair", "model": "Model"}


def write_kmz(damage_map: MapLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write yellow-to-red classes, grey for "cannot tell", a legend and the mapped outline."""
    dataset = open_map(damage_map)
    grid, tags = georeferenced_grid(dataset, "Google Earth"), dataset.attrs
    finest = _lonlat_grid(grid)
    top_level = halvings_to_fit(finest.shape, OVERLAY)
    with atomic_output(path, overwrite=overwrite) as staged, ZipFile(staged, "w") as archive:
        levels = _class_levels(dataset, grid, top_level)
        tiles = [tile for n, each in enumerate(levels) for tile in _tiles(each, grid, finest, n)]
        drawn = compute([tile["task"] for tile in tiles], "Drawing")
        images = {tile["name"]: png for tile, png in zip(tiles, drawn, strict=True) if png}
        facts = [f"{label}: {tags[key]}" for key, label in _FACTS.items() if tags.get(key)]
        document = render(
            "doc.kml",
            paragraphs=map(printable, [*facts, str(tags.get("scene_statement", "")), CAVEAT]),
            tiles=[tile for tile in tiles if tile["name"] in images],
            outline=_outline(load("Drawing", levels[-1])[0], grid.zoom_out(1 << top_level)),
            top_level=top_level,
            shown_from=_SHOWN_FROM,
        )
        # Google Earth reads the first KML file of the archive.
        for name, data in {"doc.kml": document, "legend.png": _legend(), **images}.items():
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED)


def _tiles(classes: da.Array, grid: GeoBox, finest: GeoBox, level: int) -> Iterator[dict[str, Any]]:
    source, target = grid.zoom_out(1 << level), finest.zoom_out(1 << level)
    for rows, columns in windows(target.shape, OVERLAY):
        if under := window_under(source, tile := target[rows, columns], margin=1):
            yield {
                "name": f"tiles/{level}_{rows.start // OVERLAY}_{columns.start // OVERLAY}.png",
                "level": level,
                "box": _box(tile),
                # Edge tiles claim a whole tile's region, so that all change level at one zoom.
                "region": _box(tile.crop((OVERLAY, OVERLAY))),
                "task": on_window(partial(_draw, source[under], tile), under, classes),
            }


def _lonlat_grid(grid: GeoBox) -> GeoBox:
    """A north-up grid in degrees, fine enough that every pixel of ``grid`` shows on it."""
    west, south, east, north = bounds_in(grid)
    width, height = east - west, north - south
    if grid.crs == LONLAT:  # Google Earth blurs large pixels
        rows, columns = np.multiply(grid.shape, np.clip(OVERLAY // max(grid.shape), 1, 8))
    else:
        shrink = math.cos(math.radians(np.clip(0, south, north)))
        degrees = min(pixel_metres(grid)) / 111_700
        # From √2 samples a pixel, one falls inside it however the grids are turned.
        zoom = np.clip((OVERLAY - 1) * degrees / max(width * shrink, height), 1.5, 8)
        rows, columns = (math.ceil(span * zoom / degrees) for span in (height, width * shrink))
    return GeoBox((rows, columns), from_bounds(west, south, east, north, columns, rows), LONLAT)


def _class_levels(dataset: xr.Dataset, grid: GeoBox, top_level: int) -> list[da.Array]:
    """The classes at full resolution and after each halving."""
    score, classes = dataset["score"].data, dataset["classes"].data
    levels = [np.empty(grid.zoom_out(2 << n).shape.yx, np.uint8) for n in range(top_level)]

    def shrink(window: Window, *layers: np.ndarray) -> tuple[Window, list[np.ndarray]]:
        return window, [view.classes() for view in pyramid(*layers, halvings=top_level)]

    tasks = on_tiles(shrink, WINDOW, score, classes) if levels else []
    for window, parts in compute(tasks, "Halving"):
        for n, part in enumerate(parts):
            levels[n][scaled_down_roi(window, 2 << n)] = part
    return [classes, *(da.from_array(level, WINDOW, name=False) for level in levels)]


def _draw(source: GeoBox, tile: GeoBox, classes: np.ndarray) -> bytes | None:
    """A PNG of the classes on ``tile``, unless it has no data."""
    values = read_onto(classes.__getitem__, source, tile, nodata=np.uint8(DamageClass.NO_DATA))
    if (values == DamageClass.NO_DATA).all():
        return None
    image = Image.fromarray(values)
    image.putpalette(colour_table().tobytes(), "RGBA")
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _box(tile: GeoBox) -> dict[str, float]:
    west, south, east, north = usual_bounds(tile.boundingbox.bbox)
    return {"north": north, "south": max(south, -90), "east": east, "west": west}


def _outline(classes: np.ndarray, grid: GeoBox) -> Iterator[str]:
    """Clear ground means "no change" only inside this line."""
    step = math.ceil(max(classes.shape) / 512)
    mapped = (classes[::step, ::step] != DamageClass.NO_DATA).astype(np.uint8)
    if mapped.size > 4096:
        mapped = sieve(mapped, 16)
    for polygon, _ in shapes(mapped, mapped.astype(bool)):
        for ring in polygon["coordinates"]:
            corners = np.minimum(np.array(ring) * step, classes.shape[::-1])
            lon, lat = to_lonlat(grid, *corners.T)
            yield " ".join(f"{x:.6f},{y:.6f}" for x, y in zip(unwrapped(lon), lat, strict=True))


def _legend() -> bytes:
    kinds = (*reversed(FLAGGED), DamageClass.CANNOT_TELL)
    image = Image.new("RGB", (250, 160), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    draw.text((10, 8), "Damage proxy map", "black", font)
    for index, kind in enumerate(kinds):
        top = 34 + 24 * index
        draw.rectangle((10, top, 28, top + 16), CLASS_COLOURS[kind][:3])
        draw.text((36, top), legend_label(kind), "black", font)
    draw.text((10, 134), "Not verified on the ground", "dimgray", font)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
