"""Convolutional variational autoencoders, for images and for coherence.

Importing this package loads torch.
"""

from dpm.vae.images import load_images
from dpm.vae.metrics import Metrics
from dpm.vae.models import load_model, save_model
from dpm.vae.pictures import sample, traverse, write_grid
from dpm.vae.settings import Settings
from dpm.vae.steps import evaluate, reconstruct, train

__all__ = [
    "Metrics",
    "Settings",
    "evaluate",
    "load_images",
    "load_model",
    "reconstruct",
    "sample",
    "save_model",
    "train",
    "traverse",
    "write_grid",
]
