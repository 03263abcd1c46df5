"""From a producer's values to the stack's 16-bit codes, checking that they are coherence."""

from dataclasses import dataclass

import numpy as np

from dpm.core.errors import InputError
from dpm.geo.layers import Layer
from dpm.stack.stored import FULL_SCALE

_WILD = 1.5  # estimators overshoot 1, but not this far
_FILL = 999  # an untagged fill value, such as -9999, is at least this far below zero
_SLAB = 1 << 16  # values converted at once, to stay in the CPU's cache


@dataclass
class ValueCounts:
    """Counts of a layer's values: those present, those cut to 1 and those dropped as impossible."""

    present: int = 0
    clipped: int = 0
    impossible: int = 0
    low: float = 0.0
    high: float = 1.0
    top_byte: int = 0  # the largest value of an 8-bit layer read as 255ths
    top_scaled: float = 0.0  # the largest floating-point value that ``full_scale`` shrank

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        return ValueCounts(
            self.present + other.present,
            self.clipped + other.clipped,
            self.impossible + other.impossible,
            min(self.low, other.low),
            max(self.high, other.high),
            max(self.top_byte, other.top_byte),
            max(self.top_scaled, other.top_scaled),
        )

    def check(self, name: str) -> None:
        if self.top_byte == 1:
            raise InputError(
                f"{name} holds only 0 and 1, so it is a mask rather than coherence. "
                "Leave it out with `exclude`."
            )
        if 0 < self.top_scaled <= _WILD:
            raise InputError(
                f"{name} already runs from 0 to 1, unlike the inputs that `full_scale` is for. "
                "Build the stack without it, then add it with `append=True` `full_scale=1`."
            )
        if self.impossible > 0.05 * self.present or self.clipped > 0.25 * self.present:
            raise InputError(
                f"{name} does not hold coherence: its values reach from {self.low:.4g} to "
                f"{self.high:.4g}, and coherence runs from 0 to 1. Leave it out with "
                "`exclude`, or, if it is scaled coherence, give the value that stands for 1 with "
                "`full_scale`."
            )


class Encoder:
    """Converts windows of one layer. Zero, nodata and NaN become the missing code, 0."""

    def __init__(self, layer: Layer, full_scale: float | None = None) -> None:
        header = layer.header
        if "complex" in header.dtype or np.dtype(header.dtype).kind not in "uif":
            raise InputError(
                f"{layer.name} holds {header.dtype} values, and coherence is a real number from 0 "
                "to 1. Leave it out with `exclude`."
            )
        self.nodata, self.counts = header.nodata, ValueCounts()
        self.shrinks_floats = (full_scale or 1) > _WILD and np.dtype(header.dtype).kind == "f"
        if full_scale is not None:
            self.scale, self.offset = 1 / full_scale, 0.0
        elif header.dtype == "uint8" and (header.scale, header.offset) == (1, 0):
            self.scale, self.offset = 1 / 255, 0.0
        else:
            self.scale, self.offset = header.scale, header.offset

    def __call__(self, values: np.ndarray) -> np.ndarray:
        codes = np.empty(values.shape, np.uint16)
        step = max(1, _SLAB // values.shape[1])
        for top in range(0, len(values), step):
            self._convert(values[top : top + step], codes[top : top + step])
        return codes

    def _convert(self, raw: np.ndarray, codes: np.ndarray) -> None:
        if self.nodata and not np.isnan(self.nodata):
            with np.errstate(over="ignore"):
                raw = np.where(raw == self.nodata, 0, raw)
        if raw.dtype == np.uint8 and (self.scale, self.offset) == (1 / 255, 0):
            np.multiply(raw, FULL_SCALE // 255, out=codes, dtype=np.uint16)
            self.counts.top_byte = max(self.counts.top_byte, int(raw.max()))
            return
        with np.errstate(over="ignore", invalid="ignore"):
            values = raw.astype(np.float32, copy=False)
            if self.shrinks_floats:
                top = np.max(values, where=values < 1e30, initial=self.counts.top_scaled)
                self.counts.top_scaled = float(top)
            if (self.scale, self.offset) != (1, 0):
                values = np.where(
                    values == 0, 0, values * np.float32(self.scale) + np.float32(self.offset)
                )
            if np.fmin.reduce(values, axis=None) < 0 or np.fmax.reduce(values, axis=None) > 1:
                values = self._repair(values)
            present = values > 0
            scaled = values * np.float32(FULL_SCALE)
            scaled += np.float32(0.5)
            np.copyto(codes, scaled, casting="unsafe")
        codes *= present  # whatever NaN was cast to
        np.maximum(codes, present, out=codes)  # the faintest coherence is still not missing
        self.counts.present += int(np.count_nonzero(present))

    def _repair(self, values: np.ndarray) -> np.ndarray:
        values = np.where((values > -_FILL) & (values < 1e30), values, 0)
        impossible = (values < 0) | (values > _WILD)
        dropped = int(np.count_nonzero(impossible))
        clipped = int(np.count_nonzero((values > 1 + 1e-5) & ~impossible))
        self.counts += ValueCounts(
            dropped, clipped, dropped, float(values.min()), float(values.max())
        )
        return np.where(impossible, 0, np.minimum(values, 1))
