import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build/test"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The prefix of libteems, installed from the build that `make test` made and then moved."""
    folder = tmp_path_factory.mktemp("libteems")
    command = ["cmake", "--install", BUILD, "--component", "libteems", "--prefix", folder / "first"]
    subprocess.run(command, check=True)
    return (folder / "first").rename(folder / "moved")
