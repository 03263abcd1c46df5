"""Simulated coherence with known damage, estimated from complex speckle."""

from dpm.simulate.files import write_scene
from dpm.simulate.scene import Scene
from dpm.simulate.speckle import simulate

__all__ = ["Scene", "simulate", "write_scene"]
