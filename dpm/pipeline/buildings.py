"""From a map and a file of footprints to a file of inspection priorities."""

from pathlib import Path

import geopandas as gpd
import pandas as pd

from dpm.core.atomic import PathLike, refuse_existing
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.detect.classes import DamageClass
from dpm.products.buildings import CLASS_ORDER, score_buildings, summarise_zones
from dpm.products.footprints import read_features
from dpm.products.geotiff import MapLike, georeferenced_grid, map_name, open_map
from dpm.products.tables import table_paths, write_buildings, zone_name_column
from dpm.products.wording import printable

_ZONES_SHOWN = 20


def rank_buildings(
    damage_map: MapLike,
    footprints: PathLike,
    output: PathLike,
    *,
    zones: PathLike | None = None,
    layer: str | None = None,
    zones_layer: str | None = None,
    overwrite: bool = False,
) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame | None]:
    """Write the scored buildings and, with ``zones``, their totals. Returns both."""
    outputs = table_paths(output, zones=zones is not None)
    for source in filter(None, (footprints, zones)):
        if Path(source).resolve() in map(Path.resolve, outputs):
            raise InputError(f"{source} is an input, which is never replaced. Choose another name.")
    refuse_existing(outputs, overwrite=overwrite)
    dataset = open_map(damage_map)
    georeferenced_grid(dataset, "scoring buildings")
    districts = None if zones is None else read_features(zones, layer=zones_layer)
    if districts is not None and not districts.geom_type.str.contains("Polygon|Collection").any():
        raise InputError(f"{zones} holds no polygons. Give --zones the districts' outlines.")
    buildings = score_buildings(dataset, read_features(footprints, layer=layer))
    if buildings["dpm_score"].isna().all():
        log.warning(
            "No footprint of %s lies on the data of %s. Check that they cover the same place, "
            "and the footprints' coordinate system.",
            footprints,
            map_name(dataset),
        )
    if districts is not None:
        districts = summarise_zones(dataset, buildings, districts)
    write_buildings(buildings, output, zones=districts, overwrite=overwrite)
    return buildings, districts


def describe(buildings: gpd.GeoDataFrame, zones: gpd.GeoDataFrame | None) -> str:
    counts = buildings["dpm_class"].value_counts()
    lines = [f"Inspection priority of {len(buildings):,} buildings, not a verdict on any one:"]
    lines += [f"  {kind.label:<12}{counts.get(int(kind), 0):>10,}" for kind in CLASS_ORDER]
    if zones is not None:
        lines += ["", _zone_table(zones)]
    return "\n".join(lines)


def _zone_table(zones: gpd.GeoDataFrame) -> str:
    name = zone_name_column(zones)
    labels = zones[name] if name else range(1, len(zones) + 1)
    flagged = [kind for kind in CLASS_ORDER if 0 < kind <= DamageClass.VERY_LIKELY]
    columns = ["buildings", *(kind.name.lower() for kind in flagged), "not_assessed"]
    table = pd.DataFrame({"zone": [printable(str(label)) for label in labels]})
    for column in columns:
        table[column.replace("_", " ")] = zones[f"dpm_{column}"].to_numpy()
    shares = zones["dpm_share_not_assessed"].fillna(1)
    table["area not assessed"] = [f"{share:.0%}" for share in shares]
    worst = table.nlargest(_ZONES_SHOWN, [kind.label for kind in flagged] + ["buildings"])
    rest = len(table) - len(worst)
    return worst.to_string(index=False) + (
        f"\n{rest:,} more zones are in the file." if rest else ""
    )
