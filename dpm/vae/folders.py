"""Folders of picture files, brought to one shape."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dpm.core.errors import InputError
from dpm.core.progress import log, progress
from dpm.vae.architecture import Shape, describe
from dpm.vae.values import as_values, check_count

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MAX_SIDE = 128
"""Pictures of one size are used as they are up to this many pixels a side."""
COMMON_SIDE = 64
"""Larger pictures, and those of mixed sizes, are cropped and scaled to a square this wide."""

_DEEP_MODES = ("I", "F")
_SIDEWAYS = (5, 6, 7, 8)


def find_pictures(path: Path) -> list[Path]:
    """The picture at ``path``, or those anywhere under it that are not hidden."""
    return [
        file
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    ]


def read_pictures(files: Sequence[Path], shape: Shape | None) -> np.ndarray:
    """Read upright as (n, channels, rows, columns), fitted to ``shape`` or to one that suits."""
    shape = shape or _common_shape(files)
    if shape[0] not in (1, 3):
        raise InputError(
            f"{files[0]} is a picture, but the model takes {shape[0]} channels. Give a .npy array."
        )
    check_count((len(files), *shape), files[0].parent)
    images = np.empty((len(files), *shape), np.float32)
    with progress("Reading pictures", len(files)) as advance:
        for image, file in zip(images, files, strict=True):
            with _opened(file) as picture:
                image[:] = _fitted(picture, shape, file)
            advance()
    return images


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as picture:
            yield picture
    except InputError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise InputError(
            f"{file} cannot be read as a picture ({error}). Replace or remove it."
        ) from error


def _common_shape(files: Sequence[Path]) -> Shape:
    sizes, channels = set(), 1
    for file in files:
        with _opened(file) as picture:
            sideways = picture.getexif().get(Image.ExifTags.Base.Orientation) in _SIDEWAYS
            sizes.add(picture.size if sideways else picture.size[::-1])
            channels = max(channels, 1 if Image.getmodebase(picture.mode) == "L" else 3)
    if len(sizes) == 1 and max(size := next(iter(sizes))) <= MAX_SIDE:
        return channels, size[0], size[1]
    side = min(COMMON_SIDE, max(map(min, sizes)))
    log.info("Pictures are large or of mixed sizes: fitting them to %s.", describe((side, side)))
    return channels, side, side


def _fitted(picture: Image.Image, shape: Shape, file: Path) -> np.ndarray:
    """Values as (1 or 3, rows, columns)."""
    channels, rows, columns = shape
    picture.draft(None, (2 * max(rows, columns),) * 2)  # large JPEGs decode much faster
    picture = ImageOps.exif_transpose(picture)
    deep = picture.mode.startswith(_DEEP_MODES)
    if deep:
        picture = Image.fromarray(as_values(np.asarray(picture), file))
    else:
        picture = picture.convert("RGBA")
        backdrop = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(backdrop, picture).convert("L" if channels == 1 else "RGB")
    picture = ImageOps.fit(picture, (columns, rows), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(picture, np.float32)).transpose(2, 0, 1) / (1 if deep else 255)
