"""What a build logs of the files that it used and left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from odc.geo.geobox import GeoBox

from dpm.core.progress import log
from dpm.geo.warp import axis_directions
from dpm.sources.records import LeftOut, Pair
from dpm.stack.metadata import StackMetadata
from dpm.stack.mosaic import Mosaic

_NAMES_SHOWN = 6


def log_build(
    name: str,
    stack: StackMetadata,
    pairs: list[Pair],
    mosaics: list[Mosaic],
    left_out: list[LeftOut],
) -> None:
    producers = Counter(mosaic.granules[0].producer for mosaic in mosaics)
    log.info(
        "Used %s, from %s to %s%s.",
        ", ".join(f"{counted(count, 'pair')} ({maker})" for maker, count in producers.items()),
        min(pair.start.day for pair in pairs),
        max(pair.end.day for pair in pairs),
        "".join(f", {key} {value}" for key, value in stack.acquisition.items()),
    )
    if masks := sorted({mask.layer.name for pair in pairs for mask in pair.masks}):
        log.info("Applied the producer's masks, unlike `producer_masks=False`: %s", _some(masks))
    if moved := [p.layer.name for p in pairs if not axis_directions(p.layer.grid, stack.grid)]:
        log.info("Resampled %s onto the grid: %s", counted(len(moved), "layer"), _some(moved))
    for mosaic in mosaics:
        _log_mosaic(mosaic)
    for line in left_out_lines(left_out):
        log.info("Left out %s", line)
    if stack.grid.crs is None and "latitude" not in stack.ancillary:
        log.warning("The inputs have no CRS and no geolocation, so maps will not be georeferenced.")
    held = counted(len(stack.pairs), "pair")
    log.info("%s holds %s on %s.", name, held, describe_grid(stack.grid))


def left_out_lines(left_out: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each reason."""
    names = defaultdict(list)
    for name, reason in left_out:
        names[reason].append(name)
    return [f"{counted(len(own), 'file')}, {reason}: {_some(own)}" for reason, own in names.items()]


def describe_grid(grid: GeoBox) -> str:
    size = f"{grid.height} × {grid.width} pixels"
    if grid.crs is None:
        return f"{size} in radar geometry"
    unit = "°" if grid.crs.geographic else f" {grid.crs.units[0]}".replace("metre", "m")
    sides = dict.fromkeys(f"{abs(side):.6g}{unit}" for side in grid.resolution.xy)
    return f"{size} of {' × '.join(sides)} in {str(grid.crs)[:80]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _log_mosaic(mosaic: Mosaic) -> None:
    label, names = mosaic.granules[0].label, [pair.layer.name for pair in mosaic.granules]
    if not mosaic.valid_pixels:
        log.warning("%s is empty: %s has no valid pixel in this area.", label, ", ".join(names))
    supplied = zip(names, mosaic.supplied, strict=True)
    if len(shares := [f"{Path(n).name} ({counted(p, 'pixel')})" for n, p in supplied if p]) > 1:
        log.info(
            "%s is a mosaic; where files overlap the first counts: %s", label, ", ".join(shares)
        )
    for name, values in zip(names, mosaic.values, strict=True):
        if values.clipped:
            log.info("Clipped %s above 1 in %s.", counted(values.clipped, "value"), name)
        if values.impossible:
            dropped = counted(values.impossible, "value")
            log.warning("Dropped %s far outside 0 to 1 in %s.", dropped, name)


def _some(names: list[str]) -> str:
    listed, more = [Path(name).name for name in names[:_NAMES_SHOWN]], len(names) - _NAMES_SHOWN
    return ", ".join(listed) + (f" and {more:,} more" if more > 0 else "")
