"""One band of pixels in a file or an array, described now and read later, window by window."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning

from dpm.core.errors import DpmError, InputError

Window = tuple[slice, slice]

LONLAT = CRS.from_epsg(4326)
MAX_SIDE = 1_000_000  # pixels; a Sentinel-1 frame at full resolution is 70,000 wide

# Radar geometry is expected here. Files open on many threads, which catch_warnings cannot serve.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def reading(name: str | Path) -> Iterator[None]:
    """Blame ``name`` for whatever the libraries raise while they read it."""
    try:
        yield
    except DpmError:
        raise
    except Exception as error:  # GDAL, HDF5, zip and XML readers share no narrower class
        cause = str(error.__cause__ or error).strip().rstrip(".")[:300] or type(error).__name__
        raise InputError(
            f"Cannot read {name}: {cause}. The file may be damaged or incomplete: "
            "fetch it again, or leave it out with --exclude."
        ) from error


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
    def batch(self) -> Hashable:
        """Layers with the same batch are stored together, and are cheaper to read together."""
        return id(self)

    @abstractmethod
    def read(self, files: OpenFiles, window: Window) -> np.ndarray:
        """The stored values in ``window``, which lies inside the layer."""


@dataclass(frozen=True)
class RasterLayer(Layer):
    """A band of anything that GDAL opens."""

    path: str
    band: int

    def read(self, files: OpenFiles, window: Window) -> np.ndarray:
        dataset = files.get(self.path, lambda: rasterio.open(self.path))
        return dataset.read(self.band, window=tuple((part.start, part.stop) for part in window))


def raster_bands(
    path: str | Path, *, name: str | None = None, assumed_crs: CRS | None = None
) -> list[RasterLayer]:
    """Every band of a GDAL raster. A band's description is in its ``description`` tag."""
    name = name or str(path)
    with reading(name), rasterio.open(path) as dataset:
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
        return [
            RasterLayer(
                name,
                Header(dataset.shape, transform, crs, *coding, tags[band]),
                str(path),
                band + 1,
            )
            for band, coding in enumerate(codings)
        ]


def usual_crs(crs: CRS | None) -> CRS | None:
    """One spelling for each CRS, so that equal grids compare equal."""
    return _usual_crs(crs.to_wkt()) if crs else None


@lru_cache
def _usual_crs(wkt: str) -> CRS | None:
    crs = CRS.from_wkt(wkt)
    if not (crs.is_geographic or crs.is_projected):
        return None
    if code := crs.to_epsg():
        return CRS.from_epsg(code)
    terms = crs.to_dict()
    return (
        LONLAT if crs.is_geographic and "WGS84" in (terms.get("datum"), terms.get("ellps")) else crs
    )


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
