"""``dpm build-stack``: from whatever a processor delivered to one aligned stack."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import xarray as xr
from rasterio.crs import CRS

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.pipeline import build_report
from dpm.sources.discovery import Input, find_pairs
from dpm.sources.records import HELD, LeftOut, Search, Traits
from dpm.stack import writing
from dpm.stack.alignment import parse_crs
from dpm.stack.area import Area, AreaLike
from dpm.stack.assembly import Batch, Recipe, append_pairs, create_stack
from dpm.stack.catalogue import Catalogue
from dpm.stack.chunks import Location
from dpm.stack.groups import one_group
from dpm.stack.store import find_catalogue, open_location, open_stack


def build_stack(
    inputs: Input | Sequence[Input],
    output: PathLike | None = None,
    *,
    aoi: AreaLike | None = None,
    mask: PathLike | None = None,
    crs: str | int | CRS | None = None,
    resolution: float | None = None,
    track: str | int | None = None,
    direction: str | None = None,
    polarisation: str | None = None,
    estimator: str | None = None,
    producer_masks: bool = True,
    exclude: str | Sequence[str] = (),
    dates: PathLike | None = None,
    like: PathLike | None = None,
    variable: str | None = None,
    full_scale: float | None = None,
    first_day: int | None = None,
    append: bool = False,
    overwrite: bool = False,
) -> xr.Dataset:
    """Align every coherence pair among ``inputs`` on one grid, and return the stack.

    ``inputs`` are folders, files, globs or xarray objects. ``output`` is a path or an fsspec
    URL; without one the stack is returned in memory. ``aoi`` is (west, south, east, north) in
    degrees or a vector file. ``append`` adds new pairs to ``output`` on its own grid and under
    its own mask. The other keywords are the options of ``dpm build-stack``.
    """
    if append and (overwrite or output is None):
        raise InputError("--append adds to the stack named by -o, and cannot go with --overwrite.")
    area = None if aoi is None else Area.of(aoi)
    recipe = Recipe(
        area,
        _absolute(mask),
        parse_crs(crs),
        resolution,
        full_scale,
        producer_masks,
        variable,
        first_day,
    )
    search = Search(_absolute(dates), _absolute(like))
    wanted = Traits.of(track, direction, polarisation, estimator)
    excluded = [exclude] if isinstance(exclude, str) else exclude
    build = partial(_build, _listed(inputs), recipe, search, wanted, excluded)
    if output is not None:
        return build(Location.of(output), append=append, overwrite=overwrite)
    with tempfile.TemporaryDirectory(prefix="dpm-") as scratch:
        location = replace(Location.of(Path(scratch, "stack.zarr")), name="The stack")
        stack = build(location, append=False, overwrite=False).load()
    stack.encoding.clear()
    return stack


def _build(
    inputs: list[Input],
    recipe: Recipe,
    search: Search,
    wanted: Traits,
    exclude: Sequence[str],
    location: Location,
    *,
    append: bool,
    overwrite: bool,
) -> xr.Dataset:
    existing = _existing(location) if append else None
    if existing is None:
        writing.check_output(location, overwrite=overwrite)
    else:
        recipe = recipe.continuing(existing, location.name)
        # An empty pair is not held, so that a repaired file can take its place.
        held = frozenset((e.start.day, e.end.day) for e in existing.entries if e.valid_pixels)
        search = replace(search, held=held)
    search = replace(
        search, variable=recipe.variable, first_day=recipe.first_day, masks=recipe.producer_masks
    )
    pairs, left_out = find_pairs(inputs, search, exclude)
    left_out += [LeftOut(pair.layer.name, HELD) for pair in pairs if pair.days in search.held]
    pairs = [pair for pair in pairs if pair.days not in search.held]
    if pairs:
        seen_before = any(item.reason == HELD for item in left_out)
        pairs, others, traits = one_group(pairs, wanted, existing, may_be_empty=seen_before)
        left_out += others
    if not pairs:
        build_report.nothing_new(inputs, left_out)
    elif existing is None:
        batch = Batch(pairs, left_out, traits)
        build_report.built(
            create_stack(location, batch, recipe, overwrite=overwrite), pairs, location.name
        )
    else:
        batch = Batch(pairs, left_out, traits)
        build_report.built(append_pairs(location, existing, batch, recipe), pairs, location.name)
    return open_location(location)


def _listed(inputs: Input | Sequence[Input]) -> list[Input]:
    """The inputs, with stacks among them opened by the reader that notices missing chunks."""
    single = isinstance(inputs, str | os.PathLike | xr.Dataset | xr.DataArray)
    listed: list[Any] = [inputs] if single else list(cast(Sequence[Input], inputs))
    return [open_stack(item) if _is_stack(item) else item for item in listed]


def _is_stack(item: Input) -> bool:
    if not isinstance(item, str | os.PathLike):
        return False
    if "://" in os.fspath(item):
        return os.fspath(item).rstrip("/").endswith(".zarr")
    return os.path.isdir(item) and find_catalogue(Location.of(item)) is not None


def _absolute(path: PathLike | None) -> Path | None:
    return None if path is None else Path(os.path.abspath(os.path.expanduser(path)))


def _existing(location: Location) -> Catalogue | None:
    writing.finish_swap(location)
    if found := find_catalogue(location):
        return found[1]
    if location.is_local and os.path.exists(location.root):
        raise InputError(
            f"{location.name} is not a stack as dpm build-stack wrote it, so nothing can be "
            "appended. Give it and the new files as inputs to a new stack."
        )
    log.info("%s does not exist yet, so it is built from these inputs alone.", location.name)
    return None
