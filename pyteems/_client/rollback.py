"""A client that meets another history halts, and goes on only with its user's consent."""

from pyteems._client.home import Home
from pyteems._client.notices import Notices
from pyteems._client.refusals import Refusal, RefusedError


class Consent:
    """It holds for one rollback, and only for one that is met before the first link is attached.

    So a client that stays online cannot be led through a second. The caller holds the lock.
    """

    def __init__(self, given: bool) -> None:
        self._given = given

    def check(self, home: Home) -> None:
        """Before anything is sent."""
        with home.store.writing():
            if home.store.is_halted():
                if not self._given:
                    raise RefusedError(Refusal.other_history)
                home.store.set_halted(False)

    def answer(self, home: Home, refusal: RefusedError, was_attached: bool) -> None:
        """Raises the refusal, unless the home may now join anew. Its spool must be empty."""
        if refusal.reason is not Refusal.other_history:
            raise refusal
        follows, self._given = self._given and not was_attached, False
        with home.store.writing():
            if follows:
                _forget_history(home)
            else:
                home.store.set_halted(True)
        if not follows:
            raise refusal


def _forget_history(home: Home) -> None:
    store = home.store
    home.board.begin_rewinding()
    store.set_continuity(store.continuity().without_history())
    store.forget_request_tokens()
    for conversation in store.conversations():
        conversation.forget_history()
        store.save_conversation(conversation)
    Notices(store).accepted_rollback()
