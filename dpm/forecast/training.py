"""Fitting the forecaster to pre-event series."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from dpm.core.errors import InputError
from dpm.core.training import fit, seeded, weights_of
from dpm.forecast.model import Model
from dpm.forecast.network import Forecaster
from dpm.forecast.settings import TrainingSettings
from dpm.forecast.timeline import Timeline
from dpm.forecast.transforms import transform

_WINDOW = 60  # pairs in a training step, which bounds the time whatever the history's length
_FEW_DATES = 12
_SMALL = 32
_MAX_HISTORIES = 4
_HOLES = 0.03
_HELD_OUT_BATCH = 2048


def fit_forecaster(
    coherence: np.ndarray,
    days: np.ndarray,
    ends: np.ndarray,
    settings: TrainingSettings,
    *,
    device: str = "cpu",
    seed: int = 0,
) -> Model:
    """Train on ``coherence`` (pairs, pixels), NaN where missing.

    ``days`` is each pair's temporal baseline and ``ends`` its end date, in ascending order.
    """
    if coherence.shape[1] < 2:
        raise InputError("Fewer than two pixels have a pre-event history. Widen the area.")
    sizes = settings.architecture
    if sizes.data_dim != 1:
        raise InputError(f"Coherence is one value a step, so data_dim is 1, not {sizes.data_dim}.")
    values = torch.from_numpy(transform(coherence, sizes.transform))[..., None].to(device)
    unseen = unseen_dates(ends) if sizes.relative else ends[:0]
    with seeded(seed), _threads_for(sizes.hidden_size):
        network = Forecaster(sizes).to(device)
        loss = _Loss(network, values, days, ends, np.isin(ends, unseen))
        order = torch.randperm(values.shape[1]).to(device)
        count = min(max(round(len(order) * settings.held_out), 1), len(order) - 1)
        held_out, training = order[:count], order[count:]
        # A small scene is gone through more often, so that it gets as many steps as a large one.
        wanted = round(settings.pixels * (1 - settings.held_out))
        result = fit(
            network,
            lambda batch: loss.of_batch(training[batch % len(training)]),
            max(wanted, 1) if sizes.relative else len(training),
            lambda: loss.held_out(held_out),
            settings.recipe,
        )
    record = {
        "preset": settings.preset,
        "recipe": asdict(settings.recipe),
        "pixels": len(order),
        "held_out": settings.held_out,
        "seed": seed,
        "held_out_loss": result.held_out_loss,
        "unseen_dates": [str(date) for date in unseen],
    }
    return Model(sizes, weights_of(network), record)


@contextmanager
def _threads_for(hidden_size: int) -> Iterator[None]:
    """A small GRU's operations are over before a second thread could join in."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if hidden_size <= _SMALL else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def unseen_dates(ends: np.ndarray) -> np.ndarray:
    """Every fourth end date of a long history. No loss is taken there: they serve calibration."""
    dates = np.unique(ends)
    return dates[:3:-4][::-1] if len(dates) > 3 * _FEW_DATES else dates[:0]


class _Loss:
    """Turns sampled pixels into losses."""

    def __init__(
        self,
        network: Forecaster,
        values: Tensor,
        days: np.ndarray,
        ends: np.ndarray,
        unseen: np.ndarray,
    ) -> None:
        self.network, self.values, self.days, self.unseen = network, values, days, unseen
        self.dates = np.unique(ends, return_inverse=True)[1]

    def of_batch(self, pixels: Tensor) -> Tensor:
        if not self.network.architecture.relative:
            losses, _ = self._losses(self.values[:, pixels], self.days, self.dates)
            return losses.sum() / len(pixels)
        # Short histories are cheap, and several to a step keep one date from steering it.
        parts = pixels.chunk(int(np.clip(_WINDOW // len(self.days), 1, _MAX_HISTORIES)))
        return torch.stack([self._varied_loss(part) for part in parts]).mean()

    def _varied_loss(self, pixels: Tensor) -> Tensor:
        pairs, dates = self._varied_history()
        values = self.values[:, pixels][pairs]
        values = values.masked_fill(torch.rand_like(values) < _HOLES, torch.nan)
        losses, counted = self._losses(values, self.days[pairs], dates)
        trained = torch.as_tensor(~self.unseen[pairs], device=values.device)
        return losses[trained].sum() / counted[trained].sum().clamp(min=1)

    def held_out(self, pixels: Tensor) -> float:
        """Gaussian negative log-likelihood, in nats a forecast."""
        total = count = 0.0
        recent = slice(-2 * _WINDOW if self.network.architecture.relative else None, None)
        for batch in pixels.split(_HELD_OUT_BATCH):
            values = self.values[recent, batch]
            losses, counted = self._losses(values, self.days[recent], self.dates[recent])
            total, count = total + losses.sum().item(), count + counted.sum().item()
        return total / max(count, 1)

    def _varied_history(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs for one step, and the order of their dates.

        A network that always met the dates in the same places would learn their losses by
        heart. So a history begins at random; a short one also skips dates and may run backwards.
        """
        # How many of a network's longer pairs are read depends on how long the event pair is.
        shortest_of_its_date = np.append(np.diff(self.dates) > 0, True)
        longest = self.days[_up_to(len(self.days) - 1)]
        pairs = np.flatnonzero(shortest_of_its_date | (self.days <= longest))
        dates, count = self.dates, int(self.dates[-1]) + 1
        if count > _FEW_DATES:
            pairs = pairs[_up_to(max(len(pairs) - _WINDOW, len(pairs) // 4)) :]
        else:
            kept = torch.randperm(count).numpy() >= _up_to(count // 3)
            pairs = pairs[kept[dates[pairs]]]
            dates = dates if _up_to(1) else -dates
            pairs = pairs[np.argsort(dates[pairs], kind="stable")]
        return pairs[:_WINDOW], dates[pairs[:_WINDOW]]

    def _losses(self, values: Tensor, days: np.ndarray, dates: np.ndarray) -> tuple[Tensor, Tensor]:
        """The loss of every step, zero where it does not count, and where it counts."""
        seen = np.searchsorted(dates, dates)
        mean, log_variance = self.network(values, Timeline(days, seen, days))
        counted = ~values.isnan()
        if self.network.architecture.relative:
            counted &= counted.byte().argmax(0) < torch.as_tensor(seen).to(values)[:, None, None]
        error = (values.nan_to_num() - mean).square() * (-log_variance).exp()
        return (error + log_variance + math.log(2 * math.pi)) / 2 * counted, counted


def _up_to(highest: int) -> int:
    return int(torch.randint(highest + 1, ()))
