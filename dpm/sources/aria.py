"""ARIA Sentinel-1 GUNW products, which hold filtered and often unfiltered coherence."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from dpm.geo.arrays import hdf5_layer, open_hdf5
from dpm.geo.grid import LONLAT, transform_from_centres
from dpm.sources.dates import two_dates
from dpm.sources.records import FILTERED, UNFILTERED, Acquisition, Found, Pair, Search

_PRODUCT = re.compile(
    r"S1-GUNW(?:[-_]CUSTOM)?-(?P<direction>[AD])-[RL]-(?P<track>\d{3})-tops-"
    r"(?P<later>\d{8})_(?P<earlier>\d{8})-(?P<clock>\d{6})-.*\.nc",
    re.IGNORECASE,
)
_LAYERS = {"unfilteredCoherence": UNFILTERED, "coherence": FILTERED}


def read(path: Path, search: Search) -> Found | None:
    product = _PRODUCT.fullmatch(path.name)
    if product is None:
        return None
    dates = two_dates("{earlier}T{clock} {later}T{clock}".format_map(product))
    if dates is None:
        raise ValueError("its name does not hold two dates and a time")
    with open_hdf5(path) as file:
        data = file["science/grids/data"]
        baseline = mean_baseline(file.get("science/grids/imagingGeometry/perpendicularBaseline"))
        found: Found = []
        for name in (name for name in _LAYERS if name in data):
            transform = transform_from_centres(
                data["longitude"], data["latitude"], data[name].shape, LONLAT
            )
            layer = hdf5_layer(path, data[name], transform, LONLAT)
            acquisition = Acquisition.of(
                product["track"], product["direction"], None, _LAYERS[name]
            )
            found.append(Pair(*dates, layer, "ARIA", acquisition, baseline))
    if not found:
        raise ValueError("it holds no coherence layer")
    return found


def mean_baseline(cube: Any) -> float | None:
    """One figure for a GUNW product's coarse cube of perpendicular baselines."""
    if cube is None:
        return None
    values = np.ravel(cube[tuple(slice(None, None, -(-size // 32)) for size in cube.shape)])
    values = values[(np.abs(values) < 1e5) & (values != 0)]
    return float(values.mean()) if values.size else None
