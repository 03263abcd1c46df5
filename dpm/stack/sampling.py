"""Patches drawn from across a stack, for training and calibration."""

from functools import partial

import numpy as np
import xarray as xr

from dpm.core.scheduler import run_tasks
from dpm.stack.grid import Window, windows

# Emptiness is checked on a few pairs, so that a frame of mostly sea costs little to sample.
_PROBED_PAIRS = 3


def sample_windows(
    stack: xr.Dataset, pairs: list[int], *, size: int, count: int, seed: int
) -> list[Window]:
    """Up to ``count`` random cells of a ``size``-pixel lattice that hold data in ``pairs``.

    A cell's chance follows its number of valid pixels, so that slivers of coast do not crowd
    out land. The result is in row order.
    """
    coherence = stack["coherence"].variable
    cells = list(windows((stack.sizes["y"], stack.sizes["x"]), size))
    random = np.random.default_rng(seed)
    cells = [cells[index] for index in random.permutation(len(cells))]
    for probes in (_spread(pairs, _PROBED_PAIRS), pairs):
        filled: list[float] = []
        while len(filled) < len(cells) and sum(filled) < count:
            batch = cells[len(filled) :][: max(count, len(filled))]
            groups = [batch[start : start + 16] for start in range(0, len(batch), 16)]
            shares = run_tasks(partial(_valid_shares, coherence, probes, size), groups, "Sampling")
            filled += [share for group in shares for share in group]
        if any(filled):
            break
    with np.errstate(divide="ignore"):
        waits = random.exponential(size=len(filled)) / filled
    chosen = [cells[index] for index in np.argsort(waits)[:count] if filled[index]]
    return sorted(chosen, key=lambda cell: (cell[0].start, cell[1].start))


def sample_patches(
    stack: xr.Dataset, pair_indices: list[int], *, size: int, count: int, seed: int
) -> np.ndarray:
    """Coherence as (patches, pairs, rows, columns); NaN pads patches at the stack's edge."""
    pairs = list(pair_indices)
    cells = sample_windows(stack, pairs, size=size, count=count, seed=seed)
    return read_patches(stack, pairs, cells, size=size)


def read_patches(
    stack: xr.Dataset, pairs: list[int], cells: list[Window], *, size: int
) -> np.ndarray:
    coherence = stack["coherence"].variable
    shape = [min(size, length) for length in coherence.shape[1:]]
    patches = np.full((len(cells), len(pairs), *shape), np.nan, np.float32)
    values = run_tasks(partial(read_window, coherence, pairs), cells, "Sampling")
    for patch in patches[::-1]:
        value = values.pop()
        patch[:, : value.shape[1], : value.shape[2]] = value
    return patches


def read_window(coherence: xr.Variable, pairs: list[int], window: Window) -> np.ndarray:
    """Coherence as float32 (pairs, rows, columns)."""
    return np.ascontiguousarray(coherence[pairs, window[0], window[1]].values, np.float32)


def _valid_shares(
    coherence: xr.Variable, pairs: list[int], size: int, cells: list[Window]
) -> list[float]:
    return [
        np.isfinite(read_window(coherence, pairs, cell)).any(axis=0).sum() / size**2
        for cell in cells
    ]


def _spread(pairs: list[int], count: int) -> list[int]:
    return sorted({pairs[round(place)] for place in np.linspace(0, len(pairs) - 1, count)})
