"""Which pair spans an event, and which pairs make its history."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dpm.core.errors import AmbiguousEventError, InputError
from dpm.sources.dates import YEARS, Moment, PairDates, moments_of, two_dates

EventTime = str | date | datetime | np.datetime64 | Moment

_ISO = re.compile(r"\d{4}-?\d\d-?\d\d(?P<time>[T ]\d.*)?")


@dataclass(frozen=True)
class Selection:
    """Indices along ``pair``.

    ``history`` holds the sequential pairs, oldest first, of which no two overlap. ``extra`` holds
    the other pairs that end before the event.
    """

    event: int
    history: tuple[int, ...]
    extra: tuple[int, ...]
    event_time: Moment | None


def pair_dates(stack: xr.Dataset) -> list[PairDates]:
    starts, ends = (
        moments_of(stack[key].values, stack[known].values if known in stack else None)
        for key, known in (("start", "start_has_time"), ("end", "end_has_time"))
    )
    return list(map(PairDates, starts, ends))


def date_coords(pairs: Sequence[PairDates]) -> dict[str, Any]:
    """The coordinates along ``pair`` that :func:`pair_dates` reads, and the labels."""
    coords = {"pair": np.array([pair.label for pair in pairs], object)}
    for key, moments in (("start", [p.start for p in pairs]), ("end", [p.end for p in pairs])):
        coords[key] = np.array([moment.time for moment in moments], "M8[ns]")
        coords[f"{key}_has_time"] = np.array([moment.has_time for moment in moments], bool)
    return {name: ("pair", values) for name, values in coords.items()}


def event_pair(stack: xr.Dataset, *, event: EventTime | None, pair: str | None) -> int:
    """The shortest pair that spans ``event``, or the one named. Only dates decide."""
    pairs, moment = pair_dates(stack), require_event(event, pair)
    index = _spanning(pairs, moment) if pair is None else _named(pairs, pair, moment)
    if index is None:
        raise InputError(
            f"No pair spans the event at {moment}: the stack runs from "
            f"{min(each.start for each in pairs).day} to {pairs[-1].end.day}. Check `event`, or "
            "add a pair that starts before the event and ends after it, with `dpm.build_stack`."
        )
    return index


def choose_pairs(
    stack: xr.Dataset, *, event: EventTime | None = None, pair: str | None = None
) -> Selection:
    """The event pair, and the pairs with data before it."""
    index = event_pair(stack, event=event, pair=pair)
    if not stack["valid_pixels"].values[index]:
        raise InputError(
            f"The event pair {stack['pair'].values[index]} has no valid pixel in this area, so it "
            "cannot be mapped. Replace its file, or name another that spans the event with `pair`."
        )
    history, extra = pre_event_pairs(stack, event=event, pair=pair)
    return Selection(index, history, extra, require_event(event, pair))


def pre_event_pairs(
    stack: xr.Dataset, *, event: EventTime | None = None, pair: str | None = None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """``(history, extra)``. The event pair need not have arrived yet."""
    pairs, moment = pair_dates(stack), None if event is None else parse_event(event)
    last_day = None  # the start of the event pair
    if pair is not None:
        last_day = _parse_pair(pairs, pair, moment).start.day
    elif (index := _spanning(pairs, moment)) is not None:
        last_day = pairs[index].start.day

    def is_pre_event(end: Moment) -> bool:
        if last_day is not None and end.day <= last_day:
            return True
        return last_day is None if moment is None else side_of(end, moment) < 0

    counts = stack["valid_pixels"].values
    usable = {i: each.days for i, each in enumerate(pairs) if counts[i] and is_pre_event(each.end)}
    early = {i: days for i, days in usable.items() if last_day is None or days[1] <= last_day}
    history = _sequential_pairs(early, last_day)
    return history, tuple(sorted(usable.keys() - set(history)))


def require_event(event: EventTime | None, pair: str | None) -> Moment | None:
    """The event's time, which may be left out only if its pair is named."""
    if event is None and pair is None:
        raise InputError("Say when the event happened with `event`, or name its pair with `pair`.")
    return None if event is None else parse_event(event)


def parse_event(event: EventTime) -> Moment:
    """An ISO date or time, taken as UTC unless it has an offset. Midnight means the day.

    That is what pandas, numpy and spreadsheets make of a date, so it cannot be trusted as a time.
    """
    if isinstance(event, Moment):
        return event
    text = re.sub(r"\s*UTC$", "", str(event).strip().upper())
    given = None
    with suppress(ValueError):
        given = datetime.fromisoformat(text) if _ISO.fullmatch(text) else None
    if given is None or given.year not in YEARS:
        raise InputError(
            f"Cannot read the event time {str(event)!r}. Write it as 2024-03-03, "
            "2024-03-03T05:50 (UTC) or 2024-03-02T23:50-06:00."
        )
    if given.time() != time() or (given.utcoffset() and isinstance(event, str)):
        return Moment.of(given)
    if given.utcoffset():
        raise InputError(
            f"The event {event} may stand for a whole day, which in that time zone straddles two "
            f"in UTC. Give its time of day; for midnight, `event='{given.isoformat()}'`."
        )
    return Moment.of(given.date())


