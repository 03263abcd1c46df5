"""Errors a user can act on. Each message names the file, the cause and the remedy."""


class DpmError(Exception):
    """Root of every error that the command line shows without a traceback."""


class InputError(DpmError, ValueError):
    """A file or an option cannot be used as given."""


class AmbiguousEventError(InputError):
    """The event cannot be placed before or after an acquisition."""


class OutputExistsError(DpmError, FileExistsError):
    """An output is already there and replacing it was not asked for."""


class OutputError(DpmError, OSError):
    """An output could not be written. Earlier outputs are untouched."""
