"""A map on disk: the score GeoTIFF, the class GeoTIFF and a QGIS style for each."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.roi import w_

from dpm.core.atomic import PathLike, as_path, recover, staged_outputs
from dpm.core.errors import InputError, for_users
from dpm.core.graphs import compute
from dpm.core.tiles import Window, from_windows, on_tiles
from dpm.detect.classes import DamageClass, classify
from dpm.geo.grid import coords_of, grid_of, usual_crs
from dpm.geo.layers import open_raster, reading
from dpm.products.cog import create_cog, level_count
from dpm.products.overviews import pyramid
from dpm.products.palette import CLASS_COLOURS
from dpm.products.styles import class_style, score_style

BANDS = ("score", "z_score", "expected", "observed")
LAYERS = (*BANDS, "classes")
WINDOW = 1024
MapLike = xr.Dataset | xr.DataArray | PathLike

_CANNOT_TELL_TAG = "cannot_tell_pixels"
_REMEDY = "or make the map again"


def map_paths(path: PathLike) -> list[Path]:
    """The files of the map named ``path``: scores, their style, classes, their style."""
    if "://" in os.fspath(path) or Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{path}: a map is a GeoTIFF on disk. Give a path that ends in .tif.")
    scores, classes = as_path(path), _class_path(as_path(path))
    return [scores, scores.with_suffix(".qml"), classes, classes.with_suffix(".qml")]


def cache_paths(path: PathLike) -> list[str]:
    """Where GIS programs leave statistics, overviews and masks, which they trust over the map."""
    return [
        f"{tif}{suffix}" for tif in map_paths(path)[::2] for suffix in (".aux.xml", ".ovr", ".msk")
    ]


def as_map(layers: da.Array, grid: GeoBox, tags: dict[str, str]) -> xr.Dataset:
    """The map whose :data:`LAYERS` are stacked as float32."""
    named = dict(zip(LAYERS, layers, strict=True))
    named["classes"] = da.fmin(named["classes"], int(DamageClass.NO_DATA)).astype("u1")  # if NaN
    return _dataset(named, grid, tags)


def _dataset(layers: dict[str, da.Array], grid: GeoBox, tags: dict[str, str]) -> xr.Dataset:
    dataset = xr.Dataset({n: (("y", "x"), layers[n]) for n in layers}, coords_of(grid), tags)
    if "classes" in layers:
        dataset.encoding["classified"] = layers["score"].name, layers["classes"].name
    return dataset


def load_map(dataset: xr.Dataset) -> xr.Dataset:
    """In memory, without ever holding it twice."""
    arrays = {name: np.empty(layer.shape, layer.dtype) for name, layer in dataset.items()}

    def place(tile: tuple[Any, ...]) -> None:
        for array, values in zip(arrays.values(), tile[1:], strict=True):
            array[tile[0]] = values

    layers = (layer.data for layer in dataset.values())
    compute(on_tiles(lambda *tile: tile, WINDOW, *layers), "Scoring", place)
    return dataset.copy(data=arrays)


def write_map(map_dataset: MapLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write all of :func:`map_paths` or none, computing the map once, tile by tile."""
    paths, dataset = map_paths(path), open_map(map_dataset)
    if missing := [band for band in BANDS if band not in dataset]:
        raise InputError(f"{map_name(dataset)} lacks {', '.join(missing)}. Give a map made by dpm.")
    with staged_outputs(paths, overwrite=overwrite, obsolete=cache_paths(path)) as staging:
        scores, scores_qml, classes, classes_qml = (staging / each.name for each in paths)
        _write_rasters(dataset, scores, classes)
        scores_qml.write_text(score_style(), encoding="utf-8")
        classes_qml.write_text(class_style(), encoding="utf-8")


