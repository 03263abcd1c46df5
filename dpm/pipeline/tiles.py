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
from uuid import uuid4

import numpy as np
import xarray as xr
from xarray.core.indexing import LazilyIndexedArray

from dpm.core.atomic import PathLike
from dpm.core.errors import DpmError, OutputError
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
from dpm.stack.sampling import read_window

_STRIP_VALUES = 1 << 21  # 8 MB of coherence at a time stays in the CPU's cache
_DISTANT_STRIP_VALUES = 1 << 25  # a GPU or an object store wants fewer, larger pieces


@contextmanager
def scratch_space(parent: PathLike | None) -> Iterator[Location]:
    """A temporary folder in ``parent``, a path or URL that every worker can reach."""
    location = Location.of(parent or tempfile.gettempdir()).within(f".dpm-scratch-{uuid4().hex}")
    location = replace(location, name=f"scratch space in {location.name}")
    try:
        for array in ("layers", "score", "classes"):
            location.fs.makedirs(location.path(array), exist_ok=True)
        yield location
    except OSError as error:
        if isinstance(error, DpmError):
            raise
        raise OutputError(
            f"Cannot write to {location.name}: {error.strerror or error}. Check free space, or "
            "name a folder that every worker can reach with --scratch. Earlier outputs are "
            "unchanged."
        ) from error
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
    tiles = list(windows(grid.shape, chunks.CHUNK))
    budget = _DISTANT_STRIP_VALUES if large_reads else _STRIP_VALUES
    first = _Forecast(stack["coherence"].variable, method, plan, scratch, budget)
    sums = weather.no_sums(grid.shape)
    written = np.zeros((len(method.layers), *chunks.chunk_counts(grid.shape)), bool)
    for tile, part in zip(tiles, run_tasks(first, tiles, "Forecasting"), strict=True):
        if part is not None:
            weather.place(sums, tile, part)
            written[:, *chunks.chunk_of(tile)] = True
    stored = ChunkedArray(scratch, "layers", (len(method.layers), *grid.shape), "<f4", written)
    second = partial(_judge, stored, method, weather.Weather.of(sums), calibration)
    run_tasks(second, tiles, "Scoring")

    layers = xr.Variable(("layer", "y", "x"), LazilyIndexedArray(stored))
    score, classes = (
        xr.Variable(("y", "x"), LazilyIndexedArray(ChunkedArray(scratch, name, grid.shape, dtype)))
        for name, dtype in (("score", "<f4"), ("classes", "u1"))
    )
    bands = {name: layers[method.layers.index(name)] for name in Method.layers[:3]}
    result = xr.Dataset({"score": score, **bands, "classes": classes}, grid.coords())
    return result, weather.mean_loss(sums)


@dataclass(frozen=True)
class _Forecast:
    coherence: xr.Variable
    method: Method
    plan: Plan
    scratch: Location
    budget: int

    def __call__(self, tile: Window) -> np.ndarray | None:
        """Store a tile's layers and return its weather sums, unless the event pair misses it."""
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
        return weather.gather(named)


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
    inner = (
        slice(window[0].start - rows.start, window[0].stop - rows.start),
        slice(window[1].start - columns.start, window[1].stop - columns.start),
    )
    return (rows, columns), inner
