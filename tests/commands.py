"""Running ``dpm`` as a user would."""

from click.testing import CliRunner

from dpm.cli import main


def succeeds(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def fails(*arguments):
    """The message of a command that must stop without a traceback."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0, result.output
    return result.stderr
