"""`teems topic` as scripts run it, on a served board."""

import json
import subprocess

import pytest
from click.testing import CliRunner
from served import Served, start, syncing

from pyteems._cli import main


def teems(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def output(*words):
    result = teems(*words)
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("topics")
    with Served(folder / "fleet", "--board", clients=2, servers=1, epoch_ms=40) as fleet:
        for name in ("writer", "reader"):
            options = ["--manifest", fleet.manifest, "--insecure-no-attestation"]
            output("user", "create", "--home", folder / name, *options)
        yield folder


@pytest.fixture
def keys(tmp_path):
    path = tmp_path / "feed.keys"
    path.write_text(output("topic", "new", "--field", "price:float", "--field", "symbol:text"))
    return path


def test_events_from_arguments_a_policy_and_a_pipe_reach_a_filter(folder, keys, tmp_path):
    publish = ["topic", "publish", "--home", folder / "writer"]
    done = teems(*publish, keys, '{"price": 1, "symbol": "\\u001b"}', '{"price": 50}')
    assert (done.exit_code, "going online just to publish" in done.stderr) == (0, True)

    policy, events = tmp_path / "policy.toml", tmp_path / "events.json"
    policy.write_text(f"[all]\n{keys.read_text().splitlines()[0]}\ndeny = 'price < 3'")
    events.write_text('{"price": 2}\n\n{\n  "price": 3\n}\n', "utf-8-sig", newline="\r\n")
    output(*publish, "--policy", policy, "--file", events, "--no-wait")

    subscribe = ["topic", "subscribe", "--home", folder / "reader", keys, "--where", "price < 20"]
    with syncing(folder / "writer"):
        piping = start(*publish, keys, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        with piping:
            print('{"price": 4}', file=piping.stdin, flush=True)
            lines = output(*subscribe, "--count", 3).splitlines()
            _, errors = piping.communicate('{"price": 5}\n{"price": "six"}\n', 120)
    assert "\x1b" not in lines[0]
    assert [json.loads(line)["price"] for line in lines] == [1, 3, 4]
    assert piping.returncode == 1
    assert 'standard input, line 3: price must be a number, not "six"; the events before' in errors
    assert output(*subscribe, "--count", 1) == '{"price": 5}\n'


def test_bad_input_is_named_and_queues_nothing(folder, keys, tmp_path):
    (tmp_path / "events").write_text('{"price": 1}\nprice;symbol\n')
    home = ["--home", folder / "writer"]
    for words, cause in [
        (["new", "--field", "price"], "NAME:TYPE"),
        (["new", "--field", "a:int", "--field", "a:text"], "given twice"),
        (["publish", *home, "absent.keys", "1"], "neither a topic's key nor a file"),
        (["publish", *home, keys, "--file", tmp_path / "events"], "events, line 2 is not JSON"),
        (["publish", *home, keys, "{}", "{price: 1}"], "event 2, line 1 is not JSON"),
        (["publish", *home, keys, json.dumps({"x": "x" * 200_000})], "the most that fits"),
        (["subscribe", *home, keys, "--where", "price < 1 or price > 2"], 'cannot have "or"'),
        (["unsubscribe", *home, keys], "has not subscribed"),
    ]:
        result = teems("topic", *words)
        assert (result.exit_code, result.stdout, cause in result.stderr) == (1, "", True), (
            result.output
        )
    output("topic", "publish", *home, keys, '{"price": 7}')
    assert output("topic", "subscribe", *home, keys, "--count", 1) == '{"price": 7}\n'
