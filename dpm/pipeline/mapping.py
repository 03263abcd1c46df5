"""``generate_map``: from a stack and an event to a calibrated damage map."""

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import xarray as xr

from dpm.core.atomic import PathLike, as_path, atomic_output, refuse_existing
from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.graphs import active_client
from dpm.core.locations import scratch_space
from dpm.core.progress import log
from dpm.detect.classification import describe_scene
from dpm.detect.hindcast import Plan
from dpm.detect.sensitivity import CELL
from dpm.geo.geocode import geocode
from dpm.pipeline.calibrate import Calibrated, CalibrationSample, cell_count
from dpm.pipeline.choices import MapSettings, choose_method, make_plans, refuse_data_leakage
from dpm.pipeline.scoring import score_stack
from dpm.pipeline.series import write_series
from dpm.products.geotiff import as_map, load_map, map_paths, open_map, write_map
from dpm.stack.pairs import EventTime, Selection, choose_pairs, event_pair
from dpm.stack.sampling import cell_coverage, sample_cells
from dpm.stack.statistics import measured
from dpm.stack.store import StackLike, open_stack
from dpm.version import __version__


def generate_map(
    stack: StackLike,
    model: Any = None,
    output: PathLike | None = None,
    *,
    event: EventTime | None = None,
    pair: str | None = None,
    method: str = "gru",
    series: PathLike | None = None,
    transform: str | None = None,
    device: str = "auto",
    seed: int = 0,
    scratch: PathLike | None = None,
    command: str = "",
    overwrite: bool = False,
) -> xr.Dataset:
    """Map ``score``, ``z_score``, ``expected``, ``observed`` and ``classes`` for one event.

    ``model`` is a trained model or its file. With ``output``, the GeoTIFFs and their styles are
    written in bounded memory and the result reads from them; without, it is held in memory.
    ``command`` is recorded in the tags. The other keywords are the options of
    ``dpm generate-map``.
    """
    refuse_existing(map_paths(output) if output is not None else [], overwrite=overwrite)
    device = device if active_client() else resolve_device(device)  # workers each find their own
    settings = MapSettings(method=method, transform=transform, device=device, seed=seed)
    stack = open_stack(stack)
    index, choice = event_pair(stack, event=event, pair=pair), choose_method(settings, model)
    if series is not None:
        _check_series(series, method)
    coherence = stack["coherence"].data
    stack, coverage = measured(stack, cell_coverage(coherence[index : index + 1], CELL))
    selection = choose_pairs(stack, event=event, pair=pair)
    refuse_data_leakage(choice, stack, selection)
    hindcasts, plan = make_plans(choice, stack, selection)
    labels, (target,) = stack["pair"].values, plan.targets
    log.info(
        "Event pair: %s (%d days). Earlier pairs read: %d, up to %s.",
        *(labels[index], target.days, target.seen, labels[plan.pairs[target.seen - 1]]),
    )
    shape = coherence.shape[1:]
    count = cell_count(shape, choice.method, hindcasts)
    cells = sample_cells(coverage, shape, size=CELL, count=count, seed=seed)
    sample = CalibrationSample(
        hindcasts, labels[hindcasts.pairs].tolist(), hindcasts.target_of(index), shape, cells
    )
    with ExitStack() as held:
        if series is not None:
            series = held.enter_context(atomic_output(series, overwrite=overwrite))
        # Beside the output: a temporary folder may be small, in memory or on one host only.
        space = held.enter_context(scratch_space(scratch or (output and Path(output).parent)))
        layers, calibrated, loss = score_stack(
            coherence, choice.method, plan, sample, settings, space
        )
        tags = _tags(stack, selection, plan, calibrated, loss)
        tags |= {"method": method, "model": choice.model_name, "command": command}
        tags["settings"] = json.dumps(asdict(settings))
        log.info("%s\n%s", tags["calibration"], tags["scene_statement"])
        if series is not None and choice.forecaster:
            write_series(stack, choice.forecaster, plan.pairs, series, device=device)
        result = as_map(*geocode(layers, stack), tags)
        if output is None:
            return load_map(result)
        write_map(result, output, overwrite=overwrite)
    return open_map(output)


def _check_series(series: PathLike, method: str) -> None:
    if method != "gru":
        raise InputError(f"`series` saves the GRU's forecasts, which `method={method!r}` lacks.")
    if Path(series).suffix.lower() != ".zarr" or (as_path(series) / "coherence").exists():
        raise InputError(f"{series}: give `series` a name of its own that ends in .zarr.")


def _tags(
    stack: xr.Dataset, selection: Selection, plan: Plan, calibrated: Calibrated, loss: float
) -> dict[str, str]:
    labels = {pair: str(stack["pair"].values[pair]) for pair in plan.pairs}
    medians = stack["median_coherence"].values.round(3)
    tags = {
        "event": str(selection.event_time or ""),
        "event_pair": labels[selection.event],
        "history_pairs": ",".join(labels[p] for p in selection.history if p in labels),
        "extra_pairs": ",".join(labels[p] for p in selection.extra if p in labels),
        "pair_medians": json.dumps({label: medians[p] for p, label in labels.items()}),
        "scene_statement": describe_scene(loss, calibrated.losses),
        "calibration": calibrated.description,
        "dpm_version": __version__,
    }
    if calibrated.false_alarm_rates is not None:
        tags["false_alarm_rates"] = json.dumps(calibrated.false_alarm_rates)
    return tags
