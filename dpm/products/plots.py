"""Charts: a stack's pairs, why a pixel was flagged, and a map's precision against its recall."""

import base64
import io
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from dpm.core.atomic import PathLike, atomic_output, refuse_existing
from dpm.core.errors import InputError
from dpm.detect.evaluation import Evaluation
from dpm.products.palette import CLASS_COLOURS, FLAGGED, hex_colour
from dpm.products.preflight import PairInfo
from dpm.products.tags import event_time
from dpm.products.wording import degrees
from dpm.sources.dates import Moment

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
NAVY, _BLUE, _RED = "#1f3a5f", "#6b9bd1", "#dc0000"
_CURVE_POINTS = 4000
_ROLES = {
    None: ("Other pairs", "#9e9e9e"),
    "extra": ("Overlapping earlier pairs", "#8ec1e6"),
    "history": ("Pairs before the event", NAVY),
    "event": ("Across the event", "#d7301f"),
}


def check_chart_path(path: PathLike, *, overwrite: bool) -> None:
    """Stop before any work if a chart could not be saved as ``path``."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a chart's name must end in one of {', '.join(_FORMATS)}.")
    refuse_existing([path], overwrite=overwrite)


def save_chart(figure: Figure, path: PathLike, *, overwrite: bool = False) -> None:
    check_chart_path(path, overwrite=overwrite)
    with atomic_output(path, overwrite=overwrite) as staged:
        figure.savefig(staged, dpi=150)


def as_data_url(figure: Figure) -> str:
    """SVG that needs no font, and is the same for the same figure."""
    with matplotlib.rc_context({"svg.hashsalt": "dpm", "svg.fonttype": "path"}):
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def timeline_chart(
    pairs: Sequence[PairInfo], event: Moment | None, *, gaps: Sequence[tuple[date, date]] = ()
) -> Figure:
    """Each pair as a bar from start to end, at its median coherence and, if known, its coverage."""
    covered = pairs[0].coverage is not None
    figure = Figure((8.6, 5 if covered else 2.6), layout="constrained")
    axes = _plain_axes(figure, "", "Median coherence", *([3, 1, (1, 2)] if covered else []))
    panels = {"median_coherence": axes}
    if covered:
        panels["coverage"] = _plain_axes(figure, "", "Coverage", 3, 1, 3)
        panels["coverage"].set(ylim=(-0.05, 1.05))
        panels["coverage"].sharex(axes)
    for role, (label, colour) in _ROLES.items():
        if own := [pair for pair in pairs if pair.role == role]:
            label = label if any(pair.role for pair in pairs) else "Pairs"
            start, end = np.array([(pair.start.time, pair.end.time) for pair in own], "M8[s]").T
            for name, panel in panels.items():
                heights = np.array([getattr(pair, name) for pair in own], float)
                panel.hlines(heights, start, end, colour, lw=2.5, label=f"{label} ({len(own)})")
    for number, gap in enumerate(gaps):
        axes.axvspan(
            *np.array(gap, "M8[D]"), color="#f6e8c3", zorder=0, label=None if number else "Gap"
        )
    _coherence_over_time(axes, event)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3 + (not covered),
        frameon=False,
    )
    return figure


def pixel_chart(series: xr.Dataset) -> Figure:
    """A pixel's history, forecast band and event value, from ``pixel_series``."""
    figure = Figure((9, 4.6), layout="constrained")
    axes = _plain_axes(figure, "", "Coherence")
    start, end = series["start"].values, series["end"].values
    middle, is_event = start + (end - start) / 2, series["is_event"].values
    lower, upper, observed = (series[name].values for name in ("lower", "upper", "observed"))
    band = axes.bar(start, upper - lower, end - start, lower, align="edge", color=_BLUE, alpha=0.3)
    band.set_label("95% forecast band")
    axes.hlines(series["expected"].values, start, end, _BLUE, label="Forecast")
    axes.plot(middle[~is_event], observed[~is_event], "o", color=NAVY, ms=4, label="Observed")
    if is_event.any():
        axes.plot(middle[is_event], observed[is_event], "D", color=_RED, ms=8, label="Event pair")
    _coherence_over_time(axes, event_time(series.attrs))
    lon, lat = series.attrs["lon"], series.attrs["lat"]
    place = f"{degrees(float(lat), 'NS', 4)}, {degrees(float(lon), 'EW', 4)}"
    figure.suptitle(f"Coherence at {place}", x=0.01, ha="left", fontweight="bold")
    axes.set_title(describe_event(series), loc="left", fontsize=10)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def describe_event(series: xr.Dataset) -> str:
    """The event pair against its forecast, in a sentence."""
    if not series["is_event"].any():
        return "No event was given: each pair is forecast from those before it."
    pair = series.isel(pair=int(series["is_event"].values.argmax()))
    dates = " to ".join(f"{pd.Timestamp(pair[k].values):%Y-%m-%d}" for k in ("start", "end"))
    observed, expected, lower, upper, z = (
        float(pair[name]) for name in ("observed", "expected", "lower", "upper", "z_score")
    )
    if np.isnan(observed):
        return f"The event pair, {dates}, has no data here."
    side = "below" if observed < lower else "above" if observed > upper else "within"
    return (
        f"{dates}: observed {observed:.2f}, {side} the forecast of {expected:.2f} "
        f"({lower:.2f} to {upper:.2f}); z = {z:.1f}"
    )


def precision_recall_chart(result: Evaluation) -> Figure:
    figure = Figure((5.6, 5.8), layout="constrained")
    axes = _plain_axes(figure, "Recall: share of damage flagged", "Precision: share of flags right")
    every = 1 + len(result.curve.recall) // _CURVE_POINTS
    recall, precision = result.curve.recall[::every], result.curve.precision[::every]
    axes.step(np.append(recall, 0), np.append(precision, precision[-1]), NAVY, where="post")
    axes.axhline(result.prevalence, color="grey", linestyle="--", linewidth=0.8, label="Chance")
    for kind, row in zip(FLAGGED, result.classes.values(), strict=True):
        if row.precision is not None:
            colour, label = hex_colour(CLASS_COLOURS[kind]), kind.label.capitalize()
            axes.plot(row.recall, row.precision, "o", color=colour, mec="black", ms=9, label=label)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title(f"PR AUC {result.pr_auc:.3f}", loc="left", fontweight="bold")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def _coherence_over_time(axes: Axes, event: Moment | None) -> None:
    if event is not None:
        axes.axvline(
            date2num(event.time), color="black", linestyle="--", linewidth=0.8, label="Event"
        )
    axes.set_ylim(0, 1)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _plain_axes(figure: Figure, xlabel: str, ylabel: str, *place: object) -> Axes:
    axes = figure.add_subplot(*place, xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ee")
    return axes
