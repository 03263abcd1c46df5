import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from dpm.detect import regional
from dpm.detect.classification import describe_scene
from dpm.detect.filters import block_sums, blur, radius
from dpm.detect.sensitivity import level_and_sensitivity

shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(shapes, st.sampled_from([1.0, 1.5, 8.0]))
def test_blur_is_scipys(shape, sigma):
    values = np.random.default_rng(0).random(shape)
    wanted = gaussian_filter(values, sigma, mode="constant", radius=radius(sigma))
    np.testing.assert_allclose(blur(values, sigma), wanted, atol=1e-6)


@given(shapes, st.integers(1, 9))
def test_block_sums_count_every_pixel_once(shape, size):
    values = np.ones(shape)
    values[0, 0] = np.nan
    sums = block_sums(values, size)
    assert sums.sum() == values.size - 1
    assert sums[0, 0] == min(size, shape[0]) * min(size, shape[1]) - 1


def test_sensitivity_is_the_share_lost_in_one_sigma_of_weather():
    sensitivity = np.where(np.arange(64) < 32, 0.02, 0.15) * np.ones((64, 1))
    rain = np.tile([-1, 1], 100)[:, None, None]
    level, measured = level_and_sensitivity(0.7 * (1 - rain * sensitivity), 200)
    np.testing.assert_allclose(level, 0.7, atol=1e-4)
    np.testing.assert_allclose(measured, sensitivity, atol=1e-3)


def field_for(loss):
    expected = np.full(loss.shape, 0.8, np.float32)
    layers = {"expected": expected, "observed": expected * (1 - loss), "sensitivity": 0.09}
    sums = regional.gather(layers)
    return regional.RegionalDecorrelation.of(sums).at(
        tuple(slice(0, side) for side in loss.shape)
    ), sums


def test_a_storm_everywhere_is_weather():
    field, sums = field_for(np.full((300, 333), 0.4))
    np.testing.assert_allclose(field, 4, rtol=1e-3)
    assert regional.mean_loss(sums) == pytest.approx(0.4)


def test_one_destroyed_city_is_not():
    loss = np.zeros((600, 600))
    loss[220:380, 220:380] = 0.6
    assert field_for(loss)[0].max() == pytest.approx(regional.LOCAL_EXCESS, abs=0.05)


def test_the_statement_places_the_event_among_earlier_pairs():
    assert "3% above the forecast. Of 2 earlier pairs checked, 1 " in describe_scene(
        -0.03, [0.1, -0.1]
    )
    assert "the worst of 1 was 10% below" in describe_scene(0.3, [0.1])
