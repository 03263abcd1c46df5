"""A map against known damage, from files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError
from dpm.core.progress import log, progress
from dpm.detect.evaluation import Evaluation, evaluate_blocks
from dpm.products.geotiff import WINDOW, MapLike, georeferenced_grid, open_map
from dpm.products.truth import LabelTruth, RasterTruth
from dpm.sources.rasters import SUFFIXES
from dpm.stack.grid import Grid, windows
from dpm.stack.masks import PolygonMask, open_mask


def evaluate_map(
    damage_map: MapLike,
    truth: PathLike,
    *,
    mask: PathLike | None = None,
    min_grade: str = "possible",
    field: str | None = None,
) -> Evaluation:
    """Score a map against a raster (1 damaged, 0 not) or Copernicus EMS or UNOSAT labels.

    Labels from ``min_grade`` up (possible, damaged or destroyed) count as damage. ``field``
    names their column of grades. ``mask`` limits the pixels that count, and stands in for the
    area of interest of labels that came without one.
    """
    dataset, truth = open_map(damage_map, need_classes=False), Path(truth)
    grid, keep = Grid.of(dataset), None if mask is None else open_mask(mask)
    if not truth.exists():
        raise InputError(f"{truth} does not exist. Check --truth.")
    known: RasterTruth | LabelTruth = (
        RasterTruth(truth, grid)
        if truth.suffix.lower() in SUFFIXES
        else _label_truth(dataset, truth, keep, min_grade, field)
    )
    tiles = list(windows(grid.shape, WINDOW))

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with progress("Evaluating", len(tiles)) as advance:
            for window in tiles:
                labels = known.on(window)
                if keep:
                    labels[~keep.on(grid, window)] = np.nan
                if not np.isnan(labels).all():
                    yield dataset["score"][window].values, labels
                advance()

    return evaluate_blocks(blocks)


def _label_truth(
    dataset: xr.Dataset, path: Path, mask: object, min_grade: str, field: str | None
) -> LabelTruth:
    from dpm.detect.labels import Grade, read_labels

    if min_grade not in ("possible", "damaged", "destroyed"):
        raise InputError(f"Unknown grade {min_grade!r}. Use possible, damaged or destroyed.")
    grid = georeferenced_grid(dataset, "placing labels")
    labels = read_labels(path, field=field)
    has_intact = (labels.grades == Grade.INTACT).any()
    by_mask = labels.assessed.empty and (isinstance(mask, PolygonMask) or not has_intact)
    if by_mask and mask is None:
        raise InputError(
            f"{path} lists only damage, and no area of interest came with it to say which ground "
            "was found undamaged. Keep the product's files together, or give that area as --mask."
        )
    if by_mask:
        log.info("The labels have no area of interest: the whole mask counts as assessed.")
    elif labels.assessed.empty:
        log.info("The labels have no area of interest: only labelled pixels count.")
    return LabelTruth(labels, grid, Grade[min_grade.upper()], all_assessed=by_mask)


def describe(result: Evaluation) -> str:
    lines = [
        f"PR AUC      {result.pr_auc:.4f}",
        f"ROC AUC     {result.roc_auc:.4f}",
        f"Best F1     {result.best_f1:.4f} at score >= {result.best_f1_threshold:.2f}",
        f"Best F0.5   {result.best_f05:.4f} at score >= {result.best_f05_threshold:.2f}",
        f"Prevalence  {result.prevalence:.4f} ({result.damaged:,} of {result.pixels:,} pixels)",
        "",
        "At least     Score >     Flagged  Precision  Recall  False alarms",
    ]
    for name, row in result.classes.items():
        precision = "-" if row.precision is None else f"{row.precision:.3f}"
        lines.append(
            f"{name.replace('_', ' '):<12}{row.threshold:>8}{row.flagged:>12,}{precision:>11}"
            f"{row.recall:>8.3f}{row.false_alarm_rate:>14.3%}"
        )
    if result.damaged_without_score:
        lines.append(f"\n{result.damaged_without_score:,} damaged pixels have no score: left out.")
    return "\n".join(lines)
