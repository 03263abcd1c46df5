"""Fitting a VAE with the shared training loop."""

import math

import numpy as np
import torch
from torch import Tensor

from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.training import fit, seeded
from dpm.vae.architecture import Shape, complete_architecture, plan_layers
from dpm.vae.network import ImageVae
from dpm.vae.objective import Vae
from dpm.vae.settings import Settings

MAX_PARAMETERS = 100_000_000
MAX_BATCH_VALUES = 1 << 29

_DEFAULTS = Settings(
    beta=1.0, batch_size=128, learning_rate=6e-3, schedule="one-cycle", validation=0.05
)
_EPOCHS = 16
_MIN_STEPS = 300


def train_on_images(
    images: np.ndarray, settings: Settings | None = None, *, device: str = "auto", seed: int = 0
) -> ImageVae:
    """Train on float32 ``images`` of shape (n, channels, rows, columns).

    Unless ``settings`` say otherwise, the likelihood is Bernoulli for values from 0 to 1 and
    Gaussian for any others.
    """
    if len(images) < 2:
        raise InputError("Training needs at least two images: one to learn from, one to hold out.")
    shape = (images.shape[1], images.shape[2], images.shape[3])
    settings = complete_architecture((settings or Settings()).over(_DEFAULTS), shape)
    batches = math.ceil(len(images) / settings.given()["batch_size"])
    suited = Settings(
        likelihood="bernoulli" if _is_unit_range(images) else "gaussian",
        epochs=max(_EPOCHS, _MIN_STEPS // batches),
    )
    settings = settings.over(suited)
    check_likelihood(settings, images)
    check_size(shape, settings, len(images))
    device, examples = resolve_device(device), torch.from_numpy(images)
    with seeded(seed):
        network = ImageVae(shape, settings)
        network.standardise(examples)
        fit_vae(network.to(device), examples, torch.randperm(len(examples)), seed)
    return network


def fit_vae(network: Vae, examples: Tensor, order: Tensor, seed: int) -> None:
    """Fit ``network``, holding out the examples that come first in ``order``, and keep the best.

    Call it, and build the network, inside :func:`~dpm.core.training.seeded`.
    """
    given, recipe = network.settings.given(), network.settings.recipe()
    count = min(math.ceil(given["validation"] * len(order)), len(order) - 1)
    examples, order = examples.to(network.device), order.to(network.device)
    held_out, used = order[:count], order[count:]

    def batch_loss(batch: Tensor) -> Tensor:
        if len(batch) == 1:  # batch norm needs two
            batch = torch.cat([batch, (batch + 1) % len(used)])
        return network.loss(examples[used[batch]], given["beta"]).mean()

    def held_out_loss() -> float:
        with seeded(seed):  # the same noise each time, so that epochs compare fairly
            batches = held_out.split(recipe.batch_size)
            losses = (network.loss(examples[batch], given["beta"]) for batch in batches)
            return sum(loss.sum().item() for loss in losses) / count

    result = fit(network, batch_loss, len(used), held_out_loss, recipe, "Training the VAE")
    network.record.update(held_out_loss=result.held_out_loss, examples=len(used), seed=seed)


def check_likelihood(settings: Settings, images: np.ndarray) -> None:
    """Refuse values for which the Bernoulli term would be no likelihood."""
    if settings.likelihood == "bernoulli" and not _is_unit_range(images):
        raise InputError(
            f"The images run from {images.min():g} to {images.max():g}, but a Bernoulli "
            "likelihood needs 0 to 1. Rescale them, or train with `likelihood='gaussian'`."
        )


def _is_unit_range(images: np.ndarray) -> bool:
    return bool(images.min() >= 0 and images.max() <= 1)


def check_size(shape: Shape, settings: Settings, images: int) -> None:
    """Refuse a network too large to run on batches drawn from this many ``images``."""
    largest = max(math.prod(layer.result) for layer in plan_layers(settings, shape))
    if largest * min(images, settings.given()["batch_size"]) > MAX_BATCH_VALUES:
        raise InputError(
            "One layer would need over 2 GiB for a batch. Use a smaller batch size, fewer "
            "channels, less padding or larger strides."
        )
    with torch.device("meta"):
        parameters = sum(weights.numel() for weights in ImageVae(shape, settings).parameters())
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"This network has {parameters:,} parameters, over the limit of {MAX_PARAMETERS:,}. "
            "Use fewer channels, larger strides, or a smaller hidden layer or latent."
        )
