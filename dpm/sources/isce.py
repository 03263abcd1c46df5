"""ISCE2 ``.cor`` files from topsApp and the stack processors, geocoded or in radar geometry."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from dpm.core.errors import InputError
from dpm.geo.grid import LONLAT
from dpm.geo.layers import RasterLayer, raster_bands
from dpm.sources.dates import Moment, moments_in, seconds_of_day
from dpm.sources.rasters import acquisition_in, coherence_band, dates_of
from dpm.sources.records import (
    Acquisition,
    Found,
    Geolocation,
    Pair,
    ProducerMask,
    Search,
    is_positive,
    is_zero,
    left_out,
)
from dpm.sources.sidecars import difference, nearby, number, read_text, read_xml

_COHERENCE = re.compile(r"(?P<data>.+\.cor(?P<kind>\.geo|\.full)?)(?:\.vrt)?", re.IGNORECASE)
_GEOMETRY_FOLDERS = ("", "geom_reference/", "geom_master/", "merged/geom_reference/")
_ALOS = "dates_resampled/*/insar/*"
_MASKS = (
    (["shadowMask.rdr"], is_zero),
    (["waterMask.rdr"], is_positive),
    (["*.wbd", ".wbd"], is_zero),
)


def read(path: Path, search: Search) -> Found | None:
    match = _COHERENCE.fullmatch(path.name)
    if (
        match is None
        or Path(f"{path}.rsc").exists()
        or (Path(f"{path}.hdr").exists() and not _has_header(path))
    ):
        return None
    data, kind = path.with_name(match["data"]), (match["kind"] or "").lower()
    if reason := _reason_to_skip(data, kind, search):
        return left_out(path, reason)
    reference, secondary = (
        search.once(_scene, search, data.parent.parent, *roles)
        for roles in (("reference", "master"), ("secondary", "slave"))
    )
    dates = _dates(data, search, reference, secondary)
    layer = coherence_band(_bands(data))
    folders = data.parents[:4]
    scene = reference or next(
        filter(None, (search.once(_scene, search, f, "reference", "master") for f in folders)), {}
    )
    start, end = (moment.at(seconds_of_day(scene.get("sensingstart", ""))) for moment in dates)
    stated = Acquisition.of(
        scene.get("tracknumber"), scene.get("passdirection"), scene.get("polarization")
    )
    shape = layer.header.shape
    geolocation, masks = (None, ()) if layer.header.crs else _geometry(search, folders, shape)
    acquisition = acquisition_in(data)._replace(**stated.known())
    baseline = _baseline(search, data, dates)
    return [Pair(start, end, layer, "ISCE2", acquisition, baseline, masks, geolocation)]


def _has_header(data: Path) -> bool:
    return any(Path(f"{data}{suffix}").exists() for suffix in (".vrt", ".xml"))


def _reason_to_skip(data: Path, kind: str, search: Search) -> str | None:
    folders = [folder.name for folder in data.parents[:5]]
    if {"ion", "pairs_ion"} & set(folders):
        return "part of the ionosphere correction"
    if re.fullmatch(r"IW\d", folders[0]) and re.search(r"_\d\d\.cor", data.name):
        return "one burst, before merging"
    if not _has_header(data):
        return "raw values without a .vrt or .xml header"
    if data in search.named:
        return None
    if kind != ".geo" and nearby(search, [data.parent], "*.cor.geo"):
        return "radar geometry, where geocoded coherence lies beside it"
    if kind == ".full" and data.with_suffix("").exists():
        return "full resolution, where multilooked coherence lies beside it"
    return None


def _bands(data: Path) -> list[RasterLayer]:
    vrt = Path(f"{data}.vrt")
    crs = LONLAT if data.suffix.lower() == ".geo" else None
    return raster_bands(vrt if vrt.exists() else data, name=str(data), assumed_crs=crs)


def _scene(search: Search, folder: Path, *roles: str) -> dict[str, str]:
    """The first burst's properties, from ``reference/IW*.xml`` or the like."""
    properties: dict[str, str] = {}
    for path in nearby(search, [folder], *(f"{role}/IW?.xml" for role in roles))[:1]:
        for element in read_xml(path).iter("property"):
            key = re.sub(r"[ _]", "", element.get("name", "").lower())
            value = (element.findtext("value") or element.text or "").strip()
            if value not in ("", "None"):
                properties.setdefault(key, value)
    return properties


def _dates(data: Path, search: Search, *scenes: dict[str, str]) -> tuple[Moment, Moment]:
    times = [m for scene in scenes for m in moments_in(scene.get("sensingstart", ""))]
    if len(times) == 2 and data.parent.name == "merged":  # topsApp: no dates in its paths
        return times[0], times[1]
    if dates := dates_of(data, search):
        return dates
    for name in (data.name, *(folder.name for folder in data.parents[:2])):
        if short := re.search(r"(?<!\d)(\d{6})[-_](\d{6})(?!\d)", name):
            with suppress(ValueError):
                first, second = (
                    datetime.strptime(text, "%y%m%d").date() for text in short.groups()
                )
                return Moment.of(first), Moment.of(second)
    raise InputError(
        f"Cannot tell the dates of {data}. Keep topsApp's reference/ and secondary/ folders "
        "beside merged/, or put it in a folder named like 20190704_20190716."
    )


def _geometry(
    search: Search, folders: Sequence[Path], shape: tuple[int, int]
) -> tuple[Geolocation | None, tuple[ProducerMask, ...]]:
    """The geolocation arrays and masks that have the coherence's own shape."""

    def fitting(name: str, alos_suffix: str | None = None) -> RasterLayer | None:
        patterns = [
            f"{folder}{name}{full}" for full in ("", ".full") for folder in _GEOMETRY_FOLDERS
        ]
        patterns += [_ALOS + alos_suffix] if alos_suffix else []
        headers = nearby(search, folders, *(p + end for p in patterns for end in (".vrt", ".xml")))
        layers = (search.once(_bands, header.with_suffix(""))[0] for header in headers)
        return next((layer for layer in layers if layer.header.shape == shape), None)

    latitude, longitude = fitting("lat.rdr", ".lat"), fitting("lon.rdr", ".lon")
    masks = [(fitting(*names), keeps) for names, keeps in _MASKS if search.masks]
    geolocation = Geolocation(latitude, longitude) if latitude and longitude else None
    return geolocation, tuple(ProducerMask(layer, keeps) for layer, keeps in masks if layer)


def _baseline(search: Search, data: Path, dates: tuple[Moment, Moment]) -> float | None:
    for path in nearby(search, [data.parent.parent], "topsProc.xml"):
        found = (e.text for e in read_xml(path).iter() if "Bperp_at_midrange" in e.tag)
        return number(next(found, None))
    for folder in nearby(search, data.parents[:4], "baselines")[:1]:
        table = search.once(_stack_baselines, search, folder)
        return difference(*(table.get(moment.day) for moment in dates))
    return None


def _stack_baselines(search: Search, folder: Path) -> dict:
    """Each date's baseline from the stack's reference, averaged over subswaths."""
    table: dict = {}
    for path in nearby(search, [folder], "*_*/*.txt"):
        days = [moment.day for moment in moments_in(path.name)]
        texts = re.findall(r"Bperp \(average\):(.*)", read_text(path))
        values = [value for value in map(number, texts) if value is not None]
        if len(days) == 2 and values:
            table |= {days[0]: 0.0, days[1]: sum(values) / len(values)}
    return table
