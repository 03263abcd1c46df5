"""Making a stack from Pair records, or adding them to one."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import dask.array as da
from odc.geo.geobox import GeoBox

from dpm.core.errors import InputError
from dpm.core.graphs import as_task, compute
from dpm.core.locations import Location
from dpm.geo.grid import bounds_in
from dpm.geo.longitudes import describe, intersection
from dpm.geo.masks import Mask, open_mask
from dpm.geo.warp import axis_directions
from dpm.sources.dates import Moment
from dpm.sources.records import HELD, Geolocation, LeftOut, Pair
from dpm.stack.alignment import footprint_of, target_grid
from dpm.stack.ancillary import ancillary_layers, check_geometry, check_radar_shape, radar_grid
from dpm.stack.groups import common_looks
from dpm.stack.metadata import MAX_PAIRS, StackMetadata, StoredPair
from dpm.stack.mosaic import Destination, Mosaic, store_mosaics
from dpm.stack.settings import StackSettings
from dpm.stack.statistics import median


def start_stack(
    staging: Location, pairs: list[Pair], settings: StackSettings
) -> tuple[StackMetadata, list[Pair]]:
    """An empty stack with its ancillary layers stored, and the pairs less the masks now in it."""
    pairs = sorted(pairs, key=lambda pair: pair.order)
    grid = _grid(pairs, settings)
    # A mask that every pair has is read once rather than once for each.
    shared = [mask for mask in pairs[0].masks if all(mask in pair.masks for pair in pairs)]
    masks: list[Mask] = [settings.aoi.outline] if settings.aoi and settings.aoi.outline else []
    masks = masks if settings.mask is None else [open_mask(settings.mask), *masks]
    layers = ancillary_layers(grid, pairs, shared, masks)
    record = settings.to_json() | {"source_shape": pairs[0].layer.header.shape}
    empty = StackMetadata(grid, uuid4().hex, ancillary=tuple(layers), settings=record)
    tasks = [t for n, layer in layers.items() for t in empty.array(staging, n).write_tasks(layer)]
    kept = layers["keep"].any() if "keep" in layers else True
    if not compute([as_task(kept), *tasks], "Placing masks")[0]:
        names = " and ".join([mask.name for mask in masks] + [each.layer.name for each in shared])
        raise InputError(
            f"No pixel of this area is left by the mask {names}. Check `mask` and `aoi`"
            f"{', or pass `producer_masks=False`' if shared else ''}."
        )
    return empty, [replace(p, masks=tuple(m for m in p.masks if m not in shared)) for p in pairs]


def check_fits(location: Location, stack: StackMetadata, pairs: list[Pair]) -> None:
    """Refuse pairs that cannot be appended to a stack."""
    for pair in pairs:
        if (pair.layer.header.crs is None) != (stack.grid.crs is None):
            raise InputError(
                f"Only one of {pair.layer.name} and {location.name} has a CRS, so they cannot be "
                "aligned. Append coherence in the stack's own geometry."
            )
    if stack.grid.crs is None:
        check_radar_shape(pairs, tuple(stack.settings.get("source_shape", stack.grid.shape)))
        if "latitude" in stack.ancillary:
            known = da.stack([stack.array(location, n).to_dask() for n in Geolocation._fields])
            check_geometry({pair.geolocation for pair in pairs}, stack.grid, known, location.name)
        return
    bounds = bounds_in(stack.grid)
    reaching = {pair.days for pair in pairs if intersection(bounds, footprint_of(pair.layer))}
    for pair in pairs:
        if pair.days not in reaching:
            raise InputError(
                f"{pair.layer.name} covers {describe(footprint_of(pair.layer))}, outside "
                f"{location.name} at {describe(bounds)}. Leave it out with `exclude`."
            )


def add_pairs(
    staging: Location,
    home: Location,
    old: StackMetadata,
    pairs: list[Pair],
    full_scale: float | None,
) -> tuple[StackMetadata, list[Mosaic]]:
    """Stage the pairs' chunks, at the slots that they take among those of the stack at ``home``."""
    if looks := common_looks(pairs, old.settings.get("looks")):
        old = replace(old, settings=old.settings | {"looks": looks})
    granules = defaultdict(list)
    # Layers that need no resampling come first.
    for pair in sorted(pairs, key=lambda pair: not axis_directions(pair.layer.grid, old.grid)):
        granules[pair.order].append(pair)
    stored = {pair.order: pair for pair in old.pairs}
    order = sorted(stored.keys() | granules.keys())
    if len(order) > MAX_PAIRS:
        raise InputError(f"The inputs hold {len(order):,} pairs, and a stack takes {MAX_PAIRS:,}.")
    mosaics = [Mosaic(i, tuple(granules[key])) for i, key in enumerate(order) if key in granules]
    shape = (len(order), *old.grid.shape)
    coherence = replace(old.array(staging, "coherence"), shape=shape)
    keep = replace(old.array(home, "keep"), marker=None) if "keep" in old.ancillary else None
    if keep:
        keep.check()  # a lost chunk of the mask would read as masked ground
    with staging.writing():
        coherence.location.make_folder()
    store_mosaics(Destination(coherence, old.grid, keep, full_scale), mosaics)
    coherence.check([chunk for mosaic in mosaics for chunk in mosaic.chunks])
    if full_scale is None:
        _refuse_percentages(mosaics)
    stored |= {order[mosaic.slot]: _stored_pair(mosaic) for mosaic in mosaics}
    if not any(pair.valid_pixels for pair in stored.values()):
        raise InputError(
            f"No pair has a valid pixel in this area: {pairs[0].layer.name} and the other inputs "
            "hold only zeros, nodata or masked ground there. Check the files, `aoi` and `mask`."
        )
    layout = old.layout if mosaics[0].slot >= len(old.pairs) else uuid4().hex
    return replace(old, layout=layout, pairs=_share_times([stored[k] for k in order])), mosaics


