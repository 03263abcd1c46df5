"""One map from several tracks' maps of the same event."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import combinations

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from dpm.core.errors import InputError
from dpm.core.graphs import compute
from dpm.core.progress import log
from dpm.core.tiles import Window, map_tiles, on_tiles
from dpm.detect.classes import DamageClass
from dpm.detect.combine import NEIGHBOURHOOD, correlation_matrix, correlation_sums, merge
from dpm.geo.grid import bounds_in, covering, grid_of, pixel_metres
from dpm.geo.longitudes import union
from dpm.geo.warp import regrid
from dpm.products import tags
from dpm.products.geotiff import (
    BANDS,
    LAYERS,
    WINDOW,
    MapLike,
    as_map,
    georeferenced_grid,
    map_name,
    open_map,
)
from dpm.version import __version__

MAX_PIXELS = 2**32
_MAX_GROWTH = 50  # grid pixels for each one that a map covers


def combine_maps(maps: Sequence[MapLike]) -> xr.Dataset:
    """A lazy map on the finest input's grid, widened to cover every input.

    ``score`` is calibrated whichever tracks cover a pixel. ``z_score``, ``expected`` and
    ``observed`` are the tracks' means, weighted as their scores were.
    """
    if len(maps) < 2:
        raise InputError("Combining needs two maps or more. Name one for each track.")
    tracks = [open_map(each) for each in maps]
    for track in tracks:
        if missing := [band for band in BANDS if band not in track]:
            raise InputError(
                f"{map_name(track)} lacks {', '.join(missing)}, so its scores may not be "
                "calibrated. Combine maps made by dpm."
            )
    _check_one_event(tracks)
    grid = _common_grid(tracks)
    scores = on_tiles(
        lambda _, tile: correlation_sums(tile), WINDOW, _on_grid(tracks, ["score"], grid)
    )
    correlation = correlation_matrix(np.sum(compute(scores, "Comparing the tracks"), axis=0))
    layers = _on_grid(tracks, LAYERS, grid)
    merged = map_tiles(partial(_merge, correlation), layers, layers=len(LAYERS), halo=NEIGHBOURHOOD)
    attrs = _tags(tracks, correlation)
    log.info(attrs["calibration"])
    return as_map(merged, grid, attrs)


def _check_one_event(tracks: list[xr.Dataset]) -> None:
    for a, b in combinations(tracks, 2):
        (first, first_name), (second, second_name) = _when(a), _when(b)
        if first and second and (first[0] >= second[1] or second[0] >= first[1]):
            raise InputError(
                f"{map_name(a)} shows {first_name} and {map_name(b)} shows {second_name}. "
                "Combine only maps of one event."
            )


def _when(track: xr.Dataset) -> tuple[tuple[datetime, datetime] | None, str]:
    """A span that overlaps those of other maps of the event, and words for it."""
    if event := tags.event_time(track.attrs):
        half_day = timedelta(hours=12)  # one map may give the day, and another the time
        return (event.time - half_day, event.time + half_day), f"the event of {event}"
    if pairs := [pair for pair in tags.pairs_used(track.attrs) if pair.role == "event"]:
        shared = max(pair.start.time for pair in pairs), min(pair.end.time for pair in pairs)
        return shared, f"the pair {track.attrs['event_pair']}"
    log.warning("%s does not record its event, so that cannot be checked.", map_name(track))
    return None, ""


def _common_grid(tracks: list[xr.Dataset]) -> GeoBox:
    grids = [georeferenced_grid(track, "combining") for track in tracks]
    areas = np.array([math.prod(pixel_metres(grid)) for grid in grids])
    finest = grids[int(np.argmax(areas < 1.05 * areas.min()))]  # the first, among near equals
    names = ", ".join(map(map_name, tracks))
    extents = np.array([bounds_in(grid, finest.crs) for grid in grids])
    if not np.isfinite(extents).all():
        raise InputError(f"{names} lie too far apart. Combine only maps of the same region.")
    grid = covering(
        finest, union([finest.boundingbox.bbox, *extents], degrees=finest.crs.geographic)
    )
    covered = np.prod(extents[:, 2:] - extents[:, :2], axis=1).sum()
    pixels = covered / abs(finest.transform.determinant)
    if math.prod(grid.shape) > min(MAX_PIXELS, max(_MAX_GROWTH * pixels, 2**24)):
        raise InputError(
            f"One grid over {names} would need {grid.width:,} × {grid.height:,} pixels. "
            "Combine only maps of the same region."
        )
    return grid


def _on_grid(tracks: list[xr.Dataset], names: Sequence[str], grid: GeoBox) -> da.Array:
    """The named layers of the first track, then of the second, and so on."""
    layers = (da.stack([track[name].data.astype("f4") for name in names]) for track in tracks)
    return da.concatenate([regrid(next(layers), grid_of(track), grid, WINDOW) for track in tracks])


def _merge(correlation: np.ndarray, _: Window, values: np.ndarray) -> np.ndarray:
    by_track = values.reshape(len(correlation), len(LAYERS), *values.shape[1:])
    own = dict(zip(LAYERS, by_track.swapaxes(0, 1), strict=True))
    classes = np.nan_to_num(own.pop("classes"), nan=DamageClass.NO_DATA)
    score, classes, weights = merge(own.pop("score"), classes, correlation)
    merged = {name: (weights * np.where(weights > 0, own[name], 0)).sum(axis=0) for name in own}
    merged |= {"score": score, "classes": classes}
    return np.stack([merged[name] for name in LAYERS], dtype=np.float32)


def _tags(tracks: list[xr.Dataset], correlation: np.ndarray) -> dict[str, str]:
    def distinct(key: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (track.attrs.get(key) for track in tracks))))

    between = ", ".join(
        f"{correlation[i, j]:.2f} between maps {i + 1} and {j + 1}"
        for i, j in combinations(range(len(tracks)), 2)
    )
    statements = (
        f"Map {number}: {statement}"
        for number, track in enumerate(tracks, 1)
        if (statement := track.attrs.get("scene_statement"))
    )
    merged = {
        "event": max(distinct("event"), key=len, default=""),
        "event_pair": ",".join(distinct("event_pair")),
        "history_pairs": ",".join(distinct("history_pairs")),
        "method": f"combined ({', '.join(distinct('method'))})",
        "model": ", ".join(distinct("model")),
        "combined_from": ", ".join(map(map_name, tracks)),
        "dpm_version": __version__,
        "scene_statement": " ".join(statements),
        "calibration": f"{len(tracks)} calibrated maps were merged, allowing for a correlation "
        f"of their errors of {between}.",
    }
    return {key: value for key, value in merged.items() if value}
