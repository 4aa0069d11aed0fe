"""A message that cannot be delivered takes no slot and displaces nothing."""

import pytest

from pyteems import Params, Simulation
from pyteems._formats import wire

EPOCHS = 12


@pytest.mark.parametrize("servers", [1, 2, 5])
@pytest.mark.parametrize("id_in", [1, 3])
def test_id_messages_with_any_bit_of_the_tag_wrong_displace_none(servers, id_in, backend):
    params = Params(52, servers, token_out=0, token_in=0, id_in=id_in, msg_size=64)
    with Simulation(params, backend=backend) as sim:
        for receiver in range(EPOCHS):
            tags = [sim._tag(receiver) ^ 1 << bit for bit in range(48)] + [sim._tag(receiver)] * 2
            sim._run(
                [
                    (sender, wire.CONTROL.size, wire.MESSAGE.pack(receiver + 1, 0, tag))
                    for sender, tag in enumerate(tags)
                ]
            )
            senders = [message.sender for message in sim.inbox(receiver)]
            assert len(senders) == min(2, id_in)
            assert set(senders) <= {48, 49}


def test_a_token_message_with_the_wrong_tag_leaves_the_slot_to_the_next(backend):
    params = Params(4, 2, token_out=2, id_out=0, msg_size=64)
    with Simulation(params, backend=backend) as sim:
        token, tag = sim.grant(0, 1).data, sim._tag(0)
        wrong = wire.MESSAGE.pack(1, 5, tag ^ 1) + b"wrong".ljust(params.max_body)
        right = wire.MESSAGE.pack(1, 5, tag) + b"right"
        sim._run([(1, wire.CONTROL.size, 2 * token + wrong + right)])
        assert [message.body for message in sim.inbox(0)] == [b"right"]
