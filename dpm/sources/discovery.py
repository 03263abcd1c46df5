"""From folders, files and globs to Pair records. A new processor is added to ``SOURCES``."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import rasterio
import xarray as xr

from dpm.core.atomic import PathLike, is_zarr
from dpm.core.errors import InputError
from dpm.geo.layers import RASTER_SUFFIXES, Layer, reading
from dpm.sources import (
    aria,
    cubes,
    gmtsar,
    hyp3,
    isce,
    licsar,
    manifest,
    mintpy,
    nisar,
    npy,
    rasters,
    snap,
)
from dpm.sources.records import HELD, Found, LeftOut, Pair, Search, left_out

Input = PathLike | xr.Dataset | xr.DataArray

# Each is asked in turn about a file, and answers None unless it recognises it.
SOURCES: tuple[Callable[[Path, Search], Found | None], ...] = (
    hyp3.read,
    licsar.read,
    isce.read,
    nisar.read,
    mintpy.read,
    aria.read,
    snap.read,
    gmtsar.read,
    cubes.read,
    npy.read,
    rasters.read,
)
MAX_FILES = 500_000
UNRECOGNISED = "metadata or another kind of file"


def find_pairs(inputs: Sequence[Input], search: Search) -> tuple[list[Pair], list[LeftOut]]:
    """Every coherence layer among ``inputs``, and the reason that each other file is not one."""
    paths = [item for item in inputs if isinstance(item, str | os.PathLike)]
    roots = [root for item in paths for root in _expand(item)]
    search = replace(search, named=frozenset(roots))
    files = _files(roots)
    excluded = {path for path in files if _excluded(path, search.exclude)}
    found: Found = [LeftOut(str(path), "excluded by `exclude`") for path in sorted(excluded)]
    files = [path for path in files if path not in excluded]
    # Manifests come first, since what they say of a file overrules its name.
    taken = set()
    for path in files:
        with reading(path):
            if path.is_file() and (listed := manifest.read(path, search)) is not None:
                found += listed
                taken |= {str(path), *(_name(item) for item in listed)}
    # Listing a folder of thousands of files for each one opened would take quadratic time.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        found += [item for f in files if str(f) not in taken for item in _identify(search, f)]
    for number, item in enumerate(inputs, 1):
        if not isinstance(item, str | os.PathLike):
            name = item.encoding.get("source", f"xarray input {number}")
            with reading(name):
                found += cubes.from_object(item, search, name)
    # A layer may be reached twice, by itself and through its header.
    pairs = list({(p.days, p.layer): p for p in found if isinstance(p, Pair)}.values())
    found += [LeftOut(pair.layer.name, HELD) for pair in pairs if pair.days in search.held]
    pairs = [pair for pair in pairs if pair.days not in search.held]
    if search.like is not None:
        pairs = [_placed_like(pair, search.like) for pair in pairs]
    used = _files_used(pairs) | {str(search.dates), search.like.name if search.like else ""}
    unused = (item for item in found if isinstance(item, LeftOut) and item.name not in used)
    return pairs, list(dict.fromkeys(unused))


def _files_used(pairs: list[Pair]) -> set[str]:
    layers = [layer for pair in pairs for layer in (pair.layer, *(pair.geolocation or ()))]
    layers += [mask.layer for pair in pairs for mask in pair.masks]
    return {re.sub(r"(?<=\.h5):.*", "", layer.name) for layer in layers}


def _name(item: Pair | LeftOut) -> str:
    return item.layer.name if isinstance(item, Pair) else item.name


def _excluded(path: Path, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the file or a folder above it, by its name or its path."""
    wholes = [*map(os.path.abspath, patterns), *(os.path.join("*", each) for each in patterns)]
    return any(fnmatch(str(path), p) or fnmatch(str(path), os.path.join(p, "*")) for p in wholes)


def _identify(search: Search, path: Path) -> Found:
    if search.held and search.holds(rasters.dates_of(path, search)):  # then it is never opened
        return left_out(path, HELD)
    with reading(path):
        if not (path.is_file() or path.is_dir()):
            if path.suffix.lower() in (*RASTER_SUFFIXES, ".zip", ".h5", ".cor"):
                raise ValueError("it is a broken link or not a regular file")
            return left_out(path, UNRECOGNISED)
        for source in SOURCES:
            if (found := source(path, search)) is not None:
                return found
    return left_out(path, UNRECOGNISED)


def _placed_like(pair: Pair, like: Layer) -> Pair:
    """A layer without a CRS takes that of ``like``, and its grid too unless it has coordinates."""
    own, other = pair.layer.header, like.header
    if own.crs is not None:
        return pair
    if other.crs is None or (own.transform.is_identity and own.shape != other.shape):
        raise InputError(
            f"`like`, {like.name}, must have a CRS and the {own.shape[0]} × {own.shape[1]} pixels "
            f"of {pair.layer.name}. It has {other.shape[0]} × {other.shape[1]} in "
            f"{other.crs or 'no CRS'}."
        )
    transform = other.transform if own.transform.is_identity else own.transform
    masks = tuple(m._replace(layer=m.layer.placed_on(transform, other.crs)) for m in pair.masks)
    return replace(
        pair, layer=pair.layer.placed_on(transform, other.crs), masks=masks, geolocation=None
    )


def _expand(item: PathLike) -> list[Path]:
    text = os.path.expanduser(item)
    if "://" in text:
        raise InputError(f"{text} is a URL, and inputs are read from disk. Download it first.")
    matches = [text] if os.path.lexists(text) else sorted(glob.glob(text, recursive=True))
    if not matches:
        raise InputError(f"{text} does not exist. Give a folder, files or a glob of coherence.")
    return [Path(os.path.abspath(match)) for match in matches]


def _files(roots: list[Path]) -> list[Path]:
    files: dict[Path, None] = {}
    visited: set[str] = set()
    for root in roots:
        for path in _walk(root, visited):
            files[path] = None
            if len(files) > MAX_FILES:
                raise InputError(
                    f"{root} holds more than {MAX_FILES:,} files. Name the folder of coherence."
                )
    return list(files)


def _walk(path: Path, visited: set[str]) -> Iterator[Path]:
    """Visible files in name order. A Zarr store counts as one file, and links are followed."""
    if not path.is_dir() or is_zarr(path):
        yield path
    elif (real := os.path.realpath(path)) not in visited:
        visited.add(real)
        with reading(path):
            names = sorted(os.listdir(path))
        for name in names:
            if not name.startswith((".", "__MACOSX")):
                yield from _walk(path / name, visited)
