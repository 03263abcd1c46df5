"""Ways to say what coherence was expected, and to rank what was observed against it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from dpm.detect import evidence
from dpm.detect.evidence import SEVERE_REMAINDER, Habits, Judgement, Layers
from dpm.detect.ground import describe_ground
from dpm.detect.trials import Plan
from dpm.forecast.inference import forecast
from dpm.forecast.model import Model
from dpm.forecast.transforms import transform, untransform

Origin = tuple[int, int]
Sighting = tuple[Layers, np.ndarray]
"""A cell's layers in one pair, and its weather."""


class Method(ABC):
    """Works on a window in two steps, between which the scene's weather is measured.

    Unless a method says otherwise, a pixel is ranked by its z-score alone.
    """

    layers: ClassVar[tuple[str, ...]] = ("z_score", "expected", "observed", "z_if_severe")
    forecast_halo: ClassVar[int] = 0
    judge_halo: ClassVar[int] = 0
    least_seen: ClassVar[int] = 1
    """Earlier pairs without which it cannot forecast."""
    memory: ClassVar[int | None] = None
    """How many of the latest earlier pairs it reads, if not all."""
    symmetric: ClassVar[bool] = True
    """Whether gains of coherence mirror losses in its ranking, as in a z-score."""
    least_spread: ClassVar[float] = 0.1
    """The least change of ranking that is worth a unit of score."""

    def prepared(self, cells: np.ndarray, plan: Plan) -> "Method":
        """The method, ready to forecast this scene, given its (cells, pairs, rows, columns)."""
        return self

    @abstractmethod
    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        """The ``layers`` of each trial, from the plan's pairs as (pairs, rows, columns)."""

    def rehearsed(self, rehearsals: Sequence[Sighting]) -> "Method":
        """The method, ready to judge this scene, given layers and weather from before the event."""
        return self

    def judge(self, layers: Layers, weather: np.ndarray) -> Judgement:
        return Judgement(layers["z_score"], layers["z_if_severe"], weather)

    def imagined(self, event: Sequence[Sighting], seed: int) -> list[Sighting]:
        """The event pair as it might have been without damage, if the method can say."""
        return []


def gaussian_layers(
    mean: np.ndarray, spread: np.ndarray, observed: np.ndarray, space: str
) -> Layers:
    """The usual layers, for a Gaussian forecast of transformed coherence."""
    expected = untransform(mean, space)
    return {
        "z_score": (mean - transform(observed, space)) / spread,
        "expected": expected,
        "observed": observed,
        "z_if_severe": (mean - transform(expected * SEVERE_REMAINDER, space)) / spread,
    }


def linear_layers(expected: np.ndarray, spread: np.ndarray | float, observed: np.ndarray) -> Layers:
    """The usual layers, for a forecast of coherence itself."""
    return {
        "z_score": (expected - observed) / spread,
        "expected": expected,
        "observed": observed,
        "z_if_severe": expected * (1 - SEVERE_REMAINDER) / spread,
    }


@dataclass(frozen=True)
class Published(Method):
    """The z-score against the GRU's forecast, as in the paper."""

    model: Model
    device: str

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        means, spreads = forecast(self.model, coherence, plan.timeline(), device=self.device)
        space = self.model.architecture.transform
        return [
            gaussian_layers(mean, spread, trial.observed(coherence), space)
            for mean, spread, trial in zip(means, spreads, plan.trials, strict=True)
        ]


@dataclass(frozen=True)
class Evidence(Method):
    """The GRU's forecast, weighed with the weather, the ground and the neighbours."""

    model: Model
    device: str
    habits: Habits = field(default_factory=Habits)

    layers = ("z_score", "expected", "observed", "spread", "level", "sensitivity")
    judge_halo = evidence.HALO
    symmetric = False
    least_spread = 1.0

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        means, spreads = forecast(self.model, coherence, plan.timeline(), device=self.device)
        space, results = self.model.architecture.transform, []
        for mean, spread, trial in zip(means, spreads, plan.trials, strict=True):
            observed = trial.observed(coherence)
            z_score = (mean - transform(observed, space)) / spread
            if space != "fisher":
                low, high = (untransform(mean + side * spread, space) for side in (-1, 1))
                spread = (transform(high, "fisher") - transform(low, "fisher")) / 2
            ground = describe_ground(coherence[: trial.seen], trial.dates)
            values = (z_score, untransform(mean, space), observed, spread, *ground)
            results.append(dict(zip(self.layers, values, strict=True)))
        return results

    def rehearsed(self, rehearsals: Sequence[Sighting]) -> "Method":
        return replace(self, habits=evidence.measure_habits(rehearsals))

    def judge(self, layers: Layers, weather: np.ndarray) -> Judgement:
        return evidence.judge(layers, weather, self.habits)

    def imagined(self, event: Sequence[Sighting], seed: int) -> list[Sighting]:
        random = np.random.default_rng(seed)
        return [
            (each | {"observed": evidence.imagine_undamaged(each, day, self.habits, random)}, day)
            for each, day in event
        ]
