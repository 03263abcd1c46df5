"""Finding and reading the small files that producers leave beside coherence."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

from dpm.core.errors import InputError
from dpm.geo.layers import reading
from dpm.sources.records import Search

MAX_TEXT_BYTES = 5_000_000
MAX_XML_BYTES = 200_000_000  # SNAP repeats its metadata for each image of a stack


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


def nearby(search: Search, folders: Iterable[Path], *patterns: str) -> list[Path]:
    """What matches any pattern in any folder, nearest first, in any letter case."""
    return [
        path
        for folder in folders
        for pattern in patterns
        for path in search.once(_matching, search, folder, pattern)
    ]


def _matching(search: Search, folder: Path, pattern: str) -> list[Path]:
    first, _, rest = pattern.lower().partition("/")
    found = [
        folder / name for name in search.once(names_in, folder) if fnmatch(name.lower(), first)
    ]
    return nearby(search, found, rest) if rest else found


def read_text(path: Path) -> str:
    """A producer's text file. Only its ASCII matters."""
    check_text_size(path, path.stat().st_size)
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_xml(path: Path) -> ElementTree.Element:
    with reading(path):
        check_text_size(path, path.stat().st_size, MAX_XML_BYTES)
        return ElementTree.parse(path).getroot()


def check_text_size(name: str | Path, size: int, limit: int = MAX_TEXT_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{name} has {size:,} bytes, and the limit for metadata and tables is "
            f"{limit:,}. Check that it is the right file."
        )


def fields(text: str) -> dict[str, str]:
    """``key: value`` or ``key=value`` lines, with keys in lower case and without spaces."""
    lines = (re.split("[:=]", line, maxsplit=1) for line in text.splitlines())
    return {"".join(line[0].lower().split()): line[1].strip() for line in lines if len(line) == 2}


def number(text: object) -> float | None:
    """The finite number that ``text`` starts with, if any."""
    try:
        value = float(str(text).split()[0])
    except (ValueError, IndexError):
        return None
    return value if abs(value) < float("inf") else None


def direction_of(heading: float | None) -> str | None:
    """The orbit direction for a heading in degrees from north."""
    if heading is None:
        return None
    return "descending" if 90 < heading % 360 < 270 else "ascending"


def difference(first: float | None, second: float | None) -> float | None:
    """A pair's baseline from those of its two dates."""
    return None if first is None or second is None else second - first
