import click

import dpm
from dpm.cli import options


@click.command("combine")
@click.argument("maps", nargs=-1, required=True, metavar="MAP...")
@options.output("The merged GeoTIFF. Its classes and styles are written beside it.")
@options.overwrite
def command(maps: tuple[str, ...], output: str, overwrite: bool) -> None:
    """Merge maps of one event from different tracks."""
    from dpm.core.atomic import refuse_existing
    from dpm.products.geotiff import map_paths

    refuse_existing(map_paths(output), overwrite=overwrite)
    merged = dpm.combine_maps(maps).assign_attrs(command=options.command_line())
    dpm.write_map(merged, output, overwrite=overwrite)
    click.echo(output)
