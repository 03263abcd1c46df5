from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dpm.detect.hindcast import Calendar


def calendar(*spans):
    starts, ends = np.datetime64("2024-01-01") + 12 * np.array(spans).T
    return Calendar(starts, ends)


def test_a_pair_is_never_forecast_from_one_that_shares_its_last_image():
    network = calendar((0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4))
    plan = network.plan([0, 1, 2, 3, 4], [(2,), (4,), (5,)])
    assert [(target.seen, target.dates) for target in plan.targets] == [(1, 1), (3, 2), (5, 3)]


def test_pairs_of_the_events_length_are_hindcast():
    spans = sorted(
        {(a, a + k) for a in range(14) for k in (1, 2) if a + k <= 14}, key=lambda s: s[::-1]
    )
    network = calendar(*spans, (14, 16))
    steps = [index for index, (a, b) in enumerate(spans) if b - a == 1]
    runs = network.hindcasts(steps, range(len(spans)), len(spans), min_seen=1)
    assert {tuple(network.days[list(run)]) for run in runs} == {(24,)}


def test_dates_that_the_model_never_saw_come_first():
    chain = calendar(*((a, a + 1) for a in range(41)))
    unseen = [str(date) for date in chain.ends[11:40:4]]
    runs = chain.hindcasts(range(40), range(40), 40, min_seen=1, unseen_dates=unseen)
    assert sorted(runs) == [(pair,) for pair in range(11, 40, 4)]


@given(st.lists(st.integers(1, 4), min_size=3, max_size=30))
def test_hindcasts_are_unbroken_chains_from_before_the_event(lengths):
    edges = np.cumsum([0, *lengths])
    chain, event = calendar(*pairwise(edges)), len(lengths) - 1
    runs = chain.hindcasts(range(event), range(event), event, min_seen=1)
    assert len(set(runs)) == len(runs) > 0
    for run in runs:
        assert 0 < run[0] <= run[-1] < event
        assert run == tuple(range(run[0], run[-1] + 1))
