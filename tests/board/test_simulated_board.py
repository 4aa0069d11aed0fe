"""The board as a notebook uses it."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from scipy.stats import chisquare

from pyteems import Params, Simulation, TeemsError, Topic
from pyteems._formats.params import encode, plan_of

PARAMS = Params(20, 3, post_out=1, post_in=2, post_keep=8, follows=4, filter_depth=16)


def bodies(sim, client):
    return [post.body for post in sim.posts(client)]


def test_the_manuals_example(capsys):
    page = (Path(__file__).parents[2] / "docs/board.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert "Post(body=b'hello', attributes=(15, 0, 0, 0), epoch=1" in capsys.readouterr().out


def test_filters_lifetimes_and_absence(backend):
    topic = Topic.new()
    with Simulation(PARAMS, backend=backend) as sim:
        sim.follow(7, topic.reading_key)
        sim.follow(8, topic.reading_key, where={0: (10, 20)})
        sim.follow(9, topic.reading_key)
        sim.set_online(9, False)
        for value, lifetime in (9, None), (10, 1), (20, None), (21, 2):
            sim.post(3, topic.posting_key, b"%d" % value, attributes=[value], lifetime=lifetime)
            sim.step()
            assert bodies(sim, 7) == [b"%d" % value]
            assert bodies(sim, 8) == [b"%d" % value] * (10 <= value <= 20)
            assert sim.posts(9) == sim.posts(3) == []
        sim.set_online(9, True)
        sim.step()
        assert bodies(sim, 9) == [b"9", b"20"]
        sim.step()
        assert bodies(sim, 9) == []


@pytest.mark.parametrize("backlog", [0, 2])
def test_several_follows_take_effect_at_once_and_keep_their_cursors(backlog):
    topics = [Topic.new() for _ in range(4)]
    with Simulation(replace(PARAMS, backlog=backlog)) as sim:
        for writer, topic in enumerate(topics):
            sim.post(writer, topic.posting_key, b"%d" % writer)
        for pair in topics[:2], topics[2:]:
            for topic in pair:
                sim.follow(7, topic.reading_key)
            sim.send(1, 7, b"mail goes on beside it")
            sim.step()
            assert {post.reading_key for post in sim.posts(7)} == {
                each.reading_key for each in pair
            }
            assert len(sim.inbox(7)) == 1
        sim.unfollow(7, topics[0].reading_key)
        sim.post(0, topics[0].posting_key, b"unread")
        sim.step()
        assert sim.posts(7) == []


def test_everyone_reads_one_post_and_the_network_sees_an_idle_fleet():
    topic = Topic.new()
    with Simulation(PARAMS) as busy, Simulation(PARAMS) as idle:
        for client in range(PARAMS.clients):
            busy.follow(client, topic.reading_key)
        busy.post(0, topic.posting_key, bytes(range(PARAMS.max_body)))
        busy.step()
        idle.step()
        assert busy.observed() == idle.observed()
        for client in range(PARAMS.clients):
            assert bodies(busy, client) == [bytes(range(PARAMS.max_body))]


def test_a_stamp_says_nothing_of_its_writer():
    topic, draws = Topic.new(), Counter()
    with Simulation(Params(4, 2, post_out=2, post_in=1, post_keep=1, follows=1)) as sim:
        sim.follow(0, topic.reading_key)
        for _ in range(400):
            sim.post(3, topic.posting_key, b"")
            sim.step()
            draws[sim.posts(0)[0].stamp % 8] += 1
    assert len(draws) == 8
    assert chisquare(list(draws.values())).pvalue > 1e-9


def test_bad_input_is_refused_at_once_and_changes_nothing():
    topic = Topic.new()
    posting, reading = topic.posting_key, topic.reading_key
    mistyped = posting[:20] + ("a" if posting[20] != "a" else "b") + posting[21:]
    with Simulation(replace(PARAMS, follows=1)) as sim:
        for call, words in [
            (lambda: sim.post(0, mistyped, b""), "mistyped posting key"),
            (lambda: sim.post(0, reading, b""), "not a posting key"),
            (lambda: sim.follow(0, posting), "not a reading key"),
            (lambda: sim.follow(0, topic), "a reading key is a string"),
            (lambda: sim.post(0, posting, bytes(241)), "241 bytes does not fit"),
            (lambda: sim.post(0, posting, b"", cell=8), "cell must be from 0 to 7"),
            (lambda: sim.post(0, posting, b"", attributes=[1] * 5), "at most 4 attributes"),
            (lambda: sim.post(0, posting, b"", attributes=[-1]), "an attribute must be from 0"),
            (lambda: sim.post(0, posting, b"", lifetime=0), "lifetime must be from 1"),
            (lambda: sim.follow(0, reading, where={4: (0, 1)}), "number must be from 0 to 3"),
            (lambda: sim.follow(0, reading, where={0: (2, 1)}), "greatest value must be from 2"),
            (lambda: sim.follow(0, reading, where={0: 2}), "needs its least and greatest"),
            (lambda: sim.unfollow(0, reading), "does not follow"),
        ]:
            with pytest.raises(TeemsError, match=words):
                call()
        sim.follow(0, reading)
        sim.post(0, posting, b"only")
        with pytest.raises(TeemsError, match="can follow no more"):
            sim.follow(0, Topic.new().reading_key)
        with pytest.raises(TeemsError, match="no post left"):
            sim.post(0, posting, b"")
        sim.step()
        assert bodies(sim, 0) == [b"only"]


def test_what_a_fleet_lacks_is_named():
    topic = Topic.new()
    with Simulation(Params(2, 1)) as sim, pytest.raises(TeemsError, match="has no board"):
        sim.follow(0, topic.reading_key)
    unfiltered = replace(PARAMS, filter_depth=0)
    with Simulation(unfiltered) as sim, pytest.raises(TeemsError, match="filter_depth is 0"):
        sim.follow(0, topic.reading_key, where={0: (1, 2)})
    with pytest.raises(TeemsError, match="a board needs post_out and post_in"):
        plan_of(Params(2, 1, post_out=1))
    with pytest.raises(TeemsError, match=r"at most 2\^31"):
        plan_of(replace(PARAMS, clients=2**15 + 1, post_keep=2**16))


def test_only_a_fleet_with_a_board_encodes_it():
    assert len(encode(Params(20, 3))) == 48 < len(encode(PARAMS))
