"""Image sets on disk, read as float32 (n, channels, rows, columns)."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dpm.core.atomic import PathLike, as_path
from dpm.core.errors import InputError
from dpm.vae.architecture import Shape, describe
from dpm.vae.folders import find_pictures, read_pictures
from dpm.vae.values import as_values, check_count

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CIFAR_SHAPE = (3, 32, 32)
_STANDARD_FILES = {
    "train": r"(.*-)?train-images[-.]idx3-ubyte(\.gz)?|data_batch_\d+\.bin",
    "test": r"(.*-)?(t10k|test)-images[-.]idx3-ubyte(\.gz)?|test_batch\.bin",
}


def load_images(path: PathLike, *, split: str = "train", shape: Shape | None = None) -> np.ndarray:
    """Read pictures, a ``.npy`` array, an IDX file (gzipped too) or a CIFAR-10 binary batch.

    A folder that holds MNIST-style or CIFAR-10 files gives its ``"train"`` or ``"test"`` files.
    Given a ``shape``, pictures are fitted to it and arrays must have it.
    """
    path = as_path(path)
    try:
        files = _standard_files(path, split) if path.is_dir() else []
        if not files and (pictures := find_pictures(path)):
            return read_pictures(pictures, shape)
        if not files and not path.is_file():
            raise InputError(
                f"There are no images at {path}. Name a folder of pictures, a .npy file, an IDX "
                "file, a CIFAR-10 .bin batch or a stack."
            )
        images = _read_arrays(files or [path])
    except InputError:
        raise
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise InputError(
            f"{path} is damaged or unreadable ({error}). Copy or download it again."
        ) from error
    return _of_shape(images, shape, path)


def images_from_array(array: np.ndarray, *, shape: Shape | None = None) -> np.ndarray:
    """Treat an array in memory as a ``.npy`` file would be."""
    name = "The array"
    return _of_shape(as_values(_channels_first(array, name), name), shape, name)


def _of_shape(images: np.ndarray, shape: Shape | None, path: PathLike) -> np.ndarray:
    if shape and images.shape[1:] != shape:
        raise InputError(
            f"{path} holds {describe(images.shape[1:])} images, but the model takes "
            f"{describe(shape)} (channels, rows, columns). Use images like its training set."
        )
    return images


def _standard_files(folder: Path, split: str) -> list[Path]:
    """The split's files, counting a file and its gzipped copy once."""
    found = {
        name: {
            file.name.removesuffix(".gz"): file
            for file in sorted(folder.iterdir())
            if re.fullmatch(pattern, file.name) and file.is_file()
        }
        for name, pattern in _STANDARD_FILES.items()
    }
    if not found[split] and any(found.values()):
        raise InputError(f"{folder} holds no {split} images. To use another file, name it.")
    return list(found[split].values())


def _read_arrays(files: Sequence[Path]) -> np.ndarray:
    readers = {".npy": _read_npy, ".bin": _read_cifar}
    arrays = []
    for file in files:
        arrays.append(_channels_first(readers.get(file.suffix.lower(), _read_idx)(file), file))
        check_count([sum(array.size for array in arrays)], file)
        if arrays[-1].shape[1:] != arrays[0].shape[1:]:
            raise InputError(f"{files[0]} and {file} hold images of different shapes. Name one.")
    return as_values(np.concatenate(arrays), files[0])


def _read_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise InputError(
            f"{path} is not a whole .npy array of numbers ({error}). Save it with numpy.save."
        ) from error


def _read_idx(path: Path) -> np.ndarray:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in _IDX_TYPES or not 1 <= axes <= 4:
            raise InputError(
                f"{path} is not a picture, a .npy array, an IDX file or a CIFAR-10 .bin batch. "
                "Unpack it if it is an archive; a gzipped IDX file's name must end in .gz."
            )
        shape, dtype = struct.unpack(f">{axes}I", file.read(4 * axes)), np.dtype(_IDX_TYPES[code])
        check_count(shape, path)
        size, content = math.prod(shape) * dtype.itemsize, bytearray()
        # In pieces, so that a header's claim alone never allocates memory.
        while len(content) <= size and (piece := file.read(1 << 24)):
            content += piece
    if len(content) != size:
        raise InputError(
            f"{path} does not hold the {describe(shape)} values that its header promises. "
            "Copy or download it again."
        )
    return np.frombuffer(content, dtype).reshape(shape)


def _read_cifar(path: Path) -> np.ndarray:
    size, record = path.stat().st_size, 1 + math.prod(_CIFAR_SHAPE)
    check_count([size], path)
    content = np.fromfile(path, np.uint8)
    if size % record or (content[::record] > 9).any():
        raise InputError(
            f"{path} is not a whole CIFAR-10 batch, whose records are a label from 0 to 9 and "
            f"{record - 1} pixel values. Download the binary version again."
        )
    return content.reshape(-1, record)[:, 1:].reshape(-1, *_CIFAR_SHAPE)


def _channels_first(array: np.ndarray, path: PathLike) -> np.ndarray:
    """Arrange as (n, channels, rows, columns). Channels are the shorter of the possible axes."""
    check_count(array.shape, path)
    if array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1] > 1:
        return array.reshape(-1, 1, side, side)
    if array.ndim == 3:
        return array[:, None]
    if array.ndim == 4:
        return array.transpose(0, 3, 1, 2) if array.shape[3] < array.shape[1] else array
    raise InputError(
        f"{path} has shape {array.shape}, which is no set of images (are these the labels?). "
        "Give (n, rows, columns), with or without an axis of channels."
    )
