"""Methods that need no model."""

from dataclasses import dataclass, field

import numpy as np

from dpm.detect.evidence import Fields, Statistic
from dpm.detect.filters import robust_std
from dpm.detect.hindcast import Calendar, Plan, Target
from dpm.detect.methods import Method, Origin, gaussian_fields, linear_fields
from dpm.forecast.transforms import transform
from dpm.stack.pairs import Selection

_MIN_STD = 0.01
_LEVELS = 4096
_FILL_FROM = 3
_SAME_SEASON = np.timedelta64(36, "D")


class History(Method):
    """The z-score against the pixel's own mean and standard deviation."""

    fields = (*Method.fields, "count")
    min_seen = 2

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Fields]:
        count, total, squares = np.zeros((3, *coherence.shape[1:]), np.float32)
        results, done = [], 0
        for target in plan.targets:
            for pair in coherence[done : target.seen]:
                values = transform(np.fmax(pair, 0), "fisher")
                count += pair > 0
                total += values
                squares += values * values
            done = target.seen
            known = np.where(count >= self.min_seen, count, np.nan)
            mean = total / known
            variance = np.maximum(squares - total * mean, 0) / (known - 1)
            std = np.sqrt(variance + _MIN_STD**2)
            fields = gaussian_fields(mean, std, target.observed(coherence), "fisher")
            results.append(fields | {"count": known})
        return results

    def statistic(self, fields: Fields, regional: np.ndarray) -> Statistic:
        ranking, detectability = (
            _normal_from_t(fields[name], fields["count"]) for name in ("z_score", "z_detectability")
        )
        return Statistic(ranking, detectability, regional)


def _normal_from_t(z: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Wallace's approximation. It lets shorter histories speak for the event."""
    freedom, square = count - 1, z * z / (1 + 1 / count)
    normal = np.sqrt(freedom * np.log1p(square / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    return np.copysign(normal, z)


@dataclass(frozen=True)
class _Match:
    """A table that gives a pair the histogram of the one before, and the σ of what then differs."""

    table: np.ndarray
    std: float

    @classmethod
    def between(cls, before: np.ndarray, observed: np.ndarray) -> "_Match":
        both = np.isfinite(before + observed)
        levels = np.linspace(0, 1, _LEVELS, dtype=np.float32)
        if not both.any():
            return cls(levels, 1.0)
        before, observed = before[both], observed[both]
        # The mean of what it replaces, for each value: exact also where values are tied.
        values, first, counts = np.unique(np.sort(observed), return_index=True, return_counts=True)
        matched = np.add.reduceat(np.sort(before), first, dtype=np.float64) / counts
        table = np.interp(levels, [-1e-6, *values], [0, *matched]).astype(np.float32)
        return cls(table, max(robust_std(before - cls(table, 1.0)(observed)), _MIN_STD))

    def __call__(self, observed: np.ndarray) -> np.ndarray:
        return self.table[np.rint(np.fmax(observed, 0) * (_LEVELS - 1)).astype(int)] + 0 * observed


@dataclass(frozen=True)
class CoherenceDifference(Method):
    """The previous pair minus the target pair, after matching their histograms."""

    matches: dict[tuple[int, ...], _Match] = field(default_factory=dict)

    memory = _FILL_FROM
    needs_fitting = True

    def history(self, calendar: Calendar, selection: Selection) -> list[int]:
        # A pair as long as the event pair is the fairer comparison, unless the season has turned.
        alike = calendar.like(sorted(selection.history + selection.extra), selection.event)
        if alike and calendar.starts[selection.event] - calendar.ends[alike[-1]] <= _SAME_SEASON:
            return alike
        return list(selection.history or selection.extra)

    def fitted(self, cells: np.ndarray, plan: Plan, event: Target) -> "Method":
        sample = cells.swapaxes(0, 1)
        matches = (_Match.between(_previous(sample, t), t.observed(sample)) for t in plan.targets)
        return CoherenceDifference({_name(plan, t): next(matches) for t in plan.targets})

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Fields]:
        results = []
        for target in plan.targets:
            match, observed = self.matches[_name(plan, target)], target.observed(coherence)
            fields = linear_fields(_previous(coherence, target), match.std, match(observed))
            results.append(fields | {"observed": observed})
        return results


def _previous(coherence: np.ndarray, target: Target) -> np.ndarray:
    """The latest pair, its holes filled from those just before."""
    *older, latest = coherence[: target.seen][-_FILL_FROM:]
    for pair in reversed(older):
        latest = np.where(np.isnan(latest), pair, latest)
    return latest


def _name(plan: Plan, target: Target) -> tuple[int, ...]:
    return tuple(plan.pairs[row] for row in target.rows)
