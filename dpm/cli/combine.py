import click

from dpm.cli import options


@click.command("combine")
@click.argument("maps", nargs=-1, required=True, metavar="MAP...")
@options.output("The merged GeoTIFF. Its classes and styles are written beside it.")
@options.overwrite
def command(maps: tuple[str, ...], output: str, overwrite: bool) -> None:
    """Merge maps of one event from different tracks."""
    import shlex

    from dpm.core.atomic import refuse_existing
    from dpm.pipeline.combine import combine_maps
    from dpm.products.geotiff import map_paths, write_map

    refuse_existing(map_paths(output), overwrite=overwrite)
    typed = shlex.join(["dpm", "combine", *maps, "-o", output])
    write_map(combine_maps(maps).assign_attrs(command=typed), output, overwrite=overwrite)
    click.echo(output)
