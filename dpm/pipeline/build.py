"""``build_stack``: from whatever a processor delivered to one aligned stack."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from dpm.core.atomic import PathLike, as_path, is_zarr
from dpm.core.errors import InputError
from dpm.core.locations import Location, scratch_space
from dpm.core.progress import log
from dpm.geo.area import Area, AreaLike
from dpm.geo.arrays import open_layers
from dpm.geo.masks import MaskLike
from dpm.sources.discovery import Input, find_pairs
from dpm.sources.records import HELD, Acquisition, Search
from dpm.stack import assembly, writing
from dpm.stack.groups import one_group
from dpm.stack.messages import left_out_lines, log_build
from dpm.stack.metadata import StackMetadata
from dpm.stack.settings import StackSettings, parse_crs
from dpm.stack.store import find_metadata, open_stack


def build_stack(
    inputs: Input | Sequence[Input],
    output: PathLike | None = None,
    *,
    aoi: "AreaLike | None" = None,
    mask: "MaskLike | None" = None,
    crs: Any = None,
    resolution: float | None = None,
    track: str | int | None = None,
    direction: str | None = None,
    polarisation: str | None = None,
    estimator: str | None = None,
    producer_masks: bool = True,
    exclude: str | Sequence[str] = (),
    dates: PathLike | Sequence[Any] | None = None,
    like: PathLike | xr.DataArray | None = None,
    variable: str | None = None,
    full_scale: float | None = None,
    first_day: int | None = None,
    append: bool = False,
    overwrite: bool = False,
) -> xr.Dataset:
    """Align every coherence pair among ``inputs`` on one grid, and return the stack.

    ``inputs`` are folders, files, globs or xarray objects. ``output`` is a path or an fsspec
    URL; without one the stack is returned in memory. ``aoi`` is (west, south, east, north) in
    degrees, or polygons. ``append`` adds new pairs to ``output`` on its own grid and under
    its own mask. The other keywords are the options of ``dpm build-stack``.
    """
    if append and (overwrite or output is None):
        raise InputError("`append=True` needs `output`, and cannot go with `overwrite=True`.")
    settings = StackSettings(
        aoi=None if aoi is None else Area.of(aoi),
        mask=mask,
        crs=parse_crs(crs),
        resolution=resolution,
        full_scale=full_scale,
        producer_masks=producer_masks,
        variable=variable,
        first_day=first_day,
    )
    if isinstance(dates, str | os.PathLike):
        dates = Path(os.path.abspath(as_path(dates)))
    search = Search(
        dates=dates if dates is None or isinstance(dates, Path) else list(dates),
        like=None if like is None else open_layers(like, "like")[0],
        exclude=[exclude] if isinstance(exclude, str) else exclude,
    )
    wanted = Acquisition.of(track, direction, polarisation, estimator)
    build = partial(_build, _listed(inputs), settings, search, wanted)
    if output is not None:
        build(Location.of(output), append=append, overwrite=overwrite)
        return open_stack(output)
    with scratch_space(None) as scratch:
        build(replace(scratch / "stack.zarr", name="The stack"), append=False, overwrite=False)
        return open_stack((scratch / "stack.zarr").root).load().drop_encoding()


def _build(
    inputs: list[Input],
    settings: StackSettings,
    search: Search,
    wanted: Acquisition,
    location: Location,
    *,
    append: bool,
    overwrite: bool,
) -> None:
    with writing.transaction(location, overwrite=overwrite or append) as staging:
        if old := _existing(location) if append else None:
            settings = settings.continuing(old.settings, location.name)
        # An empty pair is not held, so that a repaired file can take its place.
        held = frozenset(pair.days for pair in (old.pairs if old else ()) if pair.valid_pixels)
        search = replace(search, held=held, masks=settings.producer_masks)
        search = replace(search, variable=settings.variable, first_day=settings.first_day)
        found, left_out = find_pairs(inputs, search)
        any_held = any(item.reason == HELD for item in left_out)
        found, others, acquisition = one_group(
            found, wanted, old, may_be_empty=any_held or not found
        )
        left_out += others
        if not found:
            lines = "".join(f"\n  Left out {line}" for line in left_out_lines(left_out))
            if not any_held:
                raise _nothing_found(inputs, lines)
            log.info("No new pair: the stack is unchanged.%s", lines)
            return
        if old:
            assembly.check_fits(location, old, found)
        stack, pairs = (old, found) if old else assembly.start_stack(staging, found, settings)
        home = location if old else staging
        stack, mosaics = assembly.add_pairs(staging, home, stack, pairs, settings.full_scale)
        left_out += assembly.duplicates(mosaics)
        stack = assembly.with_left_out(replace(stack, acquisition=acquisition.known()), left_out)
        writing.publish(staging, location, stack, old)
    log_build(location.name, stack, found, mosaics, left_out)


def _nothing_found(inputs: list[Input], left_out: str) -> InputError:
    places = ", ".join([os.fspath(i) for i in inputs if isinstance(i, str | os.PathLike)][:6])
    return InputError(
        f"No coherence found in {places or 'the inputs'}. Give a processor's products, rasters "
        "with two dates in their names (20240211_20240306.tif), or a CSV manifest with the "
        f"columns path,start,end.{left_out}"
    )


def _listed(inputs: Any) -> list[Input]:
    """The inputs, with stacks among them opened by the reader that notices missing chunks."""
    single = isinstance(inputs, str | os.PathLike | xr.Dataset | xr.DataArray)
    return [
        open_stack(item) if _is_stack(item) else item for item in ([inputs] if single else inputs)
    ]


def _is_stack(item: Input) -> bool:
    if not isinstance(item, str | os.PathLike):
        return False
    if "://" in os.fspath(item):
        return os.fspath(item).rstrip("/").endswith(".zarr")
    return (is_zarr(item) or not os.path.exists(item)) and bool(find_metadata(Location.of(item)))


def _existing(location: Location) -> StackMetadata | None:
    if found := find_metadata(location):
        return found[1]
    if any(not name.startswith(".dpm-") for name in location.names()):
        raise InputError(
            f"{location.name} is not a stack as `dpm.build_stack` wrote it, so nothing can be "
            "appended. Give it and the new files as inputs to a new stack."
        )
    log.info("%s does not exist yet, so it is built from these inputs alone.", location.name)
    return None
