"""What the default score promises, on simulated scenes."""

import json
import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import dpm
from dpm.core import tiles
from dpm.pipeline import scoring
from dpm.simulate import Scene, simulate
from dpm.stack import sampling, store, stored

EVENT = "2024-09-01"
STORM = "A storm worse than any in a short history raises too many alarms."


@pytest.fixture(scope="module")
def wide():
    return simulate(Scene(size=(600, 1100), pairs=24, damage=0, seed=7))


def pr_auc(result, scene, band="score"):
    valid = np.isfinite(result[band].values)
    return average_precision_score(scene["truth"].values[valid], result[band].values[valid])


def share_above(result, threshold):
    return float((result["score"] > threshold).sum() / result["score"].count())


def weakened(scene, where, remainder):
    scene = scene.copy(deep=True)
    scene["coherence"].values[-1][where] *= remainder
    return scene


def test_the_score_outranks_its_own_z_and_the_baselines(town, town_model):
    result = dpm.generate_map(town, town_model, event=EVENT)
    others = [dpm.generate_map(town, event=EVENT, method=name) for name in ("ccd", "history")]
    rivals = [pr_auc(result, town, "z_score"), *(pr_auc(other, town) for other in others)]
    assert pr_auc(result, town) > max(rivals) + 0.05
    assert min(rivals) > 5 * town["truth"].mean()


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"storm": True}, marks=pytest.mark.xfail(reason=STORM, strict=True)),
        {"storm": True, "pairs": 50},
        {"gaps": True},
        {"pairs": 10},
    ],
)
def test_undamaged_scenes_raise_few_alarms(town_model, options):
    scene = simulate(Scene(**{"size": (192, 192), "pairs": 24, "seed": 5, "damage": 0} | options))
    result = dpm.generate_map(scene, town_model, event=EVENT)
    assert share_above(result, 3.09) < 0.005
    assert share_above(result, 2.33) < 0.03
    assert 0.005 < json.loads(result.attrs["false_alarm_rates"])[0] < 0.03


@pytest.mark.parametrize("method", ["gru", "history", "ccd"])
def test_calibration_holds_on_a_scene_too_large_to_hindcast_whole(town_model, wide, method):
    model = town_model if method == "gru" else None
    result = dpm.generate_map(wide, model, event=EVENT, method=method)
    pairs, values = re.search(r"on (\d+) .*?\(([\d,]+)", result.attrs["calibration"]).groups()
    assert int(values.replace(",", "")) / int(pairs) < 0.5 * result["score"].count()
    assert 0.003 < share_above(result, 2.33) < 0.03
    assert share_above(result, 3.09) < 0.005


@pytest.mark.parametrize("method", ["gru", "history", "ccd"])
def test_calibration_holds_for_a_pair_longer_than_any_before(town_model, method):
    scene = simulate(Scene(size=(192, 192), pairs=24, pairs_after=2, network=2, damage=0, seed=3))
    days = (scene["end"] - scene["start"]).dt.days.values
    before = scene["end"].values < np.datetime64(EVENT)
    scene = scene.isel(
        pair=[*np.flatnonzero(before & (days == 12)), np.flatnonzero(days == 36)[-1]]
    )
    model = town_model if method == "gru" else None
    result = dpm.generate_map(scene, model, event=EVENT, method=method)
    assert "Chains of shorter pairs" in result.attrs["calibration"]
    assert share_above(result, 3.09) < 0.005


def test_a_razed_city_stays_flagged(town_model):
    scene = simulate(Scene(size=(192, 192), pairs=24, landscape="city", damage=0.8, seed=2))
    result = dpm.generate_map(scene, town_model, event=EVENT)
    assert (result["score"].values[scene["truth"].values > 0] > 2.33).mean() > 0.6


def test_a_foreshock_in_the_history_does_not_hide_the_main_shock(town, town_model):
    scene, hit = town.copy(deep=True), (town["built"].values > 0) & (town["truth"].values == 0)
    scene["coherence"].values[-3][hit & (np.arange(200) % 20 < 8)] *= 0.35
    clean, shaken = (dpm.generate_map(each, town_model, event=EVENT) for each in (town, scene))
    found = [
        (each["classes"].values[town["truth"].values > 0] == 3).sum() for each in (clean, shaken)
    ]
    assert found[1] > 0.6 * found[0] > 0
    assert "Set aside" in shaken.attrs["calibration"]
    assert "Set aside" not in clean.attrs["calibration"]


@pytest.mark.parametrize("method", ["gru", "history", "ccd"])
def test_an_event_pair_beside_its_history_is_refused(town, town_model, method):
    scene = town.copy(deep=True)
    scene["coherence"].values[:-1, :, 100:] = scene["coherence"].values[-1, :, :100] = np.nan
    with pytest.raises(dpm.DpmError, match="cover different ground"):
        dpm.generate_map(scene, town_model if method == "gru" else None, event=EVENT, method=method)


