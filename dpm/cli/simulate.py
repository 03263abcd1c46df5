from typing import Any

import click

import dpm
from dpm.cli import options


def _size(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    rows, _, columns = text.lower().replace(",", "x").partition("x")
    try:
        return int(rows), int(columns or rows)
    except ValueError:
        raise click.BadParameter(f"{text!r} is no size. Write 256, or 256x512.") from None


@click.command("simulate")
@options.output("Folder to write into.", "DIR")
@click.option("--size", default="256", callback=_size, metavar="ROWS[xCOLUMNS]", help="In pixels.")
@click.option("--pairs", default=30, help="Consecutive pairs, counting the event pair.")
@click.option("--landscape", default="mixed", help="mixed, arid, farmland, forest or city.")
@click.option("--damage", default=0.12, help="Share of built-up pixels damaged, from 0 to 1.")
@click.option("--landslide", is_flag=True, help="Also damage a tongue of natural ground.")
@click.option("--storm", is_flag=True, help="Bad weather on the first image after the event.")
@click.option("--gaps", is_flag=True, help="Uneven pairs, missing strips and a long event pair.")
@click.option("--network", default=0, help="Add pairs that skip up to this many acquisitions.")
@click.option("--pairs-after", default=0, help="How many of the pairs follow the event pair.")
@click.option("--looks", default=16, help="Independent samples in each coherence estimate.")
@click.option("--track", default=0, help="Another track: same damage, other dates and speckle.")
@click.option("--eight-bit", is_flag=True, help="Store coherence as 1 to 255, with 0 missing.")
@options.seed
@options.overwrite
def command(output: str, eight_bit: bool, overwrite: bool, **settings: Any) -> None:
    """Simulate coherence rasters with known damage."""
    scene = dpm.simulate.Scene(**settings)
    click.echo(dpm.simulate.write_scene(scene, output, eight_bit=eight_bit, overwrite=overwrite))
