"""Running dask graphs: one way to show progress, use a cluster and stop cleanly."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from dpm.core.errors import InputError
from dpm.core.progress import log, progress


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Run the block's graphs on the dask scheduler at ``address``, if one is given."""
    if address is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No dask scheduler answers at {address} ({error}).") from error
    with client:
        yield


def active_client() -> Any:
    """The current ``dask.distributed`` client, or None."""
    if "distributed" not in sys.modules:  # no client can exist, and the import is slow
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def scheduler_within_task(collection: Any) -> Any:
    """The task's own thread, unless the data were persisted on a cluster, which then has them."""
    distributed = sys.modules.get("distributed")
    if distributed and distributed.futures_of(collection):
        return distributed.get_client()
    return "synchronous"


def compute(
    tasks: Sequence[Delayed], description: str, sink: Callable[[Any], None] | None = None
) -> list[Any]:
    """The tasks' results, in order. What they share is computed once.

    With a ``sink``, each result goes there instead, one at a time, in this process, as it comes.
    A cluster may run a task twice after losing a worker, so tasks must be safe to repeat.
    """
    client = active_client()
    if sink is not None and client is None:
        drain, sink = dask.delayed(_one_at_a_time(sink)), None
        tasks = [drain(task) for task in tasks]
    keys = [task.key for task in tasks]
    graph = da.optimize(HighLevelGraph.merge(*(task.dask for task in tasks)), keys)
    with progress(description, len(keys)) as advance:
        if client is None:
            return _on_threads(graph, keys, advance)
        return _on_cluster(client, graph, keys, advance, sink)


def load(description: str, *arrays: Any) -> list[np.ndarray]:
    """Small dask arrays as numpy arrays, computed together."""
    return compute([as_task(array) for array in arrays], description)


def as_task(array: Any) -> Delayed:
    """A small array, whole. Its graph is left as it is, so that other tasks can share it."""
    return da.asarray(array).rechunk(-1).to_delayed(optimize_graph=False).item()


def _one_at_a_time(function: Callable[[Any], None]) -> Callable[[Any], None]:
    lock = threading.Lock()

    def locked(value: Any) -> None:
        with lock:
            function(value)

    return locked


def _on_threads(graph: Any, keys: list, advance: Callable[[], None]) -> list:
    wanted = set(keys)
    count = (None, None, None, lambda key, *_: advance() if key in wanted else None, None)
    # Leaving the pool waits for its tasks, so none still writes while an error is cleaned up.
    pool = ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT)
    with threadpool_limits(1, user_api="blas"), pool:
        return list(dask.threaded.get(graph, keys, pool=pool, callbacks=[count, *Callback.active]))


def _on_cluster(client: Any, graph: Any, keys: list, advance: Callable, sink: Any) -> list:
    from distributed import as_completed

    if not client.nthreads():
        log.warning("The scheduler at %s has no workers. Waiting.", client.scheduler.address)
    # Some tasks carry a sample of the stack, whose size is bounded.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        futures = client.get(graph, keys, sync=False)
    results = {}
    try:
        for future in as_completed(futures):
            results[future.key] = future.result() if sink is None else sink(future.result())
            future.release()
            advance()
    except BaseException:
        client.cancel(futures)
        while any(client.run(_is_running, set(graph), on_error="ignore").values()):
            time.sleep(0.1)
        raise
    return [results[key] for key in keys]


def _is_running(keys: set, dask_worker: Any) -> bool:
    return any(task.key in keys for task in dask_worker.state.executing)
