"""The report's maps and timeline, as positions that its template draws in SVG."""

import base64
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpm.detect.classes import DamageClass
from dpm.products import ground, tags
from dpm.products.palette import colour_table, indexed_png
from dpm.stack.grid import Grid
from dpm.stack.placement import unwrapped

# Warm, so that neither end can be taken for the grey of "cannot tell".
BACKDROP = ((244, 246, 234), (212, 202, 178))
BLIND = (158, 161, 168, 255)
_SHADES, _FIRST_SHADE = 32, 8


@dataclass(frozen=True)
class GridLine:
    points: str
    label: str
    meridian: bool
    at: float | None
    """Where it meets the bottom edge if a meridian, else the left edge."""


class MapFigure:
    """Classes over a backdrop, fitted into ``box`` in true proportion."""

    def __init__(
        self, grid: Grid, classes: np.ndarray, backdrop: np.ndarray, box: tuple[int, int]
    ) -> None:
        self.grid = grid
        across, down = ground.central_pixel_metres(grid) if grid.crs else (1.0, 1.0)
        rows, columns = grid.shape
        self.metres = max(columns * across / box[0], rows * down / box[1])  # per drawing unit
        self.width, self.height = columns * across / self.metres, rows * down / self.metres
        # Browsers and PDF viewers blur a small image, and with it the colours of the classes.
        repeat = np.ones((math.ceil(1.5 * max(box) / max(rows, columns)),) * 2, np.uint8)
        picture = indexed_png(np.kron(_indices(classes, backdrop), repeat), _palette())
        self.image = "data:image/png;base64," + base64.b64encode(picture).decode()

    def place(self, column: float, row: float) -> tuple[float, float]:
        return column * self.width / self.grid.shape[1], row * self.height / self.grid.shape[0]

    def markers(self, places: np.ndarray) -> Iterator[tuple[float, ...]]:
        """Each (row, column) on the figure, and a spot nearby for its number, clear of others."""
        points = [complex(*self.place(column, row)) for row, column in places]
        taken = list(points)
        around = np.outer((32, 48, 64), np.exp(1j * np.pi / 4 * np.arange(-1, 7))).ravel()
        for point in points:
            x, y = (point + around).real, (point + around).imag
            spots = np.clip(x, 0, self.width) + 1j * np.clip(y, 0, self.height)
            room = np.abs(spots[:, None] - np.array(taken)).min(axis=1)
            taken.append(spot := spots[np.minimum(room, 26).argmax()])
            yield point.real, point.imag, spot.real, spot.imag

    def scale_bar(self) -> tuple[float, str]:
        metres = _round_step(self.metres * self.width / 4)
        return metres / self.metres, f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"

    def graticule(self) -> Iterator[GridLine]:
        lon, lat = ground.to_lonlat(self.grid, *ground.lattice(self.grid))
        for meridian, own, other in ((True, lon, lat), (False, lat, lon)):
            room = (self.width if meridian else self.height) / 200
            step = _round_step(float(np.ptp(own)) / max(room, 1))
            margin = np.ptp(other) / 20
            along = np.linspace(other.min() - margin, other.max() + margin, 17)
            for value in np.arange(math.ceil(own.min() / step), own.max() / step) * step:
                x, y = (value, np.clip(along, -90, 90)) if meridian else (along, value)
                columns, rows = ground.to_pixels(self.grid, x, y, ground.LONLAT)
                x, y = np.array([self.place(c, r) for c, r in zip(columns, rows, strict=True)]).T
                yield GridLine(
                    " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True)),
                    degrees(value, "EW" if meridian else "NS", -math.floor(math.log10(step))),
                    meridian,
                    _crossing(x, y - self.height, self.width)
                    if meridian
                    else _crossing(y, x, self.height),
                )


def degrees(value: float, sides: str, decimals: int) -> str:
    value = round(float(unwrapped(value)), 9)
    return f"{abs(value):.{max(decimals, 0)}f}°" + (f" {sides[value < 0]}" if value else "")


def _palette() -> np.ndarray:
    table = colour_table()
    table[DamageClass.CANNOT_TELL] = BLIND
    table[_FIRST_SHADE : _FIRST_SHADE + _SHADES] = 255
    table[_FIRST_SHADE : _FIRST_SHADE + _SHADES, :3] = np.linspace(*BACKDROP, _SHADES)
    return table


def _indices(classes: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    shades = _FIRST_SHADE + (np.nan_to_num(backdrop).clip(0, 1) * (_SHADES - 1)).astype(np.uint8)
    return np.where(classes == DamageClass.NO_CHANGE, shades, classes)


def _round_step(limit: float) -> float:
    """The largest of 1, 2, 5, 10, 20... (or their tenths) within ``limit``."""
    power = 10.0 ** math.floor(math.log10(limit))
    return max(n * power for n in (1, 2, 5) if n == 1 or n * power <= limit)


def _crossing(position: np.ndarray, offset: np.ndarray, length: float) -> float | None:
    """``position`` where ``offset`` passes zero, if that is on the edge."""
    order = np.argsort(offset)
    at = float(np.interp(0, offset[order], position[order], left=-1, right=-1))
    return at if 0 <= at <= length else None


@dataclass(frozen=True)
class Bar:
    """One pair. Positions run from 0 to 1, rightwards and upwards."""

    label: str
    role: str
    left: float
    right: float
    height: float


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    event: float | None
    by_coherence: bool


def timeline(attrs: Mapping[str, str]) -> Timeline | None:
    """Each pair at its median coherence if that is known, or else in a lane for its role."""
    lanes = {"extra_pairs": 0.2, "history_pairs": 0.5, "event_pair": 0.8}
    pairs = [(role, span) for role in lanes for span in tags.pair_spans(attrs, role)]
    if not pairs:
        return None
    medians = tags.pair_medians(attrs)
    by_coherence = any(role == "event_pair" and span.label in medians for role, span in pairs)
    first = min(span.start for _, span in pairs)
    length = max(max(span.end for _, span in pairs) - first, pd.Timedelta(days=1)) * 1.02
    bars = [
        Bar(
            span.label,
            role,
            (span.start - first) / length,
            (span.end - first) / length,
            medians[span.label] if by_coherence else lanes[role] + 0.06 * (index % 2),
        )
        for index, (role, span) in enumerate(pairs)
        if span.label in medians or not by_coherence
    ]
    monthly = length > pd.Timedelta(days=100)
    dates = pd.date_range(first, first + length, freq="MS" if monthly else "7D")
    ticks = [
        ((date - first) / length, f"{date:%b %Y}" if monthly else f"{date.day} {date:%b %Y}")
        for date in dates[:: math.ceil(len(dates) / 7)]
    ]
    event = tags.event_time(attrs)
    return Timeline(bars, ticks, None if event is None else (event - first) / length, by_coherence)
