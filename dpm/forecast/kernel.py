"""The default network's inference, fused into one numba kernel. A test holds it to network.py.

Torch takes several times as long on a network this small. Pixels go through in blocks whose
whole state stays in the first-level cache, and every inner loop runs across the block, so that it
compiles to vector instructions.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from dpm.core.jit import jit
from dpm.core.modelfile import Weights
from dpm.forecast.settings import Architecture
from dpm.forecast.timeline import Timeline
from dpm.forecast.transforms import LEVELS, lookup_table

_BLOCK = 192
_INPUTS = 4
_MAX_HIDDEN = 32  # beyond this, torch's matrix products are faster than unrolled loops

# Rows of a block's workspace. Two copies of the state follow them, used in turn.
_VALUE, _COUNT, _SUM, _LOG_DAYS_SUM, _UNIT, _MEAN, _LOG_VARIANCE = (
    row * _BLOCK for row in range(7)
)
_STATES = 7 * _BLOCK


def supports(sizes: Architecture) -> bool:
    plain = sizes.layers == sizes.decoder_layers == sizes.data_dim == 1
    return sizes.relative and plain and sizes.hidden_size <= _MAX_HIDDEN


def run(
    sizes: Architecture, weights: Weights, coherence: np.ndarray, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and log-variance as (forecasts, pixels), NaN where a pixel has shown no value yet."""
    heads = ("dec_mean", "dec_logvar")
    result = np.full((2, len(timeline.seen), coherence.shape[1]), np.nan, f32)
    _forecast(
        (0,) * sizes.hidden_size,  # a tuple's length is known when compiling, so loops unroll
        coherence,
        lookup_table(sizes.transform),
        (timeline.log_days, timeline.seen.astype(np.int64), timeline.target_log_days),
        _gate_weights(weights, sizes.hidden_size),
        (
            np.column_stack([weights["dec_fc.0.weight"], weights["dec_fc.0.bias"]]),
            np.stack([np.append(weights[f"{h}.weight"], weights[f"{h}.bias"]) for h in heads]),
        ),
        result,
    )
    return result[0], result[1]


def _gate_weights(weights: Weights, hidden: int) -> np.ndarray:
    """(units, gates, state + inputs + two biases), scaled so that tanh serves as the sigmoid."""
    parts = ("weight_hh", "weight_ih", "bias_hh", "bias_ih")
    gates = np.column_stack([weights[f"rnn.{part}_l0"] for part in parts]).reshape(3, hidden, -1)
    gates[:2] /= 2
    return np.ascontiguousarray(gates.transpose(1, 0, 2))


@jit
def _forecast(
    units: Any,
    coherence: np.ndarray,
    table: np.ndarray,
    timeline: Any,
    gates: np.ndarray,
    decoder: Any,
    result: np.ndarray,
) -> None:
    log_days, seen, target_log_days = timeline
    size = (len(units) + _INPUTS) * _BLOCK
    work = np.empty(_STATES + 2 * size, f32)
    for first in range(0, coherence.shape[1], _BLOCK):
        last = min(first + _BLOCK, coherence.shape[1])
        if _is_empty(coherence[: seen[-1], first:last]):
            continue
        work[:] = 0
        old, new = work[_STATES : _STATES + size], work[_STATES + size :]
        target = np.searchsorted(seen, 1)
        for step in range(seen[-1]):
            _load(coherence[step, first:last], table, work)
            _observe(work, old[len(units) * _BLOCK :], log_days[step])
            _advance(units, gates, old, new)
            old, new = new, old
            while target < len(seen) and seen[target] == step + 1:
                _decode(units, decoder, work, old, target_log_days[target])
                for pixel in range(last - first):
                    if work[_COUNT + pixel]:
                        result[0, target, first + pixel] = work[_MEAN + pixel]
                        result[1, target, first + pixel] = work[_LOG_VARIANCE + pixel]
                target += 1


@jit
def _is_empty(coherence: np.ndarray) -> bool:
    for values in coherence:
        present = 0
        for pixel in range(len(values)):
            present += values[pixel] > 0
        if present:
            return False
    return True


@jit
def _load(coherence: np.ndarray, table: np.ndarray, work: np.ndarray) -> None:
    for pixel in range(len(coherence)):
        value = coherence[pixel]
        level = min(max(value * f32(LEVELS) + f32(0.5), f32(1)), f32(LEVELS))
        work[_UNIT + pixel] = level if value > 0 else f32(0)
    for pixel in range(len(coherence)):
        work[_VALUE + pixel] = table[np.uint32(work[_UNIT + pixel])]


