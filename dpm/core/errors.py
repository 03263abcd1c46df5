"""Errors a user can act on. Each message names the file, the cause and the remedy.

Messages name options as Python keywords in backticks, such as `aoi` or `overwrite=True`. The
command line respells those as its flags.
"""

import errno
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_PASSWORD = re.compile(r"(://[^\s/:@]*:)(?:(?!\s\S*\w://).)*@")  # to the URL's last @
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\",)]*")  # where a signed URL has its token
_STAGING = re.compile(r"\.dpm-writing-[^/\\]+[/\\]\w+[/\\]")


def for_users(text: str) -> str:
    """``text`` without the secrets of URLs, and with files named by where they will end up."""
    return _STAGING.sub("", _QUERY.sub(r"\1***", _PASSWORD.sub(r"\1***@", text)))


class DpmError(Exception):
    """Root of every error that the command line shows without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(for_users(message))

    def __reduce__(self) -> tuple[type, tuple]:
        # A dask worker sends the causes along, and a bare Exception if one of them, such as
        # GDAL's, cannot be pickled. The message already tells the cause.
        self.__cause__ = self.__context__ = None
        return type(self), self.args


class InputError(DpmError, ValueError):
    """A file or an option cannot be used as given."""


class AmbiguousEventError(InputError):
    """The event cannot be placed before or after an acquisition."""


class OutputExistsError(DpmError, FileExistsError):
    """An output is already there and replacing it was not asked for."""


class OutputError(DpmError, OSError):
    """An output could not be written. Earlier outputs are untouched."""


def check_choice(keyword: str, value: object, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise InputError(f"`{keyword}` must be one of {', '.join(choices)}, not {value!r}.")


@contextmanager
def writing(name: object, errors: type[Exception] = OSError) -> Iterator[None]:
    """Blame the output ``name`` for ``errors``. The block must do nothing but write it."""
    try:
        yield
    except DpmError:
        raise
    except errors as error:
        full = getattr(error, "errno", None) in NO_SPACE
        raise OutputError(
            f"Cannot write to {name}: {getattr(error, 'strerror', None) or error}. Check "
            f"{'free space' if full else 'the path and your access to it'}; nothing was lost."
        ) from error
