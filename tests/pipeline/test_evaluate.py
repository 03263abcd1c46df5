import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner
from PIL import Image
from sklearn.metrics import average_precision_score

from dpm.cli import main
from dpm.core.errors import InputError
from dpm.pipeline.evaluate import evaluate_map
from dpm.products.geotiff import write_map
from tests.products.maps import TRANSFORM, UTM, make_map, noise, pixel_box

TRUTH = (noise((10, 10), 1) > 1).astype(np.uint8)
MAP = make_map(noise((10, 10)) + 2 * TRUTH)
PRODUCT = "EMSR1_AOI01_GRA_PRODUCT_{}_r1_v1.json"
GRADES = ["Destroyed", "Damaged", " possibly  damaged", "No visible damage", "Not Applicable"]
HOUSES = [pixel_box(n + 0.1, 0.1, n + 0.3, 0.3) for n in range(5)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def save_raster(values, transform=TRANSFORM, nodata=None, name="truth.tif"):
    height, width = values.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, 1, UTM, transform, values.dtype, nodata
    ) as file:
        file.write(values, 1)
    return name


def save(name, shapes, layer=None, **columns):
    gpd.GeoDataFrame(columns, geometry=shapes, crs=UTM).to_crs(4326).to_file(name, layer=layer)
    return name


@pytest.fixture
def ems(folder):
    product = folder / "product"
    product.mkdir()
    save(product / PRODUCT.format("areaOfInterestA"), [pixel_box(0, 0, 10, 5)])
    save(product / PRODUCT.format("notAnalysedA"), [pixel_box(0, 4, 10, 5)])
    save(
        product / PRODUCT.format("transportationL"),
        [pixel_box(0, 2, 1, 3).exterior],
        damage_gra=["Destroyed"],
    )
    save(product / "EMSR1_AOI02_GRA_PRODUCT_areaOfInterestA_r1_v1.json", [pixel_box(0, 5, 10, 10)])
    save((product / PRODUCT.format("builtUpA")).with_suffix(".shp"), HOUSES, damage_gra=GRADES)
    return save(product / PRODUCT.format("builtUpA"), HOUSES, damage_gra=GRADES)


def test_the_command_agrees_with_scikit_learn_inside_a_mask():
    write_map(MAP, "dpm.tif")
    mask = noise((10, 10), 2) > -1
    files = f"--truth {save_raster(TRUTH)} --mask {save_raster(mask.astype('u1'), name='m.tif')}"
    result = CliRunner().invoke(main, f"evaluate dpm.tif {files} --json --plot pr.png")
    expected = average_precision_score(TRUTH[mask], MAP.score.values[mask])
    assert json.loads(result.stdout)["pr_auc"] == pytest.approx(expected)
    assert Image.open("pr.png").format == "PNG"
    assert (
        f"PR AUC      {expected:.4f}"
        in CliRunner().invoke(main, f"evaluate dpm.tif {files}").stdout
    )


@pytest.mark.parametrize(
    "spelling",
    [
        {"values": TRUTH * 255},
        {"values": TRUTH, "nodata": 0},
        {"values": np.pad(TRUTH, 3), "transform": TRANSFORM @ Affine.translation(-3, -3)},
        {
            "values": np.kron(TRUTH, np.uint8([[1, 0], [0, 0]])),
            "transform": TRANSFORM @ Affine.scale(0.5),
        },
        {"values": TRUTH[::-1], "transform": TRANSFORM @ Affine(1, 0, 0, 0, -1, 10)},
    ],
    ids=["255", "nodata zero", "wider", "finer", "south up"],
)
def test_the_same_truth_saved_differently_gives_the_same_result(spelling):
    assert evaluate_map(MAP, save_raster(**spelling)) == evaluate_map(MAP, save_raster(TRUTH))


def test_nodata_is_left_out_and_an_unexplained_value_is_refused():
    truth = TRUTH.copy()
    truth[0] = 255
    assert evaluate_map(MAP, save_raster(truth, nodata=255)).pixels == 90
    with pytest.raises(InputError, match="holds 1, 255"):
        evaluate_map(MAP, save_raster(truth))


@pytest.mark.parametrize("form", ["file", "folder", "zip"])
def test_ems_takes_undamaged_ground_from_its_own_area_of_interest(ems, form):
    truth = {
        "file": ems,
        "folder": ems.parent,
        "zip": shutil.make_archive("all", "zip", ems.parent),
    }
    result = evaluate_map(MAP, truth[form])
    assert (result.damaged, result.pixels) == (3, 50 - 10 - 1)
    labels = np.delete(np.arange(40) < 3, 4)
    scores = np.delete(MAP.score.values[:4], 4)
    assert result.pr_auc == pytest.approx(average_precision_score(labels, scores))


def test_lesser_damage_is_neither_damaged_nor_undamaged(ems):
    result = evaluate_map(MAP, ems, min_grade="destroyed")
    assert (result.damaged, result.pixels) == (1, 37)


def test_a_reassessment_is_not_counted_twice(ems):
    shutil.copy(ems, ems.with_name(ems.name.replace("PRODUCT", "MONIT01")))
    with pytest.raises(InputError, match="more than once"):
        evaluate_map(MAP, ems.parent)


def test_unosat_codes_surveys_and_extent():
    columns = {
        "Main_Damage_Site_Class": [1, 6, 6, 5, 1],
        "Main_Damage_Site_Class_2": [None, 2, None, None, None],
        "Grouped_Damage_Classes": [1, 1, 1, 2, 2],
    }
    save("unosat.gpkg", [house.centroid for house in HOUSES], "Damage_Sites", **columns)
    save("unosat.gpkg", [pixel_box(0, 0, 10, 2)], "Analysis_Extent")
    result = evaluate_map(MAP, "unosat.gpkg")
    assert (result.damaged, result.pixels) == (2, 18)
    assert evaluate_map(MAP, "unosat.gpkg", field="Main_Damage_Site_Class").damaged == 1


def test_labels_of_damage_alone_need_an_area():
    save("labels.shp", [pixel_box(0, 0, 3, 2)], Main_Damag=["Severe Damage"])
    with pytest.raises(InputError, match="`mask`"):
        evaluate_map(MAP, "labels.shp")
    result = evaluate_map(MAP, "labels.shp", mask=save("town.geojson", [pixel_box(0, 0, 5, 5)]))
    assert (result.damaged, result.pixels) == (6, 25)


def test_a_yes_or_no_column_counts_only_labelled_pixels():
    save("survey.geojson", HOUSES, damaged=[1, 0, 0, 1, 0])
    result = evaluate_map(MAP, "survey.geojson", field="damaged")
    assert (result.damaged, result.pixels) == (2, 5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"damage_gra": ["Flattened"]}, "'Flattened'"),
        ({"damage_gra": [1]}, "'1'"),
        ({"Main_Dmg": [13]}, "'13'"),
        ({"my_damage": ["none"]}, "`field`"),
    ],
)
def test_unknown_grades_are_an_error(columns, message):
    with pytest.raises(InputError, match=message):
        evaluate_map(MAP, save("labels.geojson", HOUSES[:1], **columns))


def test_layers_of_one_name_in_different_folders_all_count(folder):
    for n, town in enumerate(("east", "west")):
        (folder / "all" / town).mkdir(parents=True)
        save(f"all/{town}/builtUpA.json", HOUSES[n : n + 1], damage_gra=["Destroyed"])
        save(f"all/{town}/areaOfInterestA.json", [pixel_box(n, 0, n + 1, 5)])
    result = evaluate_map(MAP, "all")
    assert (result.damaged, result.pixels) == (2, 10)
