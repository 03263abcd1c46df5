"""ASF HyP3 products (GAMMA, burst and multi-burst), inside their zip or unpacked."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from dpm.geo.layers import RasterLayer, raster_bands
from dpm.sources.dates import moments_in
from dpm.sources.records import (
    FILTERED,
    NOT_COHERENCE,
    UNFILTERED,
    Acquisition,
    Found,
    Pair,
    ProducerMask,
    Search,
    left_out,
)
from dpm.sources.sidecars import check_text_size, direction_of, fields, names_in, number, read_text

_PRODUCT = re.compile(
    r"""(?P<name>S1(?:
        (?P<platform>[A-D])[A-D]_\d{8}T\d{6}_\d{8}T\d{6}_(?P<gamma>[HV]{2})\w\d{3,4}
          _(?P<gamma_looks>INT\d+)_G_\w{3}
        | (?:_(?P<burst>\d{6})_IW\d|[A-D]?_(?P<track>\d{3})_[\w-]+?)
          _\d{8}_\d{8}_(?P<isce>[HV]{2})_(?P<isce_looks>INT\d+)
    )_[0-9A-Z]{4})(?P<layer>.*)""",
    re.VERBOSE | re.IGNORECASE,
)
_COHERENCE = re.compile(r"_corr(?P<clip>_clip|_clipped)?\.tiff?", re.IGNORECASE)
_FIRST_ORBIT_OF_TRACK_1 = {"A": 73, "B": 27, "C": 172, "D": 42}
_BURST_SECONDS, _ORBIT_SECONDS = 2.758273, 12 * 86400 / 175


def read(path: Path, search: Search) -> Found | None:
    product = _PRODUCT.fullmatch(path.name)
    if path.suffix.lower() == ".zip":
        return _read_zip(path, search) if product or zipfile.is_zipfile(path) else None
    if product is None:
        return None
    layer = _COHERENCE.fullmatch(product["layer"])
    if layer is None:
        return left_out(path, NOT_COHERENCE)
    names = {name.lower(): name for name in search.once(names_in, path.parent)}
    if (
        layer["clip"]
        and f"{product['name']}_corr.tif".lower() in names
        and path not in search.named
    ):
        return left_out(path, "a clipped copy of the coherence beside it")
    notes = names.get(f"{product['name']}.txt".lower())
    text = read_text(path.with_name(notes)) if notes else ""
    return [_pair(product, text, names, lambda name: raster_bands(path.with_name(name))[0], search)]


def _read_zip(path: Path, search: Search) -> Found:
    found: Found = []
    with zipfile.ZipFile(path) as archive:
        members = {PurePosixPath(member.filename).name: member for member in archive.infolist()}
        names = {name.lower(): name for name in members}

        def layer(name: str) -> RasterLayer:
            inside = f"/vsizip/{{{path}}}/{members[name].filename}"
            return raster_bands(inside, name=f"{path}/{name}")[0]

        for product in filter(None, map(_PRODUCT.fullmatch, members)):
            if product["layer"].lower() == "_corr.tif":
                text = ""
                if notes := names.get(f"{product['name']}.txt".lower()):
                    check_text_size(path / notes, members[notes].file_size)
                    text = archive.read(members[notes]).decode(errors="replace")
                found.append(_pair(product, text, names, layer, search))
    return found or left_out(path, "a zip without HyP3 coherence (unpack any other kind)")


def _pair(
    product: re.Match[str],
    text: str,
    names: dict[str, str],
    layer: Callable[[str], RasterLayer],
    search: Search,
) -> Pair:
    notes, dates = fields(text), moments_in(product["name"])
    if len(dates) != 2:
        raise ValueError("its name does not hold two dates")
    granules = moments_in(
        " ".join(notes.get(f"{n}granule", "") for n in ("reference", "secondary"))
    )
    timed = {moment.day: moment for moment in (*granules, *dates) if moment.has_time}
    start, end = (timed.get(m.day, m).at(number(notes.get("utctime"))) for m in dates)
    acquisition = Acquisition.of(
        _track(product, number(notes.get("referenceorbitnumber"))),
        notes.get("referencepassdirection") or direction_of(number(notes.get("heading"))),
        product["gamma"] or product["isce"],
        UNFILTERED if product["gamma"] else FILTERED,
    )
    spellings = product["layer"].lower().replace("_corr", "_water_mask"), "_water_mask.tif"
    water = [names[key] for end_ in spellings if (key := product["name"].lower() + end_) in names]
    masks = tuple(ProducerMask(layer(name)) for name in water[:1] if search.masks)
    baseline, looks = number(notes.get("baseline")), product["gamma_looks"] or product["isce_looks"]
    return Pair(
        start, end, layer(product[0]), "HyP3", acquisition, baseline, masks, looks=looks.upper()
    )


def _track(product: re.Match[str], orbit: float | None) -> str | int | None:
    if product["burst"]:  # bursts are numbered at a steady rate through the 12-day cycle
        return int((int(product["burst"]) - 0.5) * _BURST_SECONDS // _ORBIT_SECONDS) + 1
    if product["track"] or orbit is None:
        return product["track"]
    platform = product["platform"].upper()
    first = 99 if platform == "C" and orbit > 8018 else _FIRST_ORBIT_OF_TRACK_1[platform]
    return (int(orbit) - first) % 175 + 1
