"""Scoring a whole stack, a tile at a time.

The first pass reads the stack once and keeps a few layers of each tile in scratch space. The
scene's weather then follows from small sums, and the second pass judges each tile with a margin
from its neighbours. Workers do all the reading and writing.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import xarray as xr
from xarray.core.indexing import LazilyIndexedArray

from dpm.core.atomic import PathLike
from dpm.core.errors import OutputError
from dpm.core.progress import log
from dpm.core.scheduler import run_tasks
from dpm.detect import weather
from dpm.detect.calibration import Calibration
from dpm.detect.evidence import Judgement
from dpm.detect.ground import CELL
from dpm.detect.methods import Method
from dpm.detect.trials import Plan
from dpm.detect.verdict import decide
from dpm.stack import chunks
from dpm.stack.chunks import ChunkedArray, Location
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.placement import relative
from dpm.stack.sampling import read_window

_STRIP_VALUES = 1 << 21  # 8 MB of coherence at a time stays in the CPU's cache
_DISTANT_STRIP_VALUES = 1 << 25  # a GPU or an object store wants fewer, larger pieces


@contextmanager
def scratch_space(parent: PathLike | None) -> Iterator[Location]:
    """A temporary folder in ``parent``, a path or URL that every worker can reach."""
    location = Location.of(parent or tempfile.gettempdir()).within(f".dpm-scratch-{uuid4().hex}")
    location = replace(location, name=f"scratch space in {location.name}")
    try:
        yield location
    finally:
        with suppress(OSError):
            location.fs.rm(location.root, recursive=True)


def score_stack(
    stack: xr.Dataset,
    method: Method,
    plan: Plan,
    calibration: Calibration,
    scratch: Location,
    *,
    large_reads: bool,
) -> tuple[xr.Dataset, float]:
    """The map, which lives in ``scratch``, and the scene's mean loss of coherence."""
    grid = Grid.of(stack)
    budget = _DISTANT_STRIP_VALUES if large_reads else _STRIP_VALUES
    try:
        for array in ("layers", "score", "classes"):
            scratch.fs.makedirs(scratch.path(array), exist_ok=True)
        stored, sums = _first_pass(
            _Forecast(stack["coherence"].variable, method, plan, scratch, budget), grid.shape
        )
        judge = partial(_judge, stored, method, weather.Weather.of(sums), calibration)
        run_tasks(judge, windows(grid.shape, chunks.CHUNK), "Scoring")
    except OSError as error:
        raise OutputError(
            f"Cannot write to {scratch.name}: {error.strerror or error}. Check that it has free "
            "space and that every worker can reach it. Earlier outputs are unchanged."
        ) from error

    layers = xr.Variable(("layer", "y", "x"), LazilyIndexedArray(stored))
    score, classes = (
        xr.Variable(("y", "x"), LazilyIndexedArray(ChunkedArray(scratch, name, grid.shape, dtype)))
        for name, dtype in (("score", "<f4"), ("classes", "u1"))
    )
    bands = {name: layers[method.layers.index(name)] for name in Method.layers[:3]}
    result = xr.Dataset({"score": score, **bands, "classes": classes}, grid.coords())
    return result, weather.mean_loss(sums)


def _first_pass(forecast: "_Forecast", shape: tuple[int, int]) -> tuple[ChunkedArray, np.ndarray]:
    """The stored layers, and the scene's weather sums."""
    tiles, count = list(windows(shape, chunks.CHUNK)), len(forecast.method.layers)
    sums, written = weather.no_sums(shape), np.zeros((count, *chunks.chunk_counts(shape)), bool)
    observed = scored = 0
    for tile, summary in zip(tiles, run_tasks(forecast, tiles, "Forecasting"), strict=True):
        if summary is not None:
            weather.place(sums, tile, summary.sums)
            written[:, *chunks.chunk_of(tile)] = True
            observed, scored = observed + summary.observed, scored + summary.scored
    if scored < 0.9 * observed:
        log.warning(
            "%.0f%% of the event pair has no earlier coherence, and is left as no data.",
            100 * (1 - scored / observed),
        )
    return ChunkedArray(forecast.scratch, "layers", (count, *shape), "<f4", written), sums


class _Summary(NamedTuple):
    sums: np.ndarray
    observed: int
    scored: int


@dataclass(frozen=True)
class _Forecast:
    coherence: xr.Variable
    method: Method
    plan: Plan
    scratch: Location
    budget: int

    def __call__(self, tile: Window) -> _Summary | None:
        """Store a tile's layers and sum them up, unless the event pair misses it."""
        event = read_window(self.coherence, self.plan.pairs[-1:], tile)[0]
        if np.isnan(event).all():
            return None
        shape, halo = self.coherence.shape[1:], self.method.forecast_halo
        height = len(event) if halo else self.budget // (len(self.plan.pairs) * event.shape[1])
        height = max(height // CELL, 1) * CELL
        result = np.full((len(self.method.layers), *event.shape), np.nan, np.float32)
        for top in range(0, len(event), height):
            if np.isnan(event[top : top + height]).all():
                continue
            start = tile[0].start + top
            strip = slice(start, min(start + height, tile[0].stop)), tile[1]
            wide, inner = _with_margin(strip, halo, shape)
            coherence = read_window(self.coherence, self.plan.pairs, wide)
            (layers,) = self.method.forecast(coherence, self.plan, (wide[0].start, wide[1].start))
            for target, name in zip(result, self.method.layers, strict=True):
                target[top : top + height] = layers[name][inner]
        named = dict(zip(self.method.layers, result, strict=True))
        named["expected"][np.isnan(event)] = np.nan
        for index, values in enumerate(result):
            key = chunks.chunk_key("layers", index, *chunks.chunk_of(tile))
            chunks.write_chunk(self.scratch, key, values, chunks.chunk_shape(shape))
        observed, scored = (int(np.isfinite(part).sum()) for part in (event, named["z_score"]))
        return _Summary(weather.gather(named), observed, scored)


def _judge(
    stored: ChunkedArray,
    method: Method,
    field: weather.Weather,
    calibration: Calibration,
    tile: Window,
) -> None:
    wide, inner = _with_margin(tile, method.judge_halo, stored.shape[1:])
    layers = dict(zip(method.layers, stored.read((slice(None), *wide)), strict=True))
    judgement = method.judge(layers, field.at(wide))
    results = decide(Judgement(*(part[inner] for part in judgement)), calibration)
    for name, values in zip(("score", "classes"), results, strict=True):
        key = chunks.chunk_key(name, *chunks.chunk_of(tile))
        chunks.write_chunk(stored.location, key, values, chunks.chunk_shape(stored.shape))


def _with_margin(window: Window, margin: int, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """The window with its margin, and the window's own place within that."""
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, size))
        for span, size in zip(window, shape, strict=True)
    )
    return (rows, columns), relative(window, (rows, columns))
