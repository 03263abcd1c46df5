"""Merging the calibrated scores of several tracks into one that is still calibrated.

The result is a weighted sum divided by its standard deviation on undamaged ground (Stouffer's
method), which allows for the correlation between the tracks' errors.
"""

import numpy as np

from dpm.detect.classes import DamageClass, classify

# A track that cannot tell must not outvote one that can, yet its score still helps to rank.
UNDETECTABLE_WEIGHT = 0.5
NEIGHBOURHOOD = 2  # pixels each way, to classify the ground under a flagged pixel


def correlation_sums(scores: np.ndarray) -> np.ndarray:
    """A window's products, squares and counts for every two of (tracks, rows, columns).

    Damage raises both scores, and would pass for correlation. So only pixels where the two
    scores sum to less than zero count. For a normal pair that half has the same correlation
    as the whole, and it holds almost no damage.
    """
    sums = np.zeros((3, len(scores), len(scores)))
    for i, j in zip(*np.triu_indices(len(scores), 1), strict=True):
        total = scores[i] + scores[j]
        low = (total < 0) & np.isfinite(total)
        a, b = scores[i][low].astype(float), scores[j][low].astype(float)
        sums[:, i, j] = 2 * np.sum(a * b), np.sum(a * a + b * b), len(a)
    return sums


def correlation_matrix(sums: np.ndarray) -> np.ndarray:
    """Of the tracks' errors. It errs towards 1, which claims least, if they share few pixels."""
    products, squares, counts = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        estimate = products / squares + 2 / np.sqrt(counts)
    upper = np.triu(np.clip(np.nan_to_num(estimate, nan=1), 0, 1), 1)
    return (upper + upper.T + np.eye(len(upper))).astype(np.float32)


def merge(
    scores: np.ndarray, classes: np.ndarray, correlation: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score, classes and each track's share, from (tracks, rows, columns) on one grid."""
    present = ~np.isnan(scores)
    undetectable = _undetectable(classes)
    trust = present * np.where(undetectable, np.float32(UNDETECTABLE_WEIGHT), np.float32(1))
    with np.errstate(invalid="ignore", divide="ignore"):
        # Tracks that repeat each other share one vote.
        echoes = np.einsum("ij,j...->i...", correlation, trust)
        weights = np.where(present, trust * trust / echoes, 0)
        weights /= weights.sum(axis=0)
    variance = (weights * np.einsum("ij,j...->i...", correlation, weights)).sum(axis=0)
    score = (weights * np.where(present, scores, 0)).sum(axis=0) / np.sqrt(variance)
    return score, classify(score, (undetectable | ~present).all(axis=0)), weights


def _undetectable(classes: np.ndarray) -> np.ndarray:
    """Where each track cannot tell.

    A flagged pixel's class hides this, so its neighbours decide. Trusting it because it is
    flagged would give a track's false alarms extra weight.
    """
    from scipy.ndimage import uniform_filter

    undetectable = classes == DamageClass.CANNOT_TELL
    if not undetectable.any():
        return undetectable
    clear = classes == DamageClass.NO_CHANGE
    size = 2 * NEIGHBOURHOOD + 1
    lean = uniform_filter(undetectable.astype(np.float32) - clear, (1, size, size), mode="constant")
    return undetectable | (~clear & (lean > 0.5 / size**2))
