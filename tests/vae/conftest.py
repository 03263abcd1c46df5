import numpy as np
import pytest

from dpm import vae


@pytest.fixture(scope="session")
def bars():
    """8×8 images, each with one bright row and one bright column."""
    rows, columns = np.random.default_rng(0).integers(8, size=(2, 256, 1, 1, 1))
    y, x = np.mgrid[:8, :8]
    return ((y == rows) | (x == columns)).astype(np.float32)


@pytest.fixture(scope="session")
def model(bars):
    return vae.train(
        bars, vae.Settings(latent=4, hidden=32, epochs=30, batch_size=32), device="cpu"
    )
