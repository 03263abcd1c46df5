"""Zarr arrays of pixels, in chunks of one tile of one layer."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import zarr
from dask.delayed import Delayed
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.core.metadata import ArrayV2Metadata
from zarr.storage import FsspecStore, LocalStore, StorePath

from dpm.core.errors import InputError
from dpm.core.locations import Location
from dpm.core.tiles import TILE, Window, on_tiles

FULL_SCALE = 65535  # the stored code for a coherence of 1; 0 is missing
CODES = "<u2"
MAX_DEPTH = 256  # layers in one dask chunk, which then holds 256 MiB

Chunk = tuple[int, ...]


def zarr_store(location: Location) -> LocalStore | FsspecStore:
    if location.is_local:
        return LocalStore(location.root)
    if location.fs.async_impl:
        return FsspecStore(FsspecStore.from_url(location.url).fs, path=location.root)
    one_by_one = AsyncFileSystemWrapper(location.fs, asynchronous=True, max_concurrent_tasks=1)
    return FsspecStore(one_by_one, path=location.root)


@dataclass(frozen=True)
class StoredArray:
    """A (y, x) or (layer, y, x) array, uncompressed, since speckle hardly shrinks.

    Of the second kind, chunks without data are not written. Codes are read as coherence.
    """

    location: Location
    shape: tuple[int, ...]
    stored: str
    marker: Location | None = None
    """A file that goes when the chunks' names come to mean other pairs."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("f4" if self.stored == CODES else self.stored)

    @property
    def tile(self) -> Chunk:
        return (1,) * (len(self.shape) - 2) + tuple(min(TILE, side) for side in self.shape[-2:])

    @property
    def fill_value(self) -> float | None:
        return None if len(self.shape) == 2 else 0 if self.stored == CODES else np.nan

    def __getitem__(self, key: Any) -> np.ndarray:
        try:
            values = np.asarray(self._zarr()[key])
        except Exception as error:  # each file system has its own
            self._check_marker()
            raise InputError(f"Cannot read {self.location.name}: {error}.") from error
        self._check_marker()
        if self.stored != CODES:
            return values
        coherence = np.divide(values, np.float32(FULL_SCALE), out=np.empty(values.shape, "f4"))
        if not values.all():
            np.copyto(coherence, np.nan, where=values == 0)
        return coherence

    def write(self, window: Window, values: np.ndarray, first: int = 0) -> list[Chunk]:
        """Store whole tiles, of the layers from ``first`` on, and say which chunks hold data."""
        corner = np.array([first, window[0].start, window[1].start])[-values.ndim :]
        starts = product(*map(range, [0] * values.ndim, values.shape, self.tile))
        tiles = {at: values[_box(at, self.tile)] for at in starts}
        kept = {at: tile for at, tile in tiles.items() if self._holds_data(tile)}
        # Each call costs zarr a millisecond of passing between threads.
        parts = {(0,) * values.ndim: values} if len(kept) == len(tiles) else kept
        with self.location.writing():
            array = self._zarr()
            for at, part in parts.items():
                array[_box(corner + at, part.shape)] = part
        return [tuple(((corner + at) // self.tile).tolist()) for at in kept]

    def write_tasks(self, array: da.Array) -> list[Delayed]:
        """Tasks that store ``array``, each of which returns the chunks that it wrote."""
        with self.location.writing():
            self.location.make_folder()
        return on_tiles(self.write, TILE, array)

    def to_dask(self, written: list[Chunk] | None = None) -> da.Array:
        """The array, once it has passed :meth:`check`."""
        self.check(written)
        chunks = (MAX_DEPTH, TILE, TILE)[-len(self.shape) :]
        meta = np.empty((0,) * len(self.shape), self.dtype)
        return da.from_array(self, chunks, f"zarr-{uuid4().hex}", meta=meta, inline_array=True)

    def _holds_data(self, tile: np.ndarray) -> bool:
        if self.fill_value is None:
            return True
        return bool(tile.max()) if self.stored == CODES else not np.isnan(tile).all()

    def _zarr(self) -> zarr.Array:
        layout: dict[str, Any] = {"shape": self.shape, "chunks": self.tile, "dtype": self.stored}
        layout |= {"zarr_format": 2, "order": "C", "fill_value": self.fill_value}
        metadata = ArrayV2Metadata.from_dict(layout | {"compressor": None, "filters": None})
        path = StorePath(zarr_store(self.location))
        return zarr.Array(zarr.AsyncArray(metadata, path, {"write_empty_chunks": True}))

    def check(self, written: list[Chunk] | None = None) -> None:
        """Refuse the array unless its ``written`` chunks, or all, are whole: a gap reads as NaN."""
        if written is None:
            written = list(np.ndindex(*(-(-side // TILE) for side in self.shape)))
        keys = [".".join(map(str, chunk)) for chunk in written]
        fs, size = self.location.fs, np.prod(self.tile) * np.dtype(self.stored).itemsize
        if fs.async_impl:
            with suppress(OSError):  # one listing answers for every chunk, where listing is allowed
                self.location.names()
        try:
            sizes = fs.sizes([(self.location / key).root for key in keys]) if keys else []
            odd = [key for key, own in zip(keys, sizes, strict=True) if own not in (size, None)]
            fault = f"{odd[0]} has the wrong size" if odd else ""
        except FileNotFoundError as error:
            fault = f"{str(error.filename or error).rpartition('/')[2]} is missing"
        fs.invalidate_cache()
        if fault:
            raise InputError(
                f"{self.location.name} is damaged: its chunk {fault}. Copy or build a stack again. "
                "Every worker of a cluster must reach it at the same path."
            )

    def _check_marker(self) -> None:
        if self.marker and not self.marker.fs.exists(self.marker.root):
            raise InputError(
                f"The stack {self.location.name} was rebuilt or reordered after it was opened, or "
                "is an incomplete copy, or out of a worker's reach. Open it again."
            )


def _box(corner: Any, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))
