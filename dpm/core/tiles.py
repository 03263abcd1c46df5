"""Dask graphs over the windows of rasters, which are arrays of (..., rows, columns)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike
from odc.geo.roi import VariableSizedTiles, roi_pad

from dpm.core.graphs import as_task

Window = tuple[slice, slice]

TILE = 512


def windows(shape: Sequence[int], rows: int, columns: int | None = None) -> Iterator[Window]:
    """Windows that cover ``shape`` row by row; those at the edges are smaller."""
    (height, width), columns = shape[-2:], columns or rows
    for top, left in product(range(0, height, rows), range(0, width, columns)):
        yield slice(top, min(top + rows, height)), slice(left, min(left + columns, width))


def on_window(function: Callable[..., Any], window: Window, *arrays: Any) -> Delayed:
    """A task that calls ``function`` with each array's values in ``window``."""
    return dask.delayed(function)(*(as_task(da.asarray(array)[..., *window]) for array in arrays))


def on_tiles(function: Callable[..., Any], size: int, *arrays: Any) -> list[Delayed]:
    """A task for each square tile, which calls ``function(window, *values)``."""
    tiles = windows(arrays[0].shape, size)
    return [on_window(partial(function, tile), tile, *arrays) for tile in tiles]


def from_windows(
    read: Callable[[Window], np.ndarray], shape: Sequence[int], dtype: DTypeLike, size: Any = TILE
) -> da.Array:
    """An array whose windows ``read`` gives. ``size`` is their side, or their rows and columns."""
    sizes = (*shape[:-2], *np.broadcast_to(size, 2).tolist())
    chunks = da.core.normalize_chunks(sizes, tuple(shape))
    tiles = VariableSizedTiles(chunks[-2:])
    return da.map_blocks(
        partial(_read_block, read, tiles),
        chunks=chunks,
        meta=np.empty((0,) * len(shape), dtype),
        name=f"read-{uuid4().hex}",
    )


def _read_block(read: Callable, tiles: VariableSizedTiles, block_id: tuple[int, ...]) -> np.ndarray:
    return read(tiles[block_id[-2:]])


def from_tasks(task_for: Callable[[Window], Delayed], shape: Sequence[int], size: int) -> da.Array:
    """A float32 array of (layers, rows, columns), with a task for each square tile."""
    rows: dict[int, list[da.Array]] = {}
    for tile in windows(shape, size):
        sides = (shape[0], *(span.stop - span.start for span in tile))
        rows.setdefault(tile[0].start, []).append(da.from_delayed(task_for(tile), sides, "f4"))
    return dask.optimize(da.block(list(rows.values())))[0]  # one layer, however many tiles


def map_tiles(
    function: Callable[[Window, np.ndarray], np.ndarray], array: da.Array, *, layers: int, halo: int
) -> da.Array:
    """``function(window, values)`` of each tile and its halo, as float32 ``layers`` on that window.

    The halo ends at the array's edge, and is trimmed from the result.
    """
    shape = array.shape[1:]
    regular = da.core.normalize_chunks(TILE, shape)
    # map_overlap needs chunks no thinner than the halo.
    chunks = [(*c[:-2], sum(c[-2:])) if c[-1] < halo else c for c in regular]
    depths = [halo if len(sizes) > 1 else 0 for sizes in chunks]
    tiles = VariableSizedTiles((chunks[0], chunks[1]))

    def trimmed(values: np.ndarray, block_id: tuple[int, int, int]) -> np.ndarray:
        tile = tiles[block_id[1:]]
        wide = roi_pad(tile, halo, shape)
        inner = (
            slice(a.start - b.start, a.stop - b.start) for a, b in zip(tile, wide, strict=True)
        )
        return function((wide[0], wide[1]), values)[:, *inner]

    return da.map_overlap(
        trimmed,
        array.rechunk((-1, *chunks)),
        depth=(0, *depths),
        boundary="none",
        trim=False,
        chunks=((layers,), *chunks),
        meta=np.empty((0, 0, 0), np.float32),
        name=f"tiles-{uuid4().hex}",
    ).rechunk((-1, *regular))
