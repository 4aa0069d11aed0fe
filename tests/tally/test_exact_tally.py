"""The tally without noise, against pandas, and the tally as a notebook uses it."""

import random
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from pyteems import Params, Simulation, Tally, TallyRow, TeemsError, Topic, _core
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._formats.params import encode

EXACT = Tally(window=1, bound=100, rows=8, insecure_exact=True)
NO_MAIL = {"token_out": 0, "token_in": 0, "id_out": 0, "id_in": 0, "msg_size": 64}
# These differ only in their lengths, or where a shorter key keeps its length.
ALIKE = [
    *(fill * length for fill in (b"\0", b"\xff") for length in (1, 7, 8, 9, 15, 16)),
    *(b"", b"a", b"a\0", b"a" + bytes(14) + b"\x01", b"\xff" * 15 + b"\x0f"),
]


def by_pandas(reports, tally):
    table = pd.DataFrame([(key.hex(), value) for key, value in reports], columns=["key", "value"])
    totals = table["value"].clip(-tally.bound, tally.bound).groupby(table["key"])
    found = {
        bytes.fromhex(key): (count, total)
        for key, count, total in totals.agg(["count", "sum"]).itertuples()
    }
    return dict.fromkeys(tally.keys, (0, 0)) | found


def run_window(sim, rng, keys):
    params, reports = sim.params, []
    values = [0, 1, -1, params.tally.bound, -params.tally.bound - 1, 2**63 - 1, -(2**63)]
    epochs = [rng.randrange(params.tally.window) for _ in range(params.clients)]
    share = rng.choice([0, 0.5, 1, 1])
    for epoch in range(params.tally.window):
        for client in range(params.clients):
            if epochs[client] == epoch and rng.random() < share:
                value = rng.choice([rng.choice(values), rng.randint(-200, 200)])
                reports.append((keys[int(len(keys) * rng.random() ** 2)], value))
                sim.report(client, *reports[-1])
        sim.step()
    return reports


def check_fleet(params, rng, keys, backend="native"):
    """Returns how many rows were released."""
    released = 0
    with Simulation(params, backend=backend) as sim:
        for _ in range(2):
            expected = by_pandas(run_window(sim, rng, keys), params.tally)
            rows = sim.tally()
            counts = sorted((count for count, _ in expected.values()), reverse=True)
            assert [row.count for row in rows] == counts[: params.tally.rows]
            assert [(row.count, row.sum) for row in rows] == [expected[row.key] for row in rows]
            assert len({row.key for row in rows}) == len(rows)
            released += len(rows)
    return released


@pytest.mark.parametrize("simd", _core.available_simd())
def test_the_exact_tally_equals_pandas(simd, monkeypatch):
    monkeypatch.setenv("TEEMS_SIMD", simd)
    released = 0
    for number in range(16):
        rng = random.Random(f"{simd} {number}")
        many = [rng.randbytes(rng.randint(0, 16)) for _ in range(300)]
        poll = [f"answer {each}".encode() for each in range(rng.choice([1, 3, 300]))]
        keys = rng.choice([ALIKE, ALIKE[:1], many, poll])
        tally = Tally(
            window=rng.choice([1, 1, 3]),
            bound=rng.choice([0, 1, 100, 2**31 - 1]),
            rows=rng.choice([1, 5, 64, 2000]),
            keys=poll if keys is poll else (),
            insecure_exact=True,
        )
        sizes = rng.choice([1, 3, 63, 65, 1000]), rng.choice([1, 2, 3, 5, 8]), rng.choice([1, 3])
        params = Params(*sizes, backlog=rng.choice([0, 1]), tally=tally, **NO_MAIL)
        released += check_fleet(params, rng, keys)
    assert released > 100


def test_it_does_so_on_every_backend_and_with_threads_that_all_have_work(backend, monkeypatch):
    monkeypatch.setenv("TEEMS_CRYPTO", "openssl" if backend == "native" else "")
    rng, clients = random.Random(1), 40_000 if backend == "native" else 500
    params = Params(clients, 2, 2, tally=replace(EXACT, rows=40), **NO_MAIL)
    assert check_fleet(params, rng, [*ALIKE, *(b"%d" % each for each in range(999))], backend)


