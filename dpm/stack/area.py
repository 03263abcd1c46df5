"""``--aoi``: a box of longitude and latitude, or the area that a vector file outlines."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from rasterio.crs import CRS

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError
from dpm.sources.layers import LONLAT, usual_crs
from dpm.stack.masks import PolygonMask, polygons_of
from dpm.stack.placement import Bounds, beside, convert
from dpm.stack.vectors import read_vectors

AreaLike = PathLike | Sequence[float]


@dataclass(frozen=True)
class Area:
    """A box in ``crs``, less what lies outside ``outline``. Across 180°, east exceeds 180."""

    bounds: Bounds
    crs: CRS | None = LONLAT
    outline: PolygonMask | None = field(default=None, compare=False)

    @classmethod
    def of(cls, aoi: AreaLike) -> "Area":
        if isinstance(aoi, str | os.PathLike) and os.path.exists(os.path.expanduser(aoi)):
            return _area_of_file(aoi)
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


def _area_of_file(path: PathLike) -> Area:
    shapes = read_vectors(path).geometry
    if shapes.crs.is_geographic:
        shapes = shapes.to_crs(4326)
        xs = shapes.get_coordinates()["x"].to_numpy()
        if np.ptp(xs) > 180 and np.ptp(xs % 360) < 90 and (np.abs(xs) != 180).any():
            shapes = shapes.transform(lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
    west, south, east, north = shapes.total_bounds.tolist()
    if west == east or south == north:
        raise InputError(f"{path} encloses no area. Give --aoi a polygon or a box.")
    outline = None
    if shapes.geom_type.str.endswith("Polygon").all():  # points and lines give only an extent
        outline = PolygonMask(str(path), polygons_of(shapes), touched=True)
    return Area((west, south, east, north), usual_crs(CRS.from_user_input(shapes.crs)), outline)
