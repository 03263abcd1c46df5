"""Regional decorrelation: the loss that a whole region shares, from rain, snow or long baselines.

It is measured in units of each pixel's sensitivity, so that ground which has always shrugged off
such losses is excused little, however much the fields around it lose.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dpm.core.tiles import Window
from dpm.detect.filters import block_sums, blur

BLOCK = 16
REGION = 24.0
"""σ, in pixels, of the neighbourhood that shares its decorrelation."""
MIN_SENSITIVITY = 0.01
LOCAL_EXCESS = 2.0
"""How many σ worse than the wider area's a region's decorrelation may be."""

_QUAD = 4  # one pixel's sensitivity is too noisy to weigh it by
_WIDE_STEP, _WIDE_REACH = 2, 7  # squares of two blocks, to about 220 pixels each way


class Sums(IntEnum):
    """The arrays that :func:`gather` returns: the parts of four weighted means."""

    LOSS, TOTAL = 0, 1  # over coherent ground
    SENSITIVITY = 2  # also over TOTAL
    DECORRELATION, GAUGE = 3, 4  # loss per unit of sensitivity
    EXPOSED_LOSS, EXPOSED = 5, 6  # over the most sensitive ground


def gather(fields: dict[str, np.ndarray]) -> np.ndarray:
    """A window's share of the sums, as (:class:`Sums`, block rows, block columns).

    Without a ``sensitivity`` layer all ground is alike, and decorrelation is plain loss.
    """
    expected, observed = fields["expected"], fields["observed"]
    weight = np.square(np.square(expected)) + 0 * observed
    total, lost, sensitive = (
        block_sums(weight * part, _QUAD)
        for part in (1, 1 - observed / np.maximum(expected, 0.05), fields.get("sensitivity", 1))
    )
    quad = np.maximum(_ratio(sensitive, total), 0) + MIN_SENSITIVITY
    # Sensitive ground is the better gauge: rain moves it most, and damage seldom lies there.
    gauge, exposed = quad * quad, quad**5
    parts = [lost, total, total * quad, lost * gauge, total * gauge * quad]
    parts += [lost * exposed, total * exposed]
    return np.stack([block_sums(part, BLOCK // _QUAD) for part in parts])


def scene_sums(
    shape: tuple[int, int], windows: Iterable[Window], parts: Iterable[np.ndarray]
) -> np.ndarray:
    """What :func:`gather` found in each window, in its place in the scene."""
    sums = np.zeros((len(Sums), -(-shape[0] // BLOCK), -(-shape[1] // BLOCK)), np.float32)
    for (rows, columns), part in zip(windows, parts, strict=True):
        target = sums[:, rows.start // BLOCK :, columns.start // BLOCK :]
        target[:, : part.shape[1], : part.shape[2]] = part
    return sums


def mean_loss(sums: np.ndarray) -> float:
    """The share of its forecast coherence that coherent ground lost, over all of ``sums``."""
    lost, total = sums[[Sums.LOSS, Sums.TOTAL]].sum(axis=(1, 2), dtype=np.float64)
    return float(lost / total) if total else 0.0


@dataclass(frozen=True)
class RegionalDecorrelation:
    """Loss per unit of sensitivity, one value a block."""

    blocks: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "RegionalDecorrelation":
        near = [blur(part, REGION / BLOCK) for part in sums[: Sums.EXPOSED_LOSS]]
        regional = _ratio(near[Sums.DECORRELATION], near[Sums.GAUGE])
        # It is broad, and takes no more from a town than from the exposed ground far
        # around it. A median there is not moved by one destroyed city.
        exposed_loss = np.maximum(_wide_median(sums[Sums.EXPOSED_LOSS], sums[Sums.EXPOSED]), 0)
        credible = _ratio(exposed_loss, _ratio(near[Sums.SENSITIVITY], near[Sums.TOTAL]))
        return cls(np.minimum(regional, credible + LOCAL_EXCESS))

    def at(self, window: Window) -> np.ndarray:
        return _enlarge(self.blocks, BLOCK, window)


def _wide_median(lost: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted median of the loss far around each block."""
    window = slice(0, lost.shape[0]), slice(0, lost.shape[1])
    lost, weight = (block_sums(part, _WIDE_STEP) for part in (lost, weight))
    medians = np.zeros_like(lost)
    wanted = blur(weight > 0, 0.4) > 0  # most of a sample, or of the sea, is empty
    around = [
        sliding_window_view(np.pad(part, _WIDE_REACH), (2 * _WIDE_REACH + 1,) * 2)
        for part in (_ratio(lost, weight), weight)
    ]
    for row in np.flatnonzero(wanted.any(axis=1)):
        values, weights = (part[row, wanted[row]].reshape(wanted[row].sum(), -1) for part in around)
        order = values.argsort()
        below = np.take_along_axis(weights, order, 1).cumsum(1)
        middle, each = (below >= below[:, -1:] / 2).argmax(1), np.arange(len(values))
        medians[row, wanted[row]] = values[each, order[each, middle]]
    return _enlarge(medians, _WIDE_STEP, window)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)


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