def test_the_manuals_example(capsys):
    page = (Path(__file__).parents[2] / "docs/tally.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    found = re.fullmatch(
        r"\[TallyRow\(key=b'key', count=(\d+), sum=(-?\d+)\)]\n", capsys.readouterr().out
    )
    assert abs(int(found[1]) - 600) < 100
    assert abs(int(found[2]) - 600 * 17) < 10_000


def test_it_runs_beside_the_other_channels_and_an_absent_clients_report_waits():
    topic, tally = Topic.new(), replace(EXACT, window=2)
    params = Params(9, 2, post_out=1, post_in=1, post_keep=1, follows=1, tally=tally)
    with Simulation(params) as sim:
        sim.follow(1, topic.reading_key)
        sim.post(0, topic.posting_key, b"post")
        sim.send(0, 1, b"mail")
        sim.report(0, "é", 5)
        sim.report(2, "e\u0301", 7)
        sim.set_online(2, False)
        sim.step()
        assert [each.body for each in sim.posts(1) + sim.inbox(1)] == [b"post", b"mail"]
        assert sim.tally() == []
        with pytest.raises(TeemsError, match="already made its one report"):
            sim.report(0, "again")
        sim.step()
        sim.set_online(2, True)
        sim.step()
        assert sim.tally() == [TallyRow("é".encode(), 1, 5)]
        sim.step()
        assert sim.tally() == [TallyRow("é".encode(), 1, 7)]


def test_the_network_sees_the_same_whatever_is_reported():
    def observed(key_of):
        with Simulation(Params(50, 3, tally=Tally(2, 10, 4, epsilon=9), **NO_MAIL)) as sim:
            for client in range(50) if key_of else ():
                sim.report(client, key_of(client), client)
            return [sim.step() or sim.observed() for _ in range(2)]

    idle = observed(None)
    assert idle == observed(lambda client: b"all") == observed(lambda client: b"%016d" % client)
    assert {frame.round for frame in idle[0]} == {"bundles", "mailboxes"}
    assert "tally_highest" in {frame.round for frame in idle[1]}


def test_every_field_is_in_the_manifests_hash():
    changes = {"window": 2, "bound": 99, "rows": 9, "epsilon": 1.000001, "delta": 1.00001e-6}
    tallies = [None, EXACT, replace(EXACT, insecure_exact=False)]
    tallies += [replace(EXACT, **{name: value}) for name, value in changes.items()]
    tallies += [replace(EXACT, keys=keys) for keys in (["a", "b"], ["b", "a"], ["ab", ""])]
    server = ServerEntry("localhost", 1, bytes(32))
    manifests = [Manifest(Params(4, 1, tally=tally), (server,)) for tally in tallies]
    assert len({manifest.digest for manifest in manifests}) == len(tallies)
    assert [Manifest.loads(manifest.dumps()) for manifest in manifests] == manifests
    assert len(encode(manifests[0].params)) == 48
    assert "tally" not in manifests[0].dumps()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"window": 0}, "window must be from 1"),
        ({"bound": 2**31}, "bound must be from 0"),
        ({"rows": 1.5}, "rows must be a whole number"),
        ({"epsilon": float("nan")}, "epsilon must be from"),
        ({"delta": 0}, "delta must be from"),
        ({"insecure_exact": "false"}, "true or false"),
        ({"keys": "yes"}, "must be a list"),
        ({"keys": ["é", "e\u0301"]}, "listed twice"),
        ({"keys": ["é" * 9]}, "at most 16 bytes"),
        ({"keys": map(str, range(10**9))}, "at most 4096 keys"),
    ],
)
def test_a_bad_tally_is_refused(change, cause):
    with pytest.raises(TeemsError, match=cause):
        replace(EXACT, **change)


@pytest.mark.parametrize(
    ("tally", "report", "cause"),
    [
        (None, (b"key",), "has no tally"),
        (EXACT, (bytes(17),), "at most 16 bytes"),
        (EXACT, (5,), "text or bytes"),
        (EXACT, (b"key", 0.5), "whole number"),
        (replace(EXACT, keys=["yes", "no"]), ("Yes",), "which has 'yes', 'no'"),
    ],
)
def test_a_bad_report_is_refused_at_once(tally, report, cause):
    with Simulation(Params(2, 1, tally=tally)) as sim, pytest.raises(TeemsError, match=cause):
        sim.report(0, *report)
