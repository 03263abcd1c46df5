"""``train``: fit the forecaster to pixels sampled across a stack."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dpm.core.atomic import PathLike, refuse_existing
from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.detect.hindcast import Calendar
from dpm.forecast.model import Model, check_model_name
from dpm.forecast.settings import preset_settings
from dpm.geo.geocode import footprint
from dpm.stack.pairs import EventTime, pair_dates, pre_event_pairs
from dpm.stack.sampling import sample_patches
from dpm.stack.statistics import measured
from dpm.stack.store import StackLike, open_stack

MIN_PAIRS = 3
_MAX_PAIRS = 240  # the default preset learns nothing more from older ones
_PATCHES = 100


def train(
    stack: StackLike,
    output: PathLike | None = None,
    *,
    event: EventTime | None = None,
    pair: str | None = None,
    preset: str = "default",
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """Train on the pairs that end before ``event``, or on every pair if none is given.

    ``options`` change the preset: ``hidden_size``, ``layers``, ``decoder_size``,
    ``decoder_layers``, ``transform``, ``epochs``, ``batch_size``, ``learning_rate``,
    ``schedule``, ``clip_norm``, ``pixels`` and ``held_out``.
    """
    if output is not None:
        check_model_name(output)
        refuse_existing([output], overwrite=overwrite)
    device = resolve_device(device)
    settings = preset_settings(preset, device, **options)
    (stack,) = measured(open_stack(stack))
    history, extra = pre_event_pairs(stack, event=event, pair=pair)
    networks = preset == "default"  # the paper reads sequential pairs alone
    pairs = sorted(history + extra)[-_MAX_PAIRS:] if networks else list(history)
    calendar = Calendar.of(stack)
    if len(pairs) < MIN_PAIRS or len(set(calendar.ends[pairs])) < 2:
        instead = ", or map with `method='ccd'`, which needs one and no model" if pairs else ""
        raise InputError(
            f"Training needs {MIN_PAIRS} or more {'' if networks else 'consecutive '}pre-event "
            f"pairs that do not all end on one day, and the stack has {len(pairs)}. Add earlier "
            f"pairs{instead}."
        )
    last_date = pair_dates(stack)[pairs[-1]].end
    series = _sample_series(stack, pairs, settings.pixels, seed)
    sampled = f"{series.shape[1]:,} pixels of {len(pairs)} pairs"
    log.info("Training on %s that end by %s, on %s.", sampled, last_date.day, device)
    from dpm.forecast.training import fit_forecaster

    days, ends = calendar.days[pairs], calendar.ends[pairs]
    model = fit_forecaster(series, days, ends, settings, device=device, seed=seed)
    log.info("Held-out loss: %.3f nats a forecast.", model.training["held_out_loss"])
    record = {"footprint": footprint(stack), "last_date": str(last_date)}
    model = replace(model, training=model.training | record)
    return model if output is None else model.save(output, overwrite=overwrite)


def _sample_series(stack: xr.Dataset, pairs: list[int], pixels: int, seed: int) -> np.ndarray:
    """Coherence as (pairs, pixels), for pixels with a value and a later one to forecast."""
    size = math.ceil(math.sqrt(1.25 * pixels / _PATCHES))
    patches = sample_patches(stack, pairs, size=size, count=_PATCHES, seed=seed)
    usable = np.argwhere(np.isfinite(patches).sum(axis=1) >= 2)
    patch, row, column = np.random.default_rng(seed).permutation(usable)[:pixels].T
    return np.ascontiguousarray(patches[patch, :, row, column].T)
