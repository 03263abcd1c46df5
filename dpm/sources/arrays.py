"""Layers held in HDF5, netCDF, Zarr, ``.npy`` or memory, alone or as slices of a cube."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from dpm.sources.layers import Header, Layer, OpenFiles, Window

MAX_CUBE_PAIRS = 100_000
MAX_DEPTH = 64  # pairs read together
_MAX_BLOCK = 20_000_000  # values held for them


class Cube(Hashable, Protocol):
    def read(self, files: OpenFiles, key: tuple[slice, ...]) -> np.ndarray:
        """The values at (rows, columns) or (pairs, rows, columns)."""


@dataclass(frozen=True)
class Hdf5Cube:
    path: Path
    dataset: str

    def read(self, files: OpenFiles, key: tuple[slice, ...]) -> np.ndarray:
        return files.get(self.path, lambda: open_hdf5(self.path))[self.dataset][key]


@dataclass(frozen=True)
class NpyCube:
    """Stored as (rows, columns, pairs)."""

    path: Path

    def read(self, files: OpenFiles, key: tuple[slice, ...]) -> np.ndarray:
        pairs, rows, columns = key
        # Mapped anew each time, so that pages already read do not pile up in memory.
        block = np.load(self.path, mmap_mode="r")[rows, columns, pairs]
        out = np.empty((block.shape[2], *block.shape[:2]), block.dtype)
        for row, values in enumerate(block):  # a row at a time transposes within the cache
            out[:, row] = values.T
        return out


@dataclass(frozen=True, eq=False)
class XarrayCube:
    """A variable of a file, or of an object from Python."""

    source: Path | xr.Variable
    variable: Hashable
    dims: tuple[Hashable, ...]

    def read(self, files: OpenFiles, key: tuple[slice, ...]) -> np.ndarray:
        source = self.source
        if isinstance(source, Path):
            variable = files.get(source, lambda: open_xarray(source)).variables[self.variable]
        else:
            variable = source
        part = variable.isel(dict(zip(self.dims, key, strict=True)))
        # The caller is already one of many parallel tasks.
        return part.compute(scheduler="synchronous").transpose(*self.dims).values


@dataclass(frozen=True)
class ArrayLayer(Layer):
    """A 2-D array, or slice ``index`` of a cube that stores ``depth`` pairs together."""

    cube: Cube
    index: int | None = None
    depth: int = 1

    @property
    def batch(self) -> Hashable:
        return self.cube, (self.index or 0) // self.depth

    def read(self, files: OpenFiles, window: Window) -> np.ndarray:
        if self.index is None:
            return self.cube.read(files, window)
        pixels = np.prod([part.stop - part.start for part in window])
        depth = self.depth if self.depth * pixels <= _MAX_BLOCK else 1
        first = self.index // depth * depth
        key = (slice(first, first + depth), *window)
        if files.last_block[0] != (self.cube, key):
            files.last_block = (self.cube, key), self.cube.read(files, key)
        return files.last_block[1][self.index - first]


def open_hdf5(path: Path) -> Any:
    import h5py

    return h5py.File(path, "r", locking=False)


def open_xarray(path: Path) -> xr.Dataset:
    options: dict[str, Any] = {"cache": False, "decode_timedelta": False}
    if path.is_dir():
        consolidated = (path / ".zmetadata").exists()
        return xr.open_dataset(path, engine="zarr", consolidated=consolidated, **options)
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    return xr.open_dataset(path, engine="scipy" if classic else "h5netcdf", **options)


def hdf5_layer(path: Path, dataset: Any, transform: Affine, crs: CRS | None) -> ArrayLayer:
    """The layer of an open h5py dataset."""

    def attribute(name: str, default: Any) -> Any:
        return float(np.ravel(dataset.attrs[name])[0]) if name in dataset.attrs else default

    coding = attribute("_FillValue", None), attribute("scale_factor", 1), attribute("add_offset", 0)
    header = Header(dataset.shape[-2:], transform, crs, dataset.dtype.name, *coding)
    return ArrayLayer(
        f"{path}:{dataset.name.strip('/').replace('/', ':')}", header, Hdf5Cube(path, dataset.name)
    )


def text_of(value: Any) -> str:
    """An HDF5 string or number, which may come as bytes or in an array."""
    item = np.ravel(value)[0]
    return item.decode() if isinstance(item, bytes) else str(item)


def transform_from_centres(x: Any, y: Any, shape: tuple[int, ...], *, degrees: bool) -> Affine:
    """The transform of evenly spaced pixel centres, which may run either way."""
    if (y.shape, x.shape) != ((shape[-2],), (shape[-1],)):
        raise ValueError("its coordinates do not match its size")
    steps, edges = [], []
    for stored in (np.asarray(x), np.asarray(y)):
        centres = np.unwrap(stored.astype(float), period=360) if degrees else stored.astype(float)
        if len(centres) < 2:
            raise ValueError("one row or column does not show its pixel size")
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        rounding = 2 * np.spacing(np.abs(stored).max()) if stored.dtype.kind == "f" else 0
        drift = np.abs(centres - centres[0] - step * np.arange(len(centres))).max()
        if not drift <= 0.05 * abs(step) + rounding:
            raise ValueError("its coordinates are not evenly spaced")
        steps.append(float(step))
        edges.append(float(centres[0] - step / 2))
    return Affine(steps[0], 0, edges[0], 0, steps[1], edges[1])
