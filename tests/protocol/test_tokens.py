"""Bad tokens deliver nothing extra and disturb no one else."""

from dataclasses import replace

import pytest

from pyteems import Params, Simulation
from pyteems._audit.delivery_model import Model
from pyteems._formats import wire


@pytest.fixture(params=["direct", "waksman"])
def model(request, backend):
    """Clients 5 to 8 are honest bystanders, who hold tokens to the others and use them."""
    params = Params(9, 3, threads=2, token_out=3, token_in=2, engine=request.param)
    with Simulation(params, backend=backend) as sim:
        model = Model(sim, 3)
        model.tokens = [sim.grant(receiver, 5 + receiver) for receiver in range(4)]
        yield model


def check_beside_bystanders(model):
    model.send_pattern("uniform")
    model.step_and_check()


def test_a_token_with_any_byte_changed_is_padding(model):
    token = model.sim.grant(0, 1)
    for place in range(len(token.data)):
        forged = bytearray(token.data)
        forged[place] ^= 1 << model.rng.randrange(8)
        model.send(1, 0, replace(token, data=bytes(forged)), arrives=False)
        check_beside_bystanders(model)
    model.send(1, 0, token)
    check_beside_bystanders(model)


def test_a_token_works_until_its_last_epoch_and_no_longer(model):
    token = model.sim.grant(0, 1, epochs=2)
    for arrives in (True, True, False, False):
        model.send(1, 0, token, arrives=arrives)
        check_beside_bystanders(model)


def test_a_lapsed_token_does_not_disturb_the_next_holder(model):
    old = model.sim.grant(0, 1, epochs=1)
    new = model.sim.grant(0, 2)
    assert (new.slot, new.phase) == (old.slot, old.phase)
    model.send(1, 0, old, arrives=False)
    model.send(2, 0, new)
    check_beside_bystanders(model)


def test_a_token_serves_only_its_own_sender_and_receiver(model):
    token = model.sim.grant(0, 1)
    model.send(4, 0, token, arrives=False)
    model.send(1, 3, token, arrives=False)
    model.send(1, 0, token)
    check_beside_bystanders(model)


def test_a_token_spent_twice_counts_once_even_after_renewal(model):
    token = model.sim.grant(0, 1, epochs=50)
    renewed = model.sim.grant(0, 1)
    assert renewed.data != token.data
    model.send(1, 0, token)
    model.send(1, 0, token, arrives=False)
    model.send(1, 0, renewed, arrives=False)
    check_beside_bystanders(model)


def ask(sim, holder, slot=0, phase=0, last_epoch=100):
    """Has client 0 ask for what Simulation.grant would not, and says whether it got a token."""
    tag = sim._tag(holder % sim.params.clients)
    sim._run([(0, 0, wire.CONTROL.pack(0, holder + 1, slot, phase, tag, last_epoch))])
    return any(wire.NOTICE.unpack_from(sim._mailbox(0))[-1])


def test_the_enclave_refuses_grants_that_could_clash(backend):
    with Simulation(Params(4, 2, token_in=2, token_cycle=2), backend=backend) as sim:
        assert ask(sim, 1)
        assert not ask(sim, 2, last_epoch=200)
        assert not ask(sim, 1, last_epoch=99)
        assert not ask(sim, 2, slot=2)
        assert not ask(sim, 2, phase=2)
        assert not ask(sim, 4, slot=1)
        assert not ask(sim, 2, slot=1, last_epoch=sim.epoch + 1)
        assert not ask(sim, 2, slot=1, last_epoch=2**48)
        assert ask(sim, 1, last_epoch=101)
        assert ask(sim, 2, slot=1)
        assert ask(sim, 3, phase=1)


@pytest.mark.parametrize(
    ("receiver", "length", "tag_error", "arrives"),
    [(1, 240, 0, True), (1, 241, 0, False), (1, 8, 1, False), (4, 8, 0, False)],
)
def test_malformed_messages_are_padding(receiver, length, tag_error, arrives, backend):
    with Simulation(Params(4, 2, token_out=0), backend=backend) as sim:
        header = wire.MESSAGE.pack(receiver + 1, length, sim._tag(1) ^ tag_error)
        sim._run([(0, wire.CONTROL.size, header + b"\1" * 240)])
        mail = [any(sim._mailbox(client)[wire.NOTICE.size :]) for client in range(4)]
    assert mail == [False, arrives, False, False]
