"""Damage proxy maps from InSAR coherence time series.

Names load on first use, so that importing :mod:`dpm` or :mod:`dpm.forecast` stays light.
"""

import importlib
from typing import Any

from dpm.core.errors import DpmError
from dpm.version import __version__

_HOMES: dict[str, str] = {}

__all__ = ["DpmError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpm' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
