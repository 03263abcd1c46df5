"""Where the command line differs from the Python API: how options are spelt, and given."""

import re
import shlex
from collections import Counter

import click

# Not inside a word, so that a file with backticks in its name keeps it.
_KEYWORD = re.compile(r"(?<![\w/])`(dpm\.[a-z_.]+|[a-z_]+)(?:='?([^`]*?)'?)?`(?![\w/]|\.\w)")


def with_flags(message: str) -> str:
    """`full_scale=100` as --full-scale 100, and `dpm.build_stack` as dpm build-stack."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        if name.startswith("dpm."):
            return name.replace(".", " ")
        if len(name) == 1:
            return f"-{name}"
        if value in (None, "True", "False"):
            return f"--no-{name}" if value == "False" else f"--{name}"
        return f"--{name} {shlex.quote(value)}"

    return _KEYWORD.sub(flag, message)


def refuse_repeats(command: click.Command, parent: click.Context, arguments: list[str]) -> None:
    """Of an option given twice, click would keep the last value and drop the first unsaid."""
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(given).items():
        single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if single and count > 1:
            raise click.UsageError(f"{option.opts[-1]} is given {count} times. Give it once.")
    if isinstance(command, click.Group) and rest and rest[0] in command.commands:
        refuse_repeats(command.commands[rest[0]], context, rest[1:])
