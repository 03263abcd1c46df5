import os

# Parallel workers already fill the cores, and torch's threads would spin waiting for each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import dpm
from dpm.simulate import Scene, simulate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def town():
    """A simulated stack in memory, with its ``truth``."""
    return simulate(Scene(size=(150, 200), pairs=20, seed=11, damage=0.2))


@pytest.fixture(scope="session")
def town_model(town):
    return dpm.train(town, event=town.attrs["event"], pixels=20_000, device="cpu")
