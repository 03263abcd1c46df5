"""Scoring a whole stack, in two passes over its tiles.

The first reads the stack, forecasts it and draws the calibration sample. Regional decorrelation
and the calibration need the whole scene, so the forecasts wait in scratch space: in one graph,
dask would hold every tile. The second pass scores each tile, with a halo from its neighbours.
"""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from dpm.core.devices import resolve_device
from dpm.core.graphs import compute
from dpm.core.locations import Location
from dpm.core.progress import log
from dpm.core.tiles import TILE, Window, map_tiles, on_tiles, windows
from dpm.detect import regional
from dpm.detect.classification import score_and_classify
from dpm.detect.hindcast import Plan
from dpm.detect.methods import Method
from dpm.detect.sensitivity import CELL
from dpm.pipeline.calibrate import Calibrated, CalibrationSample, calibrate
from dpm.pipeline.choices import MapSettings
from dpm.products.geotiff import LAYERS
from dpm.stack.sampling import patch_tasks, select_pairs, stack_patches
from dpm.stack.stored import StoredArray

_STRIP_VALUES = 1 << 21  # 8 MB of coherence at a time stays in the CPU's cache


def score_stack(
    coherence: da.Array,
    method: Method,
    plan: Plan,
    sample: CalibrationSample,
    settings: MapSettings,
    scratch: Location,
) -> tuple[da.Array, Calibrated, float]:
    """The map's :data:`LAYERS`, which read from ``scratch``; their calibration; the mean loss."""
    drawing = patch_tasks(select_pairs(coherence, sample.plan.pairs), sample.cells)
    coherence, patches = select_pairs(coherence, plan.pairs), list[np.ndarray]()
    if method.needs_fitting:  # it reads few pairs, so those can wait while it is fitted
        coherence, patches = checkpoint(coherence, scratch / "pairs", "Sampling", drawing)
        cells = stack_patches(list(patches), (len(sample.plan.pairs), *sample.shape), CELL)
        method, drawing = method.fitted(cells, sample.plan, sample.plan.targets[sample.event]), []
    forecast = partial(_forecast, method, plan, settings.device)
    fields = map_tiles(forecast, coherence, layers=len(method.fields), halo=method.forecast_halo)
    summing = on_tiles(partial(_summarise, method), TILE, fields)
    fields, results = checkpoint(fields, scratch / "fields", "Forecasting", summing + drawing)
    parts, observed, scored = zip(*results[: len(summing)], strict=True)
    calibrated = calibrate(method, sample, patches or results[len(summing) :], seed=settings.seed)
    if sum(scored) < 0.9 * sum(observed):
        unscored = 100 * (1 - sum(scored) / sum(observed))
        log.warning("%.0f%% of the event pair has no earlier coherence, so no score.", unscored)
    sums = regional.scene_sums(sample.shape, windows(sample.shape, TILE), parts)
    score = partial(_score, calibrated, regional.RegionalDecorrelation.of(sums))
    layers = map_tiles(score, fields, layers=len(LAYERS), halo=method.statistic_halo)
    return layers, calibrated, regional.mean_loss(sums)


def checkpoint(
    array: da.Array, location: Location, description: str, others: list[Delayed]
) -> tuple[da.Array, list[Any]]:
    """``array`` stored and opened again, and the results of ``others``, from the same pass."""
    stored = StoredArray(location, array.shape, "<f4")
    writing = stored.write_tasks(array)
    results = compute(writing + others, description)
    written = [chunk for chunks in results[: len(writing)] for chunk in chunks]
    return stored.to_dask(written), results[len(writing) :]


def _forecast(
    method: Method, plan: Plan, device: str, window: Window, coherence: np.ndarray
) -> np.ndarray:
    (target,) = plan.targets
    missing, (pairs, rows, columns) = np.isnan(target.observed(coherence)), coherence.shape
    result = np.full((len(method.fields), rows, columns), np.nan, np.float32)
    in_strips = not method.forecast_halo and resolve_device(device) == "cpu"
    height = max(_STRIP_VALUES // (pairs * columns * CELL), 1) * CELL if in_strips else rows
    for strip, _ in windows(missing.shape, height, columns):
        if not missing[strip].all():
            origin = window[0].start + strip.start, window[1].start
            (fields,) = method.forecast(np.ascontiguousarray(coherence[:, strip]), plan, origin)
            fields["expected"] = np.where(missing[strip], np.float32(np.nan), fields["expected"])
            result[:, strip] = [fields[name] for name in method.fields]
    return result


def _summarise(method: Method, _: Window, values: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A tile's regional sums, and how many of its pixels are observed and how many forecast."""
    fields = dict(zip(method.fields, values, strict=True))
    observed, scored = (int(np.isfinite(fields[name]).sum()) for name in ("observed", "z_score"))
    return regional.gather(fields), observed, scored


def _score(
    calibrated: Calibrated,
    region: regional.RegionalDecorrelation,
    window: Window,
    values: np.ndarray,
) -> np.ndarray:
    fields = dict(zip(calibrated.method.fields, values, strict=True))
    if np.isnan(fields["observed"]).all():
        return np.full((len(LAYERS), *values.shape[1:]), np.nan, np.float32)
    statistic = calibrated.method.statistic(fields, region.at(window))
    fields["score"], fields["classes"] = score_and_classify(statistic, calibrated.calibration)
    return np.stack([fields[name] for name in LAYERS], dtype=np.float32)
