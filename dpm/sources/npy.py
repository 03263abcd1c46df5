"""The ``.npy`` cube of Stephenson et al. (rows, columns, pairs), with a file of dates."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from dpm.core.errors import InputError
from dpm.geo.arrays import MAX_DEPTH, ArrayLayer, NpyCube
from dpm.geo.layers import Header
from dpm.geo.tables import DELIMITERS, open_text
from dpm.sources.dates import Moment, moments_in
from dpm.sources.records import Found, Pair, Search, left_out
from dpm.sources.sidecars import check_text_size, nearby
from dpm.sources.table_dates import TableCell, is_date, parse_dates


def read(path: Path, search: Search) -> Found | None:
    if path.suffix.lower() != ".npy":
        return None
    dates = search.dates or next(iter(nearby(search, [path.parent], "dates.txt")), None)
    if dates is None and path not in search.named:
        return left_out(path, "an array without dates (see `dates`)")
    if dates is None:
        raise InputError(
            f"{path} holds no dates. List its acquisitions, one a line, in a file given as `dates`."
        )
    array = np.load(path, mmap_mode="r")
    if array.ndim != 3:
        if path not in search.named:
            return left_out(path, "not an array of (rows, columns, pairs)")
        raise InputError(f"{path} has the shape {array.shape}. Save it as (rows, columns, pairs).")
    spans = read_dates(dates)
    if len(spans) != array.shape[2]:
        raise InputError(
            f"{dates if isinstance(dates, Path) else '`dates`'} gives {len(spans)} pairs, "
            f"and {path} has {array.shape[2]}: its shape "
            f"{array.shape} is read as (rows, columns, pairs). List {array.shape[2] + 1} "
            "acquisitions, or each pair's two dates on a line."
        )
    header, cube = Header(array.shape[:2], Affine.identity(), None, array.dtype.name), NpyCube(path)
    return [
        Pair(*span, ArrayLayer(f"{path}[{index}]", header, cube, index, MAX_DEPTH), "npy")
        for index, span in enumerate(spans)
    ]


def read_dates(source: Path | Sequence[Any]) -> list[tuple[Moment, Moment]]:
    """Pairs from a list of consecutive acquisitions, or from lines of two dates each."""
    if isinstance(source, Path):
        with open_text(source) as file:
            check_text_size(source, source.stat().st_size)
            path, lines = str(source), file.read().splitlines()
    else:
        path, lines = "`dates`", [",".join(map(str, np.atleast_1d(row))) for row in source]
    rows: list[list[TableCell]] = []
    for number, line in enumerate(lines, 1):
        line = line.partition("#")[0].strip(f"{DELIMITERS} \"'[]\u00a0")
        if texts := _dates_in(line):
            rows.append([TableCell(number, text) for text in texts])
        elif line and (rows or (line[0].isdigit() and len(line) < 12)):  # else a title or header
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not a date. Write it as 2024-03-01."
            )
    cells = [cell for row in rows for cell in row]
    moments = parse_dates(cells, path)
    if all(len(row) == 2 for row in rows):
        return list(zip(moments[::2], moments[1::2], strict=True))
    for cell, (earlier, later) in zip(cells[1:], pairwise(moments), strict=True):
        if earlier.day >= later.day:
            raise InputError(
                f"{path}, line {cell.line}: {later.day} does not come after {earlier.day}. "
                "List each acquisition once, oldest first, in the order of the array."
            )
    return list(pairwise(moments))


def _dates_in(line: str) -> list[str]:
    """The cells of a line that are dates. Row numbers and remarks beside them are passed over."""
    for separator in (f"[{DELIMITERS}]", r"[;\t|]|\"", r"\s+|_|-(?=\d{8})"):
        cells = [cell.strip(" \"'") for cell in re.split(separator, line)]
        # Two dates in one cell could pass for a date and a time.
        if dates := [cell for cell in cells if len(moments_in(cell)) < 2 and is_date(cell)]:
            return dates
    return []
