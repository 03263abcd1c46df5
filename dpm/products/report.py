"""One offline, printable page that tells a coordinator what a map shows and what it cannot."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.roi import roi_pad

from dpm.core.atomic import PathLike, atomic_output
from dpm.core.graphs import load
from dpm.core.tiles import Window
from dpm.detect.classes import NOMINAL_RATES, THRESHOLDS, DamageClass
from dpm.geo.grid import grid_of, pixel_metres, to_lonlat
from dpm.geo.longitudes import unwrapped
from dpm.products import figures, plots, tags
from dpm.products.geotiff import MapLike, open_map
from dpm.products.markup import render
from dpm.products.palette import CLASS_COLOURS, FLAGGED, hex_colour
from dpm.products.summary import Cluster, MapSummary, backdrop_of, summarise_map
from dpm.products.wording import degrees, for_sending, printable

CLOSE_UPS = 3
_CLOSE_UP_PIXELS = (48, 540)


@dataclass(frozen=True)
class ClassRow:
    """``by_chance`` is the area that would be in this class if nothing had happened."""

    label: str
    colour: str
    area: float
    threshold: float
    nominal: float
    measured: float | None
    by_chance: float


def write_report(damage_map: MapLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the HTML report of a map. Sections whose tags are absent say so or are left out."""
    dataset = open_map(damage_map)
    with atomic_output(path, overwrite=overwrite) as staged:
        page = render("report.html", data_url=plots.as_data_url, **_contents(dataset))
        staged.write_text(page, encoding="utf-8")


def _contents(dataset: xr.Dataset) -> dict[str, Any]:
    attrs = {key: printable(str(value)) for key, value in dataset.attrs.items()}
    grid, found = grid_of(dataset), summarise_map(dataset)
    scored = sum(area for kind, area in found.areas.items() if kind != DamageClass.NO_DATA)
    shown, zoom = _around_data(found.classes), 1 << found.level
    overview, images = grid.zoom_out(zoom)[shown], (found.classes[shown], found.backdrop[shown])
    pairs, event = tags.pairs_used(attrs), tags.event_time(attrs)
    peaks = [overview.wld2pix(*grid.pix2wld(c.column + 0.5, c.row + 0.5)) for c in found.clusters]
    measured = [pair for pair in pairs if pair.median_coherence is not None]
    return {
        "tags": attrs | {"command": for_sending(attrs.get("command", ""))},
        "event": event,
        "event_pairs": [pair for pair in pairs if pair.role == "event"],
        "history": [pair for pair in pairs if pair.role == "history"],
        "timeline": plots.timeline_chart(measured, event) if measured else None,
        "grid": grid,
        "place": _place(grid, overview),
        "unit": "km²" if grid.crs else "pixels",
        "scored": scored,
        "areas": {kind.name.lower(): area for kind, area in found.areas.items()},
        "rows": _class_rows(found, scored, tags.false_alarm_rates(attrs)),
        "map": figures.overview_figure(overview, *images, peaks),
        "noise_ceiling": _noise_ceiling(grid, scored),
        "zoom": zoom,
        "clusters": [_located(grid, cluster) for cluster in found.clusters],
        "close_ups": _close_ups(dataset, grid, found.clusters[:CLOSE_UPS]),
        "backdrop": [hex_colour((*colour, 255)) for colour in figures.BACKDROP],
        "cannot_tell": hex_colour(figures.CANNOT_TELL),
    }


def _around_data(classes: np.ndarray) -> Window:
    """Without the wide empty margins of a frame that is mostly sea."""
    rows, columns = np.nonzero(classes != DamageClass.NO_DATA)
    if not rows.size:
        return slice(0, classes.shape[0]), slice(0, classes.shape[1])
    box = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
    return roi_pad(box, 2 + max(np.ptp(rows), np.ptp(columns)) // 20, classes.shape)


def _noise_ceiling(grid: GeoBox, scored: float) -> float:
    """The score that the highest pixel of one undamaged map in twenty would pass."""
    pixels = scored * 1e6 / math.prod(pixel_metres(grid)) if grid.crs else scored
    return -NormalDist().inv_cdf(0.05 / max(pixels, 1))


def _class_rows(found: MapSummary, scored: float, measured: list[float] | None) -> list[ClassRow]:
    """Strongest first. Chance takes the stated or the measured rate, whichever is worse."""
    above = np.maximum(NOMINAL_RATES, measured or 0)
    within = above - np.append(above[1:], 0)
    return [
        ClassRow(
            kind.label.capitalize(),
            hex_colour(CLASS_COLOURS[kind]),
            found.areas[kind],
            THRESHOLDS[index],
            NOMINAL_RATES[index],
            measured[index] if measured else None,
            scored * within[index],
        )
        for index, kind in reversed(list(enumerate(FLAGGED)))
    ]


def _place(grid: GeoBox, shown: GeoBox) -> dict[str, str] | None:
    if grid.crs is None:
        return None
    lon, lat = to_lonlat(shown, shown.width / 2, shown.height / 2)
    across, down = map(round, pixel_metres(grid))
    return {
        "centre": f"{degrees(float(lat), 'NS', 2)}, {degrees(float(lon), 'EW', 2)}",
        "pixel": f"{across} m" if abs(across - down) <= 1 else f"{across} × {down} m",
        "crs": grid.crs.proj.name,
    }


def _located(grid: GeoBox, cluster: Cluster) -> dict[str, Any]:
    if grid.crs is None:
        return vars(cluster) | {"where": f"{cluster.row}, {cluster.column}"}
    lon, lat = to_lonlat(grid, cluster.column + 0.5, cluster.row + 0.5)
    return vars(cluster) | {"where": f"{lat:.4f}, {unwrapped(lon):.4f}"}


def _close_ups(dataset: xr.Dataset, grid: GeoBox, clusters: list[Cluster]) -> list[Any]:
    """Squares at full resolution: the whole cluster if it fits, or else its strongest part."""
    squares = []
    for cluster in clusters:
        wanted = round(1.3 * max(span.stop - span.start for span in cluster.window))
        side = int(np.clip(wanted, *_CLOSE_UP_PIXELS))
        centre = [(span.start + span.stop) // 2 for span in cluster.window]
        centre = [cluster.row, cluster.column] if wanted > 1.3 * side else centre
        corner = np.subtract(centre, side // 2).clip(max=np.subtract(grid.shape, side)).clip(0)
        squares.append(tuple(map(slice, corner, np.minimum(corner + side, grid.shape))))
    layers = dataset["classes"].data, backdrop_of(dataset)
    values = iter(load("Drawing", *(layer[square] for square in squares for layer in layers)))
    drawn = []
    for cluster, (rows, columns) in zip(clusters, squares, strict=True):
        peak = cluster.column - columns.start + 0.5, cluster.row - rows.start + 0.5
        drawn.append(figures.close_up_figure(grid[rows, columns], next(values), next(values), peak))
    return drawn
