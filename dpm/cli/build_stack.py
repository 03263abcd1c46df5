"""``dpm build-stack``."""

from typing import Any

import click

from dpm.cli import options

stack_options = options.together(
    click.option(
        "--aoi",
        metavar="W,S,E,N|FILE",
        help="Cut to a box in degrees, or to a vector file's polygons.",
    ),
    click.option(
        "--mask", metavar="FILE", help="Keep a raster's non-zero pixels, or the inside of polygons."
    ),
    click.option(
        "--crs", metavar="CRS", help="Grid CRS, as EPSG:32611.  [default: that of most inputs]"
    ),
    click.option(
        "--resolution",
        type=float,
        help="Pixel size in the CRS's unit.  [default: that of most inputs]",
    ),
    click.option("--track", metavar="TRACK", help="Use only this track."),
    click.option(
        "--direction",
        type=click.Choice(["ascending", "descending"], case_sensitive=False),
        help="Use only this orbit direction.",
    ),
    click.option(
        "--polarisation",
        "--polarization",
        "polarisation",
        metavar="POL",
        help="Use only this polarisation, as VV.",
    ),
    click.option(
        "--estimator",
        type=click.Choice(["unfiltered", "filtered", "phase-linked"], case_sensitive=False),
        help="Use only this kind of coherence.",
    ),
    click.option(
        "--producer-masks/--no-producer-masks",
        default=True,
        help="Apply the water, layover and shadow masks that came with the coherence.",
    ),
    click.option(
        "--exclude",
        multiple=True,
        metavar="GLOB",
        help="Leave out matching files. May be repeated.",
    ),
    click.option("--dates", metavar="FILE", help="The acquisition dates of a .npy input."),
    click.option(
        "--like",
        metavar="RASTER",
        help="Take the grid of a .npy, or other input without a CRS, from this raster.",
    ),
    click.option(
        "--variable", metavar="NAME", help="The coherence variable of a netCDF or Zarr cube."
    ),
    click.option(
        "--first-day",
        type=click.IntRange(0, 1),
        help="The number of 1 January in GMTSAR folder names, where no file shows it.",
    ),
    click.option(
        "--full-scale",
        type=float,
        help="The stored value that means a coherence of 1.  [default: 255 in 8-bit files, else 1]",
    ),
)


@click.command("build-stack")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@options.output("The stack to write: a path or an fsspec URL.", "STACK")
@stack_options
@click.option(
    "--append", is_flag=True, help="Add new pairs to the stack, leaving the rest as it is."
)
@options.scheduler
@options.overwrite
def command(inputs: tuple[str, ...], output: str, scheduler: str | None, **settings: Any) -> None:
    """Align coherence files into one stack.

    INPUT is a folder, file or glob of products from HyP3, LiCSAR, GAMMA, dolphin, ISCE2,
    MintPy, ARIA, NISAR, SNAP or GMTSAR; of rasters with two dates in their names; a netCDF,
    Zarr or .npy cube; or a CSV manifest with the columns path,start,end.
    """
    from dpm.core.graphs import connect
    from dpm.pipeline.build import build_stack

    with connect(scheduler):
        build_stack(inputs, output, **settings)
