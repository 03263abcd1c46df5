"""``run``: every step, from a processor's files to a folder of products."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from dpm.core.atomic import PathLike, as_path, staged_outputs
from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.forecast.settings import TRAINING_OPTIONS, preset_settings
from dpm.geo.grid import grid_of
from dpm.pipeline.build import build_stack
from dpm.pipeline.choices import MapSettings, choose_method
from dpm.pipeline.mapping import generate_map
from dpm.pipeline.training import train
from dpm.products.geotiff import cache_paths, map_paths, open_map
from dpm.products.kmz import write_kmz
from dpm.products.report import write_report
from dpm.sources.discovery import Input
from dpm.stack.pairs import EventTime, choose_pairs, require_event

STACK, MODEL = "stack.zarr", "model.safetensors"
MAP, KMZ, REPORT = "dpm.tif", "dpm.kmz", "report.html"


def run(
    inputs: Input | Sequence[Input],
    output: PathLike,
    *,
    event: EventTime | None = None,
    pair: str | None = None,
    method: str = "gru",
    model: Any = None,
    preset: str = "default",
    device: str = "auto",
    seed: int = 0,
    command: str = "",
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Build the stack, train unless ``model`` is given, and write the map, KMZ and report.

    All of them reach the folder ``output`` together, or none does. ``options`` are those of
    :func:`build_stack` and :func:`train`.
    """
    folder, trains = as_path(output), method == "gru" and model is None
    training = {name: options.pop(name) for name in TRAINING_OPTIONS if name in options}
    # Whatever can be refused without the data is refused before minutes are spent on it.
    when: dict[str, Any] = {"event": require_event(event, pair), "pair": pair}
    transform = None if trains else training.pop("transform", None)
    if trains:
        preset_settings(preset, resolve_device(device), **training)
    else:
        _refuse_training_options(training | {"preset": None if preset == "default" else preset})
        choose_method(MapSettings(method=method, transform=transform), model)

    others = [STACK, KMZ, REPORT, MODEL] if trains else [STACK, KMZ, REPORT]
    paths = map_paths(folder / MAP) + [folder / name for name in others]
    obsolete = [KMZ, *cache_paths(MAP)]  # an earlier run's KMZ would pass for part of this one
    with staged_outputs(paths, overwrite=overwrite, obsolete=obsolete) as staging:
        stack = build_stack(inputs, staging / STACK, **options)
        choose_pairs(stack, **when)
        shared: dict[str, Any] = when | {"device": device, "seed": seed}
        if trains:
            model = train(stack, staging / MODEL, preset=preset, **shared, **training)
        shared |= {"method": method, "transform": transform, "command": command}
        result = generate_map(stack, model, staging / MAP, **shared)
        write_report(result, staging / REPORT)
        if grid_of(result).crs is None:
            log.warning("The inputs have no georeferencing, so no KMZ is written.")
        else:
            write_kmz(result, staging / KMZ)
    if model is None and (folder / MODEL).exists():
        log.warning("%s is from an earlier run, and did not make this map.", folder / MODEL)
    return open_map(folder / MAP)


def _refuse_training_options(options: dict[str, Any]) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"`{given[0]}` is for training the GRU, which this run does not do.")
