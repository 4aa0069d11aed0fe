"""An operator who is also the user's contact sees the same whatever the honest users do."""

import os
from dataclasses import replace

import pytest

from pyteems._audit.worlds.campaign import CAMPAIGNS as AUDITED
from pyteems._audit.worlds.campaign import campaign
from pyteems._audit.worlds.cases import CASES
from pyteems._audit.worlds.controls import moving_lanes_after_any_refusals
from pyteems._audit.worlds.world import compare
from pyteems._service.settings import DEFAULT_PARAMS

CAMPAIGNS = int(os.environ.get("CAMPAIGNS", "2"))


def test_the_cases_use_the_services_default_slots():
    assert replace(CASES["receipts"].params, clients=DEFAULT_PARAMS.clients) == DEFAULT_PARAMS


def test_a_rollback_reveals_no_contact():
    compare(CASES["rollback"])


def test_a_fork_reveals_no_contact():
    compare(CASES["fork"])


def test_no_letter_is_lost_and_shown_as_delivered():
    compare(CASES["restore"])


def test_a_seized_home_opens_no_recorded_traffic():
    compare(CASES["seizure"])


def test_two_contacts_do_not_sense_other_mail():
    compare(CASES["receipts"])


def test_a_contact_reads_no_admission_verdict():
    compare(CASES["verdicts"])


def test_tokens_do_not_count_contacts():
    compare(CASES["renewals"])


def test_a_hidden_grant_gets_none_refused():
    """Once a token has lapsed, refusals do move the lane."""
    with moving_lanes_after_any_refusals():
        compare(CASES["lanes"])


@pytest.mark.parametrize("seed", range(AUDITED, AUDITED + CAMPAIGNS))
def test_a_random_campaign_learns_nothing(seed):
    compare(campaign(seed), seed)
