"""What a score means: the classes that every method and product shares."""

from enum import IntEnum

import numpy as np

# Normal quantiles: 1%, 0.1% and 0.01% of undamaged pixels lie above them.
THRESHOLDS = (2.33, 3.09, 3.72)
NOMINAL_RATES = (1e-2, 1e-3, 1e-4)


class DamageClass(IntEnum):
    NO_CHANGE = 0
    POSSIBLE = 1
    LIKELY = 2
    VERY_LIKELY = 3
    CANNOT_TELL = 254
    NO_DATA = 255

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


def classify(score: np.ndarray, cannot_tell: np.ndarray) -> np.ndarray:
    """uint8 classes. ``cannot_tell`` replaces class 0 only, and a NaN score is no data."""
    classes = np.zeros(score.shape, np.uint8)
    for threshold in THRESHOLDS:
        classes += score > threshold
    classes[(classes == 0) & cannot_tell] = DamageClass.CANNOT_TELL
    classes[np.isnan(score)] = DamageClass.NO_DATA
    return classes
