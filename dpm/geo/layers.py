"""One band of pixels in a file or an array, described now and read later, window by window."""

import os
import threading
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import rasterio
from affine import Affine
from odc.geo import CRS
from odc.geo.geobox import GeoBox
from odc.geo.roi import w_
from pyproj.exceptions import ProjError
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from dpm.core.errors import DpmError, InputError
from dpm.core.tiles import Window
from dpm.geo.grid import usual_crs

MAX_SIDE = 1_000_000  # pixels; a Sentinel-1 frame at full resolution is 70,000 wide
RASTER_SUFFIXES = {
    *(".tif", ".tiff", ".gtiff", ".geotiff", ".vrt", ".img", ".jp2", ".asc"),
    *(".grd", ".nc", ".bil", ".rst", ".sdat", ".pix", ".ers"),
}
GDAL_ERRORS = (RasterioError, CPLE_BaseError)

_FILE_ERRORS = (*GDAL_ERRORS, OSError, ValueError, EOFError, BadZipFile, zlib.error, ParseError)
_OPENING = threading.Lock()


@contextmanager
def reading(name: object, remedy: str = "or leave it out with `exclude`") -> Iterator[None]:
    """Blame the file ``name`` for what its contents, or access to it, can cause. Bugs pass."""
    try:
        yield
    except DpmError:
        raise
    except (*_FILE_ERRORS, ProjError) as error:
        cause = str(error.__cause__ or error).strip().rstrip(".")[:300] or type(error).__name__
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {name}: {os.strerror(error.errno)}.") from error
        raise InputError(
            f"Cannot read {name}: {cause}. If it is damaged or cut short, fetch it again, {remedy}."
        ) from error


def open_raster(path: str | Path, mode: str = "r", **profile: Any) -> Any:
    """``rasterio.open``, silent about radar geometry, which is legitimate here."""
    if mode == "r" and os.path.isfile(path):
        open(path, "rb").close()  # GDAL would not say that permission is what it lacks
    # catch_warnings cannot serve two threads at once.
    with _OPENING, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path, mode, **profile)


@dataclass(frozen=True)
class Header:
    """Where a layer's pixels lie and how they are coded. ``crs`` is None in radar geometry."""

    shape: tuple[int, int]
    transform: Affine
    crs: CRS | None
    dtype: str
    nodata: float | None = field(default=None, compare=False)
    scale: float = 1.0
    offset: float = 0.0
    tags: dict[str, str] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if len(self.shape) != 2 or not 0 < min(self.shape) <= max(self.shape) <= MAX_SIDE:
            raise ValueError(f"its size is given as {self.shape}")
        if not (
            np.isfinite(self.transform[:6]).all() and 0 < abs(self.transform.determinant) < 1e12
        ):
            raise ValueError(f"its pixel size or position is impossible: {self.transform[:6]}")


class OpenFiles(ExitStack):
    """The files that one task has open, so that its layers share them."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Hashable, Any] = {}
        self.last_block: tuple[Any, Any] = (None, None)

    def get(self, key: Hashable, opener: Callable[[], AbstractContextManager]) -> Any:
        if key not in self._open:
            self._open[key] = self.enter_context(opener())
        return self._open[key]


@dataclass(frozen=True)
class Layer(ABC):
    """Picklable, so that any worker can read it."""

    name: str
    header: Header

    @property
    def grid(self) -> GeoBox:
        """Its own, which may be south up or rotated. Without a CRS it counts rows and columns."""
        header = self.header
        return GeoBox(
            header.shape, header.transform if header.crs else Affine.identity(), header.crs
        )

    @property
    def batch(self) -> Hashable:
        """Layers with the same batch are stored together, and are cheaper to read together."""
        return id(self)

    @abstractmethod
    def read(self, files: OpenFiles, window: Window) -> np.ndarray:
        """The stored values in ``window``, which lies inside the layer."""

    def read_floats(self, window: Window) -> np.ndarray:
        """Values in ``window`` with NaN for nodata, from a file that is closed again."""
        with reading(self.name, "or give another"), OpenFiles() as files:
            values = self.read(files, window)
        return np.where(values == self.header.nodata, np.nan, values.astype(float))

    def placed_on(self, transform: Affine, crs: CRS | None) -> "Layer":
        return replace(self, header=replace(self.header, transform=transform, crs=crs))

    def comparable_with(self, grid: GeoBox) -> "Layer":
        """The layer, taken to lie on ``grid`` pixel for pixel where either has no CRS."""
        own = self.header
        if own.crs and grid.crs:
            return self
        if own.shape != grid.shape or not (
            own.transform.is_identity
            or grid.crs is None
            or own.transform.almost_equals(grid.affine)
        ):
            raise InputError(
                f"{self.name} has {own.shape} pixels and the data have {grid.shape.yx}. Where "
                "either has no CRS, they must be the same size, with the same coordinates if any."
            )
        return self.placed_on(grid.transform, grid.crs)


@dataclass(frozen=True)
class RasterLayer(Layer):
    """A band of anything that GDAL opens."""

    path: str
    band: int

    def read(self, files: OpenFiles, window: Window) -> np.ndarray:
        dataset = files.get(self.path, lambda: open_raster(self.path))
        return dataset.read(self.band, window=w_[window])


def raster_bands(
    path: str | Path, *, name: str | None = None, assumed_crs: CRS | None = None, **advice: str
) -> list[RasterLayer]:
    """Every band of a GDAL raster. A band's description is in its ``description`` tag."""
    name = name or str(path)
    with reading(name, **advice), open_raster(path) as dataset:
        if not dataset.count:
            raise ValueError("it holds no raster band")
        _check_raw_size(dataset)
        crs = usual_crs(dataset.crs) or assumed_crs
        transform = dataset.transform
        if dataset.driver == "ISCE" and abs(transform.a) >= 1:  # GDAL takes pixels for degrees
            transform = Affine.identity()
        if transform.is_identity:
            crs = None
        codings = zip(
            dataset.dtypes, dataset.nodatavals, dataset.scales, dataset.offsets, strict=True
        )
        tags = [dataset.tags() | {"description": text or ""} for text in dataset.descriptions]
        headers = [
            Header(dataset.shape, transform, crs, *coding, own)
            for coding, own in zip(codings, tags, strict=True)
        ]
    return [RasterLayer(name, header, str(path), band) for band, header in enumerate(headers, 1)]


def _check_raw_size(dataset: Any) -> None:
    """GDAL reads past the end of a truncated headerless file as zeros."""
    raw = Path(dataset.name)
    if dataset.driver == "VRT" and "VRTRawRasterBand" in str(dataset.tags(ns="xml:VRT")):
        raw = raw.with_suffix("")
    elif dataset.driver not in ("ENVI", "ISCE", "EHdr", "ROI_PAC"):
        return
    needed = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
    if raw.is_file() and (size := raw.stat().st_size) < needed:
        raise ValueError(f"it has {size:,} bytes where its header promises {needed:,}")
