"""Which pair spans an event, and which pairs make its history."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import xarray as xr

from dpm.core.errors import AmbiguousEventError, InputError
from dpm.sources.dates import YEARS, Moment, label, two_dates
from dpm.stack.grid import windows

EventTime = str | date | datetime | np.datetime64 | Moment

_ISO = re.compile(r"\d{4}-?\d\d-?\d\d(?P<time>[T ]\d.*)?")


@dataclass(frozen=True)
class Selection:
    """Indices along ``pair``.

    ``history`` is the backbone, oldest first, in which no two pairs overlap. ``extra`` holds
    the other pairs that end before the event.
    """

    event: int
    history: tuple[int, ...]
    extra: tuple[int, ...]
    event_time: str


def choose_pairs(
    stack: xr.Dataset, *, event: EventTime | None = None, pair: str | None = None
) -> Selection:
    """The shortest pair that spans ``event``, or the one named, and the pairs before it."""
    spans, moment = pair_spans(stack), require_event(event, pair)
    index = _spanning(spans, moment) if pair is None else _named(spans, pair, moment)
    if index is None:
        raise InputError(_nothing_spans(spans, moment))
    if _is_empty(stack, index):
        raise InputError(
            f"The event pair {pair_label(stack, index)} has no valid pixel in this area, so it "
            "cannot be mapped. Replace its file, or name another pair that spans the event "
            "with --pair."
        )
    history, extra = _before(stack, spans, moment, spans[index][0].day)
    return Selection(index, history, extra, "" if moment is None else str(moment))


def require_event(event: EventTime | None, pair: str | None) -> Moment | None:
    """The event's time, which may be left out only if its pair is named."""
    if event is None and pair is None:
        raise InputError("Say when the event happened with --event, or name its pair with --pair.")
    return None if event is None else parse_event(event)


def pre_event_pairs(
    stack: xr.Dataset, *, event: EventTime | None = None, pair: str | None = None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """``(history, extra)`` for training. The event pair need not have arrived yet."""
    spans = pair_spans(stack)
    moment = None if event is None else parse_event(event)
    last_day: date | None
    if pair is not None:
        last_day = _parse_pair(spans, pair, moment)[0].day
    else:
        index = _spanning(spans, moment)
        last_day = None if index is None else spans[index][0].day
    return _before(stack, spans, moment, last_day)


def pair_label(stack: xr.Dataset, index: int) -> str:
    """The pair's dates, as ``20240211_20240306``."""
    start, end = (stack[name].values[index].astype("M8[D]").item() for name in ("start", "end"))
    return label(start, end)


def pair_spans(stack: xr.Dataset) -> list[tuple[Moment, Moment]]:
    """Start and end of every pair."""

    def moments(name: str) -> list[Moment]:
        times = stack[name].values.astype("M8[s]").tolist()
        known = stack[f"{name}_has_time"].values.tolist()
        return [Moment.of(t if timed else t.date()) for t, timed in zip(times, known, strict=True)]

    return list(zip(moments("start"), moments("end"), strict=True))


def parse_event(event: EventTime) -> Moment:
    """An ISO date or time, taken as UTC unless it has an offset."""
    if isinstance(event, Moment):
        return event
    text = re.sub(r"\s*UTC$", "", str(event).strip().upper())
    try:
        if match := _ISO.fullmatch(text):
            moment = Moment.of((datetime if match["time"] else date).fromisoformat(text))
            if moment.day.year in YEARS:
                return moment
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"Cannot read the event time {str(event)!r}. Write it as 2024-03-03, "
        "2024-03-03T05:50 (UTC) or 2024-03-02T23:50-06:00."
    )


def side_of(acquisition: Moment, event: Moment) -> int:
    """-1 before the event, 1 after it, 0 if that cannot be told."""
    if acquisition.has_time and event.has_time:
        return (acquisition.time > event.time) - (acquisition.time < event.time)
    return (acquisition.day > event.day) - (acquisition.day < event.day)


def _spanning(spans: list[tuple[Moment, Moment]], event: Moment | None) -> int | None:
    if event is None:
        return None
    for acquisition in (moment for span in spans for moment in span):
        if side_of(acquisition, event) == 0:
            raise AmbiguousEventError(_ambiguous(spans, acquisition, event))
    # Whole days, so that a second's jitter in the times does not break a tie.
    candidates = [
        (end.day - start.day, end.day, index)
        for index, (start, end) in enumerate(spans)
        if side_of(start, event) < 0 < side_of(end, event)
    ]
    return min(candidates)[2] if candidates else None


