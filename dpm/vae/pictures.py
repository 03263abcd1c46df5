"""Grids of samples, reconstructions and latent traversals.

A grid is an array (grid rows, grid columns, channels, rows, columns) in the data's own units.
"""

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dpm.core.atomic import PathLike, atomic_output
from dpm.core.errors import InputError
from dpm.core.training import seeded
from dpm.vae.objective import Vae

MAX_GRID_VALUES = 1 << 26
_FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")
_GUTTER = 2


@torch.no_grad()
def sample(model: Vae, n: int = 8, *, seed: int = 0) -> np.ndarray:
    """An n×n grid of the images expected for latents drawn from the prior."""
    _check_size(model, n)
    with seeded(seed):
        return _decode_grid(model, torch.randn(n, n, *model.latent_shape))


@torch.no_grad()
def reconstructions(model: Vae, examples: Tensor, n: int = 8) -> np.ndarray:
    """The first n×n examples, each followed by its reconstruction. NaN fills a short last row."""
    _check_size(model, n)
    examples = examples[: n * n]
    columns = min(n, len(examples))
    grid = torch.full((math.ceil(len(examples) / n), 2 * columns, *model.shape), math.nan)
    for row, batch in zip(grid, examples.to(model.device).split(n), strict=True):
        decoded = model.decode(model.eval().encode(batch).mean, batch)
        row[0 : 2 * len(batch) : 2] = model.observed(batch)
        row[1 : 2 * len(batch) : 2] = model.expected(decoded)
    return grid.numpy()


@torch.no_grad()
def traverse(model: Vae, n: int = 8) -> np.ndarray:
    """A row for each latent dimension, which runs from −3 to 3 in n steps while the rest are 0."""
    dimensions, *cells = model.latent_shape
    _check_size(model, n, rows=dimensions)
    latents = torch.eye(dimensions)[:, None] * torch.linspace(-3, 3, n)[:, None]
    latents = latents.reshape(*latents.shape, *[1] * len(cells))
    return _decode_grid(model, latents.expand(dimensions, n, *model.latent_shape))


def write_grid(grid: np.ndarray, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a grid as a picture: colour for three channels or four, otherwise the first in grey.

    Black to white is 0 to 1, or the grid's own range where its values go well beyond those.
    """
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"{path} names no picture format. End it with {', '.join(_FORMATS)}.")
    grid = grid[:, :, : 3 if grid.shape[2] in (3, 4) else 1]
    low, high = np.nanmin(grid), np.nanmax(grid)
    if low < -0.5 or high > 1.5:
        grid = (grid - low) / ((high - low) or 1)
    margins = [(0, 0)] * 3 + [(_GUTTER // 2, _GUTTER // 2)] * 2
    framed = np.pad(np.nan_to_num(grid.clip(0, 1), nan=0.5), margins, constant_values=0.5)
    down, across, channels, rows, columns = framed.shape
    sheet = framed.transpose(0, 3, 1, 4, 2).reshape(down * rows, across * columns, channels)
    levels = np.rint(255 * (sheet[..., 0] if channels == 1 else sheet)).astype(np.uint8)
    with atomic_output(path, overwrite=overwrite) as temporary:
        Image.fromarray(levels).save(temporary)


def _decode_grid(model: Vae, latents: Tensor) -> np.ndarray:
    rows = [model.expected(model.eval().decode(row.to(model.device))) for row in latents]
    return torch.stack(rows).cpu().numpy()


def _check_size(model: Vae, n: int, rows: int | None = None) -> None:
    if n < 1 or (rows or n) * n * math.prod(model.shape) > MAX_GRID_VALUES:
        raise InputError(
            f"A grid {n} images wide is empty or over {MAX_GRID_VALUES:,} values. Change `n`."
        )
