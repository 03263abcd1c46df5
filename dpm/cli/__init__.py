"""The ``dpm`` command. Each subcommand parses its options and calls the Python API.

The API loads on first use, so that ``--help`` answers at once.
"""

import atexit
import gc
import importlib
import logging
import signal
import sys
from typing import Any

import click

from dpm.cli.spelling import refuse_repeats, with_flags
from dpm.core.errors import DpmError, for_users
from dpm.version import __version__

COMMANDS = ["run", "build-stack", "info", "train", "generate-map"]
COMMANDS += ["buildings", "plot", "combine", "evaluate", "simulate", "vae"]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"dpm.cli.{cmd_name.replace('-', '_')}").command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["dpm.arguments"] = list(args)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            refuse_repeats(command, ctx, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DpmError as error:
            raise click.ClickException(with_flags(str(error))) from error
        except OSError as error:
            if not error.filename:
                raise
            raise click.ClickException(for_users(f"{error.filename}: {error.strerror}.")) from error


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + with_flags(record.getMessage()), err=True)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, prog_name="dpm")
@click.pass_context
def main(context: click.Context) -> None:
    """Damage proxy maps from InSAR coherence.

    Start with: dpm run FOLDER --event 2024-03-03 -o out
    """
    log, handler = logging.getLogger("dpm"), _Stderr()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    context.call_on_close(lambda: log.removeHandler(handler))
    context.call_on_close(lambda: log.setLevel(level))


def start() -> None:
    """Run ``dpm`` as a process of its own."""
    # Imports make a million lasting objects, and collecting among them would double their time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # A job's time limit or a closed terminal then removes unfinished files, as Ctrl-C does.
    for ending in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    main(prog_name="dpm")
