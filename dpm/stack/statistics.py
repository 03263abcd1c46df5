"""Each pair's count of valid pixels and median coherence, gathered tile by tile."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dpm.core.graphs import load
from dpm.stack.stored import FULL_SCALE

FIGURES = ("valid_pixels", "median_coherence")

_BINS = 4096
_SAMPLE = 400_000  # pixels of a pair that place its median as well as all would


def histogram(tile: np.ndarray, pixels: int) -> np.ndarray:
    """Counts by level in a tile of codes or coherence, out of a pair with ``pixels`` in all.

    A full tile's come from a sample. The last element is the exact count of valid pixels.
    """
    valid = np.count_nonzero(tile > 0)
    stride = 1 if valid <= 1 << 16 else min(37, pixels // _SAMPLE | 1)
    sample = tile.ravel()[::stride]
    sample = sample[sample > 0]
    codes = np.rint(sample * FULL_SCALE).astype(int) if sample.dtype.kind == "f" else sample
    return np.append(stride * np.bincount(codes // ((FULL_SCALE + 1) // _BINS), None, _BINS), valid)


def median(counts: np.ndarray) -> float:
    """Of the sum of a pair's histograms; NaN if it is empty."""
    below = np.cumsum(counts[:-1])
    middle = np.searchsorted(below, [(below[-1] + 1) // 2, below[-1] // 2 + 1]).mean()
    return round(float(middle + 0.5) / _BINS, 4) if counts[-1] else np.nan


def lazy_figures(coherence: da.Array) -> dict[str, Any]:
    """:data:`FIGURES` as coordinates along ``pair``."""
    counts = coherence.map_blocks(
        partial(_histograms, coherence.shape[1] * coherence.shape[2]),
        chunks=(coherence.chunks[0], 1, 1, _BINS + 1),
        new_axis=3,
        meta=np.empty((0,) * 4, np.int64),
    ).sum(axis=(1, 2))
    medians = da.apply_along_axis(median, 1, counts, dtype=float, shape=())
    return {"valid_pixels": ("pair", counts[:, -1]), "median_coherence": ("pair", medians)}


def measured(stack: xr.Dataset, *others: da.Array) -> tuple[Any, ...]:
    """The stack with its figures in memory, then the values of ``others``, from one pass."""
    counts, medians, *values = load("Measuring", *(stack[name].data for name in FIGURES), *others)
    figures = {"valid_pixels": ("pair", counts), "median_coherence": ("pair", medians)}
    return stack.assign_coords(figures), *values


def _histograms(pixels: int, block: np.ndarray) -> np.ndarray:
    return np.array([histogram(tile, pixels) for tile in block]).reshape(-1, 1, 1, _BINS + 1)
