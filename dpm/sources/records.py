"""What every source yields: a Pair for each coherence layer, and a reason for each other file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dpm.geo.layers import Layer
from dpm.sources.dates import Moment, PairDates

Value = TypeVar("Value")

FILTERED, UNFILTERED, PHASE_LINKED = "filtered", "unfiltered", "phase-linked"
HELD = "its pair is already in the stack"
NOT_COHERENCE = "not a coherence layer"


class Acquisition(NamedTuple):
    """Acquisition metadata that one stack must not mix. None is unknown, and goes with any."""

    track: str | None = None
    direction: str | None = None
    polarisation: str | None = None
    estimator: str | None = None

    @classmethod
    def of(
        cls,
        track: Any = None,
        direction: Any = None,
        polarisation: Any = None,
        estimator: Any = None,
    ) -> "Acquisition":
        """From any producer's spelling, such as ``064``, ``ASCENDING`` or ``vv``."""
        track = str(track or "").strip()
        return cls(
            str(int(track)) if track.isdecimal() else track or None,
            {"a": "ascending", "d": "descending"}.get(str(direction or "").strip().lower()[:1]),
            str(polarisation or "").strip().upper() or None,
            str(estimator or "").strip().lower() or None,
        )

    def known(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value is not None}


def is_positive(values: np.ndarray) -> np.ndarray:
    return values > 0


def is_zero(values: np.ndarray) -> np.ndarray:
    return values == 0


class ProducerMask(NamedTuple):
    """A water, layover or shadow layer, and the rule that tells its usable pixels."""

    layer: Layer
    keeps: Callable[[np.ndarray], np.ndarray] = is_positive


class Geolocation(NamedTuple):
    """Where each pixel of radar geometry lies."""

    latitude: Layer
    longitude: Layer


@dataclass(frozen=True)
class Pair(PairDates):
    """One granule: a coherence layer of one pair. ``baseline`` is perpendicular, in metres."""

    layer: Layer
    producer: str
    acquisition: Acquisition = field(default_factory=Acquisition)
    baseline: float | None = None
    masks: tuple[ProducerMask, ...] = ()
    geolocation: Geolocation | None = None
    looks: str | None = None  # as file names spell them

    def __post_init__(self) -> None:
        if self.start.day == self.end.day:
            raise ValueError(f"it pairs {self.start.day} with itself")
        if self.baseline is not None and not np.isfinite(self.baseline):
            object.__setattr__(self, "baseline", None)
        if self.start > self.end:  # the reference image may be the later one
            swapped = {"start": self.end, "end": self.start}
            for name, value in (swapped | {"baseline": self.baseline and -self.baseline}).items():
                object.__setattr__(self, name, value)


class LeftOut(NamedTuple):
    name: str
    reason: str


Found = list[Pair | LeftOut]


def left_out(path: str | Path, reason: str) -> Found:
    return [LeftOut(str(path), reason)]


@dataclass(frozen=True, eq=False)
class Search:
    """What the user said about the inputs, and a memory of the files that pairs share."""

    dates: Path | Sequence[object] | None = None
    like: Layer | None = None
    exclude: Sequence[str] = ()
    variable: str | None = None
    first_day: int | None = None
    masks: bool = True
    held: frozenset[tuple[date, date]] = frozenset()
    named: frozenset[Path] = frozenset()  # given one by one, rather than found in a folder
    _memory: dict = field(default_factory=dict, repr=False, init=False)

    def once(self, function: Callable[..., Value], *arguments: Any) -> Value:
        key = function, arguments
        if key not in self._memory:
            self._memory[key] = function(*arguments)
        return self._memory[key]

    def holds(self, dates: tuple[Moment, Moment] | None) -> bool:
        return dates is not None and tuple(sorted(moment.day for moment in dates)) in self.held
