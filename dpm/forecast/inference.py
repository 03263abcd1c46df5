"""Forecasts for many pixels, on the fastest path that the model and device allow."""

import numpy as np

from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.forecast import kernel
from dpm.forecast.model import Model
from dpm.forecast.timeline import Timeline


def forecast(
    model: Model, coherence: np.ndarray, timeline: Timeline, *, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and σ in the model's transformed space, each float32 (forecasts, ...).

    ``coherence`` is (pairs, ...) with NaN or 0 where missing. Only the pairs that ``timeline``
    reads are used. A pixel with no value among them gets NaN.
    """
    if model.architecture.data_dim != 1:
        raise InputError(f"{model.name} takes several values a step, but coherence is one.")
    if len(coherence) < len(timeline.days):
        raise InputError(f"The timeline reads {len(timeline.days)} of {len(coherence)} pairs.")
    pixels = np.ascontiguousarray(coherence, np.float32).reshape(len(coherence), -1)
    device = resolve_device(device)
    if device == "cpu" and kernel.supports(model.architecture):
        mean, log_variance = kernel.run(model.architecture, model.weights, pixels, timeline)
    else:
        from dpm.forecast import batches

        mean, log_variance = batches.run(model, pixels[: len(timeline.days)], timeline, device)
    shape = (len(timeline.seen), *coherence.shape[1:])
    return mean.reshape(shape), np.exp(log_variance / 2).reshape(shape)