def _write_rasters(dataset: xr.Dataset, score_path: Path, class_path: Path) -> None:
    grid, cannot_tell = grid_of(dataset), list[int]()
    count, layers = level_count(grid), [dataset[name].data for name in LAYERS]
    with (
        create_cog(score_path, grid, BANDS, "float32", np.nan) as scores,
        create_cog(class_path, grid, ["class"], "uint8", int(DamageClass.NO_DATA)) as classes,
    ):

        def write(tile: tuple[Window, list[list[np.ndarray]]]) -> None:
            window, levels = tile
            scores.write(window, [bands for *bands, _ in levels])
            classes.write(window, [[kinds] for *_, kinds in levels])
            cannot_tell.append(int(np.count_nonzero(levels[0][-1] == DamageClass.CANNOT_TELL)))

        classes.levels[0].write_colormap(1, {int(k): v for k, v in CLASS_COLOURS.items()})
        tasks = on_tiles(partial(_levels, count), max(WINDOW, 1 << count), *layers)
        compute(tasks, "Making the map", write)
        tags = {key: for_users(str(value)) for key, value in dataset.attrs.items()}
        for cog in (scores, classes):
            cog.levels[0].update_tags(**tags | {_CANNOT_TELL_TAG: str(sum(cannot_tell))})


def _levels(count: int, window: Window, *layers: np.ndarray) -> tuple[Window, list]:
    """The :data:`LAYERS` of a window, at each level."""
    score, *others = (band.astype(np.float32, copy=False) for band in layers[:-1])
    views = (view.boldened() for view in pyramid(score, layers[-1], *others, halvings=count - 1))
    return window, [
        [score, *others, layers[-1]],
        *([v.score, *v.others, v.classes()] for v in views),
    ]


def open_map(source: MapLike, *, need_classes: bool = True) -> xr.Dataset:
    """A dask-backed map from a file or an xarray object.

    Any one-band raster or DataArray serves as a map of scores. Without classes, they follow from
    the scores. That would hide "cannot tell" ground, so scores that have been parted from their
    classes are refused, unless ``need_classes`` is false.
    """
    if not isinstance(source, xr.Dataset | xr.DataArray):
        source = _open_files(as_path(source), need_classes)
    elif need_classes and _parted_from_classes(source):
        raise InputError(
            "These scores come without their classes, which mark where the map cannot tell. That "
            "ground would pass for undamaged. Give the whole dataset, or rename scores of your own."
        )
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="score")
    dataset = _on_y_and_x(source)
    layers = {name: dataset[name].variable for name in LAYERS if name in dataset}
    for name in [name for name, layer in layers.items() if not layer.chunks]:
        layers[name] = layers[name].chunk(WINDOW, name=f"{name}-{uuid4().hex}")  # or dask hashes it
    score = layers["score"].data
    if "classes" not in layers:
        classes = score.map_blocks(classify, np.array(False), dtype=np.uint8)
    else:
        classes = layers["classes"].data
        if (score.name, classes.name) != source.encoding.get("classified"):  # edits rename them
            classes = da.map_blocks(_edited, score, classes.rechunk(score.chunks), dtype=np.uint8)
    dataset = dataset.assign(layers | {"classes": (("y", "x"), classes)})
    dataset.encoding = source.encoding | {"classified": (score.name, classes.name)}
    return dataset


def _parted_from_classes(source: xr.Dataset | xr.DataArray) -> bool:
    if isinstance(source, xr.DataArray):
        return source.name == "score"
    return "score" in source and "classes" not in source and "dpm_version" in source.attrs


def _on_y_and_x(dataset: xr.Dataset) -> xr.Dataset:
    if "score" in dataset and {"latitude", "longitude"} <= set(dataset["score"].dims):
        dataset = dataset.rename(latitude="y", longitude="x")  # as odc-geo reprojects
    sizes = dict(dataset["score"].sizes) if "score" in dataset else {}
    if not (sizes.pop("y", 0) and sizes.pop("x", 0) and set(sizes.values()) <= {1}):
        raise InputError(
            "This object has no score(y, x). Pass a map from `dpm.generate_map` or `dpm.open_map`."
        )
    return dataset.squeeze(list(sizes)).transpose("y", "x", ...)


