"""Scored buildings and zones as a styled GeoPackage, GeoJSON or CSV."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from dpm.core.atomic import PathLike, as_path, staged_outputs
from dpm.core.errors import InputError, OutputError
from dpm.products.buildings import building_points
from dpm.products.styles import building_style, zone_style

_FORMATS = (".gpkg", ".geojson", ".json", ".csv")
_BATCH = 100_000
_NUMBER = r"[+-]?\d+(?:\.\d+)?"
_FORMULA = r"[\t\r\n]|\s*[=+\-@]"


def table_paths(path: PathLike, *, zones: bool) -> list[Path]:
    """Every file that :func:`write_buildings` writes."""
    path = as_path(path)
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"{path}: the name must end in .gpkg, .geojson or .csv.")
    tables = [path, _zones_path(path)] if zones and suffix != ".gpkg" else [path]
    if suffix in (".gpkg", ".csv"):
        return tables
    for table in tables:
        if (raster := table.with_suffix(".tif")).exists():
            raise InputError(f"{table} and {raster} would share one style. Choose another name.")
    return tables + [table.with_suffix(".qml") for table in tables]


def write_buildings(
    buildings: gpd.GeoDataFrame,
    path: PathLike,
    *,
    zones: gpd.GeoDataFrame | None = None,
    overwrite: bool = False,
) -> None:
    """Zones become a second layer of a GeoPackage, or else ``NAME_zones`` in the same format."""
    path = Path(path)
    buildings = _with_index(buildings)
    points = bool((buildings.geom_type == "Point").mean() > 0.5)
    layers = {"buildings": (buildings, building_style(points=points))}
    if zones is not None:
        layers["zones"] = (zones := _with_index(zones), zone_style(zone_name_column(zones)))
    journals = [f"{path}-wal", f"{path}-shm"]  # left by QGIS; SQLite would replay them
    paths = table_paths(path, zones=zones is not None)
    with staged_outputs(paths, overwrite=overwrite, obsolete=journals) as staging:
        try:
            _write_layers(layers, staging / path.name)
        except (DataSourceError, DataLayerError) as error:
            raise OutputError(f"Cannot write to {path}: {error}. Check free space.") from error


def zone_name_column(zones: gpd.GeoDataFrame) -> str | None:
    """The text column that best tells the zones apart, preferring one called a name."""
    texts = [c for c in zones if pd.api.types.infer_dtype(zones[c]) == "string"]
    names = [c for c in texts if "name" in str(c).lower()] or texts
    return max(names, key=lambda column: zones[column].nunique(), default=None)


def _with_index(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """A named index, such as OpenStreetMap's identifiers, as columns."""
    named = [name for name in features.index.names if name is not None and name not in features]
    return features.reset_index(named) if named else features


def _zones_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}_zones")


def _write_layers(layers: dict[str, tuple[gpd.GeoDataFrame, str]], path: Path) -> None:
    if path.suffix.lower() == ".gpkg":
        _write_geopackage(layers, path)
        return
    for (features, style), file in zip(layers.values(), (path, _zones_path(path)), strict=False):
        if path.suffix.lower() == ".csv":
            _write_csv(_flattened(features), file)
        else:
            _write_geojson(_flattened(features), file)
            file.with_suffix(".qml").write_text(style, encoding="utf-8")


def _write_geopackage(layers: dict[str, tuple[gpd.GeoDataFrame, str]], path: Path) -> None:
    styles = []
    for name, (features, style) in layers.items():
        table = _flattened(features)
        taken = {column.lower() for column in table.columns if column != table.geometry.name}
        fid, geometry = _unused("fid", taken), _unused("geom", taken)
        pyogrio.write_dataframe(
            table,
            path,
            layer=name,
            driver="GPKG",
            use_arrow=True,
            promote_to_multi=set(table.geom_type.dropna().unique()) == {"Polygon", "MultiPolygon"},
            dataset_options={"VERSION": "1.2"},  # later versions make older QGIS warn
            layer_options={"FID": fid, "GEOMETRY_NAME": geometry},
        )
        # The index is built on closing, when GDAL only logs a full disk.
        written = pyogrio.read_info(path, layer=name)
        if written["features"] != len(table) or not written["capabilities"]["fast_spatial_filter"]:
            raise OutputError(f"Cannot write to {path}: it was cut short. Check free space.")
        styles.append(
            {"f_table_catalog": "", "f_table_schema": "", "f_table_name": name}
            | {"f_geometry_column": geometry, "styleName": name, "styleQML": style}
            | {"styleSLD": "", "useAsDefault": True, "description": "", "owner": "", "ui": ""}
            | {"update_time": pd.Timestamp(0)}
        )
    pyogrio.write_dataframe(pd.DataFrame(styles), path, layer="layer_styles", driver="GPKG")


def _write_geojson(features: gpd.GeoDataFrame, path: Path) -> None:
    """pyogrio takes four times as long, which on a million buildings is half of the job."""
    features = features.to_crs(4326)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for start in range(0, len(features), _BATCH):
            batch = features.iloc[start : start + _BATCH]
            rows = _attributes(batch).to_json(
                orient="records", lines=True, date_format="iso", double_precision=15
            )
            shapes = shapely.to_geojson(batch.geometry.mask(batch.is_empty).to_numpy())
            lines = (
                f'\n{{"type":"Feature","properties":{row},"geometry":{shape or "null"}}}'
                for row, shape in zip(rows.splitlines(), shapes, strict=True)
            )
            file.write(("," if start else "") + ",".join(lines))
        file.write("\n]}\n")


def _write_csv(features: gpd.GeoDataFrame, path: Path) -> None:
    table = _attributes(features).drop(columns=["dpm_lat", "dpm_lon", "WKT"], errors="ignore")
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = _inert(table[name].astype("string"))
    table.columns = pd.Index(_inert(pd.Series(table.columns, dtype="string")))
    points = building_points(features)
    table.insert(0, "dpm_lat", points.y.round(7).to_numpy())
    table.insert(1, "dpm_lon", points.x.round(7).to_numpy())
    table["WKT"] = features.geometry.to_crs(4326).to_wkt(rounding_precision=8).to_numpy()
    table.to_csv(path, index=False, encoding="utf-8-sig")  # Excel needs the mark to read accents


def _inert(texts: pd.Series) -> pd.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    risky = texts.str.match(_FORMULA, na=False) & ~texts.str.fullmatch(_NUMBER, na=False)
    return texts.mask(risky, "'" + texts)


def _attributes(features: gpd.GeoDataFrame) -> pd.DataFrame:
    return pd.DataFrame(features.drop(columns=features.geometry.name))


def _flattened(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Lists and records as JSON text, under names that differ in more than case."""
    columns, taken = {}, {"geometry"}
    for name, column in _attributes(features).items():
        kind = pd.api.types.infer_dtype(column) if column.dtype == object else ""
        if str(column.dtype) == "geometry" or kind.startswith(("mixed", "unknown", "bytes")):
            column = column.astype(object).map(_as_text, na_action="ignore").astype("string")
        elif kind == "empty":
            column = column.astype("string")
        label = _unused(str(name), taken)
        taken.add(label.lower())
        columns[label] = column.array
    return gpd.GeoDataFrame(columns, geometry=features.geometry.array)


def _as_text(value: object) -> str:
    if isinstance(value, dict | list | tuple | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    return value.hex() if isinstance(value, bytes) else str(value)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _unused(name: str, taken: set[str]) -> str:
    while name.lower() in taken:
        name += "_"
    return name
