"""Inference through torch, in batches that fit the device."""

import threading
from collections import defaultdict
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from dpm.core.errors import DpmError
from dpm.forecast.model import Model
from dpm.forecast.network import Forecaster
from dpm.forecast.timeline import Timeline
from dpm.forecast.transforms import LEVELS, lookup_table

_CPU_BYTES = 48 << 20
_MPS_BYTES = 1 << 30
# These keep cuDNN within its 32-bit indices and CUDA within its 16-bit grid sizes.
_MAX_CUDA_BYTES = 4 << 30
_MAX_BATCH = 65_535

# Torch fills a device by itself. Meanwhile, other threads read and score their tiles.
_TURNS: dict[str, threading.Lock] = defaultdict(threading.Lock)


def run(
    model: Model, coherence: np.ndarray, timeline: Timeline, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and log-variance as (forecasts, pixels). A batch that does not fit is halved."""
    result = np.empty((2, len(timeline.seen), coherence.shape[1]), np.float32)
    source = torch.from_numpy(coherence if coherence.flags.writeable else coherence.copy())
    if device.startswith("cuda"):
        source = source.pin_memory()
    with (
        _TURNS[device],
        torch.no_grad(),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        size, done = batch_size(model, timeline, device), 0
        while done < coherence.shape[1]:
            part = slice(done, done + size)
            try:
                network, table = _on_device(model, device)
                batch = source[:, part].to(device, non_blocking=True)
                result[:, :, part] = _forecast(network, table, batch, timeline).cpu().numpy()
                done += size
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise DpmError(f"{device} has no free memory. Use `device='cpu'`.") from error
                size //= 2
    return result[0], result[1]


def batch_size(model: Model, timeline: Timeline, device: str) -> int:
    """Pixels that fit in half of a GPU's free memory, or in the CPU's cache."""
    sizes = model.architecture
    per_step = 8 * sizes.hidden_size * sizes.layers + 24
    per_forecast = 3 * sizes.decoder_size + 2 * sizes.decoder_inputs
    per_pixel = 4 * (len(timeline.days) * per_step + len(timeline.seen) * per_forecast)
    budget = _MPS_BYTES if device == "mps" else _CPU_BYTES
    if device.startswith("cuda"):
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = min((torch.cuda.mem_get_info(device)[0] + idle) // 2, _MAX_CUDA_BYTES)
    return min(max(budget // per_pixel, 256), _MAX_BATCH)


def _forecast(network: Forecaster, table: Tensor, coherence: Tensor, timeline: Timeline) -> Tensor:
    present = coherence > 0
    result = torch.full((2, len(timeline.seen), coherence.shape[1]), torch.nan, device=table.device)
    known = present.any(0)
    if known.any():  # the sea costs nothing
        keep = slice(None) if known.all() else known
        present = present[:, keep]
        levels = torch.where(present, (coherence[:, keep] * LEVELS + 0.5).clamp(1, LEVELS), 0)
        outputs = torch.stack(network(table[levels.int()][..., None], timeline))[..., 0]
        if network.architecture.relative:
            seen = torch.as_tensor(timeline.seen, device=table.device)
            outputs = torch.where(present.byte().argmax(0) < seen[:, None], outputs, torch.nan)
        result[:, :, keep] = outputs
    return result


@lru_cache(maxsize=4)
def _on_device(model: Model, device: str) -> tuple[Forecaster, Tensor]:
    table = torch.from_numpy(lookup_table(model.architecture.transform))
    return model.network().to(device), table.to(device)
