"""The classes as a Google Earth overlay, tiled so that a full frame stays quick to open."""

import html
import io
import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import xarray as xr
from affine import Affine
from PIL import Image, ImageDraw, ImageFont
from rasterio.features import shapes, sieve

from dpm.core.atomic import PathLike, atomic_output
from dpm.detect.classes import DamageClass
from dpm.products import ground
from dpm.products.geotiff import WINDOW, MapLike, georeferenced_grid, open_map
from dpm.products.lazy import in_threads
from dpm.products.overviews import View, coarser_window
from dpm.products.palette import CLASS_COLOURS, FLAGGED, colour_table, indexed_png, legend_label
from dpm.products.wording import CAVEAT, printable
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.placement import crop, unwrapped

TILE = 2048  # every graphics card takes a texture of this size
_SHOWN_FROM = TILE * 3 // 8  # screen pixels across a tile when it takes over from its parent


def write_kmz(damage_map: MapLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write yellow-to-red classes, grey for "cannot tell", a legend and the mapped outline."""
    dataset = open_map(damage_map)
    grid = georeferenced_grid(dataset, "Google Earth")
    finest = _lonlat_grid(grid)
    top_level = max(0, math.ceil(math.log2(max(finest.shape) / TILE)))
    root, document = _document(dataset.attrs)
    with atomic_output(path, overwrite=overwrite) as staged, ZipFile(staged, "w") as archive:
        pyramid = _class_pyramid(dataset, top_level)
        images = {"legend.png": _legend()}
        folder = _add(document, "Folder", name="Damage classes", styleUrl="#folded")
        for level, classes in enumerate(pyramid):
            for name, tile, image in _tiles(classes, ground.coarser(grid, level), finest, level):
                images[name] = image
                _add_overlay(folder, name, tile, level, top_level)
        _add_outline(document, np.asarray(pyramid[-1]), ground.coarser(grid, top_level))
        _add_legend(document)
        # Google Earth reads the first KML file of the archive.
        archive.writestr("doc.kml", tostring(root, "utf-8", xml_declaration=True), ZIP_DEFLATED)
        for name, image in images.items():
            archive.writestr(name, image)


def _lonlat_grid(grid: Grid) -> Grid:
    """A north-up grid in degrees, fine enough that every pixel of ``grid`` shows on it."""
    if grid.crs == ground.LONLAT and grid.transform.e < 0:
        west, north = map(float, ground.to_lonlat(grid, 0, 0))
        exact = Affine(grid.transform.a, 0, west, 0, grid.transform.e, north)
        zoom = int(np.clip(TILE // max(grid.shape), 1, 8))  # Google Earth blurs large pixels
        shape = (grid.shape[0] * zoom, grid.shape[1] * zoom)
        return Grid(shape, exact @ Affine.scale(1 / zoom), ground.LONLAT)
    lon, lat = ground.to_lonlat(grid, *ground.lattice(grid))
    west, north, width, height = lon.min(), lat.max(), np.ptp(lon), np.ptp(lat)
    shrink = math.cos(math.radians(np.abs(lat).min()))
    degrees = min(ground.central_pixel_metres(grid)) / 111_700
    # From √2 samples a pixel, one falls inside it however the grids are turned.
    zoom = np.clip((TILE - 1) * degrees / max(width * shrink, height), 1.5, 8)
    rows, columns = (math.ceil(span * zoom / degrees) for span in (height, width * shrink))
    transform = Affine(width / columns, 0, west, 0, -height / rows, north)
    return Grid((rows, columns), transform, ground.LONLAT)


def _class_pyramid(dataset: xr.Dataset, top_level: int) -> list[xr.DataArray | np.ndarray]:
    grid = Grid.of(dataset)
    levels = [np.empty(ground.coarser(grid, n + 1).shape, np.uint8) for n in range(top_level)]

    def shrink(window: Window) -> None:
        view = View.of(dataset["score"][window].values, dataset["classes"][window].values)
        for level, classes in enumerate(levels, 1):
            view = view.halved()
            classes[coarser_window(window, level)] = view.classes()

    if levels:
        list(in_threads(shrink, windows(grid.shape, WINDOW)))
    return [dataset["classes"], *levels]


def _tiles(
    classes: xr.DataArray | np.ndarray, grid: Grid, finest: Grid, level: int
) -> Iterator[tuple[str, Grid, bytes]]:
    target = ground.coarser(finest, level)

    def draw(window: Window) -> tuple[str, Grid, bytes] | None:
        tile = crop(target, window)
        (image,) = ground.regrid([classes], grid, tile)
        if (image == DamageClass.NO_DATA).all():
            return None
        name = f"tiles/{level}_{window[0].start // TILE}_{window[1].start // TILE}.png"
        return name, tile, indexed_png(image, colour_table())

    return filter(None, in_threads(draw, windows(target.shape, TILE)))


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


def _add_overlay(folder: Element, name: str, tile: Grid, level: int, top_level: int) -> None:
    overlay = _add(folder, "GroundOverlay", name=name)
    if top_level:
        # Edge tiles claim a whole tile's region, so that all change level at the same zoom.
        region = _add(overlay, "Region")
        _add(region, "LatLonAltBox", **_box(Grid((TILE, TILE), tile.transform, tile.crs)))
        _add(
            region,
            "Lod",
            minLodPixels=_SHOWN_FROM if level < top_level else 0,
            maxLodPixels=round(2.4 * _SHOWN_FROM) if level else -1,  # overlap, never a gap
        )
    SubElement(overlay, "drawOrder").text = str(top_level - level)
    _add(overlay, "Icon", href=name)
    _add(overlay, "LatLonBox", **_box(tile))


def _box(tile: Grid) -> dict[str, float]:
    west, south, east, north = tile.bounds
    turn = float(unwrapped(west)) - west
    return {"north": north, "south": max(south, -90), "east": east + turn, "west": west + turn}


def _add_outline(document: Element, classes: np.ndarray, grid: Grid) -> None:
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
            lon, lat = ground.to_lonlat(grid, *corners.T)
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
