"""``dpm generate-map``."""

from typing import Any

import click

from dpm.cli import options


@click.command("generate-map")
@click.argument("stack")
@click.option("--model", metavar="FILE", help="From dpm train, or the authors' best_model.pth.")
@options.event
@options.output("The map to write, as dpm.tif. Classes and styles go beside it.")
@options.method
@click.option("--series", metavar="FILE.zarr", help="Also save every step's mean, σ and z.")
@options.transform("The transform of a .pth checkpoint.  [default: logit_squared]")
@click.option(
    "--scratch",
    metavar="DIR",
    help="A folder or URL for working files that every worker can reach.  "
    "[default: beside the output]",
)
@options.seed
@options.device
@options.scheduler
@options.overwrite
def command(stack: str, output: str, scheduler: str | None, **settings: Any) -> None:
    """Score the pair that spans an event, and write the map."""
    from dpm.core.graphs import connect
    from dpm.pipeline.mapping import generate_map

    with connect(scheduler):
        generate_map(stack, output=output, command=options.command_line(), **settings)
    click.echo(output)
