"""Options that several commands share."""

import shlex
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option(flags: str, takes: Any, help: str, **more: Any) -> Decorator:
    """``takes`` is a type, a list of choices, or the word that stands for a text in the help."""
    takes = click.Choice(takes, case_sensitive=False) if isinstance(takes, list) else takes
    more["metavar" if isinstance(takes, str) else "type"] = takes
    return click.option(*flags.split(), help=help, **more)


def output(help: str, takes: str = "FILE") -> Decorator:
    return option("-o --output", takes, help, required=True)


def transform(help: str) -> Decorator:
    return option("--transform", ["fisher", "logit_squared", "logit"], help)


def together(*options: Decorator) -> Decorator:
    """One decorator that adds all ``options``, in the order given."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(options):
            function = each(function)
        return function

    return decorate


def scheduler(command: Callable[..., None]) -> Callable[..., None]:
    @option("--scheduler", "ADDRESS", "Run on the workers of this dask scheduler.")
    @wraps(command)
    def connected(scheduler: str | None, **settings: Any) -> None:
        from dpm.core.graphs import connect

        with connect(scheduler):
            command(**settings)

    return connected


def command_line() -> str:
    """What the user typed, for the record."""
    return shlex.join(["dpm", *click.get_current_context().meta["dpm.arguments"]])


overwrite = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = option("--seed", click.IntRange(0, 2**32 - 1), "Same seed, same result.", default=0)
device = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
computing = together(seed, device, scheduler, overwrite)
event = together(
    option("--event", "TIME", "ISO date or time of the event, UTC unless it has an offset."),
    option("--pair", "START_END", "Name the event pair outright, as 20240211_20240306."),
)
method = option(
    "--method",
    ["gru", "ccd", "history", "vae"],
    "gru forecasts each pixel; ccd compares with the previous pair, history with the "
    "pixel's mean and σ, vae with a reconstruction.",
    default="gru",
)
