"""What a pixel's history says about the ground: its level, and its regional sensitivity."""

import numpy as np
from numpy import float32 as f32

from dpm.core.jit import jit

CELL = 64
"""Pixels along a side of the squares that share one record of losses. Tiles hold whole cells."""

TYPICAL_SENSITIVITY = 0.12
HALF_TRUSTED_DATES = 10
"""With this many dates, a pixel's measured sensitivity counts as much as the typical one."""

_MIN_VARIANCE = 1e-5


def level_and_sensitivity(history: np.ndarray, dates: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's level and sensitivity, from coherence (pairs, rows, columns) of whole cells.

    The level is the mean coherence, NaN without any. The sensitivity is the share of it that is
    lost when the whole cell has a pair one σ worse than usual.
    """
    history = np.ascontiguousarray(history, f32)
    level, sensitivity = result = np.empty((2, *history.shape[1:]), f32)
    for top in range(0, history.shape[1], CELL):
        _describe_strip(history, top, min(top + CELL, history.shape[1]), result)
    trust = dates**2 / (dates**2 + HALF_TRUSTED_DATES**2)
    return level, trust * sensitivity + (1 - trust) * TYPICAL_SENSITIVITY


@jit
def _describe_strip(history: np.ndarray, top: int, bottom: int, result: np.ndarray) -> None:
    pairs, _, columns = history.shape
    # Column sums first, so that the inner loops run along whole rows.
    anomalies, weights = np.zeros((pairs, columns), f32), np.zeros((pairs, columns), f32)
    for row in range(top, bottom):
        _mean_level(history, row, result[0, row])
        for pair in range(pairs):
            _add_anomalies(history[pair, row], result[0, row], anomalies[pair], weights[pair])
    for pair in range(pairs):
        for left in range(0, columns, CELL):
            cell = anomalies[pair, left : left + CELL]
            cell[:] = cell.sum() / (weights[pair, left : left + CELL].sum() + f32(1e-9))
    for row in range(top, bottom):
        _regress(history, row, anomalies, result)


@jit
def _mean_level(history: np.ndarray, row: int, level: np.ndarray) -> None:
    total, count = np.zeros_like(level), np.zeros_like(level)
    for pair in range(len(history)):
        values = history[pair, row]
        for column in range(len(level)):
            value = values[column]
            total[column] += value if value > 0 else f32(0)
            count[column] += f32(1) if value > 0 else f32(0)
    for column in range(len(level)):
        level[column] = total[column] / count[column]


@jit
def _add_anomalies(
    values: np.ndarray, level: np.ndarray, anomalies: np.ndarray, weights: np.ndarray
) -> None:
    for column in range(len(level)):
        value, mean = values[column], level[column]
        weight = (mean * mean) * (mean * mean)  # incoherent ground says little about the region
        anomalies[column] += weight * (value - mean) if value > 0 else f32(0)
        weights[column] += weight if value > 0 else f32(0)


@jit
def _regress(history: np.ndarray, row: int, regional: np.ndarray, result: np.ndarray) -> None:
    level = result[0, row]
    shared, cross, count = np.zeros_like(level), np.zeros_like(level), np.zeros_like(level)
    for pair in range(len(history)):
        values, common = history[pair, row], regional[pair]
        for column in range(len(level)):
            value, mean, cell = values[column], level[column], common[column]
            anomaly = value - mean if value > 0 else f32(0)
            cell = cell if value > 0 else f32(0)
            shared[column] += cell * cell
            cross[column] += anomaly * cell
            count[column] += f32(1) if value > 0 else f32(0)
    for column in range(len(level)):
        share = f32(1) / count[column]
        slope = cross[column] * share / np.sqrt(shared[column] * share + f32(_MIN_VARIANCE))
        result[1, row, column] = slope / max(level[column], f32(0.05))
