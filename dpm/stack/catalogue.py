"""Everything in a stack but its pixels, and its spelling as Zarr (format 2) metadata."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from dpm.core.errors import InputError
from dpm.sources.dates import Moment, label
from dpm.stack.chunks import FULL_SCALE, chunk_counts, chunk_shape
from dpm.stack.grid import Grid, plain_variable
from dpm.version import __version__

FORMAT_VERSION = 1
INDEX = ".zmetadata"  # written last, so a stack is finished exactly when it has one
MAX_PAIRS = 4096  # also the chunk length along pair, so that an append only fills padding
PLANES = {"keep": "|u1", "latitude": "<f4", "longitude": "<f4"}


@dataclass(frozen=True)
class Entry:
    """One pair of a stack. ``written`` flags the chunks that hold data."""

    start: Moment
    end: Moment
    files: tuple[str, ...]
    baseline: float | None
    valid_pixels: int
    median: float | None
    written: np.ndarray

    @property
    def label(self) -> str:
        return label(self.start.day, self.end.day)


@dataclass(frozen=True)
class Catalogue:
    """``traits`` are what all pairs share, such as the track; ``planes`` name (y, x) arrays.

    ``layout`` changes whenever a chunk's name comes to mean another pair. A file named after it
    lets a reader that opened the stack earlier notice.
    """

    grid: Grid
    layout: str
    entries: tuple[Entry, ...] = ()
    planes: tuple[str, ...] = ()
    traits: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def layout_key(self) -> str:
        return f"coherence/.layout-{self.layout}"

    def attrs(self) -> dict[str, Any]:
        return {
            "dpm_stack_version": FORMAT_VERSION,
            "dpm_version": __version__,
            **self.traits,
            "source_files": json.dumps({entry.label: entry.files for entry in self.entries}),
            "left_out": json.dumps(self.left_out),
        }

    def coords(self) -> dict[str, xr.Variable]:
        def along_pair(values: list, dtype: Any, **attrs: str) -> xr.Variable:
            return plain_variable(("pair",), np.array(values, dtype), attrs)

        entries = self.entries
        return self.grid.coords() | {
            "start": along_pair([entry.start.time for entry in entries], "M8[ns]"),
            "end": along_pair([entry.end.time for entry in entries], "M8[ns]"),
            "start_has_time": along_pair([entry.start.has_time for entry in entries], bool),
            "end_has_time": along_pair([entry.end.has_time for entry in entries], bool),
            "perpendicular_baseline": along_pair([e.baseline for e in entries], float, units="m"),
            "valid_pixels": along_pair([entry.valid_pixels for entry in entries], np.int64),
            "median_coherence": along_pair([entry.median for entry in entries], float),
        }

    def files(self) -> dict[str, bytes]:
        """The small files of the store, by key."""
        coords, shape = self.coords(), self.grid.shape
        metadata: dict[str, Any] = {".zattrs": self.attrs()}
        chunks = {self.layout_key: b""}
        for name, variable in coords.items():
            values, attrs = variable.values, dict(variable.attrs)
            if values.dtype.kind == "M":
                values = values.astype("M8[s]").astype(np.int64)
                attrs |= {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}
            stored = (
                np.pad(values, (0, MAX_PAIRS - len(values))) if "pair" in variable.dims else values
            )
            stored = stored.astype(stored.dtype.newbyteorder("<"))
            chunks[f"{name}/0"] = stored.tobytes()
            metadata |= _array(
                name, variable.dims, values.shape, stored.shape, stored.dtype.str, attrs
            )
        for name in self.planes:
            metadata |= _array(name, ("y", "x"), shape, chunk_shape(shape), PLANES[name], {})
        names = [name for name in (*coords, *self.planes) if name not in ("y", "x")]
        attrs = {
            "scale_factor": 1 / FULL_SCALE,
            "grid_mapping": "spatial_ref",
            "coordinates": " ".join(names),
        }
        sizes = (len(self.entries), *shape), (1, *chunk_shape(shape))
        metadata |= _array("coherence", ("pair", "y", "x"), *sizes, "<u2", attrs, fill=0)
        metadata[".zgroup"] = {"zarr_format": 2}
        index = {"zarr_consolidated_format": 1, "metadata": metadata, "dpm": self._to_json()}
        return chunks | {
            key: json.dumps(value).encode() for key, value in {INDEX: index, **metadata}.items()
        }

    def _to_json(self) -> dict[str, Any]:
        return {
            "shape": self.grid.shape,
            "transform": self.grid.transform[:6],
            "crs": self.grid.crs.to_wkt() if self.grid.crs else None,
            "layout": self.layout,
            "planes": self.planes,
            "traits": self.traits,
            "settings": self.settings,
            "left_out": self.left_out,
            "pairs": [
                vars(entry)
                | {"start": str(entry.start), "end": str(entry.end)}
                | {"written": np.packbits(entry.written).tobytes().hex()}
                for entry in self.entries
            ],
        }

    @classmethod
    def parse(cls, text: bytes, name: str) -> "Catalogue | None":
        """The catalogue in a store's index, or None if another program wrote the store."""
        try:
            index = json.loads(text)
            check_version(index["metadata"].get(".zattrs", {}), name)
            if "dpm" not in index:
                return None
            own = index["dpm"]
            pairs, rows, columns = index["metadata"]["coherence/.zarray"]["shape"]
            if [pairs, rows, columns] != [len(own["pairs"]), *own["shape"]] or not (
                min(pairs, rows, columns) > 0 and max(rows, columns) < 10**7
            ):
                raise ValueError("its sizes disagree")
            crs = CRS.from_wkt(own["crs"]) if own["crs"] else None
            grid = Grid((int(rows), int(columns)), Affine(*map(float, own["transform"])), crs)
            return cls(
                grid,
                str(own["layout"]),
                tuple(_entry(pair, chunk_counts(grid.shape)) for pair in own["pairs"]),
                tuple(plane for plane in PLANES if plane in own["planes"]),
                *(dict(own[key]) for key in ("traits", "settings", "left_out")),
            )
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(
                f"The stack {name} is damaged: {INDEX} cannot be read ({error}). "
                "Copy the stack again, or rebuild it with dpm build-stack --overwrite."
            ) from error


def check_version(attrs: dict[str, Any], name: str) -> None:
    version = attrs.get("dpm_stack_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"The stack {name} has format version {version}, and this dpm reads version "
            f"{FORMAT_VERSION}. Upgrade dpm, or build the stack again."
        )


def _entry(pair: dict[str, Any], counts: tuple[int, int]) -> Entry:
    start, end = (
        Moment(datetime.fromisoformat(pair[key]), "T" in pair[key]) for key in ("start", "end")
    )
    baseline, median = (
        None if pair[key] is None else float(pair[key]) for key in ("baseline", "median")
    )
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(pair["written"]), np.uint8))
    written = bits[: counts[0] * counts[1]].reshape(counts).astype(bool)
    return Entry(
        start, end, tuple(pair["files"]), baseline, int(pair["valid_pixels"]), median, written
    )


def _array(
    name: str,
    dims: tuple,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: str,
    attrs: dict[str, Any],
    fill: int | None = None,
) -> dict[str, Any]:
    layout = {"zarr_format": 2, "order": "C", "compressor": None, "filters": None}
    return {
        f"{name}/.zarray": layout
        | {"shape": shape, "chunks": chunks, "dtype": dtype, "fill_value": fill},
        f"{name}/.zattrs": {"_ARRAY_DIMENSIONS": dims, **attrs},
    }
