"""Folders on any fsspec file system, and sharing one that has no file locks."""

import os
import random
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

from fsspec import AbstractFileSystem, url_to_fs

from dpm.core.atomic import PathLike, work_folder
from dpm.core.errors import InputError, for_users, writing
from dpm.core.progress import log

LEASE_SECONDS = 30.0  # after which a writer that has not renewed its lease counts as dead
_LEASE, _SCRATCH = ".dpm-lease-", ".dpm-scratch-"


@dataclass(frozen=True, repr=False)
class Location:
    """The folder ``root`` on the file system of ``url``, and the name that its user knows."""

    url: str
    root: str
    name: str

    @classmethod
    def of(cls, path: PathLike) -> "Location":
        text = os.path.expanduser(path)
        if "://" not in text or text.startswith("file://"):
            return cls("file://", os.path.realpath(text.removeprefix("file://")), for_users(text))
        try:
            return cls(text, url_to_fs(text)[1].rstrip("/"), for_users(text))
        except Exception as error:  # each file system has its own
            # A URL's parser may quote a part of the password that it stumbled on.
            cause = type(error).__name__ if for_users(text) != text else error
            raise InputError(f"Cannot open {text} ({cause}). Check the address.") from None

    @property
    def fs(self) -> AbstractFileSystem:
        """fsspec keeps one for each thread, as a connection such as FTP's needs."""
        return url_to_fs(self.url)[0]

    @property
    def is_local(self) -> bool:
        return self.url == "file://"

    def __truediv__(self, key: str) -> "Location":
        return replace(self, root=f"{self.root}/{key}")

    def writing(self) -> AbstractContextManager[None]:
        return writing(self.name, OSError if self.is_local else Exception)

    def names(self) -> set[str]:
        self.fs.invalidate_cache()
        with suppress(FileNotFoundError, NotADirectoryError):
            return {Path(path).name for path in self.fs.ls(self.root, detail=False)}
        return set()

    def files(self) -> list[str]:
        """At any depth."""
        self.fs.invalidate_cache()
        return [path[len(self.root) + 1 :] for path in self.fs.find(self.root)]

    def make_folder(self) -> None:
        if not self.fs.async_impl:  # an object store has none, and would make a bucket
            self.fs.makedirs(self.root, exist_ok=True)

    def put(self, files: dict[str, bytes]) -> None:
        for folder in {key.rpartition("/")[0] for key in files}:
            (self / folder).make_folder()
        self.fs.pipe({(self / key).root: data for key, data in files.items()})

    def remove(self) -> None:
        self.fs.invalidate_cache()
        with suppress(FileNotFoundError):
            self.fs.rm(self.root, recursive=True)


@contextmanager
def leased(folder: Location) -> Iterator[None]:
    """Be the only writer of a remote folder: announce it, and give way to any other that has."""
    own, finished, told = f"{_LEASE}{uuid4().hex}", threading.Event(), False

    def renew() -> None:
        folder.put({own: str(time.time()).encode()})

    def keep_renewing() -> None:
        while not finished.wait(LEASE_SECONDS / 6):
            with suppress(Exception):
                renew()

    with folder.writing():
        renew()
        while _live_leases(folder) - {own}:
            (folder / own).remove()
            if not told:
                log.info("Waiting for another process that is writing %s.", folder.name)
            told = True
            time.sleep(random.uniform(0, LEASE_SECONDS / 15))
            renew()
    renewing = threading.Thread(target=keep_renewing, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        finished.set()
        renewing.join()
        with suppress(Exception):
            (folder / own).remove()


def _live_leases(folder: Location) -> set[str]:
    live = set()
    for name in (name for name in folder.names() if name.startswith(_LEASE)):
        with suppress(FileNotFoundError):
            # An empty one is being written, or its writer died doing so and is gone for good.
            renewed = float(folder.fs.cat_file((folder / name).root) or 0)
            if time.time() - renewed < LEASE_SECONDS:
                live.add(name)
            else:
                (folder / name).remove()
    return live


@contextmanager
def scratch_space(parent: PathLike | None) -> Iterator[Location]:
    """A temporary folder in ``parent``, a path or URL. Those of dead processes there go."""
    place = Location.of(parent or tempfile.gettempdir())
    place, name = replace(place, name=f"scratch space in {place.name}"), uuid4().hex[:12]
    if place.is_local:
        with work_folder(Path(place.root), [f"scratch-{name}"]) as folder:
            yield replace(place, root=str(folder))
        return
    with place.writing():
        for other in [place / each for each in place.names() if each.startswith(_SCRATCH)]:
            if not _live_leases(other):
                other.remove()
    try:
        with leased(place / f"{_SCRATCH}{name}"):
            yield place / f"{_SCRATCH}{name}"
    finally:
        with suppress(Exception):
            (place / f"{_SCRATCH}{name}").remove()
