"""Maps from coherence to a scale on which a Gaussian forecast makes sense."""

from functools import cache

import numpy as np

TRANSFORMS = ("fisher", "logit_squared", "logit")
LEVELS = 65535  # the precision at which stacks hold coherence

# Processors saturate at 1.0, which says little more than 0.998 does.
_FISHER_CEILING = 0.998
_LOGIT_MARGIN = 1e-6


def transform(coherence: np.ndarray, name: str) -> np.ndarray:
    """Transformed coherence as float32: finite for 0 and 1, NaN for NaN.

    ``fisher`` is artanh(γ), on which speckle has nearly the same variance at every coherence.
    ``logit_squared`` is ln(γ²/(1−γ²)) and ``logit`` is ln(γ/(1−γ)).
    """
    if name == "fisher":
        clipped = np.minimum(coherence, _FISHER_CEILING, dtype=np.float32)
        return np.log((1 + clipped) / (1 - clipped)) / 2
    inside = np.clip(coherence.astype(np.float64), _LOGIT_MARGIN, 1 - _LOGIT_MARGIN)
    share = inside**2 if name == "logit_squared" else inside
    return np.log(share / (1 - share)).astype(np.float32)


def untransform(values: np.ndarray, name: str) -> np.ndarray:
    """Coherence from transformed values."""
    if name == "fisher":
        return np.tanh(np.maximum(values, 0))
    share = 1 / (1 + np.exp(np.minimum(-values, 80)))
    return np.sqrt(share) if name == "logit_squared" else share


@cache
def lookup_table(name: str) -> np.ndarray:
    """The transform of ``i / LEVELS`` at each ``i``; index 0 stands for a missing value."""
    table = transform(np.arange(LEVELS + 1) / LEVELS, name)
    table[0] = np.nan
    return table
