"""GMTSAR's ``corr_ll.grd``, in folders named by year and day of year."""

import re
from datetime import date, timedelta
from pathlib import Path

from dpm.core.errors import InputError
from dpm.geo.arrays import layer_of, open_xarray
from dpm.geo.grid import LONLAT
from dpm.sources.dates import Moment, moments_in
from dpm.sources.rasters import acquisition_in, dates_of
from dpm.sources.records import NOT_COHERENCE, Acquisition, Found, Pair, Search, left_out
from dpm.sources.sidecars import difference, fields, names_in, nearby, number, read_text

_FOLDER = re.compile(r"((?:19|20)\d\d[0-3]\d\d)_((?:19|20)\d\d[0-3]\d\d)")
# The number of 1 January, by SC_identity: ERS, Envisat and ALOS; then TerraSAR-X,
# COSMO-SkyMed, RADARSAT-2 and Sentinel-1.
_FIRST_DAY = {1: 1, 2: 1, 4: 1, 5: 1, 6: 1, 7: 0, 8: 0, 9: 0, 10: 0}


def read(path: Path, search: Search) -> Found | None:
    folder, name = _FOLDER.fullmatch(path.parent.name), path.name.lower()
    if not name.endswith(".grd") or not (folder or name in ("corr.grd", "corr_ll.grd")):
        return None
    if name == "corr.grd":
        return left_out(path, "radar coordinates (proj_ra2ll.csh makes corr_ll.grd from it)")
    if name != "corr_ll.grd":
        return left_out(path, NOT_COHERENCE)
    files = nearby(search, [path.parent], "*.PRM")
    parameters = [fields(read_text(file)) for file in files]
    tables = nearby(search, path.parents[:4], "baseline_table.dat", "raw/baseline_table.dat")
    table = search.once(_baseline_table, tables[0]) if tables else {}
    baseline = None
    if folder:
        stamps = [int(stamp) for stamp in folder.groups()]
        first_day = _first_day(path, stamps, [*tables[:1], *files], search)
        clocks = [number(own.get("sc_clock_start")) or 0 for own in parameters] + [*table]
        times = {int(clock): round(clock % 1 * 86400, 3) for clock in reversed(clocks) if clock % 1}
        start, end = (Moment.of(_day(stamp, first_day)).at(times.get(stamp)) for stamp in stamps)
        baseline = difference(
            *map({int(clock): value for clock, value in table.items()}.get, stamps)
        )
    elif dates := dates_of(path, search):
        start, end = dates
    else:
        return left_out(path, "no two dates in its folder's name (a CSV manifest can give them)")
    stated = Acquisition.of(
        direction=next((own["orbdir"] for own in parameters if "orbdir" in own), None)
    )
    with open_xarray(path) as data:
        (grid,) = (array for array in data.data_vars.values() if array.ndim == 2)
        layer = layer_of(data, grid, path, str(path), LONLAT)
    return [
        Pair(start, end, layer, "GMTSAR", acquisition_in(path)._replace(**stated.known()), baseline)
    ]


def _day(stamp: int, first_day: int) -> date:
    year, day = divmod(stamp, 1000)
    found = date(year, 1, 1) + timedelta(day - first_day)
    if found.year != year:
        raise ValueError(f"its folder names a day, {stamp}, that {year} does not have")
    return found


def _first_day(path: Path, stamps: list[int], beside: list[Path], search: Search) -> int:
    """Whether 1 January is day 0 or day 1, which depends on the satellite."""
    calendar = {m.day for file in beside for m in moments_in(file.name)}
    for first_day in (0, 1):
        if {date(s // 1000, 1, 1) + timedelta(s % 1000 - first_day) for s in stamps} <= calendar:
            return first_day
    if search.first_day is not None:
        return search.first_day
    for file in beside + nearby(search, path.parents[1:3], "*.PRM", "raw/*.PRM", "SLC/*.PRM"):
        text = read_text(file)
        if (identity := number(fields(text).get("sc_identity"))) in _FIRST_DAY:
            return _FIRST_DAY[int(identity or 0)]
        if re.match(r"S1[A-D]?_?\d{8}", file.name) or re.match(r"\s*S1[A-D]?_?\d{8}", text):
            return 0
    if any(re.search(r"\d{4}000(_|$)", name) for name in search.once(names_in, path.parents[1])):
        return 0
    raise InputError(
        f"Cannot tell the dates of {path}: GMTSAR counts days from 0 or from 1, depending on the "
        "sensor, and no .PRM file says which this is. Pass `first_day=0` for Sentinel-1, "
        "TerraSAR-X, COSMO-SkyMed or RADARSAT-2, or `first_day=1` for ERS, Envisat or ALOS."
    )


def _baseline_table(path: Path) -> dict[float, float | None]:
    """Perpendicular baselines by clock, ``yyyyddd.fraction``."""
    rows = [line.split() for line in read_text(path).splitlines()]
    return {number(row[1]) or 0: number(row[4]) for row in rows if len(row) >= 5}
