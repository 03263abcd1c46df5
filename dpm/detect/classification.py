"""From a method's test statistic to scores and classes, and what to say of the scene as a whole."""

from collections.abc import Sequence

import numpy as np

from dpm.detect.calibration import Calibration
from dpm.detect.classes import THRESHOLDS, classify
from dpm.detect.evidence import Statistic

WIDESPREAD_LOSS = 0.15
"""A regional loss this large could hide damage, or be damage."""


def score_and_classify(
    statistic: Statistic, calibration: Calibration
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and classes. Where severe damage would not have shown, class 0 is withheld."""
    score = calibration(statistic.ranking)
    undetectable = statistic.detectability <= calibration.ranking_at(THRESHOLDS[0])
    return score, classify(score, undetectable | (statistic.regional_loss > WIDESPREAD_LOSS))


def describe_scene(loss: float, earlier_losses: Sequence[float]) -> str:
    """How unusual the event pair is. Losses are shares of the forecast, over coherent ground."""
    text = f"Across the scene, coherence in the event pair is {_against(loss)} the forecast."
    if earlier_losses:
        worst, count = max(earlier_losses), len(earlier_losses)
        worse = sum(earlier >= loss for earlier in earlier_losses)
        if worse:
            text += f" Of {count} earlier pairs checked, {worse} fared as badly or worse."
        else:
            text += f" No earlier pair checked fared as badly: the worst of {count} was "
            text += f"{_against(worst)} its forecast."
    if loss > WIDESPREAD_LOSS:
        return text + (
            " A drop this widespread may be rain, snow, a long pair or destruction, so unflagged "
            'ground that shares it is marked "cannot tell".'
        )
    return text + " No large drop is shared by the whole scene."


def _against(loss: float) -> str:
    if abs(loss) < 0.005:
        return "level with"
    return f"{abs(loss):.0%} {'below' if loss > 0 else 'above'}"
