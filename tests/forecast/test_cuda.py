import numpy as np
import pytest
import torch

from dpm.forecast import batches
from dpm.forecast.inference import forecast
from dpm.forecast.settings import preset_settings
from dpm.forecast.training import fit_forecaster
from tests.forecast.models import every_step, random_model, series

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("options", [{}, {"layers": 2}, {"preset": "paper"}])
def test_cuda_forecasts_match_the_cpu(options):
    model, coherence = random_model(**options), series(30, 3000, holes=0.2)
    coherence[:, :50] = np.nan
    on_gpu, on_cpu = (forecast(model, coherence, every_step(30), device=d) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "epochs": 1}])
def test_cuda_training_repeats(options):
    days, settings = np.full(20, 12), preset_settings(device="cuda", pixels=20_000, **options)
    first, again = (
        fit_forecaster(series(20, 20_000), days, days.cumsum(), settings, device="cuda")
        for _ in range(2)
    )
    np.testing.assert_equal(first.weights, again.weights)


def test_a_full_gpu_is_survived(monkeypatch):
    model, coherence = random_model("paper"), series(30, 50_000)
    wanted = forecast(model, coherence, every_step(30), device="cuda")
    monkeypatch.setattr(batches, "batch_size", lambda *_: 50_000)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(5e8 / torch.cuda.mem_get_info()[1])
    try:
        cramped = forecast(model, coherence, every_step(30), device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    np.testing.assert_allclose(cramped, wanted, atol=1e-4)