def test_total_destruction_never_reads_as_no_change(town, town_model):
    result = dpm.generate_map(weakened(town, np.s_[:], 0.7), town_model, event=EVENT)
    assert (result["classes"] == 0).sum() < 0.1 * result["score"].count()
    assert "cannot tell" in result.attrs["scene_statement"]


def test_a_lone_collapse_is_found_and_not_spread(town_model):
    scene = simulate(Scene(size=(128, 128), pairs=20, damage=0, seed=4, landscape="city"))
    level = np.nan_to_num(scene["coherence"].values.min(axis=0))[8:-8, 8:-8]
    row, column = np.add(np.unravel_index(level.argmax(), level.shape), 8)
    result = dpm.generate_map(weakened(scene, (row, column), 0.3), town_model, event=EVENT)
    around = result["classes"].values[row - 1 : row + 2, column - 1 : column + 2]
    assert around[1, 1] in (2, 3)
    assert np.isin(around, (2, 3)).sum() == 1


def test_a_landslide_on_bare_ground_is_found(town_model):
    scene = simulate(Scene(size=(128, 128), pairs=20, damage=0, seed=6, landscape="arid", looks=40))
    slide = np.zeros((128, 128), bool)
    slide[40:46, 10:110] = True
    slide &= (scene["built"].values == 0) & (scene["coherence"].values[-1] > 0.6)
    result = dpm.generate_map(weakened(scene, slide, 0.2), town_model, event=EVENT)
    assert (result["score"].values[slide] > 3.09).mean() > 0.8


def test_incoherent_ground_is_cannot_tell_and_towns_are_not(town, town_model):
    classes = dpm.generate_map(town, town_model, event=EVENT)["classes"].values
    level = town["coherence"].values[:-1].mean(axis=0)
    assert (classes[level < 0.28] != 0).all()
    assert (classes[(town["built"].values > 0) & (level > 0.7)] == 254).mean() < 0.1


@pytest.mark.parametrize("method", ["gru", "history", "ccd"])
def test_tile_size_changes_nothing(town, town_model, monkeypatch, method):
    model = town_model if method == "gru" else None
    whole = dpm.generate_map(town, model, event=EVENT, method=method)
    for module in (tiles, store, stored, sampling, scoring):
        monkeypatch.setattr(module, "TILE", 64)
    assert dpm.generate_map(town, model, event=EVENT, method=method).identical(whole)


def test_one_hole_never_costs_a_score_and_a_missing_strip_is_no_damage(town, town_model):
    scene = town.copy(deep=True)
    scene["coherence"].values[-2, :50] = np.nan
    scene["coherence"].values[-1, 100:110] = 0
    holed, whole = (dpm.generate_map(each, town_model, event=EVENT) for each in (scene, town))
    np.testing.assert_array_equal(holed["score"][:50].isnull(), whole["score"][:50].isnull())
    assert (holed["classes"][100:110] == 255).all()


def test_a_history_without_any_variation_raises_no_alarm():
    scene = simulate(Scene(size=(8, 8), pairs=6))
    scene["coherence"].values[:] = 0.8
    scene["coherence"].values[:, 0, 0] = 1.0
    model = dpm.train(scene, event=EVENT, pixels=5000)
    for method, given in (("gru", model), ("history", None)):
        result = dpm.generate_map(scene, given, event=EVENT, method=method)
        assert np.isfinite(result[["score", "z_score", "expected"]].to_array()).all()
        assert (result["classes"] == 0).all()
        hit = dpm.generate_map(weakened(scene, (4, 4), 0.3), given, event=EVENT, method=method)
        assert hit["classes"][4, 4] == 3


def test_ccd_needs_two_pairs_and_ignores_a_uniform_drop(town):
    two = town.isel(pair=[-2, -1])
    result = dpm.generate_map(two, event=EVENT, method="ccd")
    dimmed = dpm.generate_map(weakened(two, np.s_[:], 0.8), event=EVENT, method="ccd")
    assert pr_auc(result, town) > 5 * town["truth"].mean()
    np.testing.assert_allclose(dimmed["z_score"], result["z_score"], atol=0.15)
    np.testing.assert_array_equal(result["expected"], two["coherence"][0])


def test_history_keeps_its_false_alarm_rate_on_a_short_stack():
    scene = simulate(Scene(size=(128, 128), pairs=8))
    noise = np.random.default_rng(0).standard_normal(scene["coherence"].shape)
    scene["coherence"].values[:] = np.tanh(0.9 + 0.1 * noise)
    result = dpm.generate_map(scene, event=EVENT, method="history")
    assert share_above(result, 2.33) == pytest.approx(0.01, rel=0.5)


def test_history_is_the_pixels_own_z_score(town):
    values = np.arctanh(town["coherence"].values.clip(max=0.998))
    spread = np.hypot(values[:-1].std(axis=0, ddof=1), 0.01)
    result = dpm.generate_map(town, event=EVENT, method="history")
    np.testing.assert_allclose(
        result["z_score"], (values[:-1].mean(0) - values[-1]) / spread, atol=0.01
    )
