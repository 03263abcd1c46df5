"""Damage proxy maps from InSAR coherence time series."""

import lazy_loader

# The names listed in __init__.pyi load on first use, so that importing dpm stays light.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
