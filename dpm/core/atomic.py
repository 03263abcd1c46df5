"""Outputs appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from dpm.core.errors import DpmError, InputError, OutputError, OutputExistsError

PathLike = str | os.PathLike[str]


def refuse_existing(paths: Iterable[PathLike], *, overwrite: bool) -> None:
    """Stop before any work is done if an output would be replaced unasked."""
    for given in paths:
        path = _local(given)
        if path.is_dir() and not _is_zarr(path):
            raise OutputExistsError(f"{path} is a folder, which is never replaced. Name a file.")
        if path.exists() and not overwrite:
            raise OutputExistsError(
                f"{path} already exists. Choose another name, or pass --overwrite to replace it."
            )


@contextmanager
def staged_outputs(folder: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder whose contents move into ``folder`` if the block succeeds.

    Files that belong together, such as a map and its styles, are all written before any
    earlier one is replaced.
    """
    folder = _local(folder).absolute()
    created = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    work = folder / f".dpm-unfinished-{uuid4().hex[:12]}"
    try:
        (work / "new").mkdir(parents=True)
        yield work / "new"
        finished = sorted((work / "new").iterdir())
        refuse_existing((folder / item.name for item in finished), overwrite=overwrite)
        _swap_in(finished, folder, work)
    except OSError as error:
        if isinstance(error, DpmError):
            raise
        raise OutputError(
            f"Cannot write to {folder}: {error.strerror or error}. "
            "Check free space and permissions; earlier outputs are unchanged."
        ) from error
    finally:
        shutil.rmtree(work, ignore_errors=True)
        for parent in created:
            with suppress(OSError):  # only an empty one goes
                parent.rmdir()


@contextmanager
def atomic_output(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path``, with any siblings written beside it."""
    path = _local(path)
    refuse_existing([path], overwrite=overwrite)
    with staged_outputs(path.parent, overwrite=overwrite) as staging:
        yield staging / path.name


def _swap_in(items: list[Path], folder: Path, spare: Path) -> None:
    """Move ``items`` into ``folder``. If one will not go, put everything back."""
    with ExitStack() as undo:
        for item in items:
            target, old = folder / item.name, spare / f"old-{item.name}"
            if target.is_dir() and not item.is_dir():
                raise OutputExistsError(f"{target} is a folder, which a file never replaces.")
            if target.exists():
                _set_aside(target, old)
                undo.callback(old.replace, target)
            item.replace(target)
            undo.callback(target.replace, item)
        undo.pop_all()


def _set_aside(target: Path, spare: Path) -> None:
    try:
        spare.hardlink_to(target)  # the file stays in view until its successor takes its place
    except OSError:
        target.replace(spare)


def _local(path: PathLike) -> Path:
    if "://" in os.fspath(path):
        raise InputError(f"{os.fspath(path)}: only stacks can be written to a URL. Give a path.")
    return Path(path)


def _is_zarr(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in ("zarr.json", ".zgroup"))
