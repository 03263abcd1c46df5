"""QGIS styles (QML) for the score, class, building and zone layers."""

from dpm.detect.classes import THRESHOLDS, DamageClass
from dpm.products.markup import render
from dpm.products.palette import CLASS_COLOURS, FLAGGED, Colour, legend_label
from dpm.products.wording import printable

_DARKEST_SCORE, _DARKEST_COLOUR = 8.0, (140, 0, 0, 255)
_CLEAR, _NAVY, _GREY = (0, 0, 0, 0), (31, 58, 95, 255), (128, 128, 128, 255)
_BUILDING_PAINT: dict[DamageClass, tuple[Colour, Colour]] = {
    **{kind: (CLASS_COLOURS[kind], CLASS_COLOURS[kind]) for kind in reversed(FLAGGED)},
    DamageClass.NO_CHANGE: ((255, 255, 255, 255), (107, 155, 209, 255)),
    DamageClass.CANNOT_TELL: (_GREY, _GREY),
    DamageClass.NO_DATA: (_CLEAR, (190, 190, 190, 255)),
}


def score_style() -> str:
    """Clear up to the first class, then yellow to red."""
    steps = [(THRESHOLDS[0] - 1e-6, (*CLASS_COLOURS[FLAGGED[0]][:3], 0), "Not flagged")]
    steps += [(THRESHOLDS[kind - 1], CLASS_COLOURS[kind], legend_label(kind)) for kind in FLAGGED]
    steps += [(_DARKEST_SCORE, _DARKEST_COLOUR, f"Score {_DARKEST_SCORE:g} or more")]
    return render("score.qml", low=THRESHOLDS[0], high=_DARKEST_SCORE, steps=steps)


def class_style() -> str:
    return render("classes.qml", colours=CLASS_COLOURS)


def building_style(*, points: bool) -> str:
    """By class, with the strongest drawn on top and outlined so that it shows from afar."""
    return render("buildings.qml", paint=_BUILDING_PAINT, points=points)


def zone_style(name_column: str | None) -> str:
    """Outlines with names, so that buildings and rasters show through."""
    return render("zones.qml", column=printable(name_column or ""), colour=_NAVY)
