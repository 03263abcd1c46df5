"""Acquisition dates and times, as file names spell them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

YEARS = range(1978, 2100)  # radar satellites begin with Seasat
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_DATE = re.compile(
    rf"""(?<!\d)(?:
        (?P<year>19[7-9]\d|20\d\d)(?P<dash>[-_.]?)(?P<month>[01]\d)(?P=dash)(?P<day>[0-3]\d)
        | (?P<day2>\d\d?)-?(?P<name>{"|".join(MONTHS)})-?(?P<year2>\d{{4}})
    )(?:
        (?P<link>[T_ -]?)(?P<hour>[01]\d|2[0-3])(?P<colon>[-:_]?)(?P<minute>[0-5]\d)
        (?:(?P=colon)(?P<second>[0-5]\d)|(?<=T\d{{4}})|(?<=:\d\d))
    )?(?!\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True, order=True)
class Moment:
    """A UTC time. Without ``has_time`` it stands for that whole day."""

    time: datetime
    has_time: bool = False

    @classmethod
    def of(cls, value: date | datetime) -> "Moment":
        if not isinstance(value, datetime):
            return cls(datetime.combine(value, time()))
        if value.tzinfo is not None:
            value = value.astimezone(UTC).replace(tzinfo=None)
        return cls(value.replace(microsecond=0), has_time=True)

    @property
    def day(self) -> date:
        return self.time.date()

    def at(self, seconds_of_day: float | None) -> "Moment":
        """The same day with a time, unless it has one or none is offered."""
        if self.has_time or seconds_of_day is None or not 0 <= seconds_of_day < 86400:
            return self
        return Moment(self.time + timedelta(seconds=int(seconds_of_day)), has_time=True)

    def __str__(self) -> str:
        return self.time.isoformat() if self.has_time else self.day.isoformat()


@dataclass(frozen=True)
class PairDates:
    """When a pair's two images were taken. Every record of a pair extends this one."""

    start: Moment
    end: Moment

    @property
    def days(self) -> tuple[date, date]:
        return self.start.day, self.end.day

    @property
    def order(self) -> tuple[date, date]:
        """Stacks run by end date, then start date."""
        return self.end.day, self.start.day

    @property
    def label(self) -> str:
        return f"{self.start.day:%Y%m%d}_{self.end.day:%Y%m%d}"

    @property
    def temporal_baseline(self) -> int:
        """In days."""
        return (self.end.day - self.start.day).days


def moments_of(times: np.ndarray, has_time: np.ndarray | None = None) -> list[Moment]:
    """Of datetime64 values. Unless ``has_time`` says otherwise, midnight means the day."""
    known = times != times.astype("M8[D]") if has_time is None else has_time
    timed = zip(times.astype("M8[s]").tolist(), known, strict=True)
    return [Moment.of(moment if has else moment.date()) for moment, has in timed]


def moments_in(text: str) -> list[Moment]:
    """The distinct days that ``text`` names, in the order written, with their times if given.

    >>> [str(moment) for moment in moments_in("coh_VV_16Jul2019_20190704T015049")]
    ['2019-07-16', '2019-07-04T01:50:49']
    """
    matches = list(_DATE.finditer(text))
    # Six digits after only one of the dates are more likely a burst or job number.
    all_timed = all(match["hour"] for match in matches)
    found: dict[date, Moment] = {}
    for match in matches:
        with suppress(ValueError):
            moment = _moment(match, timed=all_timed or match["link"] in ("T", "t"))
            found.setdefault(moment.day, moment)
    return list(found.values())


def two_dates(text: str) -> tuple[Moment, Moment] | None:
    """The pair that ``text`` names, earlier date first.

    A third date is passed over only where it can be a processing date: last and latest.
    """
    moments = moments_in(text)
    if len(moments) == 3 and moments[2] == max(moments):
        moments.pop()
    return (min(moments), max(moments)) if len(moments) == 2 else None


def seconds_of_day(clock: str) -> float | None:
    """``0:26:14.88`` in seconds, or None if it is no time of day."""
    match = re.search(r"(?<!\d)(\d\d?):(\d\d?):(\d\d?)", clock)
    return 3600.0 * int(match[1]) + 60 * int(match[2]) + int(match[3]) if match else None


def _moment(match: re.Match[str], *, timed: bool) -> Moment:
    month = int(match["month"] or MONTHS.index(match["name"].lower()) + 1)
    day = date(int(match["year"] or match["year2"]), month, int(match["day"] or match["day2"]))
    if day.year not in YEARS:
        raise ValueError(day)
    if not timed:
        return Moment.of(day)
    clock = time(int(match["hour"]), int(match["minute"]), int(match["second"] or 0))
    return Moment.of(datetime.combine(day, clock))
