import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli, Normal, kl_divergence

from dpm import vae
from dpm.core.training import seeded
from dpm.vae.architecture import complete_architecture
from dpm.vae.network import ImageVae
from dpm.vae.objective import Posterior

POSTERIOR = Posterior(torch.tensor([[-2.0, 0.0, 0.7]]), torch.tensor([[-4.0, 0.0, 1.5]]))
NORMAL = Normal(POSTERIOR.mean, POSTERIOR.log_variance.exp().sqrt())


def untrained(likelihood, shape=(1, 8, 8)):
    with seeded(0):
        settings = vae.Settings(likelihood=likelihood, latent=1)
        return ImageVae(shape, complete_architecture(settings, shape)).eval()


def test_kl_equals_torch_distributions():
    torch.testing.assert_close(POSTERIOR.kl(), kl_divergence(NORMAL, Normal(0.0, 1.0)))


def test_sampled_latents_have_the_stated_mean_and_variance():
    with seeded(0):
        latents = Posterior(*(part.expand(200_000, 3) for part in POSTERIOR)).sample()
    torch.testing.assert_close(latents.mean(dim=0), POSTERIOR.mean[0], atol=0.02, rtol=0)
    torch.testing.assert_close(latents.var(dim=0), NORMAL.variance[0], atol=0, rtol=0.02)


def test_the_bernoulli_term_is_the_negative_log_probability(bars):
    images, logits = torch.from_numpy(bars[:3]), torch.linspace(-5, 5, 192).reshape(3, 1, 8, 8)
    right = -Bernoulli(logits=logits).log_prob(images).sum(dim=(1, 2, 3))
    torch.testing.assert_close(untrained("bernoulli").misfit(logits, images), right)


def test_the_gaussian_term_is_a_density_in_the_datas_own_units(bars):
    network, images = untrained("gaussian"), torch.from_numpy(bars) * 50 - 7
    network.standardise(images)
    normal = Normal(images.mean(), images.std(correction=0) * network.log_spread.exp())
    right = -normal.log_prob(images).sum(dim=(1, 2, 3))
    torch.testing.assert_close(network.misfit(torch.zeros_like(images), images), right)


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("bias", [-1e4, 1e4])
def test_saturated_outputs_keep_the_loss_and_its_gradients_finite(bars, likelihood, bias):
    network = untrained(likelihood)
    for part in (network.encoder, network.decoder):
        part[-1].bias.data.fill_(bias)
    loss = network.loss(torch.from_numpy(bars[:4]), beta=1).mean()
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)


def test_importance_sampling_converges_on_the_integral_over_the_latent(bars):
    network, image = untrained("bernoulli"), bars[:1]
    latents = torch.linspace(-8, 8, 1601)[:, None]
    with torch.no_grad():
        network.decoder[0].weight *= 3
        network.encoder[-1].bias += 0.5
        misfit = network.misfit(network.decode(latents), torch.tensor(image).expand(1601, 1, 8, 8))
    exact = ((Normal(0.0, 1.0).log_prob(latents[:, 0]) - misfit).logsumexp(0) + np.log(0.01)).item()
    metrics = vae.evaluate(network, image.repeat(200, axis=0), importance_samples=100)
    assert metrics.log_likelihood == pytest.approx(exact, abs=0.02)
    assert -metrics.negative_elbo < exact - 0.1
