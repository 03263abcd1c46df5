"""The area of interest: a box of longitude and latitude, or what geometries outline."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from odc.geo import CRS

from dpm.core.errors import InputError
from dpm.geo.grid import LONLAT, convert_bounds, usual_crs
from dpm.geo.longitudes import Bounds, describe
from dpm.geo.masks import PolygonMask

if TYPE_CHECKING:
    from dpm.geo.vectors import VectorLike

AreaLike: TypeAlias = "VectorLike | Sequence[float]"


@dataclass(frozen=True)
class Area:
    """A box in ``crs``, less what lies outside ``outline``."""

    bounds: Bounds
    crs: CRS | None = LONLAT
    outline: PolygonMask | None = field(default=None, compare=False)

    @classmethod
    def of(cls, aoi: AreaLike) -> "Area":
        typed = isinstance(aoi, str | os.PathLike)
        if hasattr(aoi, "geom_type") or (typed and os.path.exists(os.path.expanduser(str(aoi)))):
            return _outlined(aoi)
        text = str(aoi) if isinstance(aoi, str | os.PathLike) else ",".join(map(str, aoi))
        try:
            parts = re.split(r"[,;/\s]+", text.replace("−", "-").strip("[]() "))
            west, south, east, north = map(float, parts)
        except ValueError:
            raise InputError(
                f"`aoi` {text} is neither a file nor four numbers. Write the box as "
                "WEST,SOUTH,EAST,NORTH in degrees, such as -91.68,-0.52,-91.37,-0.25."
            ) from None
        if west > 90 and east < -90:
            east += 360
        if not (-360 <= west < east <= 360 and -90 <= south < north <= 90):
            raise InputError(
                f"`aoi` {text} is not WEST,SOUTH,EAST,NORTH in degrees of longitude and latitude, "
                "with west below east and south below north. For another CRS, give polygons."
            )
        return cls((west, south, east, north))

    @property
    def lonlat(self) -> Bounds:
        return convert_bounds(self.bounds, self.crs, LONLAT)

    def misses(self, footprint: Bounds) -> InputError:
        return InputError(
            f"The area {describe(self.lonlat)} lies outside the data, which cover "
            f"{describe(footprint)}. Check `aoi`: its order is west, south, east, north."
        )


def _outlined(source: Any) -> Area:
    from dpm.geo.vectors import polygons_of, read_shapes, vector_name

    name, shapes = vector_name(source, "aoi"), read_shapes(source, "aoi")
    if shapes.crs.is_geographic:
        shapes = shapes.to_crs(4326)
        xs = shapes.get_coordinates()["x"].to_numpy()
        if np.ptp(xs) > 180 and np.ptp(xs % 360) < 90 and (np.abs(xs) != 180).any():
            shapes = shapes.transform(lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
    west, south, east, north = shapes.total_bounds.tolist()
    if west == east or south == north:
        raise InputError(f"There is no area in {name}. Give `aoi` a polygon or a box.")
    outline = None
    if shapes.geom_type.str.endswith("Polygon").all():  # points and lines give only an extent
        outline = PolygonMask(name, polygons_of(shapes), touched=True)
    return Area((west, south, east, north), usual_crs(shapes.crs), outline)
