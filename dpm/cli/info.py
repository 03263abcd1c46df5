import json
from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option
from dpm.cli.spelling import with_flags


@click.command("info")
@click.argument("stack")
@options.event
@option("--plot", "FILE", "Draw the timeline of pairs, as PNG, PDF or SVG.")
@options.as_json
@options.overwrite
def command(stack: str, as_json: bool, **settings: Any) -> None:
    """Check a stack before mapping.

    Shows its grid, pairs, gaps, coverage and the files left out, and with --event the event
    pair and history that a map will use.
    """
    info = dpm.stack_info(stack, **settings)
    click.echo(with_flags(json.dumps(info.to_dict(), indent=2) if as_json else str(info)))
