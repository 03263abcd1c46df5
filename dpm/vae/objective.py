"""The evidence lower bound (Kingma and Welling, arXiv 1312.6114), shared by both networks."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dpm.vae.architecture import Shape
from dpm.vae.settings import Settings


class Posterior(NamedTuple):
    """A Gaussian over the latent of each example, independent along every axis."""

    mean: Tensor
    log_variance: Tensor

    def sample(self) -> Tensor:
        return self.mean + torch.exp(self.log_variance / 2) * torch.randn_like(self.mean)

    def kl(self) -> Tensor:
        """Divergence from the standard normal prior, in nats for each element of the latent."""
        return (self.mean**2 + torch.expm1(self.log_variance) - self.log_variance) / 2

    def log_prior_ratio(self, latent: Tensor) -> Tensor:
        """ln p(z) − ln q(z|x) for each example."""
        standard = (latent - self.mean) * torch.exp(-self.log_variance / 2)
        return per_example(standard**2 + self.log_variance - latent**2) / 2


class Vae(nn.Module, ABC):
    """A network that gives an example a posterior, and a latent a likelihood."""

    latent_shape: tuple[int, ...]

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__()
        self.shape, self.settings = shape, settings
        self.record: dict[str, Any] = {}
        """Facts about the training run, kept in the model file."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encode(self, examples: Tensor) -> Posterior: ...

    @abstractmethod
    def decode(self, latent: Tensor, examples: Tensor | None = None) -> Tensor:
        """Parameters of the likelihood. A conditional network takes its context from examples."""

    @abstractmethod
    def misfit(self, decoded: Tensor, examples: Tensor) -> Tensor:
        """−ln p(x|z) in nats for each example."""

    @abstractmethod
    def expected(self, decoded: Tensor) -> Tensor:
        """The mean of the likelihood, as (n, channels, rows, columns)."""

    def observed(self, examples: Tensor) -> Tensor:
        """The part of the examples that the network explains."""
        return examples

    def loss(self, examples: Tensor, beta: float) -> Tensor:
        """Misfit plus β times the KL term for each example: the negative ELBO when β is 1."""
        posterior = self.encode(examples)
        misfit = self.misfit(self.decode(posterior.sample(), examples), examples)
        return misfit + beta * per_example(posterior.kl())


def split_posterior(heads: Tensor) -> Posterior:
    """Read the first half of the channels as means, and the rest as log-variances."""
    mean, log_variance = heads.chunk(2, dim=1)
    return Posterior(mean, log_variance.clamp(-30, 20))  # keeps exp() finite


def gaussian_misfit(values: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """−ln N(values; mean, σ²), element by element."""
    return (((values - mean) / log_std.exp()) ** 2 + math.log(2 * math.pi)) / 2 + log_std


def per_example(values: Tensor) -> Tensor:
    return values.sum(dim=tuple(range(1, values.ndim)))
