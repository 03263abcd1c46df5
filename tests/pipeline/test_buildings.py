import csv
import gzip
import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

from dpm.cli import main
from dpm.geo.vectors import read_vectors
from dpm.products.geotiff import write_map
from tests.products.maps import UTM, make_map, pixel_box

SHAPES = [pixel_box(0.2, 0.2, 0.4, 0.4), pixel_box(1.2, 0.2, 1.4, 0.4), None]
SCORES = [1, 5, np.nan]
TEXTS = ['=HYPERLINK("x")', "Kahramanmaraş, <b>&\u2028", "-1.5"]
LONG_ID = 2**53 + 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_map(make_map([[1, 5]]), "dpm.tif")
    gpd.GeoDataFrame({"name": ["@town"]}, geometry=[pixel_box(0, 0, 4, 1)], crs=UTM).to_file(
        "z.gpkg"
    )
    return tmp_path


def footprints():
    columns = {"text": TEXTS, "osm_id": pd.array([LONG_ID, None, 7], "Int64")}
    return gpd.GeoDataFrame(columns, geometry=SHAPES, crs=UTM)


def run(*arguments):
    return CliRunner().invoke(main, ["buildings", "dpm.tif", *arguments], catch_exceptions=False)


def save_microsoft(frame, name):
    with gzip.open(name, "wt", encoding="utf-8") as file:
        for feature in json.loads(frame.to_json(to_wgs84=True, drop_id=True))["features"]:
            print(json.dumps(feature), file=file)


SAVERS = {
    "in.gpkg": gpd.GeoDataFrame.to_file,
    "in.geojson": gpd.GeoDataFrame.to_file,
    "in.shp": gpd.GeoDataFrame.to_file,
    "in.parquet": gpd.GeoDataFrame.to_parquet,
    "microsoft.csv.gz": save_microsoft,
    "google.csv.gz": lambda frame, name: frame.to_crs(4326).to_csv(name, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_keeps_its_rows_and_attributes(name):
    SAVERS[name](footprints(), name)
    assert run(name, "-o", "out.gpkg").exit_code == 0
    scored = read_vectors("out.gpkg", "footprints")
    np.testing.assert_allclose(scored.dpm_score, SCORES)
    assert (scored.text.tolist(), int(scored.osm_id[0])) == (TEXTS, LONG_ID)


def test_a_spreadsheet_of_points(folder):
    point = footprints().centroid.to_crs(4326)[1]
    (folder / "in.csv").write_text(f"code;Latitude;Longitude\n007;{point.y};{point.x}\n")
    run("in.csv", "-o", "out.gpkg")
    assert read_vectors("out.gpkg", "footprints")[["code", "dpm_score"]].values.tolist() == [
        ["007", 5]
    ]


@pytest.mark.parametrize("title", ["", "\r\n", "Buildings, by latitude and longitude;;\r\n;;\r\n"])
def test_title_rows_and_decimal_commas(folder, title):
    point = footprints().centroid.to_crs(4326)[1]
    rows = f"Lat;Lon;code\r\n{point.y};{point.x};007\r\n".replace(".", ",")
    (folder / "in.csv").write_bytes((title + rows).encode("utf-8-sig"))
    run("in.csv", "-o", "out.gpkg")
    assert read_vectors("out.gpkg", "footprints")[["code", "dpm_score"]].values.tolist() == [
        ["007", 5]
    ]


def test_geojson_is_in_degrees_with_zones_beside_it(folder):
    footprints().to_file("in.gpkg")
    result = run("in.gpkg", "-o", "out.geojson", "--zones", "z.gpkg")
    assert "not a verdict" in result.stdout
    features = json.loads((folder / "out.geojson").read_text(encoding="utf-8"))["features"]
    rows = [feature["properties"] for feature in features]
    assert [(row["text"], row["dpm_rank"]) for row in rows] == list(
        zip(TEXTS, [2, 1, None], strict=True)
    )
    assert rows[0]["osm_id"] == LONG_ID
    assert features[0]["geometry"]["coordinates"][0][0][0] == pytest.approx(39, abs=0.001)
    zone = read_vectors("out_zones.geojson", "footprints").iloc[0]
    assert (zone.dpm_very_likely, zone.dpm_share_not_assessed) == (1, pytest.approx(0.5, abs=1e-3))


def test_no_csv_cell_is_a_formula(folder):
    footprints().rename(columns={"text": "+text"}).to_file("in.gpkg")
    run("in.gpkg", "-o", "out.csv", "--zones", "z.gpkg")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["'+text"] for row in csv.DictReader(file)] == ["'" + TEXTS[0], *TEXTS[1:]]
    assert pd.read_csv("out_zones.csv")["name"][0] == "'@town"


@pytest.mark.parametrize("output", ["out.gpkg", "out.geojson", "out.csv"])
def test_awkward_attributes_survive(folder, output):
    properties = {"fid": "a", "geom": 1, "Name": "A", "name": "b", "built": "2001-02-03"}
    properties |= {"sources": [{"id": 1}], "tags": ["x", "y"], "blank": None, "dpm_score": "old"}
    shape = shapely.force_3d(footprints().to_crs(4326).geometry[1]).__geo_interface__
    features = [
        {"type": "Feature", "id": n, "properties": properties, "geometry": shape} for n in (40, 9)
    ]
    (folder / "in.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    run("in.geojson", "-o", output)
    row = read_vectors(output, "footprints").iloc[0]
    assert (row["fid"], row["Name"], row["name_"], row["built"]) == ("a", "A", "b", "2001-02-03")
    assert (int(row["id"]), float(row["dpm_score"])) == (40, 5)
    assert "y" in row["tags"]


def test_a_file_of_several_layers_needs_one_named():
    footprints().to_file("z.gpkg", layer="houses")
    assert "z, houses" in run("z.gpkg", "-o", "out.csv").stderr
    assert run("z.gpkg", "--layer", "houses", "-o", "out.csv").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none.gpkg -o out.csv", "does not exist"),
        ("dpm.tif -o out.csv", "Cannot read dpm.tif"),
        ("bare.shp -o out.csv", ".prj"),
        ("plain.csv -o out.csv", "no geometry"),
        ("cut.csv.gz -o out.csv", "Cannot read cut.csv.gz"),
        ("cut.geojsonl -o out.csv", "Cannot read cut.geojsonl"),
        ("z.gpkg -o out.xlsx", ".gpkg, .geojson or .csv"),
        ("z.gpkg -o z.gpkg --overwrite", "is an input"),
        ("z.gpkg -o dpm.geojson --overwrite", "share one style"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(folder, arguments, message):
    footprints().to_file("bare.shp")
    (folder / "bare.prj").unlink()
    (folder / "plain.csv").write_text("a,b\n1,2\n")
    save_microsoft(pd.concat([footprints()] * 500).assign(n=range(1500)), "cut.csv.gz")
    (folder / "cut.geojsonl").write_bytes(
        gzip.decompress((folder / "cut.csv.gz").read_bytes())[:999]
    )
    (folder / "cut.csv.gz").write_bytes((folder / "cut.csv.gz").read_bytes()[:-999])
    before = set(folder.iterdir())
    result = run(*arguments.split())
    assert (result.exit_code, set(folder.iterdir())) == (1, before)
    assert message in result.stderr
