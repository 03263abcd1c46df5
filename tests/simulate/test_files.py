import dataclasses

import geopandas
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner

from dpm.cli import main
from dpm.core.errors import OutputExistsError
from dpm.simulate import Scene, simulate, write_scene

SCENE = Scene(size=(40, 50), pairs=4, gaps=True)


def read_pairs(folder):
    layers = []
    for path in sorted(folder.iterdir()):
        with rasterio.open(path) as file:
            layers.append(file.read(1, masked=True).astype(float).filled(np.nan))
    return np.array(layers)


def test_files_hold_what_simulate_returns(tmp_path):
    np.testing.assert_array_equal(
        read_pairs(write_scene(SCENE, tmp_path)), simulate(SCENE).coherence
    )
    assert (tmp_path / "event.txt").read_text() == "2024-09-01\n"


def test_eight_bit_files_round_to_the_nearest_level(tmp_path):
    levels = read_pairs(write_scene(SCENE, tmp_path, eight_bit=True))
    np.testing.assert_allclose(levels / 255, simulate(SCENE).coherence, atol=1 / 255)


def test_buildings_lie_on_their_truth_and_in_one_district(tmp_path):
    write_scene(SCENE, tmp_path)
    buildings = geopandas.read_file(tmp_path / "buildings.geojson")
    with rasterio.open(tmp_path / "truth.tif") as file:
        centres = buildings.to_crs(file.crs).centroid
        truth = [value for (value,) in file.sample(centres.get_coordinates().values)]
    assert 0 < sum(truth) < len(truth)
    assert buildings["damaged"].tolist() == truth
    districts = geopandas.read_file(tmp_path / "districts.geojson").to_crs(centres.crs)
    assert len(centres.to_frame().sjoin(districts)) == len(buildings)


def test_overwriting_leaves_no_pair_of_the_earlier_scene(tmp_path):
    write_scene(SCENE, tmp_path)
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        write_scene(SCENE, tmp_path)
    rasters = write_scene(dataclasses.replace(SCENE, pairs=2), tmp_path, overwrite=True)
    assert len(list(rasters.iterdir())) == 2


def test_a_users_own_coherence_is_never_replaced(tmp_path):
    (tmp_path / "coherence").mkdir()
    with pytest.raises(OutputExistsError, match="not simulated"):
        write_scene(SCENE, tmp_path, overwrite=True)


def test_the_command_takes_rows_by_columns(tmp_path):
    arguments = ["simulate", "-o", str(tmp_path), "--size", "8x12", "--pairs", "3"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert read_pairs(tmp_path / "coherence").shape == (3, 8, 12)
