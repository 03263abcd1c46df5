"""From folders, files and globs to Pair records. A new processor is added to ``SOURCES``."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import rasterio
import xarray as xr

from dpm.core.errors import InputError
from dpm.sources import licsar, rasters
from dpm.sources.layers import reading
from dpm.sources.records import Found, LeftOut, Pair, Search, left_out

Input = str | os.PathLike[str] | xr.Dataset | xr.DataArray

# Each is asked in turn about a file, and answers None unless it recognises it.
SOURCES: tuple[Callable[[Path, Search], Found | None], ...] = (
    licsar.read,
    rasters.read,
)
MAX_FILES = 500_000
UNRECOGNISED = "not a coherence file"


def find_pairs(
    inputs: Sequence[Input], search: Search, exclude: Sequence[str] = ()
) -> tuple[list[Pair], list[LeftOut]]:
    """Every coherence layer among ``inputs``, and the reason that each other file is not one."""
    found: Found = []
    roots = [
        root for item in inputs if isinstance(item, str | os.PathLike) for root in _expand(item)
    ]
    search = replace(search, named=frozenset(roots))
    files = []
    for path in _files(roots):
        if any(
            fnmatch(str(path), f"*{os.sep}{p}") or fnmatch(str(path), os.path.abspath(p))
            for p in exclude
        ):
            found += left_out(path, "excluded by --exclude")
        else:
            files.append(path)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        found += [item for items in pool.map(partial(_identify, search), files) for item in items]
    pairs = [item for item in found if isinstance(item, Pair)]
    used = {
        layer.name
        for pair in pairs
        for layer in (pair.layer, *(mask.layer for mask in pair.masks), *(pair.lookup or ()))
    }
    return pairs, [item for item in found if isinstance(item, LeftOut) and item.name not in used]


def _identify(search: Search, path: Path) -> Found:
    # Listing a folder of thousands of files for each one opened would take quadratic time.
    with reading(path), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        if not (path.is_file() or path.is_dir()):
            if path.suffix.lower() in (*rasters.SUFFIXES, ".zip", ".h5", ".cor"):
                raise ValueError("it is a broken link or not a regular file")
            return left_out(path, UNRECOGNISED)
        for source in SOURCES:
            if (found := source(path, search)) is not None:
                return found
    return left_out(path, UNRECOGNISED)


def _expand(item: str | os.PathLike[str]) -> list[Path]:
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
    if not path.is_dir() or any((path / key).exists() for key in (".zgroup", "zarr.json")):
        yield path
    elif (real := os.path.realpath(path)) not in visited:
        visited.add(real)
        with reading(path):
            names = sorted(os.listdir(path))
        for name in names:
            if not name.startswith((".", "__MACOSX")):
                yield from _walk(path / name, visited)
