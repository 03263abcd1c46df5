"""Methods that need no model."""

from dataclasses import dataclass, field

import numpy as np

from dpm.detect.evidence import Judgement, Layers
from dpm.detect.filters import robust_spread
from dpm.detect.methods import Method, Origin, gaussian_layers, linear_layers
from dpm.detect.trials import Plan, Trial
from dpm.forecast.transforms import transform

_LEAST_SPREAD = 0.01
_LEVELS = 4096
_FILL_FROM = 3


class History(Method):
    """The z-score against the pixel's own mean and spread."""

    layers = (*Method.layers, "count")
    least_seen = 2

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        count, total, squares = np.zeros((3, *coherence.shape[1:]), np.float32)
        results, done = [], 0
        for trial in plan.trials:
            for pair in coherence[done : trial.seen]:
                values = transform(np.fmax(pair, 0), "fisher")
                count += pair > 0
                total += values
                squares += values * values
            done = trial.seen
            known = np.where(count >= self.least_seen, count, np.nan)
            mean = total / known
            variance = np.maximum(squares - total * mean, 0) / (known - 1)
            spread = np.sqrt(variance + _LEAST_SPREAD**2)
            layers = gaussian_layers(mean, spread, trial.observed(coherence), "fisher")
            results.append(layers | {"count": known})
        return results

    def judge(self, layers: Layers, weather: np.ndarray) -> Judgement:
        ranking, if_severe = (
            _normal_from_t(layers[name], layers["count"]) for name in ("z_score", "z_if_severe")
        )
        return Judgement(ranking, if_severe, weather)


def _normal_from_t(z: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Wallace's approximation. It lets rehearsals with a shorter history speak for the event."""
    freedom, square = count - 1, z * z / (1 + 1 / count)
    normal = np.sqrt(freedom * np.log1p(square / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    return np.copysign(normal, z)


@dataclass(frozen=True)
class _Match:
    """A table that gives a pair the histogram of the one before, and the σ of what then differs."""

    table: np.ndarray
    spread: float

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
        return cls(table, max(robust_spread(before - cls(table, 1.0)(observed)), _LEAST_SPREAD))

    def __call__(self, observed: np.ndarray) -> np.ndarray:
        return self.table[np.rint(np.fmax(observed, 0) * (_LEVELS - 1)).astype(int)] + 0 * observed


@dataclass(frozen=True)
class CoherenceDifference(Method):
    """The previous pair minus the judged one, after matching their histograms."""

    matches: dict[tuple[int, ...], _Match] = field(default_factory=dict)

    memory = _FILL_FROM

    def prepared(self, cells: np.ndarray, plan: Plan) -> "Method":
        coherence = cells.swapaxes(0, 1)
        return CoherenceDifference(
            {
                _name(plan, trial): _Match.between(
                    _previous(coherence, trial), trial.observed(coherence)
                )
                for trial in plan.trials
            }
        )

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        results = []
        for trial in plan.trials:
            match, observed = self.matches[_name(plan, trial)], trial.observed(coherence)
            layers = linear_layers(_previous(coherence, trial), match.spread, match(observed))
            results.append(layers | {"observed": observed})
        return results


def _previous(coherence: np.ndarray, trial: Trial) -> np.ndarray:
    """The latest pair, its holes filled from those just before."""
    *older, latest = coherence[: trial.seen][-_FILL_FROM:]
    for pair in reversed(older):
        latest = np.where(np.isnan(latest), pair, latest)
    return latest


def _name(plan: Plan, trial: Trial) -> tuple[int, ...]:
    return tuple(plan.pairs[row] for row in trial.rows)
