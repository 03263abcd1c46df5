import numpy as np
import pytest
import xarray as xr
from affine import Affine
from click.testing import CliRunner
from odc.geo.geobox import GeoBox
from rasterio.crs import CRS

from dpm.cli import main
from dpm.core.errors import InputError
from dpm.geo.grid import coords_of
from dpm.pipeline.training import train
from dpm.products.plots import describe_event, pixel_chart, save_chart
from dpm.simulate import Scene, simulate


def series(observed, event=True):
    dates = np.datetime64("2024-08-02", "ns") + np.arange(4) * np.timedelta64(12, "D")
    layers = {"observed": [0.7, np.nan, observed], "z_score": [0, np.nan, 6.2]}
    layers |= {"expected": [0.7] * 3, "lower": [0.6] * 3, "upper": [0.8] * 3}
    layers["is_event"] = [False, False, event]
    return xr.Dataset(
        {name: ("pair", values) for name, values in layers.items()},
        {"start": ("pair", dates[:-1]), "end": ("pair", dates[1:])},
        {"lon": -91.5, "lat": -0.4, "event": "2024-09-01" if event else ""},
    )


def test_the_chart_shows_history_band_and_event_value():
    figure = pixel_chart(series(0.2))
    axes = figure.axes[0]
    lines = {line.get_label(): line.get_ydata() for line in axes.lines}
    np.testing.assert_array_equal(lines["Observed"], [0.7, np.nan])
    assert list(lines["Event pair"]) == [0.2]
    np.testing.assert_allclose([bar.get_bbox().intervaly for bar in axes.patches], [[0.6, 0.8]] * 3)
    assert figure.get_suptitle() == "Coherence at 0.4000° S, 91.5000° W"


@pytest.mark.parametrize(
    ("pixel", "words"),
    [
        (series(0.2), "observed 0.20, below the forecast of 0.70 (0.60 to 0.80); z = 6.2"),
        (series(0.65), "within the forecast"),
        (series(np.nan), "no data here"),
        (series(0.2, event=False), "No event"),
    ],
)
def test_the_chart_says_why(pixel, words):
    assert words in describe_event(pixel)
    assert words in pixel_chart(pixel).axes[0].get_title("left")


def test_a_chart_needs_a_picture_format(tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        save_chart(pixel_chart(series(0.2)), tmp_path / "pixel.txt")


@pytest.mark.parametrize("place", ["-0.4,-91.5", "91.5W,0.4S", "1,2,3", "nan,0"])
def test_a_place_that_is_not_lon_lat_is_refused(place):
    result = CliRunner().invoke(main, ["plot", "s", "--model", "m", "--at", place, "-o", "a.png"])
    assert result.exit_code == 2
    assert "degrees" in result.stderr


@pytest.mark.filterwarnings("ignore:.*consolidated metadata")
def test_the_command_takes_western_and_southern_places(tmp_path):
    stack = simulate(Scene(size=(24, 24), pairs=6, landscape="arid"))
    grid = GeoBox((24, 24), Affine(0.001, 0, -91.51, 0, -0.001, -0.39), CRS.from_epsg(4326))
    stack = stack[["coherence"]].assign_coords(coords_of(grid))
    stack["coherence"][-1, 9:12, 9:12] = 0.11
    stack.to_zarr(tmp_path / "stack.zarr", consolidated=False)
    train(stack, tmp_path / "model.safetensors", event="2024-09-01", epochs=1, device="cpu")
    files = [
        tmp_path / "stack.zarr",
        "--model",
        tmp_path / "model.safetensors",
        "-o",
        tmp_path / "a.png",
    ]
    result = CliRunner().invoke(
        main, ["plot", *map(str, files), "--at", "-91.5,-0.4", "--event", "2024-09-01"]
    )
    assert "observed 0.11" in result.stdout, result.output
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
