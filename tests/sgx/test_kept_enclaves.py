"""Which enclave a fleet's folder runs, with made-up images. Needs no SDK."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest

from pyteems import TeemsError
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._service.folder import Folder
from pyteems._service.kept_enclaves import KeptEnclaves
from pyteems._service.settings import Location, Settings
from pyteems._sgx.evidence import QuoteEvidence
from pyteems._sgx.image import parse_image
from pyteems._sgx.ladder import built_classes

NEW = Settings.new({"backend": "sgx", "clients": 8})
CREATED = replace(NEW, locations=(Location("localhost", "127.0.0.1", 1, "00" * 32),) * 2)
SIGSTRUCT = bytes.fromhex("06000000e10000000000010000000000").ljust(960, b"\0")


def build(folder, code, *heaps_mib):
    """As a build with the SDK leaves its folder. Returns each class's measurement."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "sgx-image.so").write_bytes(bytes(2048) + code)
    measurements = [hashlib.sha256(b"%b %d" % (code, heap)).digest() for heap in heaps_mib]
    for heap, measurement in zip(heaps_mib, measurements, strict=True):
        section = (64).to_bytes(8, "little") + SIGSTRUCT + measurement
        (folder / f"sgx-{heap}m-8t.signature").write_bytes(section)
    built_classes.cache_clear()
    return [measurement.hex() for measurement in measurements]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "fleet").mkdir()
    return Folder(tmp_path / "fleet")


def start(folder, settings=CREATED, *given):
    """The measurement that each server gets, and what the operator is told."""
    said = []
    enclaves = KeptEnclaves(folder, settings, given, said.append)
    enclaves.keep()
    return [parse_image(image).measurement for image in enclaves.images], "\n".join(said)


def released_manifest(folder, *measurements):
    """All that a folder of 0.1.0 knows of its enclaves."""
    quotes = [QuoteEvidence(bytes(112) + bytes.fromhex(it)).pack() for it in measurements]
    servers = [ServerEntry("host", 1 + n, bytes([n]) * 32, it) for n, it in enumerate(quotes)]
    folder.save_manifest(Manifest(NEW.params, tuple(servers)))


def test_a_new_size_class_and_a_rebuild_leave_a_fleet_on_its_enclave(built, folder):
    (made,) = build(built, b"first", 64)
    assert start(folder, NEW) == ([made] * 2, "")
    build(built, b"first", 16, 64)
    assert start(folder) == ([made] * 2, "")
    build(built, b"second", 64)
    running, said = start(folder)
    assert running == [made] * 2
    assert f"not this build's: {made}" in said


@pytest.mark.parametrize("name", ["", "sgx-image.so", "sgx-64m-8t.signature"])
def test_a_released_folder_adopts_its_enclave_once(built, folder, tmp_path, name):
    _, made = build(tmp_path / "old", b"first", 16, 64)
    build(built, b"second", 16, 64)
    released_manifest(folder, made, made)
    with pytest.raises(TeemsError, match=f"unharmed.*{made}.*--enclave"):
        start(folder)
    with pytest.raises(TeemsError, match="not this fleet's enclave"):
        start(folder, CREATED, built / name)
    assert start(folder, CREATED, tmp_path / "old" / name)[0] == [made] * 2
    folder.manifest_path.unlink()
    assert start(folder)[0] == [made] * 2


def test_servers_that_were_built_apart_each_get_their_own(built, folder, tmp_path):
    made = build(tmp_path / "a", b"first", 16) + build(tmp_path / "b", b"other", 16)
    build(built, b"second", 16)
    released_manifest(folder, *made)
    assert start(folder, CREATED, tmp_path / "b", tmp_path / "a")[0] == start(folder)[0] == made


def test_with_no_manifest_a_failure_blames_the_guess_and_nothing_is_kept(built, folder):
    with pytest.raises(TeemsError, match=r"keeps no enclave.*--enclave"):
        start(folder)
    build(built, b"second", 16)
    enclaves = KeptEnclaves(folder, CREATED, [built], print)
    assert "may be the wrong one" in str(enclaves.explained(TeemsError("it did not open")))
    assert not list(folder.path.iterdir())


def test_a_damaged_copy_is_mended_from_the_build_or_a_backup(built, folder, tmp_path):
    (made,) = build(built, b"first", 16)
    start(folder, NEW)
    (kept,) = folder.path.glob("enclave-*.so")
    whole = kept.read_bytes()
    kept.write_bytes(whole + b"!")
    assert start(folder) == ([made] * 2, f"{kept} is damaged.")
    assert kept.read_bytes() == whole
    backup = kept.rename(tmp_path / "backup.so")
    build(built, b"second", 16)
    with pytest.raises(TeemsError, match=made):
        start(folder)
    start(folder, CREATED, backup)
    assert kept.read_bytes() == whole


@pytest.mark.parametrize("text", ["", "[]", "[" * 9999, '{"measurements": [], "sha256": {}}'])
def test_a_damaged_record_is_written_again(built, folder, text):
    (made,) = build(built, b"first", 16)
    start(folder, NEW)
    build(built, b"second", 16)
    (folder.path / "enclave.json").write_text(text)
    running, said = start(folder)
    assert (running, "enclave.json is damaged" in said) == ([made] * 2, True)
    assert json.loads((folder.path / "enclave.json").read_text())["measurements"] == running


def test_a_newer_record_and_a_wrong_file_are_named(built, folder):
    build(built, b"first", 16)
    (folder.path / "enclave.json").write_text('{"version": 2}')
    with pytest.raises(TeemsError, match="version 2"):
        start(folder)
    for path, cause in [
        (folder.path / "enclave.json", "not a signed sgx enclave"),
        (folder.path / "absent.so", "cannot read"),
        (folder.path, "no signed enclave"),
    ]:
        with pytest.raises(TeemsError, match=cause):
            start(folder, CREATED, path)
    with pytest.raises(TeemsError, match="needs an SGX backend"):
        start(folder, replace(CREATED, backend="native"), built)
