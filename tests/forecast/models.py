"""Small models and series for tests."""

import numpy as np
import torch

from dpm.core.training import seeded, weights_of
from dpm.forecast.model import Model
from dpm.forecast.network import Forecaster
from dpm.forecast.settings import preset_settings
from dpm.forecast.timeline import Timeline


def random_model(preset="default", seed=0, **options):
    """Every weight is random, so that no input goes unused."""
    architecture = preset_settings(preset, **options).architecture
    with seeded(seed), torch.no_grad():
        network = Forecaster(architecture)
        for weight in network.parameters():
            weight.normal_(0, 1 / np.sqrt(max(weight.shape[-1], 9)))
    return Model(architecture, weights_of(network))


def series(pairs, pixels, seed=0, holes=0.0):
    random = np.random.default_rng(seed)
    level = random.uniform(0.4, 1.6, pixels)
    coherence = np.tanh(np.abs(level + 0.1 * random.standard_normal((pairs, pixels))))
    return np.where(random.random(coherence.shape) < holes, np.nan, coherence).astype("f4")


def every_step(pairs, days=None):
    days = np.full(pairs, 12) if days is None else np.asarray(days)
    return Timeline(days[:-1], np.arange(pairs), days)
