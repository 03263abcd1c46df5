"""Options that several commands share."""

import shlex
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def output(help: str, metavar: str = "FILE") -> Decorator:
    return click.option("-o", "--output", required=True, metavar=metavar, help=help)


def together(*options: Decorator) -> Decorator:
    """One decorator that adds all ``options``, in the order given."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


overwrite = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Same seed, same result."
)
device = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the workers of this dask scheduler."
)
event = together(
    click.option(
        "--event",
        metavar="TIME",
        help="ISO date or time of the event, UTC unless it has an offset.",
    ),
    click.option(
        "--pair", metavar="START_END", help="Name the event pair outright, as 20240211_20240306."
    ),
)
method = click.option(
    "--method",
    type=click.Choice(["gru", "ccd", "history", "vae"], case_sensitive=False),
    default="gru",
    help="gru forecasts each pixel; ccd compares with the previous pair, history with the "
    "pixel's mean and σ, vae with a reconstruction.",
)


def transform(help: str) -> Decorator:
    choices = click.Choice(["fisher", "logit_squared", "logit"], case_sensitive=False)
    return click.option("--transform", type=choices, help=help)


def command_line() -> str:
    """What the user typed, for the record."""
    return shlex.join(["dpm", *click.get_current_context().meta["dpm.arguments"]])
