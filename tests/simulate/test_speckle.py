import dataclasses

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gamma

from dpm.core.errors import InputError
from dpm.simulate import Scene, simulate
from dpm.simulate.ground import Cover, make_ground
from dpm.simulate.scene import LANDSCAPES

SCENE = Scene(size=(96, 128), pairs=12)


def varied(**changes):
    return simulate(dataclasses.replace(SCENE, **changes))


def days(stack):
    return (stack.end - stack.start).dt.days.values


@pytest.mark.parametrize("looks", [4, 16, 64])
def test_water_shows_the_known_bias_of_the_estimator(looks):
    water = varied(looks=looks).coherence.values[:, make_ground(SCENE).cover == Cover.WATER]
    assert water.mean() == pytest.approx(gamma(looks) * gamma(1.5) / gamma(looks + 0.5), rel=0.03)


def test_equal_scenes_give_equal_data_and_seeds_differ():
    xr.testing.assert_identical(varied(), varied())
    assert (varied(seed=1).truth != varied().truth).any()


def test_damage_lowers_only_damaged_pixels_and_only_in_the_event_pair():
    damaged, intact = varied(), varied(damage=0)
    drop, truth = (intact.coherence - damaged.coherence).values, damaged.truth.values
    assert not intact.truth.any()
    assert not drop[:-1].any()
    assert not drop[-1, ~truth].any()
    assert drop[-1, truth].mean() > 0.25
    assert truth.sum() / damaged.built.sum() == pytest.approx(0.12, abs=0.001)


def test_rubble_is_coherent_again_after_the_event():
    stack = varied(pairs_after=2)
    means = stack.coherence.values[:, stack.truth.values].mean(axis=1)
    assert stack.start[-3] < np.datetime64(stack.attrs["event"]) < stack.end[-3]
    assert means[-1] > means[-3] + 0.2


def test_a_storm_touches_both_pairs_of_its_acquisition_and_spares_buildings():
    calm, stormy = (varied(damage=0, pairs_after=2, storm=storm) for storm in (False, True))
    kept = stormy.coherence / calm.coherence
    assert np.flatnonzero((kept != 1).any(["y", "x"])).tolist() == [9, 10]
    bare = (make_ground(SCENE).cover == Cover.BARE) & ~calm.built.values
    assert np.median(kept.values[9, bare]) < np.median(kept.values[9, calm.built.values]) - 0.1


def test_longer_pairs_of_a_network_are_less_coherent():
    stack = varied(network=2)
    means = [stack.coherence[days(stack) == length].mean() for length in (12, 24, 36)]
    assert stack.sizes["pair"] == 12 + 11 + 10
    assert means[0] > means[1] > means[2]


def test_gaps_bring_uneven_pairs_strips_and_a_long_whole_event_pair():
    stack = varied(gaps=True)
    assert {12, 24, 36} == set(days(stack))
    assert days(stack)[-1] == 36
    assert stack.coherence[:-1].isnull().any()
    assert stack.coherence[-1].notnull().all()


def test_another_track_sees_the_same_damage_on_other_dates():
    first, second = varied(), varied(track=1)
    assert (first.truth == second.truth).all()
    assert not set(first.end.values) & set(second.end.values)


def test_a_landslide_damages_natural_ground():
    stack = varied(damage=0, landslide=True)
    before, after = stack.coherence.values[-2:, stack.truth.values].mean(axis=1)
    assert not (stack.truth & stack.built).any()
    assert after < before - 0.1


def test_a_razed_city_loses_half_the_scene():
    assert 0.4 < varied(landscape="city", damage=0.8).truth.mean() < 0.65


@settings(max_examples=15)
@given(
    st.builds(
        Scene,
        size=st.tuples(st.integers(1, 40), st.integers(1, 140)),
        pairs=st.integers(1, 5),
        track=st.integers(0, 10),
        landscape=st.sampled_from(list(LANDSCAPES)),
        landslide=st.booleans(),
        gaps=st.booleans(),
        network=st.integers(0, 2),
    )
)
def test_any_scene_is_coherence_and_ends_with_the_event_pair(scene):
    stack = simulate(scene)
    assert stack.coherence.shape[1:] == scene.size
    assert 0 < stack.coherence.min() <= stack.coherence.max() <= 1
    assert stack.start[-1] < np.datetime64(stack.attrs["event"]) < stack.end[-1]


@pytest.mark.parametrize(
    "wrong",
    [
        {"size": (0, 5)},
        {"pairs": 0},
        {"damage": np.nan},
        {"landscape": "moon"},
        {"pairs_after": 30},
    ],
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(InputError):
        Scene(**wrong)
