"""The release's own programs beside today's. TEEMS_RELEASED names its `teems`."""

import os

import pytest
from samples_support import CURRENT, carry_on, serving

RELEASED = [os.environ.get("TEEMS_RELEASED")]

pytestmark = pytest.mark.skipif(not RELEASED[0], reason="TEEMS_RELEASED names no `teems` of 0.1.0")


@pytest.mark.parametrize(
    ("server", "alice", "bob"),
    [
        pytest.param(CURRENT, RELEASED, CURRENT, id="old alice"),
        pytest.param(CURRENT, CURRENT, RELEASED, id="old bob"),
        pytest.param(RELEASED, CURRENT, CURRENT, id="old server"),
        pytest.param(RELEASED, RELEASED, CURRENT, id="new bob"),
    ],
)
def test_the_conversation_goes_on(copy, server, alice, bob):
    with serving(server, copy / "fleet"):
        carry_on(copy, alice, bob)
