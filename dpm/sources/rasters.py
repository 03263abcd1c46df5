"""Any GDAL raster with two dates in its name or folder, which covers GAMMA and dolphin."""

import re
from pathlib import Path

from dpm.core.errors import InputError
from dpm.geo.layers import RASTER_SUFFIXES, RasterLayer, raster_bands
from dpm.sources.dates import Moment, moments_in, seconds_of_day, two_dates
from dpm.sources.records import (
    FILTERED,
    NOT_COHERENCE,
    PHASE_LINKED,
    UNFILTERED,
    Acquisition,
    Found,
    Pair,
    Search,
    left_out,
)
from dpm.sources.sidecars import names_in

_SIDECARS = {".hdr", ".xml", ".rsc", ".ovr", ".msk", ".prj", ".png", ".jpg", ".kmz", ".txt"}
_COHERENCE = re.compile(r"coh|cc$|corr?$|correlation|phsig")
# Layers made from coherence, or named after it, that are not a pair's coherence.
_LOOK_ALIKES = {"temporal", "similarity", "avg", "mean", "bovldiff", "sbovldiff", "mag", "conncomp"}
_OTHER_LAYERS = {
    *("unw", "unwrap", "unwrapped", "wrapped", "phase", "pha", "phi", "int", "ifg", "diff"),
    *("amp", "amplitude", "intensity", "mli", "rtc", "sigma0", "gamma0", "dem", "hgt", "inc"),
    *("disp", "displacement", "timeseries", "mask", "landmask", "watermask", "browse", "rgb"),
}


def read(path: Path, search: Search) -> Found | None:
    if not _is_raster(path, search):
        return None
    dates = dates_of(path, search)
    if dates is None:
        many = len(moments_in(path.name)) > 2
        cause = "more than two dates in its name" if many else "no two dates in its name or folder"
        return left_out(path, f"{cause} (a CSV manifest can give them)")
    if not _is_coherence(path, search):
        return left_out(path, NOT_COHERENCE)
    layer = coherence_band(raster_bands(path))
    tags = layer.header.tags
    clocks = {tags.get(f"{n}_DATE"): tags.get(f"{n}_TIME", "") for n in ("FIRST", "SECOND")}
    start, end = (m.at(seconds_of_day(clocks.get(str(m.day), ""))) for m in dates)
    acquisition = acquisition_in(path)
    if acquisition.estimator == PHASE_LINKED:
        return [Pair(start, end, layer, "dolphin", acquisition)]
    is_gamma = tags.get("INSAR_PROCESSOR") == "GAMMA" or "eqa" in words(path.name)
    return [Pair(start, end, layer, "GAMMA" if is_gamma else "dated raster", acquisition)]


def words(text: str) -> list[str]:
    return re.findall(r"[a-z][a-z]+0?", text.lower())


def names_coherence(text: str) -> bool:
    return any(_COHERENCE.match(word) for word in words(text))


def names_other_layer(text: str) -> bool:
    return bool(set(words(text)) & (_OTHER_LAYERS | _LOOK_ALIKES))


def dates_of(path: Path, search: Search) -> tuple[Moment, Moment] | None:
    """The pair named by the file, or else by a folder that holds only that pair."""
    if dates := two_dates(path.name):
        return dates
    own = {moment.day for moment in moments_in(path.name)}
    for folder in path.parents[:3]:
        if dates := two_dates(folder.name):
            days = {moment.day for moment in dates}
            # A project folder may be named after the span of all its pairs.
            return dates if own <= days and search.once(_days_named_in, folder) <= days else None
    return None


def coherence_band(bands: list[RasterLayer]) -> RasterLayer:
    """The only band, the one described as coherence, or the second of a two-band ``.cor``."""
    described = [band for band in bands if names_coherence(band.header.tags["description"])]
    if len(bands) == 1 or len(described) == 1:
        return (described or bands)[0]
    if len(bands) == 2 and "cor" in words(Path(bands[0].name).name):
        return bands[1]
    raise InputError(
        f"{bands[0].name} has {len(bands)} bands, and nothing says which is the coherence. List it "
        "in a CSV manifest with the columns path,start,end,band, or leave it out with `exclude`."
    )


def acquisition_in(path: Path) -> Acquisition:
    """What the file's name, or else its nearest folders, say about the acquisition."""

    def find(pattern: str) -> str | None:
        for text in (path.stem, *(folder.name for folder in path.parents[:2])):
            found = set(re.findall(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", text.lower()))
            if len(found) == 1:
                return found.pop()
        return None

    if ".int.cor." in path.name.lower():
        estimator = PHASE_LINKED
    else:
        estimator = (
            FILTERED if {"filt", "filtered", "adf", "phsig"} & {*words(path.name)} else UNFILTERED
        )
    direction = find("asc|ascending|desc|dsc|descending")
    return Acquisition.of(
        find(r"(?:t(?=\d{3})|track[-_]?)(\d{1,3})"), direction, find("vv|vh|hh|hv"), estimator
    )


def _is_raster(path: Path, search: Search) -> bool:
    suffix, names = path.suffix.lower(), search.once(_name_set, path.parent)
    if suffix == ".vrt":  # beside a file of the same name, it only describes that file
        return path.stem not in names or not _is_raster(path.with_suffix(""), search)
    headers = {f"{path.name}.hdr", f"{path.stem}.hdr", f"{path.name}.rsc"}
    return suffix in RASTER_SUFFIXES or (suffix not in _SIDECARS and bool(headers & names))


def _is_coherence(path: Path, search: Search) -> bool:
    own = set(words(path.name))
    if own & _LOOK_ALIKES or path.name.lower().endswith(".masked.cor.tif"):
        return False
    if names_coherence(path.name):
        return True
    # ARIA-tools gives every layer the same file name, in folders such as unwrappedPhase.
    folder = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.parent.name)
    elsewhere = (
        not names_coherence(folder) and (path.parent.parent / "coherence" / path.name).exists()
    )
    if {*own, path.parent.name.lower()} & _OTHER_LAYERS or elsewhere:
        return False
    return _days(path.name) not in search.once(_pairs_named_as_coherence, path.parent)


def _name_set(folder: Path) -> set[str]:
    return set(names_in(folder))


def _days(name: str) -> frozenset:
    return frozenset(moment.day for moment in moments_in(name))


def _days_named_in(folder: Path) -> set:
    return {day for name in names_in(folder) if two_dates(name) for day in _days(name)}


def _pairs_named_as_coherence(folder: Path) -> set[frozenset]:
    rasters = (name for name in names_in(folder) if Path(name).suffix.lower() in RASTER_SUFFIXES)
    return {
        _days(name)
        for name in rasters
        if names_coherence(name) and not _LOOK_ALIKES & {*words(name)}
    }
