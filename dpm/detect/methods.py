"""Ways to say what coherence was expected, and to rank what was observed against it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from dpm.detect import evidence
from dpm.detect.evidence import SEVERE_REMAINDER, Judgement, Layers, Undamaged
from dpm.detect.ground import describe_ground
from dpm.detect.trials import Plan
from dpm.forecast.inference import forecast
from dpm.forecast.model import Model
from dpm.forecast.transforms import transform, untransform

Origin = tuple[int, int]

_SCALE_RANGE = (0.4, 2.0)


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
    least_spread: ClassVar[float] = 0.1
    """The least change of ranking that is worth a unit of score."""

    def prepared(self, cells: np.ndarray, plan: Plan) -> "Method":
        """The method, ready to forecast this scene, given its (cells, pairs, rows, columns)."""
        return self

    @abstractmethod
    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        """The ``layers`` of each trial, from the plan's pairs as (pairs, rows, columns)."""

    def rehearsed(self, rehearsals: Sequence[tuple[Layers, np.ndarray]]) -> "Method":
        """The method, ready to judge this scene, given layers and weather from before the event."""
        return self

    def judge(self, layers: Layers, weather: np.ndarray) -> Judgement:
        return Judgement(layers["z_score"], layers["z_if_severe"], weather)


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
    steady_reference: float = evidence.STEADY_RANGE[1]
    scale: float = 1.0
    """The part of the forecast's σ that remains once the weather is known."""

    layers = ("z_score", "expected", "observed", "spread", "level", "sensitivity")
    judge_halo = evidence.HALO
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

    def rehearsed(self, rehearsals: Sequence[tuple[Layers, np.ndarray]]) -> "Method":
        drops, steadiness = [], []
        for layers, weather in rehearsals:
            drop = Undamaged.of(layers, weather).drop(layers["observed"])
            drops.append(drop[np.isfinite(drop) & (layers["expected"] > 0.4)])
            steadiness.append(evidence.steadiness(layers["level"]).ravel())
        coherent = np.concatenate(drops)
        low, high = np.quantile(coherent, [0.16, 0.84]) if len(coherent) > 100 else (-1, 1)
        return replace(
            self,
            steady_reference=evidence.steady_reference(np.concatenate(steadiness)),
            scale=float(np.clip((high - low) / 2, *_SCALE_RANGE)),
        )

    def judge(self, layers: Layers, weather: np.ndarray) -> Judgement:
        undamaged = Undamaged.of(layers, weather, self.scale)
        return evidence.judge(layers, undamaged, self.steady_reference)
