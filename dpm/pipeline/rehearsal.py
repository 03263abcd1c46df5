"""Calibration on the stack being scored: earlier pairs, judged as if each were the event."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from dpm.core.errors import InputError
from dpm.core.scheduler import run_tasks
from dpm.detect import weather
from dpm.detect.calibration import Calibration, false_alarm_rates, mirrored
from dpm.detect.evidence import Layers
from dpm.detect.ground import CELL
from dpm.detect.methods import Method, Published, Sighting
from dpm.detect.trials import Plan
from dpm.stack.grid import Window
from dpm.stack.sampling import read_patches, sample_windows

_AREA_SHARE = 1 / 32
_LEAST_JUDGED = 300  # cells times pairs: over a million pixels, enough to place one in 10,000
_MOST_JUDGED = 1500
_MOST_READ = 12_000  # cells times pairs: 200 MB
_LEAST_CELLS = 6
_TUNING_CELLS = 100

Rehearsal = list[Sighting]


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
    """Run ``plan``, whose last trial is the event, on cells sampled across the stack."""
    shape = (stack.sizes["y"], stack.sizes["x"])
    count = _cell_count(shape, method, plan)
    cells = sample_windows(stack, plan.pairs, size=CELL, count=count, seed=seed)
    patches = read_patches(stack, plan.pairs, cells, size=CELL)
    method = method.prepared(patches, plan)
    items = list(zip(cells, patches, strict=True))
    by_cell = run_tasks(partial(_forecast, method, plan), items, "Rehearsing")
    del items, patches
    by_trial = [list(layers) for layers in zip(*by_cell, strict=True)]
    *earlier, event = run_tasks(partial(_with_weather, shape, cells), by_trial, "Rehearsing")
    earlier = [trial for trial in earlier if _has_data(trial[0])]
    if not earlier and (method.judge_halo or not _has_data(event[0])):
        raise InputError(
            "Too few pre-event pairs cover the same ground to calibrate the map. Add earlier "
            "pairs, or use --method ccd, which needs one that overlaps the event pair."
        )
    rehearsals = [rehearsal for rehearsal, _ in earlier or [event]]
    known = [part for rehearsal in rehearsals for part in rehearsal if _has_data([part])]
    chosen = np.random.default_rng(seed).permutation(len(known))[:_TUNING_CELLS]
    method = method.rehearsed([known[index] for index in chosen])
    # Earlier pairs cannot vouch for weather worse than any of theirs.
    rehearsals.append(method.imagined(event[0], seed))
    *rankings, imagined = run_tasks(partial(_rank, method), rehearsals, "Calibrating")
    undamaged = np.concatenate(rankings) if earlier else mirrored(rankings[0])
    return Rehearsed(
        method,
        Calibration.fit(undamaged, method.least_spread, imagined),
        [loss for _, loss in earlier],
        false_alarm_rates(rankings),
        _describe(plan, len(earlier), len(undamaged)),
    )


def _cell_count(shape: tuple[int, int], method: Method, plan: Plan) -> int:
    wanted = _AREA_SHARE * shape[0] * shape[1] / CELL**2
    if not isinstance(method, Published):  # whose network is too slow to run twice over a town
        wanted = max(wanted, _LEAST_JUDGED / len(plan.trials))
    most = min(_MOST_JUDGED / len(plan.trials), _MOST_READ / len(plan.pairs))
    return max(round(min(wanted, most)), _LEAST_CELLS)


def _forecast(method: Method, plan: Plan, item: tuple[Window, np.ndarray]) -> list[Layers]:
    (rows, columns), patch = item
    coherence = patch[:, : rows.stop - rows.start, : columns.stop - columns.start]
    return method.forecast(coherence, plan, (rows.start, columns.start))


def _with_weather(
    shape: tuple[int, int], cells: list[Window], layers: list[Layers]
) -> tuple[Rehearsal, float]:
    sums = weather.no_sums(shape)
    for cell, each in zip(cells, layers, strict=True):
        weather.place(sums, cell, weather.gather(each))
    field = weather.Weather.of(sums)
    return list(zip(layers, map(field.at, cells), strict=True)), weather.mean_loss(sums)


def _has_data(rehearsal: Rehearsal) -> bool:
    return any(np.isfinite(layers["z_score"]).any() for layers, _ in rehearsal)


def _rank(method: Method, rehearsal: Rehearsal) -> np.ndarray:
    rankings = np.concatenate(
        [[], *(method.judge(*part).ranking.ravel() for part in rehearsal)], dtype="f4"
    )
    return rankings[np.isfinite(rankings)]


def _describe(plan: Plan, count: int, pixels: int) -> str:
    if not count:
        return (
            "No earlier pair could be scored, so the scale comes from the event pair's own gains "
            "of coherence, mirrored. False alarms may exceed their stated rate."
        )
    text = f"Calibrated on {count} pre-event pair{'s' * (count > 1)} ({pixels:,} pixel values), "
    text += "each scored as if it spanned the event."
    if any(len(trial.rows) > 1 for trial in plan.trials):
        text += " Chains of shorter pairs stood in for pairs as long as the event pair."
    if count < 5:
        text += " With so few, false alarms on any one date may differ from their stated rate."
    return text
