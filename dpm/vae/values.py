"""What every source of images must satisfy: a bearable size, and finite values on one scale."""

import math
from collections.abc import Sequence

import numpy as np

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError

MAX_VALUES = 1 << 29
_LARGEST = 1e15  # squares must fit in float32


def check_count(shape: Sequence[int], path: PathLike) -> None:
    """Refuse a set that is empty, or too large to hold in memory."""
    if not (count := math.prod(shape)):
        raise InputError(f"{path} holds no images. Check the file.")
    if count > MAX_VALUES:
        raise InputError(
            f"{path} brings {count:,} values, over the limit of {MAX_VALUES:,} (2 GiB). "
            "Use fewer or smaller images."
        )


def as_values(array: np.ndarray, path: PathLike) -> np.ndarray:
    """Return float32. Unsigned 8 and 16-bit levels become 0 to 1; other numbers are kept."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{path} holds {array.dtype} values. Save images as real numbers.")
    low, high = float(array.min()), float(array.max())
    if not -_LARGEST <= low <= high <= _LARGEST:
        raise InputError(f"{path} holds NaN, infinite or no-data values. Fill or remove them.")
    values = array.astype(np.float32, order="C")
    if array.dtype.kind == "u" and array.itemsize <= 2 and high > 1:  # 0 and 1 alone are binary
        values /= np.iinfo(array.dtype).max
    return values
