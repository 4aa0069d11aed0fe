"""A home on a machine that is not ours: a full disk, an older SQLite."""

import json
import re
import resource
import subprocess
from pathlib import Path

import pytest
from served import ENVIRONMENT, TEEMS

import pyteems


def on_a_full_disk(home, *arguments):
    return subprocess.run(
        [*TEEMS, "user", *arguments, "--home", home],
        env=ENVIRONMENT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_home_on_a_full_disk_can_be_read_and_names_the_cause(fleet, was_killed):
    alice, bob = fleet.friends()
    alice.send("bob", "hello")
    fleet.run_until(bob.inbox)
    if not was_killed:
        bob.close()
    home = bob.copy_home()
    assert (home / "user.sqlite3-wal").exists() == was_killed
    listed = on_a_full_disk(home, "inbox", "--json")
    assert [letter["text"] for letter in json.loads(listed.stdout)] == ["hello"]
    refused = on_a_full_disk(home, "send", "alice", "hi")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "disk full" in refused.stderr


def test_no_sql_is_newer_than_the_sqlite_of_rhel_9():
    since_3_35 = re.compile(
        r"RETURNING|DROP COLUMN|MATERIALIZED|\) STRICT|unixepoch|->>|RIGHT JOIN|FULL (OUTER )?JOIN"
        r"|DISTINCT FROM|ON CONFLICT DO UPDATE|octet_length|unhex\(|concat(_ws)?\(.*FROM"
    )
    sources = [path.read_text() for path in Path(pyteems.__file__).parent.rglob("*.py")]
    with_sql = [source for source in sources if re.search("SELECT |INSERT |CREATE ", source)]
    assert len(with_sql) >= 3
    assert [found[0] for source in with_sql for found in since_3_35.finditer(source)] == []
