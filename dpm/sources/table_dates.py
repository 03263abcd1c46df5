"""Dates as people type them in tables, or as a spreadsheet saves them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone
from typing import NamedTuple

from dateutil import parser

from dpm.core.errors import InputError
from dpm.sources.dates import MONTHS, YEARS, Moment

_CLOCK = r"(?P<clock>(?:[T_ ]|, )\s*\d\d?(?::\d\d|\d{4}|\d\d).{0,30})?"
_NUMERIC = re.compile(
    r"(\d{1,4})(?P<mark>[-/._ ]) ?(\d\d?)(?P=mark) ?(\d{4}|\d\d?)Z?" + _CLOCK,
    re.ASCII | re.IGNORECASE,
)
_COMPACT = re.compile(
    r"(\d{4})(?P<mark>)(\d\d)(\d\d)(?:\.0)?(?P<clock>[T_ ]?\d\d:?\d\d.{0,30})?",
    re.ASCII | re.IGNORECASE,
)
_WORDED = re.compile(
    r"(?:[a-z]{3,9},? )?[\d ./-]{0,12}(?:st|nd|rd|th)?[ -]?"  # weekday, day or year
    rf"(?:{'|'.join(MONTHS)})[a-z]*\W*\d.{{0,40}}",
    re.IGNORECASE,
)
_ORDERS = {"year first": (0, 1, 2), "day first": (2, 1, 0), "month first": (2, 0, 1)}


class TableCell(NamedTuple):
    line: int
    text: str


def is_date(text: str) -> bool:
    return bool(_readings(text))


def parse_dates(cells: Sequence[TableCell], path: object) -> list[Moment]:
    """One moment for each cell. Whether days or months come first is decided over them all."""
    readings = [_readings(cell.text) for cell in cells]
    orders = list(_ORDERS)
    for cell, own in zip(cells, readings, strict=True):
        orders = [order for order in orders if order in own]
        if not orders:
            cause = "orders its day and month unlike earlier lines" if own else "is not a date"
            raise InputError(
                f"{path}, line {cell.line}: {cell.text[:60]!r} {cause}. Write it as 2024-03-01."
            )
    for cell, own in zip(cells, readings, strict=True):
        if len({own[order] for order in orders}) > 1:
            raise InputError(
                f"{path}, line {cell.line}: {cell.text!r} is ambiguous, since it may mean "
                f"{' or '.join(sorted({str(own[order]) for order in orders}))}. Write dates "
                "as 2024-03-01."
            )
    moments = [own[orders[0]] for own in readings]
    if all(moment.time.time() == time() for moment in moments):  # a spreadsheet's 00:00:00
        return [Moment(moment.time) for moment in moments]
    return moments


def _readings(text: str) -> dict[str, Moment]:
    """What ``text`` means under each order of day, month and year in which it is a date."""
    text = " ".join(text.strip("'\"").split())
    match = _COMPACT.fullmatch(text) or _NUMERIC.fullmatch(text)
    if match is None:
        moment = _parse(text) if _WORDED.fullmatch(text) else None
        return dict.fromkeys(_ORDERS, moment) if moment else {}
    parts, clock = match.group(1, 3, 4), (match["clock"] or "").lstrip("Tt_, ")
    found = {}
    for order, positions in _ORDERS.items():
        year, month, day = (parts[position] for position in positions)
        if len(year) in (2, 4) and max(len(month), len(day)) <= 2 and int(month) <= 12:
            century = "" if len(year) == 4 else "19" if int(year) >= YEARS.start % 100 else "20"
            if moment := _parse(f"{century}{year}-{month:0>2}-{day:0>2}{'T' * bool(clock)}{clock}"):
                found[order] = moment
    if len(parts[0]) == 4 or (match["mark"] == "." and len(parts[2]) == 4):
        # 2024-03-01 and 01.03.2024 each have one reading wherever they are written.
        moment = found.get("year first") or found.get("day first")
        return dict.fromkeys(_ORDERS, moment) if moment else {}
    if match["mark"] != "-" and len(found) > 1:
        found.pop("year first", None)
    return found


def _parse(text: str) -> Moment | None:
    """Parsed against two defaults, which shows the parts that the text leaves out."""
    with suppress(ValueError, ArithmeticError):
        one, other = (
            parser.parse(text, default=default, tzinfos=_zone)
            for default in (datetime(2001, 1, 1, 0), datetime(2002, 3, 3, 3))
        )
        if one.date() == other.date() and one.year in YEARS:
            return Moment.of(one if one.hour == other.hour else one.date())
    return None


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if offset is None and name is not None:
        raise ValueError(f"{name} may be any of several time zones")
    return None if offset is None else timezone(timedelta(seconds=offset))
