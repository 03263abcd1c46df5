"""The forecast of every step: for one pixel, or for a whole stack."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from dpm.core.errors import InputError
from dpm.core.scheduler import run_tasks
from dpm.detect.trials import Calendar, Plan
from dpm.forecast.inference import forecast
from dpm.forecast.model import Model, ModelLike, load_model
from dpm.forecast.transforms import transform, untransform
from dpm.pipeline.choices import choose_method, make_plans, refuse_hindsight
from dpm.stack.geocode import locate
from dpm.stack.grid import Grid, Window, windows
from dpm.stack.pairs import EventTime, choose_pairs, pre_event_pairs
from dpm.stack.sampling import read_window
from dpm.stack.store import StackLike, open_stack

_VARIABLES = ("mean", "std", "z")
_TILE = 256
_BAND = 1.96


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
    stack, model = open_stack(stack), load_model(model)
    if event is None and pair is None:
        pairs, event_pair, event_time = list(pre_event_pairs(stack)[0]), -1, ""
    else:
        selection = choose_pairs(stack, event=event, pair=pair)
        choice = choose_method("gru", model, device="cpu", transform=None, seed=0)
        refuse_hindsight(choice, stack, selection)
        pairs = make_plans(choice, stack, selection)[1].pairs
        event_pair, event_time = selection.event, selection.event_time
    row, column = locate(stack, lon, lat)
    window = slice(row, row + 1), slice(column, column + 1)
    coherence = read_window(stack["coherence"].variable, pairs, window)[:, 0, 0]
    if np.isfinite(coherence).sum() < 2:
        raise InputError(
            f"The pixel at {lon:g},{lat:g} has a value in fewer than two pairs: it may be water "
            "or masked. Choose another place."
        )
    mean, std, z = _every_step(model, _plan(stack, pairs), coherence, "cpu")
    band = {"expected": mean, "lower": mean - _BAND * std, "upper": mean + _BAND * std}
    values = {name: untransform(each, model.architecture.transform) for name, each in band.items()}
    values |= {"observed": coherence, "z_score": z, "is_event": np.equal(pairs, event_pair)}
    return xr.Dataset(
        {name: ("pair", each) for name, each in values.items()},
        _dates(stack, pairs),
        {"lon": lon, "lat": lat, "event": event_time},
    )


def write_series(stack: xr.Dataset, model: Model, plan: Plan, path: Path, *, device: str) -> None:
    """Save ``mean``, ``std`` and ``z``, in the transformed space, for each of the plan's pairs."""
    import dask.array

    grid = Grid.of(stack)
    blank = dask.array.empty((len(plan.pairs), *grid.shape), chunks=(-1, _TILE, _TILE), dtype="f4")
    variables = dict.fromkeys(_VARIABLES, (("pair", "y", "x"), blank))
    attrs = {"transform": model.architecture.transform, "model": model.name}
    template = xr.Dataset(variables, grid.coords() | _dates(stack, plan.pairs), attrs)
    for name in _VARIABLES:
        template[name].encoding["grid_mapping"] = "spatial_ref"
    template.to_zarr(path, compute=False, zarr_format=2)
    write = partial(
        _write_tile, stack["coherence"].variable, model, _plan(stack, plan.pairs), path, device
    )
    run_tasks(write, windows(grid.shape, _TILE), "Saving the series")


def _write_tile(
    coherence: xr.Variable, model: Model, plan: Plan, path: Path, device: str, tile: Window
) -> None:
    import zarr

    results = _every_step(model, plan, read_window(coherence, plan.pairs, tile), device)
    for name, values in zip(_VARIABLES, results, strict=True):
        zarr.open_array(path / name, mode="r+", zarr_format=2)[:, *tile] = values


def _plan(stack: xr.Dataset, pairs: list[int]) -> Plan:
    return Calendar.of(stack).plan(pairs, [(pair,) for pair in pairs])


def _every_step(
    model: Model, plan: Plan, coherence: np.ndarray, device: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, std = forecast(model, coherence, plan.timeline(), device=device)
    return mean, std, (mean - transform(coherence, model.architecture.transform)) / std


def _dates(stack: xr.Dataset, pairs: list[int]) -> dict[str, tuple[str, np.ndarray]]:
    return {name: ("pair", stack[name].values[pairs]) for name in ("start", "end")}
