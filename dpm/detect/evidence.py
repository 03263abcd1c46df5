"""The default ranking: log odds of damage, from the forecast, the weather and the neighbours.

docs/method.md explains each part, and benchmarks/ablation.py measures what it adds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpm.detect.filters import Neighbourhood, robust_spread
from dpm.detect.weather import LEAST_SENSITIVITY
from dpm.forecast.transforms import transform

HALO = 28
"""No pixel farther away than this affects a pixel's odds, other than through the weather."""

# The pixel alone.
WEATHER_DOUBT = 0.4  # share of the weather's correction that may be wrong
FAMILIAR_WEATHER = 3.0  # in σ; beyond it, sensitivities are extrapolated and doubt grows
TYPICAL_LOSS = 0.25
LOSS_SPREAD = 0.3
TAILS = 10.0  # degrees of freedom of undamaged ground's Student's t

# Odds before looking at the event pair.
STEADY_QUANTILE = 0.85
STEADY_RANGE = (0.6, 0.85)
STEADY_WIDTH = 0.05
TEXTURE = 0.8
UNSTEADY_ODDS = 0.004

# The pixels around.
NEIGHBOURS = 5.0
LOUDEST_NEIGHBOUR = 3.0
DISTRICT = 1.5
DISTRICT_SIGMA = 8.0
CONVINCING = 5.0

# A patch whose loss speaks for itself, on any ground.
PATCH_GAIN = 10.0
PATCH_ONSET = 1.0

SEVERE_REMAINDER = 1 / 3
"""The share of its coherence that badly damaged ground keeps."""

_OWN_WEIGHT = 1 / (2 * math.pi)  # a pixel's share of its own neighbourhood of σ = 1
_SHARED_ERROR = 16  # pixels along a side of the squares in which an imagined pair errs alike
_LEAST_SPREAD = 0.01
_SCALE_RANGE = (0.4, 2.0)

Layers = dict[str, np.ndarray]


class Judgement(NamedTuple):
    ranking: np.ndarray
    """Higher is likelier damage; NaN without data."""
    if_severe: np.ndarray
    """The ranking had the place been badly damaged."""
    regional_loss: np.ndarray
    """The share of its forecast coherence that the pixel lost along with its region."""


class Habits(NamedTuple):
    """What rehearsals show of a scene."""

    steady: float = STEADY_RANGE[1]
    """The steadiness from which ground counts as steady."""
    scale: float = 1.0
    """The part of the forecast's σ that remains once the weather is known."""
    independence: float = 1.0
    """How far a neighbour is a second witness: less in filtered or oversampled coherence."""


class _Undamaged(NamedTuple):
    """The forecast once the day's weather is known."""

    coherence: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    doubt: np.ndarray
    """The part of the spread that comes from the weather's correction. Neighbours share it."""
    regional_loss: np.ndarray

    @classmethod
    def of(cls, layers: Layers, weather: np.ndarray, scale: float) -> "_Undamaged":
        near = Neighbourhood(np.isfinite(layers["z_score"]), 1.0)
        loss = weather * (np.maximum(near.mean(layers["sensitivity"]), 0) + LEAST_SENSITIVITY)
        expected = np.maximum(layers["expected"], 0.05)
        mean = transform(np.maximum(expected * (1 - np.maximum(loss, 0)), 0.02), "fisher")
        # A gain is added on the transformed scale, where it cannot carry coherence past 1.
        mean -= np.minimum(loss, 0) * expected / np.maximum(1 - expected**2, 0.3)
        coherence = np.tanh(mean)
        doubt = WEATHER_DOUBT * (mean - transform(expected, "fisher"))
        spread = scale * np.sqrt(layers["spread"] ** 2 + doubt**2 + _LEAST_SPREAD**2)
        return cls(coherence, mean, spread, scale * np.abs(doubt), loss)

    def drop(self, coherence: np.ndarray) -> np.ndarray:
        """How many σ ``coherence`` lies below this forecast."""
        return (self.mean - transform(coherence, "fisher")) / self.spread


def steadiness(level: np.ndarray) -> np.ndarray:
    """High on ground that is coherent and varies from pixel to pixel, as buildings do."""
    valid = np.isfinite(level)
    near, wide = Neighbourhood(valid, 1.0), Neighbourhood(valid, 1.5)
    scaled = transform(level, "fisher")
    texture = np.sqrt(np.maximum(wide.mean(scaled**2) - wide.mean(scaled) ** 2, 0))
    return (level + near.mean(level)) / 2 + TEXTURE * texture


