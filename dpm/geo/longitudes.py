"""Longitudes across 180°. A box that crosses it has its east beyond 180, never below its west."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Bounds = tuple[float, float, float, float]


def unwrapped(longitude: Any, near: float = 0) -> Any:
    """Longitudes moved by whole turns to within 180° of ``near``."""
    with np.errstate(invalid="ignore"):  # a point that cannot be projected is infinite
        return longitude + 360 * np.round((near - longitude) / 360)


def beside(bounds: Bounds, other: Bounds) -> Bounds:
    """``bounds`` moved by whole turns to lie next to ``other``."""
    shift = 360.0 * round((other[0] + other[2] - bounds[0] - bounds[2]) / 720)
    return bounds[0] + shift, bounds[1], bounds[2] + shift, bounds[3]


def turns_from_usual(west: float) -> float:
    """The degrees to add, in whole turns, that bring a west edge into [-180, 180)."""
    return -360 * ((west + 180 + 1e-9) // 360)


def usual_bounds(bounds: Bounds) -> Bounds:
    """``bounds`` moved by whole turns, so that its west lies in [-180, 180)."""
    shift = turns_from_usual(bounds[0])
    return bounds[0] + shift, bounds[1], bounds[2] + shift, bounds[3]


def union(boxes: Sequence[Bounds] | np.ndarray, *, degrees: bool = True) -> Bounds:
    """The box around boxes. In degrees, it lies beside the first."""
    edges = np.array([beside(box, boxes[0]) for box in boxes] if degrees else boxes)
    (west, south), (east, north) = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
    return float(west), float(south), float(east), float(north)


def intersection(bounds: Bounds, other: Bounds) -> Bounds | None:
    """What two boxes in degrees share, if anything, beside ``other``."""
    both = np.array([beside(bounds, other), other])
    (west, south), (east, north) = both[:, :2].max(0).tolist(), both[:, 2:].min(0).tolist()
    return (west, south, east, north) if west <= east and south <= north else None


def extent_of(longitude: np.ndarray, latitude: np.ndarray) -> Bounds | None:
    """The box around the points that are not NaN."""
    valid = ~np.isnan(longitude + latitude)
    if not valid.any():
        return None
    xs, ys = longitude[valid].astype(float), latitude[valid]
    xs = unwrapped(xs, xs[0])
    return float(xs.min()), float(ys.min()), float(xs.max()), float(ys.max())


def describe(bounds: Bounds) -> str:
    return ",".join(f"{value:.4f}".rstrip("0").rstrip(".") for value in bounds)
