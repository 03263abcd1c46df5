"""``dpm run``: every step, from a processor's files to a folder of products."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from dpm.core.atomic import PathLike, refuse_existing, staged_outputs
from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.forecast.settings import preset_settings
from dpm.pipeline.build import build_stack
from dpm.pipeline.choices import choose_method
from dpm.pipeline.mapping import generate_map
from dpm.pipeline.training import train
from dpm.products.geotiff import map_paths, open_map
from dpm.products.kmz import write_kmz
from dpm.products.report import write_report
from dpm.sources.discovery import Input
from dpm.stack.grid import Grid
from dpm.stack.pairs import EventTime, choose_pairs, require_event

STACK, MODEL, MAP, KMZ, REPORT = (
    "stack.zarr",
    "model.safetensors",
    "dpm.tif",
    "dpm.kmz",
    "report.html",
)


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
    folder, trains = Path(output), method == "gru" and model is None
    names: list[PathLike] = [STACK, KMZ, REPORT, *map_paths(MAP), *([MODEL] if trains else [])]
    refuse_existing([folder / name for name in names], overwrite=overwrite)
    building = {
        k: options.pop(k) for k in inspect.signature(build_stack).parameters & options.keys()
    }
    # Whatever can be refused without the data is refused before minutes are spent on it.
    when: dict[str, Any] = {"event": require_event(event, pair), "pair": pair}
    transform = None if trains else options.pop("transform", None)
    if trains:
        preset_settings(preset, resolve_device(device), **options)
    else:
        _refuse_training_options(options | {"preset": None if preset == "default" else preset})
        choose_method(method, model, device=device, transform=transform, seed=seed)

    with staged_outputs(folder, overwrite=overwrite) as staging, _naming(staging, folder):
        stack = build_stack(inputs, staging / STACK, **building)
        choose_pairs(stack, **when)
        shared: dict[str, Any] = when | {"device": device, "seed": seed}
        if trains:
            model = train(stack, staging / MODEL, preset=preset, **shared, **options)
        result = generate_map(
            stack,
            model,
            staging / MAP,
            method=method,
            transform=transform,
            command=command,
            **shared,
        )
        write_report(result, staging / REPORT)
        if Grid.of(result).crs is None:
            log.warning("The inputs have no georeferencing, so no KMZ is written.")
        else:
            write_kmz(result, staging / KMZ)
    # Left by an earlier run, it would pass for part of this one.
    if Grid.of(result).crs is None:
        (folder / KMZ).unlink(missing_ok=True)
    if model is None and (folder / MODEL).exists():
        log.warning("%s is from an earlier run, and did not make this map.", folder / MODEL)
    return open_map(folder / MAP)


def _refuse_training_options(options: dict[str, Any]) -> None:
    if given := [name.replace("_", "-") for name, value in options.items() if value is not None]:
        raise InputError(
            f"--{given[0]} is for training the GRU, which this run does not do. Leave it out."
        )


@contextmanager
def _naming(staging: Path, folder: Path) -> Iterator[None]:
    """Let messages name files by where they will end up."""

    def rename(record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage().replace(str(staging), str(folder)), ()
        return True

    log.addFilter(rename)
    try:
        yield
    finally:
        log.removeFilter(rename)
