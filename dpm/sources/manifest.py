"""A CSV manifest with the columns ``path,start,end``, for coherence from anywhere else."""

import os
import re
from pathlib import Path
from unicodedata import normalize

from dpm.core.errors import InputError
from dpm.sources.layers import RasterLayer, raster_bands
from dpm.sources.rasters import coherence_band, traits_in
from dpm.sources.records import HELD, UNFILTERED, Found, LeftOut, Pair, Search, Traits
from dpm.sources.sidecars import number
from dpm.sources.tables import DELIMITERS, Cell, parse_dates, read_table_text, rows_of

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
        rows = _rows(read_table_text(path), path)
    except InputError:
        if alone or "manifest" in path.name.lower():
            raise
        return None
    if rows is None:
        if not alone:
            return None
        raise InputError(f"{path} has no header row with the columns path, start and end. Add one.")
    cells = [Cell(line, row.get(key, "")) for line, row in rows for key in ("start", "end")]
    moments = parse_dates(cells, path)
    files = [_file(path.parent, row.get("path", "")) for _, row in rows]
    traits = _traits(files, rows)
    found: Found = []
    for (line, row), file, own, start, end in zip(
        rows, files, traits, moments[::2], moments[1::2], strict=True
    ):
        where = f"{path}, line {line}"
        if start.day == end.day:
            raise InputError(f"{where}: start and end are both {start.day}. Give two dates.")
        if search.holds((start, end)):
            found.append(LeftOut(str(file), HELD))
            continue
        baseline = number(row.get("baseline", "").replace(",", ".").replace("−", "-"))
        layer = _layer(file, row.get("band", ""), where, search)
        found.append(Pair(start, end, layer, "manifest", own, baseline))
    _refuse_repeats(found, path)
    return found


def _traits(files: list[Path], rows: list[Row]) -> list[Traits]:
    """What the columns say of each file, or else its name."""
    named = [traits_in(file) for file in files]
    # A name without "filt" means unfiltered only beside one that has it.
    if all(traits.estimator == UNFILTERED for traits in named):
        named = [traits._replace(estimator=None) for traits in named]
    stated = (Traits.of(*(row.get(key) for key in Traits._fields)) for _, row in rows)
    return [own._replace(**given.known()) for own, given in zip(named, stated, strict=True)]


def _rows(text: str, path: Path) -> list[Row] | None:
    """The rows under the header, which may follow a title."""
    for delimiter in DELIMITERS:
        rows = rows_of(text, delimiter)
        for position, (_, cells) in enumerate(rows[:100]):
            names = [_column(cell) for cell in cells]
            if not set(_REQUIRED) <= set(names):
                continue
            if any(names.count(name) > 1 for name in _COLUMNS):
                raise InputError(f"{path} has two columns for the same thing: {cells}. Remove one.")
            body = [(line, row) for line, row in rows[position + 1 :] if row != cells]
            return [(line, dict(zip(names, row, strict=False))) for line, row in body]
    return None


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
