"""The speed baseline: the published network from stock modules, run as its authors run it.

Float32 without gradients, 512 pixels a batch, every step decoded, no file reading, all cores.
"""

import time

import torch
from torch import nn

BATCH = 512


def baseline_rate(pairs: int = 61, device: str = "cpu", seconds: float = 8.0) -> float:
    """Pixels a second."""
    rnn = nn.GRU(1, 256).to(device)
    layers = [nn.Linear(256, 128), nn.Linear(128, 128), nn.Linear(128, 128)]
    decoder = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU()))).to(device)
    mean, log_variance = nn.Linear(128, 1).to(device), nn.Linear(128, 1).to(device)
    series = torch.randn(pairs, BATCH, 1)

    @torch.no_grad()
    def score() -> None:
        values = series.to(device)
        states = rnn(values[:-1])[0]
        hidden = decoder(torch.cat([torch.zeros_like(states[:1]), states]))
        ((mean(hidden) - values) / (log_variance(hidden) / 2).exp()).cpu()

    score()
    started, batches = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        score()
        batches += 1
    return batches * BATCH / elapsed
