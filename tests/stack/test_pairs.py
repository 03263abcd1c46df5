from datetime import date, timedelta
from itertools import combinations, pairwise

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from dpm.core.errors import AmbiguousEventError, InputError
from dpm.stack.pairs import choose_pairs, pre_event_pairs
from dpm.stack.store import open_stack

CHAIN = [(0, 12), (12, 24), (24, 36), (36, 48)]


def stack_of(spans, clock="00:00"):
    """Pairs counted in days from 1 January 2024."""
    start, end = (np.datetime64(f"2024-01-01T{clock}", "ns") + np.array(spans, "m8[D]")).T
    coords = {"start": ("pair", start), "end": ("pair", end)}
    return open_stack(xr.DataArray(np.full((len(spans), 1, 1), 0.5), coords, ("pair", "y", "x")))


networks = st.sets(st.sampled_from(list(combinations(range(0, 84, 12), 2))), min_size=1, max_size=9)


@given(networks, st.sampled_from(range(5, 72, 12)))
def test_choice_follows_the_rules(network, day):
    spans = sorted(network, key=lambda span: span[::-1])
    stack, event = stack_of(list(network)), date(2024, 1, 1) + timedelta(day)
    spanning = [span for span in spans if span[0] < day < span[1]]
    if not spanning:
        with pytest.raises(InputError, match="No pair spans"):
            choose_pairs(stack, event=event)
        return
    chosen = choose_pairs(stack, event=event)
    assert spans[chosen.event] == min(spanning, key=lambda span: (span[1] - span[0], span[1]))
    assert sorted(chosen.history + chosen.extra) == [i for i, s in enumerate(spans) if s[1] < day]
    assert pre_event_pairs(stack, event=event) == (chosen.history, chosen.extra)

    def in_sequence(chain):
        return all(a[1] <= b[0] for a, b in pairwise([*chain, spans[chosen.event]]))

    assert in_sequence([spans[index] for index in chosen.history])
    assert not any(map(in_sequence, combinations(spans, len(chosen.history) + 1)))


def test_the_backbone_bridges_a_missing_pair_rather_than_leave_a_gap():
    stack = stack_of([(0, 12), (12, 24), (12, 36), (36, 48), (48, 60)])
    assert choose_pairs(stack, event="2024-02-20").history == (0, 2, 3)


def test_the_backbone_prefers_short_pairs():
    assert pre_event_pairs(stack_of([(-360, 12), *CHAIN])) == ((1, 2, 3, 4), (0,))


@pytest.mark.parametrize(
    ("clock", "event"),
    [("00:00", "2024-01-25"), ("00:00", "2024-01-25T09:00"), ("06:00", "2024-01-25")],
)
def test_an_event_on_an_acquisition_day_is_never_guessed(clock, event):
    for function in (choose_pairs, pre_event_pairs):
        with pytest.raises(AmbiguousEventError, match=r"20240113_20240125.*20240125_20240206"):
            function(stack_of(CHAIN, clock), event=event)


@pytest.mark.parametrize(
    ("event", "index"),
    [
        ("2024-01-25T05:59", 1),
        ("2024-01-25 06:01Z", 2),
        ("2024-01-25T08:00+03:00", 1),
        ("2024-01-24T23:30-07:00", 2),
    ],
)
def test_times_settle_it(event, index):
    assert choose_pairs(stack_of(CHAIN, "06:00"), event=event).event == index


def test_a_named_pair_settles_it():
    stack = stack_of(CHAIN)
    chosen = choose_pairs(stack, event="2024-01-25", pair="20240125_20240206")
    assert (stack["pair"][chosen.event], chosen.history) == ("20240125_20240206", (0, 1))
    chosen = choose_pairs(stack, pair="2024-01-13_2024-01-25")
    assert (chosen.event, chosen.history, chosen.extra, chosen.event_time) == (1, (0,), (), None)


def test_training_needs_no_event_pair():
    stack = stack_of(CHAIN)
    assert pre_event_pairs(stack, event="2025-01-01") == ((0, 1, 2, 3), ())
    assert pre_event_pairs(stack, pair="20240206_20240401") == ((0, 1, 2), ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "`event`"),
        ({"event": "03/02/2024"}, "Cannot read the event time"),
        ({"event": "2024-01-20+09:00"}, "Cannot read the event time"),
        ({"pair": "20240101_20240114"}, "nearest are 20240101_20240113"),
        ({"pair": "20240101_20240113", "event": "2024-02-01"}, "does not span"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        choose_pairs(stack_of(CHAIN), **arguments)
