"""The arithmetic of an encoder's convolutions, and of the decoder that mirrors them."""

import math
from dataclasses import dataclass

from dpm.core.errors import InputError
from dpm.vae.settings import Settings

Shape = tuple[int, int, int]
"""Channels, rows and columns."""


@dataclass(frozen=True)
class Convolution:
    """A convolution that takes images of shape ``source``."""

    source: Shape
    channels: int
    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]

    @property
    def result(self) -> Shape:
        return self.channels, self._strides(0)[0] + 1, self._strides(1)[0] + 1

    @property
    def output_padding(self) -> tuple[int, int]:
        """The rows and columns left over after the last stride, which the mirror must add."""
        return self._strides(0)[1], self._strides(1)[1]

    def _strides(self, axis: int) -> tuple[int, int]:
        room = self.source[axis + 1] + 2 * self.padding[axis] - self.kernel[axis]
        return divmod(room, self.stride[axis])


def describe(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def complete_architecture(settings: Settings, shape: Shape) -> Settings:
    """Fill in the network settings left open, for images of ``shape``.

    With no layer described, images are halved down to at most 8 pixels a side and then meet a
    dense layer. Layers that the user describes lead straight to the latent, with batch norm.
    """
    names = ("channels", "kernels", "strides", "paddings")
    lists = {name: value for name, value in settings.given().items() if name in names}
    lengths = {len(value) for value in lists.values()} - {1}
    if len(lengths) > 1:
        counts = ", ".join(f"{len(value)} {name}" for name, value in lists.items())
        raise InputError(f"There are {counts}. Give one for each layer, or one for all.")
    halvings = max(1, math.ceil(math.log2(max(shape[1:]) / 8)))
    depth = max(lengths, default=1 if "channels" in lists else halvings)
    lists.setdefault("channels", [min(16 << layer, 128) for layer in range(depth)])
    halves = not lists.keys() - {"channels"} and min(shape[1:]) >= 2**depth
    lists.setdefault("kernels", [(4, 4) if halves else (3, 3)])
    lists.setdefault("strides", [(2, 2)])
    lists.setdefault("paddings", [[(side - 1) // 2 for side in k] for k in lists["kernels"]])
    layers = Settings(**{name: value * (depth // len(value)) for name, value in lists.items()})
    described = any(name in settings.given() for name in names)
    rest = Settings(hidden=0 if described else 256, batch_norm=described, latent=16)
    return layers.over(settings).over(rest)


def plan_layers(settings: Settings, shape: Shape) -> list[Convolution]:
    """The encoder's layers, from complete settings. Refuses those that leave nothing."""
    layers: list[Convolution] = []
    lists = (settings.channels, settings.kernels, settings.strides, settings.paddings)
    for entries in zip(*lists, strict=True):
        layer = Convolution(layers[-1].result if layers else shape, *entries)
        layers.append(layer)
        if min(layer.result) < 1:
            raise InputError(
                f"Layer {len(layers)} cannot fit a {describe(layer.kernel)} kernel on the "
                f"{describe(layer.source[1:])} pixels that reach it from {describe(shape[1:])} "
                f"images, with padding {describe(layer.padding)}. Use a smaller kernel, more "
                "padding, smaller strides or fewer layers."
            )
    return layers
