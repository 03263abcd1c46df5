import os
from typing import Any

import click

from dpm.cli import options
from dpm.cli.build_stack import stack_options
from dpm.cli.options import option
from dpm.cli.train import training_options


@click.command("run")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@options.event
@options.output("The folder for the stack, model, map, KMZ and report.", "DIR")
@options.method
@option("--model", "FILE", "Use this model instead of training one.")
@stack_options
@training_options
@options.computing
def command(output: str, **settings: Any) -> None:
    """From coherence files to a damage map and report.

    Does build-stack, train and generate-map in turn. INPUT is anything that build-stack takes.
    """
    from dpm.pipeline.run import MAP, REPORT, run

    run(output=output, command=options.command_line(), **settings)
    click.echo("\n".join(os.path.join(output, name) for name in (MAP, REPORT)))
