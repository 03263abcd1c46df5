"""Making a stack from Pair records, or adding them to one."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from rasterio.crs import CRS

from dpm.core.errors import InputError
from dpm.sources.dates import Moment
from dpm.sources.records import HELD, LeftOut, Lookup, Pair, Traits
from dpm.stack import writing
from dpm.stack.alignment import common_grid, footprint_of
from dpm.stack.area import Area, describe
from dpm.stack.catalogue import MAX_PAIRS, PLANES, Catalogue, Entry
from dpm.stack.chunks import ChunkedArray, Location, chunk_counts
from dpm.stack.filling import Measures, Step, Target, fill
from dpm.stack.grid import Grid
from dpm.stack.groups import common_looks
from dpm.stack.masks import open_mask
from dpm.stack.placement import Placement, bounds_in, grid_of
from dpm.stack.planes import Planes, check_radar_shape, check_stored_geometry, radar_grid


@dataclass(frozen=True)
class Recipe:
    """How inputs become a stack. A stack remembers it, so that appended pairs match."""

    aoi: Area | None = None
    mask: Path | None = None
    crs: CRS | None = None
    resolution: float | None = None
    full_scale: float | None = None
    producer_masks: bool = True
    variable: str | None = None
    first_day: int | None = None

    def __post_init__(self) -> None:
        if self.full_scale is not None and not 1e-6 < self.full_scale < 1e10:
            raise InputError(
                f"--full-scale {self.full_scale} must be positive, such as 100 or 255."
            )

    def settings(self) -> dict[str, Any]:
        return vars(self) | {
            "aoi": self.aoi and describe(self.aoi.lonlat),
            "mask": self.mask and self.mask.name,
            "crs": self.crs and self.crs.to_string(),
        }

    def continuing(self, stack: Catalogue, name: str) -> "Recipe":
        """The recipe for an append. Options may repeat the stack's own, but not change them."""
        given, stored = self.settings(), stack.settings
        for key in ("aoi", "mask", "crs", "resolution"):
            if given[key] is not None and given[key] != stored.get(key):
                raise InputError(
                    f"--{key} {given[key]} differs from how {name} was built "
                    f"({stored.get(key) or 'without it'}). Drop the option, since an append keeps "
                    "the stack's grid and mask, or rebuild with --overwrite."
                )
        return Recipe(
            full_scale=self.full_scale or stored.get("full_scale"),
            producer_masks=self.producer_masks and stored.get("producer_masks", True),
            variable=self.variable or stored.get("variable"),
            first_day=stored.get("first_day") if self.first_day is None else self.first_day,
        )


class Batch(NamedTuple):
    """Pairs that belong together, and the files that were passed over to find them."""

    pairs: list[Pair]
    left_out: list[LeftOut]
    traits: Traits


class Outcome(NamedTuple):
    catalogue: Catalogue
    added: list[tuple[Step, Measures]]
    left_out: list[LeftOut]


def create_stack(location: Location, batch: Batch, recipe: Recipe, *, overwrite: bool) -> Outcome:
    pairs = sorted(batch.pairs, key=lambda pair: pair.days[::-1])
    grid, lookup = _grid(pairs, recipe)
    # A mask that every pair has is read once rather than once for each.
    shared = tuple(mask for mask in pairs[0].masks if all(mask in pair.masks for pair in pairs))
    pairs = [replace(pair, masks=tuple(m for m in pair.masks if m not in shared)) for pair in pairs]
    outline = recipe.aoi.outline if recipe.aoi else None
    mask = open_mask(recipe.mask) if recipe.mask else None
    planes = Planes(grid, lookup, shared, tuple(each for each in (outline, mask) if each))
    settings = recipe.settings() | {"source_shape": pairs[0].layer.header.shape}
    empty = Catalogue(grid, uuid4().hex, planes=planes.names, settings=settings)
    with writing.new_store(location, ("coherence", *planes.names), overwrite=overwrite) as staging:
        if planes.write(staging) == 0:
            names = recipe.mask, outline and outline.name, *(m.layer.name for m in shared)
            masks = " and ".join(str(name) for name in names if name)
            raise InputError(
                f"No pixel of this area is left by the mask {masks}. Check --mask and --aoi"
                f"{', or pass --no-producer-masks' if shared else ''}."
            )
        outcome = _add(staging, staging, empty, batch._replace(pairs=pairs), recipe)
        if not any(entry.valid_pixels for entry in outcome.catalogue.entries):
            raise InputError(
                f"No pair has a valid pixel in this area: {pairs[0].layer.name} and the other "
                "inputs hold only zeros, nodata or masked ground there. Check the files, --aoi "
                "and --mask."
            )
        writing.write_catalogue(staging, outcome.catalogue)
    return outcome


