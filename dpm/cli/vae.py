import json
from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option

_model = click.argument("model")
_images = click.argument("images")
_grid = options.together(
    options.output("Picture to write, such as grid.png."),
    click.option("-n", type=click.IntRange(1, 64), default=8, help="Images along a side."),
    options.device,
    options.overwrite,
)
_settings = options.together(
    option("--config", "FILE", "TOML settings, which options override."),
    option("--channels", "LIST", "Of each convolution, as 16,32,64."),
    option("--kernels", "LIST", "As 7,5,3. Rows by columns is 3x2."),
    option("--strides", "LIST", "As 2,1,3x2. One value serves every layer."),
    option("--paddings", "LIST", "As 1x3,2x0,0."),
    option("--hidden", int, "Width of a dense layer before the latent; 0 for none."),
    click.option("--batch-norm/--no-batch-norm", default=None, help="After each convolution."),
    option("--latent", int, "Latent dimensions."),
    option("--likelihood", ["bernoulli", "gaussian"], "Of a pixel, given the latent."),
    option("--beta", float, "Weight of the KL term."),
    option("--epochs", int, "Passes over the images."),
    option("--batch-size", int, "Images in each step."),
    option("--learning-rate", float, "Adam's highest rate."),
    click.option("--schedule", help="one-cycle, step or constant."),
    option("--validation", float, "Share of the images held out."),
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
def train(images: str, output: str, config: str | None, overwrite: bool, **given: Any) -> None:
    """Train on IMAGES. Settings left out are chosen to suit the data.

    A model trained on a stack's pre-event pairs serves generate-map --method vae.
    """
    from dpm.core.atomic import refuse_existing

    refuse_existing([output], overwrite=overwrite)
    choices = {name: given.pop(name) for name in ("event", "pair", "device", "seed")}
    filed = dpm.vae.Settings.from_toml(config) if config else dpm.vae.Settings()
    model = dpm.vae.train(images, dpm.vae.Settings(**given).over(filed), **choices)
    dpm.vae.save_model(model, output, overwrite=overwrite)
    click.echo(output)


@command.command()
@options.together(_model, _images)
@option(
    "--importance-samples",
    click.IntRange(0, 100_000),
    "Also estimate the log-likelihood, from this many draws an image.",
    default=0,
)
@options.together(options.as_json, options.event, options.device, options.seed)
def evaluate(model: str, images: str, as_json: bool, device: str, **choices: Any) -> None:
    """Measure how well MODEL fits IMAGES.

    Reports the negative ELBO and its terms, in nats an image, and the MSE.
    """
    metrics = dpm.vae.evaluate(dpm.vae.load_model(model, device=device), images, **choices)
    values = {name: value for name, value in vars(metrics).items() if value is not None}
    table = "\n".join(f"{name:<16}{value:.6g}" for name, value in values.items())
    click.echo(json.dumps(values) if as_json else table)


@command.command()
@options.together(_model, _grid, options.seed)
def sample(**choices: Any) -> None:
    """Draw an n×n grid of new images."""
    _draw(dpm.vae.sample, **choices)


@command.command()
@options.together(_model, _images, _grid, options.event, options.seed)
def reconstruct(images: str, **choices: Any) -> None:
    """Draw n×n of IMAGES, each with its reconstruction on its right."""
    _draw(dpm.vae.reconstruct, source=images, **choices)


@command.command()
@options.together(_model, _grid)
def traverse(**choices: Any) -> None:
    """Draw what each latent dimension does, a row for each."""
    _draw(dpm.vae.traverse, **choices)


def _draw(make: Any, model: str, output: str, device: str, overwrite: bool, **choices: Any) -> None:
    grid = make(dpm.vae.load_model(model, device=device), **choices)
    dpm.vae.write_grid(grid, output, overwrite=overwrite)
    click.echo(output)
