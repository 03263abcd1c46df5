"""What a report says about a map, gathered in one pass: areas, an overview and clusters."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.roi import scaled_down_roi, scaled_up_roi

from dpm.core.graphs import compute
from dpm.core.tiles import Window, on_tiles
from dpm.detect.classes import THRESHOLDS, DamageClass
from dpm.geo.grid import grid_of, pixel_areas
from dpm.products.geotiff import WINDOW
from dpm.products.overviews import halvings_to_fit, pyramid

OVERVIEW_SIDE = 1024
MAX_CLUSTERS = 10


@dataclass(frozen=True)
class Cluster:
    """Flagged pixels that lie together. ``row`` and ``column`` locate the strongest."""

    area: float
    very_likely_area: float
    peak: float
    row: int
    column: int
    window: Window


@dataclass(frozen=True)
class MapSummary:
    """Areas are km², or pixels if the map has no CRS. The images are ``level`` halvings small."""

    areas: dict[DamageClass, float]
    level: int
    classes: np.ndarray
    backdrop: np.ndarray
    clusters: list[Cluster]


class _Tile(NamedTuple):
    """A tile's part of the overview, its area by class, and the totals of its cells."""

    place: Window
    classes: np.ndarray
    backdrop: np.ndarray
    areas: np.ndarray
    cells: np.ndarray


# Exact totals of the flagged pixels under a cell of the overview, and the strongest of them.
_TOTALS = np.dtype(
    [(name, float) for name in ("area", "very_likely", "mass", "peak", "row", "column")]
)


def summarise_map(dataset: xr.Dataset) -> MapSummary:
    grid = grid_of(dataset)
    level = halvings_to_fit(grid.shape, OVERVIEW_SIDE)
    shape = grid.zoom_out(1 << level).shape.yx
    classes, backdrop, cells = (np.empty(shape, dtype) for dtype in (np.uint8, np.float32, _TOTALS))
    layers = dataset["score"].data, dataset["classes"].data, backdrop_of(dataset)
    tiles = compute(on_tiles(partial(_summarise, grid, level), WINDOW, *layers), "Summarising")
    for tile in tiles:
        classes[tile.place], backdrop[tile.place] = tile.classes, tile.backdrop
        cells[tile.place] = tile.cells
    areas = {kind: float(sum(tile.areas[kind] for tile in tiles)) for kind in DamageClass}
    return MapSummary(areas, level, classes, backdrop, _clusters(cells, classes, level))


def backdrop_of(dataset: xr.Dataset) -> da.Array:
    """The expected coherence, which maps are drawn over."""
    return dataset["expected"].data if "expected" in dataset else 0 * dataset["score"].data


def _summarise(
    grid: GeoBox,
    level: int,
    window: Window,
    score: np.ndarray,
    classes: np.ndarray,
    backdrop: np.ndarray,
) -> _Tile:
    row_area, shown = pixel_areas(grid[window]), classes
    for view in pyramid(score, classes, backdrop, halvings=level):
        shown, (backdrop,) = view.classes(), view.others
    rows, columns = flagged = np.nonzero(_flagged(classes))
    own, area = score[flagged].astype(float), row_area[rows, 0]
    cells, cell = np.zeros(shown.shape, _TOTALS), (rows >> level, columns >> level)
    np.add.at(cells["area"], cell, area)
    np.add.at(cells["very_likely"], cell, area * (classes[flagged] == DamageClass.VERY_LIKELY))
    np.add.at(cells["mass"], cell, area * (own - THRESHOLDS[0]))
    np.maximum.at(cells["peak"], cell, own)
    top = own == cells["peak"][cell]
    for name, pixels, span in zip(("row", "column"), flagged, window, strict=True):
        cells[name][cell[0][top], cell[1][top]] = pixels[top] + span.start
    areas = np.bincount(classes.ravel(), np.repeat(row_area, classes.shape[1]), 256)
    return _Tile(scaled_down_roi(window, 1 << level), shown, backdrop, areas, cells)


def _clusters(cells: np.ndarray, classes: np.ndarray, level: int) -> list[Cluster]:
    """Those with most mass: the sum of their scores beyond the first threshold."""
    from scipy import ndimage

    touching, cores = np.ones((3, 3), bool), _flagged(classes) & (classes >= DamageClass.LIKELY)
    labels, _ = ndimage.label(
        ndimage.binary_dilation(cores, touching) | _flagged(classes), touching
    )
    candidates, boxes = np.unique(labels[cores]), ndimage.find_objects(labels)
    mass, clusters = np.bincount(labels.ravel(), cells["mass"].ravel())[candidates], []
    for label in candidates[np.argsort(-mass, kind="stable")[:MAX_CLUSTERS]]:
        own = cells[box := boxes[label - 1]][labels[box] == label]
        peak, row, column = own[["peak", "row", "column"]][own["peak"].argmax()].item()
        areas = float(own["area"].sum()), float(own["very_likely"].sum())
        clusters.append(
            Cluster(*areas, peak, int(row), int(column), scaled_up_roi(box, 1 << level))
        )
    return clusters


def _flagged(classes: np.ndarray) -> np.ndarray:
    return (classes >= DamageClass.POSSIBLE) & (classes <= DamageClass.VERY_LIKELY)