def duplicates(mosaics: list[Mosaic]) -> list[LeftOut]:
    """The granules that added nothing to their pair."""
    return [
        LeftOut(
            pair.layer.name,
            f"duplicate of {Path(used[0].layer.name).name}, adding no pixel to {pair.label}",
        )
        for mosaic, used in zip(mosaics, map(_contributors, mosaics), strict=True)
        for pair in mosaic.granules
        if not any(pair is each for each in used)
    ]


def with_left_out(stack: StackMetadata, left_out: list[LeftOut]) -> StackMetadata:
    files = {name for pair in stack.pairs for name in pair.files}
    reasons = stack.left_out | {name: reason for name, reason in left_out if reason != HELD}
    return replace(stack, left_out={name: reasons[name] for name in reasons if name not in files})


def _grid(pairs: list[Pair], settings: StackSettings) -> GeoBox:
    unplaced = [pair for pair in pairs if pair.layer.header.crs is None]
    if not unplaced:
        return target_grid([pair.layer for pair in pairs], settings)
    if len(unplaced) < len(pairs) or settings.crs or settings.resolution:
        others = "the other inputs" if len(unplaced) < len(pairs) else "`crs` or `resolution`"
        raise InputError(
            f"{unplaced[0].layer.name} has no CRS, so it cannot be aligned with {others}. "
            "Geocode it, or leave it out with `exclude`."
        )
    return radar_grid(pairs, settings.aoi)


def _refuse_percentages(mosaics: list[Mosaic]) -> None:
    """Coherence in 255ths passes 100 somewhere in any real scene, and percentages never do."""
    mosaics = [each for each in mosaics if each.granules[0].producer != "LiCSAR"]  # always 255ths
    tops = {m.granules[0].layer.name: max(counts.top_byte for counts in m.values) for m in mosaics}
    if 0 < max(tops.values(), default=0) <= 100 and sum(m.valid_pixels for m in mosaics) > 10_000:
        raise InputError(
            f"No value in {next(filter(tops.get, tops))} or the other 8-bit inputs exceeds 100, "
            "so they may be percentages. Say which with `full_scale=100` or `full_scale=255`."
        )


def _contributors(mosaic: Mosaic) -> list[Pair]:
    supplied = zip(mosaic.granules, mosaic.supplied, strict=True)
    return [pair for pair, pixels in supplied if pixels] or [mosaic.granules[0]]


def _stored_pair(mosaic: Mosaic) -> StoredPair:
    used, valid = _contributors(mosaic), mosaic.valid_pixels
    timed = max(used, key=lambda pair: pair.start.has_time + pair.end.has_time)
    baseline = next((pair.baseline for pair in used if pair.baseline is not None), None)
    files = tuple(pair.layer.name for pair in used)
    level = median(mosaic.histogram) if valid else None
    written = sorted(chunk[1:] for chunk in mosaic.chunks)
    return StoredPair(timed.start, timed.end, files, baseline, valid, level, written)


def _share_times(pairs: list[StoredPair]) -> tuple[StoredPair, ...]:
    """An acquisition whose time one pair knows has that time in the others too."""
    known = {m.day: m for pair in pairs for m in (pair.start, pair.end) if m.has_time}

    def timed(moment: Moment) -> Moment:
        return moment if moment.has_time else known.get(moment.day, moment)

    return tuple(replace(pair, start=timed(pair.start), end=timed(pair.end)) for pair in pairs)
