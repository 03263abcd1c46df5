"""The classes as a Google Earth overlay, tiled so that a full frame stays quick to open."""

import html
import io
import math
from functools import partial
from xml.etree.ElementTree import Element, SubElement, tostring
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import dask.array as da
import numpy as np
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.roi import scaled_down_roi
from PIL import Image, ImageDraw, ImageFont
from rasterio.features import shapes, sieve

from dpm.core.atomic import PathLike, atomic_output
from dpm.core.graphs import compute, load
from dpm.core.tiles import Window, on_tiles, on_window, windows
from dpm.detect.classes import DamageClass
from dpm.geo.grid import LONLAT, bounds_in, pixel_metres, to_lonlat, window_under
from dpm.geo.longitudes import turns_from_usual, unwrapped
from dpm.geo.warp import read_onto
from dpm.products.geotiff import WINDOW, MapLike, georeferenced_grid, open_map
from dpm.products.overviews import pyramid
from dpm.products.palette import CLASS_COLOURS, FLAGGED, colour_table, legend_label
from dpm.products.wording import CAVEAT, printable

OVERLAY = 2048  # every graphics card takes a texture of this size
_SHOWN_FROM = OVERLAY * 3 // 8  # screen pixels across a tile when it takes over from its parent


def write_kmz(damage_map: MapLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write yellow-to-red classes, grey for "cannot tell", a legend and the mapped outline."""
    dataset = open_map(damage_map)
    grid = georeferenced_grid(dataset, "Google Earth")
    finest = _lonlat_grid(grid)
    top_level = max(0, math.ceil(math.log2(max(finest.shape) / OVERLAY)))
    root, document = _document(dataset.attrs)
    with atomic_output(path, overwrite=overwrite) as staged, ZipFile(staged, "w") as archive:
        levels, tiles, tasks = _class_levels(dataset, grid, top_level), [], []
        for level, classes in enumerate(levels):
            source, target = grid.zoom_out(1 << level), finest.zoom_out(1 << level)
            for window in windows(target.shape, OVERLAY):
                if under := window_under(source, target[window], margin=1):
                    name = "tiles/{}_{}_{}.png".format(level, *(w.start // OVERLAY for w in window))
                    tiles.append((name, target[window], level))
                    tasks.append(
                        on_window(partial(_draw, source[under], target[window]), under, classes)
                    )
        images = {"legend.png": _legend()}
        folder = _add(document, "Folder", name="Damage classes", styleUrl="#folded")
        for (name, tile, level), image in zip(tiles, compute(tasks, "Drawing"), strict=True):
            if image:
                images[name] = image
                _add_overlay(folder, name, tile, level, top_level)
        _add_outline(document, load("Drawing", levels[-1])[0], grid.zoom_out(1 << top_level))
        _add_legend(document)
        # Google Earth reads the first KML file of the archive.
        for name, data in (
            {"doc.kml": tostring(root, "utf-8", xml_declaration=True)} | images
        ).items():
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED)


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
    return GeoBox(
        (rows, columns), Affine(width / columns, 0, west, 0, -height / rows, north), LONLAT
    )


def _class_levels(dataset: xr.Dataset, grid: GeoBox, top_level: int) -> list[da.Array]:
    """The classes at full resolution and after each halving."""
    score, classes = dataset["score"].data, dataset["classes"].data
    levels = [np.empty(grid.zoom_out(2 << n).shape.yx, np.uint8) for n in range(top_level)]

    def shrink(window: Window, *layers: np.ndarray) -> tuple[Window, list[np.ndarray]]:
        return window, [view.classes() for view in pyramid(*layers, halvings=top_level)]

    for window, parts in compute(
        on_tiles(shrink, WINDOW, score, classes) if levels else [], "Halving"
    ):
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


def _document(attrs: dict[str, str]) -> tuple[Element, Element]:
    facts = [
        f"{label}: {attrs[key]}"
        for key, label in (("event", "Event"), ("event_pair", "Radar pair"), ("model", "Model"))
        if attrs.get(key)
    ]
    paragraphs = [*facts, attrs.get("scene_statement", ""), CAVEAT]
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    # Google Earth reads a description as HTML once the XML is undone, so escape for both.
    description = "".join(f"<p>{html.escape(printable(str(p)))}</p>" for p in paragraphs if p)
    document = _add(root, "Document", name="Damage proxy map", open=1)
    SubElement(document, "Snippet", maxLines="0")
    SubElement(document, "description").text = description
    _add(_add(document, "Style", {"id": "folded"}), "ListStyle", listItemType="checkHideChildren")
    return root, document


def _add_overlay(folder: Element, name: str, tile: GeoBox, level: int, top_level: int) -> None:
    overlay = _add(folder, "GroundOverlay", name=name)
    if top_level:
        # Edge tiles claim a whole tile's region, so that all change level at the same zoom.
        region = _add(overlay, "Region")
        _add(region, "LatLonAltBox", **_box(tile.crop((OVERLAY, OVERLAY))))
        _add(
            region,
            "Lod",
            minLodPixels=_SHOWN_FROM if level < top_level else 0,
            maxLodPixels=round(2.4 * _SHOWN_FROM) if level else -1,  # overlap, never a gap
        )
    SubElement(overlay, "drawOrder").text = str(top_level - level)
    _add(overlay, "Icon", href=name)
    _add(overlay, "LatLonBox", **_box(tile))


def _box(tile: GeoBox) -> dict[str, float]:
    west, south, east, north = tile.boundingbox
    turn = turns_from_usual(west)
    return {"north": north, "south": max(south, -90), "east": east + turn, "west": west + turn}


def _add_outline(document: Element, classes: np.ndarray, grid: GeoBox) -> None:
    """Clear ground means "no change" only inside this line."""
    step = math.ceil(max(classes.shape) / 512)
    mapped = (classes[::step, ::step] != DamageClass.NO_DATA).astype(np.uint8)
    if mapped.size > 4096:
        mapped = sieve(mapped, 16)
    placemark = _add(document, "Placemark", name="Edge of the mapped area")
    _add(_add(placemark, "Style"), "LineStyle", color="ffffffff", width=1.5)
    lines = _add(placemark, "MultiGeometry")
    for polygon, _ in shapes(mapped, mapped.astype(bool)):
        for ring in polygon["coordinates"]:
            corners = np.minimum(np.array(ring) * step, classes.shape[::-1])
            lon, lat = to_lonlat(grid, *corners.T)
            points = (f"{x:.6f},{y:.6f}" for x, y in zip(unwrapped(lon), lat, strict=True))
            _add(lines, "LineString", tessellate=1, coordinates=" ".join(points))


def _add_legend(document: Element) -> None:
    overlay = _add(document, "ScreenOverlay", name="Legend")
    _add(overlay, "Icon", href="legend.png")
    for tag, margin in (("overlayXY", "0"), ("screenXY", "0.02")):
        SubElement(overlay, tag, x=margin, y=margin, xunits="fraction", yunits="fraction")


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


def _add(parent: Element, tag: str, attrs: dict | None = None, /, **children: object) -> Element:
    element = SubElement(parent, tag, attrs or {})
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element
