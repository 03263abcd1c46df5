import html
import json
import re

import numpy as np
import pytest
from affine import Affine
from pyproj import Transformer

from dpm.detect.classes import DamageClass
from dpm.products.report import write_report
from dpm.products.summary import summarise_map
from tests.products.maps import NORTH, PIXEL, UTM, WEST, make_map, noise
from tests.products.viewers import open_in_chromium

MARKUP = '</code><img src="a.png" onerror="console.error(1)">{{ 7*7 }}'


def report(dataset, folder):
    write_report(dataset, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def damaged():
    score = np.zeros((1200, 1100))
    score[1000:1050, 1000:1050] = 5  # across the corner of four windows
    score[1030, 1010] = 9
    score[100:110, 100:110] = 3.5
    score[:, :25] = np.nan
    undetectable = np.zeros(score.shape, bool)
    undetectable[500:600, 500:600] = True
    medians = {"20240802_20240814": 0.6, "20240814_20240826": 0.62, "20240826_20240907": 0.4}
    return make_map(
        score,
        undetectable,
        history_pairs="20240802_20240814,20240814_20240826",
        pair_medians=json.dumps(medians),
        false_alarm_rates="[0.012, 0.0015, 0.0002]",
        command=MARKUP,
        model=MARKUP,
        scene_statement=MARKUP,
    )


def test_areas_are_true_square_kilometres(damaged):
    pixels = {0: 1_277_400, 1: 0, 2: 100, 3: 2500, 254: 10_000, 255: 30_000}
    on_the_ground = (0.04 / 0.9996) ** 2
    expected = {DamageClass(kind): count * on_the_ground for kind, count in pixels.items()}
    assert summarise_map(damaged).areas == pytest.approx(expected, rel=1e-4)


def test_areas_in_degrees_shrink_with_latitude():
    transform = Affine(0.01, 0, 10, 0, -0.01, 60.5)
    found = summarise_map(make_map(np.zeros((100, 100)), crs="EPSG:4326", transform=transform))
    assert found.areas[DamageClass.NO_CHANGE] == pytest.approx(55.80 * 111.41, rel=1e-3)


def test_clusters_are_whole_and_strongest_first(damaged):
    first, second = summarise_map(damaged).clusters
    assert (first.row, first.column, first.peak) == (1030, 1010, 9)
    assert (first.area, second.area) == pytest.approx((4, 0.16), rel=2e-3)


def test_the_report_states_the_figures(damaged, tmp_path):
    text = words(report(damaged, tmp_path))
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True)
    lon, lat = to_degrees.transform(WEST + 1010.5 * PIXEL, NORTH - 1030.5 * PIXEL)
    assert f"1 {lat:.4f}, {lon:.4f} 4.00 4.00 9.0" in text
    assert "event of 1 September 2024" in text
    assert "Likely or stronger 3.09 0.1% 0.15%" in text
    assert "On 16 km² (0.78%) the radar cannot tell" in text
    assert "Pairs before the event (2)" in text


@pytest.mark.parametrize(
    ("side", "finding"), [(0, "no clear sign"), (2, "1 cluster stands out"), (30, "shows likely")]
)
def test_noise_is_not_reported_as_damage(tmp_path, side, finding):
    score = noise((300, 300))
    score[:side, :side] = 6
    assert finding in words(report(make_map(score), tmp_path))


def test_a_map_without_crs_or_tags_still_gets_a_report(tmp_path):
    dataset = make_map([[0, 5]], crs=None, transform=Affine.identity()).drop_attrs(deep=False)
    text = words(report(dataset, tmp_path))
    assert "no coordinate system" in text
    assert "not measured" in text


def test_a_map_without_data_says_so(tmp_path):
    assert "Nothing could be assessed" in report(make_map([[np.nan]]), tmp_path)


def test_chromium_opens_it_offline_with_markup_left_as_text(damaged, tmp_path):
    report(damaged, tmp_path)
    dom, console, requests = open_in_chromium(tmp_path / "report.html", tmp_path)
    assert (console, requests) == ([], [])
    assert "<img" not in dom
    assert words(dom).count(MARKUP) == 3
    assert all(url.startswith("data:") for url in re.findall(r'href="([^"]*)"', dom))
