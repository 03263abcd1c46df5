"""The one pass over the inputs: read, mask, align, mosaic, measure and store."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import rasterio
from dask.system import CPU_COUNT

from dpm.core.errors import InputError
from dpm.core.scheduler import run_tasks
from dpm.sources.layers import OpenFiles, reading
from dpm.sources.records import Pair, ProducerMask
from dpm.stack.chunks import (
    CHUNK,
    FULL_SCALE,
    ChunkedArray,
    Location,
    chunk_counts,
    chunk_key,
    chunk_of,
    chunk_shape,
    write_chunk,
)
from dpm.stack.coding import Encoder, Tally
from dpm.stack.grid import Grid, Window
from dpm.stack.placement import Placement, grid_of, relative

_BLOCK_CHUNKS = 16  # read at once, side by side, so that a striped file is decoded once
_TASK_PIXELS = 1 << 25
_MIN_TASKS = 2 * CPU_COUNT  # no more, since each part of a zipped file inflates all before it
_BINS = 4096
_SAMPLE = 400_000  # pixels of a pair that place its median
_DROP, _KEEP = 1, 2


@dataclass(frozen=True)
class Step:
    """One pair of the stack: its place along ``pair``, and its layers in order of preference."""

    slot: int
    pieces: tuple[Pair, ...]


@dataclass(frozen=True)
class Target:
    """Where steps go. ``keep`` is the stack's mask, if it has one."""

    location: Location
    grid: Grid
    keep: ChunkedArray | None
    full_scale: float | None


