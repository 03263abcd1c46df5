"""MintPy's ``ifgramStack.h5``, with the geolocation arrays and masks of its geometry file."""

from dataclasses import replace
from pathlib import Path

from affine import Affine
from odc.geo import CRS

from dpm.core.progress import log
from dpm.geo.arrays import MAX_CUBE_PAIRS, MAX_DEPTH, ArrayLayer, hdf5_layer, open_hdf5, text_of
from dpm.geo.grid import LONLAT
from dpm.geo.layers import Header, reading
from dpm.sources.dates import PairDates, moments_in
from dpm.sources.records import (
    Acquisition,
    Found,
    Geolocation,
    LeftOut,
    Pair,
    ProducerMask,
    Search,
    is_positive,
    is_zero,
)
from dpm.sources.sidecars import nearby, number

_MASKS = (("waterMask", is_positive), ("shadowMask", is_zero))


def read(path: Path, search: Search) -> Found | None:
    if path.suffix.lower() != ".h5" or not ("ifgram" in path.name.lower() or path in search.named):
        return None
    with open_hdf5(path) as file:
        if not {"coherence", "date"} <= set(file):
            return None
        attrs = {
            key: text_of(value)
            for key, value in file.attrs.items()
            if key.isupper() or key in ("relative_orbit", "trackNumber")
        }
        coherence = file["coherence"]
        count = len(coherence)
        if coherence.ndim != 3 or file["date"].shape != (count, 2) or count > MAX_CUBE_PAIRS:
            raise ValueError("its dates do not match its coherence")
        layer = hdf5_layer(path, coherence, *_georeferencing(attrs))
        depth = min(MAX_DEPTH, coherence.chunks[0]) if coherence.chunks else 1
        dates = [moments_in(" ".join(map(text_of, row))) for row in file["date"][:]]
        kept = file["dropIfgram"][:count] if "dropIfgram" in file else [True] * count  # True keeps
        baselines = file["bperp"][:count].tolist() if "bperp" in file else [None] * count
    geolocation, masks = _geometry(path, layer.header, search)
    track = attrs.get("relative_orbit") or attrs.get("trackNumber")
    acquisition = Acquisition.of(track, attrs.get("ORBIT_DIRECTION"), attrs.get("POLARIZATION"))
    found: Found = []
    for index, (days, keep, baseline) in enumerate(zip(dates, kept, baselines, strict=True)):
        if len(days) != 2:
            raise ValueError(f"row {index} of its dates is not two dates")
        start, end = (moment.at(number(attrs.get("CENTER_LINE_UTC"))) for moment in days)
        name = f"{path}[{PairDates(start, end).label}]"
        own = replace(layer, name=name, index=index, depth=depth)
        pair = Pair(start, end, own, "MintPy", acquisition, baseline, masks, geolocation)
        found.append(pair if keep else LeftOut(name, "dropped from the network in MintPy"))
    return found


def _georeferencing(attrs: dict[str, str]) -> tuple[Affine, CRS | None]:
    if "Y_FIRST" not in attrs:
        return Affine.identity(), None
    x_step, x, y_step, y = (float(attrs[key]) for key in ("X_STEP", "X_FIRST", "Y_STEP", "Y_FIRST"))
    transform, zone = Affine(x_step, 0, x, 0, y_step, y), attrs.get("UTM_ZONE", "").strip().upper()
    if abs(x_step) < 0.5:  # degrees, whatever was inherited from the source files
        return transform, LONLAT
    if code := number(attrs.get("EPSG")):
        return transform, CRS(int(code))
    if not zone:
        raise ValueError("its pixels are in metres, and it has neither EPSG nor UTM_ZONE")
    return transform, CRS((32700 if zone[-1] == "S" else 32600) + int(zone.rstrip("NS")))


def _geometry(
    path: Path, header: Header, search: Search
) -> tuple[Geolocation | None, tuple[ProducerMask, ...]]:
    layers: dict[str, ArrayLayer] = {}
    patterns = ("geometryGeo.h5", "geo_geometryRadar.h5") if header.crs else ("geometryRadar.h5",)
    for geometry in nearby(search, [path.parent], *patterns):
        with reading(geometry), open_hdf5(geometry) as file:
            for name in ("latitude", "longitude", "waterMask", "shadowMask"):
                if name in file and file[name].shape == header.shape:
                    layers.setdefault(
                        name, hdf5_layer(geometry, file[name], header.transform, header.crs)
                    )
    masks = tuple(
        ProducerMask(layers[n], keeps) for n, keeps in _MASKS if n in layers and search.masks
    )
    if header.crs:
        return None, masks
    if {"latitude", "longitude"} <= layers.keys():
        return Geolocation(layers["latitude"], layers["longitude"]), masks
    log.warning(
        "No geometryRadar.h5 beside %s gives its latitude and longitude. "
        "MintPy's lookup_geo2radar.py makes them from rangeCoord and azimuthCoord.",
        path,
    )
    return None, masks
