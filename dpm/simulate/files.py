"""A simulated scene as the files that a user would bring."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from odc.geo.geobox import GeoBox

from dpm.core.atomic import PathLike, as_path, staged_outputs
from dpm.core.errors import OutputExistsError
from dpm.geo.grid import to_lonlat
from dpm.simulate.ground import Ground
from dpm.simulate.scene import EVENT, Scene
from dpm.simulate.speckle import STRIP_ROWS, Radar

MAX_BUILDINGS = 100_000
_NOTE = "SIMULATED.txt"
_FILES = (_NOTE, "event.txt", "truth.tif", "buildings.geojson", "districts.geojson")
_DISTRICTS = (
    ("North-west", "North", "North-east"),
    ("West", "Centre", "East"),
    ("South-west", "South", "South-east"),
)
_SQUARE = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)]) / 2


def write_scene(
    scene: Scene, folder: PathLike, *, eight_bit: bool = False, overwrite: bool = False
) -> Path:
    """Write ``coherence/START_END.tif``, the truth, the event date, buildings and districts.

    Coherence is streamed to disk, as float32 or, with ``eight_bit``, as 1 to 255 with 0 missing.
    Returns the folder of coherence rasters.
    """
    folder = as_path(folder)
    rasters = folder / "coherence"
    if rasters.exists() and not (folder / _NOTE).exists():
        raise OutputExistsError(f"{rasters} was not simulated, so it stays. Choose another folder.")
    paths = [folder / name for name in _FILES]
    with staged_outputs(paths, overwrite=overwrite) as staging:
        radar = Radar(scene)
        _write_coherence(radar, staging / rasters.name, eight_bit=eight_bit)
        with _create(staging / "truth.tif", scene.grid, "uint8", nodata=None) as file:
            file.write(radar.ground.truth.astype(np.uint8), 1)
        _write_buildings(scene, radar.ground, staging / "buildings.geojson")
        _write_districts(scene.grid, staging / "districts.geojson")
        (staging / "event.txt").write_text(f"{EVENT}\n")
        (staging / _NOTE).write_text(
            f"Everything here is simulated: the place, the event and the damage.\n\n{scene}\n"
        )
    return rasters


def _create(path: Path, grid: GeoBox, dtype: str, *, nodata: float | None) -> Any:
    layout = {"blockysize": STRIP_ROWS, "compress": "deflate", "zlevel": 1}
    placing = str(grid.crs), grid.transform
    file = rasterio.open(path, "w", "GTiff", *grid.shape.wh, 1, *placing, dtype, nodata, **layout)
    file.update_tags(SOURCE="Simulated by dpm")
    return file


def _write_coherence(radar: Radar, folder: Path, *, eight_bit: bool) -> None:
    folder.mkdir()
    dtype, nodata = ("uint8", 0) if eight_bit else ("float32", np.nan)
    paths = [folder / f"{pair.label}.tif" for pair in radar.pairs]
    with rasterio.Env(GDAL_CACHEMAX=32 << 20), ExitStack() as stack:
        files = [
            stack.enter_context(_create(path, radar.scene.grid, dtype, nodata=nodata))
            for path in paths
        ]
        for band, strip in radar.strips():
            for file, values in zip(files, strip, strict=True):
                if eight_bit:
                    values = np.nan_to_num(np.maximum(np.rint(values * 255), 1)).astype(np.uint8)
                file.write(values, 1, window=((band.start, band.stop), (0, file.width)))


def _write_buildings(scene: Scene, ground: Ground, path: Path) -> None:
    """One footprint inside each built-up pixel, or inside a sample of them in a large scene."""
    random, pixels = scene.random("footprints"), np.argwhere(ground.built)
    pixels = pixels[np.sort(random.permutation(len(pixels))[:MAX_BUILDINGS])]
    centres = pixels[:, ::-1] + random.uniform(0.35, 0.65, pixels.shape)
    rings = centres[:, None] + _SQUARE * random.uniform(0.25, 0.65, pixels.shape)[:, None]
    damaged = ground.truth[tuple(pixels.T)].astype(int)
    _write_polygons(path, scene.grid, rings, id=np.arange(1, len(pixels) + 1), damaged=damaged)


def _write_districts(grid: GeoBox, path: Path) -> None:
    """Nine districts, whose borders cross the central town."""
    ys, xs = (np.array([0, 0.42, 0.58, 1]) * length for length in grid.shape)
    corners = (_SQUARE + 0.5).astype(int)
    cells = [(row, column) for row in range(3) for column in range(3)]
    rings = np.array([[(xs[c + dx], ys[r + dy]) for dx, dy in corners] for r, c in cells])
    _write_polygons(path, grid, rings, name=[_DISTRICTS[r][c] for r, c in cells])


def _write_polygons(path: Path, grid: GeoBox, rings: np.ndarray, **columns: Any) -> None:
    """Write rings of (column, row) as GeoJSON, in longitude and latitude."""
    import geopandas as gpd

    shapes = shapely.polygons(np.stack(to_lonlat(grid, rings[..., 0], rings[..., 1]), axis=-1))
    features = gpd.GeoDataFrame(columns, geometry=shapes, crs=4326)
    features.to_file(path, RFC7946="YES", COORDINATE_PRECISION=6)
