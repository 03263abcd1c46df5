"""How well a VAE explains a set of examples."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from dpm.core.errors import InputError
from dpm.core.progress import progress
from dpm.core.training import seeded
from dpm.vae.objective import Posterior, Vae, per_example

_BATCH_VALUES = 1 << 17


@dataclass(frozen=True)
class Metrics:
    """Means over the images, in nats an image but for ``mse``. β plays no part."""

    images: int
    negative_elbo: float
    reconstruction: float
    kl: float
    mse: float
    """Squared error a value, reconstructing from the posterior's mean."""
    log_likelihood: float | None = None
    """The importance-sampled estimate of ln p(x): a tighter lower bound than the ELBO."""


def measure(model: Vae, examples: Tensor, *, importance_samples: int = 0, seed: int = 0) -> Metrics:
    """Evaluate on the model's device. ``importance_samples`` adds the log-likelihood."""
    batches = examples.split(max(1, _BATCH_VALUES // math.prod(model.shape)))
    totals = torch.zeros(5, dtype=torch.float64)
    with seeded(seed), torch.no_grad(), progress("Evaluating", len(batches)) as advance:
        for batch in batches:
            totals += _totals(model.eval(), batch.to(model.device), importance_samples).cpu()
            advance()
    if not totals.isfinite().all():
        raise InputError("The loss overflows on these images. Scale them as the training set was.")
    misfit, kl, squares, values, likelihood = totals.tolist()
    count = len(examples)
    return Metrics(
        images=count,
        negative_elbo=(misfit + kl) / count,
        reconstruction=misfit / count,
        kl=kl / count,
        mse=squares / max(values, 1),
        log_likelihood=likelihood / count if importance_samples else None,
    )


def _totals(model: Vae, batch: Tensor, importance_samples: int) -> Tensor:
    posterior = model.encode(batch)
    misfit = model.misfit(model.decode(posterior.sample(), batch), batch)
    errors = model.expected(model.decode(posterior.mean, batch)) - model.observed(batch)
    likelihood = torch.zeros_like(misfit)
    if importance_samples:
        weights = [_log_weight(model, batch, posterior) for _ in range(importance_samples)]
        likelihood = torch.stack(weights).logsumexp(dim=0) - math.log(importance_samples)
    parts = (misfit, per_example(posterior.kl()), errors**2, errors.isfinite().float(), likelihood)
    return torch.stack([part.nansum() if part.ndim > 1 else part.sum() for part in parts])


def _log_weight(model: Vae, batch: Tensor, posterior: Posterior) -> Tensor:
    """ln p(x, z) − ln q(z|x) for one draw of z."""
    latent = posterior.sample()
    return posterior.log_prior_ratio(latent) - model.misfit(model.decode(latent, batch), batch)
