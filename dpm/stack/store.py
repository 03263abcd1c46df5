"""Opening a stack, wherever it lives."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core.indexing import IndexingSupport, LazilyIndexedArray, explicit_indexing_adapter

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError
from dpm.stack.catalogue import INDEX, PLANES, Catalogue, check_version
from dpm.stack.chunks import ChunkedArray, Location

StackLike = PathLike | xr.Dataset | xr.DataArray

INCOMING = ".dpm-incoming"  # where an object store holds a finished stack during a swap


def open_stack(stack: StackLike) -> xr.Dataset:
    """A stack from a path, an fsspec URL or an xarray object, read lazily.

    ``coherence(pair, y, x)`` is float32 with NaN where missing. ``start``, ``end``,
    ``start_has_time`` and ``end_has_time`` run along ``pair``, ordered by end, then start.
    """
    if isinstance(stack, xr.Dataset | xr.DataArray):
        return _conform(stack, "The xarray object")
    return open_location(Location.of(stack))


def open_location(location: Location) -> xr.Dataset:
    if found := find_catalogue(location):
        return as_dataset(*found)
    if not any(location.fs.exists(location.path(key)) for key in ("zarr.json", INDEX)):
        if location.fs.exists(location.path("stack.zarr")):
            raise InputError(f"{location.name} holds a stack. Name its stack.zarr.")
        exists = location.fs.exists(location.root)
        raise InputError(
            f"{location.name} {'is not a finished stack' if exists else 'does not exist'}. "
            "Make one from coherence files with: dpm build-stack INPUT... -o stack.zarr"
        )
    try:  # a stack that was edited and saved with xarray
        saved = xr.open_zarr(location.name, chunks=None)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot open {location.name} ({error}). Build it again.") from error
    return _conform(saved, location.name)


def find_catalogue(location: Location) -> tuple[Location, Catalogue] | None:
    """Where the finished stack's files are and what it holds, if dpm wrote one there."""
    for place in (location, location.within(INCOMING)):
        try:
            text = place.fs.cat_file(place.path(INDEX))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except Exception as error:  # each file system has its own
            raise InputError(
                f"Cannot read {location.name} ({error}). Check the address and your access to it."
            ) from error
        catalogue = Catalogue.parse(text, location.name)
        return (place, catalogue) if catalogue else None
    return None


def as_dataset(location: Location, catalogue: Catalogue) -> xr.Dataset:
    shape = catalogue.grid.shape
    written = np.stack([entry.written for entry in catalogue.entries])
    coherence = ChunkedArray(
        location, "coherence", (len(written), *shape), "<u2", written, catalogue.layout_key
    )
    lookups = {
        name: xr.Variable(
            ("y", "x"), LazilyIndexedArray(ChunkedArray(location, name, shape, PLANES[name]))
        )
        for name in catalogue.planes
        if name != "keep"
    }
    variable = xr.Variable(
        ("pair", "y", "x"), LazilyIndexedArray(coherence), {"grid_mapping": "spatial_ref"}
    )
    stack = xr.Dataset({"coherence": variable}, catalogue.coords() | lookups, catalogue.attrs())
    stack.encoding = {"source": location.name, "measured": True}
    return stack


class _CleanedArray(BackendArray):
    """Someone else's coherence as float32 with NaN for zero, converted a window at a time."""

    def __init__(self, variable: xr.Variable, name: str) -> None:
        self.variable, self.name = variable, name
        self.shape, self.dtype = variable.shape, np.dtype(np.float32)

    def __getitem__(self, key: Any) -> np.ndarray:
        return explicit_indexing_adapter(key, self.shape, IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        # The caller is already one of many parallel tasks.
        values = self.variable[key].compute(scheduler="synchronous").values.astype(np.float32)
        if ((values < 0) | (values > 1.001)).any():
            raise InputError(
                f"{self.name} holds values from {np.nanmin(values):g} to {np.nanmax(values):g}, "
                "and coherence runs from 0 to 1. Pass it through dpm.build_stack first."
            )
        return np.where(values > 0, np.minimum(values, 1), np.float32(np.nan))


def _conform(data: xr.Dataset | xr.DataArray, name: str) -> xr.Dataset:
    stack = data.to_dataset(name="coherence") if isinstance(data, xr.DataArray) else data
    check_version(stack.attrs, name)
    if problem := _problem(stack):
        raise InputError(
            f"{name} is not a stack: {problem}. Pass it through dpm build-stack "
            "(dpm.build_stack in Python), which reads other layouts."
        )
    for key in ("start", "end"):
        if f"{key}_has_time" not in stack.variables:
            times = stack[key].values
            stack = stack.assign_coords(
                {f"{key}_has_time": ("pair", times != times.astype("M8[D]"))}
            )
    stack = stack.set_coords(["start", "end", "start_has_time", "end_has_time"])
    if stack["coherence"].dims != ("pair", "y", "x"):
        stack = stack.transpose("pair", "y", "x", ...)
    for axis in ("y", "x"):
        if axis not in stack.coords:
            stack = stack.assign_coords({axis: np.arange(stack.sizes[axis]) + 0.5})
    order = np.lexsort([stack[key].values.astype("M8[D]") for key in ("start", "end")])
    if (np.diff(order) < 0).any():
        stack = stack.isel(pair=order)
    if "crs_wkt" in getattr(stack.get("spatial_ref"), "attrs", {}):
        stack = stack.set_coords("spatial_ref")
        if stack["y"].values[0] < stack["y"].values[-1]:
            stack = stack.isel(y=slice(None, None, -1))
    variable = stack["coherence"].variable
    # Already ours, perhaps sliced: another layer would only slow each read.
    if isinstance(getattr(variable._data, "array", None), ChunkedArray | _CleanedArray):
        return stack
    cleaned = LazilyIndexedArray(_CleanedArray(variable, name))
    return stack.assign(coherence=xr.Variable(variable.dims, cleaned, variable.attrs))


def _problem(stack: xr.Dataset) -> str | None:
    if "coherence" not in stack or set(stack["coherence"].dims) != {"pair", "y", "x"}:
        return "it has no variable coherence(pair, y, x)"
    if stack["coherence"].dtype.kind != "f" or not stack["coherence"].size:
        return "its coherence is empty or not floating point"
    for key in ("start", "end"):
        if (
            key not in stack.variables
            or stack[key].dims != ("pair",)
            or stack[key].dtype.kind != "M"
        ):
            return f"it has no datetime coordinate {key} along pair"
    start, end = (stack[key].values.astype("M8[D]") for key in ("start", "end"))
    if not (start < end).all():
        return "a pair does not start before it ends"
    if len(set(zip(start.tolist(), end.tolist(), strict=True))) < len(start):
        return "two pairs have the same dates"
    return None
