"""Patches drawn from across a stack, for training and calibration."""

from collections.abc import Sequence

import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from odc.geo.roi import Tiles

from dpm.core.graphs import compute, load
from dpm.core.tiles import TILE, Window, on_window

# Emptiness is checked on a few pairs, so that a frame of mostly sea costs little to sample.
_PROBED_PAIRS = 3


def select_pairs(coherence: da.Array, pairs: Sequence[int]) -> da.Array:
    """``coherence[pairs]`` as slices, which unlike a list reach the store and copy nothing."""
    runs = np.split(pairs, np.flatnonzero(np.diff(pairs) != 1) + 1)
    return da.concatenate([coherence[run[0] : run[-1] + 1] for run in runs])


def cell_coverage(coherence: da.Array, size: int) -> da.Array:
    """The share of each square cell, counted from the corner, that has a value in any pair."""
    valid = da.isfinite(coherence).any(axis=0).rechunk(max(TILE // size, 1) * size)

    def shares(block: np.ndarray) -> np.ndarray:
        for axis, length in enumerate(block.shape):
            block = np.add.reduceat(block, range(0, length, size), axis, np.int32)
        return block / size**2

    chunks = [tuple(-(-length // size) for length in lengths) for lengths in valid.chunks]
    return valid.map_blocks(shares, chunks=tuple(chunks), meta=np.empty((0, 0)))


def sample_cells(
    coverage: np.ndarray, shape: Sequence[int], *, size: int, count: int, seed: int
) -> list[Window]:
    """Up to ``count`` random cells that hold data, in row order.

    A cell's chance follows its coverage, so that slivers of coast do not crowd out land.
    """
    random = np.random.default_rng(seed)
    order, probed = random.permutation(coverage.size), count
    while probed < coverage.size and coverage.flat[order[:probed]].sum() < count:
        probed *= 2
    shares = coverage.flat[order[:probed]]
    with np.errstate(divide="ignore"):
        drawn = np.argsort(random.exponential(size=len(shares)) / shares)[:count]
    tiles, chosen = Tiles(tuple(shape), (size, size)), np.sort(order[drawn[shares[drawn] > 0]])
    return [tiles[divmod(index, coverage.shape[1])] for index in chosen.tolist()]


def patch_tasks(coherence: da.Array, cells: list[Window]) -> list[Delayed]:
    return [on_window(np.array, cell, coherence) for cell in cells]


def stack_patches(patches: list[np.ndarray], shape: Sequence[int], size: int) -> np.ndarray:
    """As (patches, pairs, rows, columns), with NaN past the edge. The list is emptied."""
    joined = np.full((len(patches), shape[0], *np.minimum(shape[1:], size)), np.nan, np.float32)
    for target in joined[::-1]:
        patch = patches.pop()
        target[:, : patch.shape[1], : patch.shape[2]] = patch
    return joined


def sample_patches(
    stack: xr.Dataset, pairs: Sequence[int], *, size: int, count: int, seed: int
) -> np.ndarray:
    """Coherence as (patches, pairs, rows, columns)."""
    coherence = select_pairs(stack["coherence"].data, pairs)
    probes = np.unique(np.linspace(0, len(pairs) - 1, _PROBED_PAIRS).round().astype(int))
    (coverage,) = load("Sampling", cell_coverage(select_pairs(coherence, probes.tolist()), size))
    cells = sample_cells(coverage, coherence.shape[1:], size=size, count=count, seed=seed)
    return stack_patches(compute(patch_tasks(coherence, cells), "Sampling"), coherence.shape, size)
