"""Inspection priority for each building, and totals for each district."""

from collections.abc import Iterator
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox

from dpm.core.tiles import Window
from dpm.detect.classes import DamageClass, classify
from dpm.geo.grid import LONLAT, pixel_areas, to_lonlat, usual_crs
from dpm.geo.vectors import VectorLike, read_vectors
from dpm.geo.zonal import repaired, zonal_sums
from dpm.products.geotiff import MapLike, georeferenced_grid, open_map
from dpm.products.palette import FLAGGED

_SLIVER = 1e-6  # a smaller share of a footprint is rounding error
_EQUAL_AREA = "EPSG:6933"
_STRAIGHT_DEGREES = 0.01  # an edge this short stays straight in any projection
CLASS_ORDER = (
    *reversed(FLAGGED),
    DamageClass.NO_CHANGE,
    DamageClass.CANNOT_TELL,
    DamageClass.NO_DATA,
)


def score_buildings(damage_map: MapLike, footprints: VectorLike) -> gpd.GeoDataFrame:
    """Every row and attribute of ``footprints``, in order, with four more columns.

    ``dpm_score`` is the area-weighted mean score, ``dpm_coverage`` the share of the footprint
    that has one, and ``dpm_class`` its class. ``dpm_rank`` starts at 1 for the highest score;
    the larger building goes first in a tie. Buildings that have no score, or that lie mostly
    on "cannot tell" ground and are not flagged, get no rank.
    """
    dataset, features = open_map(damage_map), read_vectors(footprints, "footprints")
    grid, crs = georeferenced_grid(dataset, "scoring buildings"), usual_crs(features.crs)
    layers = dataset["score"].data, dataset["classes"].data
    area, sums = zonal_sums(features.geometry.to_numpy(), crs, grid, _building_summands, *layers)
    covered, total, undetectable = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        scored = (covered / area > _SLIVER) & (area > 0)
        score = np.where(scored, total / covered, np.nan).astype(np.float32)
        coverage = np.where(scored, covered / area, 0).clip(0, 1)
    classes = classify(score, undetectable >= (0.5 - _SLIVER) * covered)
    rounded = score.astype(float).round(6)
    return features.assign(
        dpm_score=rounded,
        dpm_class=classes.astype(np.int32),
        dpm_coverage=coverage.round(6),
        dpm_rank=_ranks(rounded, area, classes <= DamageClass.VERY_LIKELY),
    )


def _building_summands(_: Window, score: np.ndarray, classes: np.ndarray) -> Iterator[np.ndarray]:
    yield ~np.isnan(score)
    yield np.nan_to_num(score).clip(-1e6, 1e6)  # an infinity would spoil its whole row
    yield classes == DamageClass.CANNOT_TELL


def _ranks(score: np.ndarray, area: np.ndarray, ranked: np.ndarray) -> pd.arrays.IntegerArray:
    order = np.lexsort((-area.round(6), -score, ~ranked))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(1, len(order) + 1)
    return pd.arrays.IntegerArray(ranks, ~ranked)


def summarise_zones(
    damage_map: MapLike, buildings: gpd.GeoDataFrame, zones: VectorLike
) -> gpd.GeoDataFrame:
    """``zones`` with the count of scored ``buildings`` and the km² in each class.

    "Not assessed" is "cannot tell" plus "no data", which includes what lies off the map.
    """
    dataset = open_map(damage_map)
    grid = georeferenced_grid(dataset, "totals by zone")
    zones = read_vectors(zones, "zones")
    shapes = repaired(zones.geometry.to_numpy())
    if zones.crs.is_projected:
        shapes = shapely.segmentize(shapes, 1000 / zones.crs.axis_info[0].unit_conversion_factor)
    shapes = repaired(gpd.GeoSeries(shapes, crs=zones.crs).to_crs(4326).to_numpy())
    zone, building = _members(shapes, buildings)
    classes = buildings["dpm_class"].to_numpy()[building]
    counts = {
        kind: np.bincount(zone[classes == kind], minlength=len(zones)) for kind in CLASS_ORDER
    }
    km2 = _class_areas(dataset, grid, shapes)

    columns = {}
    for total, prefix, values in (("buildings", "", counts), ("km2", "km2_", km2)):
        columns[f"dpm_{total}"] = sum(values.values())
        columns |= {f"dpm_{prefix}{kind.name.lower()}": values[kind] for kind in CLASS_ORDER}
        unseen = values[DamageClass.CANNOT_TELL] + values[DamageClass.NO_DATA]
        columns[f"dpm_{prefix}not_assessed"] = unseen
    totals = pd.DataFrame(columns)
    totals["dpm_share_not_assessed"] = totals["dpm_km2_not_assessed"] / totals["dpm_km2"]
    return zones.assign(**{name: column.to_numpy() for name, column in totals.round(4).items()})


def _members(zones: np.ndarray, buildings: gpd.GeoDataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Indices of each zone and a building in it. One on a shared border counts once."""
    points = building_points(buildings).to_numpy()
    zone, building = shapely.STRtree(points).query(zones, "intersects")
    repeated = np.flatnonzero(pd.Series(building).duplicated())
    shapely.prepare(zones)
    bordering = repeated[~shapely.contains(zones[zone[repeated]], points[building[repeated]])]
    return np.delete(zone, bordering), np.delete(building, bordering)


def building_points(buildings: gpd.GeoDataFrame) -> gpd.GeoSeries:
    """A longitude and latitude on each footprint."""
    return buildings.representative_point().to_crs(4326)


def _area_summands(grid: GeoBox, window: Window, classes: np.ndarray) -> Iterator[np.ndarray]:
    km2 = pixel_areas(grid[window])
    return ((classes == kind) * km2 for kind in CLASS_ORDER)


def _class_areas(
    dataset: xr.Dataset, grid: GeoBox, zones: np.ndarray
) -> dict[DamageClass, np.ndarray]:
    # A zone may reach far beyond where the map's projection holds, so cut it in degrees.
    frame = _frame(grid)
    inside = shapely.segmentize(shapely.intersection(zones, frame), _STRAIGHT_DEGREES)
    inside[~(shapely.area(inside) > 0)] = None
    outside = shapely.segmentize(shapely.difference(zones, frame), 10 * _STRAIGHT_DEGREES)
    _, sums = zonal_sums(
        inside, LONLAT, grid, partial(_area_summands, grid), dataset["classes"].data
    )
    areas = dict(zip(CLASS_ORDER, sums.clip(0), strict=True))
    off_map = gpd.GeoSeries(outside, crs=4326).to_crs(_EQUAL_AREA).area
    areas[DamageClass.NO_DATA] += off_map.fillna(0).to_numpy() / 1e6
    return areas


def _frame(grid: GeoBox) -> shapely.Geometry:
    """The map's outline in degrees, on both sides of 180°."""
    box = shapely.segmentize(shapely.box(0, 0, *grid.shape.wh), max(grid.shape) / 64)
    lon, lat = to_lonlat(grid, *shapely.get_coordinates(box).T)
    copies = [shapely.Polygon(np.column_stack([lon + turn, lat])) for turn in (-360, 0, 360)]
    return shapely.union_all(shapely.make_valid(copies))
