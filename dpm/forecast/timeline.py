"""Which pairs a forecaster reads, and which it is asked about."""

from dataclasses import dataclass

import numpy as np

_REVISIT_DAYS = 12


@dataclass(frozen=True)
class Timeline:
    """``days`` is the length of each pair read, in order.

    Forecast ``i`` is for a pair of ``target_days[i]`` days, made after the first ``seen[i]``
    pairs. ``seen`` never decreases.
    """

    days: np.ndarray
    seen: np.ndarray
    target_days: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return _network_length(self.days)

    @property
    def target_lengths(self) -> np.ndarray:
        return _network_length(self.target_days)


def _network_length(days: np.ndarray) -> np.ndarray:
    return np.log(np.asarray(days) / _REVISIT_DAYS).astype(np.float32)
