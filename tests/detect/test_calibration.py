import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpm.detect.calibration import Calibration, false_alarm_rates, mirrored
from dpm.detect.classes import NOMINAL_RATES, THRESHOLDS, classify


@pytest.mark.parametrize("draw", ["standard_normal", "standard_exponential", "standard_cauchy"])
def test_any_ranking_gets_the_stated_false_alarm_rates(draw):
    sample, fresh = getattr(np.random.default_rng(0), draw)((2, 2_000_000))
    scores = Calibration.fit(sample, 0.1)(fresh)
    assert [(scores > limit).mean() for limit in THRESHOLDS] == pytest.approx(
        NOMINAL_RATES, rel=0.3
    )


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=400))
def test_scores_rise_without_ties_whatever_the_sample(sample):
    calibration = Calibration.fit(np.array(sample, np.float32), 0.1)
    assert (np.diff(calibration(np.linspace(-40, 400, 500, dtype=np.float32))) > 0).all()
    assert np.isnan(calibration(np.array([np.nan], np.float32))).all()
    at = np.array([calibration.ranking_at(limit) for limit in THRESHOLDS])
    assert calibration(at) == pytest.approx(THRESHOLDS, abs=1e-4)


def test_measured_rates_expose_a_date_unlike_the_others():
    alike = list(np.random.default_rng(1).standard_normal((5, 200_000)))
    assert false_alarm_rates(alike) == pytest.approx(NOMINAL_RATES, rel=0.3)
    assert false_alarm_rates([*alike[1:], alike[0] + 2])[1] > 0.02
    assert false_alarm_rates(alike[:1]) is None


def test_mirroring_leaves_damage_out():
    assert mirrored(np.array([-2.0, -1, 0, 50, 60])).tolist() == [-2, -1, 0, 2, 1, 0]


def test_cannot_tell_replaces_only_no_change():
    scores = np.array([0, 2.33, 2.34, 3.1, 3.8, np.nan])
    assert classify(scores, np.array(False)).tolist() == [0, 0, 1, 2, 3, 255]
    assert classify(scores, np.array(True)).tolist() == [254, 254, 1, 2, 3, 255]
