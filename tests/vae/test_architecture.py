import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dpm.core.errors import InputError
from dpm.vae import Settings
from dpm.vae.architecture import complete_architecture, plan_layers
from dpm.vae.network import ImageVae

shapes = st.tuples(st.sampled_from([1, 3]), st.integers(1, 40), st.integers(1, 40))


def sides(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def round_trip(settings, shape):
    network = ImageVae(shape, complete_architecture(settings, shape))
    return network.decode(network.encode(torch.zeros(2, *shape)).sample()).shape[1:]


def torch_accepts(layers, shape):
    images = torch.zeros(1, 1, *shape[1:])
    try:
        for _, kernel, stride, padding in layers:
            images = torch.conv2d(images, torch.zeros(1, 1, *kernel), None, stride, padding)
    except RuntimeError:
        return False
    return True


@given(
    shapes,
    st.lists(
        st.tuples(st.integers(1, 4), sides(1, 7), sides(1, 4), sides(0, 3)), min_size=1, max_size=4
    ),
)
def test_the_decoder_mirrors_any_valid_encoder_and_the_rest_are_refused(shape, layers):
    channels, kernels, strides, paddings = zip(*layers, strict=True)
    settings = Settings(channels=channels, kernels=kernels, strides=strides, paddings=paddings)
    if torch_accepts(layers, shape):
        assert round_trip(settings, shape) == shape
    else:
        with pytest.raises(InputError, match=r"Layer \d cannot fit"):
            round_trip(settings, shape)


@given(shapes)
def test_the_default_network_takes_any_shape(shape):
    assert round_trip(Settings(), shape) == shape


def test_an_awkward_architecture_round_trips():
    settings = Settings(
        channels="16,32,64", kernels="7,5,3", strides="2x2,1,3x2", paddings="1x3,2x0,0", latent=2
    )
    results = [layer.result for layer in plan_layers(settings, (1, 28, 28))]
    assert results == [(16, 12, 14), (32, 12, 10), (64, 4, 4)]
    assert round_trip(settings, (1, 28, 28)) == (1, 28, 28)


def test_lists_of_unequal_length_are_refused():
    with pytest.raises(InputError, match="3 channels, 2 kernels"):
        complete_architecture(Settings(channels="4,8,16", kernels="3,3"), (1, 28, 28))
