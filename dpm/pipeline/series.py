"""The forecast of every step: for one pixel, or for a whole stack."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from dpm.core.errors import InputError
from dpm.core.graphs import compute, load
from dpm.detect.hindcast import Calendar
from dpm.forecast.inference import forecast
from dpm.forecast.model import Model, ModelLike, load_model
from dpm.forecast.timeline import Timeline
from dpm.forecast.transforms import transform, untransform
from dpm.geo.geocode import locate
from dpm.geo.grid import coords_of, grid_of
from dpm.pipeline.choices import MapSettings, choose_method, make_plans, refuse_data_leakage
from dpm.stack.pairs import EventTime, choose_pairs, pre_event_pairs
from dpm.stack.sampling import select_pairs
from dpm.stack.statistics import measured
from dpm.stack.store import StackLike, open_stack

_BAND = 1.96
_SERIES_TILE = 256


def pixel_series(
    stack: StackLike,
    model: ModelLike,
    *,
    lon: float,
    lat: float,
    event: EventTime | None = None,
    pair: str | None = None,
) -> xr.Dataset:
    """One pixel's ``observed`` and ``expected`` coherence along ``pair``, with a 95% band.

    Without an event, every consecutive pair of the stack is forecast.
    """
    (stack,), model = measured(open_stack(stack)), load_model(model)
    if event is None and pair is None:
        pairs, event_pair, event_time = list(pre_event_pairs(stack)[0]), -1, ""
    else:
        selection = choose_pairs(stack, event=event, pair=pair)
        choice = choose_method(MapSettings(device="cpu"), model)
        refuse_data_leakage(choice, stack, selection)
        pairs = make_plans(choice, stack, selection)[1].pairs
        event_pair, event_time = selection.event, str(selection.event_time or "")
    coherence = load("Reading", stack["coherence"].data[:, *locate(stack, lon, lat)])[0][pairs]
    if np.isfinite(coherence).sum() < 2:
        raise InputError(
            f"The pixel at {lon:g},{lat:g} has a value in fewer than two pairs: it may be water "
            "or masked. Choose another place."
        )
    mean, std, z = _every_step(model, _timeline(stack, pairs), "cpu", coherence)
    band = {"expected": mean, "lower": mean - _BAND * std, "upper": mean + _BAND * std}
    values = {name: untransform(each, model.architecture.transform) for name, each in band.items()}
    values |= {"observed": coherence, "z_score": z, "is_event": np.equal(pairs, event_pair)}
    return xr.Dataset(
        {name: ("pair", each) for name, each in values.items()},
        _dates(stack, pairs),
        {"lon": lon, "lat": lat, "event": event_time},
    )


def write_series(
    stack: xr.Dataset, model: Model, pairs: list[int], path: Path, *, device: str
) -> None:
    """Save ``mean``, ``std`` and ``z``, in the transformed space, for each of ``pairs``."""
    coherence = select_pairs(stack["coherence"].data, pairs).rechunk(
        (-1, _SERIES_TILE, _SERIES_TILE)
    )
    steps = coherence.map_blocks(
        partial(_every_step, model, _timeline(stack, pairs), device),
        new_axis=0,
        chunks=((3,), *coherence.chunks),
        meta=np.empty((0,) * 4, np.float32),
    )
    variables = {
        name: (("pair", "y", "x"), values, {"grid_mapping": "spatial_ref"})
        for name, values in zip(("mean", "std", "z"), steps, strict=True)
    }
    attrs = {"transform": model.architecture.transform, "model": model.name}
    series = xr.Dataset(variables, coords_of(grid_of(stack)) | _dates(stack, pairs), attrs)
    compute([series.to_zarr(path.absolute(), compute=False, zarr_format=2)], "Saving the series")


def _timeline(stack: xr.Dataset, pairs: list[int]) -> Timeline:
    return Calendar.of(stack).plan(pairs, [(pair,) for pair in pairs]).timeline()


def _every_step(model: Model, timeline: Timeline, device: str, coherence: np.ndarray) -> np.ndarray:
    mean, std = forecast(model, coherence, timeline, device=device)
    return np.stack([mean, std, (mean - transform(coherence, model.architecture.transform)) / std])


def _dates(stack: xr.Dataset, pairs: list[int]) -> dict[str, tuple[str, np.ndarray]]:
    return {name: ("pair", stack[name].values[pairs]) for name in ("pair", "start", "end")}
