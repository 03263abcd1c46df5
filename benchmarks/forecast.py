"""Time the forecaster alone against the baseline, on one device.

    python benchmarks/forecast.py --device cuda

Needs only torch, numpy, numba, safetensors and click, so it runs on a bare GPU server.
Forecasts start from and end in main memory.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np
from baseline import baseline_rate

from dpm.core.devices import resolve_device
from dpm.forecast.inference import forecast
from dpm.forecast.model import Model
from dpm.forecast.settings import preset_settings
from dpm.forecast.timeline import Timeline
from dpm.forecast.training import fit_forecaster

PAIRS = 61
DAYS = np.full(PAIRS, 12)
TIMELINE = Timeline(DAYS[:-1], np.array([PAIRS - 1]), DAYS[-1:])


def random_coherence(pixels: int) -> np.ndarray:
    random = np.random.default_rng(0)
    level = random.uniform(0.2, 0.9, pixels).astype(np.float32)
    return level + 0.1 * random.random((PAIRS, pixels), np.float32)


def forecast_rate(model: Model, device: str, pixels: int, seconds: float = 4.0) -> float:
    """Pixels a second, with tiles of ``pixels`` arriving from several threads as in a map."""
    tile, threads = random_coherence(pixels), min(len(os.sched_getaffinity(0)), 8)

    def work(_: int) -> None:
        forecast(model, tile, TIMELINE, device=device)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
        started, tiles = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            tiles += len(list(pool.map(work, range(2 * threads))))
    return tiles * pixels / elapsed


@click.command(help=__doc__)
@click.option("--device", default="auto", show_default=True)
def main(device: str) -> None:
    device = resolve_device(device)
    baseline = baseline_rate(PAIRS, device)
    click.echo(f"{device}: baseline {baseline:,.0f} pixels/s")
    for preset, options in (("default", {}), ("paper", {"epochs": 1, "pixels": 1024})):
        settings = preset_settings(preset, device, **options)
        series, started = random_coherence(settings.pixels), time.perf_counter()
        model = fit_forecaster(series, DAYS, DAYS.cumsum(), settings, device=device)
        if not options:
            click.echo(f"{preset}: trained in {time.perf_counter() - started:.1f} s")
        rate = forecast_rate(model, device, 2048 if options and device == "cpu" else 512 * 512)
        sample = series[:, :1024]
        here, on_cpu = (forecast(model, sample, TIMELINE, device=d) for d in (device, "cpu"))
        click.echo(
            f"{preset}: {rate:,.0f} pixels/s, {rate / baseline:.1f} times the baseline; "
            f"differs from the CPU by {np.abs(np.subtract(here, on_cpu)).max():.1e}"
        )


if __name__ == "__main__":
    main()
