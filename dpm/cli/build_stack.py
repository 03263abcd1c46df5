from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option

_ESTIMATORS = ["unfiltered", "filtered", "phase-linked"]

stack_options = options.together(
    option("--aoi", "W,S,E,N|FILE", "Cut to a box in degrees, or to a vector file's polygons."),
    option("--mask", "FILE", "Keep a raster's non-zero pixels, or the inside of polygons."),
    option("--crs", "CRS", "Grid CRS, as EPSG:32611.  [default: that of most inputs]"),
    option("--resolution", float, "Pixel size in the CRS's unit.  [default: that of most inputs]"),
    option("--track", "TRACK", "Use only this track."),
    option("--direction", ["ascending", "descending"], "Use only this orbit direction."),
    option("--polarisation --polarization", "POL", "Use only this polarisation, as VV."),
    option("--estimator", _ESTIMATORS, "Use only this kind of coherence."),
    click.option(
        "--producer-masks/--no-producer-masks",
        default=True,
        help="Apply the water, layover and shadow masks that came with the coherence.",
    ),
    option("--exclude", "GLOB", "Leave out matching files. May be repeated.", multiple=True),
    option("--dates", "FILE", "The acquisition dates of a .npy input."),
    option("--like", "RASTER", "Take the grid of input without a CRS, such as a .npy, from it."),
    option("--variable", "NAME", "The coherence variable of a netCDF or Zarr cube."),
    option(
        "--first-day",
        click.IntRange(0, 1),
        "The number of 1 January in GMTSAR folder names, where no file shows it.",
    ),
    option(
        "--full-scale",
        float,
        "The stored value that means a coherence of 1.  [default: 255 in 8-bit files, else 1]",
    ),
)


@click.command("build-stack")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@options.output("The stack to write: a path or an fsspec URL.", "STACK")
@stack_options
@click.option("--append", is_flag=True, help="Add new pairs to the stack, keeping its own.")
@options.scheduler
@options.overwrite
def command(**settings: Any) -> None:
    """Align coherence files into one stack.

    INPUT is a folder, file or glob of products from HyP3, LiCSAR, GAMMA, dolphin, ISCE2,
    MintPy, ARIA, NISAR, SNAP or GMTSAR; of rasters with two dates in their names; a netCDF,
    Zarr or .npy cube; or a CSV manifest with the columns path,start,end.
    """
    dpm.build_stack(**settings)
