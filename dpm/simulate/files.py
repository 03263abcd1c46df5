"""A simulated scene as the files that a user would bring."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.warp

from dpm.core.atomic import PathLike, refuse_existing, staged_outputs
from dpm.core.errors import OutputExistsError
from dpm.simulate.ground import Ground
from dpm.simulate.scene import EVENT, Scene
from dpm.simulate.speckle import STRIP_ROWS, Radar
from dpm.stack.grid import Grid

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
    folder = Path(folder)
    rasters = folder / "coherence"
    refuse_existing((folder / name for name in _FILES), overwrite=overwrite)
    if rasters.exists() and not (folder / _NOTE).exists():
        raise OutputExistsError(f"{rasters} was not simulated, so it stays. Choose another folder.")
    with staged_outputs(folder, overwrite=overwrite) as staging:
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
        if rasters.exists():  # an earlier scene's pairs must not mix with these
            shutil.rmtree(rasters)
    return rasters


def _create(path: Path, grid: Grid, dtype: str, *, nodata: float | None) -> Any:
    file = rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=grid.shape[0],
        width=grid.shape[1],
        count=1,
        dtype=dtype,
        nodata=nodata,
        crs=grid.crs,
        transform=grid.transform,
        blockysize=STRIP_ROWS,
        compress="deflate",
        zlevel=1,
    )
    file.update_tags(SOURCE="Simulated by dpm")
    return file


def _write_coherence(radar: Radar, folder: Path, *, eight_bit: bool) -> None:
    folder.mkdir()
    dtype, nodata = ("uint8", 0) if eight_bit else ("float32", np.nan)
    days = [f"{date:%Y%m%d}" for date in radar.dates.tolist()]
    paths = [folder / f"{days[start]}_{days[end]}.tif" for start, end in radar.links]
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
    damaged = ground.truth[tuple(pixels.T)].tolist()
    properties = [{"id": index + 1, "damaged": int(hit)} for index, hit in enumerate(damaged)]
    _write_polygons(path, scene.grid, rings, properties)


def _write_districts(grid: Grid, path: Path) -> None:
    """Nine districts, whose borders cross the central town."""
    ys, xs = (np.array([0, 0.42, 0.58, 1]) * length for length in grid.shape)
    corners = (_SQUARE + 0.5).astype(int)
    cells = [(row, column) for row in range(3) for column in range(3)]
    rings = np.array([[(xs[c + dx], ys[r + dy]) for dx, dy in corners] for r, c in cells])
    _write_polygons(path, grid, rings, [{"name": _DISTRICTS[r][c]} for r, c in cells])


def _write_polygons(path: Path, grid: Grid, rings: np.ndarray, properties: list[dict]) -> None:
    """Write rings of (column, row) as GeoJSON, in longitude and latitude."""
    t, (columns, rows) = grid.transform, rings.reshape(-1, 2).T
    degrees = rasterio.warp.transform(grid.crs, "EPSG:4326", t.c + t.a * columns, t.f + t.e * rows)
    outlines = np.transpose(degrees).round(6).reshape(rings.shape).tolist()
    features = [
        {
            "type": "Feature",
            "properties": own,
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }
        for own, ring in zip(properties, outlines, strict=True)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection, separators=(",", ":")) + "\n")
