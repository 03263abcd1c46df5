"""``dpm generate-map``: from a stack and an event to a calibrated damage map."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dpm.core.atomic import PathLike, atomic_output, refuse_existing, staged_outputs
from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.core.scheduler import active_client
from dpm.detect.methods import Evidence, Published
from dpm.detect.trials import Plan
from dpm.detect.verdict import describe_scene
from dpm.pipeline.choices import choose_method, make_plans, refuse_hindsight
from dpm.pipeline.rehearsal import Rehearsed, rehearse
from dpm.pipeline.series import write_series
from dpm.pipeline.tiles import score_stack, scratch_space
from dpm.products.geotiff import map_paths, open_map, write_map
from dpm.stack.geocode import geocode
from dpm.stack.pairs import EventTime, Selection, choose_pairs, pair_label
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
    if active_client() is None:  # a cluster's workers each look for their own
        device = resolve_device(device)
    stack = open_stack(stack)
    selection = choose_pairs(stack, event=event, pair=pair)
    choice = choose_method(method, model, device=device, transform=transform, seed=seed)
    if series is not None:
        _check_series(series, method)
    refuse_hindsight(choice, stack, selection)
    sample_plan, plan = make_plans(choice, stack, selection)
    log.info(
        "Event pair: %s (%d days). Earlier pairs read: %d, up to %s.",
        pair_label(stack, selection.event),
        plan.trials[0].days,
        len(plan.pairs) - 1,
        pair_label(stack, plan.pairs[-2]),
    )
    with ExitStack() as held:
        if series is not None:
            series = held.enter_context(atomic_output(series, overwrite=overwrite))
        if scratch is None and output is not None:
            # Beside the output: a temporary folder may be small, in memory or on one host only.
            scratch = held.enter_context(staged_outputs(Path(output).parent, overwrite=False))
        space = held.enter_context(scratch_space(scratch))
        rehearsed = rehearse(stack, choice.method, sample_plan, seed=seed)
        distant = device != "cpu" or "://" in stack.encoding.get("source", "")
        result, loss = score_stack(
            stack, rehearsed.method, plan, rehearsed.calibration, space, large_reads=distant
        )
        result.attrs = _tags(stack, selection, plan, rehearsed, loss) | {
            "method": method,
            "model": choice.model_name,
            "command": command,
        }
        log.info("%s\n%s", result.attrs["calibration"], result.attrs["scene_statement"])
        if series is not None and isinstance(choice.method, Evidence | Published):
            write_series(stack, choice.method.model, plan, series, device=device)
        result = geocode(result, stack)
        if output is None:
            return result.load()
        write_map(result, output, overwrite=overwrite)
    return open_map(output)


def _check_series(series: PathLike, method: str) -> None:
    if method != "gru":
        raise InputError(f"--series saves the GRU's forecasts, which --method {method} lacks.")
    if Path(series).suffix.lower() != ".zarr" or Path(series, "coherence").exists():
        raise InputError(f"{series}: give --series a name of its own that ends in .zarr.")


def _tags(
    stack: xr.Dataset, selection: Selection, plan: Plan, rehearsed: Rehearsed, loss: float
) -> dict[str, str]:
    labels = {pair: pair_label(stack, pair) for pair in plan.pairs}
    tags = {
        "event": selection.event_time,
        "event_pair": labels[selection.event],
        "history_pairs": ",".join(labels[p] for p in selection.history if p in labels),
        "extra_pairs": ",".join(labels[p] for p in selection.extra if p in labels),
        "scene_statement": describe_scene(loss, rehearsed.losses),
        "calibration": rehearsed.description,
        "dpm_version": __version__,
    }
    if rehearsed.false_alarm_rates is not None:
        tags["false_alarm_rates"] = json.dumps(rehearsed.false_alarm_rates)
    if "median_coherence" in stack.coords:
        medians = np.round(stack["median_coherence"].values.astype(float), 3)
        tags["pair_medians"] = json.dumps({name: medians[p] for p, name in labels.items()})
    return tags
