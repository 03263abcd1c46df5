"""The default ranking: log odds of damage, from the forecast, the region and the neighbours.

docs/method.md explains each part, and benchmarks/ablation.py measures what it adds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpm.detect.filters import Neighbourhood, robust_std
from dpm.detect.regional import MIN_SENSITIVITY
from dpm.forecast.transforms import transform

HALO = 28
"""No pixel farther away than this affects a pixel's odds, but for the regional decorrelation."""

# The pixel alone.
REGIONAL_UNCERTAINTY = 0.4  # share of the regional correction that may be wrong
FAMILIAR_DECORRELATION = 3.0  # in σ; beyond it, sensitivities are extrapolated
TYPICAL_LOSS = 0.25
LOSS_STD = 0.3
TAILS = 10.0  # degrees of freedom of undamaged ground's Student's t

# Odds before looking at the event pair.
BUILT_UP_QUANTILE = 0.85
BUILT_UP_RANGE = (0.6, 0.85)
BUILT_UP_WIDTH = 0.05
TEXTURE = 0.8
NATURAL_GROUND_ODDS = 0.004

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
_SHARED_ERROR = 16  # pixels along a side of the squares in which a simulated null errs alike
_MIN_STD = 0.01
_SCALE_RANGE = (0.4, 2.0)

Fields = dict[str, np.ndarray]


class Statistic(NamedTuple):
    """A method's test statistic, and what decides whether it could have shown damage."""

    ranking: np.ndarray
    """Higher is likelier damage; NaN without data."""
    detectability: np.ndarray
    """The ranking had the place been badly damaged."""
    regional_loss: np.ndarray
    """The share of its forecast coherence that the pixel lost along with its region."""


class SceneStatistics(NamedTuple):
    """What hindcasts show of a scene."""

    built_up: float = BUILT_UP_RANGE[1]
    """The built-up index from which ground counts as built up."""
    scale: float = 1.0
    """The part of the forecast's σ that remains once the regional decorrelation is known."""
    independence: float = 1.0
    """How far a neighbour is a second witness: less in filtered or oversampled coherence."""


class _Undamaged(NamedTuple):
    """The forecast once the pair's regional decorrelation is known."""

    coherence: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    uncertainty: np.ndarray
    """The part of σ that comes from the regional correction. Neighbours share it."""
    regional_loss: np.ndarray

    @classmethod
    def of(cls, fields: Fields, regional: np.ndarray, scale: float) -> "_Undamaged":
        near = Neighbourhood(np.isfinite(fields["z_score"]), 1.0)
        loss = regional * (np.maximum(near.mean(fields["sensitivity"]), 0) + MIN_SENSITIVITY)
        expected = np.maximum(fields["expected"], 0.05)
        mean = transform(np.maximum(expected * (1 - np.maximum(loss, 0)), 0.02), "fisher")
        # A gain is added on the transformed scale, where it cannot carry coherence past 1.
        mean -= np.minimum(loss, 0) * expected / np.maximum(1 - expected**2, 0.3)
        coherence = np.tanh(mean)
        uncertainty = REGIONAL_UNCERTAINTY * (mean - transform(expected, "fisher"))
        std = scale * np.sqrt(fields["std"] ** 2 + uncertainty**2 + _MIN_STD**2)
        return cls(coherence, mean, std, scale * np.abs(uncertainty), loss)

    def drop(self, coherence: np.ndarray) -> np.ndarray:
        """How many σ ``coherence`` lies below this forecast."""
        return (self.mean - transform(coherence, "fisher")) / self.std


def built_up_index(level: np.ndarray) -> np.ndarray:
    """The basis of the built-up prior: high where ground is coherent, and uneven pixel by pixel."""
    valid = np.isfinite(level)
    near, wide = Neighbourhood(valid, 1.0), Neighbourhood(valid, 1.5)
    scaled = transform(level, "fisher")
    texture = np.sqrt(np.maximum(wide.mean(scaled**2) - wide.mean(scaled) ** 2, 0))
    return (level + near.mean(level)) / 2 + TEXTURE * texture


