"""From any ranking to a normal scale, by where it falls among undamaged pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dpm.detect.classes import NOMINAL_RATES, THRESHOLDS

_KNOT_STEP = 0.2
_MIN_BEYOND = 30  # values past the last knot; fewer would place it by chance
_TAIL_KNOTS = 5
_EVENTFUL_SHARE, _EVENTFUL_SCORE = 0.003, 5.0
_SCREENED = 100_000


@dataclass(frozen=True)
class Calibration:
    """A strictly rising curve through the points (``rankings``, ``scores``)."""

    rankings: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(
        cls, undamaged: np.ndarray, min_std: float, simulated_null: np.ndarray | None = None
    ) -> "Calibration":
        """Send the quantiles of finite, ``undamaged`` rankings to those of a standard normal.

        Where the quantiles of a ``simulated_null`` are higher, those count.
        A unit of score spans at least ``min_std`` of ranking, so that a history without
        any variation does not make an alarm of a rounding error.
        """
        reach = -NormalDist().inv_cdf(min(_MIN_BEYOND / len(undamaged), 0.05))
        scores = np.linspace(-reach, reach, round(2 * reach / _KNOT_STEP) + 1)
        shares = np.array([NormalDist().cdf(score) for score in scores])
        samples = [each for each in (undamaged, simulated_null) if each is not None and len(each)]
        rankings = np.max([np.sort(each)[(shares * len(each)).astype(int)] for each in samples], 0)
        least = min_std * np.where(scores > 0, scores, scores / 1000)
        return cls(np.maximum.accumulate(rankings - least) + least, scores)

    def __call__(self, ranking: np.ndarray) -> np.ndarray:
        """Scores as float32, NaN for NaN. They keep rising past the last point."""
        scores = np.interp(ranking, self.rankings, self.scores)
        below, above = ranking < self.rankings[0], ranking > self.rankings[-1]
        scores[below] += (ranking[below] - self.rankings[0]) * self._slope(0, _TAIL_KNOTS)
        # Beyond the sample, chances are taken to fall off exponentially.
        pace, slope = self.scores[-1], self._slope(-1 - _TAIL_KNOTS, -1)
        excess = ranking[above] - self.rankings[-1]
        scores[above] += np.sqrt(pace**2 + 2 * pace * slope * excess) - pace
        return scores.astype(np.float32)

    def ranking_at(self, score: float) -> float:
        """The ranking that earns ``score``, which must not lie below the first point."""
        if score <= self.scores[-1]:
            return float(np.interp(score, self.scores, self.rankings))
        pace, slope = self.scores[-1], self._slope(-1 - _TAIL_KNOTS, -1)
        rise = score - self.scores[-1]
        return float(self.rankings[-1] + ((rise + pace) ** 2 - pace**2) / (2 * pace * slope))

    def _slope(self, first: int, last: int) -> float:
        rise = self.scores[last] - self.scores[first]
        return float(rise / (self.rankings[last] - self.rankings[first]))


def eventful(hindcasts: Sequence[np.ndarray], min_std: float) -> list[int]:
    """Which pairs look like an earlier disaster: ordinary on the whole, and extreme in places.

    Taken for undamaged ground, one foreshock would hide the main shock. Regional decorrelation,
    which moves a whole pair, is not set aside.
    """
    if len(hindcasts) < 3:
        return []
    samples = [each[:: len(each) // _SCREENED + 1] for each in hindcasts]
    order = np.argsort([np.quantile(each, 1 - _EVENTFUL_SHARE) for each in samples]).tolist()
    calm = len(order) - max(len(order) // 4, 1)
    scale = Calibration.fit(np.concatenate([samples[i] for i in order[:calm]]), min_std)
    typical, extreme = np.transpose(
        [scale(np.quantile(each, [0.5, 1 - _EVENTFUL_SHARE])) for each in samples]
    )
    return sorted(i for i in order[calm:] if typical[i] < 1 and extreme[i] > _EVENTFUL_SCORE)


def false_alarm_rates(hindcasts: Sequence[np.ndarray]) -> list[float] | None:
    """The share above each class threshold when each pair is calibrated on the others alone."""
    if len(hindcasts) < 2:
        return None
    total = sum(map(len, hindcasts))
    tops = [np.sort(rankings)[-int(total * NOMINAL_RATES[0]) - 1 :] for rankings in hindcasts]
    alarms = np.zeros(len(THRESHOLDS))
    for index, rankings in enumerate(hindcasts):
        others = np.sort(np.concatenate(tops[:index] + tops[index + 1 :]))
        limits = [others[-1 - int(rate * (total - len(rankings)))] for rate in NOMINAL_RATES]
        alarms += [np.count_nonzero(rankings > limit) for limit in limits]
    return (alarms / total).tolist()


def mirrored(rankings: np.ndarray) -> np.ndarray:
    """A stand-in for undamaged rankings: the lower half, which damage spares, and its mirror."""
    middle = np.median(rankings)
    lower = rankings[rankings <= middle]
    return np.concatenate([lower, 2 * middle - lower])
