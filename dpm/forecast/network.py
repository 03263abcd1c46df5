"""The GRU forecaster: the one definition of the network."""

import torch
from torch import Tensor, nn

from dpm.forecast.settings import Architecture
from dpm.forecast.timeline import Timeline

_TYPICAL_LOG_VARIANCE = -2.5


class Forecaster(nn.Module):
    """A GRU whose state after some pairs gives a Gaussian forecast of a later one.

    Submodules carry the names used by Stephenson et al., so that their checkpoints load as is.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = sizes = architecture
        self.rnn = nn.GRU(sizes.inputs, sizes.hidden_size, sizes.layers)
        self.dec_fc = nn.Sequential()
        for layer in range(sizes.decoder_layers):
            inputs = sizes.decoder_size if layer else sizes.decoder_inputs
            self.dec_fc.extend([nn.Linear(inputs, sizes.decoder_size), nn.ReLU()])
        self.dec_mean = nn.Linear(sizes.decoder_size, sizes.data_dim)
        self.dec_logvar = nn.Linear(sizes.decoder_size, sizes.data_dim)
        if sizes.relative:
            self._start_from_the_mean()

    def forward(self, values: Tensor, timeline: Timeline) -> tuple[Tensor, Tensor]:
        """Mean and log-variance, each (forecasts, pixels, data_dim).

        ``values`` is transformed coherence as (pairs, pixels, data_dim), NaN where missing.
        Results are finite even for a pixel without data, which the caller must mask.
        """
        seen = torch.as_tensor(timeline.seen, device=values.device)
        if not self.architecture.relative:
            filled = torch.where(values.isnan(), values.nanmean(0).nan_to_num(), values)
            return self._decode(_after(self.rnn(filled)[0], seen))

        log_days, target_log_days = (
            torch.as_tensor(each, device=values.device)[:, None, None]
            for each in (timeline.log_days, timeline.target_log_days)
        )
        present = (~values.isnan()).float()
        values = values.nan_to_num()
        count = present.cumsum(0).clamp(min=1)
        mean = values.cumsum(0) / count
        usual_log_days = (log_days * present).cumsum(0) / count
        inputs = [3 * (values - mean) * present, mean - 1, 1 - present]
        states = self.rnn(torch.cat([*inputs, (log_days - usual_log_days) * present], -1))[0]

        mean, usual_log_days = _after(mean, seen), _after(usual_log_days, seen)
        uncertainty = _after(count, seen).clamp(min=1).rsqrt()
        context = [mean - 1, uncertainty, target_log_days - usual_log_days, usual_log_days]
        departure, log_variance = self._decode(torch.cat([_after(states, seen), *context], -1))
        return mean + departure, log_variance

    def _decode(self, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.dec_fc(state)
        return self.dec_mean(hidden), self.dec_logvar(hidden)

    @torch.no_grad()
    def _start_from_the_mean(self) -> None:
        """Begin as the pixel's own mean, with memories that range from short to long."""
        hidden, width = self.architecture.hidden_size, self.architecture.data_dim
        weights = dict(self.named_parameters())
        weights["rnn.bias_hh_l0"][hidden : 2 * hidden] = torch.linspace(-1, 3, hidden)
        # The temporal baseline may never vary in training, and must then have no effect later.
        weights["rnn.weight_ih_l0"][:, -width:] = 0
        weights["dec_fc.0.weight"][:, -2 * width :] = 0
        self.dec_mean.weight *= 0.1
        self.dec_mean.bias.zero_()
        self.dec_logvar.weight *= 0.1
        self.dec_logvar.bias.fill_(_TYPICAL_LOG_VARIANCE)


def _after(series: Tensor, seen: Tensor) -> Tensor:
    """The entry reached after each number of steps: zero before the first."""
    return series[(seen - 1).clamp(min=0)] * (seen > 0)[:, None, None]
