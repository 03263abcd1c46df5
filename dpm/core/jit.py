"""One way to compile a numerical loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and cache on disk. The result runs outside the GIL.

    Sums keep their order and NaN keeps its meaning, so that a pixel's result does not depend on
    where a tile begins.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    with suppress(RuntimeError):  # nowhere to write: compile in each process instead
        compiled.enable_caching()
    return compiled