def side_of(acquisition: Moment, event: Moment) -> int:
    """-1 before the event, 1 after it, 0 if that cannot be told."""
    if acquisition.has_time and event.has_time:
        return (acquisition.time > event.time) - (acquisition.time < event.time)
    return (acquisition.day > event.day) - (acquisition.day < event.day)


def _spanning(pairs: list[PairDates], event: Moment | None) -> int | None:
    if event is None:
        return None
    for acquisition in (moment for pair in pairs for moment in (pair.start, pair.end)):
        if side_of(acquisition, event) == 0:
            raise AmbiguousEventError(_ambiguous(pairs, acquisition, event))
    # Whole days, so that a second's jitter in the times does not break a tie.
    candidates = [
        (pair.temporal_baseline, pair.end.day, index)
        for index, pair in enumerate(pairs)
        if side_of(pair.start, event) < 0 < side_of(pair.end, event)
    ]
    return min(candidates)[2] if candidates else None


def _parse_pair(pairs: list[PairDates], label: str, event: Moment | None) -> PairDates:
    named = two_dates(label := str(np.asarray(label)))  # also an element of stack.pair
    if named is None:
        raise InputError(f"Cannot read `pair={label!r}`. Write it as 20240211_20240306.")
    acquired = {moment.day: moment for pair in pairs for moment in (pair.start, pair.end)}
    start, end = (acquired.get(moment.day, moment) for moment in named)
    if event is not None and (side_of(start, event) > 0 or side_of(end, event) < 0):
        raise InputError(
            f"The pair {label} ({start} to {end}) does not span the event at {event}. "
            "Correct `pair` or `event`."
        )
    return PairDates(start, end)


def _named(pairs: list[PairDates], label: str, event: Moment | None) -> int:
    named = _parse_pair(pairs, label, event)
    distances = [abs(p.start.day - named.start.day) + abs(p.end.day - named.end.day) for p in pairs]
    nearest = sorted(range(len(pairs)), key=distances.__getitem__)[:3]
    if distances[nearest[0]]:
        raise InputError(
            f"The stack has no pair {named.label}. "
            f"The nearest are {', '.join(pairs[index].label for index in nearest)}."
        )
    return nearest[0]


class _Chain(NamedTuple):
    """Pairs that do not overlap. The better chain compares greater."""

    pairs: int = 0
    links: int = 0
    minus_days: int = 0
    indices: tuple[int, ...] = ()

    def linked(self) -> "_Chain":
        return self._replace(links=self.links + 1) if self.pairs else self


def _sequential_pairs(
    spans: dict[int, tuple[date, date]], last_day: date | None
) -> tuple[int, ...]:
    """The most pairs that do not overlap; then the fewest gaps; then the shortest pairs."""
    ending_on: dict[date | None, _Chain] = {}
    ends, best_by = [date.min], [_Chain()]
    for index, (start, end) in sorted(spans.items(), key=lambda item: item[1][::-1]):
        stem = max(best_by[bisect_right(ends, start) - 1], ending_on.get(start, _Chain()).linked())
        chain = _Chain(
            stem.pairs + 1, stem.links, stem.minus_days - (end - start).days, (*stem.indices, index)
        )
        ending_on[end] = max(chain, ending_on.get(end, chain))
        ends.append(end)
        best_by.append(max(best_by[-1], chain))
    return max(best_by[-1], ending_on.get(last_day, _Chain()).linked()).indices


def _ambiguous(pairs: list[PairDates], acquisition: Moment, event: Moment) -> str:
    day, by_length = acquisition.day, sorted(pairs, key=lambda pair: pair.temporal_baseline)
    ending, starting = ([p.label for p in by_length if p.days[side] == day] for side in (1, 0))
    choices = [f"`pair={label!r}` if the event came first" for label in ending[:1]]
    choices += [f"`pair={label!r}` if the image came first" for label in starting[:1]]
    if acquisition.has_time and not event.has_time:
        cause = f"at {acquisition.time:%H:%M:%S} UTC"
        remedy = f"Give the event's time, as `event='{day}THH:MM'`, or name the event pair"
    else:
        cause = "at that very time" if acquisition.has_time else "at a time the inputs do not give"
        remedy = "Name the event pair"
    return (
        f"An image was acquired on the day of the event ({event}), {cause}, so it may show the "
        f"ground before or after it. {remedy}: {', or '.join(choices)}."
    )
