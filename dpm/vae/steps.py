"""The steps of ``dpm vae``, on image files, arrays or stacks."""

from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from dpm.core.atomic import PathLike, is_zarr
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.vae.architecture import describe
from dpm.vae.coherence import CoherenceVae, draw_examples, train_on_patches
from dpm.vae.images import images_from_array, load_images
from dpm.vae.metrics import Metrics, measure
from dpm.vae.objective import Vae
from dpm.vae.pictures import reconstructions
from dpm.vae.settings import Settings
from dpm.vae.training import check_likelihood, train_on_images

Source = PathLike | np.ndarray | xr.Dataset
"""Anything that :func:`~dpm.vae.images.load_images` reads, an array of images, or a stack."""

_PATCHES = 96
_PATCH_SIDE = 64
_LATEST_PAIRS = 120
_STACK_EXAMPLES = 1024


def train(
    source: Source,
    settings: Settings | None = None,
    *,
    event: str | None = None,
    pair: str | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Vae:
    """Train an image VAE or, on a stack's pairs before the event, one that can map damage."""
    model: Vae
    if (stack := _as_stack(source, event, pair)) is None:
        images = _images(source, "train", None)
        log.info("Training on %d images of %s.", len(images), describe(images.shape[1:]))
        model = train_on_images(images, settings, device=device, seed=seed)
    else:
        from dpm.geo.geocode import footprint

        patches, last_date = _pre_event_patches(stack, event, pair, seed)
        log.info("Training on %d pairs that end by %s.", patches.shape[1], last_date[:10])
        model = train_on_patches(patches, settings, device=device, seed=seed)
        model.record.update(footprint=footprint(stack), last_date=last_date)
    log.info("Held-out loss: %.1f nats an image.", model.record["held_out_loss"])
    return model


def evaluate(
    model: Vae,
    source: Source,
    *,
    importance_samples: int = 0,
    event: str | None = None,
    pair: str | None = None,
    seed: int = 0,
) -> Metrics:
    """Measure the model on images, or on patches of a stack's pairs before the event."""
    examples = _examples(model, source, event, pair, seed)
    return measure(model, examples, importance_samples=importance_samples, seed=seed)


def reconstruct(
    model: Vae,
    source: Source,
    n: int = 8,
    *,
    event: str | None = None,
    pair: str | None = None,
    seed: int = 0,
) -> np.ndarray:
    """A grid of n×n images picked at random, each followed by its reconstruction."""
    examples = _examples(model, source, event, pair, seed)
    picked = np.random.default_rng(seed).permutation(len(examples))[: n * n]
    return reconstructions(model, examples[np.sort(picked)], n)


def _examples(model: Vae, source: Source, event: str | None, pair: str | None, seed: int) -> Tensor:
    stack = _as_stack(source, event, pair)
    if isinstance(model, CoherenceVae) != (stack is not None):
        kind = "a stack" if stack is None else "images"
        raise InputError(f"This model was trained on {kind}, so give it {kind}.")
    if stack is not None:
        return draw_examples(_pre_event_patches(stack, event, pair, seed)[0], _STACK_EXAMPLES, seed)
    images = _images(source, "test", model)
    check_likelihood(model.settings, images)
    return torch.from_numpy(images)


def _images(source: Source, split: str, model: Vae | None) -> np.ndarray:
    shape = model.shape if model else None
    if isinstance(source, np.ndarray):
        return images_from_array(source, shape=shape)
    return load_images(str(source), split=split, shape=shape)


def _as_stack(source: Source, event: str | None, pair: str | None) -> xr.Dataset | None:
    """The stack that ``source`` is or names, if any."""
    if isinstance(source, xr.Dataset) or (
        not isinstance(source, np.ndarray) and _names_stack(source)
    ):
        from dpm.stack.statistics import measured
        from dpm.stack.store import open_stack

        return measured(open_stack(source))[0]
    if event or pair:
        raise InputError(
            "`event` and `pair` choose among a stack's pairs, but these are images. "
            "For coherence rasters, run `dpm.build_stack` first."
        )
    return None


def _names_stack(path: PathLike) -> bool:
    return is_zarr(path) or Path(path).suffix == ".zarr" or "://" in str(path)


def _pre_event_patches(
    stack: xr.Dataset, event: str | None, pair: str | None, seed: int
) -> tuple[np.ndarray, str]:
    """Patches of the history, and the end of its latest pair as ISO text."""
    from dpm.stack.pairs import pre_event_pairs
    from dpm.stack.sampling import sample_patches

    history = list(pre_event_pairs(stack, event=event, pair=pair)[0][-_LATEST_PAIRS:])
    if len(history) < 2:
        raise InputError(
            f"The VAE needs two or more pre-event pairs, but the stack has {len(history)}. "
            "Add earlier pairs."
        )
    patches = sample_patches(stack, history, size=_PATCH_SIDE, count=_PATCHES, seed=seed)
    return patches, str(stack["end"].values[history[-1]].astype("datetime64[s]"))
