from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option


@click.command("generate-map")
@click.argument("stack")
@option("--model", "FILE", "From dpm train, or the authors' best_model.pth.")
@options.event
@options.output("The map to write, as dpm.tif. Classes and styles go beside it.")
@options.method
@option("--series", "FILE.zarr", "Also save every step's mean, σ and z.")
@options.transform("The transform of a .pth checkpoint.  [default: logit_squared]")
@option(
    "--scratch",
    "DIR",
    "A folder or URL for working files that every worker can reach.  [default: beside the map]",
)
@options.computing
def command(output: str, **settings: Any) -> None:
    """Score the pair that spans an event, and write the map."""
    dpm.generate_map(output=output, command=options.command_line(), **settings)
    click.echo(output)