def measure_scene(hindcasts: Sequence[tuple[Fields, np.ndarray]]) -> SceneStatistics:
    """From cells of pre-event pairs, each with its regional decorrelation."""
    measures = []
    for fields, regional in hindcasts:
        drop = _Undamaged.of(fields, regional, 1.0).drop(fields["observed"])
        valid = np.isfinite(drop)
        pooled = Neighbourhood(valid, 1.0).mean(drop)
        parts = (drop, pooled, built_up_index(fields["level"]), fields["expected"])
        measures.append([part[valid] for part in parts])
    drop, pooled, built_up, expected = (
        np.concatenate(part) for part in zip(*measures, strict=True)
    )
    high = np.quantile(built_up, BUILT_UP_QUANTILE)
    coherent, most_built_up = expected >= min(0.4, np.median(expected)), built_up >= high
    shared = (robust_std(pooled[most_built_up]) / max(robust_std(drop[most_built_up]), 1e-6)) ** 2
    return SceneStatistics(
        built_up=float(np.clip(high, *BUILT_UP_RANGE)),
        scale=float(np.clip(robust_std(drop[coherent]), *_SCALE_RANGE)),
        independence=float(np.clip(1.5 * (1 - shared), 0, 1)),
    )


def simulate_null(
    fields: Fields, regional: np.ndarray, scene: SceneStatistics, random: np.random.Generator
) -> np.ndarray:
    """Coherence that undamaged ground might have shown under this regional decorrelation."""
    undamaged = _Undamaged.of(fields, regional, scene.scale)
    rows, columns = np.ogrid[: regional.shape[0], : regional.shape[1]]
    own, shared = random.standard_normal((2, *regional.shape), np.float32)
    calm = np.sqrt(np.maximum(undamaged.std**2 - undamaged.uncertainty**2, 0))
    uncertainty = undamaged.uncertainty * np.maximum(regional / FAMILIAR_DECORRELATION, 1)
    noise = calm * own + uncertainty * shared[rows // _SHARED_ERROR, columns // _SHARED_ERROR]
    return np.tanh(np.abs(undamaged.mean + noise)) + 0 * fields["observed"]


def statistic(fields: Fields, regional: np.ndarray, scene: SceneStatistics) -> Statistic:
    undamaged = _Undamaged.of(fields, regional, scene.scale)
    drop, typical, severe = (
        undamaged.drop(coherence)
        for coherence in (
            fields["observed"],
            undamaged.coherence * (1 - TYPICAL_LOSS),
            undamaged.coherence * SEVERE_REMAINDER,
        )
    )
    valid = np.isfinite(drop)
    near = Neighbourhood(valid, 1.0)
    built_up = _sigmoid((built_up_index(fields["level"]) - scene.built_up) / BUILT_UP_WIDTH)
    prior = np.log(built_up + NATURAL_GROUND_ODDS)

    own = _log_ratio(drop, typical)
    votes = scene.independence * _vote(own, prior)
    odds = own + prior + near.mean(votes) - _OWN_WEIGHT * votes
    damaged_share = Neighbourhood(valid, DISTRICT_SIGMA).mean(_sigmoid(odds - CONVINCING))
    odds += scene.independence * DISTRICT * np.log(1 + 100 * damaged_share)

    # Near a coherence of 1 a few per cent are many σ, so the share lost must be large too.
    lost = 1 - fields["observed"] / undamaged.coherence
    severity = np.clip(lost / (1 - SEVERE_REMAINDER), 0, 1)
    # Held near the pixel's own drop, so that one collapse does not spread to intact neighbours.
    patch = _patch_odds(np.minimum(near.mean(severity * drop), severity * drop + 1), scene)

    own = _log_ratio(severe, typical)
    detectability = own + prior + (1 - _OWN_WEIGHT) * scene.independence * _vote(own, prior)
    detectability = np.maximum(detectability, _patch_odds(severe, scene))
    return Statistic(np.maximum(odds, patch), detectability, undamaged.regional_loss)


def _log_ratio(drop: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Damage against none. A drop beyond the typical one never counts for less."""
    drop = np.maximum(drop, -2)
    variance = 1 + (LOSS_STD * typical) ** 2
    miss = np.minimum((drop - typical) / np.sqrt(variance), 1)
    surprise = np.log(1 + drop**2 / TAILS)
    return ((TAILS + 1) * surprise - miss**2 - np.log(variance)) / 2


def _vote(log_ratio: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """What a pixel adds to its neighbours' odds: never less than nothing, and bounded."""
    odds = np.exp(np.clip(log_ratio + prior / 2, -30, 30))
    return NEIGHBOURS * np.log((1 + odds) / (1 + odds * math.exp(-LOUDEST_NEIGHBOUR)))


def _patch_odds(drop: np.ndarray, scene: SceneStatistics) -> np.ndarray:
    """It sets in sooner where neighbours cannot add to the odds."""
    return PATCH_GAIN * (drop - PATCH_ONSET - 1.5 * scene.independence)


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip(-values, -30, 30)))
