"""Model files: safetensors weights, with JSON settings in the metadata. No pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dpm.core.atomic import PathLike, as_path, atomic_output
from dpm.core.errors import InputError
from dpm.version import __version__

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30

Weights = dict[str, np.ndarray]


def save_model_file(
    path: PathLike,
    kind: str,
    weights: Mapping[str, np.ndarray],
    settings: Mapping[str, Any],
    *,
    overwrite: bool = False,
) -> None:
    """Write a model of the given ``kind``, such as ``"gru"`` or ``"vae"``."""
    record = {"format_version": FORMAT_VERSION, "kind": kind, "dpm_version": __version__}
    # One key, because safetensors orders several at random and equal models should be equal files.
    metadata = {"dpm": json.dumps({**record, "settings": settings}, sort_keys=True)}
    arrays = {name: np.asarray(array, order="C") for name, array in weights.items()}
    with atomic_output(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(save(arrays, metadata))


def load_model_file(path: PathLike, kind: str) -> tuple[Weights, dict[str, Any]]:
    """Return the weights and settings of a model, which must be of the given ``kind``."""
    check_model_size(path := as_path(path))
    try:
        with safe_open(path, framework="numpy") as file:
            record = json.loads((file.metadata() or {})["dpm"])
            version, found, settings = record["format_version"], record["kind"], record["settings"]
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a dpm model, or is damaged ({error}). Train it again."
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {version}, but dpm {__version__} reads format "
            f"{FORMAT_VERSION}. Upgrade dpm."
        )
    if found != kind:
        raise InputError(f"{path} holds a {found} model, but this step needs a {kind} model.")
    check_finite(path, weights)
    return weights, settings


def check_model_size(path: Path) -> None:
    """Refuse a path that is no file, or too large to be a model."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Check the path, or train one.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the 1 GiB limit for a model. Check the path.")


def check_finite(path: PathLike, weights: Weights) -> None:
    """Refuse weights that would turn every score into NaN."""
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise InputError(f"{path} has NaN or infinite values in {name}. Train it again.")
