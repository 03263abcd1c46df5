"""Which method judges which pairs, and whether its model may."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dpm.core.errors import InputError
from dpm.detect.baselines import CoherenceDifference, History
from dpm.detect.methods import Evidence, Method, Published
from dpm.detect.trials import Calendar, Plan
from dpm.forecast.model import Model, load_model
from dpm.stack.geocode import footprint
from dpm.stack.pairs import Selection, pair_label, pair_spans, parse_event, side_of

METHODS = ("gru", "ccd", "history", "vae")
_SAME_SEASON = np.timedelta64(36, "D")


@dataclass(frozen=True)
class Choice:
    method: Method
    model_name: str
    training: dict[str, Any]
    """What the model records of its training data."""


def choose_method(
    name: str, model: Any, *, device: str, transform: str | None, seed: int
) -> Choice:
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Use {', '.join(METHODS)}.")
    if name == "gru":
        if model is None:
            raise InputError(
                "The gru method needs --model. Make one with dpm train, or use --method ccd or "
                "history, which need none."
            )
        model = load_model(model, transform=transform)
        kind = Evidence if model.architecture.relative else Published
        return Choice(kind(model, device), model.name, model.training)
    if name == "vae":
        return _choose_vae(model, device, seed)
    if model is not None:
        raise InputError(f"The {name} method uses no model. Leave out --model.")
    return Choice(History() if name == "history" else CoherenceDifference(), "none", {})


def _choose_vae(model: Any, device: str, seed: int) -> Choice:
    from dpm.detect.reconstruction import Reconstruction
    from dpm.vae.coherence import CoherenceVae
    from dpm.vae.models import load_coherence_model

    if model is None:
        return Choice(Reconstruction(None, device, seed), "a VAE trained on this stack", {})
    if isinstance(model, Model):
        raise InputError(f"{model.name} is a gru model. Leave it out, or use --method gru.")
    if isinstance(model, CoherenceVae):
        return Choice(Reconstruction(model, device, seed), "an unsaved VAE", model.record)
    vae = load_coherence_model(model)
    return Choice(Reconstruction(vae, device, seed), Path(model).name, vae.record)


def refuse_hindsight(choice: Choice, stack: xr.Dataset, selection: Selection) -> None:
    """A model that has seen this area after the event would take its damage for normal."""
    if "last_date" not in choice.training:
        return
    try:
        last = parse_event(choice.training["last_date"])
        seen_here = _overlap(choice.training.get("footprint"), footprint(stack))
    except (TypeError, ValueError) as error:
        raise InputError(f"{choice.model_name} is damaged ({error}). Train it again.") from error
    before = last.day <= pair_spans(stack)[selection.event][0].day or (
        bool(selection.event_time) and side_of(last, parse_event(selection.event_time)) < 0
    )
    if seen_here and not before:
        raise InputError(
            f"{choice.model_name} was trained on this area up to {last.day}, which reaches the "
            f"event pair {pair_label(stack, selection.event)}, so it may have learned the damage "
            "as normal. Train it again with the same --event or --pair."
        )


def _overlap(first: Any, second: Any) -> bool:
    """Whether two footprints may share ground. Without georeferencing, they may."""
    if first is None or second is None:
        return True
    (west, south, east, north), (left, bottom, right, top) = first, second
    across = any(west < right + turn and left + turn < east for turn in (-360, 0, 360))
    return across and south < top and bottom < north


def history_steps(method: Method, calendar: Calendar, selection: Selection) -> list[int]:
    """The pre-event pairs that a method reads, oldest first."""
    history, extra, event = selection.history, selection.extra, selection.event
    if isinstance(method, Evidence):
        return sorted([*history, *calendar.no_longer(extra, event)])
    if isinstance(method, CoherenceDifference):
        # A pair as long as the event pair is the fairer comparison, unless the season has turned.
        alike = calendar.like(sorted(history + extra), event)
        if alike and calendar.starts[event] - calendar.ends[alike[-1]] <= _SAME_SEASON:
            return alike
        return list(history or extra)
    return list(history)


def make_plans(choice: Choice, stack: xr.Dataset, selection: Selection) -> tuple[Plan, Plan]:
    """What to read and judge for calibration, and for the map."""
    method, calendar = choice.method, Calendar.of(stack)
    steps, event = history_steps(method, calendar, selection), (selection.event,)
    if calendar.seen(steps, selection.event) < method.least_seen:
        raise InputError(
            f"This method needs {method.least_seen} or more pairs before the event pair "
            f"{pair_label(stack, selection.event)}, and the stack has {len(steps)}. "
            "Add earlier pairs."
        )
    rehearsals = calendar.rehearsals(
        steps,
        sorted(selection.history + selection.extra),
        selection.event,
        least_seen=method.least_seen,
        unseen_dates=choice.training.get("unseen_dates", ()),
    )
    recent = steps[-method.memory :] if method.memory else steps
    return calendar.plan(steps, [*rehearsals, event]), calendar.plan(recent, [event])
