import click

from dpm.cli import options


@click.command("buildings")
@click.argument("damage_map", metavar="MAP")
@click.argument("footprints")
@options.output("The scored buildings: .gpkg, .geojson or .csv.")
@click.option("--zones", metavar="FILE", help="Districts to add totals for.")
@click.option("--layer", metavar="NAME", help="The layer of FOOTPRINTS, if it has several.")
@click.option("--zones-layer", metavar="NAME", help="The layer of --zones, if it has several.")
@options.overwrite
def command(
    damage_map: str,
    footprints: str,
    output: str,
    zones: str | None,
    layer: str | None,
    zones_layer: str | None,
    overwrite: bool,
) -> None:
    """Rank buildings for inspection, with totals by district."""
    from dpm.pipeline.buildings import describe, rank_buildings

    buildings, districts = rank_buildings(
        damage_map,
        footprints,
        output,
        zones=zones,
        layer=layer,
        zones_layer=zones_layer,
        overwrite=overwrite,
    )
    click.echo(describe(buildings, districts))
