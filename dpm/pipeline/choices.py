"""Which method forecasts which pairs, and whether its model may."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from dpm.core.errors import InputError, check_choice
from dpm.detect.hindcast import Calendar, Plan
from dpm.detect.methods import Evidence, Method, Published
from dpm.detect.model_free import CoherenceDifference, History
from dpm.forecast.model import Model, load_model
from dpm.geo.geocode import footprint
from dpm.geo.longitudes import intersection
from dpm.stack.pairs import Selection, pair_dates, parse_event, side_of

METHODS = ("gru", "ccd", "history", "vae")


@dataclass(frozen=True, kw_only=True)
class MapSettings:
    """With the stack, the event and the model, these decide a map. Its tags record them."""

    method: str = "gru"
    transform: str | None = None
    device: str = "auto"
    seed: int = 0


@dataclass(frozen=True)
class Choice:
    method: Method
    model_name: str
    training: dict[str, Any]
    """What the model records of its training data."""
    forecaster: Model | None = None


def choose_method(settings: MapSettings, model: Any) -> Choice:
    check_choice("method", settings.method, METHODS)
    if settings.method == "gru":
        if model is None:
            raise InputError(
                "The gru method needs `model`. Make one with `dpm.train`, or use `method='ccd'` "
                "or `method='history'`, which need none."
            )
        model = load_model(model, transform=settings.transform)
        preset = model.training.get("preset", "paper")  # the authors' checkpoints record none
        detector = Published if preset == "paper" else Evidence
        return Choice(detector(model, settings.device), model.name, model.training, model)
    if settings.method == "vae":
        return _choose_vae(model, settings.device, settings.seed)
    if model is not None:
        raise InputError(f"The {settings.method} method uses no model. Leave out `model`.")
    return Choice(History() if settings.method == "history" else CoherenceDifference(), "none", {})


def _choose_vae(model: Any, device: str, seed: int) -> Choice:
    from dpm.detect.reconstruction import Reconstruction
    from dpm.vae.coherence import CoherenceVae
    from dpm.vae.models import load_coherence_model

    if model is None:
        return Choice(Reconstruction(None, device, seed), "a VAE trained on this stack", {})
    if isinstance(model, Model):
        raise InputError(f"{model.name} is a gru model. Leave it out, or use `method='gru'`.")
    if isinstance(model, CoherenceVae):
        return Choice(Reconstruction(model, device, seed), "an unsaved VAE", model.record)
    vae = load_coherence_model(model)
    return Choice(Reconstruction(vae, device, seed), Path(model).name, vae.record)


def refuse_data_leakage(choice: Choice, stack: xr.Dataset, selection: Selection) -> None:
    """A model that has seen this area after the event would take its damage for normal."""
    if "last_date" not in choice.training:
        return
    pair, event = pair_dates(stack)[selection.event], selection.event_time
    try:
        last, seen = parse_event(choice.training["last_date"]), choice.training.get("footprint")
        if last.day <= pair.start.day or (event and side_of(last, event) < 0):
            return
        here = footprint(stack)
        # Without georeferencing, two areas may share ground.
        shared = intersection(seen, here) if seen and here else (0, 0, 1, 1)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{choice.model_name} is damaged ({error}). Train it again.") from error
    if shared and shared[0] < shared[2] and shared[1] < shared[3]:
        raise InputError(
            f"{choice.model_name} was trained on this area up to {last.day}, which reaches the "
            f"event pair {pair.label}, so it may have learned the damage as normal. Train it "
            "again with the same `event` or `pair`."
        )


def make_plans(choice: Choice, stack: xr.Dataset, selection: Selection) -> tuple[Plan, Plan]:
    """What to read and forecast for calibration, and for the map."""
    method, calendar = choice.method, Calendar.of(stack)
    steps, event = method.history(calendar, selection), (selection.event,)
    if calendar.seen(steps, selection.event) < method.min_seen:
        raise InputError(
            f"This method needs {method.min_seen} or more pairs before the event pair "
            f"{stack['pair'].values[selection.event]}, and the stack has {len(steps)}. "
            "Add earlier pairs."
        )
    hindcasts = calendar.hindcasts(
        steps,
        sorted(selection.history + selection.extra),
        selection.event,
        min_seen=method.min_seen,
        unseen_dates=choice.training.get("unseen_dates", ()),
    )
    recent = steps[-method.memory :] if method.memory else steps
    return calendar.plan(steps, [*hindcasts, event]), calendar.plan(recent, [event])
