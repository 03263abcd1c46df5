from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option

_ZONES_SHOWN = 20


@click.command("buildings")
@click.argument("damage_map", metavar="MAP")
@click.argument("footprints")
@options.output("The scored buildings: .gpkg, .geojson or .csv.")
@option("--zones", "FILE", "Districts to add totals for.")
@option("--layer", "NAME", "The layer of FOOTPRINTS, if it has several.")
@option("--zones-layer", "NAME", "The layer of --zones, if it has several.")
@options.overwrite
def command(**settings: Any) -> None:
    """Rank buildings for inspection, with totals by district."""
    from dpm.products.buildings import CLASS_ORDER

    buildings, zones = dpm.rank_buildings(**settings)
    counts = buildings["dpm_class"].value_counts()
    click.echo(f"Inspection priority of {len(buildings):,} buildings, not a verdict on any one:")
    for kind in CLASS_ORDER:
        click.echo(f"  {kind.label:<12}{counts.get(int(kind), 0):>10,}")
    if zones is not None:
        click.echo(f"\n{_zone_table(zones)}")


def _zone_table(zones: Any) -> str:
    from dpm.products.building_files import zone_name_column
    from dpm.products.wording import printable

    name, flagged = zone_name_column(zones), ["very likely", "likely", "possible"]
    labels = zones[name] if name else range(1, len(zones) + 1)
    table = zones[[]].assign(zone=[printable(str(label)) for label in labels])
    for column in ("buildings", *flagged, "not assessed"):
        table[column] = zones[f"dpm_{column.replace(' ', '_')}"]
    table["area not assessed"] = zones["dpm_share_not_assessed"].fillna(1).map("{:.0%}".format)
    worst = table.nlargest(_ZONES_SHOWN, [*flagged, "buildings"]).to_string(index=False)
    rest = len(table) - _ZONES_SHOWN
    return worst + (f"\n{rest:,} more zones are in the file." if rest > 0 else "")
