import json
from datetime import date

import numpy as np
import pytest
from PIL import Image

from dpm.pipeline.info import stack_info
from dpm.stack.store import open_stack
from tests.sources.scene import PAIRS, TRUTH, clean, dpm, stamp, write, write_text


@pytest.fixture
def path(tmp_path):
    write(clean(tmp_path / "in") / "20190505_20190517.tif", TRUTH[0])
    write_text(tmp_path / "in/notes.txt", "")
    result = dpm("build-stack", tmp_path / "in", "-o", tmp_path / "stack.zarr")
    assert "Used 4 pairs" in result.stderr
    assert "notes.txt" in result.stderr
    return tmp_path / "stack.zarr"


def test_json_holds_the_preflight(path):
    info = json.loads(dpm("info", path, "--event", "2019-07-10", "--json").stdout)
    assert (info["grid"]["rows"], info["grid"]["crs"]) == (8, "EPSG:32611")
    assert info["event_pair"] == stamp(PAIRS[2])
    assert info["history"] == ["20190505_20190517", stamp(PAIRS[0]), stamp(PAIRS[1])]
    assert info["gaps"] == [{"start": "2019-05-17", "end": "2019-06-10", "days": 24}]
    assert [pair["coverage"] for pair in info["pairs"]] == [1, 1, 79 / 80, 1]
    assert info["pairs"][1]["median_coherence"] == pytest.approx(np.median(TRUTH[0]), abs=3e-4)
    assert info["pairs"][1]["files"][0].endswith(f"{stamp(PAIRS[0])}.tif")
    assert info["left_out"][0]["file"].endswith("notes.txt")


def test_text_and_plot(path, tmp_path):
    text = dpm("info", path, "--event", "2019-07-10", "--plot", tmp_path / "t.png").stdout
    assert f"Event pair   {stamp(PAIRS[2])} (12 days)" in text
    with Image.open(tmp_path / "t.png") as image:
        assert (np.asarray(image)[100:, :, :3] == (0xD7, 0x30, 0x1F)).all(axis=2).sum() > 200
    assert "already exists" in dpm("info", path, "--plot", tmp_path / "t.png").stderr


def test_a_cut_stack_is_measured_again(path):
    info = stack_info(open_stack(path).isel(y=slice(2, 3)))
    assert [pair.valid_pixels for pair in info.pairs] == [10, 10, 9, 10]
    assert info.gaps == [(date(2019, 5, 17), date(2019, 6, 10))]


def test_a_folder_of_inputs_points_to_build_stack(path):
    result = dpm("info", path.parent / "in")
    assert result.exit_code == 1
    assert "dpm build-stack" in result.stderr
