"""Target pairs: the event pair, and the earlier pairs that are hindcast as if each were it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from dpm.forecast.timeline import Timeline

MAX_HINDCASTS = 14
_ENOUGH = 5
_LIKE = 1.35  # pairs within this ratio of temporal baselines behave alike


@dataclass(frozen=True)
class Target:
    """One pair to forecast, after the first ``seen`` steps of the history.

    ``rows`` are positions among the pairs read. Several consecutive ones stand in for a single
    long pair, which can be no more coherent than the worst of its parts.
    """

    seen: int
    dates: int
    """How many different end dates those steps have."""
    days: int
    rows: tuple[int, ...]

    def observed(self, coherence: np.ndarray) -> np.ndarray:
        return coherence[list(self.rows)].min(axis=0)


@dataclass(frozen=True)
class Plan:
    """``pairs`` are the stack indices to read: the history's steps, then mere targets."""

    pairs: list[int]
    days: np.ndarray
    targets: list[Target]

    def target_of(self, pair: int) -> int:
        """The position of the target that is the stack's ``pair`` alone."""
        return [target.rows for target in self.targets].index((self.pairs.index(pair),))

    def timeline(self) -> Timeline:
        seen = np.array([target.seen for target in self.targets])
        return Timeline(self.days[: seen.max()], seen, np.array([t.days for t in self.targets]))


@dataclass(frozen=True)
class Calendar:
    """The day on which each pair of a stack starts and ends."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, stack: xr.Dataset) -> "Calendar":
        return cls(stack["start"].values.astype("M8[D]"), stack["end"].values.astype("M8[D]"))

    @cached_property
    def days(self) -> np.ndarray:
        return (self.ends - self.starts).astype(int)

    def plan(self, steps: Sequence[int], runs: Sequence[Sequence[int]]) -> Plan:
        """Forecast each of the ``runs`` of pairs from the ``steps`` that end before its first.

        A step that ends the same day shares an image with the target, and would give away
        decorrelation that the event pair keeps to itself.
        """
        pairs = list(dict.fromkeys([*steps, *(pair for run in runs for pair in run)]))
        targets = [
            Target(
                seen := self.seen(steps, run[0]),
                len(set(self.ends[list(steps[:seen])])),
                int(self.days[list(run)].sum()),
                tuple(map(pairs.index, run)),
            )
            for run in runs
        ]
        return Plan(pairs, self.days[pairs], sorted(targets, key=lambda target: target.seen))

    def seen(self, steps: Sequence[int], pair: int) -> int:
        return int(np.searchsorted(self.ends[list(steps)], self.ends[pair]))

    def no_longer(self, pairs: Sequence[int], event: int) -> list[int]:
        """Those of ``pairs`` that are not much longer than the event pair."""
        return [pair for pair in pairs if self.days[pair] < _LIKE * self.days[event]]

    def like(self, pairs: Sequence[int], event: int) -> list[int]:
        """Those of ``pairs`` that are about as long as the event pair."""
        ratios = self.days[list(pairs)] / self.days[event]
        return [
            pair for pair, ratio in zip(pairs, ratios, strict=True) if 1 / _LIKE < ratio < _LIKE
        ]

    def hindcasts(
        self,
        steps: Sequence[int],
        earlier: Sequence[int],
        event: int,
        *,
        min_seen: int,
        unseen_dates: Collection[str] = (),
    ) -> list[tuple[int, ...]]:
        """Runs of ``earlier`` pairs that resemble the event pair, the fairest first.

        Fair ones are as long as the event pair, have most of its history behind them, and
        taught the model nothing.
        """
        usable = [pair for pair in earlier if self.seen(steps, pair) >= min_seen]
        mature = [pair for pair in usable if self.seen(steps, pair) >= max(len(steps) / 5, 2)]
        usable = mature if len(mature) >= 2 else usable
        runs: list[tuple[int, ...]] = [(pair,) for pair in self.like(usable, event)]
        if len(runs) < 2:
            runs += self._stand_ins(usable, self.days[event])
        if len(runs) < _ENOUGH:
            unlike = [pair for pair in usable if (pair,) not in runs]
            unlike.sort(key=lambda pair: (abs(np.log(self.days[pair] / self.days[event])), -pair))
            runs += [(pair,) for pair in unlike[: _ENOUGH - len(runs)]]
        unseen = [run for run in runs if str(self.ends[run[-1]]) in unseen_dates]
        runs = unseen if len(unseen) >= _ENOUGH else runs
        places = np.linspace(len(runs) - 1, 0, min(len(runs), MAX_HINDCASTS))
        return [runs[round(place)] for place in places]

    def _stand_ins(self, pairs: Sequence[int], days: int) -> list[tuple[int, ...]]:
        """Chains of shorter pairs that together are about ``days`` long."""
        shorter = [pair for pair in pairs if self.days[pair] * _LIKE <= days]
        following = {self.starts[pair]: pair for pair in reversed(shorter)}
        chains = []
        for first in shorter:
            chain = [first]
            while self.days[chain].sum() < days and self.ends[chain[-1]] in following:
                chain.append(following[self.ends[chain[-1]]])
            if len(chain) > 1:
                chains.append(tuple(chain))
        whole = [chain for chain in chains if self.days[list(chain)].sum() * _LIKE > days]
        return whole or chains
