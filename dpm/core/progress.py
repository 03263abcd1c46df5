"""Progress bars on stderr. Messages go through the ``dpm`` logger instead."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dpm.core.errors import for_users


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = for_users(record.getMessage()), ()
    return True


log = logging.getLogger("dpm")
log.addFilter(_without_secrets)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call once per finished step.

    The bar is drawn on a terminal when the ``dpm`` logger shows INFO, as it does on the
    command line.
    """
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)
