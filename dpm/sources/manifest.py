"""A CSV manifest with the columns ``path,start,end``, for coherence from anywhere else."""

import os
import re
from pathlib import Path
from unicodedata import normalize

from dpm.core.errors import InputError
from dpm.geo.layers import RasterLayer, raster_bands
from dpm.geo.tables import read_table
from dpm.sources.rasters import acquisition_in, coherence_band
from dpm.sources.records import HELD, UNFILTERED, Acquisition, Found, LeftOut, Pair, Search
from dpm.sources.sidecars import check_text_size, number
from dpm.sources.table_dates import TableCell, parse_dates

SUFFIXES = (".csv", ".tsv")
_REQUIRED = ("path", "start", "end")
_COLUMNS = {
    "path": "path|file|filename|filepath",
    "start": "(start|reference)(date|time|datetime)?(utc)?|date1",
    "end": "(end|secondary)(date|time|datetime)?(utc)?|date2",
    "band": "band",
    "baseline": "(perpendicular)?baseline|bperp",
    "track": "track",
    "direction": "direction",
    "polarisation": "polari[sz]ation",
    "estimator": "estimator",
}

Row = tuple[int, dict[str, str]]


def read(path: Path, search: Search) -> Found | None:
    named = path in search.named
    if not (path.suffix.lower() in SUFFIXES or (named and path.suffix.lower() == ".txt")):
        return None
    # Other tables lie in folders too, and come along when the shell expands a *.
    alone = search.named == {path}
    try:
        rows = _rows(path)
    except InputError:
        if alone or "manifest" in path.name.lower():
            raise
        return None
    if rows is None:
        if not alone:
            return None
        raise InputError(f"{path} has no header row with the columns path, start and end. Add one.")
    cells = [TableCell(line, row.get(key, "")) for line, row in rows for key in ("start", "end")]
    moments = parse_dates(cells, path)
    files = [_file(path.parent, row.get("path", "")) for _, row in rows]
    acquisition = _acquisitions(files, rows)
    found: Found = []
    for (line, row), file, own, start, end in zip(
        rows, files, acquisition, moments[::2], moments[1::2], strict=True
    ):
        where = f"{path}, line {line}"
        if start.day == end.day:
            raise InputError(f"{where}: start and end are both {start.day}. Give two dates.")
        if search.holds((start, end)):  # its file may be gone, and its name need not date it
            found.append(LeftOut(str(file), HELD))
            continue
        baseline = number(row.get("baseline", "").replace(",", ".").replace("−", "-"))
        layer = _layer(file, row.get("band", ""), where, search)
        found.append(Pair(start, end, layer, "manifest", own, baseline))
    _refuse_repeats(found, path)
    return found


def _acquisitions(files: list[Path], rows: list[Row]) -> list[Acquisition]:
    """What the columns say of each file, or else its name."""
    named = [acquisition_in(file) for file in files]
    # A name without "filt" means unfiltered only beside one that has it.
    if all(acquisition.estimator == UNFILTERED for acquisition in named):
        named = [acquisition._replace(estimator=None) for acquisition in named]
    stated = (Acquisition.of(*(row.get(key) for key in Acquisition._fields)) for _, row in rows)
    return [own._replace(**given.known()) for own, given in zip(named, stated, strict=True)]


def _rows(path: Path) -> list[Row] | None:
    check_text_size(path, path.stat().st_size)
    table = read_table(path, lambda cells: set(_REQUIRED) <= set(map(_column, cells)))
    if table is None:
        return None
    names = [_column(heading) for heading in table.columns]
    if any(names.count(name) > 1 for name in _COLUMNS):
        raise InputError(f"{path} has two columns for the same thing: {[*table]}. Remove one.")
    rows = ((line, [cell.strip() for cell in cells]) for line, *cells in table.itertuples())
    return [(n, dict(zip(names, row, strict=True))) for n, row in rows if row[0][:1] != "#"]


def _column(heading: str) -> str:
    squeezed = re.sub(r"[^a-z0-9]", "", heading.lower())
    return next((name for name, forms in _COLUMNS.items() if re.fullmatch(forms, squeezed)), "")


def _file(folder: Path, text: str) -> Path:
    """Relative to the manifest, with either kind of slash and either spelling of accents."""
    text = os.path.expanduser(text.replace("\\", "/"))
    spellings = (text, normalize("NFC", text), normalize("NFD", text))
    paths = [os.path.abspath(folder / spelling) for spelling in spellings]
    return Path(next(filter(os.path.exists, paths), paths[0]))


def _layer(file: Path, band: str, where: str, search: Search) -> RasterLayer:
    if not os.path.isfile(file):
        raise InputError(f"{where}: {file} is not a file. Paths count from the manifest's folder.")
    bands = search.once(raster_bands, file)
    if not band:
        return coherence_band(bands)
    index = number(band)
    if index not in range(1, len(bands) + 1):
        raise InputError(f"{where}: {file} has no band {band}. Give one from 1 to {len(bands)}.")
    return bands[int(index or 0) - 1]


def _refuse_repeats(found: Found, path: Path) -> None:
    days: dict = {}
    for pair in (item for item in found if isinstance(item, Pair)):
        if days.setdefault(pair.layer, pair.days) != pair.days:
            raise InputError(
                f"{path} lists {pair.layer.name} under two pairs of dates. Remove one row."
            )
