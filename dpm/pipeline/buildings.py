"""From a map and footprints to inspection priorities."""

import os
from pathlib import Path

import geopandas as gpd
import numpy as np

from dpm.core.atomic import PathLike, as_path, refuse_existing
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.geo.vectors import VectorLike, read_vectors, vector_name
from dpm.products.building_files import table_paths, write_buildings
from dpm.products.buildings import score_buildings, summarise_zones
from dpm.products.geotiff import MapLike, georeferenced_grid, map_name, open_map


def rank_buildings(
    damage_map: MapLike,
    footprints: VectorLike,
    output: PathLike | None = None,
    *,
    zones: VectorLike | None = None,
    layer: str | None = None,
    zones_layer: str | None = None,
    overwrite: bool = False,
) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame | None]:
    """The scored buildings and, with ``zones``, their totals. ``output`` also saves them."""
    outputs = [] if output is None else table_paths(output, zones=zones is not None)
    for source in (each for each in (footprints, zones) if isinstance(each, str | os.PathLike)):
        if as_path(source).resolve() in map(Path.resolve, outputs):
            raise InputError(f"{source} is an input, which is never replaced. Choose another name.")
    refuse_existing(outputs, overwrite=overwrite)
    dataset = open_map(damage_map)
    georeferenced_grid(dataset, "scoring buildings")
    districts = None if zones is None else _read(zones, "zones", zones_layer)
    if districts is not None and not districts.geom_type.str.contains("Polygon|Collection").any():
        raise InputError(f"There are no polygons in {vector_name(zones, 'zones')}. Give outlines.")
    buildings = score_buildings(dataset, _read(footprints, "footprints", layer))
    if buildings["dpm_score"].isna().all():
        log.warning(
            "No footprint of %s lies on the data of %s. Check that they cover the same place, "
            "and the footprints' coordinate system.",
            *(vector_name(footprints, "footprints"), map_name(dataset)),
        )
    if districts is not None:
        districts = summarise_zones(dataset, buildings, districts)
    if output is not None:
        write_buildings(buildings, output, zones=districts, overwrite=overwrite)
    return buildings, districts


def _read(source: VectorLike, keyword: str, layer: str | None) -> gpd.GeoDataFrame:
    features = read_vectors(source, keyword, layer)
    if (blank := np.flatnonzero(features.geometry.isna() | features.geometry.is_empty)).size:
        log.warning(
            "Rows of %s without a readable geometry: %d, first row %d. They are kept, unscored.",
            *(vector_name(source, keyword), blank.size, blank[0] + 1),
        )
    return features
