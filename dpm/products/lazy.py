"""Working window by window, on maps that need not fit in memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from xarray.backends import BackendArray
from xarray.core import indexing

from dpm.stack.grid import Grid, Window

Reader = Callable[[Window], Mapping[str, np.ndarray]]
Item = TypeVar("Item")
Result = TypeVar("Result")
_KEPT_PIXELS = 2048 * 2048
_THREADS = min(3, os.cpu_count() or 1)


def lazy_layers(
    read: Reader, grid: Grid, dtypes: Mapping[str, DTypeLike]
) -> dict[str, xr.Variable]:
    """Variables on (y, x) for the layers that ``read`` returns together, when asked for."""
    shared = _LastWindow(read)
    return {
        name: xr.Variable(
            ("y", "x"), indexing.LazilyIndexedArray(_Layer(shared, name, grid.shape, dtype))
        )
        for name, dtype in dtypes.items()
    }


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, made a few ahead so that memory stays bounded.

    Unlike ``run_tasks`` this never uses a cluster, so ``function`` may fill local arrays.
    """
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


class _LastWindow(threading.local):
    """Keeps a window's other layers, which cost as much to make as the first."""

    def __init__(self, read: Reader) -> None:
        self.read = read
        self.last: tuple[Window | None, Mapping[str, np.ndarray]] = (None, {})

    def __reduce__(self) -> tuple:
        return type(self), (self.read,)

    def __call__(self, window: Window, name: str) -> np.ndarray:
        known, layers = self.last
        if known != window:
            layers = self.read(window)
            if layers[name].size <= _KEPT_PIXELS:
                self.last = (window, layers)
        return layers[name].copy()


class _Layer(BackendArray):
    def __init__(
        self, read: _LastWindow, name: str, shape: tuple[int, int], dtype: DTypeLike
    ) -> None:
        self.read, self.name, self.shape, self.dtype = read, name, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self._cut
        )

    def _cut(self, key: tuple) -> np.ndarray:
        rows, columns = (np.arange(size)[k] for size, k in zip(self.shape, key, strict=True))
        if not (rows.size and columns.size):
            return np.empty(rows.shape + columns.shape, self.dtype)
        top, bottom, left, right = map(int, (rows.min(), rows.max(), columns.min(), columns.max()))
        within = tuple(slice(None, None, k.step) if isinstance(k, slice) else 0 for k in key)
        return self.read((slice(top, bottom + 1), slice(left, right + 1)), self.name)[within]
