"""Cloud-optimised GeoTIFFs written window by window, with overviews that the caller supplies."""

import errno
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window as RasterWindow

from dpm.core.errors import InputError
from dpm.stack.grid import Grid, Window

TILE = 256
GDAL_ERRORS = (RasterioError, CPLE_BaseError)
_CACHE_BYTES = 64 << 20
_LAYOUT = {"driver": "GTiff", "tiled": True, "blockxsize": TILE, "blockysize": TILE}


def level_count(shape: tuple[int, int]) -> int:
    """Full resolution, then halvings until one tile holds the image."""
    return 1 + max(0, math.ceil(math.log2(max(shape) / TILE)))


def open_raster(path: Path, mode: str = "r", **profile: Any) -> Any:
    """``rasterio.open``, silent about radar geometry, which is legitimate here."""
    # Not catch_warnings, which cannot serve several threads.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
    return rasterio.open(path, mode, **profile)


def read_bands(path: Path, bands: list[int], window: Window) -> np.ndarray:
    # Closing the file each time empties GDAL's cache, and lets any thread or worker read.
    try:
        with open_raster(path) as raster:
            return raster.read(bands, window=RasterWindow.from_slices(*window))
    except GDAL_ERRORS as error:
        raise InputError(f"{path} is damaged or cut short. Copy it or make it again.") from error


class Pyramid:
    """One open raster per level. Tags and colours go on ``levels[0]``."""

    def __init__(self, levels: list[Any]) -> None:
        self.levels = levels

    def write(self, level: int, top: int, left: int, bands: Sequence[np.ndarray]) -> None:
        """``top`` and ``left`` count full-resolution pixels."""
        rows, columns = bands[0].shape
        window = RasterWindow(left >> level, top >> level, columns, rows)
        for index, band in enumerate(bands, 1):
            self.levels[level].write(band[None], [index], window=window)


@contextmanager
def create_cog(
    path: Path, grid: Grid, names: Sequence[str], dtype: str, nodata: float
) -> Iterator[Pyramid]:
    """Yield a pyramid to fill, and pack it into ``path``. Any failure to write is an OSError."""
    profile = {"count": len(names), "dtype": dtype, "nodata": nodata, "interleave": "band"}
    profile |= {"crs": grid.crs, "transform": grid.transform, **_LAYOUT}
    with TemporaryDirectory(dir=path.parent) as scratch, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        # GDAL takes a.tif.ovr as the overview of a.tif, a.tif.ovr.ovr as the next, and so on.
        parts = [Path(scratch, "a.tif" + ".ovr" * n) for n in range(level_count(grid.shape))]
        try:
            with ExitStack() as files:
                levels = []
                for level, part in enumerate(parts):
                    height, width = (math.ceil(size / 2**level) for size in grid.shape)
                    raster = open_raster(part, "w", height=height, width=width, **profile)
                    levels.append(files.enter_context(raster))
                levels[0].descriptions = tuple(names)
                yield Pyramid(levels)
            for part in parts:
                _check_complete(part)
            _pack(parts[0], path, floating=np.dtype(dtype).kind == "f")
            _check_complete(path)
        except GDAL_ERRORS as error:
            raise OSError(errno.EIO, f"{path.name} could not be written ({error})") from error


def _pack(source: Path, path: Path, *, floating: bool) -> None:
    with open_raster(source) as raster:
        rasterio.shutil.copy(
            raster,
            path,
            driver="COG",
            blocksize=TILE,
            compress="deflate",  # every GIS reads it, and higher levels gain little on speckle
            level=1,
            predictor="yes" if floating else "no",
            num_threads="all_cpus",
            bigtiff="if_safer",
        )


def _check_complete(path: Path) -> None:
    """GDAL may only log a full disk when it closes a file, so look for every tile."""
    file_size = path.stat().st_size
    with open_raster(path) as raster:
        internal = len(raster.overviews(1)) if len(raster.files) == 1 else 0
        for level in range(internal + 1):
            rows, columns = (math.ceil(size / (TILE << level)) for size in raster.shape)
            for band, row, column in np.ndindex(raster.count, rows, columns):
                where = {"bidx": band + 1, "ovr": level - 1 if level else None}
                offset, size = (
                    int(raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", **where) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not size or offset + size > file_size:
                    raise OSError(errno.ENOSPC, "the map was cut short, as on a full disk")
