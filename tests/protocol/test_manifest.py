from dataclasses import replace

import pytest

from pyteems import Params, TeemsError
from pyteems._formats.manifest import Evidence, Manifest, ServerEntry

FIRST = ServerEntry("a.example", 7000, b"\1" * 32, Evidence("sgx", b"quote"))
MANIFEST = Manifest(Params(10, 2, backlog=4), (FIRST, ServerEntry("::1", 7001, b"\2" * 32)))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "manifest.toml"
    path.write_text(MANIFEST.dumps().replace("port", "Port"), "utf-8-sig", newline="\r\n")
    assert Manifest.load(path) == MANIFEST


def test_the_case_of_a_name_does_not_matter():
    text = MANIFEST.dumps().replace('"direct"', '"DIRECT"').replace('"sgx"', '"SGX"')
    assert text != MANIFEST.dumps()
    assert Manifest.loads(text) == MANIFEST


def test_the_hash_covers_parameters_and_keys_only():
    def with_first(**changes):
        return replace(MANIFEST, servers=(replace(FIRST, **changes), MANIFEST.servers[1])).digest

    assert with_first(host="b.example", port=1, evidence=Evidence()) == MANIFEST.digest
    assert with_first(key=b"\3" * 32) != MANIFEST.digest
    assert replace(MANIFEST, params=Params(11, 2, backlog=4)).digest != MANIFEST.digest


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "version 2"),
        ("servers = 2", "servers = 3", "lists 2 servers"),
        ("backlog", "baklog", "'backlog' is missing"),
        ("7001", "70000", "server 1: port"),
        ("0101", "01", "server 0: key"),
        ("[params]", "[params", "line"),
    ],
)
def test_a_fault_is_named(old, new, cause):
    with pytest.raises(TeemsError, match=cause):
        Manifest.loads(MANIFEST.dumps().replace(old, new))
