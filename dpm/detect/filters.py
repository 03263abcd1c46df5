"""Means, sums and standard deviations over pixels.

The blur is compiled here because it is most of the score's work, and takes scipy five times as
long.
"""

import math

import numpy as np

from dpm.core.jit import jit


def radius(sigma: float) -> int:
    """How far :func:`blur` reaches."""
    return math.ceil(2.5 * sigma)


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of a finite 2-D array, with zeros beyond its edges."""
    taps = np.exp(-0.5 * (np.arange(-radius(sigma), radius(sigma) + 1) / sigma) ** 2)
    return _convolve(np.ascontiguousarray(values, np.float32), (taps / taps.sum()).astype("f4"))


class Neighbourhood:
    """Gaussian-weighted means over the ``valid`` pixels near each pixel."""

    def __init__(self, valid: np.ndarray, sigma: float) -> None:
        self.valid, self.sigma = valid, sigma
        self.scale = 1 / np.maximum(blur(valid, sigma), 1e-6)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return blur(np.where(self.valid, values, 0), self.sigma) * self.scale


def robust_std(values: np.ndarray) -> float:
    """A standard deviation that ignores the tails."""
    low, high = np.quantile(values, [0.16, 0.84])
    return float(high - low) / 2


def block_sums(values: np.ndarray, size: int) -> np.ndarray:
    """Sums over square blocks, counted from the top left. NaN adds nothing."""
    return _block_sums(np.ascontiguousarray(values, np.float32), size)


@jit
def _convolve(values: np.ndarray, taps: np.ndarray) -> np.ndarray:
    rows, columns = values.shape
    reach = len(taps) // 2
    result = np.zeros_like(values)
    line = np.zeros(columns + 2 * reach, np.float32)
    for row in range(rows):
        line[:] = 0
        for other in range(max(row - reach, 0), min(row + reach + 1, rows)):
            _add_scaled(line[reach:], values[other], taps[other - row + reach], columns)
        for offset in range(len(taps)):
            _add_scaled(result[row], line[offset:], taps[offset], columns)
    return result


@jit
def _add_scaled(total: np.ndarray, values: np.ndarray, scale: np.float32, count: int) -> None:
    for index in range(count):
        total[index] += scale * values[index]


@jit
def _block_sums(values: np.ndarray, size: int) -> np.ndarray:
    rows, columns = values.shape
    sums = np.zeros((-(-rows // size), -(-columns // size)), np.float32)
    for block_row in range(len(sums)):
        line = np.zeros(columns, np.float32)
        for row in range(block_row * size, min((block_row + 1) * size, rows)):
            for column in range(columns):
                value = values[row, column]
                line[column] += value if value == value else np.float32(0)
        for block in range(sums.shape[1]):
            for column in range(block * size, min((block + 1) * size, columns)):
                sums[block_row, block] += line[column]
    return sums
