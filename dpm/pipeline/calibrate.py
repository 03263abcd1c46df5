"""Calibration on the stack being scored: earlier pairs, hindcast on a sample of its cells."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import dask
import numpy as np

from dpm.core.errors import InputError
from dpm.core.graphs import compute
from dpm.core.tiles import Window
from dpm.detect import regional
from dpm.detect.calibration import Calibration, eventful, false_alarm_rates, mirrored
from dpm.detect.evidence import Fields
from dpm.detect.hindcast import Plan
from dpm.detect.methods import Method, SampleCell
from dpm.detect.sensitivity import CELL

_AREA_SHARE = 1 / 32
_MAX_READ = 12_000  # cells times pairs: 200 MB
_MAX_RANKED = 1500  # cells times target pairs
_MIN_CELLS = 6
_TUNING_CELLS = 100


@dataclass(frozen=True)
class CalibrationSample:
    """Where in a stack of ``shape`` to carry out a plan, whose pairs have ``labels``."""

    plan: Plan
    labels: list[str]
    event: int
    """The position of the event pair among the plan's targets."""
    shape: tuple[int, int]
    cells: list[Window]


@dataclass(frozen=True)
class Calibrated:
    method: Method
    """Ready for this scene."""
    calibration: Calibration
    losses: list[float]
    """Each earlier pair's loss across the sample."""
    false_alarm_rates: list[float] | None
    description: str


class _Forecasted(NamedTuple):
    """One target pair, over the whole sample."""

    label: str
    cells: list[SampleCell]
    loss: float


def cell_count(shape: tuple[int, int], method: Method, plan: Plan) -> int:
    wanted = max(_AREA_SHARE * shape[0] * shape[1] / CELL**2, method.min_sample / len(plan.pairs))
    most = min(_MAX_RANKED / len(plan.targets), _MAX_READ / len(plan.pairs))
    return max(round(min(wanted, most)), _MIN_CELLS)


def calibrate(
    method: Method, sample: CalibrationSample, patches: list[np.ndarray], *, seed: int
) -> Calibrated:
    """``patches`` hold the plan's pairs in each of the sample's cells."""
    earlier = _forecast_sample(method, sample, patches)
    event = earlier.pop(sample.event)
    earlier = [each for each in earlier if _has_data(each.cells)]
    if not _has_data(event.cells):
        raise InputError(
            f"The event pair {event.label} and the pairs before it cover different ground, so no "
            "pixel can be scored. Add earlier pairs of the same frame."
        )
    if not earlier and not method.symmetric:
        raise InputError(
            "Calibration needs two pre-event pairs, with different end dates, on the ground that "
            "the event pair covers. Add earlier pairs, or use `method='ccd'`, which needs one."
        )
    ranked = [each.cells for each in earlier or [event]]
    known = [cell for cells in ranked for cell in cells if _has_data([cell])]
    chosen = np.random.default_rng(seed).permutation(len(known))[:_TUNING_CELLS]
    method = method.tuned([known[index] for index in chosen])
    # Earlier pairs cannot vouch for regional decorrelation worse than any of theirs.
    ranked.append(method.simulated_null(event.cells, seed))
    tasks = [dask.delayed(partial(_rank, method, cells))() for cells in ranked]
    *rankings, null = compute(tasks, "Calibrating")
    odd = eventful(rankings, method.min_std)
    rankings = [each for index, each in enumerate(rankings) if index not in odd]
    undamaged = np.concatenate(rankings) if earlier else mirrored(rankings[0])
    set_aside = [earlier[index].label for index in odd]
    return Calibrated(
        method,
        Calibration.fit(undamaged, method.min_std, null),
        [each.loss for each in earlier],
        false_alarm_rates(rankings),
        _describe(sample.plan, len(earlier) - len(odd), len(undamaged), set_aside),
    )


def _forecast_sample(
    method: Method, sample: CalibrationSample, patches: list[np.ndarray]
) -> list[_Forecasted]:
    plan, cells, forecasted = sample.plan, sample.cells, []
    tasks = [
        dask.delayed(partial(method.forecast, patch, plan, (rows.start, columns.start)))()
        for patch, (rows, columns) in zip(patches, cells, strict=True)
    ]
    by_target: list[tuple[Fields, ...]] = list(zip(*compute(tasks, "Hindcasting"), strict=True))
    for target, fields in zip(plan.targets, by_target, strict=True):
        sums = regional.scene_sums(sample.shape, cells, map(regional.gather, fields))
        regions = map(regional.RegionalDecorrelation.of(sums).at, cells)
        label = "+".join(sample.labels[row] for row in target.rows)
        own = list(zip(fields, regions, strict=True))
        forecasted.append(_Forecasted(label, own, regional.mean_loss(sums)))
    return forecasted


def _has_data(cells: list[SampleCell]) -> bool:
    return any(np.isfinite(fields["z_score"]).any() for fields, _ in cells)


def _rank(method: Method, cells: list[SampleCell]) -> np.ndarray:
    parts = (method.statistic(*cell).ranking.ravel() for cell in cells)
    rankings = np.concatenate([np.empty(0, np.float32), *parts])
    return rankings[np.isfinite(rankings)]


def _describe(plan: Plan, count: int, pixels: int, set_aside: list[str]) -> str:
    if not count:
        return (
            "No earlier pair could be scored, so the scale comes from the event pair's own gains "
            "of coherence, mirrored. False alarms may exceed their stated rate."
        )
    text = f"Calibrated on {count} pre-event pair{'s' * (count > 1)} ({pixels:,} pixel values), "
    text += "each scored as if it spanned the event."
    if any(len(target.rows) > 1 for target in plan.targets):
        text += " Chains of shorter pairs stood in for pairs as long as the event pair."
    if set_aside:
        text += f" Set aside as showing local damage of their own: {', '.join(set_aside)}."
    if count < 5:
        text += " With so few, false alarms on any one date may differ from their stated rate."
    return text
