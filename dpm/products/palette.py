"""The colours and legend wording that every product shares."""

import numpy as np

from dpm.detect.classes import THRESHOLDS, DamageClass

Colour = tuple[int, int, int, int]

CLASS_COLOURS: dict[DamageClass, Colour] = {
    DamageClass.NO_CHANGE: (255, 255, 255, 0),
    DamageClass.POSSIBLE: (255, 221, 0, 255),
    DamageClass.LIKELY: (255, 136, 0, 255),
    DamageClass.VERY_LIKELY: (220, 0, 0, 255),
    DamageClass.CANNOT_TELL: (128, 128, 128, 170),
    DamageClass.NO_DATA: (0, 0, 0, 0),
}
FLAGGED = (DamageClass.POSSIBLE, DamageClass.LIKELY, DamageClass.VERY_LIKELY)


def legend_label(kind: DamageClass) -> str:
    if kind in FLAGGED:
        return f"{kind.label.capitalize()} (score > {THRESHOLDS[kind - 1]})"
    return kind.label.capitalize()


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour[:3]).hex()


def colour_table() -> np.ndarray:
    """uint8 (256, 4): ``colour_table()[classes]`` is an RGBA image."""
    table = np.zeros((256, 4), np.uint8)
    table[list(CLASS_COLOURS)] = list(CLASS_COLOURS.values())
    return table
