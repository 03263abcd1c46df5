"""Opening a stack, wherever it lives."""

from contextlib import suppress
from functools import partial
from uuid import uuid4

import numpy as np
import xarray as xr

from dpm.core.atomic import PathLike, recover
from dpm.core.errors import InputError
from dpm.core.locations import Location
from dpm.core.tiles import TILE
from dpm.geo.grid import grid_of
from dpm.stack.metadata import INDEX, StackMetadata, check_version
from dpm.stack.pairs import date_coords, pair_dates
from dpm.stack.statistics import FIGURES, lazy_figures
from dpm.stack.stored import MAX_DEPTH, zarr_store

StackLike = PathLike | xr.Dataset | xr.DataArray

INCOMING = ".dpm-incoming"  # begins the name of a folder in which a remote stack is written


def open_stack(stack: StackLike) -> xr.Dataset:
    """A dask-backed stack from a path, an fsspec URL or an xarray object.

    ``coherence(pair, y, x)`` is float32 with NaN where missing. ``pair`` holds labels such as
    ``20240211_20240306``, ordered by ``end``, then ``start``. ``valid_pixels`` and
    ``median_coherence`` describe the stack as given: pass a slice through again for its own.
    """
    if isinstance(stack, xr.Dataset | xr.DataArray):
        return _conform(stack, "The xarray object")
    with suppress(InputError):  # a writer may have swapped the stack at that instant
        return _open_location(Location.of(stack))
    return _open_location(Location.of(stack))


def find_metadata(location: Location) -> tuple[Location, StackMetadata] | None:
    """Where the finished stack's files are and what it holds, if dpm wrote one there."""
    if location.is_local:
        recover(location.root)
    try:
        place = location if _has_index(location) else finished_incoming(location)
        text = place.fs.cat_file((place / INDEX).root) if place else b""
    except Exception as error:  # each file system has its own
        raise InputError(
            f"Cannot read {location.name} ({error}). Check the address and your access to it."
        ) from error
    metadata = StackMetadata.parse(text, location.name) if place else None
    return (place, metadata) if place and metadata else None


def finished_incoming(location: Location) -> Location | None:
    """A whole stack that was still being copied into place, where ``location`` has none."""
    if _has_index(location):
        return None
    folders = (location / name for name in location.names() if name.startswith(INCOMING))
    return next(filter(_has_index, folders), None)


def _has_index(location: Location) -> bool:
    location.fs.invalidate_cache()
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(location.fs.info((location / INDEX).root))
    return False


def _open_location(location: Location) -> xr.Dataset:
    if found := find_metadata(location):
        place, metadata = found
        written = [(i, *chunk) for i, pair in enumerate(metadata.pairs) for chunk in pair.written]
        arrays = {n: metadata.array(place, n).to_dask() for n in metadata.ancillary if n != "keep"}
        arrays["coherence"] = metadata.array(place, "coherence").to_dask(written)
        stack = metadata.dataset(arrays)
        stack.encoding = {"source": location.name, "measured": arrays["coherence"].name}
        return stack
    if not (_has_index(location) or "zarr.json" in (names := location.names())):
        if "stack.zarr" in names:
            raise InputError(f"{location.name} holds a stack. Name its stack.zarr.")
        raise InputError(
            f"{location.name} {'is not a finished stack' if names else 'does not exist'}. "
            "Make one from coherence files with `dpm.build_stack`."
        )
    try:  # a stack that was edited and saved with xarray
        saved = xr.open_zarr(zarr_store(location), chunks=None)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot open {location.name} ({error}). Build it again.") from error
    return _conform(saved, location.name)


def _conform(data: xr.Dataset | xr.DataArray, name: str) -> xr.Dataset:
    stack = data.to_dataset(name="coherence") if isinstance(data, xr.DataArray) else data
    check_version(stack.attrs, name)
    if problem := _problem(stack):
        raise InputError(
            f"{name} is not a stack: {problem}. Pass it through `dpm.build_stack`, which reads "
            "other layouts."
        )
    pairs = pair_dates(stack)
    stack = stack.assign_coords(date_coords(pairs)).transpose("pair", "y", "x", ...)
    stack = stack.set_coords({"spatial_ref", "latitude", "longitude"} & set(stack.data_vars))
    stack = stack.assign_coords(
        {d: np.arange(stack.sizes[d]) + 0.5 for d in "yx" if d not in stack}
    )
    if stack["coherence"].chunks is None:
        chunks = {"pair": MAX_DEPTH, "y": TILE, "x": TILE}
        stack["coherence"] = stack["coherence"].variable.chunk(chunks, name=f"given-{uuid4().hex}")
    if (order := sorted(range(len(pairs)), key=lambda i: pairs[i].order)) != sorted(order):
        stack = stack.isel(pair=order)
    if (grid := grid_of(stack)).crs and grid.transform.e > 0:
        stack = stack.isel(y=slice(None, None, -1))
    coherence = stack["coherence"].data
    # Slicing or editing renames a dask array, and leaves the old figures behind.
    if coherence.name == data.encoding.get("measured") and set(FIGURES) <= set(stack.coords):
        return stack
    coherence = coherence.map_blocks(partial(_checked, name), meta=np.empty((0, 0, 0), "f4"))
    stack = stack.assign(coherence=stack["coherence"].variable.copy(data=coherence))
    stack = stack.assign_coords(lazy_figures(coherence))
    stack.encoding = data.encoding | {"measured": coherence.name}
    return stack


def _checked(name: str, values: np.ndarray) -> np.ndarray:
    """Someone else's coherence as float32, with NaN for zero."""
    if ((values < 0) | (values > 1.001)).any():
        raise InputError(
            f"{name} holds values from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            "and coherence runs from 0 to 1. Pass it through `dpm.build_stack` first."
        )
    return np.where(values > 0, np.minimum(values, 1, dtype="f4"), np.float32(np.nan))


def _problem(stack: xr.Dataset) -> str | None:
    if "coherence" not in stack or set(stack["coherence"].dims) != {"pair", "y", "x"}:
        return "it has no variable coherence(pair, y, x)"
    if stack["coherence"].dtype.kind != "f" or not stack["coherence"].size:
        return "its coherence is empty or not floating point"
    for key in ("start", "end"):
        if key not in stack or (stack[key].dims, stack[key].dtype.kind) != (("pair",), "M"):
            return f"it has no datetime coordinate {key} along pair"
    if not (stack["start"].values.astype("M8[D]") < stack["end"].values.astype("M8[D]")).all():
        return "a pair does not start before it ends"
    if len({pair.days for pair in pair_dates(stack)}) < stack.sizes["pair"]:
        return "two pairs have the same dates"
    return None
