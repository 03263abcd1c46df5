"""NISAR GUNW products: the 80 m coherence, or, as ``wrappedInterferogram``, the 20 m."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from odc.geo import CRS

from dpm.geo.arrays import ArrayLayer, hdf5_layer, open_hdf5, text_of
from dpm.geo.grid import transform_from_centres
from dpm.sources.aria import mean_baseline
from dpm.sources.dates import moments_in, two_dates
from dpm.sources.records import UNFILTERED, Acquisition, Found, Pair, ProducerMask, Search

_PRODUCT = re.compile(
    r"NISAR_[LS]2_\w\w_GUNW_\d+_(?P<track>\d+)_(?P<direction>[AD])_.*", re.IGNORECASE
)
_GROUPS = ("unwrappedInterferogram", "wrappedInterferogram")


def read(path: Path, search: Search) -> Found | None:
    product = _PRODUCT.fullmatch(path.name)
    if path.suffix.lower() != ".h5" or not (product or path in search.named):
        return None
    if path.stem.upper().endswith("QA_STATS"):
        return None
    with open_hdf5(path) as file:
        radar = next(
            (file[key] for key in ("science/LSAR", "science/SSAR") if f"{key}/GUNW" in file), None
        )
        if radar is None:
            if product:
                raise ValueError("it holds no GUNW group")
            return None
        about = radar.get("identification", {})

        def stated(key: str) -> str:
            return text_of(about[key][()]) if key in about else ""

        times = " ".join(stated(f"{n}ZeroDopplerStartTime") for n in ("reference", "secondary"))
        dates = moments_in(times if two_dates(times) else path.name)
        if len(dates) != 2:
            raise ValueError("it does not give two dates")
        named = product.groupdict() if product else {}
        acquisition = Acquisition.of(
            stated("trackNumber") or named.get("track"),
            stated("orbitPassDirection") or named.get("direction"),
            None,
            UNFILTERED,
        )
        baseline = mean_baseline(radar.get("GUNW/metadata/radarGrid/perpendicularBaseline"))
        layers = _layers(path, radar["GUNW/grids/frequencyA"], search)
    start, end = dates
    return [
        Pair(start, end, layer, "NISAR", acquisition._replace(polarisation=name), baseline, masks)
        for name, layer, masks in layers
    ]


def is_dry_and_valid(values: np.ndarray) -> np.ndarray:
    """The low byte's digits are water, reference subswath and secondary subswath."""
    digits = values.astype(np.int64) & 0xFF
    return (digits < 100) & (digits // 10 > 0) & (digits % 10 > 0)


def _layers(path: Path, grids: Any, search: Search) -> list[tuple[str, ArrayLayer, tuple]]:
    for name in [search.variable] if search.variable in _GROUPS else _GROUPS:
        polarisations = [
            p for p in ("HH", "VV", "HV", "VH") if f"{name}/{p}/coherenceMagnitude" in grids
        ]
        if polarisations:
            break
    else:
        raise ValueError("it holds no coherenceMagnitude")
    found = []
    for polarisation in polarisations:
        masked = [grids[group] for group in (name, _GROUPS[0]) if f"{group}/mask" in grids]
        layers = (_layer(path, group["mask"], group[polarisation]) for group in masked[:1])
        masks = tuple(ProducerMask(m, is_dry_and_valid) for m in layers) if search.masks else ()
        group = grids[name][polarisation]
        found.append((polarisation, _layer(path, group["coherenceMagnitude"], group), masks))
    return found


def _layer(path: Path, dataset: Any, placed: Any) -> ArrayLayer:
    crs = CRS(int(text_of(placed["projection"][()])))
    x, y = placed["xCoordinates"], placed["yCoordinates"]
    return hdf5_layer(path, dataset, transform_from_centres(x, y, dataset.shape, crs), crs)
