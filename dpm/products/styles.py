"""QGIS styles (QML) for the score, class, building and zone layers."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dpm.detect.classes import THRESHOLDS, DamageClass
from dpm.products.palette import (
    CLASS_COLOURS,
    DARKEST_COLOUR,
    DARKEST_SCORE,
    FLAGGED,
    Colour,
    hex_colour,
    legend_label,
)
from dpm.products.wording import printable

_CLEAR, _NAVY, _GREY = (0, 0, 0, 0), (31, 58, 95, 255), (128, 128, 128, 255)
_BUILDING_PAINT: dict[DamageClass, tuple[Colour, Colour]] = {
    **{kind: (CLASS_COLOURS[kind], CLASS_COLOURS[kind]) for kind in reversed(FLAGGED)},
    DamageClass.NO_CHANGE: ((255, 255, 255, 255), (107, 155, 209, 255)),
    DamageClass.CANNOT_TELL: (_GREY, _GREY),
    DamageClass.NO_DATA: (_CLEAR, (190, 190, 190, 255)),
}


def score_style() -> str:
    """Clear up to the first class, then yellow to red."""
    low, high = str(THRESHOLDS[0]), str(DARKEST_SCORE)
    root, renderer = _raster_style(
        "singlebandpseudocolor", classificationMin=low, classificationMax=high
    )
    ramp = SubElement(
        SubElement(renderer, "rastershader"),
        "colorrampshader",
        colorRampType="INTERPOLATED",
        clip="0",
        minimumValue=low,
        maximumValue=high,
    )
    clear = (*CLASS_COLOURS[DamageClass.POSSIBLE][:3], 0)
    _entry(ramp, "item", THRESHOLDS[0] - 1e-6, clear, "Not flagged")
    for kind, threshold in zip(FLAGGED, THRESHOLDS, strict=True):
        _entry(ramp, "item", threshold, CLASS_COLOURS[kind], legend_label(kind))
    _entry(ramp, "item", DARKEST_SCORE, DARKEST_COLOUR, f"Score {DARKEST_SCORE:g} or more")
    SubElement(ramp, "rampLegendSettings", useContinuousLegend="0")
    return _text(root)


def class_style() -> str:
    root, renderer = _raster_style("paletted")
    palette = SubElement(renderer, "colorPalette")
    for kind, colour in CLASS_COLOURS.items():
        if kind != DamageClass.NO_DATA:
            _entry(palette, "paletteEntry", int(kind), colour, legend_label(kind))
    return _text(root)


def building_style(*, points: bool) -> str:
    """By class, with the strongest drawn on top and outlined so that it shows from afar."""
    root = Element("qgis", version="3.22")
    renderer = SubElement(
        root, "renderer-v2", type="categorizedSymbol", attr="dpm_class", symbollevels="1"
    )
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, (kind, (fill, outline)) in enumerate(_BUILDING_PAINT.items()):
        label = legend_label(kind)
        SubElement(
            categories,
            "category",
            value=str(int(kind)),
            symbol=str(index),
            label=label,
            render="true",
        )
        level = len(_BUILDING_PAINT) - index
        _symbol(symbols, index, fill, outline, width=0.2, level=level, points=points)
    return _text(root)


def zone_style(name_column: str | None) -> str:
    """Outlines with names, so that buildings and rasters show through."""
    root = Element("qgis", version="3.22", labelsEnabled="1")
    renderer = SubElement(root, "renderer-v2", type="singleSymbol")
    _symbol(SubElement(renderer, "symbols"), 0, _CLEAR, _NAVY, width=0.5, level=0, points=False)
    if name_column:
        settings = SubElement(SubElement(root, "labeling", type="simple"), "settings")
        text = {"fieldName": printable(name_column), "isExpression": "0", "fontSize": "10"}
        text["fontWeight"] = "75"
        style = SubElement(settings, "text-style", text, textColor=_rgba(_NAVY))
        SubElement(style, "text-buffer", bufferDraw="1", bufferSize="1", bufferNoFill="0")
        SubElement(settings, "placement", placement="4")
        SubElement(settings, "rendering", drawLabels="1")
    return _text(root)


def _symbol(
    parent: Element,
    name: int,
    fill: Colour,
    outline: Colour,
    *,
    width: float,
    level: int,
    points: bool,
) -> None:
    kind, painter = ("marker", "SimpleMarker") if points else ("fill", "SimpleFill")
    symbol = SubElement(parent, "symbol", name=str(name), type=kind, alpha="1")
    layer = SubElement(symbol, "layer", {"class": painter, "pass": str(level), "enabled": "1"})
    options = SubElement(layer, "Option", type="Map")
    paint = {"color": _rgba(fill), "outline_color": _rgba(outline), "outline_width": str(width)}
    for key, value in paint.items():
        SubElement(options, "Option", name=key, value=value, type="QString")


def _rgba(colour: Colour) -> str:
    return ",".join(map(str, colour))


def _raster_style(kind: str, **settings: str) -> tuple[Element, Element]:
    root = Element("qgis", version="3.22")
    settings |= {"type": kind, "band": "1", "opacity": "1", "alphaBand": "-1"}
    return root, SubElement(SubElement(root, "pipe"), "rasterrenderer", settings)


def _entry(parent: Element, tag: str, value: float, colour: Colour, label: str) -> None:
    SubElement(
        parent, tag, value=str(value), color=hex_colour(colour), alpha=str(colour[3]), label=label
    )


def _text(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode") + "\n"
