"""Words that several products share."""

import math
import re

import pandas as pd

from dpm.core.errors import for_users
from dpm.geo.longitudes import unwrapped
from dpm.sources.dates import Moment

CAVEAT = (
    "The map shows where the ground surface changed more than its history explains. "
    "Use it to decide where to look first. It has not been verified on the ground. "
    'Grey means "cannot tell", never "undamaged".'
)
# A word of a command, quoted or not, and in it the folders before a name.
_WORD = re.compile(r"(?:'[^']*'|\"[^\"]*\"|\S)+")
_FOLDERS = re.compile(r"^(['\"]?(?:-o|--[\w-]+=)?)(?=[\w.~/\\*])(?=.*[^\W\d]).*[/\\](?=[^/\\'])")


def printable(text: str) -> str:
    """Without control characters and undecodable bytes, which XML and UTF-8 cannot hold."""
    return "".join(c if c.isprintable() else " " for c in text)


def for_sending(command: str) -> str:
    """A command with files by their names alone, and without passwords."""
    return _WORD.sub(lambda word: _FOLDERS.sub(r"\1", word[0]), for_users(command))


def degrees(value: float, sides: str, decimals: int) -> str:
    value = round(float(unwrapped(value)), 9)
    return f"{abs(value):.{max(decimals, 0)}f}°" + (f" {sides[value < 0]}" if value else "")


def amount(value: float) -> str:
    """Two significant figures, or all the whole digits."""
    if value <= 0:
        return "0"
    text = f"{value:,.{max(0, 1 - math.floor(math.log10(value)))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    return "under 0.001%" if 0 < share < 1e-5 else f"{amount(100 * share)}%"


def spelt_day(moment: Moment) -> str:
    return f"{moment.day.day} {pd.Timestamp(moment.day).month_name()} {moment.day.year}"
