"""QGIS styles (QML) for the score and class rasters."""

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
