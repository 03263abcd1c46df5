"""The one reader for tables that people type or save from a spreadsheet."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path
from typing import TextIO

import pandas as pd

from dpm.core.errors import InputError
from dpm.geo.layers import reading

DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 100
_MAX_HEADER = 1 << 14  # characters


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with reading(path, "or save it anew"), path.open(encoding="utf-8-sig") as file:
        try:
            if "\0" in file.read(_MAX_HEADER):  # as in UTF-16
                raise UnicodeError
            file.seek(0)
            yield file
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from None


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> pd.DataFrame | None:
    """The cells under the first row that ``is_header``, as text, indexed by line number.

    Title rows, empty rows and repeats of the header are dropped. None if there is no header.
    """
    with open_text(path) as file:
        lines = list(islice(iter(file.readline, ""), _MAX_TITLE_LINES))
        for (number, line), delimiter in product(enumerate(lines, 1), DELIMITERS):
            cells = next(
                csv.reader([line[:_MAX_HEADER]], delimiter=delimiter, skipinitialspace=True)
            )
            if is_header(header := [cell.strip() for cell in cells]):
                file.seek(0)
                for _ in range(number - 1):
                    file.readline()
                table = pd.read_csv(
                    file,
                    sep=delimiter,
                    header=None,
                    usecols=range(len(header)),
                    dtype=str,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
                kept = (table != "").any(axis=1) & (table != table.iloc[0]).any(axis=1)
                return table.set_axis(header, axis=1).set_axis(table.index + number)[kept.values]
    return None
