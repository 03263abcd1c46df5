import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from dpm.core.errors import InputError
from dpm.detect.evaluation import Tally, evaluate

tied_or_not = st.integers(-2, 5).map(float) | st.floats(-9, 9, width=32)
pixels = st.lists(st.tuples(tied_or_not, st.booleans()), max_size=60)


@given(pixels, st.integers(1, 5))
def test_figures_agree_with_scikit_learn_however_the_map_is_cut(rows, pieces):
    score, truth = np.array([(1, True), (0, False), *rows], np.float32).T
    tally = Tally(score[truth > 0])
    for piece in np.array_split(score[truth == 0], pieces):
        tally.add_intact(piece)
    result = tally.evaluation()
    assert result == evaluate(score, truth)
    assert result.pr_auc == pytest.approx(metrics.average_precision_score(truth, score))
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(truth, score), abs=1e-12)
    precision, recall, _ = metrics.precision_recall_curve(truth, score)
    for beta, best, threshold in (
        (1, result.best_f1, result.best_f1_threshold),
        (0.5, result.best_f05, result.best_f05_threshold),
    ):
        f = (1 + beta**2) * precision * recall / (beta**2 * precision + recall + 1e-30)
        assert best == pytest.approx(f.max())
        assert best == pytest.approx(metrics.fbeta_score(truth, score >= threshold, beta=beta))


def test_classes_include_those_above_them():
    result = evaluate([3.5, 3.2, 2.5, 2.4, 1, 0], [1, 0, 1, 1, 1, 0])
    figures = {name: (row.precision, row.recall) for name, row in result.classes.items()}
    assert figures == {"possible": (0.75, 0.75), "likely": (0.5, 0.25), "very_likely": (None, 0)}
    assert result.prevalence == 4 / 6


def test_pixels_without_a_score_or_a_label_or_outside_the_mask_are_left_out():
    result = evaluate([3, 0, np.nan, 9, 9], [1, 0, 1, np.nan, 0], mask=[1, 1, 1, 1, 0])
    assert (result.pr_auc, result.pixels, result.damaged_without_score) == (1, 2, 1)


@pytest.mark.parametrize(("truth", "message"), [([0, 0], "both"), ([1, 1], "both"), ([1], "grid")])
def test_truth_that_cannot_rank_is_refused(truth, message):
    with pytest.raises(InputError, match=message):
        evaluate([1, 2], truth)
