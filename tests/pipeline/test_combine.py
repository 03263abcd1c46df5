import numpy as np
import pytest
import xarray as xr
from affine import Affine
from click.testing import CliRunner
from pyproj import Transformer
from scipy.ndimage import binary_dilation

from dpm.cli import main
from dpm.core.errors import InputError
from dpm.detect.classes import NOMINAL_RATES, THRESHOLDS
from dpm.detect.evaluation import evaluate
from dpm.geo.grid import grid_of
from dpm.pipeline.combine import combine_maps
from dpm.pipeline.mapping import generate_map
from dpm.pipeline.training import train
from dpm.products.geotiff import map_paths, open_map, write_map
from dpm.simulate import Scene, simulate
from tests.products.maps import NORTH, PIXEL, UTM, WEST, make_map, noise

SHAPE = (600, 600)


def correlated(correlation, count=2):
    shared = correlation**0.5 * noise(SHAPE, 99)
    return [shared + (1 - correlation) ** 0.5 * noise(SHAPE, seed) for seed in range(count)]


def assert_calibrated(score):
    for threshold, rate in zip(THRESHOLDS[:2], NOMINAL_RATES, strict=False):
        assert np.mean(np.asarray(score) > threshold) == pytest.approx(rate, rel=0.3)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, 1])
def test_false_alarms_keep_their_rate_whichever_tracks_cover_a_pixel(correlation):
    a, b, c = correlated(correlation, 3)
    b[:200], c[:400] = np.nan, np.nan
    score = combine_maps([make_map(a), make_map(b), make_map(c)]).score.values
    np.testing.assert_allclose(score[:200], a[:200], rtol=1e-6)
    assert_calibrated(score[200:400])
    assert_calibrated(score[400:])


def test_the_same_map_twice_adds_nothing():
    a, b = map(make_map, correlated(0))
    np.testing.assert_allclose(combine_maps([a, a]).score, a.score, atol=1e-5)
    np.testing.assert_allclose(combine_maps([a, a, b]).score, combine_maps([a, b]).score, atol=0.03)


def test_shared_damage_is_not_taken_for_correlation():
    a, b = correlated(0)
    a[:250] += 3
    b[:250] += 3
    score = combine_maps([make_map(a), make_map(b)]).score.values
    assert score[:250].mean() == pytest.approx(3 * 2**0.5, abs=0.05)
    assert_calibrated(score[250:])


def test_a_track_that_cannot_tell_defers_to_one_that_can():
    a, b = correlated(0)
    a[450, 300], b[450, 300] = 4.2, 0
    top = np.arange(600)[:, None] < 300
    merged = combine_maps([make_map(a, undetectable=top), make_map(b, undetectable=True)]).load()
    assert merged.classes[450, 300] == 3
    assert 0 not in merged.classes[:299]
    assert 254 not in merged.classes[300:]
    assert_calibrated(merged.score[:300])
    assert_calibrated(merged.score[300:])


def test_maps_on_different_grids_meet_on_the_finer_one():
    fine = np.zeros((50, 50))
    fine[10, 10] = 6
    lon, lat = Transformer.from_crs(UTM, 4326, always_xy=True).transform(
        WEST + 70.5 * PIXEL, NORTH + 5.5 * PIXEL
    )
    coarse = np.zeros((40, 40))
    coarse[0, 39] = 5
    transform = Affine(0.001, 0, lon - 0.0395, 0, -0.001, lat + 0.0005)
    merged = combine_maps([make_map(coarse, crs="EPSG:4326", transform=transform), make_map(fine)])
    grid = grid_of(merged)
    assert (grid.crs, grid.transform.a, grid.transform.c % PIXEL) == (UTM, PIXEL, 0)
    assert merged.score.sel(x=WEST + 70.5 * PIXEL, y=NORTH + 5.5 * PIXEL) == 5
    assert merged.score.sel(x=WEST + 10.5 * PIXEL, y=NORTH - 10.5 * PIXEL) >= 3


def test_windows_leave_no_seams():
    undetectable = noise(SHAPE, 5) > 0
    merged = combine_maps([make_map(score, undetectable) for score in correlated(0.3)])
    part = merged.isel(y=slice(100, 300), x=slice(7, 333)).compute()
    xr.testing.assert_allclose(part, merged.compute().isel(y=slice(100, 300), x=slice(7, 333)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"event": "2024-09-02"}, "one event"),
        ({"event": "", "event_pair": "20240907_20240919"}, "one event"),
        ({"event": "", "event_pair": "20240814_20240826"}, "one event"),
        ({"crs": None}, "no coordinate system"),
        ({"crs": "EPSG:32633"}, "same region"),
        ({"crs": "EPSG:32610"}, "same region"),
    ],
)
def test_maps_that_do_not_belong_together_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        combine_maps([make_map(noise((9, 9))), make_map(noise((9, 9)), **other)])


def test_the_command_writes_a_whole_map(tmp_path):
    a, b, out = (str(tmp_path / f"{name}.tif") for name in ("a", "b", "out"))
    write_map(make_map([[1, np.nan]]), a)
    write_map(
        make_map([[np.nan, 4]], event="2024-09-01T23:10:00", event_pair="20240829_20240910"), b
    )
    result = CliRunner().invoke(main, ["combine", a, b, "-o", out])
    assert result.exit_code == 0, result.output
    assert all(path.exists() for path in map_paths(out))
    merged = open_map(out)
    assert merged.classes.values.tolist() == [[0, 3]]
    assert merged.attrs["event_pair"] == "20240826_20240907,20240829_20240910"


def test_two_simulated_tracks_rank_damage_better_than_either():
    stacks = [simulate(Scene(size=(200, 200), pairs=24, seed=1, track=track)) for track in (0, 1)]
    event, truth = stacks[0].attrs["event"], stacks[0].truth.values
    model = train(stacks[0], event=event, device="cpu")
    maps = [generate_map(stack, model, event=event, device="cpu") for stack in stacks]
    score = combine_maps(maps).score.values
    assert evaluate(score, truth).pr_auc > max(evaluate(m.score, truth).pr_auc for m in maps)
    intact = score[~binary_dilation(truth, iterations=3)]  # scores are pooled over neighbours
    for threshold, rate in zip(THRESHOLDS, NOMINAL_RATES, strict=True):
        assert np.mean(intact > threshold) < 3 * rate
