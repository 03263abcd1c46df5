"""A VAE's settings, from options or a TOML file. Reading them needs no torch."""

import dataclasses
import re
import tomllib
from dataclasses import dataclass
from typing import Any

from dpm.core.atomic import PathLike, as_path
from dpm.core.errors import InputError
from dpm.core.recipe import SCHEDULES, Recipe

LIKELIHOODS = ("bernoulli", "gaussian")
MAX_LAYERS = 32
MAX_FILE_BYTES = 1 << 16

PerLayer = Any
"""One entry a layer: ``[2, 1, [3, 2]]``, ``"2,1,3x2"``, or a single number for every layer."""

_LAYER_RANGES = {
    "channels": (1, 4096),
    "kernels": (1, 256),
    "strides": (1, 256),
    "paddings": (0, 256),
}
_RANGES: dict[str, tuple[float, float]] = {
    "latent": (1, 4096),
    "hidden": (0, 16_384),
    "epochs": (1, 100_000),
    "batch_size": (1, 65_536),
    "beta": (0.0, 1e6),
    "learning_rate": (1e-9, 1.0),
    "validation": (0.001, 0.9),
}
_CHOICES = {"likelihood": LIKELIHOODS, "schedule": SCHEDULES, "batch_norm": (True, False)}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Network and training settings. Whatever is None is chosen to suit the data."""

    channels: PerLayer = None
    kernels: PerLayer = None
    strides: PerLayer = None
    paddings: PerLayer = None
    hidden: int | None = None
    """Width of a dense layer between the convolutions and the latent; 0 for none."""
    batch_norm: bool | None = None
    latent: int | None = None
    likelihood: str | None = None
    beta: float | None = None
    """Weight of the KL term in training."""
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    schedule: str | None = None
    validation: float | None = None
    """Share of the images held out to choose the best epoch."""

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if name in _LAYER_RANGES:
                object.__setattr__(self, name, _per_layer(name, value))
            elif name in _RANGES:
                _check_number(name, value, *_RANGES[name])
            elif value not in _CHOICES[name]:
                choices = ", ".join(map(str, _CHOICES[name])).lower()
                raise InputError(f"{name} must be one of {choices}, not {value!r}.")

    @classmethod
    def from_toml(cls, path: PathLike) -> "Settings":
        """Read settings named as the options are. Table headings only group them."""
        try:
            if not (file := as_path(path)).is_file() or file.stat().st_size > MAX_FILE_BYTES:
                raise InputError("settings must be a TOML file of at most 64 KiB. Check the path.")
            return cls(**_flattened(tomllib.loads(file.read_text("utf-8-sig"))))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(
                f"{path} cannot be read as TOML ({error}). Correct it, and save it as UTF-8."
            ) from error

    def given(self) -> dict[str, Any]:
        """The settings that are not left open."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, defaults: "Settings") -> "Settings":
        """These settings, with ``defaults`` filling whatever they leave open."""
        return dataclasses.replace(defaults, **self.given())

    def recipe(self) -> Recipe:
        """The training loop's share of the settings, none of which may be open."""
        given = self.given()
        names = ("epochs", "batch_size", "learning_rate", "schedule")
        # The loss is summed over an image, so its gradients are large.
        return Recipe(**{name: given[name] for name in names}, clip_norm=1000.0)


def _flattened(document: dict[str, Any]) -> dict[str, Any]:
    known, flat = [field.name for field in dataclasses.fields(Settings)], {}
    for heading, entry in document.items():
        for key, value in (entry if isinstance(entry, dict) else {heading: entry}).items():
            name = key.lower().replace("-", "_")
            if name not in known:
                raise InputError(f"there is no setting {key!r}. Use {', '.join(known)}.")
            if name in flat:
                raise InputError(f"{name} is set twice. Remove one.")
            flat[name] = value
    return flat


def _check_number(name: str, value: Any, low: float, high: float) -> None:
    whole = isinstance(low, int)
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}.")


def _per_layer(name: str, value: Any) -> tuple:
    """Channels as a number a layer, and the others as (rows, columns) a layer."""
    if isinstance(value, str):
        value = [re.split(r"\s*[x×]\s*", item.strip()) for item in value.lower().split(",")]
        value = [[int(n) if re.fullmatch(r"\d{1,9}", n) else n for n in item] for item in value]
    entries = value if isinstance(value, list | tuple) else [value]
    if not 1 <= len(entries) <= MAX_LAYERS:
        raise InputError(f"{name} must list 1 to {MAX_LAYERS} layers, not {len(entries)}.")
    layers = []
    for entry in entries:
        sides = entry if isinstance(entry, list | tuple) else [entry]
        if not 1 <= len(sides) <= (1 if name == "channels" else 2):
            form = "one number" if name == "channels" else "one number, or rows and columns,"
            raise InputError(f"{name} takes {form} for each layer, not {entry!r}.")
        for side in sides:
            _check_number(f"Each of {name}", side, *_LAYER_RANGES[name])
        layers.append(sides[0] if name == "channels" else (sides[0], sides[-1]))
    return tuple(layers)
