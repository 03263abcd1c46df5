"""Which pairs a forecaster reads, and which it is asked about."""

from dataclasses import dataclass

import numpy as np

_REVISIT_DAYS = 12


@dataclass(frozen=True)
class Timeline:
    """``days`` is the temporal baseline of each pair read, in order.

    Forecast ``i`` is for a pair of ``target_days[i]`` days, made after the first ``seen[i]``
    pairs. ``seen`` never decreases.
    """

    days: np.ndarray
    seen: np.ndarray
    target_days: np.ndarray

    @property
    def log_days(self) -> np.ndarray:
        return _log_days(self.days)

    @property
    def target_log_days(self) -> np.ndarray:
        return _log_days(self.target_days)


def _log_days(days: np.ndarray) -> np.ndarray:
    return np.log(np.asarray(days) / _REVISIT_DAYS).astype(np.float32)
