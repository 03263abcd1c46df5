"""A map on disk: the score GeoTIFF, the class GeoTIFF and a QGIS style for each."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from dpm.core.atomic import PathLike, refuse_existing, staged_outputs
from dpm.core.errors import InputError
from dpm.core.progress import progress
from dpm.detect.classes import DamageClass, classify
from dpm.products.cog import GDAL_ERRORS, create_cog, level_count, open_raster, read_bands
from dpm.products.lazy import in_threads, lazy_layers
from dpm.products.overviews import View, halve
from dpm.products.palette import CLASS_COLOURS
from dpm.products.styles import class_style, score_style
from dpm.stack.grid import Grid, Window, windows

BANDS = ("score", "z_score", "expected", "observed")
WINDOW = 1024
MapLike = xr.Dataset | PathLike

_BLIND_TAG = "cannot_tell_pixels"
# GIS programs leave statistics, overviews and masks in these, and trust them over the file.
_CACHE_SUFFIXES = (".aux.xml", ".ovr", ".msk")


def map_paths(path: PathLike) -> list[Path]:
    """The files of the map named ``path``: scores, their style, classes, their style."""
    path = Path(path)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{path}: a map is a GeoTIFF. Give a name that ends in .tif.")
    classes = path.with_stem(f"{path.stem}_classes")
    return [path, path.with_suffix(".qml"), classes, classes.with_suffix(".qml")]


def write_map(map_dataset: xr.Dataset, path: PathLike, *, overwrite: bool = False) -> None:
    """Write all of :func:`map_paths` or none, reading the map once, window by window."""
    paths = map_paths(path)
    refuse_existing(paths, overwrite=overwrite)
    with staged_outputs(paths[0].parent, overwrite=overwrite) as staging:
        scores, scores_qml, classes, classes_qml = (staging / each.name for each in paths)
        _write_rasters(map_dataset, scores, classes)
        scores_qml.write_text(score_style(), encoding="utf-8")
        classes_qml.write_text(class_style(), encoding="utf-8")
    for raster in paths[::2]:
        for suffix in _CACHE_SUFFIXES:
            raster.with_name(raster.name + suffix).unlink(missing_ok=True)


def _write_rasters(map_dataset: xr.Dataset, score_path: Path, class_path: Path) -> None:
    grid = Grid.of(map_dataset)
    layers = map_dataset[[*BANDS, "classes"]].transpose("y", "x")
    tiles = list(windows(grid.shape, max(WINDOW, 1 << level_count(grid.shape))))
    blind = 0
    with (
        progress("Writing the map", len(tiles) + 1) as advance,  # the last step is packing
        create_cog(score_path, grid, BANDS, "float32", np.nan) as scores,
        create_cog(class_path, grid, ["class"], "uint8", int(DamageClass.NO_DATA)) as classes,
    ):
        classes.levels[0].write_colormap(1, {int(k): v for k, v in CLASS_COLOURS.items()})
        made = in_threads(partial(_levels, layers, len(scores.levels)), tiles)
        for (rows, columns), levels in zip(tiles, made, strict=True):
            for level, (*bands, kinds) in enumerate(levels):
                scores.write(level, rows.start, columns.start, bands)
                classes.write(level, rows.start, columns.start, [kinds])
            blind += int(np.count_nonzero(levels[0][-1] == DamageClass.CANNOT_TELL))
            advance()
        for pyramid in (scores, classes):
            pyramid.levels[0].update_tags(**{**map_dataset.attrs, _BLIND_TAG: blind})


def _levels(layers: xr.Dataset, count: int, window: Window) -> list[list[np.ndarray]]:
    """The bands and then the classes of a window, at each level."""
    tile = layers.isel(y=window[0], x=window[1]).compute()
    score, *others = (tile[name].values.astype(np.float32, copy=False) for name in BANDS)
    levels = [[score, *others, tile["classes"].values]]
    view = View.of(score, tile["classes"].values)
    for _ in range(1, count):
        view, others = view.halved(), [halve(band) for band in others]
        shown = view.boldened()
        levels.append([shown.score, *others, shown.classes()])
    return levels


def open_map(source: MapLike, *, need_classes: bool = True) -> xr.Dataset:
    """Open a map lazily: pixels are read when a window's values are asked for.

    Any one-band raster serves as a map of scores. Without a class file, classes follow from
    the scores. That would hide "cannot tell" ground, so a map that has some is then refused,
    unless ``need_classes`` is false.
    """
    if isinstance(source, xr.Dataset):
        if "score" not in source:
            raise InputError("This dataset has no `score`. Pass a map from generate_map.")
        return source if "classes" in source else _with_classes(source)
    path = Path(source)
    grid, names, tags, nodata = _describe(path)
    if names == ("class",):
        raise InputError(f"{path} holds classes. Name the map beside it, without '_classes'.")
    if "score" not in names and len(names) != 1:
        raise InputError(
            f"{path} has {len(names)} bands and none is named 'score'. "
            "Name a map from dpm, or a raster with one band of scores."
        )
    bands = {name: names.index(name) + 1 for name in BANDS if name in names} or {"score": 1}
    layers = lazy_layers(
        partial(_read_scores, path.absolute(), bands, nodata),
        grid,
        dict.fromkeys(bands, np.float32),
    )
    blind = tags.pop(_BLIND_TAG, "0") != "0"
    if class_path := _find_classes(path, grid, tags, required=blind and need_classes):
        read = partial(_read_classes, class_path.absolute())
        layers |= lazy_layers(read, grid, {"classes": np.uint8})
    dataset = xr.Dataset(layers, grid.coords(), tags)
    dataset.encoding["source"] = str(path)
    return open_map(dataset)


def map_name(map_dataset: xr.Dataset) -> str:
    """What to call a map in a message."""
    return map_dataset.encoding.get("source", "The map")


def georeferenced_grid(map_dataset: xr.Dataset, purpose: str) -> Grid:
    """The map's grid, or an error saying that ``purpose`` needs coordinates."""
    grid = Grid.of(map_dataset)
    if grid.crs is None:
        raise InputError(
            f"{map_name(map_dataset)} has no coordinate system, which {purpose} needs. "
            "Build the stack from geocoded coherence."
        )
    return grid


