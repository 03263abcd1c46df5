"""The convolutional VAE for images."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from dpm.vae.architecture import Shape, plan_layers
from dpm.vae.objective import Posterior, Vae, gaussian_misfit, per_example, split_posterior
from dpm.vae.settings import Settings

_MIN_LOG_STD = -7.0  # a perfect fit would otherwise drive the loss to minus infinity


class ImageVae(Vae):
    """An encoder of convolutions and its mirror image, built from complete ``settings``."""

    centre: Tensor
    scale: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        given, layers = settings.given(), plan_layers(settings, shape)
        latent, hidden, features = given["latent"], given["hidden"], math.prod(layers[-1].result)

        def activation(channels: int) -> list[nn.Module]:
            norm = [nn.BatchNorm2d(channels)] if settings.batch_norm else []
            return [nn.LeakyReLU(0.1, inplace=True), *norm]

        def dense(inputs: int, outputs: int) -> list[nn.Module]:
            if not hidden:
                return [nn.Linear(inputs, outputs)]
            return [nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs)]

        down: list[nn.Module] = []
        up: list[nn.Module] = []
        for layer in layers:
            source, geometry = layer.source[0], (layer.kernel, layer.stride, layer.padding)
            down += [nn.Conv2d(source, layer.channels, *geometry), *activation(layer.channels)]
            mirror = nn.ConvTranspose2d(layer.channels, source, *geometry, layer.output_padding)
            up = [*activation(layer.channels), mirror, *up]
        self.encoder = nn.Sequential(*down, nn.Flatten(), *dense(features, 2 * latent))
        self.decoder = nn.Sequential(
            *dense(latent, features), nn.Unflatten(1, layers[-1].result), *up
        )
        self.latent_shape = (latent,)
        self.log_spread = nn.Parameter(torch.full((shape[0], 1, 1), -1.0))  # as files name it
        self.register_buffer("centre", torch.zeros(shape[0], 1, 1))
        self.register_buffer("scale", torch.ones(shape[0], 1, 1))
        for part in (self.encoder, self.decoder):
            part.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def standardise(self, images: Tensor) -> None:
        """Learn each channel's mean and σ, so that data in any unit train alike."""
        scale, centre = torch.std_mean(images, dim=(0, 2, 3), correction=0)
        self.centre.copy_(centre[:, None, None])
        self.scale.copy_(scale.where(scale > 0, 1)[:, None, None])

    def encode(self, examples: Tensor) -> Posterior:
        return split_posterior(self.encoder((examples - self.centre) / self.scale))

    def decode(self, latent: Tensor, examples: Tensor | None = None) -> Tensor:
        """Logits for a Bernoulli likelihood; standardised means for a Gaussian."""
        return self.decoder(latent)

    def misfit(self, decoded: Tensor, examples: Tensor) -> Tensor:
        if self.settings.likelihood == "bernoulli":
            return per_example(
                binary_cross_entropy_with_logits(decoded, examples, reduction="none")
            )
        log_std = self.log_spread.clamp(min=_MIN_LOG_STD) + self.scale.log()
        return per_example(gaussian_misfit(examples, self.expected(decoded), log_std))

    def expected(self, decoded: Tensor) -> Tensor:
        if self.settings.likelihood == "bernoulli":
            return torch.sigmoid(decoded)
        return self.centre + self.scale * decoded
