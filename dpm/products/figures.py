"""The report's maps: classes over a backdrop of expected coherence, in true proportion."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from odc.geo.geobox import GeoBox

from dpm.detect.classes import DamageClass
from dpm.geo.grid import pixel_metres, to_lonlat
from dpm.products.palette import colour_table
from dpm.products.plots import NAVY
from dpm.products.wording import degrees

# Warm, so that neither end can be taken for the grey of "cannot tell".
BACKDROP = ((244, 246, 234), (212, 202, 178))
CANNOT_TELL = (158, 161, 168, 255)
_SHADES = 32
_ROUND = [1, 2, 5, 10]
_NUMBER: dict[str, Any] = {"c": "w", "size": 8, "weight": "bold", "ha": "center", "va": "center"}
_BADGE: dict[str, Any] = {
    "textcoords": "offset points",
    "bbox": {"boxstyle": "circle,pad=0.2", "facecolor": NAVY, "edgecolor": "white"},
    "arrowprops": {"arrowstyle": "-", "shrinkA": 0, "shrinkB": 0},
}


def overview_figure(
    grid: GeoBox, classes: np.ndarray, backdrop: np.ndarray, peaks: Sequence[tuple[float, float]]
) -> Figure:
    """With a graticule, and a number at each of the ``peaks``, given as (column, row)."""
    figure, axes = _class_figure(grid, classes, backdrop, (7.6, 6.6), margin=0.5)
    if grid.crs:
        _graticule(axes, grid)
    # Each number goes to the nearest spot that is clear of the others, counted in points.
    taken = [complex(*axes.transData.transform(peak) * 72 / figure.dpi) for peak in peaks]
    around = np.outer((21, 32, 43), np.exp(-1j * np.pi / 4 * np.arange(-1, 7))).ravel()
    for number, (peak, point) in enumerate(zip(peaks, list(taken), strict=True), 1):
        room = np.abs((point + around)[:, None] - np.array(taken)).min(axis=1)
        offset = around[np.minimum(room, 17).argmax()]
        taken.append(point + offset)
        axes.annotate(str(number), peak, (offset.real, offset.imag), **_BADGE, **_NUMBER)
    return figure


def close_up_figure(
    grid: GeoBox, classes: np.ndarray, backdrop: np.ndarray, peak: tuple[float, float]
) -> Figure:
    figure, axes = _class_figure(grid, classes, backdrop, (2.6, 2.6), margin=0.02)
    axes.plot(
        *peak, "o", markersize=10, markerfacecolor="none", color="black", scalex=False, scaley=False
    )
    return figure


def _class_figure(
    grid: GeoBox, classes: np.ndarray, backdrop: np.ndarray, box: tuple[float, float], margin: float
) -> tuple[Figure, Axes]:
    """The map fitted into a ``box`` of inches, with a margin for labels and a scale bar below."""
    across, down = pixel_metres(grid) if grid.crs else (1.0, 1.0)
    spans = np.array([grid.width * across, grid.height * down])
    size = spans / (spans / box).max()
    whole = np.array([box[0], size[1] + 0.3]) + 2 * margin
    figure = Figure(tuple(whole))
    corner = np.array([(whole[0] - size[0]) / 2, margin + 0.3])
    axes = figure.add_axes((*(corner / whole), *(size / whole)), xticks=[], yticks=[])
    axes.patch.set(hatch="///", edgecolor="#d5dde6")
    table = colour_table()
    table[DamageClass.CANNOT_TELL] = CANNOT_TELL
    shades = np.linspace((*BACKDROP[0], 255), (*BACKDROP[1], 255), _SHADES).astype(np.uint8)
    shaded = shades[(np.nan_to_num(backdrop).clip(0, 1) * (_SHADES - 1)).astype(int)]
    image = np.where((classes == DamageClass.NO_CHANGE)[..., None], shaded, table[classes])
    # PDF viewers blur a small image, and with it the colours of the classes.
    repeat = math.ceil(100 * max(box) / max(grid.shape))
    image, extent = image.repeat(repeat, 0).repeat(repeat, 1), (0, grid.width, grid.height, 0)
    axes.imshow(image, extent=extent, aspect="auto", interpolation="none")
    if grid.crs:
        metres = MaxNLocator(5, steps=_ROUND).tick_values(0, spans[0])[1]
        label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
        place = {"bbox_to_anchor": (corner[0] / whole[0], 0), "bbox_transform": figure.transFigure}
        bar = AnchoredSizeBar(
            axes.transData, metres / across, label, "lower left", frameon=False, **place
        )
        axes.add_artist(bar)
    return figure, axes


def _graticule(axes: Axes, grid: GeoBox) -> None:
    """Lines of longitude and latitude, labelled where they meet the bottom and the left edge."""
    columns, rows = np.meshgrid(np.linspace(0, grid.width, 17), np.linspace(0, grid.height, 17))
    lon, lat = to_lonlat(grid, columns, rows)
    inches = np.array(axes.bbox.size) / axes.figure.dpi
    for axis, field, pixels, edge, sides, room in (
        (axes.xaxis, lon, columns, np.s_[-1], "EW", inches[0] / 1.3),
        (axes.yaxis, lat, rows, np.s_[:, 0], "NS", inches[1] / 1.3),
    ):
        levels = MaxNLocator(math.ceil(room), steps=_ROUND).tick_values(field.min(), field.max())
        axes.contour(
            columns, rows, field, levels, colors=NAVY, alpha=0.25, linewidths=0.5, linestyles="-"
        )
        order = np.argsort(field[edge])
        decimals = -math.floor(math.log10(levels[1] - levels[0]) + 1e-6)
        shown = levels[(levels >= field[edge].min()) & (levels <= field[edge].max())]
        places = np.interp(shown, field[edge][order], pixels[edge][order])
        axis.set_ticks(places, [degrees(level, sides, decimals) for level in shown], size=9)
    for label in axes.get_yticklabels():
        label.set(rotation=90, va="center")
