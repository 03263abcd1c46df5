"""``dpm build-stack``: from whatever a processor delivered to one aligned stack."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import xarray as xr
from rasterio.crs import CRS

from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.pipeline import build_report
from dpm.sources.discovery import Input, find_pairs
from dpm.sources.records import Search, Traits
from dpm.stack import writing
from dpm.stack.alignment import parse_crs
from dpm.stack.area import Area, AreaLike
from dpm.stack.assembly import Batch, Recipe, append_pairs, create_stack
from dpm.stack.catalogue import Catalogue
from dpm.stack.chunks import Location
from dpm.stack.groups import one_group
from dpm.stack.store import find_catalogue, open_stack

PathLike = str | os.PathLike[str]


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
    items = (
        [inputs]
        if isinstance(inputs, str | os.PathLike | xr.Dataset | xr.DataArray)
        else list(inputs)
    )
    recipe = Recipe(
        None if aoi is None else Area.of(aoi),
        _absolute(mask),
        parse_crs(crs),
        resolution,
        full_scale,
        producer_masks,
        variable,
    )
    with tempfile.TemporaryDirectory(prefix="dpm-") if output is None else nullcontext() as scratch:
        location = Location.of(output or Path(str(scratch), "stack.zarr"))
        existing = _existing(location) if append else None
        if existing is None:
            writing.check_output(location, overwrite=overwrite)
        else:
            recipe = recipe.continuing(existing, location.name)
        held = frozenset(
            (e.start.day, e.end.day)
            for e in (existing.entries if existing else ())
            if e.valid_pixels
        )
        search = Search(
            _absolute(dates), _absolute(like), recipe.variable, recipe.producer_masks, held
        )
        pairs, left_out = find_pairs(
            items, search, [exclude] if isinstance(exclude, str) else exclude
        )
        if not pairs:
            build_report.nothing_new(items, left_out)
            return open_stack(location.name)
        pairs, others, traits = one_group(
            pairs, Traits.of(track, direction, polarisation, estimator), existing
        )
        batch = Batch(pairs, left_out + others, traits)
        if existing is None:
            outcome = create_stack(location, batch, recipe, overwrite=overwrite)
        else:
            outcome = append_pairs(location, existing, batch, recipe)
        build_report.built(outcome, pairs, None if output is None else location.name)
        stack = open_stack(location.name)
        return stack.load() if output is None else stack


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