@dataclass
class Measures:
    """What was learnt about a step while storing it. Lists run along its pieces."""

    tallies: list[Tally]
    supplied: list[int]
    chunks: list[tuple[int, int]] = field(default_factory=list)
    histogram: np.ndarray = field(default_factory=lambda: np.zeros(_BINS, np.int64))
    valid_pixels: int = 0

    def __add__(self, other: "Measures") -> "Measures":
        return Measures(
            [a + b for a, b in zip(self.tallies, other.tallies, strict=True)],
            [a + b for a, b in zip(self.supplied, other.supplied, strict=True)],
            self.chunks + other.chunks,
            self.histogram + other.histogram,
            self.valid_pixels + other.valid_pixels,
        )

    @property
    def median(self) -> float | None:
        if not self.valid_pixels:
            return None
        below = np.cumsum(self.histogram)
        middle = np.searchsorted(below, [(below[-1] + 1) // 2, below[-1] // 2 + 1]).mean()
        return round(float(middle + 0.5) / _BINS, 4)


def gdal_settings() -> rasterio.Env:
    """A small block cache, since each block is wanted once."""
    cache = (32 << 20) * max(2, CPU_COUNT)
    return rasterio.Env(GDAL_CACHEMAX=cache, GDAL_DISABLE_READDIR_ON_OPEN="TRUE")


def fill(target: Target, steps: list[Step]) -> list[Measures]:
    """Store every step's chunks."""
    by_storage = defaultdict(list)
    for step in steps:
        by_storage[step.pieces[0].layer.batch].append(step)
    bands = chunk_counts(target.grid.shape)[0]
    tasks = []
    for batch in by_storage.values():
        pixels = len(batch) * target.grid.shape[0] * target.grid.shape[1]
        parts = min(bands, max(-(-pixels // _TASK_PIXELS), -(-_MIN_TASKS // len(by_storage))))
        tasks += [(batch, part.tolist()) for part in np.array_split(np.arange(bands), parts)]
    with gdal_settings():
        results = run_tasks(partial(_store, target), tasks, "Building the stack")
    totals: dict[int, Measures] = {}
    for slot, measures in (item for result in results for item in result.items()):
        totals[slot] = totals[slot] + measures if slot in totals else measures
    for step in steps:
        for piece, tally in zip(step.pieces, totals[step.slot].tallies, strict=True):
            tally.check(piece.layer.name)
    return [totals[step.slot] for step in steps]


def usable(mask: ProducerMask, grid: Grid, files: OpenFiles, window: Window) -> np.ndarray:
    """Where a producer's mask lets ``window`` through. Beyond its edge it says nothing."""
    source = grid_of(mask.layer.header)
    if (source.crs is None) != (grid.crs is None):
        raise InputError(
            f"{mask.layer.name} is not in the geometry of the coherence that it should mask. "
            "Remove it, or pass --no-producer-masks."
        )

    def read(part: Window) -> np.ndarray:
        with reading(mask.layer.name):
            return np.add(mask.keeps(mask.layer.read(files, part)), _DROP, dtype=np.uint16)

    codes = Placement(source, grid).read(read, window, smooth=False)
    return np.array(True) if codes is None else codes != _DROP


class _Piece:
    """One layer, read as masked codes on the stack's grid."""

    def __init__(self, pair: Pair, target: Target, files: OpenFiles) -> None:
        self.pair, self.files, self.grid = pair, files, grid_of(pair.layer.header)
        self.placement = Placement(self.grid, target.grid)
        self.encode = Encoder(pair.layer, target.full_scale)

    def read(self, window: Window) -> np.ndarray | None:
        return self.placement.read(self._read_source, window, smooth=True)

    def _read_source(self, window: Window) -> np.ndarray:
        with reading(self.pair.layer.name):
            codes = self.encode(self.pair.layer.read(self.files, window))
        if self.encode.tally.impossible > 100_000:  # no need to read the rest
            self.encode.tally.check(self.pair.layer.name)
        for mask in self.pair.masks:
            codes *= usable(mask, self.grid, self.files, window)
        return codes


def _store(target: Target, task: tuple[list[Step], list[int]]) -> dict[int, Measures]:
    steps, bands = task
    with gdal_settings(), OpenFiles() as files:
        pieces = {
            step.slot: [_Piece(pair, target, files) for pair in step.pieces] for step in steps
        }
        measures = {slot: Measures([], [0] * len(own)) for slot, own in pieces.items()}
        for block in _blocks(target.grid.shape, bands, max(1, _BLOCK_CHUNKS // len(steps))):
            keep = None if target.keep is None else target.keep.read(block)
            if keep is not None and not keep.any():
                continue
            for slot, own in pieces.items():
                codes = _mosaic(own, block, measures[slot].supplied)
                if codes is not None:
                    _store_block(
                        target, slot, block, codes if keep is None else codes * keep, measures[slot]
                    )
    for slot, own in pieces.items():
        measures[slot].tallies = [piece.encode.tally for piece in own]
    return measures


def _blocks(shape: tuple[int, int], bands: list[int], chunks: int) -> Iterator[Window]:
    width = chunks * CHUNK
    for band, left in product(bands, range(0, shape[1], width)):
        yield (
            slice(band * CHUNK, min((band + 1) * CHUNK, shape[0])),
            slice(left, min(left + width, shape[1])),
        )


def _mosaic(pieces: list[_Piece], block: Window, supplied: list[int]) -> np.ndarray | None:
    """Each pixel from the first piece that has it. Values are never averaged across pieces."""
    codes = None
    for index, piece in enumerate(pieces):
        new = piece.read(block)
        if new is None:
            continue
        if codes is not None:
            new = new * (codes == 0)
        supplied[index] += int(np.count_nonzero(new)) if len(pieces) > 1 else 0
        codes = new if codes is None else codes + new
    return codes


def _store_block(
    target: Target, slot: int, block: Window, codes: np.ndarray, measures: Measures
) -> None:
    shape = chunk_shape(target.grid.shape)
    for left in range(block[1].start, block[1].stop, CHUNK):
        window = block[0], slice(left, left + CHUNK)
        chunk = np.ascontiguousarray(codes[relative(window, block)])
        valid = int(np.count_nonzero(chunk))
        if not valid:
            continue
        write_chunk(target.location, chunk_key("coherence", slot, *chunk_of(window)), chunk, shape)
        # A sample of each full chunk places the median as well as all its pixels would.
        stride = 1 if valid <= 1 << 16 else min(37, math.prod(target.grid.shape) // _SAMPLE | 1)
        sample = chunk.ravel()[::stride]
        bins = sample[sample > 0] // ((FULL_SCALE + 1) // _BINS)
        measures.histogram += stride * np.bincount(bins, minlength=_BINS)
        measures.chunks.append(chunk_of(window))
        measures.valid_pixels += valid
