"""`teems --help`, and completion in a real shell."""

import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyteems import _cli


def test_help_lists_each_command_once_under_its_readers():
    text = CliRunner().invoke(_cli.main, ["--help"]).stdout
    sections = {
        title: re.findall(r"^  (\S+)", lines, re.MULTILINE)
        for title, lines in re.findall(r"^For (.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    }
    assert "repro" in sections["researchers"]
    assert "serve" in sections["people who run the messenger"]
    assert "user" in sections["people who use it"]
    modules = [module.name for module in pkgutil.iter_modules(_cli.__path__)]
    commands = [name.replace("_", "-") for name in modules if not re.match("_|.*_(?!test)", name)]
    assert sorted(name for names in sections.values() for name in names) == sorted(commands)


@pytest.mark.parametrize(
    ("words", "offered"),
    [("re", "repro replay"), ("user un", "unblock"), ("user sync --acc", "--accept-rollback")],
)
def test_bash_completes_with_the_line_from_the_manual(words, offered):
    manual = (Path(__file__).parents[2] / "docs/install.md").read_text()
    (line,) = re.findall(r"`(eval .*bash_source.*)`", manual)
    script = f"""{line}
        COMP_WORDS=(teems {words}); COMP_CWORD={len(words.split())}
        _teems_completion teems; echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], env={"PATH": path}, capture_output=True)
    assert offered in done.stdout.decode(), done.stderr
