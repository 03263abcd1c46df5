import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from dpm import vae
from dpm.core.errors import InputError
from dpm.simulate import Scene, simulate
from dpm.vae.coherence import HALO, draw_examples, explain, train_on_patches
from dpm.vae.models import load_coherence_model

BRIEF = vae.Settings(epochs=1)


@pytest.fixture(scope="module")
def stack():
    return simulate(Scene(size=(128, 150), pairs=14, seed=2))


@pytest.fixture(scope="module")
def network(stack, tmp_path_factory):
    path = tmp_path_factory.mktemp("vae") / "model"
    vae.save_model(vae.train(stack, BRIEF, event=stack.event, device="cpu"), path)
    return load_coherence_model(path)


def z_scores(network, coherence, origin=(0, 0)):
    expected, spread = explain(network, coherence[:-1], coherence[-1], origin=origin)
    return (expected - coherence[-1]) / spread


def test_damage_ranks_better_than_by_the_drop_from_the_pair_before(stack, network):
    coherence, truth = stack.coherence.values, stack.truth.values.ravel()
    plain = average_precision_score(truth, (coherence[-2] - coherence[-1]).ravel())
    assert average_precision_score(truth, z_scores(network, coherence).ravel()) > plain + 0.15


def test_the_spread_matches_the_errors_on_intact_ground(stack, network):
    z = z_scores(network, stack.coherence.values)[~stack.truth.values]
    assert z.mean() == pytest.approx(0, abs=0.35)
    assert z.std() == pytest.approx(1, abs=0.2)


@given(st.integers(0, 127), st.integers(0, 149), st.integers(1, 30))
def test_any_tile_with_its_halo_equals_the_whole(stack, network, top, left, size):
    coherence, (y, x) = stack.coherence.values, (max(top - HALO, 0), max(left - HALO, 0))
    part = z_scores(network, coherence[:, y : top + size + HALO, x : left + size + HALO], (y, x))
    whole = z_scores(network, coherence)[top : top + size, left : left + size]
    np.testing.assert_allclose(part[top - y :, left - x :][:size, :size], whole, atol=1e-4)


def test_only_pixels_without_an_observation_or_any_history_go_unexplained(stack, network):
    coherence = stack.coherence.values.copy()
    coherence[-1, :10] = coherence[:-1, :, :7] = coherence[-2, 50:70] = np.nan
    missing = np.zeros(coherence.shape[1:], bool)
    missing[:10] = missing[:, :7] = True
    np.testing.assert_array_equal(~np.isfinite(z_scores(network, coherence)), missing)


def test_the_model_records_that_it_ends_before_the_event(network):
    assert network.record["last_date"] == "2024-08-27T00:00:00"
    assert network.record["footprint"]


def test_the_latent_is_used_and_beats_repeating_the_pair_before(stack, network):
    metrics = vae.evaluate(network, stack, event=stack.event)
    assert metrics.kl > 1
    assert metrics.mse < 0.8 * (stack.coherence[:-1].diff("pair") ** 2).mean()


def test_a_stacks_model_draws_grids(stack, network):
    assert vae.reconstruct(network, stack, 2, event=stack.event).shape == (2, 4, 1, 32, 32)
    assert vae.traverse(network, 5).shape == (3, 5, 1, 32, 32)
    assert vae.sample(network, 2).std(axis=(0, 1)).mean() > 0.005


def test_a_tiny_stack_of_two_pairs_trains(stack):
    coherence = stack.coherence.values[:3, :3, :5]
    assert np.isfinite(z_scores(train_on_patches(coherence[None, :2], BRIEF), coherence)).all()


def test_examples_are_cut_where_the_data_are():
    patches = np.full((1, 3, 64, 64), np.nan, np.float32)
    patches[..., :3, :3] = 0.5
    assert draw_examples(patches, 20, seed=0)[:, -1].isfinite().any(dim=(1, 2)).all()


def test_pairs_that_never_overlap_are_refused():
    patches = np.full((1, 2, 8, 8), np.nan, np.float32)
    patches[0, 0, :4] = patches[0, 1, 4:] = 0.5
    with pytest.raises(InputError, match="same ground"):
        train_on_patches(patches)


def test_image_settings_are_refused_for_a_stack(stack):
    with pytest.raises(InputError, match="kernels can be set for images only"):
        vae.train(stack, vae.Settings(kernels=3))
