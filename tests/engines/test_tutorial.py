"""Follows docs/engines.md to the letter: its edits and its commands."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pyteems

PAGE = Path(__file__).parents[2] / "docs/engines.md"


def edit(file, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in (" ", sign))
        for sign in "-+"
    )
    assert file.read_text().count(old) == 1, old
    file.write_text(file.read_text().replace(old, new))


def run(line):
    command = [sys.executable, "-m", "pyteems", *shlex.split(line, comments=True)[1:]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == ("Exits with 1" in line), (line, done.stdout, done.stderr)
    return done


@pytest.mark.skipif(not shutil.which("valgrind"), reason="the tutorial needs valgrind")
def test_the_tutorial_leads_from_the_template_past_a_caught_leak_to_a_figure():
    source, caught = Path("mine.cpp"), []
    for kind, block in re.findall(r"^```(sh|diff)\n(.*?)^```", PAGE.read_text(), re.S | re.M):
        if kind == "diff":
            edit(source, block)
            continue
        for done in map(run, block.splitlines()):
            named = re.findall(r"mine\.cpp:(\d+)", done.stdout) if done.returncode else []
            caught += [source.read_text().splitlines()[int(line) - 1] for line in named]
    assert any("std::sort" in line for line in caught)
    assert Path("both/cpu-by-N.pdf").read_bytes().startswith(b"%PDF")

    source.unlink()
    results = pyteems.load("both")
    own, ours = (results[results["engine"] == name] for name in ("mine.cpp", "direct"))
    assert (own["step_census"] > 0).all()
    assert list(ours["step_census"]) == [0, 0]
    assert list(own["delivered"]) == list(ours["sent"])
