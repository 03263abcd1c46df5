"""Calibration on the stack being scored: earlier pairs, judged as if each were the event."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from dpm.core.errors import InputError
from dpm.core.scheduler import run_tasks
from dpm.detect import weather
from dpm.detect.calibration import Calibration, eventful, false_alarm_rates, mirrored
from dpm.detect.evidence import Layers
from dpm.detect.ground import CELL
from dpm.detect.methods import Method, Published, Sighting
from dpm.detect.trials import Plan
from dpm.stack.grid import Window
from dpm.stack.pairs import pair_label
from dpm.stack.sampling import read_patches, sample_windows

_AREA_SHARE = 1 / 32
# The next three count cells times pairs.
_LEAST_READ = 1500  # a short history has few dates to rehearse, so it gets more ground
_MOST_READ = 12_000  # 200 MB
_MOST_JUDGED = 1500
_LEAST_CELLS = 6
_TUNING_CELLS = 100


@dataclass(frozen=True)
class Rehearsed:
    method: Method
    """Ready for this scene."""
    calibration: Calibration
    losses: list[float]
    """Each earlier pair's loss across the sample."""
    false_alarm_rates: list[float] | None
    description: str


def rehearse(stack: xr.Dataset, method: Method, plan: Plan, *, seed: int) -> Rehearsed:
    """Run ``plan``, whose last trial is the event, on cells sampled across the event pair."""
    method, (*earlier, event) = _forecast_sample(stack, method, plan, seed)
    earlier = [each for each in earlier if _has_data(each.cells)]
    if not _has_data(event.cells):
        raise InputError(
            f"The event pair {event.label} and the pairs before it cover different ground, so no "
            "pixel can be scored. Add earlier pairs of the same frame."
        )
    if not earlier and not method.symmetric:
        raise InputError(
            "Calibration needs two pre-event pairs, with different end dates, on the ground that "
            "the event pair covers. Add earlier pairs, or use --method ccd, which needs one."
        )
    judged = [each.cells for each in earlier or [event]]
    known = [cell for cells in judged for cell in cells if _has_data([cell])]
    chosen = np.random.default_rng(seed).permutation(len(known))[:_TUNING_CELLS]
    method = method.rehearsed([known[index] for index in chosen])
    # Earlier pairs cannot vouch for weather worse than any of theirs.
    judged.append(method.imagined(event.cells, seed))
    *rankings, imagined = run_tasks(partial(_rank, method), judged, "Calibrating")
    odd = eventful(rankings, method.least_spread)
    rankings = [each for index, each in enumerate(rankings) if index not in odd]
    undamaged = np.concatenate(rankings) if earlier else mirrored(rankings[0])
    return Rehearsed(
        method,
        Calibration.fit(undamaged, method.least_spread, imagined),
        [each.loss for each in earlier],
        false_alarm_rates(rankings),
        _describe(plan, len(earlier) - len(odd), len(undamaged), [earlier[i].label for i in odd]),
    )


class _Forecasted(NamedTuple):
    """One trial, over the whole sample."""

    label: str
    cells: list[Sighting]
    loss: float


def _forecast_sample(
    stack: xr.Dataset, method: Method, plan: Plan, seed: int
) -> tuple[Method, list[_Forecasted]]:
    shape = (stack.sizes["y"], stack.sizes["x"])
    count = _cell_count(shape, method, plan)
    cells = sample_windows(stack, plan.pairs[-1:], size=CELL, count=count, seed=seed)
    patches = read_patches(stack, plan.pairs, cells, size=CELL)
    method = method.prepared(patches, plan)
    by_cell = run_tasks(
        partial(_forecast, method, plan), zip(cells, patches, strict=True), "Checking earlier pairs"
    )
    del patches
    trials = []
    for trial, layers in zip(plan.trials, zip(*by_cell, strict=True), strict=True):
        sums = weather.no_sums(shape)
        for cell, each in zip(cells, layers, strict=True):
            weather.place(sums, cell, weather.gather(each))
        sightings = list(zip(layers, map(weather.Weather.of(sums).at, cells), strict=True))
        label = "+".join(pair_label(stack, plan.pairs[row]) for row in trial.rows)
        trials.append(_Forecasted(label, sightings, weather.mean_loss(sums)))
    return method, trials


def _cell_count(shape: tuple[int, int], method: Method, plan: Plan) -> int:
    wanted = _AREA_SHARE * shape[0] * shape[1] / CELL**2
    if not isinstance(method, Published):  # whose network is too slow to run twice over a town
        wanted = max(wanted, _LEAST_READ / len(plan.pairs))
    most = min(_MOST_JUDGED / len(plan.trials), _MOST_READ / len(plan.pairs))
    return max(round(min(wanted, most)), _LEAST_CELLS)


def _forecast(method: Method, plan: Plan, item: tuple[Window, np.ndarray]) -> list[Layers]:
    (rows, columns), patch = item
    coherence = patch[:, : rows.stop - rows.start, : columns.stop - columns.start]
    return method.forecast(coherence, plan, (rows.start, columns.start))


def _has_data(cells: list[Sighting]) -> bool:
    return any(np.isfinite(layers["z_score"]).any() for layers, _ in cells)


def _rank(method: Method, cells: list[Sighting]) -> np.ndarray:
    parts = (method.judge(*cell).ranking.ravel() for cell in cells)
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
    if any(len(trial.rows) > 1 for trial in plan.trials):
        text += " Chains of shorter pairs stood in for pairs as long as the event pair."
    if set_aside:
        text += f" Set aside as showing local damage of their own: {', '.join(set_aside)}."
    if count < 5:
        text += " With so few, false alarms on any one date may differ from their stated rate."
    return text
