"""COMET LiCSAR frames: ``START_END.geo.cc.tif``, with the frame's times and land mask."""

import re
from pathlib import Path

from dpm.geo.layers import raster_bands
from dpm.sources.dates import seconds_of_day, two_dates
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
from dpm.sources.sidecars import difference, direction_of, fields, nearby, number, read_text

_PRODUCT = re.compile(r"\d{8}_\d{8}\.geo\.(?P<layer>[\w.]+)\.tiff?", re.IGNORECASE)
_FRAME = re.compile(r"(?<!\d)(?P<track>\d{3})(?P<direction>[AD])_\d{5}_\d{6}")
_ESTIMATORS = {"cc": UNFILTERED, "filt.cc": FILTERED}


def read(path: Path, search: Search) -> Found | None:
    product, dates = _PRODUCT.fullmatch(path.name), two_dates(path.name)
    if product is None or dates is None or product["layer"].lower() in ("cor", "coh"):
        return None
    estimator = _ESTIMATORS.get(product["layer"].lower())
    if estimator is None:
        return left_out(path, NOT_COHERENCE)
    # The frame's folder is above FRAME/interferograms/PAIR/, GEOC/PAIR/ or loose files.
    folders = path.parents[: 3 if two_dates(path.parent.name) else 2]

    def beside(name: str) -> list[Path]:
        return nearby(search, folders, name, f"metadata/{name}")[:1]

    metadata = next((fields(read_text(file)) for file in beside("metadata.txt")), {})
    baselines = next((search.once(_baselines, file) for file in beside("baselines")), {})
    land = beside("*.geo.landmask.tif")
    frames = (_FRAME.search(file.name) for file in (*land, *path.parents[:4]))
    frame = next((match.groups() for match in frames if match), None)
    track, direction = frame or (None, direction_of(number(metadata.get("heading"))))
    clock = seconds_of_day(metadata.get("center_time", ""))
    pair = Pair(
        dates[0].at(clock),
        dates[1].at(clock),
        raster_bands(path)[0],
        "LiCSAR",
        Acquisition.of(track, direction, None, estimator),
        difference(*(baselines.get(f"{moment.day:%Y%m%d}") for moment in dates)),
        tuple(ProducerMask(search.once(raster_bands, file)[0]) for file in land if search.masks),
    )
    return [pair]


def _baselines(path: Path) -> dict[str, float | None]:
    """Each date's baseline from the frame's reference date."""
    rows = [line.split() for line in read_text(path).splitlines()]
    # The older layout has nine columns, and a row number first.
    rows = [row[1:] if len(row) >= 9 else row for row in rows if len(row) >= 4]
    return {row[0]: 0.0 for row in rows} | {row[1]: number(row[2]) for row in rows}
