"""Independent tasks as a dask graph, on local threads or on a cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from uuid import uuid4

from dpm.core.errors import InputError
from dpm.core.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Run the block's tasks on the dask scheduler at ``address``, if one is given."""
    if address is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at {address} ({error}). Check --scheduler."
        ) from error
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


def run_tasks(
    function: Callable[[Item], Result], items: Iterable[Item], description: str
) -> list[Result]:
    """Return ``function(item)`` for each item, in order.

    Tasks read and write their own data and return little. A cluster may run one twice after
    losing a worker, so they must be safe to repeat. ``function`` travels once, with whatever
    ``functools.partial`` bound to it.
    """
    name = f"{description.lower().replace(' ', '_')}-{uuid4().hex}"
    tasks = {(name, index): (_Call(item), f"{name}-function") for index, item in enumerate(items)}
    graph: dict[Any, Any] = {f"{name}-function": (_Constant(function),), **tasks}
    with progress(description, len(tasks)) as advance:
        run = _run_on_cluster if active_client() else _run_on_threads
        return run(graph, list(tasks), advance)


class _Call:
    """Hides an item from dask, which would otherwise search it for keys and tasks."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __call__(self, function: Callable[[Any], Any]) -> Any:
        return function(self.item)


class _Constant:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _run_on_threads(graph: dict, keys: list, advance: Callable[[], None]) -> list:
    from concurrent.futures import ThreadPoolExecutor

    import dask.threaded
    from dask.system import CPU_COUNT
    from threadpoolctl import threadpool_limits

    callbacks = [(None, None, None, lambda *_: advance(), None)]
    # A pool of our own, so that after an error no task still writes while outputs are removed.
    pool = ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT)
    with threadpool_limits(1, user_api="blas"), pool:
        return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))


def _run_on_cluster(graph: dict, keys: list, advance: Callable[[], None]) -> list:
    import dask.config
    from distributed import as_completed

    client = active_client()
    # Some tasks carry a sample of the stack, whose size is bounded.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        futures = client.get(graph, keys, sync=False)
    try:
        for _ in as_completed(futures, with_results=True):
            advance()
        return client.gather(futures)
    finally:
        client.cancel(futures)