def append_pairs(location: Location, old: Catalogue, batch: Batch, recipe: Recipe) -> Outcome:
    _check_fits(location, old, batch.pairs)
    last = old.entries[-1]
    if all(pair.days[::-1] > (last.end.day, last.start.day) for pair in batch.pairs):
        with writing.extended_store(location, old) as staging:
            outcome = _add(staging, location, old, batch, recipe)
            writing.write_catalogue(staging, outcome.catalogue)
        return outcome
    # Later pairs move along, which changes their chunks' names but not their bytes.
    with writing.new_store(location, ("coherence", *old.planes), overwrite=True) as staging:
        outcome = _add(staging, location, replace(old, layout=uuid4().hex), batch, recipe)
        slots = {entry.label: slot for slot, entry in enumerate(outcome.catalogue.entries)}
        writing.carry_over(location, staging, old, slots)
        writing.check_unchanged(location, old)
        writing.write_catalogue(staging, outcome.catalogue)
    return outcome


def _refuse_percentages(added: list[tuple[Step, Measures]]) -> None:
    """Coherence in 255ths passes 100 somewhere in any real scene, and percentages never do."""
    added = [item for item in added if item[0].pieces[0].producer != "LiCSAR"]  # always 255ths
    tops = [tally.top_byte for _, measures in added for tally in measures.tallies]
    pixels = sum(measures.valid_pixels for _, measures in added)
    if 0 < max(tops, default=0) <= 100 and pixels > 10_000:
        step = next(step for step, found in added if any(t.top_byte for t in found.tallies))
        raise InputError(
            f"No value in {step.pieces[0].layer.name} or the other 8-bit inputs exceeds 100, "
            "so they may be percentages. Say which with --full-scale 100 or --full-scale 255."
        )


def _grid(pairs: list[Pair], recipe: Recipe) -> tuple[Grid, Lookup | None]:
    unplaced = [pair for pair in pairs if pair.layer.header.crs is None]
    if not unplaced:
        layers = [pair.layer for pair in pairs]
        return common_grid(
            layers, area=recipe.aoi, crs=recipe.crs, resolution=recipe.resolution
        ), None
    if len(unplaced) < len(pairs) or recipe.crs or recipe.resolution:
        others = "the other inputs" if len(unplaced) < len(pairs) else "--crs or --resolution"
        raise InputError(
            f"{unplaced[0].layer.name} has no CRS, so it cannot be aligned with {others}. "
            "Geocode it, or leave it out with --exclude."
        )
    return radar_grid(pairs, recipe.aoi)


def _check_fits(location: Location, stack: Catalogue, pairs: list[Pair]) -> None:
    for pair in pairs:
        if (pair.layer.header.crs is None) != (stack.grid.crs is None):
            raise InputError(
                f"Only one of {pair.layer.name} and {location.name} has a CRS, so they cannot be "
                "aligned. Append coherence in the stack's own geometry."
            )
    if stack.grid.crs is None:
        check_radar_shape(pairs, tuple(stack.settings.get("source_shape", stack.grid.shape)))
        for lookup in {pair.lookup for pair in pairs if pair.lookup and "latitude" in stack.planes}:
            check_stored_geometry(lookup, location, stack.grid)
        return
    area = Area(bounds_in(stack.grid))
    reaching = {pair.days for pair in pairs if area.within(footprint_of(pair.layer))}
    for pair in pairs:
        if pair.days not in reaching:
            raise InputError(
                f"{pair.layer.name} covers {describe(footprint_of(pair.layer))}, outside "
                f"{location.name} at {describe(area.bounds)}. Leave it out with --exclude."
            )


