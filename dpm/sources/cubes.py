"""A netCDF or Zarr cube, or an xarray object, whose pair dimension is labelled by two dates."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from dpm.core.errors import InputError
from dpm.sources.arrays import (
    MAX_CUBE_PAIRS,
    MAX_DEPTH,
    ArrayLayer,
    XarrayCube,
    open_xarray,
    transform_from_centres,
)
from dpm.sources.dates import Moment, two_dates
from dpm.sources.layers import LONLAT, Header, usual_crs
from dpm.sources.rasters import dates_of, names_coherence, names_other_layer, traits_in
from dpm.sources.records import NOT_COHERENCE, Found, Lookup, Pair, Search, Traits, left_out

_Y, _X = ("y", "lat", "latitude", "northing"), ("x", "lon", "longitude", "easting")
_DATE_NAMES = (("start", "end"), ("ref", "rep"), ("reference", "secondary"), ("date1", "date2"))
_BASELINE_NAMES = ("perpendicular_baseline", "bperp", "baseline")


def read(path: Path, search: Search) -> Found | None:
    if not (path.is_dir() or path.suffix.lower() in (".nc", ".nc4", ".netcdf", ".cdf")):
        return None
    with open_xarray(path) as data:
        if path not in search.named and "dpm_version" in data.attrs:
            return left_out(path, "written by dpm")
        candidates = _candidates(data, search.variable)
        if not candidates and path not in search.named:
            return left_out(path, NOT_COHERENCE)
        array = _only(candidates, data, str(path))
        if array.ndim == 3:
            return _pairs(data, array, path, str(path))
        dates = dates_of(path, search)
        if dates is None:
            return left_out(path, "no pair dimension, and no two dates in its name or folder")
        if not names_coherence(str(array.name)) and names_other_layer(path.name):
            return left_out(path, NOT_COHERENCE)
        return [Pair(*dates, layer_of(data, array, path, str(path)), "netCDF", traits_in(path))]


def from_object(data: xr.Dataset | xr.DataArray, search: Search, name: str) -> Found:
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=search.variable or "coherence").assign_attrs(data.attrs)
    array = _only(_candidates(data, search.variable), data, name)
    if array.ndim == 2:  # one pair, with its dates as scalar coordinates
        array = array.expand_dims("pair")
        dated = [key for key, v in array.coords.items() if not v.dims and v.dtype.kind in "Mb"]
        array = array.assign_coords({key: ("pair", array[key].values[None]) for key in dated})
        data = array.to_dataset().assign_attrs(data.attrs)
    return _pairs(data, array, None, name)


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
            degrees = bool(crs and crs.is_geographic)
            transform = transform_from_centres(array[x], array[y], shape, degrees=degrees)
    else:
        crs = None
    dims = (*(dim for dim in array.dims if dim not in (y, x)), y, x)
    fill = array.attrs.get("_FillValue", array.attrs.get("nodata"))
    header = Header(shape, transform, crs, array.dtype.name, None if fill is None else float(fill))
    return ArrayLayer(name, header, XarrayCube(path or array.variable, array.name, dims))


def _axes(array: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    y, x = ([dim for dim in array.dims if str(dim).lower() in names] for names in (_Y, _X))
    return (y[0], x[0]) if y and x else None


def _candidates(data: xr.Dataset, variable: str | None) -> list[xr.DataArray]:
    rasters = [array for array in data.data_vars.values() if array.ndim in (2, 3)]
    if variable is not None:
        return [array for array in rasters if array.name == variable]
    rasters = [array for array in rasters if array.ndim == 3] or rasters
    named = [array for array in rasters if names_coherence(str(array.name))]
    return named or [array for array in rasters if not names_other_layer(str(array.name))]


def _only(candidates: list[xr.DataArray], data: xr.Dataset, name: str) -> xr.DataArray:
    if len(candidates) != 1:
        raise InputError(
            f"Cannot tell which variable of {name} is the coherence. "
            f"Name one with --variable: {', '.join(map(str, data.data_vars)) or 'it has none'}."
        )
    return candidates[0]


def _pairs(data: xr.Dataset, array: xr.DataArray, path: Path | None, name: str) -> Found:
    layer = layer_of(data, array, path, name)
    assert isinstance(layer.cube, XarrayCube)
    dim = layer.cube.dims[0]
    if array.sizes[dim] > MAX_CUBE_PAIRS:
        raise ValueError(f"its dimension {dim} has {array.sizes[dim]:,} entries")
    along = {str(key).lower(): v.values for key, v in data.variables.items() if v.dims == (dim,)}
    dates = _dates(along)
    if dates is None:
        raise InputError(
            f"The dimension {dim} of {name} is not labelled by two dates. Give it labels such as "
            "'2019-01-17 2019-01-29', or datetime coordinates named start and end."
        )
    baselines = next((along[key] for key in _BASELINE_NAMES if key in along), None)
    chunks = array.chunksizes.get(dim) or [array.encoding.get("preferred_chunks", {}).get(dim, 1)]
    depth = min(MAX_DEPTH, int(np.max(chunks[0])) if array.dims[0] == dim else MAX_DEPTH)
    traits = Traits.of(*map(data.attrs.get, Traits._fields))
    lookup = _lookup(data, layer.cube.dims[1:], path, name) if layer.header.crs is None else None
    return [
        Pair(
            *pair,
            replace(layer, name=f"{name}[{index}]", index=index, depth=depth),
            "cube",
            traits,
            float(baselines[index])
            if baselines is not None and baselines.dtype.kind in "fi"
            else None,
            lookup=lookup,
        )
        for index, pair in enumerate(dates)
    ]


def _dates(along: dict[str, np.ndarray]) -> list[tuple[Moment, Moment]] | None:
    dated = [key for key, values in along.items() if values.dtype.kind == "M"]
    for names in (*_DATE_NAMES, dated):
        if len(names) == 2 and set(names) <= set(dated):
            return list(
                zip(*(_moments(along[n], along.get(f"{n}_has_time")) for n in names), strict=True)
            )
    texts = {
        key: values.astype(str) for key, values in along.items() if values.dtype.kind in "OSUTi"
    }
    joined = [
        np.char.add(np.char.add(texts[a], " "), texts[b])
        for a, b in _DATE_NAMES
        if {a, b} <= texts.keys()
    ]
    for labels in (*texts.values(), *joined):
        pairs = [dates for label in labels.tolist() if (dates := two_dates(label))]
        if len(pairs) == len(labels):
            return pairs
    return None


def _moments(times: np.ndarray, has_time: np.ndarray | None) -> list[Moment]:
    if np.isnat(times).any():
        raise ValueError("one of its dates is missing")
    known = times != times.astype("M8[D]") if has_time is None else has_time
    return [
        Moment.of(t if timed else t.date())
        for t, timed in zip(times.astype("M8[s]").tolist(), known, strict=True)
    ]


def _stated_crs(data: xr.Dataset, array: xr.DataArray) -> CRS | None:
    mapping = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping")
    holders = [data[key] for key in (mapping, "spatial_ref", "crs") if key in data.variables]
    for attrs in (*(holder.attrs for holder in holders), array.attrs, data.attrs):
        for key in ("crs_wkt", "spatial_ref", "crs", "epsg_code", "epsg"):
            if text := str(attrs.get(key, "")):
                return usual_crs(CRS.from_user_input(int(text) if text.isdecimal() else text))
    return None


def _in_degrees(x: xr.DataArray, y: xr.DataArray) -> bool:
    if str(x.name).lower().startswith("lon") or "degree" in str(x.attrs.get("units")):
        return True
    # Pixels or metres do not come in steps this small.
    return bool(
        np.abs(y).max() <= 90 and np.abs(x).max() <= 540 and (np.abs(np.diff(y)) < 0.1).all()
    )


def _lookup(data: xr.Dataset, dims: tuple, path: Path | None, name: str) -> Lookup | None:
    planes = {
        str(key).lower(): key for key, v in data.variables.items() if set(v.dims) == set(dims)
    }
    keys = [planes.get(long) or planes.get(long[:3]) for long in Lookup._fields]
    if not all(keys):
        return None
    header = Header((data.sizes[dims[0]], data.sizes[dims[1]]), Affine.identity(), None, "float64")
    return Lookup(
        *(
            ArrayLayer(f"{name}:{key}", header, XarrayCube(path or data.variables[key], key, dims))
            for key in keys
        )
    )
