"""``dpm train``."""

from typing import Any

import click

from dpm.cli import options

training_options = options.together(
    click.option(
        "--preset",
        type=click.Choice(["default", "paper"], case_sensitive=False),
        default="default",
        help="paper is the published network and recipe. The next options change either.",
    ),
    click.option("--hidden-size", type=int, help="GRU units."),
    click.option("--layers", type=int, help="GRU layers."),
    click.option("--decoder-size", type=int, help="Units in each decoder layer."),
    click.option("--decoder-layers", type=int, help="Decoder layers."),
    options.transform("The scale on which coherence is forecast."),
    click.option("--epochs", type=int, help="Passes over the sampled pixels."),
    click.option("--batch-size", type=int, help="Pixels in each step."),
    click.option("--learning-rate", type=float, help="Adam's highest rate."),
    click.option(
        "--schedule",
        type=click.Choice(["constant", "one-cycle", "step"]),
        help="How the rate changes.",
    ),
    click.option("--clip-norm", type=float, help="The largest gradient norm."),
    click.option("--pixels", type=int, help="Pixels to sample from the stack."),
    click.option("--held-out", type=float, help="Share of them kept for validation."),
)


@click.command("train")
@click.argument("stack")
@options.output("The model to write, as model.safetensors.")
@options.event
@training_options
@options.seed
@options.device
@options.scheduler
@options.overwrite
def command(stack: str, output: str, scheduler: str | None, **settings: Any) -> None:
    """Fit the forecaster to the pairs before an event.

    Without --event or --pair every pair is used, to be ready for an event still to come.
    """
    from dpm.core.graphs import connect
    from dpm.pipeline.training import train

    with connect(scheduler):
        train(stack, output, **settings)
    click.echo(output)
