"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dpm.core.errors import DpmError, OutputError, OutputExistsError

PathLike = str | os.PathLike[str]


def refuse_existing(paths: Iterable[PathLike], *, overwrite: bool) -> None:
    """Stop before any work is done if an output would be replaced unasked."""
    for path in map(Path, paths):
        if path.exists() and not overwrite:
            raise OutputExistsError(
                f"{path} already exists. Choose another name, or pass --overwrite to replace it."
            )
        if path.is_dir() and not _is_zarr(path):
            raise OutputExistsError(f"{path} is a folder, which is never replaced. Name a file.")


@contextmanager
def staged_outputs(folder: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder whose contents move into ``folder`` if the block succeeds.

    Files that belong together, such as a map and its styles, are all written before any
    earlier one is replaced.
    """
    folder = Path(folder)
    created = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".dpm-unfinished-", dir=folder) as name:
            staging, replaced = Path(name, "new"), Path(name, "old")
            staging.mkdir()
            replaced.mkdir()
            yield staging
            finished = sorted(staging.iterdir())
            refuse_existing((folder / item.name for item in finished), overwrite=overwrite)
            for item in finished:
                target = folder / item.name
                if target.is_dir() or (item.is_dir() and target.exists()):
                    shutil.move(target, replaced)
                item.replace(target)
    except OSError as error:
        if isinstance(error, DpmError):
            raise
        raise OutputError(
            f"Cannot write to {folder}: {error.strerror or error}. "
            "Check free space and permissions; earlier outputs are unchanged."
        ) from error
    finally:
        for parent in created:
            with suppress(OSError):  # only an empty one goes
                parent.rmdir()


@contextmanager
def atomic_output(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path``, with any siblings written beside it."""
    path = Path(path)
    refuse_existing([path], overwrite=overwrite)
    with staged_outputs(path.parent, overwrite=overwrite) as staging:
        yield staging / path.name


def _is_zarr(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in ("zarr.json", ".zgroup"))
