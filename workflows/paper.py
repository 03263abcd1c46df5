"""The method of Stephenson et al. 2021: train on a wide region, then score a smaller one.

    python workflows/paper.py [RASTERS] [--event TIME] [--aoi W,S,E,N] [--epochs N] [-o DIR]

With no arguments it runs on the simulated sample data. The published 20 epochs take several
minutes on a CPU; try --epochs 3 --pixels 4000 first.
"""

from pathlib import Path

import click
import xarray as xr

import dpm

SAMPLE = Path(__file__).parents[1] / "sample_data" / "coherence"


@click.command(help=__doc__)
@click.argument("rasters", default=str(SAMPLE))
@click.option("--event", default="2024-09-01", help="ISO date or time of the event.")
@click.option("--aoi", help="The area to score, if not all of it.")
@click.option("--epochs", type=int)
@click.option("--pixels", type=int, help="How many to train on.")
@click.option("-o", "--output", "out", default="out/paper", type=click.Path(path_type=Path))
def main(
    rasters: str, event: str, aoi: str | None, epochs: int | None, pixels: int | None, out: Path
) -> None:
    region = dpm.build_stack(rasters, out / "region.zarr")
    model = dpm.train(
        region, out / "model.safetensors", event=event, preset="paper", epochs=epochs, pixels=pixels
    )
    area = dpm.build_stack(rasters, out / "area.zarr", aoi=aoi) if aoi else region
    dpm.generate_map(area, model, out / "dpm.tif", event=event, series=out / "series.zarr")

    z = xr.open_zarr(out / "series.zarr")["z"]
    before, spanning = (float((each > 4).mean()) for each in (z[:-1], z[-1]))
    click.echo(f"z exceeds 4 in {before:.2%} of pixels before the event and {spanning:.2%} in it.")


if __name__ == "__main__":
    main()
