"""Reading any vector file that GDAL opens."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dpm.core.atomic import PathLike
from dpm.core.errors import InputError

if TYPE_CHECKING:
    import geopandas


def read_vectors(path: PathLike, *, layer: str | None = None) -> "geopandas.GeoDataFrame":
    """The features of a file, in its own CRS, without those that have no geometry.

    All layers are joined unless ``layer`` names one. A file without a CRS is taken as
    longitude and latitude if its coordinates allow it.
    """
    import geopandas
    import pandas as pd

    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in (".parquet", ".geoparquet"):
                frames = [geopandas.read_parquet(path)]
            else:
                layers = geopandas.list_layers(path).dropna(subset="geometry_type")["name"]
                frames = [
                    geopandas.read_file(path, layer=name) for name in ([layer] if layer else layers)
                ]
    except Exception as error:  # GDAL, GEOS and Arrow share no narrower class
        raise InputError(
            f"Cannot read {path} as a vector file ({str(error)[:200]}). "
            "Save it as GeoPackage, GeoJSON, KML or a shapefile with its .shx and .prj."
        ) from error
    frames = [frame[~(frame.geometry.isna() | frame.geometry.is_empty)] for frame in frames]
    frames = [with_known_crs(frame, path) for frame in frames if len(frame)]
    if not frames:
        raise InputError(
            f"{path} holds no feature with a geometry. Check that it is the right file."
        )
    return pd.concat([frame.to_crs(frames[0].crs) for frame in frames], ignore_index=True)


def with_known_crs(frame: "geopandas.GeoDataFrame", path: Path) -> "geopandas.GeoDataFrame":
    if frame.crs is not None and frame.crs.is_projected:
        return frame
    if not (np.abs(frame.total_bounds) <= [360, 90, 360, 90]).all():
        raise InputError(
            f"The coordinates in {path} are not longitude and latitude, and it names no projected "
            "CRS. Save it again with its CRS (a shapefile needs its .prj)."
        )
    is_geographic = frame.crs is not None and frame.crs.is_geographic
    return frame if is_geographic else frame.set_crs(4326, allow_override=True)
