import numpy as np
import pytest

from dpm import vae
from dpm.core.errors import InputError
from dpm.core.modelfile import load_model_file, save_model_file
from dpm.vae.models import load_coherence_model


def trained(images, seed=0, **settings):
    small = vae.Settings(latent=4, hidden=32, epochs=1, batch_size=32)
    return vae.train(images, vae.Settings(**settings).over(small), device="cpu", seed=seed)


def test_training_beats_treating_pixels_as_independent(model, bars):
    bright = bars.mean()
    independent = -64 * (bright * np.log(bright) + (1 - bright) * np.log(1 - bright))
    metrics = vae.evaluate(model, bars)
    assert np.log(64) < metrics.negative_elbo < 0.7 * independent
    assert metrics.negative_elbo == pytest.approx(metrics.reconstruction + metrics.kl)


def test_a_larger_beta_gives_a_smaller_kl(bars):
    kls = [vae.evaluate(trained(bars, beta=beta, epochs=12), bars).kl for beta in (0.1, 1, 10)]
    assert kls[0] > kls[1] > kls[2]


def test_the_seed_decides_the_model(bars):
    first, again, other = (vae.sample(trained(bars, seed), 2) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_continuous_data_get_a_gaussian_in_their_own_units(bars):
    heights = 3000 + 500 * bars
    model = trained(heights, epochs=20)
    assert model.settings.likelihood == "gaussian"
    assert vae.evaluate(model, heights).mse < 0.5 * heights.var()


def test_a_last_batch_of_one_suits_batch_norm(bars):
    model = trained(bars[:4], channels=4, kernels=8, paddings=0, batch_size=2, schedule="step")
    assert model.settings.batch_norm
    assert np.isfinite(model.record["held_out_loss"])


def test_bernoulli_refuses_values_beyond_its_range(model, bars):
    with pytest.raises(InputError, match="needs 0 to 1"):
        vae.evaluate(model, bars * 255)


def test_an_enormous_network_is_refused_before_it_is_built(bars):
    with pytest.raises(InputError, match="parameters"):
        trained(bars, channels=[4096, 4096], kernels=5)


def test_a_saved_model_gives_the_same_results(tmp_path, bars):
    model = trained(bars, channels="4,8", strides="1x2")
    vae.save_model(model, path := tmp_path / "model")
    assert vars(vae.evaluate(vae.load_model(path), bars)) == pytest.approx(
        vars(vae.evaluate(model, bars))
    )
    with pytest.raises(InputError, match="trained on images"):
        load_coherence_model(path)


@pytest.mark.parametrize(
    "change", [{"shape": [1, 10**6, 10**6]}, {"vae": {}}, {"data": "coherence"}]
)
def test_settings_that_belie_the_weights_are_refused(tmp_path, model, change):
    vae.save_model(model, path := tmp_path / "model")
    weights, settings = load_model_file(path, "vae")
    save_model_file(path, "vae", weights, settings | change, overwrite=True)
    with pytest.raises(InputError, match="damaged"):
        vae.load_model(path)
