"""Turns pieces into letters, on either transport. The caller holds the transaction."""

from pyteems._client import downloads
from pyteems._client.home import Home
from pyteems._client.letter_store import Arrival
from pyteems._client.notices import Notices
from pyteems._client.party import Party


def keep(home: Home, notices: Notices, party: Party, arrival: Arrival) -> int | None:
    """Returns the letter's id, unless it has come before."""
    store, envelope = home.store, arrival.envelope
    if store.has_received(party.number, envelope.uid):
        return None
    lifetime = min(filter(None, (arrival.lifetime, party.lifetime)), default=0)
    letter = store.add_letter(party.number, envelope, outgoing=False, lifetime=lifetime)
    party.stored_bytes += downloads.disk_bytes(len(envelope.content), envelope.file_name)
    if envelope.file_name and home.is_encrypted:
        store.keep_unsaved(letter, envelope.content)
    elif envelope.file_name and (why := downloads.save(home, party.number, envelope)):
        store.keep_unsaved(letter, envelope.content)
        notices.failed_download(party, why)
    return letter
