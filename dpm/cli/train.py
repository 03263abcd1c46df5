from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option

training_options = options.together(
    option(
        "--preset",
        ["default", "paper"],
        "paper is the published network and recipe. The next options change either.",
        default="default",
    ),
    option("--hidden-size", int, "GRU units."),
    option("--layers", int, "GRU layers."),
    option("--decoder-size", int, "Units in each decoder layer."),
    option("--decoder-layers", int, "Decoder layers."),
    options.transform("The scale on which coherence is forecast."),
    option("--epochs", int, "Passes over the sampled pixels."),
    option("--batch-size", int, "Pixels in each step."),
    option("--learning-rate", float, "Adam's highest rate."),
    option("--schedule", ["constant", "one-cycle", "step"], "How the rate changes."),
    option("--clip-norm", float, "The largest gradient norm."),
    option("--pixels", int, "Pixels to sample from the stack."),
    option("--held-out", float, "Share of them kept for validation."),
)


@click.command("train")
@click.argument("stack")
@options.output("The model to write, as model.safetensors.")
@options.event
@training_options
@options.computing
def command(output: str, **settings: Any) -> None:
    """Fit the forecaster to the pairs before an event.

    Without --event or --pair every pair is used, to be ready for an event still to come.
    """
    dpm.train(output=output, **settings)
    click.echo(output)
