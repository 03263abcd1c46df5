import io
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
from affine import Affine
from PIL import Image
from pyproj import Transformer

from dpm.core.errors import InputError
from dpm.products.kmz import write_kmz
from tests.products.maps import TRANSFORM, UTM, make_map, noise

RED, GREY, CLEAR = (220, 0, 0, 255), (128, 128, 128, 170), (255, 255, 255, 0)


def read_kmz(dataset, folder):
    write_kmz(dataset, folder / "dpm.kmz")
    archive = ZipFile(folder / "dpm.kmz")
    return archive, ElementTree.fromstring(archive.read(archive.namelist()[0]))


def colours_at(kmz, lon, lat):
    """The colour of each overlay that covers a place, finest first."""
    archive, root = kmz
    for overlay in root.iterfind(".//{*}GroundOverlay"):
        box = {side.tag.split("}")[1]: float(side.text) for side in overlay.find("{*}LatLonBox")}
        x = (lon - box["west"]) % 360 / (box["east"] - box["west"])
        y = (box["north"] - lat) / (box["north"] - box["south"])
        if 0 <= x < 1 and 0 <= y < 1:
            image = Image.open(io.BytesIO(archive.read(overlay.findtext(".//{*}href"))))
            assert max(image.size) <= 2048
            yield image.convert("RGBA").getpixel((int(x * image.width), int(y * image.height)))


def centre(crs, transform, row, column):
    x, y = transform.c + transform.a * (column + 0.5), transform.f + transform.e * (row + 0.5)
    return Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, TRANSFORM),
        ("EPSG:32733", Affine(30, 0, 170_000, 0, -30, 2_500_000)),
        ("EPSG:4326", Affine(0.001, 0, -91.7, 0, -0.001, -0.2)),
        ("EPSG:4326", Affine(0.001, 0, 10, 0, 0.001, 45)),
        ("EPSG:4326", Affine(0.001, 0, 179.95, 0, -0.001, -17)),
        ("EPSG:4326", Affine(0.001, 0, -280.7, 0, -0.001, 30)),
        ("EPSG:32760", Affine(40, 0, 817_500, 0, -40, 8_118_000)),
        ("EPSG:3413", Affine(40, 0, 1_200_000, 0, -40, -900_000)),
        ("EPSG:2227", Affine(100, 0, 6_000_000, 0, -100, 2_100_000)),
    ],
    ids=["utm", "south", "degrees", "south-up", "180", "offset", "utm-180", "polar", "feet"],
)
def test_single_pixels_land_in_the_right_place(tmp_path, crs, transform):
    score, undetectable = np.zeros((80, 100)), np.zeros((80, 100), bool)
    score[[2, 77], [3, 95]], undetectable[60, 10] = 5, True
    kmz = read_kmz(make_map(score, undetectable, crs=crs, transform=transform), tmp_path)
    for pixel, colour in {(2, 3): RED, (77, 95): RED, (77, 96): CLEAR, (60, 10): GREY}.items():
        assert list(colours_at(kmz, *centre(crs, transform, *pixel))) == [colour]


def test_a_large_map_is_tiled_and_a_small_spot_shows_at_every_zoom(tmp_path):
    score = noise((300, 3000))
    score[200:204, 2700:2704] = 7
    kmz = read_kmz(make_map(score), tmp_path)
    assert list(colours_at(kmz, *centre(UTM, TRANSFORM, 201.5, 2701.5))) == [RED] * 3
    ranges = {tuple(int(limit.text) for limit in lod) for lod in kmz[1].iterfind(".//{*}Lod")}
    assert ranges == {(0, 1843), (768, 1843), (768, -1)}


def test_markup_in_tags_stays_text(tmp_path):
    _, root = read_kmz(make_map([[1]], model="]]><script>a</script>\x01\udce9"), tmp_path)
    assert "]]&gt;&lt;script&gt;a&lt;/script&gt;" in root.findtext(".//{*}description")


def test_a_map_without_a_crs_is_refused(tmp_path):
    with pytest.raises(InputError, match="no coordinate system"):
        write_kmz(make_map([[1]], crs=None), tmp_path / "dpm.kmz")
    assert not list(tmp_path.iterdir())
