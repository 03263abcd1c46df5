"""Ways to say what coherence was expected, and to rank what was observed against it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from dpm.detect import evidence
from dpm.detect.evidence import SEVERE_REMAINDER, Fields, SceneStatistics, Statistic
from dpm.detect.hindcast import Calendar, Plan, Target
from dpm.detect.sensitivity import level_and_sensitivity
from dpm.forecast.inference import forecast
from dpm.forecast.model import Model
from dpm.forecast.transforms import transform, untransform
from dpm.stack.pairs import Selection

Origin = tuple[int, int]
SampleCell = tuple[Fields, np.ndarray]
"""A cell's fields in one pair, and its regional decorrelation."""


class Method(ABC):
    """Works on a window in two steps, between which regional decorrelation is measured.

    Unless a method says otherwise, a pixel is ranked by its z-score alone.
    """

    fields: ClassVar[tuple[str, ...]] = ("z_score", "expected", "observed", "z_detectability")
    forecast_halo: ClassVar[int] = 0
    statistic_halo: ClassVar[int] = 0
    min_seen: ClassVar[int] = 1
    """Earlier pairs without which it cannot forecast."""
    memory: ClassVar[int | None] = None
    """How many of the latest earlier pairs it reads, if not all."""
    symmetric: ClassVar[bool] = True
    """Whether gains of coherence mirror losses in its ranking, as in a z-score."""
    min_std: ClassVar[float] = 0.1
    """The least change of ranking that is worth a unit of score."""
    needs_fitting: ClassVar[bool] = False
    """Whether it can forecast only once :meth:`fitted` to a sample of the scene."""
    min_sample: ClassVar[int] = 1500
    """Cells times pairs: a short history has few dates to hindcast, so it gets more ground."""

    def history(self, calendar: Calendar, selection: Selection) -> list[int]:
        """The pre-event pairs that it reads, oldest first."""
        return list(selection.history)

    def fitted(self, cells: np.ndarray, plan: Plan, event: Target) -> "Method":
        """The method, ready to forecast this scene, given its (cells, pairs, rows, columns)."""
        return self

    @abstractmethod
    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Fields]:
        """The ``fields`` of each target, from the plan's pairs as (pairs, rows, columns)."""

    def tuned(self, hindcasts: Sequence[SampleCell]) -> "Method":
        """The method, ready to rank this scene, given cells from before the event."""
        return self

    def statistic(self, fields: Fields, regional: np.ndarray) -> Statistic:
        return Statistic(fields["z_score"], fields["z_detectability"], regional)

    def simulated_null(self, event: Sequence[SampleCell], seed: int) -> list[SampleCell]:
        """The event pair as it might have been without damage, if the method can say."""
        return []


def gaussian_fields(mean: np.ndarray, std: np.ndarray, observed: np.ndarray, space: str) -> Fields:
    """The usual fields, for a Gaussian forecast of transformed coherence."""
    expected = untransform(mean, space)
    return {
        "z_score": (mean - transform(observed, space)) / std,
        "expected": expected,
        "observed": observed,
        "z_detectability": (mean - transform(expected * SEVERE_REMAINDER, space)) / std,
    }


def linear_fields(expected: np.ndarray, std: np.ndarray | float, observed: np.ndarray) -> Fields:
    """The usual fields, for a forecast of coherence itself."""
    return {
        "z_score": (expected - observed) / std,
        "expected": expected,
        "observed": observed,
        "z_detectability": expected * (1 - SEVERE_REMAINDER) / std,
    }


@dataclass(frozen=True)
class Published(Method):
    """The z-score against the GRU's forecast, as in the paper."""

    model: Model
    device: str

    min_sample = 0  # its network is too slow to run twice over a town

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Fields]:
        means, stds = forecast(self.model, coherence, plan.timeline(), device=self.device)
        space = self.model.architecture.transform
        return [
            gaussian_fields(mean, std, target.observed(coherence), space)
            for mean, std, target in zip(means, stds, plan.targets, strict=True)
        ]


@dataclass(frozen=True)
class Evidence(Method):
    """The GRU's forecast, weighed with the region, the ground and the neighbours."""

    model: Model
    device: str
    scene: SceneStatistics = field(default_factory=SceneStatistics)

    fields = ("z_score", "expected", "observed", "std", "level", "sensitivity")
    statistic_halo = evidence.HALO
    symmetric = False
    min_std = 1.0

    def history(self, calendar: Calendar, selection: Selection) -> list[int]:
        return sorted([*selection.history, *calendar.no_longer(selection.extra, selection.event)])

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Fields]:
        means, stds = forecast(self.model, coherence, plan.timeline(), device=self.device)
        space, results = self.model.architecture.transform, []
        for mean, std, target in zip(means, stds, plan.targets, strict=True):
            observed = target.observed(coherence)
            z_score = (mean - transform(observed, space)) / std
            if space != "fisher":
                low, high = (untransform(mean + side * std, space) for side in (-1, 1))
                std = (transform(high, "fisher") - transform(low, "fisher")) / 2
            ground = level_and_sensitivity(coherence[: target.seen], target.dates)
            values = (z_score, untransform(mean, space), observed, std, *ground)
            results.append(dict(zip(self.fields, values, strict=True)))
        return results

    def tuned(self, hindcasts: Sequence[SampleCell]) -> "Method":
        return replace(self, scene=evidence.measure_scene(hindcasts))

    def statistic(self, fields: Fields, regional: np.ndarray) -> Statistic:
        return evidence.statistic(fields, regional, self.scene)

    def simulated_null(self, event: Sequence[SampleCell], seed: int) -> list[SampleCell]:
        random = np.random.default_rng(seed)
        return [
            (each | {"observed": evidence.simulate_null(each, region, self.scene, random)}, region)
            for each, region in event
        ]
