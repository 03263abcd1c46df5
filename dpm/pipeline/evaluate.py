"""A map against known damage."""

from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from dpm.core.graphs import compute
from dpm.core.tiles import Window, on_tiles
from dpm.detect.evaluation import Evaluation, Tally
from dpm.geo.grid import grid_of
from dpm.geo.masks import Mask, MaskLike, is_raster, open_mask
from dpm.products.geotiff import WINDOW, MapLike, georeferenced_grid, open_map
from dpm.sources.truth import Truth, check_marks, label_truth, raster_truth


def evaluate_map(
    damage_map: MapLike,
    truth: "MaskLike",
    *,
    mask: "MaskLike | None" = None,
    min_grade: str = "possible",
    field: str | None = None,
) -> Evaluation:
    """Score a map against a raster (1 damaged, 0 not) or Copernicus EMS or UNOSAT labels.

    Labels from ``min_grade`` up (possible, damaged or destroyed) count as damage. ``field``
    names their column of grades. ``mask`` limits the pixels that count, and stands in for the
    area of interest of labels that came without one.
    """
    dataset = open_map(damage_map, need_classes=False)
    grid, score = grid_of(dataset), dataset["score"].data
    keep = None if mask is None else open_mask(mask).placed(grid)
    if is_raster(truth):
        known, name = raster_truth(truth, grid)
    else:
        georeferenced_grid(dataset, "placing labels")
        known, name = label_truth(truth, grid, keep, min_grade, field)
    labelled = partial(_labelled, known, keep, grid)
    tasks = on_tiles(partial(labelled, np.not_equal), WINDOW, score)
    damaged, marks = map(np.concatenate, zip(*compute(tasks, "Finding the damage"), strict=True))
    check_marks(name, marks)
    tally = Tally(damaged)
    tasks = on_tiles(partial(labelled, np.equal), WINDOW, score)
    compute(tasks, "Evaluating", lambda found: tally.add_intact(found[0]))
    return tally.evaluation()


def _labelled(
    known: Truth,
    keep: Mask | None,
    grid: GeoBox,
    compare: np.ufunc,
    window: Window,
    score: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and labels of the kept pixels whose label passes ``compare(label, 0)``."""
    labels = known(window)
    chosen = compare(labels, 0) & ~np.isnan(labels) & (keep.on(grid[window]) if keep else True)
    return score[chosen], labels[chosen]
