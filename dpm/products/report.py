"""One offline, printable page that tells a coordinator what a map shows and what it cannot."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined

from dpm.core.atomic import PathLike, atomic_output
from dpm.detect.classes import NOMINAL_RATES, THRESHOLDS, DamageClass
from dpm.products import figures, ground, tags
from dpm.products.geotiff import MapLike, open_map
from dpm.products.palette import CLASS_COLOURS, FLAGGED, hex_colour
from dpm.products.survey import Cluster, Survey, read_window, survey
from dpm.products.wording import printable
from dpm.stack.grid import Grid, Window
from dpm.stack.placement import crop, unwrapped, whole

CLOSE_UPS = 3
_MAP_BOX, _CLOSE_UP_BOX = (810, 740), (270, 270)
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
    environment = Environment(
        loader=PackageLoader("dpm.products"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"amount": _amount, "percent": _percent, "day": _day}
    with atomic_output(path, overwrite=overwrite) as staged:
        page = environment.get_template("report.html").render(_contents(dataset))
        staged.write_text(page, encoding="utf-8")


def _contents(dataset: xr.Dataset) -> dict[str, Any]:
    attrs = {key: printable(str(value)) for key, value in dataset.attrs.items()}
    grid, found = Grid.of(dataset), survey(dataset)
    scored = sum(area for kind, area in found.areas.items() if kind != DamageClass.NO_DATA)
    shown = _around_data(found.classes)
    overview = crop(ground.coarser(grid, found.level), shown)
    figure = figures.MapFigure(overview, found.classes[shown], found.backdrop[shown], _MAP_BOX)
    peaks = np.array([(c.row, c.column) for c in found.clusters]).reshape(-1, 2) + 0.5
    peaks = peaks / 2**found.level - (shown[0].start, shown[1].start)
    return {
        "tags": attrs,
        "event": tags.event_time(attrs),
        "event_pairs": tags.pair_spans(attrs, "event_pair"),
        "history": tags.pair_spans(attrs, "history_pairs"),
        "extra": tags.pair_spans(attrs, "extra_pairs"),
        "timeline": figures.timeline(attrs),
        "grid": grid,
        "place": _place(grid, overview),
        "unit": "km²" if grid.crs else "pixels",
        "scored": scored,
        "areas": {kind.name.lower(): area for kind, area in found.areas.items()},
        "rows": _class_rows(found, scored, tags.false_alarm_rates(attrs)),
        "map": figure,
        "markers": list(figure.markers(peaks)),
        "noise_ceiling": _noise_ceiling(grid, scored),
        "zoom": 2**found.level,
        "clusters": [_located(grid, cluster) for cluster in found.clusters],
        "close_ups": [_close_up(dataset, cluster) for cluster in found.clusters[:CLOSE_UPS]],
        "backdrop": [hex_colour((*colour, 255)) for colour in figures.BACKDROP],
        "blind": hex_colour(figures.BLIND),
    }


def _around_data(classes: np.ndarray) -> Window:
    """Without the wide empty margins of a frame that is mostly sea."""
    rows, columns = np.nonzero(classes != DamageClass.NO_DATA)
    if not rows.size:
        return whole(classes.shape)
    margin = 2 + max(np.ptp(rows), np.ptp(columns)) // 20
    rows_shown, columns_shown = (
        slice(max(0, own.min() - margin), min(size, own.max() + 1 + margin))
        for own, size in zip((rows, columns), classes.shape, strict=True)
    )
    return rows_shown, columns_shown


def _noise_ceiling(grid: Grid, scored: float) -> float:
    """The score that the highest pixel of one undamaged map in twenty would pass."""
    pixels = scored * 1e6 / math.prod(ground.central_pixel_metres(grid)) if grid.crs else scored
    return -NormalDist().inv_cdf(0.05 / max(pixels, 1))


def _class_rows(found: Survey, scored: float, measured: list[float] | None) -> list[ClassRow]:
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


def _place(grid: Grid, shown: Grid) -> dict[str, str] | None:
    if grid.crs is None:
        return None
    from pyproj import CRS

    lon, lat = ground.to_lonlat(shown, shown.shape[1] / 2, shown.shape[0] / 2)
    across, down = map(round, ground.central_pixel_metres(grid))
    return {
        "centre": f"{figures.degrees(float(lat), 'NS', 2)}, {figures.degrees(float(lon), 'EW', 2)}",
        "pixel": f"{across} m" if abs(across - down) <= 1 else f"{across} × {down} m",
        "crs": CRS.from_wkt(grid.crs.to_wkt()).name,
    }


def _located(grid: Grid, cluster: Cluster) -> dict[str, Any]:
    if grid.crs is None:
        return vars(cluster) | {"where": f"{cluster.row}, {cluster.column}"}
    lon, lat = ground.to_lonlat(grid, cluster.column + 0.5, cluster.row + 0.5)
    return vars(cluster) | {"where": f"{lat:.4f}, {unwrapped(lon):.4f}"}


def _close_up(dataset: xr.Dataset, cluster: Cluster) -> dict[str, Any]:
    """A square at full resolution: the whole cluster if it fits, or else its strongest part."""
    grid = Grid.of(dataset)
    wanted = round(1.3 * max(span.stop - span.start for span in cluster.window))
    side = int(np.clip(wanted, *_CLOSE_UP_PIXELS))
    centre = [(span.start + span.stop) // 2 for span in cluster.window]
    if wanted > 1.3 * side:
        centre = [cluster.row, cluster.column]
    top, left = (
        max(0, min(c - side // 2, n - side)) for c, n in zip(centre, grid.shape, strict=True)
    )
    window = (
        slice(top, min(top + side, grid.shape[0])),
        slice(left, min(left + side, grid.shape[1])),
    )
    _, classes, backdrop = read_window(dataset, window)
    figure = figures.MapFigure(crop(grid, window), classes, backdrop, _CLOSE_UP_BOX)
    return {
        "map": figure,
        "peak": figure.place(cluster.column - left + 0.5, cluster.row - top + 0.5),
    }


def _amount(value: float) -> str:
    """Two significant figures, or all the whole digits."""
    if value <= 0:
        return "0"
    text = f"{value:,.{max(0, 1 - math.floor(math.log10(value)))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _percent(share: float) -> str:
    return "under 0.001%" if 0 < share < 1e-5 else f"{_amount(100 * share)}%"


def _day(time: pd.Timestamp) -> str:
    return f"{time.day} {time.month_name()} {time.year}"
