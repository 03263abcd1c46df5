"""Writing a store so that, whenever the process dies, a reader finds the old stack or the new."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import numpy as np

from dpm.core.atomic import atomic_output, refuse_existing
from dpm.core.errors import DpmError, OutputError, OutputExistsError
from dpm.stack.catalogue import INDEX, Catalogue, Entry
from dpm.stack.chunks import Location, chunk_counts, chunk_key
from dpm.stack.store import INCOMING, find_catalogue

_UNFINISHED = ".dpm-unfinished"


def check_output(location: Location, *, overwrite: bool) -> None:
    """Stop before any work is done if something would be replaced unasked."""
    if location.is_local:
        refuse_existing([location.root], overwrite=overwrite)
        return
    with _reporting(location):
        names = _names(location)
    if _is_free(names):
        return
    if not names & {INDEX, INCOMING, ".zgroup", "zarr.json"}:
        raise OutputExistsError(
            f"{location.name} holds files that are not a stack. Choose another name."
        )
    if not overwrite:
        raise OutputExistsError(
            f"{location.name} already exists. Choose another name, or pass --append or --overwrite."
        )


@contextmanager
def new_store(location: Location, arrays: Iterable[str], *, overwrite: bool) -> Iterator[Location]:
    """Yield an empty place that becomes the store once the block has written its catalogue."""
    if location.is_local:
        with atomic_output(location.root, overwrite=overwrite) as path:
            for array in arrays:
                (path / array).mkdir(parents=True)
            yield Location(location.fs, str(path), location.name)
        return
    with _reporting(location):
        finish_swap(location)
        replacing = not _is_free(_names(location))
        staging = location.within(INCOMING) if replacing else location
        _remove(staging)
        staging.fs.pipe_file(staging.path(_UNFINISHED), b"")
        try:
            yield staging
        except BaseException:
            with suppress(Exception):
                _remove(staging)
            raise
        staging.fs.rm_file(staging.path(_UNFINISHED))
        if replacing:
            _swap(location)


@contextmanager
def extended_store(location: Location, old: Catalogue) -> Iterator[Location]:
    """Yield a place for the chunks and catalogue of pairs that follow all those in the store."""
    staging = location.within(f"{_UNFINISHED}-{uuid4().hex}")
    with _reporting(location):
        for name in _names(location):
            if name.startswith(_UNFINISHED):
                _remove(location.within(name))
        try:
            if location.is_local:
                Path(staging.path("coherence")).mkdir(parents=True)
            yield staging
            check_unchanged(location, old)
            stale = [
                key
                for key in _keys(location.within("coherence"))
                if (slot := key.split(".")[0]).isdecimal() and int(slot) >= len(old.entries)
            ]  # left by an append that died while moving them in
            for key in stale:
                location.fs.rm_file(location.path(f"coherence/{key}"))
            _move_in(staging, location)
        finally:
            with suppress(Exception):
                _remove(staging)


def check_unchanged(location: Location, old: Catalogue) -> None:
    location.fs.invalidate_cache()
    found = find_catalogue(location)
    if found is None or found[1].attrs() != old.attrs():
        raise OutputError(
            f"{location.name} was changed by another process meanwhile. Append again."
        )


def write_catalogue(location: Location, catalogue: Catalogue) -> None:
    files = catalogue.files()
    index = files.pop(INDEX)
    if location.is_local:
        for folder in {Path(location.path(key)).parent for key in files}:
            folder.mkdir(exist_ok=True)
    location.fs.pipe({location.path(key): data for key, data in files.items()})
    location.fs.pipe_file(location.path(INDEX), index)


def carry_over(source: Location, target: Location, old: Catalogue, slots: dict[str, int]) -> None:
    """Put the old store's chunks in a new one, each pair at its slot, without reading them."""
    keys = [
        (chunk_key(plane, *chunk),) * 2
        for plane in old.planes
        for chunk in np.ndindex(chunk_counts(old.grid.shape))
    ]
    for slot, entry in enumerate(old.entries):
        keys += zip(_chunk_keys(entry, slot), _chunk_keys(entry, slots[entry.label]), strict=True)
    sources, targets = [source.path(key[0]) for key in keys], [target.path(key[1]) for key in keys]
    if not source.is_local:
        source.fs.copy(sources, targets, on_error="raise")
        return
    for old_path, new_path in zip(sources, targets, strict=True):
        try:
            os.link(old_path, new_path)
        except OSError:  # a file system without hard links
            shutil.copyfile(old_path, new_path)


def finish_swap(location: Location) -> None:
    """Complete a replacement that was interrupted after the old stack was withdrawn."""
    with _reporting(location):
        names = _names(location)
        if INDEX not in names and INCOMING in names and INDEX in _names(location.within(INCOMING)):
            _swap(location)


def _swap(location: Location) -> None:
    """Object stores cannot rename. Until the index is back, readers use the incoming copy."""
    old = {key for key in _keys(location) if not key.startswith(INCOMING)}
    markers = old & {INDEX, ".zgroup", "zarr.json"}
    for group in filter(None, (markers, old - markers)):
        location.fs.rm([location.path(key) for key in group])
    _move_in(location.within(INCOMING), location)
    _remove(location.within(INCOMING))


def _move_in(staging: Location, location: Location) -> None:
    """Chunks first, then metadata, and the index last."""
    keys = [key for key in _keys(staging) if key != _UNFINISHED]
    chunks = [key for key in keys if not key.rpartition("/")[2].startswith(".")]
    for group in (chunks, sorted(set(keys) - {*chunks, INDEX}), [INDEX]):
        sources, targets = ([place.path(key) for key in group] for place in (staging, location))
        if location.is_local:
            for source, target in zip(sources, targets, strict=True):
                Path(source).replace(target)
        else:
            location.fs.copy(sources, targets, on_error="raise")


def _is_free(names: set[str]) -> bool:
    """Whether a place is empty, or holds only a build that never finished."""
    return not names or (_UNFINISHED in names and INDEX not in names)


def _chunk_keys(entry: Entry, slot: int) -> list[str]:
    return [chunk_key("coherence", slot, *chunk) for chunk in np.argwhere(entry.written).tolist()]


def _names(location: Location) -> set[str]:
    location.fs.invalidate_cache()
    try:
        return {
            path.rstrip("/").rpartition("/")[2]
            for path in location.fs.ls(location.root, detail=False)
        }
    except FileNotFoundError:
        return set()


def _keys(location: Location) -> list[str]:
    location.fs.invalidate_cache()
    return [path[len(location.root) + 1 :] for path in location.fs.find(location.root)]


def _remove(location: Location) -> None:
    location.fs.invalidate_cache()
    with suppress(FileNotFoundError):
        location.fs.rm(location.root, recursive=True)


@contextmanager
def _reporting(location: Location) -> Iterator[None]:
    try:
        yield
    except DpmError:
        raise
    except Exception as error:
        if location.is_local and not isinstance(error, OSError):
            raise
        raise OutputError(
            f"Cannot write to {location.name}: {error}. "
            "Check the address, free space and permissions; an earlier stack there is still whole."
        ) from error
