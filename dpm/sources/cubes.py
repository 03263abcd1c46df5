"""A netCDF or Zarr cube, or an xarray object, whose pair dimension is labelled by two dates."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from affine import Affine

from dpm.core.errors import InputError
from dpm.geo.arrays import MAX_CUBE_PAIRS, MAX_DEPTH, ArrayLayer, XarrayCube, layer_of, open_xarray
from dpm.geo.layers import Header
from dpm.sources.dates import Moment, moments_of, two_dates
from dpm.sources.rasters import acquisition_in, dates_of, names_coherence, names_other_layer
from dpm.sources.records import (
    NOT_COHERENCE,
    Acquisition,
    Found,
    Geolocation,
    Pair,
    Search,
    left_out,
)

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
        return [
            Pair(*dates, layer_of(data, array, path, str(path)), "netCDF", acquisition_in(path))
        ]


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
            f"Name one with `variable`: {', '.join(map(str, data.data_vars)) or 'it has none'}."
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
    numeric = (
        along[key] for key in _BASELINE_NAMES if key in along and along[key].dtype.kind in "fi"
    )
    baselines = next(numeric, np.full(len(dates), np.nan)).astype(float).tolist()
    stored = array.encoding.get("preferred_chunks", {}).get(dim, 1)
    chunks = array.variable.chunksizes.get(dim, [stored])
    depth = min(MAX_DEPTH, int(np.max(chunks[0])) if array.dims[0] == dim else MAX_DEPTH)
    acquisition = Acquisition.of(*map(data.attrs.get, Acquisition._fields))
    geolocation = (
        _geolocation(data, layer.cube.dims[1:], path, name) if layer.header.crs is None else None
    )
    layers = (replace(layer, name=f"{name}[{i}]", index=i, depth=depth) for i in range(len(dates)))
    return [
        Pair(*pair, own, "cube", acquisition, baseline, geolocation=geolocation)
        for pair, own, baseline in zip(dates, layers, baselines, strict=True)
    ]


def _dates(along: dict[str, np.ndarray]) -> list[tuple[Moment, Moment]] | None:
    dated = [key for key, values in along.items() if values.dtype.kind == "M"]
    for names in (*_DATE_NAMES, dated):
        if len(names) == 2 and set(names) <= set(dated):
            if any(np.isnat(along[name]).any() for name in names):
                raise ValueError("one of its dates is missing")
            starts, ends = (moments_of(along[n], along.get(f"{n}_has_time")) for n in names)
            return list(zip(starts, ends, strict=True))
    texts = {
        key: values.astype(str) for key, values in along.items() if values.dtype.kind in "OSUTi"
    }
    joined = [texts[a] + " " + texts[b] for a, b in _DATE_NAMES if {a, b} <= texts.keys()]
    for labels in (*texts.values(), *joined):
        pairs = [dates for label in labels.tolist() if (dates := two_dates(label))]
        if len(pairs) == len(labels):
            return pairs
    return None


def _geolocation(data: xr.Dataset, dims: tuple, path: Path | None, name: str) -> Geolocation | None:
    arrays = {
        str(key).lower(): key for key, v in data.variables.items() if set(v.dims) == set(dims)
    }
    keys = [arrays.get(long) or arrays.get(long[:3]) for long in Geolocation._fields]
    if not all(keys):
        return None
    header = Header((data.sizes[dims[0]], data.sizes[dims[1]]), Affine.identity(), None, "float64")
    cubes = (XarrayCube(path or data.variables[key], key, dims) for key in keys)
    return Geolocation(*(ArrayLayer(f"{name}:{cube.variable}", header, cube) for cube in cubes))
