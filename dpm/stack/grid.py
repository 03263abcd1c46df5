"""A raster grid as one value, and its spelling as xarray coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Grid:
    """Rows and columns on the map, north up. ``crs`` is None in radar geometry."""

    shape: tuple[int, int]
    transform: Affine
    crs: CRS | None

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> "Grid":
        """The grid of an xarray object made by dpm or rioxarray, also after slicing."""
        attrs = data.coords["spatial_ref"].attrs if "spatial_ref" in data.coords else {}
        wkt = attrs.get("crs_wkt") or attrs.get("spatial_ref")
        stored = Affine.from_gdal(*map(float, attrs.get("GeoTransform", "0 1 0 0 0 1").split()))
        left, width = _axis(data["x"].values, stored.c, stored.a)
        top, height = _axis(data["y"].values, stored.f, stored.e)
        return cls(
            (data.sizes["y"], data.sizes["x"]),
            Affine(width, 0, left, 0, height, top),
            CRS.from_wkt(wkt) if wkt else None,
        )

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north edges, in the grid's own units."""
        t, (rows, columns) = self.transform, self.shape
        xs, ys = (t.c, t.c + t.a * columns), (t.f, t.f + t.e * rows)
        return min(xs), min(ys), max(xs), max(ys)

    def coords(self) -> dict[str, Any]:
        """Pixel centres and the CRS, as rioxarray reads them."""
        t, (rows, columns) = self.transform, self.shape
        attrs = {"GeoTransform": " ".join(map(str, map(float, t.to_gdal())))}
        if self.crs is not None:
            attrs["crs_wkt"] = attrs["spatial_ref"] = self.crs.to_wkt()
        return {
            "y": plain_variable(("y",), t.f + t.e * (np.arange(rows) + 0.5), {}),
            "x": plain_variable(("x",), t.c + t.a * (np.arange(columns) + 0.5), {}),
            "spatial_ref": plain_variable((), np.array(0), attrs),
        }


def plain_variable(dims: tuple[str, ...], values: np.ndarray, attrs: dict) -> xr.Variable:
    """A variable made without xarray's checks, which import ``dask.array`` and slow start-up."""
    return xr.Variable(dims, values, attrs, fastpath=True)


def windows(shape: tuple[int, int], size: int) -> Iterator[Window]:
    """Square tiles that cover ``shape`` row by row; those at the edges are smaller."""
    for top in range(0, shape[0], size):
        for left in range(0, shape[1], size):
            yield slice(top, min(top + size, shape[0])), slice(left, min(left + size, shape[1]))


def _axis(centres: np.ndarray, stored_edge: float, stored_step: float) -> tuple[float, float]:
    """Outer edge and step, taken from the stored transform wherever the centres still fit it."""
    step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else stored_step
    if np.isclose(step, stored_step, rtol=1e-9, atol=0):
        step = stored_step
    edge = centres[0] - step / 2
    return float(stored_edge if abs(edge - stored_edge) < 1e-6 * abs(step) else edge), float(step)
