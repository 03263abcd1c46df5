"""Uncompressed Zarr chunks, read and written without the Zarr library.

A band of rows in such a chunk is one byte range, so a small window costs one short read.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from xarray.backends import BackendArray
from xarray.core import indexing

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError
from dpm.stack.grid import Window

CHUNK = 512
FULL_SCALE = 65535  # the stored code for a coherence of 1; 0 is missing


@dataclass(frozen=True)
class Location:
    """A folder on any fsspec file system, and the name that the user knows it by."""

    fs: AbstractFileSystem
    root: str
    name: str

    @classmethod
    def of(cls, url: PathLike) -> "Location":
        from fsspec.core import url_to_fs

        name = os.fspath(url)
        if "://" not in name:
            return cls(LocalFileSystem(), os.path.abspath(os.path.expanduser(name)), name)
        try:
            fs, root = url_to_fs(name)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {name}: {error}.") from error
        return cls(fs, root.rstrip("/"), name)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    def within(self, key: str) -> "Location":
        return Location(self.fs, self.path(key), self.name)


def chunk_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return min(CHUNK, shape[-2]), min(CHUNK, shape[-1])


def chunk_counts(shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-shape[-2] // CHUNK), -(-shape[-1] // CHUNK)


def chunk_key(array: str, *indices: int) -> str:
    return f"{array}/{'.'.join(map(str, indices))}"


def write_chunk(location: Location, key: str, values: np.ndarray, shape: tuple[int, int]) -> None:
    """Store ``values``, padded to ``shape`` as Zarr wants at the edges."""
    if values.shape != shape:
        values = np.pad(values, [(0, shape[0] - len(values)), (0, shape[1] - values.shape[1])])
    data = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data.cast("B")
    if location.is_local:
        # Not truncated first: a task that a cluster repeats writes the same bytes again.
        flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
        with open(os.open(location.path(key), flags, 0o666), "wb") as file:
            file.write(data)
    else:
        location.fs.pipe_file(location.path(key), bytes(data))


def chunk_of(window: Window) -> tuple[int, int]:
    return window[0].start // CHUNK, window[1].start // CHUNK


class _Span(NamedTuple):
    """The part of one axis of a request that falls in one chunk."""

    chunk: int
    target: slice
    first: int
    stop: int
    picks: slice | np.ndarray  # counted from ``first``


class ChunkedArray(BackendArray):
    """A lazy (y, x) or (pair, y, x) array. uint16 decodes to float32 coherence.

    ``written`` says which chunks of a (pair, y, x) array hold data. The others were never
    stored, so any chunk that cannot be read is damage rather than missing coherence.
    """

    def __init__(
        self,
        location: Location,
        array: str,
        shape: tuple[int, ...],
        stored: str,
        written: np.ndarray | None = None,
        layout_key: str | None = None,
    ) -> None:
        self.layout_key = layout_key
        self.location, self.array, self.shape, self.written = location, array, shape, written
        self.stored = np.dtype(stored)
        self.encoded = self.stored == np.dtype("<u2")
        self.dtype = np.dtype(np.float32) if self.encoded else self.stored

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self.read
        )

    def read(self, key: tuple[Any, ...]) -> np.ndarray:
        """Outer indexing by integers, slices and ascending arrays."""
        axes = [_positions(part, size) for part, size in zip(key, self.shape, strict=True)]
        layers = axes[0].tolist() if len(axes) == 3 else [None]
        out = np.empty((len(layers), len(axes[-2]), len(axes[-1])), self.dtype)
        for rows, columns in product(_spans(axes[-2]), _spans(axes[-1])):
            self._fill(out[:, rows.target, columns.target], layers, rows, columns)
        if self.layout_key and not self.location.fs.exists(self.location.path(self.layout_key)):
            raise InputError(
                f"The stack {self.location.name} was rebuilt or reordered after it was "
                "opened, or is an incomplete copy. Open it again."
            )
        kept = [len(axis) for axis, part in zip(axes, key, strict=True) if not _is_scalar(part)]
        return out.reshape(kept)

    def _fill(self, out: np.ndarray, layers: list, rows: _Span, columns: _Span) -> None:
        keys = {}
        for position, layer in enumerate(layers):
            indices = (
                (rows.chunk, columns.chunk) if layer is None else (layer, rows.chunk, columns.chunk)
            )
            if self.written is None or self.written[indices]:
                keys[position] = chunk_key(self.array, *indices)
            else:
                out[position] = np.nan
        for position, band in zip(keys, self._bands(list(keys.values()), rows), strict=True):
            values = band[rows.picks, columns.first : columns.stop][:, columns.picks]
            if not self.encoded:
                out[position] = values
                continue
            np.divide(values, np.float32(FULL_SCALE), out=out[position], dtype=np.float32)
            if values.min() == 0:
                np.copyto(out[position], np.float32(np.nan), where=values == 0)

    def _bands(self, keys: list[str], rows: _Span) -> Iterator[np.ndarray]:
        """The wanted rows of each chunk. One buffer is reused, to stay in the CPU's cache."""
        height, width = chunk_shape(self.shape)
        band = np.empty((rows.stop - rows.first, width), self.stored)
        start = rows.first * band[0].nbytes
        paths = [self.location.path(key) for key in keys]
        if not self.location.is_local:
            parts = self.location.fs.cat_ranges(paths, start, start + band.nbytes) if keys else []
            for key, part in zip(keys, parts, strict=True):
                if isinstance(part, Exception) or len(part) != band.nbytes:
                    raise self._damaged(key, part if isinstance(part, Exception) else None)
                yield np.frombuffer(part, self.stored).reshape(band.shape)
            return
        for key, path in zip(keys, paths, strict=True):
            try:
                with open(path, "rb", buffering=0) as file:
                    whole = file.seek(0, os.SEEK_END) == height * band[0].nbytes
                    file.seek(start)
                    whole = whole and file.readinto(band.data) == band.nbytes
            except OSError as error:
                raise self._damaged(key, error) from error
            if not whole:
                raise self._damaged(key, None)
            yield band

    def _damaged(self, key: str, error: Exception | None) -> InputError:
        cause = "has the wrong size" if error is None else f"cannot be read ({error})"
        return InputError(
            f"The stack {self.location.name} is damaged: its chunk {key} "
            f"{'is missing' if isinstance(error, FileNotFoundError) else cause}. "
            "Copy the stack again, or rebuild it with dpm build-stack --overwrite."
        )


def _is_scalar(part: Any) -> bool:
    return isinstance(part, int | np.integer)


def _positions(part: Any, size: int) -> np.ndarray:
    if isinstance(part, slice):
        return np.arange(*part.indices(size))
    positions = np.atleast_1d(part)
    if positions.size and not -size <= positions.min() <= positions.max() < size:
        raise IndexError(f"index {part} is out of bounds for an axis of size {size}")
    return positions % size


def _spans(positions: np.ndarray) -> Iterator[_Span]:
    cuts = [0, *(np.flatnonzero(np.diff(positions // CHUNK)) + 1).tolist(), len(positions)]
    for begin, end in zip(cuts, cuts[1:] if len(positions) else [], strict=False):
        chunk = int(positions[begin]) // CHUNK
        local = positions[begin:end] - chunk * CHUNK
        first = int(local.min())
        picks = slice(None) if (np.diff(local) == 1).all() else local - first
        yield _Span(chunk, slice(begin, end), first, int(local.max()) + 1, picks)
