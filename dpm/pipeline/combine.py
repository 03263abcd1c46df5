"""One map from several tracks' maps of the same event."""

import math
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from dpm.core.errors import InputError
from dpm.core.progress import log, progress
from dpm.detect.combine import NEIGHBOURHOOD, Correlation, merge
from dpm.products import ground
from dpm.products.geotiff import BANDS, WINDOW, MapLike, georeferenced_grid, map_name, open_map
from dpm.products.lazy import in_threads, lazy_layers
from dpm.products.tags import event_time, pair_spans
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.placement import beside, bounds_in, covering, crop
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
    correlation = _correlation(tracks, grid)
    dtypes = {**dict.fromkeys(BANDS, np.float32), "classes": np.uint8}
    layers = lazy_layers(partial(_merge_window, tracks, grid, correlation), grid, dtypes)
    attrs = _tags(tracks, correlation)
    log.info(attrs["calibration"])
    return xr.Dataset(layers, grid.coords(), attrs)


def _check_one_event(tracks: list[xr.Dataset]) -> None:
    for a, b in combinations(tracks, 2):
        (first, first_name), (second, second_name) = _when(a), _when(b)
        if first and second and (first[0] >= second[1] or second[0] >= first[1]):
            raise InputError(
                f"{map_name(a)} shows {first_name} and {map_name(b)} shows {second_name}. "
                "Combine only maps of one event."
            )


def _when(track: xr.Dataset) -> tuple[tuple[pd.Timestamp, pd.Timestamp] | None, str]:
    """A span that overlaps those of other maps of the event, and words for it."""
    if (event := event_time(track.attrs)) is not None:
        half_day = timedelta(hours=12)  # one map may give the day, and another the time
        return (event - half_day, event + half_day), f"the event of {track.attrs['event']}"
    if spans := pair_spans(track.attrs, "event_pair"):
        shared = max(span.start for span in spans), min(span.end for span in spans)
        return shared, f"the pair {track.attrs['event_pair']}"
    log.warning("%s does not record its event, so that cannot be checked.", map_name(track))
    return None, ""


def _common_grid(tracks: list[xr.Dataset]) -> Grid:
    grids = [georeferenced_grid(track, "combining") for track in tracks]
    areas = np.array([math.prod(ground.central_pixel_metres(grid)) for grid in grids])
    finest = grids[int(np.argmax(areas < 1.05 * areas.min()))]  # the first, among near equals
    names = ", ".join(map(map_name, tracks))
    extents = np.array([bounds_in(grid, finest.crs) for grid in grids])
    if not np.isfinite(extents).all():
        raise InputError(f"{names} lie too far apart. Combine only maps of the same region.")
    if finest.crs == ground.LONLAT:
        extents = np.array([beside(extent, finest.bounds) for extent in extents])
    union = (*extents[:, :2].min(axis=0), *extents[:, 2:].max(axis=0))
    grid = crop(finest, covering(finest, union))
    covered = np.prod(extents[:, 2:] - extents[:, :2], axis=1).sum()
    pixels = covered / abs(finest.transform.determinant)
    if math.prod(grid.shape) > min(MAX_PIXELS, max(_MAX_GROWTH * pixels, 2**24)):
        raise InputError(
            f"One grid over {names} would need {grid.shape[1]:,} × {grid.shape[0]:,} pixels. "
            "Combine only maps of the same region."
        )
    return grid


def _correlation(tracks: list[xr.Dataset], grid: Grid) -> np.ndarray:
    gathered = Correlation(len(tracks))
    grids = [Grid.of(track) for track in tracks]
    tiles = [crop(grid, window) for window in windows(grid.shape, WINDOW)]

    def read(tile: Grid) -> np.ndarray:
        pairs = zip(tracks, grids, strict=True)
        return np.stack([ground.regrid([track["score"]], own, tile)[0] for track, own in pairs])

    with progress("Comparing the tracks", len(tiles)) as advance:
        for scores in in_threads(read, tiles):
            gathered.add(scores)
            advance()
    return gathered.matrix()


def _merge_window(
    tracks: list[xr.Dataset], grid: Grid, correlation: np.ndarray, window: Window
) -> dict[str, np.ndarray]:
    rows, columns = (slice(s.start - NEIGHBOURHOOD, s.stop + NEIGHBOURHOOD) for s in window)
    tile = crop(grid, (rows, columns))
    read = [
        ground.regrid([track[name] for name in (*BANDS, "classes")], Grid.of(track), tile)
        for track in tracks
    ]
    scores, *others, classes = (np.stack(layer) for layer in zip(*read, strict=True))
    score, merged_classes, weights = merge(scores, classes, correlation)
    means = [(weights * np.where(weights > 0, layer, 0)).sum(axis=0) for layer in others]
    inner = (slice(NEIGHBOURHOOD, -NEIGHBOURHOOD),) * 2
    layers = zip((*BANDS, "classes"), (score, *means, merged_classes), strict=True)
    return {name: layer[inner] for name, layer in layers}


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
    tags = {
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
    return {key: value for key, value in tags.items() if value}
