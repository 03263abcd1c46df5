"""Train a VAE on pre-event coherence, look at what it learnt, and map damage with it.

    python workflows/vae.py [RASTERS] [--event TIME] [-o DIR]

With no arguments it runs on the simulated sample data.
"""

from pathlib import Path

import click

from dpm import build_stack, generate_map, vae

SAMPLE = Path(__file__).parents[1] / "sample_data" / "coherence"


@click.command(help=__doc__)
@click.argument("rasters", default=str(SAMPLE))
@click.option("--event", default="2024-09-01", help="ISO date or time of the event.")
@click.option("-o", "--output", "out", default="out/vae", type=click.Path(path_type=Path))
def main(rasters: str, event: str, out: Path) -> None:
    stack = out / "stack.zarr"
    build_stack(rasters, stack)

    model = vae.train(stack, event=event)
    vae.save_model(model, out / "vae.safetensors")
    click.echo(vae.evaluate(model, stack, event=event))

    vae.write_grid(vae.reconstruct(model, stack, event=event), out / "reconstructions.png")
    vae.write_grid(vae.sample(model), out / "samples.png")
    vae.write_grid(vae.traverse(model), out / "traversal.png")

    generate_map(stack, model, out / "dpm.tif", event=event, method="vae")
    click.echo(f"Open {out / 'dpm.tif'} in QGIS.")


if __name__ == "__main__":
    main()
