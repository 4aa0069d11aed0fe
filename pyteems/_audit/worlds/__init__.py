"""Two worlds that differ only in what honest users do must look the same to an adversary."""

import subprocess
import sys

from pyteems._audit.verdicts import demand


def check() -> str:
    """Plays the scripted cases and some random campaigns."""
    return _in_own_process("check")


def control() -> str:
    """Takes out one defence at a time."""
    return _in_own_process("control")


def check_board() -> str:
    """Plays random campaigns on the board."""
    return _in_own_process("check-board")


def control_board() -> str:
    """Gives the board's clients one bad habit at a time."""
    return _in_own_process("control-board")


def check_tally() -> str:
    """Plays random campaigns on the tally."""
    return _in_own_process("check-tally")


def control_tally() -> str:
    """Has the tally's clients send a report again."""
    return _in_own_process("control-tally")


def _in_own_process(part: str) -> str:
    # A world patches modules that the other checks use at the same time.
    command = [sys.executable, "-P", "-m", __name__, part]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    demand(done.returncode == 0, done.stderr.strip())
    return done.stdout.strip()
