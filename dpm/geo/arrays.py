"""Layers held in HDF5, netCDF, Zarr, ``.npy`` or memory, alone or as slices of a cube."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from affine import Affine
from odc.geo import CRS

from dpm.core.atomic import PathLike, as_path
from dpm.core.errors import InputError
from dpm.core.graphs import scheduler_within_task
from dpm.core.tiles import Window
from dpm.geo.grid import LONLAT, transform_from_centres, usual_crs
from dpm.geo.layers import Header, Layer, OpenFiles, raster_bands, reading

MAX_CUBE_PAIRS = 100_000
MAX_DEPTH = 64  # pairs read together
_MAX_BLOCK = 20_000_000  # values held for them
_Y, _X = ("y", "lat", "latitude", "northing"), ("x", "lon", "longitude", "easting")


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
        return part.compute(scheduler=scheduler_within_task(part)).transpose(*self.dims).values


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


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except KeyError as error:  # how h5py says that the file lacks something
        raise ValueError(f"it lacks {error}") from None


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


def open_layers(source: PathLike | xr.DataArray, keyword: str) -> list[Layer]:
    """The bands of a raster file, or a DataArray as one layer. ``keyword`` is what gave it."""
    if not isinstance(source, xr.DataArray):
        if not (path := as_path(source).absolute()).exists():
            raise InputError(f"{source} does not exist. Check `{keyword}`.")
        return [*raster_bands(path, remedy=f"or check `{keyword}`")]
    name = f"The DataArray given as `{keyword}`"
    array = source.squeeze([d for d in source.dims[: source.ndim - 2] if source.sizes[d] == 1])
    if array.ndim != 2:
        raise InputError(f"{name} has the dimensions {array.dims}. Give it only y and x.")
    with reading(name, "or give another"):
        return [layer_of(array.to_dataset(name="layer"), array, None, name)]


def layer_of(
    data: xr.Dataset, array: xr.DataArray, path: Path | None, name: str, crs: CRS | None = None
) -> ArrayLayer:
    """A variable as a layer, placed by its coordinates. ``crs`` serves if it names none."""
    y, x = _axes(array) or array.dims[-2:]
    shape, transform = (array.sizes[y], array.sizes[x]), Affine.identity()
    if {y, x} <= set(array.coords):
        crs = (
            _stated_crs(data, array) or crs or (LONLAT if _in_degrees(array[x], array[y]) else None)
        )
        numbered = (np.diff(array[x]) == 1).all() and (np.diff(array[y]) == 1).all()
        if crs or not numbered:
            transform = transform_from_centres(array[x], array[y], shape, crs)
    else:
        crs = None
    dims = (*(dim for dim in array.dims if dim not in (y, x)), y, x)
    fill = array.attrs.get("_FillValue", array.attrs.get("nodata"))
    header = Header(shape, transform, crs, array.dtype.name, None if fill is None else float(fill))
    return ArrayLayer(name, header, XarrayCube(path or array.variable, array.name, dims))


def _axes(array: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    y, x = ([dim for dim in array.dims if str(dim).lower() in names] for names in (_Y, _X))
    return (y[0], x[0]) if y and x else None


def _stated_crs(data: xr.Dataset, array: xr.DataArray) -> CRS | None:
    """Cubes also state it in ways that the accessors pass over, such as by ``epsg``."""
    mapping = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping")
    holders = [data[key] for key in (mapping, "spatial_ref", "crs") if key in data.variables]
    for attrs in (*(holder.attrs for holder in holders), array.attrs, data.attrs):
        for key in ("crs_wkt", "spatial_ref", "crs", "epsg_code", "epsg"):
            if text := str(attrs.get(key, "")):
                return usual_crs(text)
    return None


def _in_degrees(x: xr.DataArray, y: xr.DataArray) -> bool:
    if str(x.name).lower().startswith("lon") or "degree" in str(x.attrs.get("units")):
        return True
    # Pixels or metres do not come in steps this small.
    return bool(
        np.abs(y).max() <= 90 and np.abs(x).max() <= 540 and (np.abs(np.diff(y)) < 0.1).all()
    )
