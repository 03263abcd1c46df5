"""Outputs appear whole or not at all, whenever the process dies.

A writer locks each name that it will replace, and writes in a hidden work folder beside them.
Renaming the finished files' folder to ``ready`` commits them. All the old files then leave before
any new one arrives, and whoever next opens or writes one of them completes a swap cut short.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from dpm.core.errors import NO_SPACE, InputError, OutputExistsError, writing
from dpm.core.progress import log

PathLike = str | os.PathLike[str]

ZARR_MARKERS = frozenset({"zarr.json", ".zgroup"})
_WORK, _LOCK = ".dpm-writing-", ".dpm-lock-"


def as_path(path: PathLike) -> Path:
    """With ``~`` expanded, as a shell would have done."""
    return Path(os.path.expanduser(path))


def is_zarr(path: PathLike) -> bool:
    return any((as_path(path) / marker).exists() for marker in ZARR_MARKERS)


def refuse_existing(paths: Iterable[PathLike], *, overwrite: bool) -> None:
    """Stop before any work is done if an output would be replaced unasked."""
    for path in map(_local, paths):
        recover(path)
        if path.is_dir() and not is_zarr(path):
            raise OutputExistsError(f"{path} is a folder, which is never replaced. Name a file.")
        if path.exists() and not overwrite:
            raise OutputExistsError(
                f"{path} already exists. Choose another name, or pass `overwrite=True`."
            )


def recover(path: PathLike) -> None:
    """Complete, or wait for, any swap that involves ``path``."""
    path = as_path(path)
    with writing(f"{path.parent}, where an interrupted write of {path.name} must be finished"):
        for work in path.parent.glob(f"{_WORK}*"):
            while path.name in _committed(work):
                with suppress(Timeout), _claimed(path.parent, work.name[len(_WORK) :], timeout=0.1):
                    pass


@contextmanager
def staged_outputs(
    paths: Sequence[PathLike], *, overwrite: bool, obsolete: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield an empty folder whose contents replace ``paths``, together, if the block succeeds.

    The paths share a folder, and the first is the one that readers look for: it leaves first and
    arrives last. Any ``obsolete`` files there leave with the old ones.
    """
    refuse_existing(paths, overwrite=overwrite)
    folder, names = as_path(paths[0]).parent, [Path(path).name for path in paths]
    with work_folder(folder, names) as staging:
        refuse_existing(paths, overwrite=overwrite)  # another writer may have come first
        try:
            yield staging
        except OSError as error:
            if error.errno not in NO_SPACE and _WORK not in str(error.filename):
                raise
            with writing(paths[0]):
                raise
        with writing(paths[0]):
            if any(staging.iterdir()):
                _commit(staging, names[0], [Path(path).name for path in obsolete])


@contextmanager
def atomic_output(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path``."""
    with staged_outputs([path], overwrite=overwrite) as staging:
        yield staging / Path(path).name


@contextmanager
def work_folder(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Lock ``names`` in ``folder``, and yield a new hidden folder that lasts for the block."""
    with ExitStack() as held:
        for parent in reversed([folder, *folder.parents]):
            if not parent.exists():
                held.callback(_remove_if_empty, parent)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            _sweep(folder)
            for name in sorted(names):
                try:
                    held.enter_context(_claimed(folder, name, timeout=1))
                except Timeout:
                    log.info("Waiting for another process that is writing %s.", folder / name)
                    held.enter_context(_claimed(folder, name, timeout=-1))
            # Its own name keeps the stray task of a dead writer out of the next one's files.
            staging = folder / f"{_WORK}{names[0]}" / uuid4().hex[:12]
            staging.mkdir(parents=True)
        yield staging


@contextmanager
def _claimed(folder: Path, name: str, *, timeout: float) -> Iterator[None]:
    """Hold a name's lock, and settle its work folder both before and after."""
    work, lock = folder / f"{_WORK}{name}", folder / f"{_LOCK}{name}"
    with FileLock(lock, timeout=timeout, mode=0o666):
        try:
            _settle(work)
            yield
        finally:
            _settle(work)
            with suppress(OSError):  # filelock notices a lock file that was removed under it
                lock.unlink()


def _sweep(folder: Path) -> None:
    """Remove unfinished work that no live process owns."""
    for prefix in (_WORK, _LOCK):
        for name in [path.name[len(prefix) :] for path in folder.glob(f"{prefix}*")]:
            if not _committed(folder / f"{_WORK}{name}"):
                with suppress(OSError), _claimed(folder, name, timeout=0):
                    pass


def _settle(work: Path) -> None:
    if _committed(work):
        _swap_in(work)
    shutil.rmtree(work, ignore_errors=True)


def _commit(staging: Path, first: str, obsolete: list[str]) -> None:
    work, folder = staging.parent, staging.parent.parent
    new = sorted(os.listdir(staging), key=lambda name: name != first)
    for name in new:
        if (folder / name).is_dir() and not (staging / name).is_dir():
            raise OutputExistsError(f"{folder / name} is a folder, which a file never replaces.")
    journal = dict.fromkeys(obsolete, False) | dict.fromkeys(new, True)
    if list(journal) == [first] and (staging / first).is_file():
        (staging / first).replace(folder / first)
        return
    (work / "old").mkdir()
    (work / "journal").write_text(json.dumps(dict.fromkeys(new) | journal))
    staging.replace(work / "ready")
    try:
        _swap_in(work)
    except OSError:  # such as a file that another program holds open
        for name in new:
            if not (work / "ready" / name).exists():
                (folder / name).replace(work / "ready" / name)
        for name in reversed(_committed(work)):
            if os.path.lexists(work / "old" / name):
                (work / "old" / name).replace(folder / name)
        (work / "ready").replace(staging)
        raise


def _committed(work: Path) -> dict[str, bool]:
    """The names that a swap under way removes, and whether each has a successor."""
    try:
        journal = json.loads((work / "journal").read_text()) if (work / "ready").exists() else {}
    except (FileNotFoundError, PermissionError):  # just finished, or another user's
        return {}
    return {Path(name).name: replaced for name, replaced in journal.items()}


def _swap_in(work: Path) -> None:
    """Safe to repeat from any point."""
    folder, ready, journal = work.parent, work / "ready", _committed(work)
    for name, replaced in journal.items():
        if os.path.lexists(folder / name) and (not replaced or (ready / name).exists()):
            (folder / name).replace(work / "old" / name)
    for name in reversed(journal):
        if (ready / name).exists():
            (ready / name).replace(folder / name)
    ready.rmdir()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _local(path: PathLike) -> Path:
    if "://" in os.fspath(path):
        raise InputError(f"{os.fspath(path)}: only stacks can be written to a URL. Give a path.")
    return as_path(path)
