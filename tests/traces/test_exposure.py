"""The attacks on presence, against their textbook form."""

import json
import random
from fractions import Fraction
from statistics import mean

import numpy as np
import pytest
from trace_support import teems, write

import pyteems
from pyteems._traces.trace import load_trace

HOUR_MS = 3_600_000


def textbook(rows, presence, attack, rounds, window, session, schedule):
    """The share named, and that guessed, with an epoch of an hour and rounds as sets."""
    users = load_trace(rows).users
    start = min(time for *_, time in rows)
    sent = [(a, b, (time - start) // 3600) for a, b, time in rows]
    offsets = np.random.default_rng(0).integers(schedule, size=len(users))

    def is_online(user, epoch):
        stay = session if presence == "sessions" else 1
        if presence == "schedule":
            return epoch % schedule == offsets[users.index(user)]
        return presence == "always" or any(a == user and 0 <= epoch - e < stay for a, _, e in sent)

    seen = [
        {user for user in users for e in range(window) if is_online(user, number * window + e)}
        for number in range(rounds)
    ]
    pairs = {(a, b) for a, b, epoch in sent if epoch < rounds * window and a != b}
    named, guessed = [], []
    for target in {a for a, _ in pairs}:
        there, away = ([each for each in seen if (target in each) == t] for t in (True, False))
        scores = {}
        for other in set(users) - {target}:
            scores[other] = Fraction(sum(other in each for each in there), len(there) or 1)
            if attack == "disclosure":
                usual = Fraction(sum(other in each for each in away), len(away) or 1)
                scores[other] = scores[other] - usual if there and away else 0
        is_contact = {other: bool({(target, other), (other, target)} & pairs) for other in scores}
        named.append(mean(is_contact[x] for x in scores if scores[x] == max(scores.values())))
        guessed.append(mean(is_contact.values()))
    return mean(named), mean(guessed)


@pytest.mark.parametrize("seed", range(6))
def test_the_attacks_equal_their_textbook_form(seed):
    draws = random.Random(seed)
    rows = [(*draws.choices("abcdefghij", k=2), draws.randrange(60 * 3600)) for _ in range(25)]
    window, session, schedule = draws.randint(1, 4), draws.randint(1, 9), draws.randint(2, 30)
    table = pyteems.exposure(
        rows,
        epoch_ms=HOUR_MS,
        window_epochs=np.uint8(window),
        session_epochs=session,
        schedule_epochs=schedule,
    )
    assert len(table) == 4 * 2 * 3
    for row in table.itertuples():
        rounds = round(row.days * 24 / window)
        expected = textbook(rows, row.presence, row.attack, rounds, window, session, schedule)
        assert (row.named, row.guessing) == pytest.approx(expected)


def test_answering_gives_couples_away_unless_they_stay_online(tmp_path):
    draws, rows = random.Random(0), []
    for couple in range(40):
        for time in draws.sample(range(8 * 86400), 12):
            rows += [(f"a{couple}", f"b{couple}", time), (f"b{couple}", f"a{couple}", time + 90)]
    file = write(tmp_path / "trace", rows)
    results = json.loads(teems("exposure", file, "--json").stdout)["results"]
    named = {(each["presence"], each["attack"]): each["named"] for each in results}
    for attack in ("intersection", "disclosure"):
        assert min(named["send", attack], named["sessions", attack]) > 0.95 > results[0]["named"]
        assert named["schedule", attack] < 0.1
        assert named["always", attack] == pytest.approx(1 / 79)
    shown = teems("exposure", file, "--presence", "Always").stdout.splitlines()
    assert [line.split()[-1] for line in shown[2:]] == ["80", "1.3%", "1.3%", "1.3%"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--presence=sesions"], "did you mean sessions"),
        (["--window-epochs=0"], "window_epochs must be from 1"),
        (["--epoch-ms=1", "--window-epochs=1", "--session-epochs=10^6"], "shorten the sessions"),
    ],
)
def test_a_bad_setting_is_named(flags, cause, tmp_path):
    file = write(tmp_path / "trace", [("a", "b", 10_000 * n) for n in range(40)])
    assert cause in teems("exposure", file, *flags).stderr