def measure_habits(rehearsals: Sequence[tuple[Layers, np.ndarray]]) -> Habits:
    """From cells of pre-event pairs, each with its weather."""
    measures = []
    for layers, weather in rehearsals:
        drop = _Undamaged.of(layers, weather, 1.0).drop(layers["observed"])
        valid = np.isfinite(drop)
        pooled = Neighbourhood(valid, 1.0).mean(drop)
        parts = (drop, pooled, steadiness(layers["level"]), layers["expected"])
        measures.append([part[valid] for part in parts])
    drop, pooled, steady, expected = (np.concatenate(part) for part in zip(*measures, strict=True))
    high = np.quantile(steady, STEADY_QUANTILE)
    coherent, steadiest = expected >= min(0.4, np.median(expected)), steady >= high
    shared = (robust_spread(pooled[steadiest]) / max(robust_spread(drop[steadiest]), 1e-6)) ** 2
    return Habits(
        steady=float(np.clip(high, *STEADY_RANGE)),
        scale=float(np.clip(robust_spread(drop[coherent]), *_SCALE_RANGE)),
        independence=float(np.clip(1.5 * (1 - shared), 0, 1)),
    )


def imagine_undamaged(
    layers: Layers, weather: np.ndarray, habits: Habits, random: np.random.Generator
) -> np.ndarray:
    """Coherence that undamaged ground might have shown in this weather."""
    undamaged = _Undamaged.of(layers, weather, habits.scale)
    rows, columns = np.ogrid[: weather.shape[0], : weather.shape[1]]
    own, shared = random.standard_normal((2, *weather.shape), np.float32)
    calm = np.sqrt(np.maximum(undamaged.spread**2 - undamaged.doubt**2, 0))
    doubt = undamaged.doubt * np.maximum(weather / FAMILIAR_WEATHER, 1)
    noise = calm * own + doubt * shared[rows // _SHARED_ERROR, columns // _SHARED_ERROR]
    return np.tanh(np.abs(undamaged.mean + noise)) + 0 * layers["observed"]


def judge(layers: Layers, weather: np.ndarray, habits: Habits) -> Judgement:
    undamaged = _Undamaged.of(layers, weather, habits.scale)
    drop, typical, severe = (
        undamaged.drop(coherence)
        for coherence in (
            layers["observed"],
            undamaged.coherence * (1 - TYPICAL_LOSS),
            undamaged.coherence * SEVERE_REMAINDER,
        )
    )
    valid = np.isfinite(drop)
    near = Neighbourhood(valid, 1.0)
    steady = _sigmoid((steadiness(layers["level"]) - habits.steady) / STEADY_WIDTH)
    prior = np.log(steady + UNSTEADY_ODDS)

    own = _log_ratio(drop, typical)
    votes = habits.independence * _vote(own, prior)
    odds = own + prior + near.mean(votes) - _OWN_WEIGHT * votes
    damaged_share = Neighbourhood(valid, DISTRICT_SIGMA).mean(_sigmoid(odds - CONVINCING))
    odds += habits.independence * DISTRICT * np.log(1 + 100 * damaged_share)

    # Near a coherence of 1 a few per cent are many σ, so the share lost must be large too.
    lost = 1 - layers["observed"] / undamaged.coherence
    severity = np.clip(lost / (1 - SEVERE_REMAINDER), 0, 1)
    # Held near the pixel's own drop, so that one collapse does not spread to intact neighbours.
    patch = _patch_odds(np.minimum(near.mean(severity * drop), severity * drop + 1), habits)

    own = _log_ratio(severe, typical)
    if_severe = own + prior + (1 - _OWN_WEIGHT) * habits.independence * _vote(own, prior)
    if_severe = np.maximum(if_severe, _patch_odds(severe, habits))
    return Judgement(np.maximum(odds, patch), if_severe, undamaged.regional_loss)


def _log_ratio(drop: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Damage against none. A drop beyond the typical one never counts for less."""
    drop = np.maximum(drop, -2)
    variance = 1 + (LOSS_SPREAD * typical) ** 2
    miss = np.minimum((drop - typical) / np.sqrt(variance), 1)
    surprise = np.log(1 + drop**2 / TAILS)
    return ((TAILS + 1) * surprise - miss**2 - np.log(variance)) / 2


def _vote(log_ratio: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """What a pixel adds to its neighbours' odds: never less than nothing, and bounded."""
    odds = np.exp(np.clip(log_ratio + prior / 2, -30, 30))
    return NEIGHBOURS * np.log((1 + odds) / (1 + odds * math.exp(-LOUDEST_NEIGHBOUR)))


def _patch_odds(drop: np.ndarray, habits: Habits) -> np.ndarray:
    """It sets in sooner where neighbours cannot add to the odds."""
    return PATCH_GAIN * (drop - PATCH_ONSET - 1.5 * habits.independence)


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip(-values, -30, 30)))
