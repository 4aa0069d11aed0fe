"""The options of `teems bridge xmpp`, and the file that remembers them."""

import json
from types import SimpleNamespace

import pytest

from pyteems import TeemsError
from pyteems._bridge.settings import configure, read_secret
from pyteems._bridge.stanzas import local_part
from pyteems._bridge.state import State

FIRST = {"owner": " xmpp:Alice@Example.org/phone", "secret_file": "secret"}


def client_with(letters):
    inbox = [SimpleNamespace(id=number + 1) for number in range(letters)]
    return SimpleNamespace(inbox=lambda: inbox, notices=list)


def test_the_first_start_fills_in_defaults_and_copies_no_old_letter(tmp_path):
    state = configure(client_with(3), tmp_path, FIRST | {"port": None})
    assert (state.owner, state.component) == ("alice@example.org", "teems.example.org")
    assert (state.port, state.last_letter) == (5347, 3)
    state.save(tmp_path)
    assert configure(client_with(5), tmp_path, {}) == state


def test_another_account_is_offered_every_contact_again(tmp_path):
    state = configure(client_with(0), tmp_path, FIRST)
    state.offered = ["bob"]
    state.save(tmp_path)
    assert configure(client_with(0), tmp_path, {"port": 1}).offered == ["bob"]
    assert configure(client_with(0), tmp_path, {"owner": "al@example.org"}).offered == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"owner": None}, "needs --owner"),
        ({"owner": "example.org"}, "an account such as"),
        ({"owner": "a b@example.org"}, "is not a JID"),
        ({"component": "bridge@example.org"}, "a domain of its own"),
        ({"component": "example.org"}, "a domain of its own"),
        ({"server": ""}, "a name or an address"),
        ({"server": "a..b"}, "a name or an address"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, cause):
    with pytest.raises(TeemsError, match=cause):
        configure(client_with(0), tmp_path, FIRST | options)


@pytest.mark.parametrize("text", ["", "two\nlines"])
def test_a_secret_is_one_line(tmp_path, text):
    (tmp_path / "secret").write_text(text)
    with pytest.raises(TeemsError, match="on one line"):
        read_secret(State(secret_file=str(tmp_path / "secret")))


@pytest.mark.parametrize(
    ("change", "cause"), [({"version": 2}, "newer version"), ({"port": "1"}, "port cannot be")]
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, change, cause):
    State().save(tmp_path)
    path = tmp_path / "xmpp.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(TeemsError, match=f"xmpp.json .*{cause}"):
        State.load(tmp_path)


def test_only_a_name_that_no_other_could_share_starts_a_jid():
    names = ["Bob", "Zoë", "小明", "Bob Smith", "a@b", "a/b", "\uff42ob", "b\u200bob"]
    assert list(map(local_part, names)) == ["bob", "zoë", "小明", *[None] * 5]
