"""The one reader for vectors, which keeps every row and attribute as it was saved."""

import gzip
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from odc.geo import Geometry
from pyogrio.errors import DataLayerError, DataSourceError

from dpm.core.atomic import PathLike, as_path
from dpm.core.errors import InputError
from dpm.geo.layers import reading
from dpm.geo.tables import read_table

VectorLike: TypeAlias = PathLike | gpd.GeoDataFrame | gpd.GeoSeries | shapely.Geometry | Geometry

MAX_UNZIPPED_BYTES = 8 * 10**9

_LINE_DELIMITED = (".geojsonl", ".geojsons", ".jsonl", ".ndjson")
_ONE_LAYER = (".parquet", ".geoparquet", ".gz", ".csv", *_LINE_DELIMITED)
_WKT, _LONGITUDE, _LATITUDE = (
    ("geometry", "geom", "wkt"),
    ("longitude", "lon", "lng"),
    ("latitude", "lat"),
)
# Left to pandas, one missing value would turn a column of long identifiers into floats.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
}


def vector_name(source: object, keyword: str) -> str:
    """What to call a file, or an object given as ``keyword``, in a message."""
    in_memory = not isinstance(source, str | os.PathLike)
    return f"the {type(source).__name__} given as `{keyword}`" if in_memory else str(source)


def read_vectors(source: VectorLike, keyword: str, layer: str | None = None) -> gpd.GeoDataFrame:
    """One layer of a vector file, GeoParquet, CSV or ``.csv.gz``, or an object as it is.

    Whatever names no CRS, as a shapely geometry, is taken as longitude and latitude if it can be.
    """
    name = vector_name(source, keyword)
    if isinstance(source, Geometry):
        source = gpd.GeoSeries([source.geom], crs=source.crs and source.crs.proj)
    elif isinstance(source, shapely.Geometry):
        source = gpd.GeoSeries([source])
    if isinstance(source, pd.DataFrame | pd.Series):
        features = gpd.GeoDataFrame(geometry=source) if source.ndim == 1 else source
    elif not isinstance(source, str | os.PathLike):
        raster = ", or a DataArray" if keyword in ("mask", "truth") else ""
        raise InputError(f"Cannot use {name}. Give a path, a GeoDataFrame or a geometry{raster}.")
    else:
        with _reading_vectors(source) as path:
            features = _read(path, layer, "zones_layer" if keyword == "zones" else "layer")
    shapes = features.geometry.to_numpy() if hasattr(features, "total_bounds") else []
    if not shapely.get_num_coordinates(shapes).any():
        raise InputError(
            f"There is no geometry in {name}. Check that it is the right one. A CSV needs a header "
            "row that names its columns, among them geometry (as WKT), or longitude and latitude."
        )
    if features.crs and features.crs.is_projected:
        return features
    if not (np.abs(features.total_bounds) <= [360, 90, 360, 90]).all():
        raise InputError(
            f"The coordinates in {name} are not longitude and latitude, and it names no projected "
            "CRS. Give it its CRS (a shapefile needs its .prj)."
        )
    is_geographic = features.crs and features.crs.is_geographic
    return features if is_geographic else features.set_crs(4326, allow_override=True)


def read_shapes(source: VectorLike, keyword: str) -> gpd.GeoSeries:
    """The geometries of every layer, in the first one's CRS."""
    layers = layer_names(source) if isinstance(source, str | Path) else []
    parts = [read_vectors(source, keyword, layer).geometry for layer in layers or [None]]
    shapes = pd.concat([part.to_crs(parts[0].crs) for part in parts], ignore_index=True)
    return shapes[~(shapes.isna() | shapes.is_empty)]


def layer_names(source: PathLike) -> list[str | None]:
    """The layers that hold features. None stands for a format's only one."""
    with _reading_vectors(source) as path:
        if path.suffix.lower() in _ONE_LAYER:
            return [None]
        names = [name for name, kind in pyogrio.list_layers(path) if kind]
        return [name for name in names if pyogrio.read_info(path, layer=name)["features"]]


