"""Zoomed-out views that keep small damaged spots without being overrun by noise.

Averaging erases a collapsed block. Taking the maximum turns a quiet frame yellow, because 1% of
undamaged pixels pass the first threshold. So a coarse cell gets the larger of its mean and its
maximum *discounted for having been picked from four*: a strong spot survives every zoom, and
about as many coarse cells are false alarms as fine ones.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dpm.detect.classes import THRESHOLDS, DamageClass, classify

# A normal tail falls as exp(-z²/2), so four times the probability takes 2 ln 4 from z².
_BEST_OF_FOUR = np.float32(2 * np.log(4))


@dataclass(frozen=True)
class View:
    """Scores at one zoom, with the share of each cell where damage would not have shown."""

    score: np.ndarray
    undetectable: np.ndarray
    others: tuple[np.ndarray, ...]
    """Layers that are simply averaged."""

    def halved(self) -> "View":
        peak = np.clip(reduce(np.fmax, _quarters(self.score)), 0, 1e18)
        excess = peak * peak - _BEST_OF_FOUR
        discounted = np.sqrt(np.where(excess > 0, excess, np.nan))
        score = np.fmax(halve(self.score), discounted)
        return View(score, halve(self.undetectable), tuple(map(halve, self.others)))

    def boldened(self) -> "View":
        """Very likely cells fill their 2×2 block, for viewers that skip every other cell."""
        peak = reduce(np.fmax, _quarters(self.score))
        rows, columns = self.score.shape
        peak = peak.repeat(2, axis=0).repeat(2, axis=1)[:rows, :columns]
        filled = (peak > THRESHOLDS[-1]) & (self.score <= THRESHOLDS[-1])
        return replace(self, score=np.where(filled, peak, self.score))

    def classes(self) -> np.ndarray:
        return classify(self.score, self.undetectable >= 0.5)


def halvings_to_fit(shape: Iterable[int], side: int) -> int:
    """How many it takes until a square of ``side`` holds the image."""
    return max(0, math.ceil(math.log2(max(shape) / side)))


def pyramid(
    score: np.ndarray, classes: np.ndarray, *others: np.ndarray, halvings: int
) -> Iterator[View]:
    """The view after each halving."""
    cannot_tell = (classes == DamageClass.CANNOT_TELL).astype(np.float32)
    view = View(score, np.where(np.isnan(score), score, cannot_tell), others)
    for _ in range(halvings):
        yield (view := view.halved())


def halve(values: np.ndarray) -> np.ndarray:
    """Mean of each 2×2 cell, ignoring NaN. Odd sizes round up."""
    quarters = _quarters(values)
    mean = reduce(np.add, quarters) / 4
    ragged = np.isnan(mean) & ~np.isnan(reduce(np.fmax, quarters))
    if ragged.any():
        mean[ragged] = np.nanmean([quarter[ragged] for quarter in quarters], axis=0)
    return mean


def _quarters(values: np.ndarray) -> list[np.ndarray]:
    rows, columns = values.shape
    if rows % 2 or columns % 2:
        values = np.pad(values, ((0, rows % 2), (0, columns % 2)), constant_values=np.nan)
    return [values[row::2, column::2] for row in (0, 1) for column in (0, 1)]
