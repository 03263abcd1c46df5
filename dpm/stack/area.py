"""``--aoi``: a box of longitude and latitude, or the extent of a vector file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.crs import CRS

from dpm.core.errors import InputError
from dpm.sources.layers import LONLAT, usual_crs
from dpm.stack.placement import Bounds, beside, convert
from dpm.stack.vectors import read_vectors

AreaLike = str | os.PathLike[str] | Sequence[float]


@dataclass(frozen=True)
class Area:
    """A box in ``crs``. Across 180°, east exceeds 180."""

    bounds: Bounds
    crs: CRS | None = LONLAT

    @classmethod
    def of(cls, aoi: AreaLike) -> "Area":
        if isinstance(aoi, str | os.PathLike) and os.path.exists(os.path.expanduser(aoi)):
            return _extent_of_file(aoi)
        text = str(aoi) if isinstance(aoi, str | os.PathLike) else ",".join(map(str, aoi))
        try:
            parts = re.split(r"[,;/\s]+", text.replace("−", "-").strip("[]() "))
            west, south, east, north = map(float, parts)
        except ValueError:
            raise InputError(
                f"--aoi {text} is neither a file nor four numbers. Write the box as "
                "WEST,SOUTH,EAST,NORTH in degrees, such as -91.68,-0.52,-91.37,-0.25."
            ) from None
        if west > 90 and east < -90:
            east += 360
        if not (-360 <= west < east <= 360 and -90 <= south < north <= 90):
            raise InputError(
                f"--aoi {text} is not WEST,SOUTH,EAST,NORTH in degrees of longitude and latitude, "
                "with west below east and south below north. For another CRS, give a vector file."
            )
        return cls((west, south, east, north))

    @property
    def lonlat(self) -> Bounds:
        return convert(self.bounds, self.crs, LONLAT)

    def within(self, footprint: Bounds) -> Bounds | None:
        """The part of a longitude and latitude box that lies in the area."""
        own = beside(self.lonlat, footprint)
        west, south = np.maximum(own, footprint)[:2].tolist()
        east, north = np.minimum(own, footprint)[2:].tolist()
        return (west, south, east, north) if west <= east and south <= north else None

    def misses(self, footprint: Bounds) -> InputError:
        return InputError(
            f"The area {describe(self.lonlat)} lies outside the data, which cover "
            f"{describe(footprint)}. Check --aoi: its order is west, south, east, north."
        )


def describe(bounds: Bounds) -> str:
    return ",".join(f"{value:.4f}".rstrip("0").rstrip(".") for value in bounds)


def _extent_of_file(path: str | os.PathLike[str]) -> Area:
    shapes = read_vectors(path).geometry
    if shapes.crs.is_projected:
        west, south, east, north = shapes.total_bounds.tolist()
        return Area((west, south, east, north), usual_crs(CRS.from_user_input(shapes.crs)))
    xs, ys = shapes.to_crs(4326).get_coordinates().to_numpy().T
    if np.ptp(xs) > 180 and np.ptp(xs % 360) < 90 and (np.abs(xs) != 180).any():
        xs = xs % 360
    if not (np.ptp(xs) and np.ptp(ys)):
        raise InputError(f"{path} encloses no area. Give --aoi a polygon or a box.")
    return Area((float(xs.min()), float(ys.min()), float(xs.max()), float(ys.max())))