def _describe(path: Path) -> tuple[Grid, tuple[str, ...], dict[str, str], float | None]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a map, such as the dpm.tif of `dpm run`.")
    try:
        with open_raster(path) as raster:
            grid = Grid(raster.shape, raster.transform, raster.crs or None)
            names, tags, nodata = raster.descriptions, raster.tags(), raster.nodata
    except GDAL_ERRORS as error:
        raise InputError(f"{path} is not a readable raster ({error}). Name a dpm.tif.") from error
    if grid.transform.b or grid.transform.d:
        raise InputError(f"{path} has a rotated grid. Make it north-up first, with gdalwarp.")
    tags.pop("AREA_OR_POINT", None)
    return grid, names, tags, nodata


def _find_classes(path: Path, grid: Grid, tags: dict[str, str], *, required: bool) -> Path | None:
    class_path = path.with_stem(f"{path.stem}_classes")
    if not class_path.exists():
        if required:
            raise InputError(
                f"{class_path} is missing. It marks where {path.name} cannot tell, which would "
                "otherwise pass for undamaged ground. Keep the two files together."
            )
        return None
    class_grid, _, class_tags, _ = _describe(class_path)
    identity = [key for key in ("event_pair", "method") if key in tags and key in class_tags]
    if class_grid != grid or any(tags[key] != class_tags[key] for key in identity):
        raise InputError(
            f"{class_path} belongs to another map than {path.name}. Put back the class file "
            "that was written with it, or make the map again."
        )
    return class_path


def _read_scores(
    path: Path, bands: dict[str, int], nodata: float | None, window: Window
) -> dict[str, np.ndarray]:
    stored = read_bands(path, list(bands.values()), window)
    values = stored.astype(np.float32, copy=False)
    if nodata is not None and not np.isnan(nodata):
        values[stored == nodata] = np.nan
    return dict(zip(bands, values, strict=True))


def _read_classes(path: Path, window: Window) -> dict[str, np.ndarray]:
    return {"classes": read_bands(path, [1], window)[0]}


def _with_classes(dataset: xr.Dataset) -> xr.Dataset:
    read = partial(_classes_from_scores, dataset["score"].transpose("y", "x").variable)
    return dataset.assign(lazy_layers(read, Grid.of(dataset), {"classes": np.uint8}))


def _classes_from_scores(score: xr.Variable, window: Window) -> dict[str, np.ndarray]:
    return {"classes": classify(score[window].values, np.array(False))}
