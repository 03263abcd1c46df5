"""The loss of coherence that a whole region shares: rain, snow, a long pair or a long baseline.

It is measured in units of each pixel's sensitivity, so that ground which has always shrugged off
weather is excused little, however much the fields around it lose.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dpm.detect.filters import block_sums, blur
from dpm.stack.grid import Window

BLOCK = 16
REGION = 24.0
"""σ, in pixels, of the neighbourhood that shares its weather."""
LEAST_SENSITIVITY = 0.01
LOCAL_EXCESS = 1.5
"""How much worse than in the wider area a region's weather may be. Any more is left as damage."""

_QUAD = 4  # one pixel's sensitivity is too noisy to weigh it by
_WIDE_STEP, _WIDE_REACH = 2, 7  # every second block, to about 220 pixels each way


def gather(layers: dict[str, np.ndarray]) -> np.ndarray:
    """A window's share of the weather, as sums (4, block rows, block columns).

    Without a ``sensitivity`` layer all ground is alike, and weather is plain loss.
    """
    expected, observed = layers["expected"], layers["observed"]
    weight = np.square(np.square(expected)) + 0 * observed
    total, lost, sensitive = (
        block_sums(weight * part, _QUAD)
        for part in (1, 1 - observed / np.maximum(expected, 0.05), layers.get("sensitivity", 1))
    )
    quad = np.maximum(sensitive / np.maximum(total, 1e-12), 0) + LEAST_SENSITIVITY
    parts = (lost * quad, total * quad**2, lost, total)
    return np.stack([block_sums(part, BLOCK // _QUAD) for part in parts])


def no_sums(shape: tuple[int, int]) -> np.ndarray:
    return np.zeros((4, -(-shape[0] // BLOCK), -(-shape[1] // BLOCK)), np.float32)


def place(sums: np.ndarray, window: Window, part: np.ndarray) -> None:
    """Put a window's sums among the scene's."""
    target = sums[:, window[0].start // BLOCK :, window[1].start // BLOCK :]
    target[:, : part.shape[1], : part.shape[2]] = part


def mean_loss(sums: np.ndarray) -> float:
    """The share of its forecast coherence that coherent ground lost, over all of ``sums``."""
    lost, total = sums[2:].sum(axis=(1, 2), dtype=np.float64)
    return float(lost / total) if total else 0.0


@dataclass(frozen=True)
class Weather:
    """Loss per unit of sensitivity, one value a block."""

    blocks: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "Weather":
        lost, weight = (blur(part, REGION / BLOCK) for part in sums[:2])
        regional = lost / np.maximum(weight, 1e-12)
        # Weather is broad. A median over a wide area is not moved by one destroyed city.
        wide = _wide_median(np.where(sums[3] > 0, regional, np.nan))
        return cls(np.fmin(regional, wide + LOCAL_EXCESS))

    def at(self, window: Window) -> np.ndarray:
        return _enlarge(self.blocks, BLOCK, window)


def _wide_median(blocks: np.ndarray) -> np.ndarray:
    rows, columns = blocks.shape
    padded = np.pad(blocks, [(0, -rows % _WIDE_STEP), (0, -columns % _WIDE_STEP)], "edge")
    corners = [padded[i::_WIDE_STEP, j::_WIDE_STEP] for i, j in np.ndindex(_WIDE_STEP, _WIDE_STEP)]
    coarse = np.pad(np.fmax.reduce(corners), _WIDE_REACH, constant_values=np.nan)
    medians = []
    for row in sliding_window_view(coarse, (2 * _WIDE_REACH + 1,) * 2):
        ordered = np.sort(row.reshape(len(row), -1))  # NaN sorts last
        middle = np.count_nonzero(ordered == ordered, axis=1) // 2
        medians.append(ordered[np.arange(len(row)), middle])
    return _enlarge(np.array(medians), _WIDE_STEP, (slice(0, rows), slice(0, columns)))


def _enlarge(coarse: np.ndarray, factor: int, window: Window) -> np.ndarray:
    """A window of ``coarse`` enlarged bilinearly."""
    for axis, span in enumerate(window):
        last = coarse.shape[axis] - 1
        places = np.clip((np.arange(span.start, span.stop) + 0.5) / factor - 0.5, 0, last)
        below = places.astype(int)
        share = np.expand_dims((places - below).astype(np.float32), 1 - axis)
        low, high = (coarse.take(index, axis) for index in (below, np.minimum(below + 1, last)))
        coarse = low + share * (high - low)
    return coarse
