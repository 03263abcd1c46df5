"""How well a map ranks known damage. Curves and areas follow scikit-learn's definitions."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpm.core.errors import InputError
from dpm.detect.classes import THRESHOLDS, DamageClass


@dataclass(frozen=True)
class ClassResult:
    """One class together with those above it. ``precision`` is None if nothing is flagged."""

    threshold: float
    flagged: int
    precision: float | None
    recall: float
    false_alarm_rate: float


@dataclass(frozen=True)
class Curve:
    """Precision and recall of ``score >= threshold``, at every damaged pixel's score, rising."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    def best_f(self, beta: float) -> tuple[float, float]:
        """The highest F-score and its threshold."""
        p, r = self.precision, self.recall
        f = (1 + beta**2) * p * r / (beta**2 * p + r)
        return float(f.max()), float(self.thresholds[f.argmax()])


@dataclass(frozen=True)
class Evaluation:
    """Figures over the pixels that have both a score and a label.

    ``pr_auc`` is average precision. ``damaged_without_score`` counts the labelled damage that
    the map has no data for, which is in no other figure.
    """

    pr_auc: float
    roc_auc: float
    best_f1: float
    best_f1_threshold: float
    best_f05: float
    best_f05_threshold: float
    prevalence: float
    pixels: int
    damaged: int
    damaged_without_score: int
    classes: dict[str, ClassResult]
    curve: Curve = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """Everything but the curve, ready for JSON."""
        figures = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "curve"}
        return figures | {"classes": {name: vars(each) for name, each in self.classes.items()}}


def evaluate(score: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None) -> Evaluation:
    """Compare arrays of one shape. ``truth`` is non-zero where damaged and NaN where unknown.

    Only pixels where ``mask`` is non-zero count.
    """
    scores, labels = np.asarray(score), np.asarray(truth, np.float32)
    keep = np.ones(scores.shape) if mask is None else np.nan_to_num(np.asarray(mask))
    if not scores.shape == labels.shape == keep.shape:
        raise InputError(
            f"Scores are {scores.shape}, truth is {labels.shape} and the mask is {keep.shape}. "
            "Put them on one grid."
        )
    tally = Tally(scores[(keep != 0) & (np.abs(labels) > 0)])
    tally.add_intact(scores[(keep != 0) & (labels == 0)])
    return tally.evaluation()


class Tally:
    """Undamaged pixels, counted by how many of the damaged pixels' scores they reach and pass.

    Curves only bend at those scores, so the result is exact without holding the map in memory.
    """

    def __init__(self, damaged_scores: np.ndarray) -> None:
        self.damaged = damaged_scores[~np.isnan(damaged_scores)]
        self.unscored = len(damaged_scores) - len(self.damaged)
        self.levels, self.hits_at = np.unique(self.damaged, return_counts=True)
        self.reaching, self.passing = np.zeros((2, len(self.levels) + 1), np.int64)
        self.flagged = np.zeros(len(THRESHOLDS), np.int64)

    def add_intact(self, scores: np.ndarray) -> None:
        scores = np.sort(scores[~np.isnan(scores)])  # searching in order is several times faster
        np.add.at(self.reaching, np.searchsorted(self.levels, scores, "right"), 1)
        np.add.at(self.passing, np.searchsorted(self.levels, scores, "left"), 1)
        self.flagged += [np.count_nonzero(scores > threshold) for threshold in THRESHOLDS]

    def evaluation(self) -> Evaluation:
        n_damaged, n_intact = len(self.damaged), int(self.reaching.sum())
        if not (n_damaged and n_intact):
            raise InputError(
                f"The map scores {n_damaged:,} damaged and {n_intact:,} undamaged pixels, and "
                "evaluation needs both. Check that the truth and the mask overlap the map's data."
            )
        hits, weights = _from_the_top(self.hits_at), self.hits_at / n_damaged
        alarms, alarms_above = _from_the_top(self.reaching)[1:], _from_the_top(self.passing)[1:]
        curve = Curve(self.levels, hits / (hits + alarms), hits / n_damaged)
        return Evaluation(
            float(weights @ curve.precision),
            float(1 - weights @ (alarms + alarms_above) / (2 * n_intact)),
            *curve.best_f(1),
            *curve.best_f(0.5),
            prevalence=n_damaged / (n_damaged + n_intact),
            pixels=n_damaged + n_intact,
            damaged=n_damaged,
            damaged_without_score=self.unscored,
            classes=_by_class(self.damaged, self.flagged, n_intact),
            curve=curve,
        )


def _from_the_top(counts: np.ndarray) -> np.ndarray:
    return counts[::-1].cumsum()[::-1]


def _by_class(damaged: np.ndarray, alarms: np.ndarray, n_intact: int) -> dict[str, ClassResult]:
    results = {}
    for index, (threshold, false) in enumerate(zip(THRESHOLDS, alarms.tolist(), strict=True)):
        true = int(np.count_nonzero(damaged > threshold))
        results[DamageClass(index + 1).name.lower()] = ClassResult(
            threshold,
            flagged=true + false,
            precision=true / (true + false) if true + false else None,
            recall=true / len(damaged),
            false_alarm_rate=false / n_intact,
        )
    return results
