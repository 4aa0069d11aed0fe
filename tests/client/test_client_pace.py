"""The client's timing, on a clock that the test sets."""

import pytest

from pyteems._client.pace import Pace


def answer(pace, epoch, arrival):
    pace.mailbox(epoch, True, arrival)
    return arrival + pace.delay_of(True, arrival)


def steady(period):
    pace = Pace()
    assert [answer(pace, n, n * period) for n in range(8)] == [n * period for n in range(8)]
    return pace


@pytest.mark.parametrize(("period", "gap"), [(1.0, 0.2), (0.1, 0.05)])
def test_a_burst_of_mailboxes_leaves_the_mail_handler_its_time(period, gap, caplog):
    assert answer(steady(period), 8, 7 * period + 0.001) == pytest.approx(7 * period + gap)
    assert not caplog.text


def test_parcels_do_not_wait_but_the_next_bundle_does():
    pace = steady(1.0)
    assert [pace.delay_of(False, 9.0), pace.delay_of(False, 9.01)] == [0, 0]
    assert answer(pace, 8, 9.02) == pytest.approx(9.21)


def test_a_host_that_keeps_hurrying_the_client_is_named_before_it_succeeds(caplog):
    pace, now = steady(1.0), 7.0
    for epoch in range(8, 100):
        now, before = answer(pace, epoch, now + 0.0001), now
        if caplog.text:
            break
        assert now - before >= 0.008
    assert "the operator can time this client" in caplog.text
