"""Keeping tracks, directions, polarisations and estimators apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dpm.core.errors import InputError
from dpm.sources.dates import PairDates
from dpm.sources.records import FILTERED, UNFILTERED, Acquisition, LeftOut, Pair
from dpm.stack.metadata import StackMetadata

# One track passes at the same time of day to within a minute; its neighbours, 8 minutes apart.
_SAME_PASS_MINUTES = 5


def one_group(
    pairs: list[Pair],
    wanted: Acquisition,
    existing: StackMetadata | None = None,
    *,
    may_be_empty: bool = False,
) -> tuple[list[Pair], list[LeftOut], Acquisition]:
    """The pairs that belong together, the others, and what the first have in common."""
    pairs, held = _tracks_from_times(pairs, existing)
    for name, value in wanted.known().items():
        if held.known().get(name, value) != value:
            raise InputError(
                f"The stack has {name} {held.known()[name]}, so `{name}={value!r}` cannot be added."
            )
    wanted = wanted._replace(**held.known())
    if wanted.estimator is None and _unfiltered_suffices(
        [p for p in pairs if not _differs(p, wanted)]
    ):
        wanted = wanted._replace(estimator=UNFILTERED)
    kept = [pair for pair in pairs if not _differs(pair, wanted)]
    if not (kept or may_be_empty):
        asked = ", ".join(f"{name} {value}" for name, value in wanted.known().items())
        raise InputError(
            f"No input has {asked}{', as the stack does' if existing else ''}, and one stack never "
            f"mixes them. The inputs hold:\n{_listing(pairs, Acquisition._fields)}"
        )
    values = {
        name: {getattr(p.acquisition, name) for p in kept} - {None} for name in Acquisition._fields
    }
    if mixed := [name for name in values if len(values[name]) > 1]:
        raise InputError(
            f"The inputs differ in {' and '.join(mixed)}, which one stack must not mix. "
            f"Choose a group with its option:\n{_listing(kept, mixed)}"
        )
    left = [LeftOut(pair.layer.name, why) for pair in pairs if (why := _differs(pair, wanted))]
    return kept, left, held._replace(**{name: own.pop() for name, own in values.items() if own})


def common_looks(pairs: list[Pair], held: str | None) -> str | None:
    """The looks of the pairs that state theirs, and of the stack that they join."""
    examples = {pair.looks: Path(pair.layer.name).name for pair in pairs if pair.looks}
    if held:
        examples[held] = "the stack"
    if len(examples) > 1:
        listing = " and ".join(f"{looks} ({name})" for looks, name in sorted(examples.items()))
        raise InputError(
            f"The pairs differ in looks: {listing}. Fewer looks raise coherence, so the change "
            f"would pass for damage or hide it. Leave one kind out, as with "
            f"`exclude='*_{min(examples.keys() - {held})}_*'`, or order those pairs again."
        )
    return next(iter(examples), None)


def _differs(pair: Pair, wanted: Acquisition) -> str | None:
    for name, value in wanted.known().items():
        if (own := getattr(pair.acquisition, name)) not in (None, value):
            return f"its {name} is {own} and the stack's is {value} (see `{name}`)"
    return None


def _unfiltered_suffices(pairs: list[Pair]) -> bool:
    """Producers often deliver both kinds for each pair. Filtering hides part of the loss."""
    days = defaultdict(set)
    for pair in pairs:
        days[pair.acquisition.estimator].add(pair.days)
    return days.keys() == {FILTERED, UNFILTERED} and days[FILTERED] <= days[UNFILTERED]


def _listing(pairs: list[Pair], names: Sequence[str]) -> str:
    groups = defaultdict(list)
    for pair in pairs:
        options = (
            f"`{name}={value!r}`"
            for name, value in pair.acquisition.known().items()
            if name in names
        )
        groups[" ".join(options) or "(not stated)"].append(pair)
    return "\n".join(
        f"  {options}: {len({pair.days for pair in members})} pair(s), "
        f"{min(p.start.day for p in members)} to {max(p.end.day for p in members)}, "
        f"such as {Path(members[0].layer.name).name}"
        for options, members in sorted(groups.items())
    )


def _tracks_from_times(
    pairs: list[Pair], existing: StackMetadata | None
) -> tuple[list[Pair], Acquisition]:
    """Name unknown tracks after their time of day, where the times show more than one."""
    held = Acquisition(*map((existing.acquisition if existing else {}).get, Acquisition._fields))
    members = [(_minute(pair), pair.acquisition.track) for pair in pairs]
    members += [(_minute(pair), held.track) for pair in (existing.pairs if existing else ())]
    minutes = sorted({minute for minute, _ in members if minute is not None})
    first_of: dict[int | None, int] = {}
    for previous, minute in zip([None, *minutes], minutes, strict=False):
        same = previous is not None and _apart(previous, minute) <= _SAME_PASS_MINUTES
        first_of[minute] = first_of[previous] if same else minute
    if minutes and _apart(minutes[0], minutes[-1]) <= _SAME_PASS_MINUTES:  # across midnight
        last = first_of[minutes[-1]]
        first_of = {m: minutes[0] if first == last else first for m, first in first_of.items()}
    if len(set(first_of.values())) < 2:
        return pairs, held
    names = {first: f"{first // 60:02}:{first % 60:02}" for first in first_of.values()}
    names |= {first_of[minute]: track for minute, track in members if track and minute is not None}
    tracks = [
        track or (None if minute is None else names[first_of[minute]]) for minute, track in members
    ]
    named = [
        replace(p, acquisition=p.acquisition._replace(track=t))
        for p, t in zip(pairs, tracks, strict=False)
    ]
    return named, held._replace(track=next(filter(None, tracks[len(pairs) :]), held.track))


def _minute(pair: PairDates) -> int | None:
    """The minute of the day at which a repeating orbit took both images."""
    start, end = pair.start, pair.end
    first, second = (60 * moment.time.hour + moment.time.minute for moment in (start, end))
    repeats = start.has_time and end.has_time and _apart(first, second) <= _SAME_PASS_MINUTES
    return first if repeats else None


def _apart(first: int, second: int) -> int:
    return min((first - second) % 1440, (second - first) % 1440)
