"""Writing a stack: one writer at a time, and whenever it dies a reader finds the old or the new."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from uuid import uuid4

from dpm.core.atomic import ZARR_MARKERS, atomic_output
from dpm.core.errors import OutputError, OutputExistsError
from dpm.core.locations import Location, leased
from dpm.stack.metadata import INDEX, StackMetadata
from dpm.stack.store import INCOMING, finished_incoming

_OWNED = ".owned"  # in an incoming folder, until a later writer clears that away


@contextmanager
def transaction(location: Location, *, overwrite: bool) -> Iterator[Location]:
    """Lock a stack, and yield an empty place for the chunks that :func:`publish` will add."""
    if location.is_local:
        as_given = os.path.abspath(location.name) == location.root  # unlike a symbolic link
        path = location.name if as_given else location.root
        with atomic_output(path, overwrite=overwrite) as folder:
            yield replace(location, root=os.path.abspath(folder))
        return
    with leased(location):
        staging = location / f"{INCOMING}-{uuid4().hex}"
        with location.writing():
            _finish_swap(location)
            _refuse_existing(location, overwrite=overwrite)
            for name in location.names():
                if name.startswith(INCOMING):
                    (location / name).remove()
            staging.put({_OWNED: b""})
        try:
            yield staging
        finally:
            with suppress(Exception):
                if finished_incoming(location) != staging:
                    staging.remove()


def publish(
    staging: Location, location: Location, new: StackMetadata, old: StackMetadata | None
) -> None:
    """Make the staged chunks, and those of the ``old`` stack that they join, count."""
    with location.writing():
        if old and old.layout != new.layout:
            _carry_over(location, staging, old, new)
        if not (location.is_local or _OWNED in staging.names()):
            raise OutputError(f"Another process took over {location.name} meanwhile. Run it again.")
        new.write(staging)
        if old and old.layout == new.layout:
            for key in (location / "coherence").names():  # left by an append that died here
                if (slot := key.split(".")[0]).isdecimal() and int(slot) >= len(old.pairs):
                    (location / f"coherence/{key}").remove()
            _move_in(staging, location)
        elif not location.is_local:  # a local folder is renamed as the transaction ends
            _swap(staging, location)


def _refuse_existing(location: Location, *, overwrite: bool) -> None:
    names = {name for name in location.names() if not name.startswith(".dpm-")}
    if names and not names & {INDEX, *ZARR_MARKERS}:
        raise OutputExistsError(
            f"{location.name} holds files that are not a stack. Choose another."
        )
    if names and not overwrite:
        raise OutputExistsError(
            f"{location.name} already exists. Choose another name, or pass `append=True` or "
            "`overwrite=True`."
        )


def _carry_over(source: Location, target: Location, old: StackMetadata, new: StackMetadata) -> None:
    """Later pairs move along, which changes their chunks' names but not their bytes."""
    layers = [f"{name}/{key}" for name in old.ancillary for key in (source / name).files()]
    keys = [(key, key) for key in layers if "/." not in key]
    slots = {pair.days: slot for slot, pair in enumerate(new.pairs)}
    for slot, pair in enumerate(old.pairs):
        for tile in (f"{row}.{column}" for row, column in pair.written):
            keys.append((f"coherence/{slot}.{tile}", f"coherence/{slots[pair.days]}.{tile}"))
    _copy(source, target, keys)


def _finish_swap(location: Location) -> None:
    if staging := finished_incoming(location):
        _swap(staging, location)


def _swap(staging: Location, location: Location) -> None:
    """Object stores cannot rename. Until the index is back, readers use the incoming copy."""
    old = {key for key in location.files() if not key.startswith(".dpm-")}
    for group in filter(None, (old & {INDEX}, old - {INDEX})):
        location.fs.rm([(location / key).root for key in group])
    _move_in(staging, location)


def _move_in(staging: Location, location: Location) -> None:
    """Chunks first, then metadata, and the index last."""
    keys = set(staging.files()) - {_OWNED, INDEX}
    chunks = {key for key in keys if not key.rpartition("/")[2].startswith(".")}
    for group in (chunks, keys - chunks, {INDEX}):
        _copy(staging, location, [(key, key) for key in sorted(group)])
    staging.remove()


def _copy(source: Location, target: Location, keys: Iterable[tuple[str, str]]) -> None:
    """Each file appears whole."""
    fs, paths = source.fs, [((source / a).root, (target / b).root) for a, b in keys]
    if fs.async_impl and paths:
        fs.copy(*map(list, zip(*paths, strict=True)), on_error="raise")
        return
    for folder in {path.rpartition("/")[0] for _, path in paths}:
        fs.makedirs(folder, exist_ok=True)
    for old, new in paths:
        part = f"{target.root}/.dpm-part"
        if not source.is_local:
            fs.pipe_file(part, fs.cat_file(old))
            fs.mv(part, new)
            continue
        with suppress(FileNotFoundError):
            os.unlink(part)
        try:
            os.link(old, part)
        except OSError:  # a file system without hard links
            shutil.copyfile(old, part)
        os.replace(part, new)
