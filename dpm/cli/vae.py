"""``dpm vae``."""

from typing import Any

import click

from dpm.cli import options

_model = click.argument("model")
_images = click.argument("images")
_grid = options.together(
    options.output("Picture to write, such as grid.png."),
    click.option("-n", type=click.IntRange(1, 64), default=8, help="Images along a side."),
    options.device,
    options.overwrite,
)
_settings = options.together(
    click.option("--config", metavar="FILE", help="TOML settings, which options override."),
    click.option("--channels", metavar="LIST", help="Of each convolution, as 16,32,64."),
    click.option("--kernels", metavar="LIST", help="As 7,5,3. Rows by columns is 3x2."),
    click.option("--strides", metavar="LIST", help="As 2,1,3x2. One value serves every layer."),
    click.option("--paddings", metavar="LIST", help="As 1x3,2x0,0."),
    click.option(
        "--hidden", type=int, help="Width of a dense layer before the latent; 0 for none."
    ),
    click.option("--batch-norm/--no-batch-norm", default=None, help="After each convolution."),
    click.option("--latent", type=int, help="Latent dimensions."),
    click.option(
        "--likelihood",
        type=click.Choice(["bernoulli", "gaussian"]),
        help="Of a pixel, given the latent.",
    ),
    click.option("--beta", type=float, help="Weight of the KL term."),
    click.option("--epochs", type=int, help="Passes over the images."),
    click.option("--batch-size", type=int, help="Images in each step."),
    click.option("--learning-rate", type=float, help="Adam's highest rate."),
    click.option("--schedule", help="one-cycle, step or constant."),
    click.option("--validation", type=float, help="Share of the images held out."),
)


@click.group("vae")
def command() -> None:
    """Train and inspect a variational autoencoder.

    IMAGES is a folder of pictures, a .npy array, an IDX file, a CIFAR-10 binary batch, a folder
    of such IDX files or batches, or a stack.
    """


@command.command()
@_images
@options.output("Model file to write.")
@options.together(_settings, options.event, options.device, options.seed, options.overwrite)
def train(
    images: str,
    output: str,
    config: str | None,
    event: str | None,
    pair: str | None,
    device: str,
    seed: int,
    overwrite: bool,
    **given: Any,
) -> None:
    """Train on IMAGES. Settings left out are chosen to suit the data.

    A model trained on a stack's pre-event pairs serves generate-map --method vae.
    """
    from dpm import vae
    from dpm.core.atomic import refuse_existing

    refuse_existing([output], overwrite=overwrite)
    settings = vae.Settings(**given).over(
        vae.Settings.from_toml(config) if config else vae.Settings()
    )
    model = vae.train(images, settings, event=event, pair=pair, device=device, seed=seed)
    vae.save_model(model, output, overwrite=overwrite)
    click.echo(output)


@command.command()
@options.together(_model, _images)
@click.option(
    "--importance-samples",
    type=click.IntRange(0, 100_000),
    default=0,
    help="Also estimate the log-likelihood, from this many draws an image.",
)
@options.together(options.as_json, options.event, options.device, options.seed)
def evaluate(model: str, images: str, as_json: bool, device: str, **choices: Any) -> None:
    """Measure how well MODEL fits IMAGES.

    Reports the negative ELBO and its terms, in nats an image, and the MSE.
    """
    import json

    from dpm import vae

    metrics = vae.evaluate(vae.load_model(model, device=device), images, **choices)
    values = {name: value for name, value in vars(metrics).items() if value is not None}
    table = "\n".join(f"{name:<16}{value:.6g}" for name, value in values.items())
    click.echo(json.dumps(values) if as_json else table)


@command.command()
@options.together(_model, _grid, options.seed)
def sample(model: str, output: str, n: int, device: str, overwrite: bool, seed: int) -> None:
    """Draw an n×n grid of new images."""
    from dpm import vae

    grid = vae.sample(vae.load_model(model, device=device), n, seed=seed)
    vae.write_grid(grid, output, overwrite=overwrite)
    click.echo(output)


@command.command()
@options.together(_model, _images, _grid, options.event, options.seed)
def reconstruct(
    model: str, images: str, output: str, device: str, overwrite: bool, **choices: Any
) -> None:
    """Draw n×n of IMAGES, each with its reconstruction on its right."""
    from dpm import vae

    grid = vae.reconstruct(vae.load_model(model, device=device), images, **choices)
    vae.write_grid(grid, output, overwrite=overwrite)
    click.echo(output)


@command.command()
@options.together(_model, _grid)
def traverse(model: str, output: str, n: int, device: str, overwrite: bool) -> None:
    """Draw what each latent dimension does, a row for each."""
    from dpm import vae

    grid = vae.traverse(vae.load_model(model, device=device), n)
    vae.write_grid(grid, output, overwrite=overwrite)
    click.echo(output)
