"""``stack_info``: what a stack holds, and what a map of an event would use."""

import json

import numpy as np

from dpm.core.atomic import PathLike
from dpm.geo.geocode import footprint
from dpm.geo.grid import grid_of
from dpm.products.preflight import PairInfo, StackInfo
from dpm.sources.records import Acquisition
from dpm.stack.pairs import EventTime, choose_pairs, pair_dates
from dpm.stack.statistics import measured
from dpm.stack.store import StackLike, open_stack


def stack_info(
    stack: StackLike,
    *,
    event: EventTime | None = None,
    pair: str | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
) -> StackInfo:
    """Describe a stack. With ``event`` or ``pair``, also choose the event pair and history.

    ``plot`` names an image in which to draw the timeline.
    """
    (data,) = measured(open_stack(stack))
    grid, roles, event_time = grid_of(data), dict[int, str](), None
    if event is not None or pair is not None:
        chosen = choose_pairs(data, event=event, pair=pair)
        roles = dict.fromkeys(chosen.extra, "extra") | dict.fromkeys(chosen.history, "history")
        roles[chosen.event], event_time = "event", chosen.event_time
    files = json.loads(data.attrs.get("source_files", "{}"))

    def figure(name: str, index: int) -> float | None:
        value = float(data[name].values[index]) if name in data else np.nan
        return None if np.isnan(value) else round(value, 4)

    pairs = [
        PairInfo(
            dates.start,
            dates.end,
            role=roles.get(index),
            median_coherence=figure("median_coherence", index),
            valid_pixels=(valid := int(data["valid_pixels"].values[index])),
            coverage=valid / (grid.height * grid.width),
            perpendicular_baseline=figure("perpendicular_baseline", index),
            files=files.get(dates.label, []),
        )
        for index, dates in enumerate(pair_dates(data))
    ]
    acquisition = {
        name: str(data.attrs[name]) for name in Acquisition._fields if name in data.attrs
    }
    left_out = json.loads(data.attrs.get("left_out", "{}"))
    info = StackInfo(grid, footprint(data), acquisition, pairs, left_out, event_time)
    if plot is not None:
        from dpm.products.plots import save_chart, timeline_chart

        save_chart(timeline_chart(pairs, event_time, gaps=info.gaps), plot, overwrite=overwrite)
    return info
