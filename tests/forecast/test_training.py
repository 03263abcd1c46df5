import numpy as np
import pytest
import torch

from dpm.core.errors import InputError
from dpm.forecast.inference import forecast
from dpm.forecast.network import Forecaster
from dpm.forecast.settings import preset_settings
from dpm.forecast.training import fit_forecaster, unseen_dates
from tests.forecast.models import every_step, series


def fit(coherence, days=None, seed=0, **options):
    days = np.full(len(coherence), 12) if days is None else days
    settings = preset_settings(**{"pixels": 6000, "batch_size": 128} | options)
    return fit_forecaster(coherence, days, days.cumsum(), settings, seed=seed)


def test_the_forecast_recovers_a_known_spread():
    model = fit(series(16, 2000, holes=0.1))
    unseen = series(16, 2000, seed=1)
    mean, std = forecast(model, unseen, every_step(16))
    z = (mean[-1] - np.arctanh(unseen[-1])) / std[-1]
    assert np.median(std[-1]) == pytest.approx(0.1 * np.sqrt(1 + 1 / 15), rel=0.15)
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.15)
    assert model.training["held_out_loss"] == pytest.approx(np.log(0.11) + 1.42, abs=0.15)


def test_longer_pairs_are_forecast_lower_once_seen():
    days = np.tile([12, 12, 36, 12, 36], 4)
    coherence = np.tanh(np.arctanh(series(20, 1000)) - 0.25 * (days == 36)[:, None]).clip(0.01)
    model = fit(coherence, days)
    short, long = (
        forecast(model, coherence, every_step(20, [*days[:-1], last]))[0][-1] for last in (12, 36)
    )
    assert np.median(short - long) == pytest.approx(0.25, abs=0.06)


def test_a_length_never_seen_changes_nothing():
    coherence = series(3, 500)
    model = fit(coherence, pixels=1000)
    usual, odd = (forecast(model, coherence, every_step(4, [12] * 3 + [d])) for d in (12, 96))
    np.testing.assert_array_equal(usual, odd)


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "hidden_size": 8, "epochs": 2}])
def test_the_seed_alone_decides_the_model(options):
    state = torch.get_rng_state()
    first, again, other = (fit(series(5, 300), seed=s, pixels=600, **options) for s in (1, 1, 2))
    for name, weight in first.weights.items():
        np.testing.assert_array_equal(weight, again.weights[name])
    assert not np.array_equal(first.weights["dec_mean.weight"], other.weights["dec_mean.weight"])
    assert torch.equal(state, torch.get_rng_state())


def test_a_batch_too_large_for_memory_gives_the_same_model_in_parts(monkeypatch):
    options = {"preset": "paper", "hidden_size": 8, "epochs": 1, "held_out": 0.1}
    wanted, forward = fit(series(5, 300), **options), Forecaster.forward

    def cramped(self, values, timeline):
        if values.shape[1] > 40:
            raise torch.OutOfMemoryError
        return forward(self, values, timeline)

    monkeypatch.setattr(Forecaster, "forward", cramped)
    for name, weight in fit(series(5, 300), **options).weights.items():
        np.testing.assert_allclose(weight, wanted.weights[name], atol=1e-4)


def test_only_a_long_history_sets_dates_aside():
    assert not len(unseen_dates(np.arange(12)))
    assert unseen_dates(np.arange(40)).tolist() == list(range(7, 40, 4))


@pytest.mark.parametrize(
    "options",
    [{"hidden_size": 0}, {"epochs": -1}, {"held_out": 1}, {"transform": "log"}, {"width": 3}],
)
def test_impossible_settings_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        preset_settings(**options)
