"""``dpm info``: what a stack holds, and what a map of an event would use."""

import json
import os
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dpm.core.scheduler import run_tasks
from dpm.pipeline.build_report import counted, describe_grid, left_out_lines
from dpm.sources.records import Traits
from dpm.stack.area import describe
from dpm.stack.geocode import footprint
from dpm.stack.grid import Grid, windows
from dpm.stack.pairs import EventTime, Selection, choose_pairs, pair_label, pair_spans
from dpm.stack.placement import Bounds
from dpm.stack.store import StackLike, open_stack

_SAMPLE = 250_000  # pixels of a pair that place its median, where no build recorded it


@dataclass(frozen=True)
class PairInfo:
    """``coverage`` is the share of the grid with data; ``role`` is event, history or extra."""

    label: str
    start: str
    end: str
    days: int
    coverage: float
    valid_pixels: int
    median_coherence: float | None
    perpendicular_baseline: float | None
    role: str | None
    files: list[str]


@dataclass(frozen=True)
class StackInfo:
    """``gaps`` are the spans of days that no pair with data covers."""

    grid: Grid
    footprint: Bounds | None
    traits: dict[str, str]
    pairs: list[PairInfo]
    gaps: list[tuple[date, date]]
    left_out: dict[str, str]
    selection: Selection | None

    def with_role(self, role: str) -> list[str]:
        return [pair.label for pair in self.pairs if pair.role == role]

    def to_dict(self) -> dict[str, Any]:
        """The same facts in JSON's types."""
        grid = self.grid
        facts = {
            "grid": {
                "rows": grid.shape[0],
                "columns": grid.shape[1],
                "crs": grid.crs.to_string() if grid.crs else None,
                "resolution": [abs(grid.transform.a), abs(grid.transform.e)],
                "bounds": grid.bounds,
                "footprint": self.footprint,
            },
            **self.traits,
            "pairs": [asdict(pair) for pair in self.pairs],
            "gaps": [{"start": str(a), "end": str(b), "days": (b - a).days} for a, b in self.gaps],
            "left_out": [{"file": name, "reason": why} for name, why in self.left_out.items()],
        }
        if self.selection is None:
            return facts
        return facts | {
            "event": self.selection.event_time or None,
            "event_pair": self.pairs[self.selection.event].label,
            "history": self.with_role("history"),
            "extra": self.with_role("extra"),
        }

    def __str__(self) -> str:
        first, last = min(p.start for p in self.pairs), max(p.end for p in self.pairs)
        gaps = ", ".join(f"{a} to {b} ({(b - a).days} days)" for a, b in self.gaps)
        facts = {
            "Grid": describe_grid(self.grid),
            "Footprint": f"{describe(self.footprint)} (W,S,E,N)" if self.footprint else "unknown",
            **{name.capitalize(): value for name, value in self.traits.items()},
            "Pairs": f"{len(self.pairs)}, from {first} to {last}",
            "Gaps": gaps or "none",
        }
        if self.selection is not None:
            pair, history = self.pairs[self.selection.event], self.with_role("history")
            facts["Event"] = self.selection.event_time or "time not given"
            facts["Event pair"] = f"{pair.label} ({pair.days} days)"
            facts["History"] = (
                f"{counted(len(history), 'pair')} in sequence"
                f"{f', {history[0]} to {history[-1]}' if history else ''}, "
                f"and {counted(len(self.selection.extra), 'extra pair')}"
            )
        lines = [f"{name:<13}{value}" for name, value in facts.items()]
        lines += [
            "",
            f"{'Pair':<17}  Days  Coverage  Median  Baseline  Use",
            *map(_row, self.pairs),
        ]
        if self.left_out:
            lines += ["", "Left out (--json lists every file)"]
            lines += [f"  {line}" for line in left_out_lines(self.left_out.items())]
        return "\n".join(lines)


def stack_info(
    stack: StackLike,
    *,
    event: EventTime | None = None,
    pair: str | None = None,
    plot: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> StackInfo:
    """Describe a stack. With ``event`` or ``pair``, also choose the event pair and history.

    ``plot`` names an image in which to draw the timeline.
    """
    # An object may have been cut or edited since the build measured it.
    measure = isinstance(stack, xr.Dataset | xr.DataArray)
    data = open_stack(stack)
    if measure or not data.encoding.get("measured"):
        measured = run_tasks(
            partial(_measure, data["coherence"].variable),
            range(data.sizes["pair"]),
            "Measuring pairs",
        )
        counts, medians = zip(*measured, strict=True)
        data = data.assign_coords(
            valid_pixels=("pair", list(counts)), median_coherence=("pair", list(medians))
        )
    selection = (
        None if event is None and pair is None else choose_pairs(data, event=event, pair=pair)
    )
    pairs = _pairs(data, selection)
    traits = {name: str(data.attrs[name]) for name in Traits._fields if name in data.attrs}
    left_out = json.loads(data.attrs.get("left_out", "{}"))
    info = StackInfo(
        Grid.of(data), footprint(data), traits, pairs, _gaps(pairs), left_out, selection
    )
    if plot is not None:
        from dpm.pipeline.info_plot import draw_timeline

        draw_timeline(info, plot, overwrite=overwrite)
    return info


def _pairs(stack: xr.Dataset, selection: Selection | None) -> list[PairInfo]:
    roles = {}
    if selection is not None:
        roles = dict.fromkeys(selection.extra, "extra") | dict.fromkeys(
            selection.history, "history"
        )
        roles[selection.event] = "event"
    files = json.loads(stack.attrs.get("source_files", "{}"))

    def figure(name: str, index: int) -> float | None:
        value = float(stack[name].values[index]) if name in stack.variables else np.nan
        return None if np.isnan(value) else round(value, 4)

    return [
        PairInfo(
            label := pair_label(stack, index),
            str(start),
            str(end),
            (end.day - start.day).days,
            (valid := int(stack["valid_pixels"].values[index]))
            / (stack.sizes["y"] * stack.sizes["x"]),
            valid,
            figure("median_coherence", index),
            figure("perpendicular_baseline", index),
            roles.get(index),
            files.get(label, []),
        )
        for index, (start, end) in enumerate(pair_spans(stack))
    ]


def _measure(coherence: xr.Variable, index: int) -> tuple[int, float]:
    shape = coherence.shape[1], coherence.shape[2]
    count, sample = 0, []
    for rows, columns in windows(shape, 1024):
        values = coherence[index, rows, columns].values
        values = values[values > 0]
        count += values.size
        sample.append(values[:: 1 + shape[0] * shape[1] // _SAMPLE].copy())
    return count, float(np.median(np.concatenate(sample))) if count else np.nan


def _gaps(pairs: list[PairInfo]) -> list[tuple[date, date]]:
    spans = sorted(
        (date.fromisoformat(p.start[:10]), date.fromisoformat(p.end[:10]))
        for p in pairs
        if p.valid_pixels
    )
    gaps, reached = [], date.max
    for position, (start, end) in enumerate(spans):
        if start > reached:
            gaps.append((reached, start))
        reached = max(reached, end) if position else end
    return gaps


def _row(pair: PairInfo) -> str:
    median = "-" if pair.median_coherence is None else f"{pair.median_coherence:.2f}"
    baseline = (
        "-" if pair.perpendicular_baseline is None else f"{pair.perpendicular_baseline:.0f} m"
    )
    use = (pair.role or "") if pair.valid_pixels else "empty"
    figures = f"{pair.days:>4}  {pair.coverage:>8.1%}  {median:>6}  {baseline:>8}"
    return f"{pair.label}  {figures}  {use}".rstrip()
