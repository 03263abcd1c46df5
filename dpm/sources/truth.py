"""Known damage on a map's grid: above 0 where damaged, 0 where not, and NaN where unknown."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling

from dpm.core.errors import InputError, check_choice
from dpm.core.progress import log
from dpm.core.tiles import Window
from dpm.geo.arrays import open_layers
from dpm.geo.grid import to_pixels
from dpm.geo.layers import Layer
from dpm.geo.masks import Mask, PolygonMask
from dpm.geo.warp import read_onto

Truth = Callable[[Window], np.ndarray]


def raster_truth(source: Any, grid: GeoBox) -> tuple[Truth, str]:
    """A raster of 0 and one other value, and its name. Any damage within a pixel marks it."""
    layer, *others = open_layers(source, "truth")
    if others:
        raise InputError(f"{source} has {len(others) + 1} bands. Give one that is 1 where damaged.")
    if layer.header.nodata == 0:
        log.info("%s marks 0 as nodata. It is read as undamaged.", layer.name)
    return partial(_read_raster, layer.comparable_with(grid), grid), layer.name


def check_marks(name: str, marks: np.ndarray) -> None:
    """Refuse a raster whose values other than 0, ``marks``, are not all one positive number."""
    if marks.size and not 0 < marks.min() == marks.max():
        raise InputError(
            f"{name} holds {', '.join(f'{mark:g}' for mark in np.unique(marks)[:5])}, and it is "
            "unclear which mean damage. Use 1 for damaged, 0 for undamaged, else nodata."
        )


def _read_raster(layer: Layer, grid: GeoBox, window: Window) -> np.ndarray:
    def read(part: Window) -> np.ndarray:
        values = layer.read_floats(part).astype(np.float32)
        check_marks(layer.name, values[np.abs(values) > 0])
        return np.nan_to_num(values) if layer.header.nodata == 0 else values

    how = Resampling.nearest, Resampling.max
    return read_onto(read, layer.grid, grid[window], nodata=np.float32(np.nan), resampling=how)


def label_truth(
    source: Any,
    grid: GeoBox,
    mask: Mask | None,
    min_grade: str,
    field: str | None,
) -> tuple[Truth, str]:
    """Damage from ``min_grade`` up, and the labels' name. Lesser or ungraded places are left out.

    Undamaged ground is the assessed area, or failing that the mask, and the places graded intact.
    """
    from dpm.geo.vectors import vector_name
    from dpm.sources.labels import Grade, read_labels

    check_choice("min_grade", min_grade, ("possible", "damaged", "destroyed"))
    name, labels = vector_name(source, "truth"), read_labels(source, field=field)
    damaged, intact = labels.grades >= Grade[min_grade.upper()], labels.grades == Grade.INTACT
    by_mask = labels.assessed.empty and (isinstance(mask, PolygonMask) or not intact.any())
    if by_mask and mask is None:
        raise InputError(
            f"{name} lists only damage, and no area of interest came with it to say which ground "
            "was found undamaged. Keep the product's files together, or give that area as `mask`."
        )
    if labels.assessed.empty:
        counted = "the whole mask counts as assessed" if by_mask else "only labelled pixels count"
        log.info("The labels have no area of interest: %s.", counted)
    coats = [  # later ones cover earlier ones
        _coat(labels.assessed, grid, 0, points=False),
        _coat(labels.skipped, grid, np.nan, points=False),
        _coat(labels.places[intact], grid, 0),
        _coat(labels.places[~damaged & ~intact], grid, np.nan),
        _coat(labels.places[damaged], grid, 1),
    ]
    return partial(_paint, coats, 0 if by_mask else np.nan, grid), name


def _coat(shapes: Any, grid: GeoBox, value: float, *, points: bool = True) -> tuple:
    """Pixels centred inside polygons. With ``points``, each shape marks one pixel at least."""
    parts = shapes.make_valid().explode().explode()
    polygons = parts[parts.geom_type == "Polygon"]
    spots = parts[: len(parts) * points].representative_point().get_coordinates()
    mask = PolygonMask("the labels", polygons).placed(grid) if len(polygons) else None
    return mask, np.floor(to_pixels(grid, spots.x, spots.y))[::-1].T, value


def _paint(coats: list[tuple], background: float, grid: GeoBox, window: Window) -> np.ndarray:
    truth = np.full(grid[window].shape.yx, background, np.float32)
    for mask, pixels, value in coats:
        if mask:
            truth[mask.on(grid[window])] = value
        pixels = pixels - (window[0].start, window[1].start)
        truth[*pixels[((pixels >= 0) & (pixels < truth.shape)).all(axis=1)].astype(int).T] = value
    return truth
