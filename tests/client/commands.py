"""`teems user` in this process."""

import subprocess

from click.testing import CliRunner

from pyteems._cli import main


def user(home, command, *arguments):
    words = [*command.split(), "--home", str(home), *map(str, arguments)]
    return CliRunner().invoke(main, ["user", *words])


def output(home, *arguments):
    result = user(home, *arguments)
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


def refusal(home, *arguments):
    result = user(home, *arguments)
    assert (result.exit_code, result.stdout) == (1, ""), result.output
    assert "error: " in result.stderr
    return result.stderr


def on_disk(home):
    """Every name and byte in a folder, read by another process so that no lock of ours drops."""
    return subprocess.run(["tar", "c", "-C", home, "."], capture_output=True, check=True).stdout
