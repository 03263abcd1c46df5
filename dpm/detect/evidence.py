"""The default ranking: log odds of damage, from the forecast, the weather and the neighbours.

docs/method.md explains each part, and benchmarks/ablation.py measures what it adds.
"""

import math
from typing import NamedTuple

import numpy as np

from dpm.detect.filters import Neighbourhood
from dpm.detect.weather import LEAST_SENSITIVITY
from dpm.forecast.transforms import transform

HALO = 24
"""No pixel farther away than this affects a pixel's odds, other than through the weather."""

# The pixel alone.
WEATHER_DOUBT = 0.3  # share of the weather's correction that may be wrong
TYPICAL_LOSS = 0.2
LOSS_SPREAD = 0.3
TAILS = 10.0  # degrees of freedom of undamaged ground's Student's t

# Odds before looking at the event pair.
STEADY_QUANTILE = 0.85
STEADY_RANGE = (0.6, 0.85)
STEADY_WIDTH = 0.05
TEXTURE = 0.8
UNSTEADY_ODDS = 0.004

# The pixels around.
NEIGHBOURS = 4.0
LOUDEST_NEIGHBOUR = 3.0
DISTRICT = 1.5
DISTRICT_SIGMA = 8.0
CONVINCING = 5.0

# A patch whose loss speaks for itself, on any ground.
PATCH_GAIN = 10.0
PATCH_ONSET = 2.5

SEVERE_REMAINDER = 1 / 3
"""The share of its coherence that badly damaged ground keeps."""

_OWN_WEIGHT = 1 / (2 * math.pi)  # a pixel's share of its own neighbourhood of σ = 1
_LEAST_SPREAD = 0.01

Layers = dict[str, np.ndarray]


class Judgement(NamedTuple):
    ranking: np.ndarray
    """Higher is likelier damage; NaN without data."""
    if_severe: np.ndarray
    """The ranking had the place been badly damaged."""
    regional_loss: np.ndarray
    """The share of its forecast coherence that the pixel lost along with its region."""


class Undamaged(NamedTuple):
    """The forecast once the day's weather is known."""

    coherence: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    regional_loss: np.ndarray

    @classmethod
    def of(cls, layers: Layers, weather: np.ndarray, scale: float = 1.0) -> "Undamaged":
        near = Neighbourhood(np.isfinite(layers["z_score"]), 1.0)
        loss = weather * (np.maximum(near.mean(layers["sensitivity"]), 0) + LEAST_SENSITIVITY)
        expected = np.maximum(layers["expected"], 0.05)
        coherence = np.maximum(expected * (1 - loss), 0.02)
        mean = transform(coherence, "fisher")
        doubt = WEATHER_DOUBT * (mean - transform(expected, "fisher"))
        spread = scale * np.sqrt(layers["spread"] ** 2 + doubt**2 + _LEAST_SPREAD**2)
        return cls(np.minimum(coherence, 1), mean, spread, loss)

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


def steady_reference(steadiness: np.ndarray) -> float:
    """The steadiness from which ground counts as steady in this scene."""
    return float(np.clip(np.nanquantile(steadiness, STEADY_QUANTILE), *STEADY_RANGE))


def judge(layers: Layers, undamaged: Undamaged, reference: float) -> Judgement:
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
    steady = _sigmoid((steadiness(layers["level"]) - reference) / STEADY_WIDTH)
    prior = np.log(steady + UNSTEADY_ODDS)

    own = _log_ratio(drop, typical)
    votes = _vote(own, prior)
    odds = own + prior + near.mean(votes) - _OWN_WEIGHT * votes
    damaged_share = Neighbourhood(valid, DISTRICT_SIGMA).mean(_sigmoid(odds - CONVINCING))
    odds += DISTRICT * np.log(1 + 100 * damaged_share)
    # Held near the pixel's own drop, so that one collapse does not spread to intact neighbours.
    patch = _patch_odds(np.minimum(near.mean(drop), drop + 1))

    own = _log_ratio(severe, typical)
    if_severe = np.maximum(own + prior + (1 - _OWN_WEIGHT) * _vote(own, prior), _patch_odds(severe))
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


def _patch_odds(drop: np.ndarray) -> np.ndarray:
    return PATCH_GAIN * (drop - PATCH_ONSET)


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip(-values, -30, 30)))
