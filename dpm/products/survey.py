"""What a report says about a map, gathered in one pass: areas, an overview and clusters."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from dpm.detect.classes import THRESHOLDS, DamageClass
from dpm.products import ground
from dpm.products.geotiff import WINDOW
from dpm.products.lazy import in_threads
from dpm.products.overviews import View, coarser_window, halve
from dpm.stack.grid import Grid, Window, windows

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
class Survey:
    """Areas are km², or pixels if the map has no CRS. The images are ``level`` halvings small."""

    areas: dict[DamageClass, float]
    level: int
    classes: np.ndarray
    backdrop: np.ndarray
    clusters: list[Cluster]


def survey(dataset: xr.Dataset) -> Survey:
    grid = Grid.of(dataset)
    level = max(0, math.ceil(math.log2(max(grid.shape) / OVERVIEW_SIDE)))
    shape = ground.coarser(grid, level).shape
    classes, backdrop = np.empty(shape, np.uint8), np.empty(shape, np.float32)
    cells = _Cells(shape, level)

    def gather(window: Window) -> np.ndarray:
        score, kinds, expected = read_window(dataset, window)
        row_area = ground.pixel_km2(grid, window) if grid.crs else np.ones((len(score), 1))
        cells.add(window, score, kinds, row_area[:, 0])
        view = View.of(score, kinds)
        for _ in range(level):
            view, expected = view.halved(), halve(expected)
        place = coarser_window(window, level)
        classes[place], backdrop[place] = view.classes() if level else kinds, expected
        return np.bincount(kinds.ravel(), np.repeat(row_area, kinds.shape[1]), 256)

    areas = np.sum(list(in_threads(gather, windows(grid.shape, WINDOW))), axis=0)
    by_class = {kind: float(areas[kind]) for kind in DamageClass}
    return Survey(by_class, level, classes, backdrop, cells.clusters(classes))


def read_window(dataset: xr.Dataset, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score, classes and the expected coherence that maps are drawn over."""
    tile = dataset.isel(y=window[0], x=window[1])
    tile = tile[[name for name in ("score", "classes", "expected") if name in tile]].compute()
    score = tile["score"].values
    expected = tile["expected"].values if "expected" in tile else np.zeros_like(score)
    return score, tile["classes"].values, expected


class _Cells:
    """Exact totals of the flagged pixels under each cell of the overview."""

    def __init__(self, shape: tuple[int, int], level: int) -> None:
        self.level = level
        self.area, self.very_likely, self.evidence, self.peak = np.zeros((4, *shape))
        self.peak_at = np.zeros((*shape, 2), int)

    def add(self, window: Window, score: np.ndarray, kinds: np.ndarray, area: np.ndarray) -> None:
        rows, columns = np.nonzero(_flagged(kinds))
        score, kinds, area = score[rows, columns].astype(float), kinds[rows, columns], area[rows]
        rows, columns = rows + window[0].start, columns + window[1].start
        cell = (rows >> self.level, columns >> self.level)
        np.add.at(self.area, cell, area)
        np.add.at(self.very_likely, cell, area * (kinds == DamageClass.VERY_LIKELY))
        np.add.at(self.evidence, cell, area * (score - THRESHOLDS[0]))
        np.maximum.at(self.peak, cell, score)
        top = score == self.peak[cell]
        self.peak_at[cell[0][top], cell[1][top]] = np.column_stack([rows[top], columns[top]])

    def clusters(self, classes: np.ndarray) -> list[Cluster]:
        """Those with most evidence: the sum of their scores beyond the first threshold."""
        from scipy import ndimage

        touching = np.ones((3, 3), bool)
        cores = _flagged(classes) & (classes >= DamageClass.LIKELY)
        labels, _ = ndimage.label(
            ndimage.binary_dilation(cores, touching) | _flagged(classes), touching
        )
        candidates = np.unique(labels[cores])
        evidence = np.bincount(labels.ravel(), self.evidence.ravel())[candidates]
        boxes = ndimage.find_objects(labels)
        strongest = candidates[np.argsort(-evidence, kind="stable")[:MAX_CLUSTERS]]
        return [self._cluster(boxes[n - 1], labels[boxes[n - 1]] == n) for n in strongest]

    def _cluster(self, box: Window, member: np.ndarray) -> Cluster:
        peaks = self.peak[box][member]
        row, column = self.peak_at[box][member][peaks.argmax()].tolist()
        rows, columns = (slice(s.start << self.level, s.stop << self.level) for s in box)
        area, very_likely = (float(a[box][member].sum()) for a in (self.area, self.very_likely))
        return Cluster(area, very_likely, float(peaks.max()), row, column, (rows, columns))


def _flagged(classes: np.ndarray) -> np.ndarray:
    return (classes >= DamageClass.POSSIBLE) & (classes <= DamageClass.VERY_LIKELY)
