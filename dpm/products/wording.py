"""Words that several products share."""

import re

from dpm.core.errors import for_users
from dpm.geo.longitudes import unwrapped

CAVEAT = (
    "The map shows where the ground surface changed more than its history explains. "
    "Use it to decide where to look first. It has not been verified on the ground. "
    'Grey means "cannot tell", never "undamaged".'
)
# A word of a command, quoted or not, and in it the folders before a name.
_WORD = re.compile(r"(?:'[^']*'|\S)+")
_FOLDERS = re.compile(r"^('?(?:-o|--[\w-]+=)?)(?=[\w.~/\\*])(?=.*[^\W\d]).*[/\\](?=[^/\\'])")


def printable(text: str) -> str:
    """Without control characters and undecodable bytes, which XML and UTF-8 cannot hold."""
    return "".join(c if c.isprintable() else " " for c in text)


def for_sending(command: str) -> str:
    """A command with files by their names alone, and without passwords."""
    return _WORD.sub(lambda word: _FOLDERS.sub(r"\1", word[0]), for_users(command))


def degrees(value: float, sides: str, decimals: int) -> str:
    value = round(float(unwrapped(value)), 9)
    return f"{abs(value):.{max(decimals, 0)}f}°" + (f" {sides[value < 0]}" if value else "")
