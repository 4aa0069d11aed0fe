"""`teems serve --tally`: the file that goes in, and the one that comes out."""

import asyncio
import csv
import re
import struct
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from pyteems import Client, Tally, TeemsError
from pyteems._cli import main
from pyteems._service.settings import Settings
from pyteems._service.tally_files import Releases, key_text, read_tally

PLAIN = "window = 3\nbound = 10\nrows = 4\n"
TALLY = Tally(3, 10, 4)


def release(epoch, *rows):
    packed = (struct.pack("<16sIiq", key, len(key) + 1, count, total) for key, count, total in rows)
    return struct.pack("<IIQ", 1, len(rows), epoch) + b"".join(packed)


def table(path):
    return pd.read_csv(path)[["epoch", "key", "count", "sum"]].values.tolist()


def written(tmp_path, text):
    (path := tmp_path / "tally.toml").write_bytes(text.encode())
    return path


def wait_for(condition, process):
    deadline = time.monotonic() + 90
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("flags", [[], ["--board", "--post-keep=300"]], ids=["mail", "board"])
def test_a_users_report_reaches_the_fleets_csv_file(flags, tmp_path):
    settings = written(tmp_path, PLAIN + 'keys = ["yes", "=1+1"]\ninsecure_exact = true')
    folder, serve = tmp_path / "fleet", [sys.executable, "-m", "pyteems", "serve", "--clients=4"]
    process = subprocess.Popen(
        [*serve, "--dir", folder, "--epoch-ms=50", "--tally", settings, *flags]
    )

    async def report():
        manifest = folder / "manifest.toml"
        with await Client.create(
            tmp_path / "ann", manifest, insecure_no_attestation=True
        ) as client:
            client.set_budget(epsilon=100, delta=1)
            async with client.online():
                # A busy machine may make a bundle late, and a report is sent only once.
                for _ in range(100):
                    client.report("=1+1", -99, insecure_exact=True)
                    await asyncio.sleep(0.5)
                    if any(count for *_, count, _ in table(folder / "tally.csv")):
                        return

    try:
        wait_for((folder / "tally.csv").exists, process)
        asyncio.run(report())
    finally:
        process.terminate()
        process.wait(60)
    rows = table(folder / "tally.csv")
    assert {tuple(row[1:]) for row in rows} == {("yes", 0, 0), ("'=1+1", 0, 0), ("'=1+1", 1, -10)}
    assert [row[0] for row in rows] == [3 * (1 + at // 2) for at in range(len(rows))]
    assert pd.read_csv(folder / "tally.csv")["insecure_exact"].all()


def test_the_tally_of_a_fleet_cannot_change():
    with_one, without = Settings.new({"tally": TALLY}), Settings.new({})
    saved = Settings.from_json(with_one.as_json())
    assert saved.reopened({}) == saved.reopened({"tally": TALLY}) == with_one
    for settings, cause in (with_one, "another tally"), (without, "no tally"):
        with pytest.raises(TeemsError, match=cause):
            settings.reopened({"tally": Tally(3, 10, 5)})


def test_the_manuals_file(tmp_path):
    page = (Path(__file__).parents[2] / "docs/tally.md").read_text()
    text = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    assert read_tally(written(tmp_path, text)).keys[2] == b"don't know"


def test_a_file_as_people_save_it(tmp_path):
    text = "\ufeff# Mine\r\nversion = 1\r\n\r\n[Tally]\r\nWindow = 3\r\nBOUND = 10\r\nrows = 4\r\n"
    assert read_tally(written(tmp_path, text)) == TALLY
    more = read_tally(written(tmp_path, PLAIN + "insecure-exact = true\nkeys = [1, 2]"))
    assert (more.insecure_exact, more.keys) == (True, (b"1", b"2"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "window is missing"),
        (PLAIN + "epsilon = 0,5", "line 4"),
        (PLAIN + "epsilom = 2", "no 'epsilom'"),
        (PLAIN + "Rows = 5", "two spellings"),
        (PLAIN + "version = 2", "version 2"),
        (PLAIN + 'keys = "yes, no"', "must be a list"),
        (PLAIN + "keys = [true]", "text or bytes"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_made(text, cause, tmp_path):
    words = ["serve", "--dir", tmp_path / "fleet", "--tally", written(tmp_path, text)]
    refused = CliRunner().invoke(main, list(map(str, words)))
    assert refused.exit_code == 1
    assert re.search(f"tally.toml.*{cause}", refused.stderr)
    assert not (tmp_path / "fleet").exists()


def test_keys_stay_text_and_stay_apart():
    assert [key_text(key.encode()) for key in ("yes", "déjà vu", "是")] == ["yes", "déjà vu", "是"]
    risky = [b"", b"=1+1", b"+1", b"-1", b"@A1", b"\t=1", b" =1", b"007", b"1e5", b"Jan 5", b"TRUE"]
    risky += [
        b"NA",
        b"'007",
        b"a;=1",
        b'a",=1',
        b"a\n=1",
        b"a\xff",
        b"a\\xff",
        b"a\0",
        b"a\xe2\x80\xae",
    ]
    texts = [key_text(key) for key in risky]
    assert len(set(texts)) == len(risky)
    for text in texts:
        assert text.isprintable()
        assert text[0] in "'a"
        assert [[text]] * 2 == [next(csv.reader([text], delimiter=each)) for each in ",;"]


def test_releases_survive_a_torn_line_a_spreadsheet_and_a_disk_that_refuses(tmp_path):
    said, path = [], tmp_path / "tally.csv"
    releases = Releases(tmp_path, TALLY, said.append)
    releases.record(release(3, (b"a", 60, -5)))
    path.write_bytes(path.read_bytes() + b"1,2026-01-01T00:00:00Z,6,torn,12")
    releases.record(release(9, (b"b", 70, 5)))
    assert table(path) == [[3, "a", 60, -5], [9, "b", 70, 5]]

    path.write_text("format;time\n")
    releases.record(release(12, (b"c", 80, 0)))
    assert [each.read_text() for each in tmp_path.glob("tally-*.csv")] == ["format;time\n"]
    assert table(path) == [[12, "c", 80, 0]]

    path.unlink()
    path.mkdir()
    for epoch in 15, 18:
        releases.record(release(epoch, (b"d", 90, 0)))
    path.rmdir()
    releases.record(b"")
    assert table(path) == [[15, "d", 90, 0], [18, "d", 90, 0]]
    assert len(said) == 2
