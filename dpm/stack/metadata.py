"""Everything in a stack but its pixels, and its spelling as a Zarr store."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj.exceptions import CRSError
from zarr.storage import MemoryStore

from dpm.core.errors import InputError
from dpm.core.locations import Location
from dpm.core.tiles import TILE
from dpm.geo.grid import coords_of, usual_crs
from dpm.sources.dates import Moment, PairDates
from dpm.stack.pairs import date_coords
from dpm.stack.stored import CODES, FULL_SCALE, StoredArray
from dpm.version import __version__

FORMAT_VERSION = 1
INDEX = ".zmetadata"  # written last, so a stack is finished exactly when it has one
MAX_PAIRS = 4096  # also the chunk length along pair, so that an append only fills padding
ANCILLARY = {"keep": "|u1", "latitude": "<f4", "longitude": "<f4"}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, CRSError)


@dataclass(frozen=True)
class StoredPair(PairDates):
    """``written`` holds the row and column of each chunk with data."""

    files: tuple[str, ...]
    baseline: float | None
    valid_pixels: int
    median: float | None
    written: list[tuple[int, ...]]


@dataclass(frozen=True)
class StackMetadata:
    """``acquisition`` is what all pairs share, such as the track; ``ancillary`` names arrays.

    ``layout`` changes whenever a chunk's name comes to mean another pair. A file named after it
    lets a reader that opened the stack earlier notice.
    """

    grid: GeoBox
    layout: str
    pairs: tuple[StoredPair, ...] = ()
    ancillary: tuple[str, ...] = ()
    acquisition: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def array(self, location: Location, name: str) -> StoredArray:
        shape, marker = self.grid.shape.yx, location / f"coherence/.layout-{self.layout}"
        if name in ANCILLARY:
            return StoredArray(location / name, shape, ANCILLARY[name], marker)
        return StoredArray(location / name, (len(self.pairs), *shape), CODES, marker)

    def dataset(self, arrays: dict[str, da.Array]) -> xr.Dataset:
        """The stack, given its coherence and any ancillary layers."""
        pairs = self.pairs
        coords = coords_of(self.grid) | date_coords(pairs)
        coords |= {name: (("y", "x"), arrays[name]) for name in ANCILLARY if name in arrays}
        baselines = np.array([pair.baseline for pair in pairs], float)
        coords["perpendicular_baseline"] = "pair", baselines, {"units": "m"}
        coords["valid_pixels"] = "pair", np.array([pair.valid_pixels for pair in pairs], np.int64)
        coords["median_coherence"] = "pair", np.array([pair.median for pair in pairs], float)
        attrs = {"dpm_stack_version": FORMAT_VERSION, "dpm_version": __version__}
        attrs |= self.acquisition | {"left_out": json.dumps(self.left_out)}
        attrs["source_files"] = json.dumps({pair.label: pair.files for pair in pairs})
        coherence = ("pair", "y", "x"), arrays["coherence"], {"grid_mapping": "spatial_ref"}
        return xr.Dataset({"coherence": coherence}, coords, attrs)

    def write(self, location: Location) -> None:
        """Store all but the pixels' chunks, and the index last."""
        stored = {name: self.array(location, name) for name in ("coherence", *self.ancillary)}
        blank = {n: da.empty(a.shape, dtype=a.stored, chunks=-1) for n, a in stored.items()}
        stack = self.dataset(blank)
        stack = stack.assign_coords(pair=stack["pair"].astype("U17"))  # of a fixed size
        stack["coherence"].attrs["scale_factor"] = 1 / FULL_SCALE
        for name, variable in stack.variables.items():
            chunks = (MAX_PAIRS,) if variable.dims == ("pair",) else variable.shape
            variable.encoding = {"compressors": None, "_FillValue": None, "chunks": chunks}
            if array := stored.get(str(name)):
                variable.encoding |= {"chunks": array.tile, "_FillValue": array.fill_value}
            elif variable.dtype.kind == "M":
                variable.encoding |= {"units": "seconds since 1970-01-01", "dtype": "<i8"}
        written: dict[str, Any] = {}
        stack.to_zarr(MemoryStore(written), compute=False, zarr_format=2, write_empty_chunks=True)
        files = {key: buffer.to_bytes() for key, buffer in written.items()}
        # Outside Zarr's own metadata, so that an edited copy does not inherit it.
        index = json.loads(files.pop(INDEX)) | {"dpm": self._to_json()}
        with location.writing():
            location.put(files | {f"coherence/.layout-{self.layout}": b""})
            location.put({INDEX: json.dumps(index).encode()})

    def _to_json(self) -> dict[str, Any]:
        def described(pair: StoredPair) -> dict[str, Any]:
            written = np.zeros(_chunk_counts(self.grid), bool)
            written[*np.array(pair.written, int).reshape(-1, 2).T] = True
            times = {"start": str(pair.start), "end": str(pair.end)}
            return vars(pair) | times | {"written": np.packbits(written).tobytes().hex()}

        return {
            "shape": self.grid.shape.yx,
            "transform": self.grid.transform[:6],
            "crs": self.grid.crs and self.grid.crs.wkt,
            "layout": self.layout,
            "planes": self.ancillary,  # as format 1 names these two
            "traits": self.acquisition,
            "settings": self.settings,
            "left_out": self.left_out,
            "pairs": list(map(described, self.pairs)),
        }

    @classmethod
    def parse(cls, text: bytes, name: str) -> "StackMetadata | None":
        """What a store's index says, or None if another program wrote the store."""
        try:
            index = json.loads(text)
            check_version(index["metadata"].get(".zattrs", {}), name)
            if (own := index.get("dpm")) is None:
                return None
            count, *shape = index["metadata"]["coherence/.zarray"]["shape"]
            grid = GeoBox(shape, Affine(*map(float, own["transform"])), usual_crs(own["crs"]))
            if (count, shape) != (len(own["pairs"]), own["shape"]) or not grid.axis_aligned:
                raise ValueError("it disagrees with the arrays")
            return cls(
                grid,
                str(own["layout"]),
                tuple(_parse_pair(pair, _chunk_counts(grid)) for pair in own["pairs"]),
                tuple(name for name in ANCILLARY if name in own["planes"]),
                *(dict(own[key]) for key in ("traits", "settings", "left_out")),
            )
        except InputError:
            raise
        except _MALFORMED as error:
            raise InputError(
                f"The stack {name} is damaged: {INDEX} cannot be read ({error}). "
                "Copy the stack again, or build it again with `overwrite=True`."
            ) from error


def check_version(attrs: dict[str, Any], name: str) -> None:
    version = attrs.get("dpm_stack_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"The stack {name} has format version {version}, and this dpm reads version "
            f"{FORMAT_VERSION}. Upgrade dpm, or build the stack again."
        )


def _chunk_counts(grid: GeoBox) -> tuple[int, int]:
    return -(-grid.height // TILE), -(-grid.width // TILE)


def _parse_pair(pair: dict[str, Any], counts: tuple[int, int]) -> StoredPair:
    start, end = (Moment(datetime.fromisoformat(pair[k]), "T" in pair[k]) for k in ("start", "end"))
    baseline, median = (None if pair[k] is None else float(pair[k]) for k in ("baseline", "median"))
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(pair["written"]), np.uint8))
    written = list(map(tuple, np.argwhere(bits[: counts[0] * counts[1]].reshape(counts)).tolist()))
    files, valid_pixels = tuple(pair["files"]), int(pair["valid_pixels"])
    return StoredPair(start, end, files, baseline, valid_pixels, median, written)
