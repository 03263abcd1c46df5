"""The shape of a forecaster, how it is trained, and the two presets."""

from dataclasses import dataclass, fields, replace
from typing import Any

from dpm.core.errors import InputError, check_choice
from dpm.core.recipe import Recipe
from dpm.forecast.transforms import TRANSFORMS

_LIMITS = {"hidden_size": 4096, "layers": 16, "decoder_size": 4096, "decoder_layers": 16}
MAX_PIXELS = 5_000_000
TRAINING_OPTIONS = (
    *(*_LIMITS, "transform", "pixels", "held_out"),
    *(field.name for field in fields(Recipe)),
)


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Sizes of the network.

    A ``relative`` network sees each value against the pixel's mean so far, with a missing flag
    and the temporal baseline, and forecasts a departure from that mean. Otherwise it is the
    published network, which sees the values alone.
    """

    hidden_size: int
    layers: int
    decoder_size: int
    decoder_layers: int
    transform: str
    relative: bool
    data_dim: int = 1

    def __post_init__(self) -> None:
        for name, limit in (_LIMITS | {"data_dim": 64}).items():
            value = getattr(self, name)
            if not isinstance(value, int) or not 1 <= value <= limit:
                raise InputError(f"`{name}` must be a whole number from 1 to {limit}, not {value}.")
        check_choice("transform", self.transform, TRANSFORMS)

    @property
    def inputs(self) -> int:
        return 4 * self.data_dim if self.relative else self.data_dim

    @property
    def decoder_inputs(self) -> int:
        return self.hidden_size + (4 * self.data_dim if self.relative else 0)

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Name and shape of every weight, so that a file can be checked without torch."""
        hidden, width = self.hidden_size, self.decoder_size
        matrices = {}
        for layer in range(self.layers):
            matrices[f"rnn.{{}}_ih_l{layer}"] = (3 * hidden, hidden if layer else self.inputs)
            matrices[f"rnn.{{}}_hh_l{layer}"] = (3 * hidden, hidden)
        for layer in range(self.decoder_layers):
            matrices[f"dec_fc.{2 * layer}.{{}}"] = (width, width if layer else self.decoder_inputs)
        matrices["dec_mean.{}"] = matrices["dec_logvar.{}"] = (self.data_dim, width)
        return {
            name.format(part): shape[:length]
            for name, shape in matrices.items()
            for part, length in (("weight", 2), ("bias", 1))
        }


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Everything that decides a trained model, apart from the data and the seed."""

    preset: str
    """Which one it began as. That also picks the detector, and the pairs to train on."""
    architecture: Architecture
    recipe: Recipe
    pixels: int
    """Pixels sampled from the stack, those held out included."""
    held_out: float = 0.2

    def __post_init__(self) -> None:
        if not 2 <= self.pixels <= MAX_PIXELS:
            raise InputError(f"`pixels` must be from 2 to {MAX_PIXELS:,}, not {self.pixels}.")
        if not 0 < self.held_out < 1:
            raise InputError(f"`held_out` must lie between 0 and 1, not {self.held_out}.")


PRESETS = {
    "default": TrainingSettings(
        preset="default",
        architecture=Architecture(
            hidden_size=8,
            layers=1,
            decoder_size=32,
            decoder_layers=1,
            transform="fisher",
            relative=True,
        ),
        recipe=Recipe(
            epochs=2, batch_size=256, learning_rate=0.02, schedule="one-cycle", clip_norm=1.0
        ),
        pixels=40_960,
    ),
    "paper": TrainingSettings(
        preset="paper",
        architecture=Architecture(
            hidden_size=256,
            layers=1,
            decoder_size=128,
            decoder_layers=3,
            transform="logit_squared",
            relative=False,
        ),
        recipe=Recipe(epochs=20, batch_size=256, learning_rate=5e-4, clip_norm=10.0),
        pixels=100_000,
    ),
}


def preset_settings(
    preset: str = "default", device: str = "cpu", **options: Any
) -> TrainingSettings:
    """A preset with some fields changed. An option that is None keeps the preset's value."""
    check_choice("preset", preset, PRESETS)
    settings = PRESETS[preset]
    options = {name: value for name, value in options.items() if value is not None}
    if preset == "default" and device.startswith("cuda"):
        # A step takes a GPU no longer with four times the pixels.
        larger = {"batch_size": 4 * settings.recipe.batch_size, "pixels": 4 * settings.pixels}
        options = larger | options

    def changed(part: Any) -> Any:
        names = [field.name for field in fields(part) if field.name in options]
        return replace(part, **{name: options.pop(name) for name in names})

    settings = replace(
        changed(settings),
        architecture=changed(settings.architecture),
        recipe=changed(settings.recipe),
    )
    if options:
        raise InputError(f"Unknown training option {', '.join(options)}.")
    return settings
