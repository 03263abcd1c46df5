"""Cloud-optimised GeoTIFFs written window by window, with overviews that the caller supplies."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from odc.geo.geobox import GeoBox
from odc.geo.roi import scaled_down_roi, w_

from dpm.core.errors import OutputError
from dpm.core.tiles import Window
from dpm.geo.layers import GDAL_ERRORS, open_raster
from dpm.products.overviews import halvings_to_fit

_BLOCK = 256
_LAYOUT = {"driver": "GTiff", "tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK}
# GDAL must be free to find the overviews beside a file, whatever the user's environment says.
_GDAL = {"GDAL_CACHEMAX": 64 << 20, "GDAL_DISABLE_READDIR_ON_OPEN": "FALSE"}


def level_count(grid: GeoBox) -> int:
    """Full resolution, then halvings until one block holds the image."""
    return 1 + halvings_to_fit(grid.shape, _BLOCK)


@dataclass(frozen=True)
class CogWriter:
    """One open raster per level. Tags and colours go on ``levels[0]``."""

    path: Path
    levels: list[Any]

    def write(self, window: Window, levels: Sequence[Sequence[np.ndarray]]) -> None:
        """A window's bands at each level."""
        for level, (raster, bands) in enumerate(zip(self.levels, levels, strict=True)):
            part = w_[scaled_down_roi(window, 1 << level)]
            with _writing_with_gdal(self.path):
                for index, band in enumerate(bands, 1):
                    raster.write(band[None], [index], window=part)


@contextmanager
def create_cog(
    path: Path, grid: GeoBox, names: Sequence[str], dtype: str, nodata: float
) -> Iterator[CogWriter]:
    """Yield the levels to fill, and pack them into ``path``."""
    profile = {"count": len(names), "dtype": dtype, "nodata": nodata, "interleave": "band"}
    profile |= {"crs": grid.crs and str(grid.crs), "transform": grid.transform, **_LAYOUT}
    with (
        TemporaryDirectory(dir=path.parent) as scratch,
        rasterio.Env(**_GDAL),
        ExitStack() as files,
    ):
        # GDAL takes a.tif.ovr as the overview of a.tif, a.tif.ovr.ovr as the next, and so on.
        parts = [Path(scratch, "a.tif" + ".ovr" * n) for n in range(level_count(grid))]
        writer = CogWriter(path, [])
        with _writing_with_gdal(path):
            for level, part in enumerate(parts):
                height, width = grid.zoom_out(1 << level).shape
                raster = open_raster(part, "w", height=height, width=width, **profile)
                writer.levels.append(files.enter_context(raster))
        writer.levels[0].descriptions = tuple(names)
        yield writer
        with _writing_with_gdal(path):
            files.close()
            if not (all(map(_is_complete, parts)) and _pack(parts, path) and _is_complete(path)):
                raise OutputError(f"Cannot write to {path}: it was cut short. Check free space.")


@contextmanager
def _writing_with_gdal(path: Path) -> Iterator[None]:
    try:
        yield
    except GDAL_ERRORS as error:  # which carry no errno
        cause = error.__cause__ or error
        raise OutputError(f"Cannot write to {path}: {cause}. Check free space.") from error


def _pack(parts: list[Path], path: Path) -> bool:
    with open_raster(parts[0]) as raster:
        rasterio.shutil.copy(
            raster,
            path,
            driver="COG",
            blocksize=_BLOCK,
            compress="deflate",  # every GIS reads it, and higher levels gain little on speckle
            level=1,
            predictor="yes" if raster.dtypes[0] == "float32" else "no",
            overviews="force_use_existing",  # GDAL's own would average small spots away
            num_threads="all_cpus",
            bigtiff="if_safer",
        )
        return len(raster.overviews(1)) == len(parts) - 1


def _is_complete(path: Path) -> bool:
    """GDAL may only log a full disk when it closes a file, so look for every block."""
    file_size = path.stat().st_size
    with open_raster(path) as raster:
        internal = len(raster.overviews(1)) if len(raster.files) == 1 else 0
        for level in range(internal + 1):
            rows, columns = (math.ceil(size / (_BLOCK << level)) for size in raster.shape)
            for band, row, column in np.ndindex(raster.count, rows, columns):
                where = {"bidx": band + 1, "ovr": level - 1 if level else None}
                offset, size = (
                    int(raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", **where) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not size or offset + size > file_size:
                    return False
    return True
