"""What ``dpm build-stack`` says it used and left out."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.sources.discovery import Input
from dpm.sources.records import HELD, LeftOut, Pair
from dpm.stack.assembly import Outcome
from dpm.stack.filling import Measures, Step
from dpm.stack.grid import Grid
from dpm.stack.placement import Placement, grid_of

_NAMES_SHOWN = 6


def built(outcome: Outcome, pairs: list[Pair], name: str) -> None:
    catalogue, grid = outcome.catalogue, outcome.catalogue.grid
    producers = Counter(step.pieces[0].producer for step, _ in outcome.added)
    log.info(
        "Used %s, from %s to %s%s.",
        ", ".join(
            f"{counted(count, 'pair')} ({producer})" for producer, count in producers.items()
        ),
        min(pair.start.day for pair in pairs),
        max(pair.end.day for pair in pairs),
        "".join(f", {trait} {value}" for trait, value in catalogue.traits.items()),
    )
    if masks := sorted({mask.layer.name for pair in pairs for mask in pair.masks}):
        log.info(
            "Applied the producer's masks (--no-producer-masks keeps that ground): %s", _some(masks)
        )
    if moved := [
        p.layer.name for p in pairs if Placement(grid_of(p.layer.header), grid).copy is None
    ]:
        log.info("Resampled %s onto the grid: %s", counted(len(moved), "layer"), _some(moved))
    for step, measures in outcome.added:
        _remarks(step, measures)
    for line in left_out_lines(outcome.left_out):
        log.info("Left out %s", line)
    if grid.crs is None and "latitude" not in catalogue.planes:
        log.warning("The inputs have no CRS and no lookups, so maps will not be georeferenced.")
    log.info(
        "%s holds %s on %s.",
        name,
        counted(len(catalogue.entries), "pair"),
        describe_grid(grid),
    )


def nothing_new(inputs: Sequence[Input], left_out: list[LeftOut]) -> None:
    """Report an append that has nothing to add. Inputs without any pair are an error."""
    if any(item.reason == HELD for item in left_out):
        for line in left_out_lines(left_out):
            log.info("Left out %s", line)
        log.info("No new pair: the stack is unchanged.")
        return
    places = _some(
        [os.fspath(item) for item in inputs if isinstance(item, str | os.PathLike)], whole=True
    )
    raise InputError(
        f"No coherence found in {places or 'the inputs'}. Give a processor's products, "
        "rasters with two dates in "
        "their names (20240211_20240306.tif), or a CSV manifest with the columns path,start,end."
        + "".join(f"\n  Left out {line}" for line in left_out_lines(left_out))
    )


def left_out_lines(
    left_out: Iterable[tuple[str, str]], shown: int | None = _NAMES_SHOWN
) -> list[str]:
    """One line for each reason."""
    names = defaultdict(list)
    for name, reason in left_out:
        names[reason].append(name)
    return [
        f"{counted(len(own), 'file')}, {reason}: {_some(own, shown)}"
        for reason, own in names.items()
    ]


def describe_grid(grid: Grid) -> str:
    size = f"{grid.shape[0]} × {grid.shape[1]} pixels"
    if grid.crs is None:
        return f"{size} in radar geometry"
    unit = "°" if grid.crs.is_geographic else f" {grid.crs.linear_units}".replace("metre", "m")
    sides = dict.fromkeys(f"{abs(side):.6g}{unit}" for side in (grid.transform.a, grid.transform.e))
    return f"{size} of {' × '.join(sides)} in {grid.crs.to_string()[:80]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _remarks(step: Step, measures: Measures) -> None:
    label, names = step.pieces[0].label, [piece.layer.name for piece in step.pieces]
    if not measures.valid_pixels:
        log.warning(
            "%s is empty: %s has no valid pixel in this area.", label, _some(names, whole=True)
        )
    shares = [
        f"{Path(n).name} ({counted(p, 'pixel')})"
        for n, p in zip(names, measures.supplied, strict=True)
        if p
    ]
    if len(shares) > 1:
        log.info(
            "%s is a mosaic; where files duplicate each other the first counts: %s",
            label,
            ", ".join(shares),
        )
    for name, tally in zip(names, measures.tallies, strict=True):
        if tally.clipped:
            log.info("Clipped %s above 1 in %s.", counted(tally.clipped, "value"), name)
        if tally.impossible:
            log.warning(
                "Dropped %s far outside 0 to 1 in %s.", counted(tally.impossible, "value"), name
            )


def _some(names: list[str], shown: int | None = _NAMES_SHOWN, *, whole: bool = False) -> str:
    listed = [name if whole else Path(name).name for name in names[:shown]]
    more = len(names) - len(listed)
    return ", ".join(listed) + (f" and {more:,} more" if more else "")