def _add(
    staging: Location, planes: Location, old: Catalogue, batch: Batch, recipe: Recipe
) -> Outcome:
    """Write the batch's chunks to ``staging``, at the slots they take among the old pairs."""
    if looks := common_looks(batch.pairs, old.settings.get("looks")):
        old = replace(old, settings=old.settings | {"looks": looks})
    pieces = defaultdict(list)
    for pair in batch.pairs:
        pieces[pair.days[::-1]].append(pair)
    entries = {(entry.end.day, entry.start.day): entry for entry in old.entries}
    order = sorted(entries.keys() | pieces.keys())
    if len(order) > MAX_PAIRS:
        raise InputError(
            f"The inputs hold {len(order):,} pairs, and a stack takes {MAX_PAIRS:,}. Give fewer."
        )
    steps = [
        Step(slot, _best_first(pieces[key], old.grid))
        for slot, key in enumerate(order)
        if key in pieces
    ]
    keep = (
        ChunkedArray(planes, "keep", old.grid.shape, PLANES["keep"])
        if "keep" in old.planes
        else None
    )
    added = list(
        zip(steps, fill(Target(staging, old.grid, keep, recipe.full_scale), steps), strict=True)
    )
    if recipe.full_scale is None:
        _refuse_percentages(added)
    left_out = list(batch.left_out)
    for step, measures in added:
        used, unused = _contributors(step, measures)
        entries[order[step.slot]] = _entry(used, measures, old.grid)
        left_out += unused
    sorted_entries = _share_times([entries[key] for key in order])
    files = {name for entry in sorted_entries for name in entry.files}
    reasons = old.left_out | {name: reason for name, reason in left_out if reason != HELD}
    reasons = {name: reason for name, reason in reasons.items() if name not in files}
    catalogue = replace(old, entries=sorted_entries, traits=batch.traits.known(), left_out=reasons)
    return Outcome(catalogue, added, left_out)


def _best_first(pieces: list[Pair], grid: Grid) -> tuple[Pair, ...]:
    """Layers that need no resampling come first."""
    if len(pieces) == 1:
        return tuple(pieces)
    return tuple(
        sorted(pieces, key=lambda pair: Placement(grid_of(pair.layer.header), grid).copy is None)
    )


def _contributors(step: Step, measures: Measures) -> tuple[list[Pair], list[LeftOut]]:
    supplied = zip(step.pieces, measures.supplied, strict=True)
    used = [piece for piece, pixels in supplied if pixels] or [step.pieces[0]]
    reason = f"duplicate of {Path(used[0].layer.name).name}, adding no pixel to {used[0].label}"
    return used, [
        LeftOut(p.layer.name, reason) for p in step.pieces if not any(p is u for u in used)
    ]


def _entry(pieces: list[Pair], measures: Measures, grid: Grid) -> Entry:
    written = np.zeros(chunk_counts(grid.shape), bool)
    for chunk in measures.chunks:
        written[chunk] = True
    timed = max(pieces, key=lambda pair: pair.start.has_time + pair.end.has_time)
    baseline = next((pair.baseline for pair in pieces if pair.baseline is not None), None)
    files = tuple(pair.layer.name for pair in pieces)
    return Entry(
        timed.start, timed.end, files, baseline, measures.valid_pixels, measures.median, written
    )


def _share_times(entries: list[Entry]) -> tuple[Entry, ...]:
    """An acquisition whose time one pair knows has that time in the others too."""
    known = {m.day: m for entry in entries for m in (entry.start, entry.end) if m.has_time}

    def timed(moment: Moment) -> Moment:
        return moment if moment.has_time else known.get(moment.day, moment)

    return tuple(
        replace(entry, start=timed(entry.start), end=timed(entry.end)) for entry in entries
    )