def polygons_of(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """The single, valid polygons, also from within collections."""
    parts = shapes.make_valid().explode().explode()
    return parts[parts.geom_type == "Polygon"]


@contextmanager
def _reading_vectors(source: PathLike) -> Iterator[Path]:
    path = as_path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    remedy = "or save it as GeoPackage, GeoJSON, GeoParquet, KML or a shapefile"
    with reading(path, remedy), warnings.catch_warnings(action="ignore"):
        try:
            yield path
        except (DataSourceError, DataLayerError, pa.ArrowException, shapely.GEOSException) as error:
            raise ValueError from error


def _read(path: Path, layer: str | None, option: str) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".geoparquet"):
        features = gpd.read_parquet(path, to_pandas_kwargs={"types_mapper": _NULLABLE.get})
        return features.reset_index(drop=features.index.name is None)
    if suffix == ".gz":  # GDAL would read a broken download as far as it goes, and say nothing
        with TemporaryDirectory() as folder:
            return _read(_gunzip(path, Path(folder, path.stem)), layer, option)
    if suffix == ".csv":
        with path.open("rb") as file:  # Microsoft's files are GeoJSON, whatever their name says
            return _read_lines(path) if file.read(1) == b"{" else _read_csv(path)
    if suffix in _LINE_DELIMITED:
        return _read_lines(path)
    if suffix in (".geojson", ".json"):
        return _read_layer(path, DATE_AS_STRING="YES")
    names = [name for name, kind in pyogrio.list_layers(path) if kind]
    if layer not in names and (layer or len(names) > 1):
        raise InputError(f"{path} holds the layers {', '.join(names)}. Choose one with `{option}`.")
    return _read_layer(path, layer or next(iter(names), None))


def _gunzip(path: Path, target: Path) -> Path:
    with gzip.open(path) as packed, target.open("wb") as file:
        while block := packed.read(1 << 24):
            file.write(block)
            if file.tell() > MAX_UNZIPPED_BYTES:
                raise InputError(f"{path} unzips to over 8 GB. Cut it to the mapped area first.")
    return target


def _read_csv(path: Path) -> pd.DataFrame:
    table = read_table(path, lambda cells: any(c.lower() in _WKT + _LATITUDE for c in cells))
    if table is None:
        return pd.DataFrame()
    table.columns = pd.Index([name or f"field_{n}" for n, name in enumerate(table.columns, 1)])
    table = table.reset_index(drop=True)
    crs = prj.read_text() if (prj := path.with_suffix(".prj")).exists() else None
    wkt, longitude, latitude = (
        [name for name in table if name.lower() in names] for names in (_WKT, _LONGITUDE, _LATITUDE)
    )
    for name in wkt:
        shapes = shapely.from_wkt(table[name].to_numpy(), on_invalid="fix")
        if shapely.is_geometry(shapes).any():
            return _with_shapes(table.drop(columns=name), shapes, crs)
    if len(axes := longitude[:1] + latitude[:1]) < 2:
        return pd.DataFrame()
    for name in axes:
        table[name] = pd.to_numeric(table[name].str.replace(",", "."), errors="coerce")
    points = table[axes].to_numpy(float)
    shapes = np.where(np.isnan(points).any(axis=1), np.array(None), shapely.points(points))
    return _with_shapes(table, shapes, crs)


def _read_lines(path: Path) -> pd.DataFrame:
    features = _read_layer(f"GeoJSONSeq:{path}")
    with path.open("rb") as file:
        lines = sum(not line.isspace() for line in file)
    if len(features) < lines:
        raise ValueError(f"{lines - len(features):,} of its lines are not GeoJSON features")
    return features


def _read_layer(source: Path | str, layer: str | None = None, **options: str) -> pd.DataFrame:
    meta, table = pyogrio.read_arrow(source, layer=layer, return_fids=True, **options)
    key, ids, table = table.column_names[0], table[0].to_numpy(), table.remove_column(0)
    if meta["geometry_type"] is None:
        return pd.DataFrame()
    column = meta["geometry_name"] or "wkb_geometry"
    shapes = shapely.from_wkb(table[column].to_numpy(), on_invalid="fix")
    features = table.drop_columns(column).to_pandas(types_mapper=_NULLABLE.get)
    # GDAL sets identifiers aside. They are attributes too, unless they only count the rows.
    counting = key in ("fid", "OGC_FID") and any(
        np.array_equal(ids, first + np.arange(len(ids))) for first in (0, 1)
    )
    name = "id" if key == "OGC_FID" else key
    if not counting and name not in features:
        features[name] = ids
    return _with_shapes(features, shapes, meta["crs"])


def _with_shapes(table: pd.DataFrame, shapes: np.ndarray, crs: str | None) -> gpd.GeoDataFrame:
    return gpd.GeoDataFrame(
        table.rename(columns={"geometry": "geometry_"}), geometry=shapes, crs=crs
    )
