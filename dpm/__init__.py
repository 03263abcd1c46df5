"""Damage proxy maps from InSAR coherence time series.

Names load on first use, so that importing :mod:`dpm` or :mod:`dpm.forecast` stays light.
"""

import importlib
from typing import Any

from dpm.core.errors import DpmError
from dpm.version import __version__

_HOMES = {
    "run": "dpm.pipeline.whole",
    "build_stack": "dpm.pipeline.build",
    "open_stack": "dpm.stack.store",
    "stack_info": "dpm.pipeline.info",
    "train": "dpm.pipeline.training",
    "Model": "dpm.forecast.model",
    "load_model": "dpm.forecast.model",
    "generate_map": "dpm.pipeline.mapping",
    "pixel_series": "dpm.pipeline.series",
    "open_map": "dpm.products.geotiff",
    "write_map": "dpm.products.geotiff",
    "write_kmz": "dpm.products.kmz",
    "write_report": "dpm.products.report",
    "rank_buildings": "dpm.pipeline.buildings",
    "combine_maps": "dpm.pipeline.combine",
    "evaluate_map": "dpm.pipeline.evaluate",
}

__all__ = ["DpmError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpm' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