def _edited(score: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Masking or clipping leaves NaN, 0 or the old class on the ground that it removed."""
    classes = np.where(np.isnan(score + classes), int(DamageClass.NO_DATA), classes)
    if (unknown := classes[~np.isin(classes, list(DamageClass))]).size:
        raise InputError(
            f"The map's classes hold {unknown[0]:g}, which is no class. Resample a map by its "
            "nearest pixels, never by averaging."
        )
    return classes.astype(np.uint8)


def map_name(map_dataset: xr.Dataset) -> str:
    """What to call a map in a message."""
    return map_dataset.encoding.get("source", "The map")


def georeferenced_grid(map_dataset: xr.Dataset, purpose: str) -> GeoBox:
    """The map's grid, or an error saying that ``purpose`` needs coordinates."""
    if (grid := grid_of(map_dataset)).crs is None:
        raise InputError(
            f"{map_name(map_dataset)} has no coordinate system, which {purpose} needs. "
            "Build the stack from geocoded coherence."
        )
    return grid


def _open_files(path: Path, need_classes: bool) -> xr.Dataset:
    recover(path)
    grid, names, tags, bands = _open_bands(path)
    if names == ("class",):
        raise InputError(f"{path} holds classes. Name the map beside it, without '_classes'.")
    if "score" not in names and len(names) != 1:
        raise InputError(
            f"{path} has {len(names)} bands and none is named 'score'. "
            "Name a map from dpm, or a raster with one band of scores."
        )
    names = names if "score" in names else ("score",)
    layers = {name: bands[names.index(name)] for name in BANDS if name in names}
    if (class_path := _class_path(path)).exists():
        class_grid, _, class_tags, (layers["classes"],) = _open_bands(class_path, np.uint8)
        identity = {"event_pair", "method", _CANNOT_TELL_TAG} & tags.keys() & class_tags.keys()
        if class_grid != grid or any(tags[key] != class_tags[key] for key in identity):
            raise InputError(
                f"{class_path} belongs to another map than {path.name}. Put back the class file "
                "that was written with it, or make the map again."
            )
    elif need_classes and tags.get(_CANNOT_TELL_TAG, "0") != "0":
        raise InputError(
            f"{class_path} is missing. It marks where {path.name} cannot tell, which would "
            "otherwise pass for undamaged ground. Keep the two files together."
        )
    tags = {key: tags[key] for key in tags if key not in (_CANNOT_TELL_TAG, "AREA_OR_POINT")}
    dataset = _dataset(layers, grid, tags)
    dataset.encoding["source"] = str(path)
    return dataset


def _class_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_classes")


def _open_bands(path: Path, dtype: Any = np.float32) -> tuple[GeoBox, tuple, dict, da.Array]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a map, such as the dpm.tif of `dpm.run`.")
    with reading(f"{path}, which is not a readable map", _REMEDY), open_raster(path) as raster:
        grid = GeoBox(raster.shape, raster.transform, usual_crs(raster.crs))
        if not grid.axis_aligned:
            raise InputError(f"{path} has a rotated grid. Make it north-up first, with gdalwarp.")
        read = partial(_read_bands, path.absolute(), path.stat().st_mtime_ns, dtype)
        bands = from_windows(read, (raster.count, *raster.shape), dtype, WINDOW)
        return grid, raster.descriptions, raster.tags(), bands


def _read_bands(path: Path, modified: int, dtype: Any, window: Window) -> np.ndarray:
    # Closing the file each time empties GDAL's cache, and lets any thread or worker read.
    with reading(path, _REMEDY), open_raster(path) as raster:
        stored, nodata = raster.read(window=w_[window]), raster.nodata
        if path.stat().st_mtime_ns != modified:
            raise InputError(f"{path} was replaced after it was opened. Open it again.")
    values = stored.astype(dtype, copy=False)
    if dtype == np.float32 and nodata is not None and not np.isnan(nodata):
        values[stored == nodata] = np.nan
    return values
