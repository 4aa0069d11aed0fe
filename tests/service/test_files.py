"""The one reader, TOML loader and lock that everything else uses."""

import errno
import fcntl
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from pyteems import TeemsError
from pyteems._files import NoLocksError, locked, read_bounded
from pyteems._formats.manifest import Manifest
from pyteems._formats.toml import parse_toml

DOTS = ".a" * 20_000


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


def test_what_is_no_file_is_refused_by_name(fifo, tmp_path):
    for path, cause in [
        ("/dev/zero", "is a device"),
        (fifo, "nothing was written"),
        (tmp_path, "Is a directory"),
        (tmp_path / "absent", "No such file"),
    ]:
        with pytest.raises(TeemsError, match=f"{path}.*{cause}"):
            Manifest.load(path)


def test_a_pipe_is_read_to_its_end_or_to_the_limit():
    with subprocess.Popen(
        ["sh", "-c", "echo a; sleep 1.2; echo b"], stdout=subprocess.PIPE
    ) as slow:
        assert read_bounded(Path(f"/dev/fd/{slow.stdout.fileno()}"), 4) == b"a\nb\n"
    with (
        subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless,
        pytest.raises(TeemsError, match="over the limit of 1 MiB"),
    ):
        read_bounded(Path(f"/dev/fd/{endless.stdout.fileno()}"), 2**20)


def test_a_file_may_reach_the_limit_but_not_pass_it(tmp_path):
    (tmp_path / "file").write_bytes(b"1234")
    assert read_bounded(tmp_path / "file", 4) == b"1234"
    with pytest.raises(TeemsError, match="over the limit"):
        read_bounded(tmp_path / "file", 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"version = 1\na{DOTS} = 1", r"more than 8 parts \(at line 2\)"),
        (f"[a{DOTS}]", "8 parts"),
        (f"x = {{a{DOTS} = 1}}", "8 parts"),
        ("a" + ' . \'#\' .\t"\\""' * 9_000 + " = 1", "8 parts"),
        (f"x = \"\"\"a\"\"\"\"\ny = '''\\''''\na{DOTS} = 1", r"8 parts \(at line 3\)"),
        ("x = 0x" + "f" * 5_000, "256 characters"),
        ("".join(f"[t{number}]\n" for number in range(100_001)), "200,000"),
        ("x = " + "[" * 5_000, "nests too deeply"),
        ('x = "' + '\\"' * 100_000, "Unterminated string"),
    ],
    ids=range(9),
)
def test_costly_toml_is_refused_before_it_is_parsed(text, cause):
    with pytest.raises(TeemsError, match=cause):
        Manifest.loads(text)


def test_dots_in_strings_comments_and_numbers_are_no_keys():
    text = f"""# a{DOTS}
    basic = "\\"a{DOTS}"
    literal = 'a{DOTS}\\'
    long = '''\n''a{DOTS}'''
    numbers = [{"1.5, " * 20}]
    """
    assert parse_toml(text) == tomllib.loads(text)


def refuse(code):
    def call(*_):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.parametrize("flock", [fcntl.flock, refuse(errno.ENOSYS), refuse(errno.ENOLCK)])
def test_a_lock_excludes_others_with_or_without_flock(tmp_path, monkeypatch, flock):
    monkeypatch.setattr(fcntl, "flock", flock)
    path = tmp_path / "lock"
    for first, second in [(False, False), (False, True), (True, False)]:
        with (
            locked(path, shared=first),
            pytest.raises(BlockingIOError),
            locked(path, shared=second, wait_seconds=0.03),
        ):
            pass
    with locked(path, shared=True), locked(path, shared=True):
        pass


def test_a_file_system_without_any_lock_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refuse(errno.ENOSYS))
    monkeypatch.setattr(fcntl, "fcntl", refuse(errno.ENOSYS))
    with pytest.raises(NoLocksError, match=f"{tmp_path} has no locks"), locked(tmp_path / "lock"):
        pass
