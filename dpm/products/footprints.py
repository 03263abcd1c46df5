"""Reading footprints and zones with every row and attribute as it was saved."""

import gzip
import re
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely

from dpm.core.atomic import PathLike
from dpm.core.errors import DpmError, InputError
from dpm.core.progress import log
from dpm.detect.labels import MAX_UNZIPPED_BYTES
from dpm.stack.vectors import with_known_crs

# Left to pandas, one missing value would turn a column of long identifiers into floats.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
}
_CSV_OPTIONS = {
    "GEOM_POSSIBLE_NAMES": "geometry,geom,wkt",
    "KEEP_GEOM_COLUMNS": "NO",
    "MAX_LINE_SIZE": "-1",
}
_CSV_POINTS = {"X_POSSIBLE_NAMES": "longitude,lon,lng", "Y_POSSIBLE_NAMES": "latitude,lat"}
_CSV_HEADER = re.compile(
    rb'(?im)^(?:\xef\xbb\xbf|.*[,;\t|])?"?(?:geometry|geom|wkt|latitude|lat)"?(?:[,;\t|\r]|$)'
)
_TITLE_BYTES = 1 << 14


def read_features(path: PathLike, *, layer: str | None = None) -> gpd.GeoDataFrame:
    """One layer of a vector file, GeoParquet, or Microsoft's or Google's ``.csv.gz``."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        with warnings.catch_warnings(action="ignore"):  # each driver knows only its own options
            features = _read(path, layer)
    except DpmError:
        raise
    except Exception as error:  # GDAL, GEOS and Arrow share no narrower class
        raise InputError(
            f"Cannot read {path} ({str(error)[:200]}). Check that it is whole, and that it is a "
            "vector file such as GeoPackage, GeoJSON, GeoParquet or a shapefile."
        ) from error
    if not isinstance(features, gpd.GeoDataFrame) or not _has_shapes(features):
        raise InputError(
            f"{path} holds no geometry. Check that it is the right file. A CSV needs a header "
            "row that names its columns, among them geometry (as WKT), or longitude and latitude."
        )
    if (blank := np.flatnonzero(features.geometry.isna() | features.geometry.is_empty)).size:
        log.warning(
            "Rows of %s without a readable geometry: %d, first row %d. They are kept, unscored.",
            path,
            blank.size,
            blank[0] + 1,
        )
    return with_known_crs(features, path)


def _has_shapes(features: pd.DataFrame) -> bool:
    return "geometry" in features.dtypes.astype(str).values and bool(
        shapely.get_num_coordinates(features.geometry.to_numpy()).any()
    )


def _read(path: Path, layer: str | None) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".geoparquet"):
        features = gpd.read_parquet(path, to_pandas_kwargs={"types_mapper": _NULLABLE.get})
        return features.reset_index(drop=features.index.name is None)
    if suffix == ".gz":  # GDAL would read a broken download as far as it goes, and say nothing
        with TemporaryDirectory() as folder:
            return _read(_gunzip(path, Path(folder, path.stem)), layer)
    if suffix == ".csv":
        return _read_csv(path)
    if suffix in (".geojsonl", ".geojsons", ".jsonl", ".ndjson"):
        return _read_lines(path)
    if suffix in (".geojson", ".json"):
        return _read_layer(path, DATE_AS_STRING="YES")
    return _read_layer(path, _choose_layer(path, layer))


def _gunzip(path: Path, target: Path) -> Path:
    with gzip.open(path) as packed, target.open("wb") as file:
        while block := packed.read(1 << 24):
            file.write(block)
            if file.tell() > MAX_UNZIPPED_BYTES:
                raise InputError(f"{path} unzips to over 8 GB. Cut it to the mapped area first.")
    return target


def _read_csv(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        head = file.read(_TITLE_BYTES)
        if head.startswith(b"{"):  # Microsoft's files are GeoJSON, whatever their name says
            return _read_lines(path)
        if (header := _CSV_HEADER.search(head)) and header.start():  # GDAL cannot skip a title
            file.seek(header.start())
            with TemporaryDirectory() as folder:
                with (untitled := Path(folder, path.name)).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                return _read_csv(untitled)
    features = _read_layer(path, **_CSV_OPTIONS)
    return features if _has_shapes(features) else _read_layer(path, **_CSV_POINTS)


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
    return gpd.GeoDataFrame(
        features.rename(columns={"geometry": "geometry_"}), geometry=shapes, crs=meta["crs"]
    )


def _choose_layer(path: Path, layer: str | None) -> str | None:
    names = [name for name, kind in pyogrio.list_layers(path) if kind]
    if layer in names or (layer is None and len(names) < 2):
        return layer or next(iter(names), None)
    raise InputError(
        f"{path} holds the layers {', '.join(names)}. Choose one with --layer, or with "
        "--zones-layer for zones."
    )
