"""Replays against a plain model that walks through the epochs one by one."""

import json
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from trace_support import bursts, teems, write

import pyteems
from pyteems._formats.histogram import parse_histogram


def model(rows, epoch_ms, channel, out, room, cycle):
    """For each message in order of time its epoch or None, the number delivered, and the rows."""
    rows = sorted(rows, key=lambda row: row[2])
    written = [(time - rows[0][2]) * 1000 // epoch_ms for *_, time in rows]
    senders = defaultdict(list)
    for sender, receiver, _ in rows:
        if sender not in senders[receiver]:
            senders[receiver].append(sender)
    rank = [senders[receiver].index(sender) for sender, receiver, _ in rows]
    waiting = [n for n in range(len(rows)) if channel == "id" or rank[n] < room * cycle]
    left, delivered, epoch = [None] * len(rows), 0, -1
    while waiting:
        epoch, batch = max(epoch + 1, written[waiting[0]]), []
        for n in [n for n in waiting if written[n] <= epoch]:
            has_slot = sum(sender == rows[n][0] for sender, _ in batch) < out
            has_token = rank[n] % cycle == epoch % cycle and rows[n][:2] not in batch
            if has_slot and (channel == "id" or has_token):
                batch.append(rows[n][:2])
                left[n] = epoch
                waiting.remove(n)
        delivered += sum(min(k, room) for k in Counter(to for _, to in batch).values())
    return left, delivered, rows


@pytest.mark.parametrize("channel", ["id", "token"])
@pytest.mark.parametrize("seed", range(12))
def test_a_replay_equals_the_model(seed, channel):
    draws = random.Random(seed)
    epoch_ms, servers = draws.choice([300, 1000, 7000]), draws.randint(1, 3)
    out, room, cycle = (draws.randint(1, 3) for _ in range(3))
    settings = {f"{channel}_out": out, f"{channel}_in": room, "token_cycle": cycle}
    settings.update(epoch_ms=epoch_ms, channel=channel, servers=servers)
    left, delivered, rows = model(bursts(seed), epoch_ms, channel, out, room, cycle)
    records = pyteems.replay(bursts(seed), records=True, **settings)
    assert (records["outcome"] == "delivered").sum() == delivered
    for record, row, epoch in zip(records.itertuples(), rows, left, strict=True):
        assert (record.sender, record.receiver, record.time + rows[0][2]) == row
        assert (record.outcome == "no token") == (epoch is None)
        if record.outcome == "delivered":
            assert record.time + record.latency == pytest.approx(
                (epoch + 1) * epoch_ms / 1000, 1e-12
            )
    summary = pyteems.replay(bursts(seed), **settings).iloc[0]
    assert list(summary[["sent", "delivered", "dropped"]]) == [120, delivered, 120 - delivered]
    assert summary["epochs_run"] == len(set(left) - {None})
    refused = {row[:2] for row, epoch in zip(rows, left, strict=True) if epoch is None}
    assert summary["pairs_without_token"] == len(refused)
    assert parse_histogram(summary["latency_histogram"]).total() == delivered


def test_the_command_reports_delays_and_the_pairs_without_a_token(tmp_path):
    rows = [("ann", "bo", 100), ("ann", "bo", 101), ("cy", "bo", 99.5), ("di", "bo", 10**9)]
    flags = [write(tmp_path / "trace", rows), "--epoch-ms=2000", "--channel=token", "--token-in=2"]
    report = json.loads(teems("replay", *flags, "--json").stdout)
    assert (report["sent"], report["delivered"], report["dropped"]) == (4, 3, 1)
    assert (report["without_token"], report["epochs_run"]) == ([["di", "bo"]], 2)
    delays = [report[f"latency_{each}"] for each in ("mean", "p50", "p99", "max")]
    assert delays == [2, 2, 2.5, 2.5]
    assert report["latency_histogram"] == "1.54221:1 2:1 2.59368:1"
    assert "delivered  3 (75.00%)" in teems("replay", *flags).stdout


@pytest.mark.parametrize(
    "fault",
    [
        lambda inboxes: {},
        lambda inboxes: {to ^ 1: inbox for to, inbox in inboxes.items()},
        lambda inboxes: {to: [inbox[0]] * len(inbox) for to, inbox in inboxes.items()},
    ],
)
def test_a_lost_misdirected_or_repeated_message_fails_the_replay(fault, monkeypatch):
    inboxes = pyteems.Simulation.inboxes
    monkeypatch.setattr(pyteems.Simulation, "inboxes", lambda sim: fault(inboxes(sim)))
    with pytest.raises(pyteems.TeemsError, match="wrong deliveries"):
        pyteems.replay([("a", "b", 0), ("c", "b", 0)], id_in=np.int8(2))


@pytest.mark.parametrize(
    "bad", [{"epoch_ms": 0}, {"channel": "both"}, {"id_in": 0}, {"id_out": 65}, {"clients": 4}]
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        pyteems.replay(bursts(0), **bad)
