"""The one pass over the inputs: read, mask, reproject, mosaic, measure and store."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import numpy as np
import rasterio
from dask.system import CPU_COUNT
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling

from dpm.core.errors import InputError
from dpm.core.graphs import compute
from dpm.core.tiles import TILE, Window, windows
from dpm.geo.layers import OpenFiles, reading
from dpm.geo.warp import read_onto
from dpm.sources.records import Pair, ProducerMask
from dpm.stack.coding import Encoder, ValueCounts
from dpm.stack.statistics import histogram
from dpm.stack.stored import Chunk, StoredArray

_BLOCK_TILES = 16  # read at once, side by side, so that a striped file is decoded once
_TASK_PIXELS = 1 << 25
_MIN_TASKS = 2 * CPU_COUNT  # no more, since each part of a zipped file inflates all before it
_DROP = 1  # a producer mask's code; 0 is beyond its edge


@dataclass
class Mosaic:
    """One pair's granules, in order of preference, and what was learnt while storing them."""

    slot: int
    granules: tuple[Pair, ...]
    values: list[ValueCounts] = field(default_factory=list)
    supplied: Any = 0
    """The pixels that each granule gave."""
    histogram: Any = 0
    chunks: list[Chunk] = field(default_factory=list)

    @property
    def valid_pixels(self) -> int:
        return int(np.sum(self.supplied))


@dataclass(frozen=True)
class Destination:
    """Where mosaics go. ``keep`` is the stack's mask, if it has one."""

    coherence: StoredArray
    grid: GeoBox
    keep: StoredArray | None
    full_scale: float | None


def store_mosaics(target: Destination, mosaics: list[Mosaic]) -> None:
    """Store every pair's chunks, and fill in what is learnt.

    A task both reads and writes, a strip at a time. As a dask array the stack would either reopen
    each file for every tile, which inflates a zip again and again, or hold whole pairs in memory.
    """
    by_storage = defaultdict(list)
    for mosaic in mosaics:
        by_storage[mosaic.granules[0].layer.batch].append((mosaic.slot, mosaic.granules))
    tasks, shape = [], target.grid.shape.yx
    for batch in by_storage.values():
        blocks = list(windows(shape, TILE, TILE * max(1, _BLOCK_TILES // len(batch))))
        parts = max(len(batch) * shape[0] * shape[1] / _TASK_PIXELS, _MIN_TASKS / len(by_storage))
        step = -(-len(blocks) // int(np.ceil(parts)))
        store = partial(_store, target, batch)
        runs = (blocks[first : first + step] for first in range(0, len(blocks), step))
        tasks += [dask.delayed(partial(store, run))() for run in runs]
    by_slot = {mosaic.slot: mosaic for mosaic in mosaics}

    def add(parts: list[tuple]) -> None:
        for slot, values, supplied, counts, chunks in parts:
            own = by_slot[slot]
            own.values = [a + b for a, b in zip(values, own.values, strict=False)] or values
            own.supplied, own.histogram = own.supplied + supplied, own.histogram + counts
            own.chunks += chunks

    with gdal_settings():
        compute(tasks, "Building the stack", add)
    for mosaic in mosaics:
        for granule, counts in zip(mosaic.granules, mosaic.values, strict=True):
            counts.check(granule.layer.name)


def gdal_settings() -> rasterio.Env:
    """A small block cache, since each block is wanted once."""
    cache = (32 << 20) * max(2, CPU_COUNT)
    return rasterio.Env(GDAL_CACHEMAX=cache, GDAL_DISABLE_READDIR_ON_OPEN="TRUE")


def usable(mask: ProducerMask, files: OpenFiles, tile: GeoBox) -> np.ndarray:
    """Where a producer's mask lets ``tile`` through. Beyond its edge it says nothing."""
    if (mask.layer.header.crs is None) != (tile.crs is None):
        raise InputError(
            f"{mask.layer.name} is not in the geometry of the coherence that it should mask. "
            "Remove it, or pass `producer_masks=False`."
        )

    def read(window: Window) -> np.ndarray:
        with reading(mask.layer.name, "or pass `producer_masks=False`"):
            return np.add(mask.keeps(mask.layer.read(files, window)), _DROP, dtype=np.uint8)

    return read_onto(read, mask.layer.grid, tile, nodata=np.uint8(0)) != _DROP


def _store(target: Destination, batch: list[tuple], blocks: list[Window]) -> list[tuple]:
    mosaics = [Mosaic(slot, own, supplied=np.zeros(len(own), int)) for slot, own in batch]
    encoders = [[Encoder(pair.layer, target.full_scale) for pair in m.granules] for m in mosaics]
    pixels = target.grid.width * target.grid.height
    with gdal_settings(), OpenFiles() as files:
        for block in blocks:
            keep = None if target.keep is None else target.keep[block]
            if keep is not None and not keep.any():
                continue
            for mosaic, own in zip(mosaics, encoders, strict=True):
                codes = _mosaic(mosaic, own, files, target.grid[block], keep)
                mosaic.chunks += target.coherence.write(block, codes[None], mosaic.slot)
                mosaic.histogram += sum(
                    histogram(codes[w], pixels) for w in windows(codes.shape, TILE)
                )
    return [
        (m.slot, [encoder.counts for encoder in own], m.supplied, m.histogram, m.chunks)
        for m, own in zip(mosaics, encoders, strict=True)
    ]


def _mosaic(
    mosaic: Mosaic, encoders: list[Encoder], files: OpenFiles, tile: GeoBox, keep: np.ndarray | None
) -> np.ndarray:
    """Each pixel from the first granule that has it. Values are never averaged across granules."""
    how, codes = (Resampling.bilinear, Resampling.average), None
    for index, (pair, encoder) in enumerate(zip(mosaic.granules, encoders, strict=True)):
        read = partial(_read_granule, pair, encoder, files)
        new = read_onto(read, pair.layer.grid, tile, nodata=np.uint16(0), resampling=how)
        new = new if keep is None else new * keep
        new = new if codes is None else new * (codes == 0)
        mosaic.supplied[index] += np.count_nonzero(new)
        codes = new if codes is None else codes + new
    assert codes is not None
    return codes


def _read_granule(pair: Pair, encode: Encoder, files: OpenFiles, window: Window) -> np.ndarray:
    with reading(pair.layer.name):
        values = pair.layer.read(files, window)
    codes = encode(values)
    if encode.counts.impossible > 100_000:  # no need to read the rest
        encode.counts.check(pair.layer.name)
    for mask in pair.masks:
        codes *= usable(mask, files, pair.layer.grid[window])
    return codes
