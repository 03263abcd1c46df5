import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dpm.forecast import batches, kernel
from dpm.forecast.inference import forecast
from dpm.forecast.network import Forecaster
from dpm.forecast.settings import PRESETS
from dpm.forecast.transforms import TRANSFORMS, transform, untransform
from tests.forecast.models import every_step, random_model, series


@given(
    seed=st.integers(0, 1000),
    days=st.lists(st.sampled_from([6, 12, 24, 48]), min_size=2, max_size=20),
    pixels=st.integers(1, 300),
    holes=st.sampled_from([0, 0.2, 0.9]),
    space=st.sampled_from(["fisher", "logit"]),
)
def test_the_kernel_agrees_with_the_torch_module(seed, days, pixels, holes, space):
    model, timeline = random_model(seed=seed, transform=space), every_step(len(days), days)
    coherence = series(len(days) - 1, pixels, seed, holes)
    fused = kernel.run(model.architecture, model.weights, coherence, timeline)
    np.testing.assert_allclose(fused, batches.run(model, coherence, timeline, "cpu"), atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"layers": 2}, {"preset": "paper", "hidden_size": 8}])
def test_holes_zeros_and_ones_leave_a_finite_forecast(options):
    coherence = series(6, 4)
    coherence[2, 0], coherence[4, 1], coherence[:, 2] = np.nan, 0, 1
    coherence[:, 3] = np.nan
    mean, std = forecast(random_model(**options), coherence, every_step(6))
    assert np.isfinite([mean[1:, :3], std[1:, :3]]).all()
    assert np.isnan(mean[:, 3]).all()


def test_a_zero_is_a_hole():
    with_zero, with_nan = series(6, 5), series(6, 5)
    with_zero[3], with_nan[3] = 0, np.nan
    results = [forecast(random_model(), each, every_step(6)) for each in (with_zero, with_nan)]
    np.testing.assert_array_equal(*results)


def test_a_forecast_ignores_the_pair_it_forecasts_and_later_ones():
    coherence, model = series(8, 5), random_model()
    before = forecast(model, coherence, every_step(8))[0]
    coherence[5:] = 0.1
    after = forecast(model, coherence, every_step(8))[0]
    np.testing.assert_array_equal(before[:6], after[:6])
    assert not np.allclose(before[6], after[6])


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    model, coherence = random_model(layers=2), series(5, 700)
    wanted, forward, sizes = forecast(model, coherence, every_step(5)), Forecaster.forward, []

    def cramped(self, values, timeline):
        if values.shape[1] > 200:
            raise torch.OutOfMemoryError
        sizes.append(values.shape[1])
        return forward(self, values, timeline)

    monkeypatch.setattr(Forecaster, "forward", cramped)
    np.testing.assert_allclose(forecast(model, coherence, every_step(5)), wanted, atol=1e-5)
    assert sum(sizes) == 700


def test_the_paper_preset_is_the_published_network():
    network = Forecaster(PRESETS["paper"].architecture)
    assert sum(weight.numel() for weight in network.parameters()) == 265_090


@pytest.mark.parametrize("preset", PRESETS)
def test_the_network_takes_several_values_a_step(preset):
    architecture = replace(PRESETS[preset].architecture, data_dim=3, layers=2)
    network = Forecaster(architecture)
    mean, log_variance = network(torch.rand(4, 7, 3), every_step(5))
    assert mean.shape == log_variance.shape == (5, 7, 3)
    shapes = {name: tuple(weight.shape) for name, weight in network.state_dict().items()}
    assert shapes == architecture.weight_shapes()


@pytest.mark.parametrize(
    ("name", "value"),
    [("fisher", np.log(2)), ("logit", np.log(1.5)), ("logit_squared", np.log(0.36 / 0.64))],
)
def test_transforms_match_their_formulas(name, value):
    assert transform(np.array([0.6]), name)[0] == pytest.approx(value, abs=1e-6)


@given(st.floats(0.001, 0.997), st.sampled_from(TRANSFORMS))
def test_transforms_invert(coherence, name):
    assert untransform(transform(np.array([coherence]), name), name) == pytest.approx(
        coherence, abs=1e-5
    )


def test_forecasting_imports_no_geospatial_library():
    program = (
        "import sys, dpm.forecast.inference, dpm.forecast.batches, dpm.forecast.training;"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"rasterio", "xarray", "pyproj", "shapely", "zarr", "dask"} & set(loaded)
