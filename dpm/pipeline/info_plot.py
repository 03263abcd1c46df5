"""The timeline of ``dpm info --plot``."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from dpm.core.atomic import atomic_output
from dpm.core.errors import InputError

if TYPE_CHECKING:
    from dpm.pipeline.info import StackInfo

_STYLES = {
    None: ("not used", "#9e9e9e"),
    "extra": ("extra", "#8ec1e6"),
    "history": ("history", "#0b5a9d"),
    "event": ("event pair", "#d7301f"),
}


def draw_timeline(info: "StackInfo", path: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Each pair as a bar from start to end, at its median coherence and at its coverage."""
    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg"):
        raise InputError(f"Cannot draw {path}. Name a .png, .pdf, .svg or .jpg file.")
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels: Any = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    for role, (label, colour) in _STYLES.items():
        if info.selection is None:
            label, colour = "pair", _STYLES["history"][1]
        pairs = [pair for pair in info.pairs if pair.role == role]
        if not pairs:
            continue
        starts, ends = (
            [datetime.fromisoformat(getattr(p, key)) for p in pairs] for key in ("start", "end")
        )
        heights = (
            [p.median_coherence or float("nan") for p in pairs],
            [100 * p.coverage for p in pairs],
        )
        for panel, values in zip(panels, heights, strict=True):
            panel.hlines(values, starts, ends, colour, linewidth=2.5, label=label)
    for panel in panels:
        for number, gap in enumerate(info.gaps):
            panel.axvspan(*gap, color="#f6e8c3", zorder=0, label=None if number else "gap")
        if info.selection is not None and info.selection.event_time:
            panel.axvline(
                datetime.fromisoformat(info.selection.event_time),
                color="black",
                linestyle="--",
                linewidth=1,
                label="event",
            )
        panel.grid(alpha=0.25)
    panels[0].set(ylabel="Median coherence", ylim=(0, 1))
    panels[1].set(ylabel="Coverage (%)", ylim=(-5, 105))
    panels[1].xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    with atomic_output(path, overwrite=overwrite) as temporary:
        figure.savefig(temporary, dpi=130)