def _parse_pair(
    spans: list[tuple[Moment, Moment]], pair: str, event: Moment | None
) -> tuple[Moment, Moment]:
    named = two_dates(pair)
    if named is None:
        raise InputError(f"Cannot read --pair {pair!r}. Write it as 20240211_20240306.")
    acquired = {moment.day: moment for span in spans for moment in span}
    start, end = (acquired.get(moment.day, moment) for moment in named)
    if event is not None and (side_of(start, event) > 0 or side_of(end, event) < 0):
        raise InputError(
            f"The pair {pair} ({start} to {end}) does not span the event at {event}. "
            "Correct --pair or --event."
        )
    return start, end


def _named(spans: list[tuple[Moment, Moment]], pair: str, event: Moment | None) -> int:
    start, end = (moment.day for moment in _parse_pair(spans, pair, event))
    days = [(first.day, last.day) for first, last in spans]
    if (start, end) in days:
        return days.index((start, end))
    nearest = sorted(days, key=lambda span: abs(span[0] - start) + abs(span[1] - end))[:3]
    raise InputError(
        f"The stack has no pair {label(start, end)}. "
        f"The nearest are {', '.join(label(*span) for span in nearest)}."
    )


def _before(
    stack: xr.Dataset,
    spans: list[tuple[Moment, Moment]],
    event: Moment | None,
    last_day: date | None,
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Split the pre-event pairs. ``last_day`` is the start of the event pair, if there is one."""

    def is_pre_event(end: Moment) -> bool:
        if last_day is not None and end.day <= last_day:
            return True
        return last_day is None if event is None else side_of(end, event) < 0

    counts = stack["valid_pixels"].values if "valid_pixels" in stack.coords else None
    usable = {
        index: (start.day, end.day)
        for index, (start, end) in enumerate(spans)
        if is_pre_event(end) and (not _is_empty(stack, index) if counts is None else counts[index])
    }
    early = {i: days for i, days in usable.items() if last_day is None or days[1] <= last_day}
    history = _backbone(early, last_day)
    return history, tuple(sorted(usable.keys() - set(history)))


class _Chain(NamedTuple):
    """Pairs that do not overlap. The better chain compares greater."""

    pairs: int = 0
    links: int = 0
    minus_days: int = 0
    indices: tuple[int, ...] = ()

    def linked(self) -> "_Chain":
        return self._replace(links=self.links + 1) if self.pairs else self


def _backbone(spans: dict[int, tuple[date, date]], last_day: date | None) -> tuple[int, ...]:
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


def _is_empty(stack: xr.Dataset, index: int) -> bool:
    coherence = stack["coherence"].variable
    return not any(
        (coherence[index, rows, columns].values > 0).any()
        for rows, columns in windows((stack.sizes["y"], stack.sizes["x"]), 512)
    )


def _ambiguous(spans: list[tuple[Moment, Moment]], acquisition: Moment, event: Moment) -> str:
    day = acquisition.day
    into = [start.day for start, end in spans if end.day == day]
    out_of = [end.day for start, end in spans if start.day == day]
    choices = [f"--pair {label(max(into), day)} if the event came first"] if into else []
    choices += [f"--pair {label(day, min(out_of))} if the image came first"] if out_of else []
    if acquisition.has_time and not event.has_time:
        cause = f"at {acquisition.time:%H:%M:%S} UTC"
        remedy = f"Give the event's time, as --event {day}THH:MM, or name the event pair"
    else:
        cause = "at that very time" if acquisition.has_time else "at a time the inputs do not give"
        remedy = "Name the event pair"
    return (
        f"An image was acquired on the day of the event ({event}), {cause}, so it may show the "
        f"ground before or after it. {remedy}: {', or '.join(choices)}."
    )


def _nothing_spans(spans: list[tuple[Moment, Moment]], event: Moment | None) -> str:
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    return (
        f"No pair spans the event at {event}: the stack runs from {first.day} to {last.day}. "
        "Check --event, or add a pair that starts before the event and ends after it "
        "(dpm build-stack --append)."
    )