@jit
def _observe(work: np.ndarray, inputs: np.ndarray, log_days: f32) -> None:
    for pixel in range(_BLOCK):
        value = work[_VALUE + pixel]
        present = f32(1) if value == value else f32(0)
        value = value if value == value else f32(0)
        work[_COUNT + pixel] += present
        work[_SUM + pixel] += value
        work[_LOG_DAYS_SUM + pixel] += log_days * present
        share = f32(1) / max(work[_COUNT + pixel], f32(1))
        mean = work[_SUM + pixel] * share
        inputs[pixel] = f32(3) * (value - mean) * present
        inputs[_BLOCK + pixel] = mean - f32(1)
        inputs[2 * _BLOCK + pixel] = f32(1) - present
        inputs[3 * _BLOCK + pixel] = (log_days - work[_LOG_DAYS_SUM + pixel] * share) * present


@jit
def _advance(units: Any, gates: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    hidden = len(units)
    width = hidden + _INPUTS
    sums = new[hidden * _BLOCK :]  # its input rows are free until the next step
    for unit in range(hidden):
        r, z, n = gates[unit, 0], gates[unit, 1], gates[unit, 2]
        for pixel in range(_BLOCK):
            reset, keep = r[width] + r[width + 1], z[width] + z[width + 1]
            recalled, fresh = n[width], n[width + 1]
            for row in range(hidden):
                value = old[row * _BLOCK + pixel]
                reset += r[row] * value
                keep += z[row] * value
                recalled += n[row] * value
            for row in range(hidden, width):
                value = old[row * _BLOCK + pixel]
                reset += r[row] * value
                keep += z[row] * value
                fresh += n[row] * value
            sums[pixel], sums[_BLOCK + pixel] = reset, keep
            sums[2 * _BLOCK + pixel], sums[3 * _BLOCK + pixel] = recalled, fresh
        for pixel in range(_BLOCK):
            sums[3 * _BLOCK + pixel] += _gate(sums[pixel]) * sums[2 * _BLOCK + pixel]
        before, after = old[unit * _BLOCK :], new[unit * _BLOCK :]
        for pixel in range(_BLOCK):
            candidate = _tanh(sums[3 * _BLOCK + pixel])
            after[pixel] = candidate + _gate(sums[_BLOCK + pixel]) * (before[pixel] - candidate)


@jit
def _decode(units: Any, decoder: Any, work: np.ndarray, state: np.ndarray, log_days: f32) -> None:
    layer, heads = decoder
    width = len(units) + _INPUTS
    context = state[len(units) * _BLOCK :]
    for pixel in range(_BLOCK):
        share = f32(1) / max(work[_COUNT + pixel], f32(1))
        mean, usual_log_days = work[_SUM + pixel] * share, work[_LOG_DAYS_SUM + pixel] * share
        context[pixel] = mean - f32(1)
        context[_BLOCK + pixel] = np.sqrt(share)
        context[2 * _BLOCK + pixel] = log_days - usual_log_days
        context[3 * _BLOCK + pixel] = usual_log_days
        work[_MEAN + pixel] = mean + heads[0, -1]
        work[_LOG_VARIANCE + pixel] = heads[1, -1]
    for unit in range(len(layer)):
        weights, to_mean, to_log_variance = layer[unit], heads[0, unit], heads[1, unit]
        for pixel in range(_BLOCK):
            total = weights[width]
            for row in range(width):
                total += weights[row] * state[row * _BLOCK + pixel]
            total = max(total, f32(0))
            work[_MEAN + pixel] += to_mean * total
            work[_LOG_VARIANCE + pixel] += to_log_variance * total


@jit
def _gate(half: f32) -> f32:
    """The sigmoid of twice its argument."""
    return f32(0.5) + f32(0.5) * _tanh(half)


@jit
def _tanh(x: f32) -> f32:
    """The [7/6] Padé approximant, within 1e-4, cut off where it reaches 1."""
    x = max(min(x, f32(4.97)), f32(-4.97))
    square = x * x
    above = ((square + f32(378)) * square + f32(17325)) * square + f32(135135)
    below = ((f32(28) * square + f32(3150)) * square + f32(62370)) * square + f32(135135)
    return x * above / below
