"""One way to compile a numerical loop."""

from collections.abc import Callable
from typing import Any

import numba


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and cache on disk. The result runs outside the GIL.

    Sums keep their order and NaN keeps its meaning, so that a pixel's result does not depend on
    where a tile begins.
    """
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})(function)
