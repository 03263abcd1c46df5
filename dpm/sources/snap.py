"""ESA SNAP's BEAM-DIMAP: ``X.dim`` beside ``X.data/coh_*.img``."""

from pathlib import Path
from typing import NamedTuple

from dpm.core.errors import InputError
from dpm.geo.layers import raster_bands
from dpm.sources.dates import moments_in, seconds_of_day
from dpm.sources.rasters import acquisition_in
from dpm.sources.records import (
    NOT_COHERENCE,
    Acquisition,
    Found,
    Pair,
    ProducerMask,
    Search,
    is_zero,
    left_out,
)
from dpm.sources.sidecars import nearby, number, read_xml

_UNSET = "99999"  # what SNAP writes for a number that it does not know


class _Metadata(NamedTuple):
    acquisition: Acquisition
    clocks: dict  # seconds of day, by date
    baselines: dict  # by (reference date, secondary date)


def read(path: Path, search: Search) -> Found | None:
    if path.suffix.lower() == ".dim":
        data = path.with_suffix(".data")
        if not data.is_dir():
            raise ValueError(f"its folder {data.name} is missing")
        if path not in search.named:  # the walk reaches its bands by itself
            return []
        return [_band(band, search) for band in nearby(search, [data], "coh*.img")] or None
    if path.parent.suffix.lower() != ".data" or path.suffix.lower() != ".img":
        return None
    is_coherence = path.name.lower().startswith("coh")
    return [_band(path, search)] if is_coherence else left_out(path, NOT_COHERENCE)


def _band(path: Path, search: Search) -> Pair:
    dates = moments_in(path.name)
    if len(dates) != 2:
        raise InputError(
            f"The band name {path} does not hold two dates, as coh_VV_04Jul2019_16Jul2019 does. "
            "List it in a CSV manifest with the columns path,start,end."
        )
    layer = raster_bands(path)[0]
    if layer.header.crs is None:
        raise InputError(
            f"{path} has no map grid. Apply Terrain Correction in SNAP, or leave this product "
            "out with `exclude`."
        )
    metadata = search.once(_metadata, path.parent.with_suffix(".dim"))
    start, end = (moment.at(metadata.clocks.get(moment.day)) for moment in dates)
    shadows = nearby(search, [path.parent], "layover_shadow_mask.img") if search.masks else []
    masks = tuple(ProducerMask(search.once(raster_bands, file)[0], is_zero) for file in shadows)
    acquisition = acquisition_in(path)._replace(**metadata.acquisition.known())
    return Pair(
        start, end, layer, "SNAP", acquisition, metadata.baselines.get((start.day, end.day)), masks
    )


def _metadata(path: Path) -> _Metadata:
    if not path.exists():
        return _Metadata(Acquisition(), {}, {})
    root = read_xml(path)
    times = [element.text or "" for element in root.iterfind(".//MDATTR[@name='first_line_time']")]
    clocks = {m.day: seconds_of_day(text) for text in reversed(times) for m in moments_in(text)}
    baselines = {}
    for reference in root.iterfind(".//MDElem[@name='Baselines']/MDElem"):
        for secondary in reference:
            days = moments_in(f"{reference.get('name')} {secondary.get('name')}")
            value = number(secondary.findtext("MDATTR[@name='Perp Baseline']"))
            baselines[tuple(moment.day for moment in days)] = value
    track, direction = (
        root.findtext(f".//MDElem[@name='Abstracted_Metadata']/MDATTR[@name='{name}']")
        for name in ("REL_ORBIT", "PASS")
    )
    return _Metadata(
        Acquisition.of(None if track == _UNSET else track, direction), clocks, baselines
    )
